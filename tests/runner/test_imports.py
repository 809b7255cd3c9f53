import json

import pytest
from helpers import (
    ROOT,
    as_stored,
    cli,
    import_texts,
    stale_ids,
    tiny_experiment,
    write,
    write_rows,
)

from cotstudy import StudyError, compare_runs, load_runs, run_experiment
from cotstudy.inputs.layout import Layout
from cotstudy.inputs.replies import read_generations
from cotstudy.runner.analyze import analyze_file
from cotstudy.runner.imports import import_file
from cotstudy.scoring.attempt import Attempt
from cotstudy.storage.tracking.tracker import Tracker

pytestmark = pytest.mark.usefixtures("store")


def test_a_file_that_lm_eval_wrote():
    path = ROOT / "tests/fixtures/lm_eval_samples.jsonl"
    cli("import", path, "--experiment", "e", "--model", "smol", "--condition", "cot")
    rows = [json.loads(line) for line in path.read_bytes().splitlines()]
    theirs = [bool(row["exact_match"]) for row in rows if row["filter"] == "strict-match"]
    assert (list(load_runs("e").correct), set(theirs)) == (theirs, {True, False})
    (run,) = Tracker().runs()
    assert "measure/leak" in run.metrics
    assert not [name for name in run.metrics if name.startswith(("time/", "tokens/"))]
    assert not {"original/hit_limit", "original/one_step"} & run.metrics.keys()


def test_other_columns_are_not_taken_for_lm_evals():
    rows = [{"question": "Why?", "response": "So 4.", "gold": 4, "samples": 5}]
    import_file(write_rows("rows.jsonl", rows), "e", "m", "c")
    assert list(load_runs("e").text) == ["So 4."]


@pytest.mark.slow
def test_run_never_supersedes_an_import(tiny_model):
    tiny_experiment(tiny_model)
    imported = import_texts("tiny", "cot", ["4"], model=str(tiny_model))
    made = run_experiment("tiny")
    assert {run.id for run in Tracker().runs()} == {imported, *made} and not stale_ids()


@pytest.mark.slow
def test_importing_again_replaces():
    earlier = {import_texts("e", "cot", ["3"]), import_texts("e", "cot", ["9" * 40])}
    import_texts("e", "cot", ["4"])
    assert set(stale_ids()) == earlier
    assert [run["accuracy"]["value"] for run in compare_runs("e")["runs"]] == [1]


def scores(path, **layout):
    record = read_generations(path, Layout(**layout))
    pairs = zip(record.problems, record.replies, strict=True)
    return [Attempt.of(problem, replies).chain.correct for problem, replies in pairs]


def test_a_few_repeats_count_each_time_and_many_are_one_problem():
    rows = [{"question": f"{n}?", "text": "1", "gold": 1} for n in range(40)]
    path = write_rows("rows.jsonl", [*rows, rows[0], rows[0] | {"text": "2"}])
    assert scores(path) == [True] * 41 + [False]
    assert len({problem.id for problem in read_generations(path, Layout()).problems}) == 42
    assert len(scores(write_rows("rows.jsonl", rows * 2))) == 40


def with_ids(rows):
    numbered = [
        {"no": number, "text": f"{number}", "gold": 1} | row for number, row in enumerate(rows)
    ]
    return write_rows("rows.jsonl", numbered)


@pytest.mark.parametrize(
    "cells_of_sample",
    [
        lambda sample: {},
        lambda sample: {"text": "1"},
        lambda sample: {"sample": sample, "uuid": f"a-{sample}", "seconds": sample / 3},
        lambda sample: {"context": "The same passage.", "judge_comment": f"It says {sample} here."},
    ],
)
def test_ids_that_may_number_samples_get_a_warning(cells_of_sample, caplog):
    rows = [{"question": f"{n}?"} | cells_of_sample(k) for n in range(5) for k in range(4)]
    assert len(scores(with_ids(rows), id="no")) == 20
    assert "15 row(s) ask the same as an earlier row under another no" in caplog.text
    assert len(scores(with_ids(rows))) == 5


@pytest.mark.parametrize(
    "cells_of_problem",
    [
        lambda number: {"context": f"{number}"},
        lambda number: {"image_path": f"{number}.png"},
        lambda number: {"ticket": f"I was charged {number} times."},
        lambda number: {"choices": ["tea", f"milk {number}"], "gold": "A"},
        lambda number: {"gold": number % 2},  # the file lacks the input that decides it
    ],
)
def test_one_question_about_other_inputs_is_several_problems(cells_of_problem, caplog):
    rows = [{"question": "Which is it?"} | cells_of_problem(number) for number in range(20)]
    assert len(scores(with_ids(rows), id="no")) == 20
    assert not caplog.text


