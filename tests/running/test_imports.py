import json
from pathlib import Path

import pytest
from helpers import ROOT, cli, import_texts, tiny_experiment, write_rows

from cotstudy import StudyError, compare_runs, load_runs, run_experiment
from cotstudy.running.imports import import_file
from cotstudy.tracking.tracker import Tracker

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


def test_run_never_supersedes_an_import(tiny_model, monkeypatch):
    tiny_experiment(tiny_model)
    imported = import_texts("tiny", "cot", ["4"], model=str(tiny_model))
    run_experiment("tiny")
    assert imported in [run.id for run in Tracker().runs()]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{Path('other.db').resolve()}")
    run_experiment("tiny")
    assert sorted(run.kind for run in Tracker().runs()) == ["generated"] * 2 + ["imported"]


def test_importing_again_replaces():
    import_texts("e", "cot", ["3"])
    import_texts("e", "cot", ["9" * 40])
    import_texts("e", "cot", ["4"])
    assert (len(Tracker().runs()), compare_runs("e")["runs"][0]["accuracy"]["value"]) == (1, 1)


def test_two_texts_for_one_question_are_refused():
    rows = [{"question": "Why?", "text": text, "gold": 1} for text in "12"]
    with pytest.raises(StudyError, match=r"line 2: .* another text"):
        import_file(write_rows("rows.jsonl", rows), "e", "m", "c")
