"""The user's labels: where they come from, and what they do to a comparison."""

import csv
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import arm_of, cli, report, score_problems, write, write_rows

from cotstudy import StudyError, compare_runs
from cotstudy.compare.comparison import compare_study
from cotstudy.compare.study import Study
from cotstudy.experiment.labels import resolve_label_source
from cotstudy.records import JudgeQuestion, Problem, Record, Reply, Segment
from cotstudy.report.findings import as_json
from cotstudy.report.label_sheet import write_label_sheet
from cotstudy.runner.imports import import_file
from cotstudy.scoring.labels import LabelSource
from cotstudy.storage.export import export_experiment, import_export

SIZE = 120
JUDGE = JudgeQuestion("Is it {gold}?", "x", sees_thinking=False)


def reply(is_right, is_passed, repeat=0):
    text = f"<think>Secret.</think>The answer is {4 if is_right else 7}."
    answer = Segment("Yes" if is_passed else "No", True, "stop")
    return Reply([Segment(text, True, "stop", tokens=5)], judged={"j": answer}, repeat=repeat)


def is_even(number):
    return number % 2 == 0


def always(number):
    return True


def judged_arm(condition, is_right, is_passed, is_labelled=lambda number: number < 40, **fields):
    """An imported run whose column `mine` has the truth about the labelled replies."""
    problems = [
        Problem(
            f"={number}?", "4", columns={"mine": is_right(number) if is_labelled(number) else ""}
        )
        for number in range(SIZE)
    ]
    replies = [[reply(is_right(number), is_passed(number))] for number in range(SIZE)]
    record = Record((), problems, replies, judges={"j": JUDGE})
    arm = arm_of("m", condition, record, **{"kind": "imported"} | fields)
    return replace(arm, results=score_problems(record, "j"))


def study_of(*arms, source=None, measure_name="j"):
    sources = {measure_name: source or LabelSource(column="Mine")}
    arms = [replace(arm, label_sources=sources) for arm in arms]
    return Study("e", arms, "short", ("long",), grader="j")


def compared(*arms, **settings):
    return as_json(compare_study(study_of(*arms, **settings)))


@pytest.fixture(scope="module")
def short():
    return judged_arm("short", is_even, is_even)


@pytest.fixture(scope="module")
def flattered():
    return judged_arm("long", is_even, always)


@pytest.mark.parametrize("measure_name", ["j", "accuracy"])
def test_labels_overrule_a_judge_that_favours_one_run(short, flattered, measure_name):
    result = compared(short, flattered, measure_name=measure_name)
    test = result["tests"][0]
    assert (test["paired"]["difference"], test["verdict"]) == (0.5, "cannot tell")
    assert "the judge “j” favours m · long" in test["reason"]
    assert (test["corrected"]["difference"], test["corrected"]["verdict"]) == (0, "undecided")
    assert "m · long is not shown to differ from m · short" in " ".join(result["findings"])
    assert result["cheapest"][0]["condition"] is None
    assert result["runs"][1]["judges"][measure_name]["agreement_on_no"]["value"] == 0
    assert result["notes"] == []


def test_labels_confirm_a_fair_judge(short):
    test = compared(short, judged_arm("long", always, always))["tests"][0]
    assert (test["verdict"], test["corrected"]["verdict"]) == ("helps", "helps")


def test_a_verdict_that_too_few_labels_cannot_confirm_stands_and_says_so(short):
    def is_right(number):
        return number % 8 != 1 and (is_even(number) or number % 4 == 1)

    result = compared(short, judged_arm("long", is_right, is_right, lambda number: number < 20))
    test = result["tests"][0]
    assert (test["verdict"], test["corrected"]["verdict"]) == ("helps", "undecided")
    assert "neither confirm nor overrule" in " ".join(result["findings"])


def test_labels_uncover_a_loss_that_the_judge_hides(short):
    test = compared(short, judged_arm("long", lambda number: False, is_even))["tests"][0]
    assert (test["verdict"], test["corrected"]["verdict"]) == ("cannot tell", "hurts")


@pytest.mark.parametrize(
    ("settings", "note"),
    [
        ({"is_labelled": lambda number: number < 19}, "Label at least 20"),
        ({"is_labelled": is_even}, "seem not to be a random part"),
        ({"kind": "generated"}, "the column Mine belongs to the problems"),
    ],
)
def test_labels_that_cannot_correct_say_why(short, settings, note):
    result = compared(short, judged_arm("long", is_even, is_even, **settings))
    assert result["tests"][0]["corrected"] is None
    assert note in " ".join(result["notes"])


def test_a_misspelt_column_and_a_measure_that_is_not_yes_no_are_named(short):
    notes = compared(short, source=LabelSource(column="mien"))["notes"]
    assert "the column mien is missing or blank" in notes[0]
    assert "not a yes-no measure" in " ".join(compared(short, measure_name="tokens")["notes"])