def test_a_few_repeats_with_their_own_ids_count_each_time():
    rows = [{"question": f"{number % 98}?"} for number in range(100)]
    assert len(scores(with_ids(rows), id="no")) == 100


def printed_by_import(path, *flags):
    printed = cli("import", path, "--experiment", "e", "--model", "m", "--condition", "c", *flags)
    return " ".join((printed.out + printed.err).split())


def test_import_gives_the_shares_of_guessed_and_missing_answers():
    texts = ["The answer is 4.", "3 and 4 and", "No idea.", "No idea at all."]
    rows = [{"question": f"{text}?", "text": text, "gold": 4} for text in texts]
    printed = printed_by_import(write_rows("rows.jsonl", rows))
    assert "guess the answer in 25.0% of the replies, and 50.0% have no answer" in printed
    assert "own accuracy" not in printed


@pytest.mark.slow
def test_import_tells_a_mean_over_epochs_from_a_vote():
    printed = printed_by_import(ROOT / "tests/fixtures/logs/inspect_epochs.eval", "--vote")
    assert (
        "Inspect's own accuracy is 66.7% (match). We grade 30 of 30 replies as it does" in printed
    )
    assert "mean over 3 epochs. Ours is the accuracy of a vote" in printed
    assert "disagree" not in printed


@pytest.mark.slow
def test_import_says_where_it_disagrees_with_the_log():
    path = ROOT / "tests/fixtures/logs/lm_eval_list_target.jsonl"
    printed = printed_by_import(path, "--kind", "text", "--gold", "doc.question")
    assert "disagree with lm-eval's on 4 of 4 replies" in printed
    assert "line 2: we read 'Paris' for the gold 'capital of France'; lm-eval says right" in printed
    assert "import again with --gold or --kind" in printed


def test_a_row_of_totals_does_not_keep_an_old_import_alive():
    old = "question,text,gold\nq1,The answer is 1.,2\nq2,The answer is 1.,2\n"
    import_file(write("old.csv", old + "Total,,4"), "e", "m", "c")
    import_file(write("new.csv", old.replace("is 1", "is 2")), "e", "m", "c")
    assert list(load_runs("e").correct) == [True, True]


@pytest.mark.slow
def test_named_columns_a_vote_and_pairing_by_id():
    flags = ["--question", "Ask", "--text", "said", "--gold", "is", "--kind", "text"]
    for condition, ask, number in ("standard", "Where?", 7), ("cot", "In which city?", 7.0):
        said = [f"The answer is {city}." for city in ("Rome", "Oslo", "Oslo")]
        rows = [{"no": number, "ask": ask, "said": said, "is": "oslo", "text": "unused"}]
        path = write("rows.json", json.dumps({"model": "m", "results": rows}))
        names = ["--experiment", "e", "--model", "m", "--condition", condition]
        cli("import", path, *names, *flags, "--id", "no", "--vote")
    assert load_runs("e")[["id", "correct"]].values.tolist() == [["7", True]] * 2
    assert json.loads(cli("analyze", path, *flags).out)["answer"] == "Oslo"
    assert "--experiment, --model and --condition" in cli("import", path, code=1).err


@pytest.mark.parametrize(
    ("second", "layout", "message"),
    [
        ({"text": []}, {}, "line 2: there are 0 texts"),
        ({"text": [{"said": "4"}]}, {}, "line 2: the text has parts"),
        ({"question": "B"}, {"id": "gold"}, "line 1 has the same id, but another question"),
        ({}, {"gold": "right"}, "no column named right"),
        ({}, {"kind": "words"}, "the kind 'words' is unknown"),
    ],
)
def test_refusals(second, layout, message):
    row = {"question": "A", "text": "4", "gold": 4}
    with pytest.raises(StudyError, match=message):
        scores(write_rows("rows.jsonl", [row, row | second]), **layout)


def test_a_prediction_is_the_text_only_if_there_is_no_other():
    row = {"question": "A", "prediction": "3", "gold": 4}
    assert scores(write_rows("rows.jsonl", [row])) == [False]
    assert scores(write_rows("rows.jsonl", [row | {"response": "4"}])) == [True]


def test_a_column_that_is_named_has_no_other_part():
    row = {"question": "A", "answer": "It is 3.", "gold": 4}
    assert scores(write_rows("rows.jsonl", [row]), text="answer") == [False]


