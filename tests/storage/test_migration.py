"""The stores and exports of every release open whole. Each fixture was written by its release."""

import json
import shutil
from contextlib import chdir
from itertools import count
from pathlib import Path

import pytest
import yaml
from helpers import (
    ROOT,
    artifact,
    generations,
    import_texts,
    notes,
    run_ids,
    sql,
    stale_ids,
    texts_of,
    write,
)
from mlflow import MlflowClient

from cotstudy import compare_runs, load_runs, run_experiment
from cotstudy.records import Request
from cotstudy.storage.export import export_experiment, import_export
from cotstudy.storage.generations import generation_key
from cotstudy.storage.tracking.location import tracking_uri
from cotstudy.storage.tracking.tracker import Tracker

FIXTURES = ROOT / "tests/fixtures"
CHAT = "{% for m in messages %}<{{ m.role }}>{{ m.content }}</s>{% endfor %}<assistant>"
KEPT = {
    1: {"standard": 3, "cot": 3, "live": 3, "edited": 3, "elsewhere": 2},
    2: {"standard": 2, "traced": 2, "elsewhere": 1},
    3: {"standard": 2, "traced": 2, "elsewhere": 1},
}


def unpack(name):
    shutil.unpack_archive(FIXTURES / f"store-{name}.tar.xz", ".")


def sizes(name):
    return {run["condition"]: run["accuracy"]["of"] for run in compare_runs(name)["runs"]}


def stored_texts(run_id):
    record = json.loads(artifact(run_id, "replies.json").read_bytes())
    return ["".join(each["text"] for each in reply["segments"]) for (reply,) in record["replies"]]


@pytest.mark.slow
@pytest.mark.parametrize("release", KEPT)
def test_a_store_opens_whole_and_generates_nothing(release, no_model):
    unpack(release)
    before, rows = generations(), load_runs("kept")
    assert (sizes("kept"), "changed" in notes("kept")) == (KEPT[release], False)
    if release < 3:
        assert list(rows.text) == [text for each in run_ids("kept") for text in stored_texts(each)]
    else:
        # This judge's answers are noise, so it would be asked again. The next test covers that.
        file = Path("experiments/kept.yaml")
        write(file, file.read_text().partition("judges:")[0])
    run_experiment("kept", device="cpu")
    assert (list(load_runs("kept").text), generations()) == (list(rows.text), before)


@pytest.mark.slow
def test_a_judge_of_release_3_is_asked_again_if_its_answers_are_unclear():
    unpack(3)
    texts, before = texts_of("kept"), generations()
    assert not any("sure" in run["measures"] for run in compare_runs("kept")["runs"])

    run_experiment("kept", device="cpu")

    assert all("sure" in run["measures"] for run in compare_runs("kept")["runs"])
    assert texts_of("kept") == texts
    assert before.items() < generations().items()


def assert_holds(today, earlier, where="runs"):
    """Check that every earlier value is still there. Later versions may add more."""
    if isinstance(earlier, dict):
        for key, value in earlier.items():
            assert_holds(today[key], value, f"{where}/{key}")
    else:
        assert today == pytest.approx(earlier), where


def figures_by_condition(comparison):
    """Leave out the ids, and the two figures whose definition has changed.

    A kind of error may now name a budget or an edit. The accuracy of shuffled answers no longer
    lets an answer stay with its own problem.
    """
    for run in comparison["runs"]:
        del run["chance"]["shuffled"]
    left_out = {"run_id", "errors"}
    return {
        run["condition"]: {key: value for key, value in run.items() if key not in left_out}
        for run in comparison["runs"]
    }


@pytest.mark.slow
@pytest.mark.parametrize("source", ["store", "export"])
def test_release_3s_probes_budget_hint_and_judge_give_the_same_figures(source, no_model):
    with chdir(write("old/README", "").parent):
        unpack("3-probes")
        earlier = json.loads(Path("comparison.json").read_text())
    if source == "store":
        unpack("3-probes")
    else:
        import_export(FIXTURES / "export-2-probes.cotstudy")

    today = json.loads(json.dumps(compare_runs("probes")))
    assert_holds(figures_by_condition(today), figures_by_condition(earlier))
    rows = load_runs("probes")
    assert rows[rows.condition == "traced"].trace.notna().all()
    assert rows[rows.condition == "resampled"].resampled.notna().all()


@pytest.mark.slow
@pytest.mark.parametrize("release", [1, 2])
def test_a_store_exports_whole(release, store):
    with chdir(write("old/README", "").parent):
        unpack(release)
        export_experiment("kept", Path("../kept"))
        sent = texts_of("kept")
    import_export(Path("kept"))
    assert texts_of("kept") == sent


@pytest.mark.slow
@pytest.mark.parametrize(("version", "release"), [(1, 1), (2, 3)])
def test_an_export_opens(version, release, store):
    import_export(FIXTURES / f"export-{version}.cotstudy")
    assert list(sizes("kept").items()) == list(KEPT[release].items())
    assert "were made by" in notes("kept")


def views_of_the_busy_store():
    selections = [{}, {"limit": 1}, {"chat": True}, {"problems": "mine.csv"}]
    chosen = [run_ids("busy", **each) for each in selections]
    return [*chosen, run_ids("texts"), run_ids("theirs")]