def test_each_repeat_has_its_own_label():
    cells = [["yes", "no", ""], "no", ["maybe", None, 1]]
    problems = [Problem(f"{cell}?", "4", columns={"mine": cell}) for cell in cells]
    replies = [reply(is_right, is_right, repeat) for repeat, is_right in enumerate([1, 1, 0])]
    arm = arm_of("m", "short", Record((), problems, [replies] * 3))
    labels = replace(arm, label_sources={"accuracy": LabelSource(column="mine")}).labels["accuracy"]
    assert list(labels.errors().values()) == [-0.5, -1, 1]
    assert labels.unreadable_cells == ["maybe"]


def read_sheet(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def fill_sheet(path, delimiter=","):
    """Label each reply truly, and save the sheet in another order, as a spreadsheet might."""
    rows = [[row["reply_id"], "Yes " if "4" in row["reply"] else "NO"] for row in read_sheet(path)]
    lines = [["Reply_ID", "Label"], *sorted(rows), ["", ""]]
    write(path, "".join(delimiter.join(line) + "\r\n" for line in lines))


def test_a_sheet_is_blind_and_its_labels_belong_to_the_replies(short, flattered, tmp_path):
    def sheets(*names):
        return resolve_label_source(names, tmp_path)

    first = tmp_path / "first.csv"
    write_label_sheet(study_of(short, flattered), first, problem_count=30)
    rows = read_sheet(first)
    assert (len(rows), list(rows[0])) == (60, ["reply_id", "question", "gold", "reply", "label"])
    assert all(row["question"].startswith("'=") and "Secret" not in row["reply"] for row in rows)
    assert sheets("first.csv").by_reply_id == {}
    with pytest.raises(StudyError, match="may hold your labels"):
        write_label_sheet(study_of(short, flattered), first, problem_count=30)

    fill_sheet(first, ";")
    corrected = compared(short, flattered, source=sheets("first.csv"))["tests"][0]["corrected"]
    assert (corrected["labelled"], corrected["contradicts"]) == (30, True)

    regenerated = judged_arm("long", always, always)
    result = compared(short, regenerated, source=sheets("first.csv"))
    assert result["tests"][0]["corrected"] is None
    assert "labelled replies of m · long have changed" in result["notes"][0]

    second = tmp_path / "second.csv"
    write_label_sheet(study_of(short, regenerated, source=sheets("first.csv")), second, 40)
    changed_count = sum("7" in row["reply"] for row in rows) // 2
    assert len(read_sheet(second)) == 20 + changed_count
    fill_sheet(second)
    test = compared(short, regenerated, source=sheets("first.csv", "second.csv"))["tests"][0]
    assert (test["corrected"]["labelled"], test["corrected"]["difference"]) == (40, 0.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("reply_id,label\nr1,maybe\n", "row 2: the label 'maybe' must be yes, no or blank"),
        ("reply_id,label\nr1,y\nr1,0\n", "row 3: an earlier row gives this reply the opposite"),
        ("reply_id,label\n,y\n", "row 2: the reply_id is empty"),
        ("reply_id,mine\nr1,y\n", "no column named label"),
        ("question,label\nWhy?,y\n", "`cotstudy label` writes such a sheet"),
    ],
)
def test_a_faulty_sheet_is_refused(tmp_path, text, message):
    write(tmp_path / "labels.csv", text)
    with pytest.raises(StudyError, match=message):
        resolve_label_source(["labels.csv"], tmp_path)


@pytest.mark.slow
def test_labels_of_the_command_reach_the_terminal_the_page_and_an_export(store):
    # We grade the short run's odd replies as wrong, and the labels pass any reply with a 4.
    for condition, odd_text in ("short", "It is 4. The answer is 7."), ("long", "The answer is 4."):
        texts = ["The answer is 4.", odd_text] * 30
        rows = [
            {"question": f"What is no. {'i' * number}?", "text": text, "gold": 4}
            for number, text in enumerate(texts)
        ]
        import_file(write_rows("rows.jsonl", rows), "e", "m", condition)
    assert compare_runs("e")["tests"][0]["verdict"] == "helps"

    written = cli("label", "e", "labels.csv", "--count", 30)
    assert "Wrote 60 replies" in written.out + written.err
    fill_sheet(Path("labels.csv"))
    write("experiments/e.yaml", "labels: {Accuracy: ../labels.csv}")
    claim = "Corrected by your labels, m · long is not shown to differ"
    assert claim in " ".join(cli("compare", "e").out.split())
    assert claim in (report("e") / "report.html").read_text()

    export_experiment("e", Path("e.cotstudy"))
    import_export(Path("e.cotstudy"), "received")
    test = compare_runs("received")["tests"][0]
    assert (test["verdict"], test["corrected"]["labelled"]) == ("cannot tell", 30)
