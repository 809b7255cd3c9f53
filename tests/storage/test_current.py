"""Which runs count, and that a finished one changes only when it is asked to."""

import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from helpers import (
    generations,
    import_texts,
    notes,
    report,
    run_ids,
    stale_ids,
    texts_of,
    tiny_experiment,
    write,
)
from scripted_server import scripted_server, text

from cotstudy import StudyError, compare_runs, load_runs, run_experiment
from cotstudy.compare.overview import overview
from cotstudy.errors import Unreachable
from cotstudy.experiment.locate import SHIPPED
from cotstudy.storage.export import export_experiment
from cotstudy.storage.generations import GenerationCache
from cotstudy.storage.run_store import RunIndex, name_in_store
from cotstudy.storage.tracking.tracker import Tracker

pytestmark = pytest.mark.xdist_group("finished")
PROBLEMS = "question,answer\nOne?,1\nTwo?,2\n"


@pytest.mark.slow
def test_an_edit_and_its_undoing(texts):
    def run(count, **selection):
        mine = f"  mine: {{exemplars: {{from: wei2022, count: {count}}}}}"
        tiny_experiment("../model", extra=mine)
        return run_experiment("tiny", **{"conditions": ["mine"]} | selection)

    first = run(1)
    run(1, conditions=["cot"], problems=write("p.csv", PROBLEMS))
    run(1, conditions=["cot"], limit=1)
    assert stale_ids() == set()  # a flag outdates nothing
    edited = run(2)
    assert stale_ids() == set(first)
    assert (run(1), stale_ids()) == (first, set(edited))
    assert not [run.name for run in Tracker().runs() if "stale" in run.name]


@pytest.mark.slow
def test_another_experiments_fresh_changes_nothing(texts, caplog):
    before, ids = generations(), run_ids("tiny")
    run_experiment(write("experiments/other.yaml", "extends: tiny"), fresh=True)
    assert generations().keys() == before.keys() and generations() != before
    assert (run_experiment("tiny"), caplog.text.count("up to date")) == (ids, 2)


@pytest.mark.parametrize("made", [0, 3, 6])
@pytest.mark.slow
def test_an_interrupted_fresh_is_finished_by_the_next_run(texts, made, monkeypatch):
    old, ids, put, count = generations(), run_ids("tiny"), GenerationCache.put, iter(range(1, 99))

    def put_until_interrupted(*arguments):
        put(*arguments)
        if next(count) >= made:
            raise KeyboardInterrupt

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(GenerationCache, "put", put_until_interrupted)
        if not made:
            patch.setattr("cotstudy.engines.local.backend.LocalBackend.load", interrupt)
        run_experiment("tiny", fresh=True)
    fresh = generations().items() - old.items()
    assert (len(fresh), run_ids("tiny")) == (made, ids)
    new = run_experiment("tiny")
    assert fresh <= generations().items()
    kept = len(generations().items() & old.items()), len({*new} & {*ids})
    if made:
        assert (kept, stale_ids()) == ((0, 0), {*ids})
    else:
        # The old runs stand, and only the run that was interrupted is stale.
        (interrupted,) = {run.id for run in Tracker().runs()} - {*ids}
        assert (kept, stale_ids()) == ((12, 2), {interrupted})


@pytest.mark.slow
def test_the_runs_need_no_file(texts):
    write("experiments/own.yaml", "extends: tiny\nproblems: p.csv")
    write("experiments/p.csv", PROBLEMS)
    ids = run_experiment("own")
    write("experiments/p.csv", PROBLEMS.replace("\n", "\r\n"))
    assert (run_ids("own"), "changed" in notes("own"), run_experiment("own")) == (ids, False, ids)
    write("experiments/p.csv", PROBLEMS.replace(",", ";"))
    assert "own.yaml has changed since these runs, in the problems" in notes("own")
    assert (run_experiment("own"), "changed" in notes("own")) == (ids, False)
    Path("experiments/p.csv").rename("moved.csv")
    assert (run_ids("own"), "p.csv: no such file" in notes("own")) == (ids, True)
    assert (report("own") / "report.html").exists()
    export_experiment("own", Path("own.cotstudy"))
    Path("experiments/own.yaml").unlink()
    assert run_ids("own") == ids


@pytest.mark.slow
def test_a_moved_file_of_the_problems_flag(texts):
    ids = run_experiment("tiny", problems=write("p.csv", PROBLEMS))
    other = run_experiment("tiny", problems=write("a/p.csv", "question,answer\nSix?,6"))
    Path("p.csv").rename(write("b/p.csv", ""))
    assert [run_ids("tiny", problems=path) for path in ("b/p.csv", "a/p.csv")] == [ids, other]


@pytest.mark.slow
def test_an_edited_condition_is_named_and_shown_as_it_was_run(texts):
    file = Path("experiments/tiny.yaml")
    write(file, file.read_text().replace("style: chain", "style: dots") + "control: cot")
    assert "tiny.yaml has changed since these runs, in the condition cot" in notes("tiny")
    assert (texts_of("tiny"), compare_runs("tiny")["control"]) == (texts, "cot")
    assert [each.finished for each in overview() if each.name == "tiny"] == [1]


@pytest.mark.slow
def test_only_the_files_that_determine_the_text_count(texts, save_random_model, tiny_model):
    ids = run_ids("tiny")
    write("model/eval_results.json", "{}"), write("model/notes.txt", ""), write("model/a.py", "")
    assert run_experiment("tiny") == ids
    shutil.copy(save_random_model(seed=1) / "model.safetensors", "model")
    (new,) = run_experiment("tiny", conditions=["cot"], limit=1)
    assert (run_ids("tiny"), stale_ids()) == ([new], {*ids})
    assert "model · standard (its weights" in notes("tiny")
    shutil.copy(tiny_model / "model.safetensors", "model")
    assert (run_experiment("tiny"), stale_ids()) == (ids, {new})