def test_empty_texts_are_named(caplog):
    rows = [{"question": "A", "text": None, "gold": 4}, {"question": "B", "text": "4", "gold": 4}]
    assert scores(write_rows("rows.jsonl", rows)) == [False, True]
    assert "1 text(s) are empty; the first is rows.jsonl, line 1" in caplog.text
    with pytest.raises(StudyError, match="empty, here and in every other row"):
        scores(write_rows("rows.jsonl", rows[:1]))


def test_names_that_are_not_utf8():
    path = write_rows("caf\udce9.jsonl", [{"question": "A", "text": "4", "gold": 4}])
    with pytest.raises(StudyError, match="must be UTF-8"):
        import_file(path, "e", "mod\udce8le", "c")
    import_file(path, "e", "m", "c")
    (run,) = Tracker().runs("e")
    assert run.params["file"] == r"caf\xe9.jsonl"
    with pytest.raises(StudyError, match="Rename the file"):  # a problem set is named after it
        run_experiment("baseline", problems=path, models=["gpt2"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "named", "cells", "right", "wrong"),
    [
        ("number", None, {"gold": "4"}, "4.0", "5"),
        ("choice", None, {"gold": "milk", "options": "chalk | milk"}, "(B)", "chalk"),
        ("yes-no", None, {"gold": True}, "yes", "no"),
        ("text", "text", {"gold": "4"}, "4", "4.0"),
        ("math", "math", {"gold": r"\frac{x}{2}"}, "$0.5x$", "$2x$"),
    ],
)
def test_each_kind_is_stored_and_scored(kind, named, cells, right, wrong):
    rows = [{"question": f"{a}?", "text": f"The answer is {a}.", **cells} for a in (right, wrong)]
    path, layout = write_rows("rows.jsonl", rows), Layout(kind=named)
    record = as_stored(read_generations(path, layout))
    assert record.problems[0].kind == kind
    assert isinstance(record.problems[0].gold, str) == (kind != "number")
    import_file(path, "e", "m", "c", layout)
    analyzed = [each["correct"] for each in analyze_file(path, layout)]
    assert list(load_runs("e").correct) == analyzed == [True, False]


def test_logs_that_inspect_wrote(caplog):
    """By Inspect 0.3.298 with its mock model: two epochs of two sums, and two choices."""
    sums, quiz = (ROOT / f"tests/fixtures/inspect_{name}" for name in ("sums.eval", "quiz.json"))
    record = read_generations(sums, Layout())
    assert record.problems[1].question == "Karl has 9 acorns and drops 5. How many now?"
    assert [reply.text for reply in record.replies[1]] == [
        "<think>9 - 5 = 3, I think.</think>The answer is 3.",
        "9 - 5 = 14. The answer is 14.",
    ]
    assert [each["correct"] for each in analyze_file(sums)] == scores(sums) == [True, False]
    log = json.loads(quiz.read_bytes())
    theirs = [sample["scores"]["choice"]["value"] == "C" for sample in log["samples"]]
    assert scores(quiz) == theirs == [True, False]
    assert read_generations(quiz, Layout()).problems[1].choices == ("milk", "chalk")
    log["samples"][1]["output"]["choices"] = []  # as when a request fails
    assert scores(write("log.json", json.dumps(log))) == [True]
    assert "1 failed sample(s) are left out" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "kind", "published"),
    [
        ("date_understanding", None, [63.6, 87.2]),
        ("sports_understanding", None, [72.8, 97.6]),
        ("word_sorting", "text", [50.4, 40.4]),
    ],
)
def test_big_bench_hard_gives_its_published_accuracy(task, kind, published, public_data):
    runs = [scores(public_data / f"bbh_{task}_{how}.json", kind=kind) for how in ("direct", "cot")]
    assert [(len(run), sum(run) / 2.5) for run in runs] == [(250, each) for each in published]


@pytest.mark.slow
def test_zeroeval_files_need_no_flags(public_data):
    for model in "gpt-4o", "gemma-2-2b-it":
        record = read_generations(public_data / f"zeroeval_gsm8k_{model}.json", Layout())
        assert len(record.problems) == 1319


@pytest.mark.slow
def test_openais_solutions_are_named_with_a_dot(public_data):
    path = public_data / "gsm8k_example_model_solutions.jsonl"
    assert sum(scores(path, text="6b_finetuning.solution", gold="ground_truth")) == 286
