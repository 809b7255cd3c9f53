"""A user's measures, graders and columns, from an experiment's file to every view."""

import json
from pathlib import Path

import pytest
from helpers import cli, write, write_rows

from cotstudy import StudyError, compare_runs, load_runs
from cotstudy.plugins import use_plugins
from cotstudy.reader.analysis import Chain
from cotstudy.runner.imports import import_file
from cotstudy.scoring.score import scorer_stamp
from cotstudy.storage.tracking.tracker import Tracker

pytestmark = pytest.mark.usefixtures("store")
WAITS = 'def waits(attempt) -> int:\n    return attempt.text.count("Wait")'
EXPERIMENT = "extends: baseline\nmodels: [m]\nplugins: [mine.py]\n"


@pytest.fixture(autouse=True)
def no_plugin_is_left():
    yield
    use_plugins([])


def declare(function, traits="", settings=""):
    header = "from cotstudy import measure\n\n\n"
    write("experiments/mine.py", f"{header}@measure{traits}\n{function}\n")
    write("experiments/e.yaml", EXPERIMENT + settings)


def imported():
    texts = {
        "standard": lambda n: "Wait. " * (n % 2) + "The answer is 7.",
        "cot": lambda n: (
            f"<think>Wait, so. Wait, no. Wait!</think>Not 4. The answer is {4 + n % 2}."
        ),
    }
    for name, text in texts.items():
        rows = [
            {"question": f"Q{n}?", "text": text(n), "gold": 4, "Level": ["easy", "hard"][n % 2]}
            for n in range(30)
        ]
        import_file(write_rows("rows.jsonl", rows), "e", "m", name)


@pytest.mark.slow
def test_a_new_measure_reaches_stored_runs_and_an_edit_reads_no_reply_again(monkeypatch):
    imported()
    stamp = scorer_stamp(None)
    declare(WAITS)
    monkeypatch.setattr(Chain, "__init__", None)
    result = compare_runs("e", measure="Waits")
    assert (
        "cot is 2.5 above standard in waits. The approximate 95% interval is from"
        in result["findings"][0]
    )
    assert (result["tests"][0]["verdict"], result["tests"][0]["measure"]) == ("raises", "waits")
    assert result["runs"][1]["measures"]["waits"]["approximate"]
    stamps = {stamp, scorer_stamp(None), scorer_stamp("contains")}
    declare(WAITS.replace("text.count", "answer + attempt.thinking.count"))
    assert [run["measures"]["waits"]["value"] for run in compare_runs("e")["runs"]] == [7, 7.5]
    assert len(stamps | {scorer_stamp(None)}) == 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "traits", "message"),
    [
        ("return float('nan')", "", "mine.py, line 4: odd returned nan"),
        ("return 'many'", "", "mine.py, line 4: odd returned 'many'"),
        ("return 2", "(scale='share')", "line 4: odd returned 2. Return a number from 0 to 1"),
        ("return attempt.txt", "", "mine.py, line 6: AttributeError"),
    ],
)
def test_a_mistake_names_the_file_and_the_line(body, traits, message):
    imported()
    declare(f"def odd(attempt):\n    {body}", traits)
    with pytest.raises(StudyError, match=message):
        compare_runs("e", measure="odd")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "traits", "words"),
    [
        ("def m(a):\n    return len(a.text) > 30", "", "100.0 points above standard in m"),
        ("def m(a):\n    return int(len(a.text) > 30)", "", "1 above standard in m"),
        ("def m(a):\n    return len(a.text) // 40 / 2", "(scale='share')", "50.0 points above"),
        (
            "def m(a):\n    return 1000 + len(a.text) // 60",
            "",
            "About 76 problems in all would decide it",
        ),
        ("def m(a) -> int:\n    return 0", "", "too few problems to tell"),
        ("def m(a):\n    return None", "", "m applies to none of the replies"),
    ],
)
def test_each_scale_has_its_own_unit(function, traits, words):
    declare(function, traits)
    imported()
    result = compare_runs("e", measure="m")
    assert words in result["findings"][0]
    assert json.dumps(result, allow_nan=False)


@pytest.mark.slow
def test_a_grader_stands_for_accuracy_everywhere():
    declare(WAITS, settings="grader: contains\n")
    imported()
    result, rows = compare_runs("e"), load_runs("e")
    cot = result["runs"][1]
    assert (cot["accuracy"]["count"], cot["chance"]["p"], any(cot["errors"].values())) == (
        30,
        None,
        False,
    )
    assert [test["paired"]["only_condition"] for test in result["tests"]] == [30]
    assert rows.groupby("condition").correct.sum().to_dict() == {"cot": 30, "standard": 0}
    metrics = Tracker().run(cot["run_id"]).metrics
    assert (metrics["accuracy"], metrics["measure/waits"]) == (1, 3)
    assert compare_runs(runs=("m/standard", "m/cot"))["runs"][1]["accuracy"]["count"] == 30
    declare(WAITS, settings="grader: waits\n")
    with pytest.raises(StudyError, match="yes-no measure"):
        compare_runs("e")


@pytest.mark.slow
def test_by_splits_the_tests_and_changes_no_verdict():
    imported()
    whole, split = compare_runs("e"), compare_runs("e", by="level")
    groups = {t["group"]: t["paired"]["difference"] for t in split["tests"] if t["group"]}
    assert (groups, split["findings"]) == ({"easy": 1, "hard": 0}, whole["findings"])
    assert split["runs"][1]["by_group"]["easy"]["count"] == 15
    assert "(exploratory" in cli("compare", "e", "--by", "level").out
    for choice, message in ({"by": "levl"}, "Did you mean"), ({"measure": "tokns"}, "'tokens'"):
        with pytest.raises(StudyError, match=message):
            compare_runs("e", **choice)


@pytest.mark.slow
def test_load_runs_has_the_same_columns_for_every_run():
    declare(WAITS)
    imported()
    rows = [{"question": "Q?", "text": ["4", "7", "7"], "gold": 4, "model": "x"}]
    import_file(write_rows("rows.jsonl", rows), "e", "m", "voted")
    problems, samples = load_runs("e"), load_runs("e", samples=True)
    assert list(problems.columns.drop("repeats")) == list(
        samples.columns.drop(["sample", "repeat"])
    )
    assert (problems.waits.sum(), problems.useful_seconds.isna().all()) == (105, True)
    assert {"easy", "hard"} <= set(problems[next(c for c in problems if c.lower() == "level")])
    voted = samples[samples.condition == "voted"]
    assert voted[["sample", "answer", "correct"]].values.tolist() == [
        [0, 4, 1],
        [1, 7, 0],
        [2, 7, 0],
    ]
    assert (len(problems), set(problems.model)) == (61, {"m"})


@pytest.mark.slow
def test_a_report_on_another_measure_has_its_own_folder():
    declare(WAITS)
    imported()
    cli("report", "e", "--measure", "waits", "--by", "level")
    (folder,) = Path("reports").iterdir()
    assert (folder.name.lower(), (folder / "figures/groups.svg").exists()) == (
        "e-waits-split-by-level",
        True,
    )
    assert "waits above 2, the median" in (folder / "report.html").read_text()


@pytest.mark.slow
def test_the_explorer_names_the_column_of_a_problems_group(page):
    imported()
    cli("report", "e", "--by", "level")
    (folder,) = Path("reports").iterdir()
    page.goto((folder / "report.html").resolve().as_uri())
    assert "· level: easy ·" in page.locator("article").first.inner_text()