@pytest.mark.slow
def test_a_limited_run_is_passed_over_with_a_word(texts, no_model):
    run_experiment("tiny", limit=1)
    assert "passed over: model · standard · limit 1" in notes("tiny")
    assert "passed over" not in notes("tiny", limit=1)


@pytest.mark.slow
def test_a_subfolder_uses_the_studys_store(texts, no_model):
    ids = run_ids("tiny")
    with chdir("experiments"):
        assert run_experiment("tiny.yaml") == run_experiment("tiny", models=["../model"]) == ids
        assert len(run_experiment("tiny", limit=1)) == 2
        assert report("tiny") == Path("../reports/tiny")
    assert [path.name for path in Path("experiments").iterdir()] == ["tiny.yaml"]


@pytest.mark.slow
def test_two_files_with_one_stem_stay_two(texts, no_model):
    ids = run_ids("tiny")
    write("other/tiny.yaml", "extends: ../experiments/tiny.yaml\nconditions: {standard: null}")
    other = run_experiment("other/tiny.yaml")
    assert (run_ids("tiny"), run_ids("other/tiny.yaml"), stale_ids()) == (ids, other, set())
    assert report("tiny") != report("other/tiny.yaml")
    shutil.rmtree("mlruns/lists")
    assert (run_ids("tiny"), run_ids("other/tiny.yaml")) == (ids, other)


def test_another_installations_copy_of_a_shipped_experiment_is_the_same(store):
    elsewhere = write("venv/shipped/chat.yaml", (SHIPPED / "chat.yaml").read_text())
    RunIndex(file=str(elsewhere)).save("chat")
    assert name_in_store("chat", None) == "chat"
    write(elsewhere, "extends: baseline")
    assert name_in_store("chat", None) != "chat"


@pytest.mark.slow
def test_a_narrowed_report_takes_no_other_experiments_folder(store):
    for experiment in "e", "e-cot", "wording":
        for condition in "standard", "cot":
            import_texts(experiment, condition, ["4"])
    folders = [report("e-cot"), report("e", conditions=["cot"]), report("e", conditions=["cot"])]
    assert [each.name for each in folders] == ["e-cot", "e-cot-2", "e-cot-2"]
    assert report("wording", conditions=["standard"]).name == "wording-standard-2"


def test_a_second_import_says_what_it_replaces(store, caplog):
    first = import_texts("e", "cot", ["4", "5"])
    second = import_texts("e", "cot", ["6"], first=2)
    assert f"stale run {first[:8]}" in caplog.text
    assert "2 of its 2 problems are not in this file" in caplog.text
    assert (list(load_runs("e").text), stale_ids()) == (["6"], {first})
    assert (import_texts("e", "cot", ["4", "5"]), stale_ids()) == (first, {second})
    assert (run_ids("e"), len(Tracker().runs())) == ([first], 2)


@pytest.mark.slow
def test_a_higher_limit_reuses_the_replies_that_ended(store):
    def run(limit):
        file = tiny_experiment(f"{{name: m, endpoint: '{server.url}'}}", per_step=1)
        write(file, file.read_text().replace("max_new_tokens: 8", f"max_new_tokens: {limit}"))
        server.seen.clear()
        run_experiment("tiny", conditions=["cot"])
        return len(server.seen)

    with scripted_server() as server:
        server.script = [[text(" a")] * 7 + [text(" a", "length")]]
        assert [run(8), run(16), run(32), run(2)] == [3, 1, 0, 3]


@pytest.mark.slow
def test_a_failed_reply_does_not_skip_the_other_conditions(store):
    with scripted_server() as server:
        tiny_experiment(f"{{name: m, endpoint: '{server.url}'}}", per_step=1)
        server.script = [402]
        with pytest.raises(StudyError, match="standard: 1 of 3 replies failed"):
            run_experiment("tiny")
        assert [run.status for run in Tracker().runs()] == ["FAILED", "FINISHED"]
        ids = run_experiment("tiny")
        assert (len(server.seen), [run.id for run in Tracker().runs()]) == (7, ids)
    assert run_experiment("tiny") == ids  # with no server


@pytest.mark.slow
def test_a_prediction_that_came_after_the_run_says_so(texts):
    prediction = "predictions: [{measure: accuracy, condition: cot, below: 0.9}]"
    tiny_experiment("../model", extra=prediction)
    run_experiment("tiny")
    assert compare_runs("tiny")["predictions"][0]["afterwards"]
    run_experiment(write("experiments/new.yaml", f"extends: tiny\n{prediction}"))
    assert not compare_runs("new")["predictions"][0]["afterwards"]


@pytest.mark.slow
def test_other_problems_count_as_changed_while_gsm8k_is_missing(texts, monkeypatch):
    def offline(*_):
        raise Unreachable("No network.")

    monkeypatch.setattr("cotstudy.inputs.files.hub.hub_rows", offline)
    write("experiments/own.yaml", "extends: tiny\nproblems: [p.csv, gsm8k]")
    write("experiments/p.csv", PROBLEMS)
    ids = run_experiment("own")
    assert run_experiment("own") == ids
    write("experiments/p.csv", PROBLEMS.replace("One", "Won"))
    assert not {*run_experiment("own")} & {*ids}