@pytest.mark.slow
def test_notes_flags_imports_and_received_runs(no_model):
    unpack("2-busy")
    views, stale, runs = (
        views_of_the_busy_store(),
        stale_ids(),
        Tracker().runs(include_deleted=True),
    )
    assert len({run_id for view in views for run_id in view} - stale) == 12
    assert ("changed" in notes("busy"), "were made by export-" in notes("theirs")) == (False, True)
    before = generations()
    assert run_experiment("busy", device="cpu") == views[0]
    assert run_experiment("busy", device="cpu", chat=True) == views[2]
    run_experiment("texts"), run_experiment("theirs")
    assert (views_of_the_busy_store(), stale_ids()) == (views, stale)
    assert len(Tracker().runs()) == len(runs)
    assert len(before.items() - generations().items()) == 6  # the colleague's
    assert not [run for run in Tracker().runs() if run.name.startswith("stale")]
    noted = MlflowClient(tracking_uri()).get_run(views[0][1])
    assert (noted.info.run_name, noted.data.metrics["mine"]) == ("the good one", 7)
    assert noted.data.tags.items() >= {("paper", "table 1")}
    assert artifact(views[0][1], "notes.txt").read_text() == "mine"
    run_experiment(write("experiments/copy.yaml", "extends: busy"), device="cpu")  # the same keys


@pytest.mark.slow
def test_a_killed_migration_can_be_repeated(no_model, monkeypatch, tmp_path):
    class Killed(BaseException):
        pass

    def killed_at(step):
        def log_files(tracker, run_id, files):
            if next(calls) == step:
                files = {name: content[:50] for name, content in files.items()}
                whole(tracker, run_id, files)
                raise Killed
            whole(tracker, run_id, files)

        calls, whole = count(), Tracker.log_files
        with monkeypatch.context() as patch, pytest.raises(Killed):
            patch.setattr(Tracker, "log_files", log_files)
            run_experiment("busy", device="cpu")

    unpack("2-busy")
    views, texts = views_of_the_busy_store(), texts_of("busy")
    for step in 0, 1, 3, 2, 5:
        killed_at(step)
        assert (views_of_the_busy_store(), texts_of("busy")) == (views, texts)
    assert run_experiment("busy", device="cpu") == views[0]


@pytest.mark.slow
def test_an_old_store_that_has_lost_its_database():
    with chdir(write("whole/README", "").parent):
        unpack("2-busy")
        before = [texts_of("texts"), texts_of("theirs")]
    unpack("2-busy")
    Path("mlruns/mlflow.db").unlink()
    # The name that an export was imported under is stored only as a hash, so it takes its own.
    assert [texts_of("texts"), texts_of("busy", owner="export")] == before


@pytest.mark.slow
def test_the_runs_of_an_experiment_that_has_grown(no_model):
    unpack(1)
    file = Path("experiments/kept.yaml")
    write(file, file.read_text().replace("per_step: 1", "per_step: 50"))
    assert sizes("kept") == KEPT[1]
    assert "kept.yaml has changed since these runs, in the problems" in notes("kept")


def test_generation_keys_never_change():
    request = Request("Q:", stop=("\n",))
    assert generation_key({"model": "m"}, request) == "d06e571c569c88c35a1991950c4f74c7a9ca127f"
    unpack(1)
    shutil.copytree(FIXTURES / "keys", "experiments", dirs_exist_ok=True)
    write(shutil.copytree("model", "chat") + "/chat_template.jinja", CHAT)
    for name in "prompts", "methods":
        run_experiment(name, device="cpu")
    assert set((FIXTURES / "keys/keys.txt").read_text().split()) <= generations().keys()


@pytest.mark.slow
def test_what_release_2_mixed_up_is_set_apart(no_model):
    """One of our runs is made to hold a received run's replies, and an import's run is erased."""
    unpack("2-busy")
    (ours, _), (theirs, _), (erased, _) = map(run_ids, ("busy", "theirs", "texts"))
    shutil.copy(artifact(theirs, "replies.json"), artifact(ours, "replies.json"))
    sql(f"DELETE FROM runs WHERE run_uuid = '{erased}'", "mlflow.db")
    before = texts_of("texts")
    import_texts("other", "cot", ["4"])
    assert (ours in stale_ids(), ours in run_ids("busy")) == (True, False)
    assert texts_of("texts").items() > before.items()
    assert all(artifact(run.id).exists() for run in Tracker().runs() if run.kind != "comparison")


@pytest.mark.slow
def test_release_1_did_not_tag_the_problems_flag():
    unpack(1)
    flagged = run_ids("kept")[0]
    resolved = yaml.safe_load((path := artifact(flagged, "experiment.yaml")).read_text())
    write(path, yaml.safe_dump(resolved | {"problems": [{"source": "mine.csv"}]}))
    assert (flagged in run_ids("kept"), flagged in run_ids("kept", problems="mine.csv")) == (
        False,
        True,
    )


@pytest.mark.slow
def test_an_old_run_on_a_server_does_not_pass_for_one_of_a_known_model():
    unpack(1)
    control, *_ = run_ids("kept")
    sql(
        f"UPDATE params SET value = 'server' WHERE key = 'engine' AND run_uuid = '{control}'",
        "mlflow.db",
    )
    test = compare_runs("kept")["tests"][0]
    assert (test["verdict"], "not recorded" in test["reason"]) == ("cannot tell", True)
