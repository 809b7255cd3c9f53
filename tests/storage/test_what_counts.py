"""Which runs `compare` uses, that MLflow's stale tags agree, and what is said of the others."""

import re
import shlex
import subprocess
import sys

import pytest
from helpers import import_texts, notes, report, run_ids, stale_ids, tiny_experiment, write
from mlflow import MlflowClient
from scripted_server import scripted_server

from cotstudy import StudyError, compare_runs, run_experiment
from cotstudy.compare.choice import choose_runs
from cotstudy.storage.file import Run
from cotstudy.storage.tracking.location import tracking_uri
from cotstudy.storage.tracking.tracker import Tracker

pytestmark = pytest.mark.xdist_group("finished")


def ui():
    return MlflowClient(tracking_uri())


def made_in_order(descriptions):
    """Each is a condition, a dtype, and perhaps a param such as `problems=5`."""
    runs = []
    for started, description in enumerate(descriptions, start=1):
        condition, dtype, *settings = description.split()
        params = {"model": "m", "condition": condition, "dtype": dtype, "problems": "100"}
        params |= dict(setting.split("=") for setting in settings)
        runs.append(Run(id=description, experiment="e", owner="o", started=started, params=params))
    return runs


@pytest.mark.parametrize(
    ("made", "chosen"),
    [
        ("a float32, a int8", "a float32"),
        ("a float32, a float16, a bfloat16", "a float32"),
        ("a float16, a bfloat16, a int8", "a float16"),
        ("a float32, a float32 rounded_to=float16", "a float32"),
        ("a float32 rounded_to=bfloat16, a int8", "a float32 rounded_to=bfloat16"),
        ("a float32 problems=5, a int8", "a int8"),
        ("a float32, b float32, a int8, b int8", "a float32, b float32"),
        ("a int8, b int8, a float32", "a int8, b int8"),
        ("a int8, b int8, a float16, b float16, b float32", "a float16, b float16"),
        ("a float32, a int8, b bfloat16", "a float32, b bfloat16"),
        ("a float32, a int8 problems=5, b int8 problems=5", "a float32, b int8 problems=5"),
        ("a float32, a int8, b int8 model=other", "a float32, b int8 model=other"),
    ],
)
def test_the_choice_among_precisions(made, chosen):
    runs = choose_runs(made_in_order(made.split(", ")), design=None)
    assert [run.id for run in runs.values()] == chosen.split(", ")


@pytest.mark.slow
def test_a_coarser_run_displaces_none_and_precisions_are_not_mixed(texts):
    exact = run_ids("tiny")
    coarse = run_experiment("tiny", dtype="bfloat16")
    assert (run_ids("tiny"), run_ids("tiny", dtype="bfloat16")) == (exact, coarse)
    tiny_experiment("../model", extra="  bare: {exemplars: none}")
    coarse = run_experiment("tiny", dtype="bfloat16")
    imported = import_texts("tiny", "elsewhere", ["4"], model="model")
    assert run_ids("tiny") == [*coarse, imported]
    assert run_ids("tiny", conditions=["cot"]) == exact


@pytest.mark.slow
def test_a_deleted_run_is_said_to_be_deleted(texts):
    control, cot = run_ids("tiny")
    ui().delete_run(cot)
    assert "No finished run" not in notes("tiny")
    assert "model · cot is deleted in MLflow" in notes("tiny")
    assert f"mlflow runs restore --run-id {cot}" in notes("tiny")
    assert "deleted" not in notes("tiny", conditions=["standard"])
    ui().delete_run(control)
    with pytest.raises(StudyError, match=f"are deleted in MLflow.*{control}.*{cot}"):
        compare_runs("tiny")


@pytest.mark.slow
def test_a_run_that_was_stale_or_is_replaced_is_not_missed(texts, no_model):
    _, cot = run_ids("tiny")
    ui().delete_run(cot)
    _, again = run_experiment("tiny")
    assert "deleted" not in notes("tiny")
    file = tiny_experiment("../model")
    write(file, file.read_text().replace("style: chain", "style: dots"))
    run_experiment("tiny", conditions=["standard"])
    ui().delete_run(again)
    assert "No finished run yet: model · cot" in notes("tiny")


@pytest.mark.slow
def test_a_deleted_import_is_named_only_where_it_leaves_a_gap(store):
    import_texts("e", "standard", ["4"])
    ui().delete_run(import_texts("e", "cot", ["4"]))
    assert "deleted" not in notes("e")
    import_texts("e", "cot", ["4"], model="other")
    assert "m · cot is deleted in MLflow" in notes("e")


@pytest.mark.slow
@pytest.mark.parametrize("what", ["run", "experiment"])
def test_the_advised_command_restores_it(store, what):
    run = Tracker().run(import_texts("e", "cot", ["4"]))
    ui().delete_run(run.id) if what == "run" else ui().delete_experiment(run.experiment_id)
    with pytest.raises(StudyError) as error:
        compare_runs("e")
    (command,) = re.findall("`(.*?)`", str(error.value))
    command = command.replace(" mlflow ", f" {shlex.quote(sys.executable)} -m mlflow ")
    subprocess.run(command, shell=True, check=True, capture_output=True)
    assert run_ids("e") == [run.id]


@pytest.mark.slow
def test_the_tags_follow_a_deletion_and_a_restoration(store):
    first = import_texts("e", "cot", ["4"])
    second = import_texts("e", "cot", ["5"])
    ui().delete_run(second)
    assert (run_ids("e"), stale_ids()) == ([first], set())
    ui().restore_run(second)
    assert (run_ids("e"), stale_ids()) == ([second], {first})


@pytest.mark.slow
def test_a_report_is_current_again_with_its_runs(store):
    first = import_texts("e", "cot", ["4"])
    report("e")
    (logged_report,) = (run.id for run in Tracker().runs() if run.kind == "comparison")
    second = import_texts("e", "cot", ["5"])
    assert stale_ids() == {first, logged_report}
    import_texts("e", "cot", ["4"])
    assert stale_ids() == {second}


def test_a_restored_import_does_not_displace_one_that_was_imported_again(store):
    first = import_texts("e", "cot", ["4"])
    second = import_texts("e", "cot", ["5"])
    ui().delete_run(second)
    import_texts("e", "cot", ["4"])
    ui().restore_run(second)
    assert (run_ids("e"), stale_ids()) == ([first], {second})


@pytest.mark.slow
def test_a_restored_run_of_an_undone_edit_does_not_displace_the_current_one(texts):
    original = run_ids("tiny")
    file = tiny_experiment("../model")
    write(file, file.read_text().replace("style: chain", "style: dots"))
    _, edited = run_experiment("tiny")
    ui().delete_run(edited)
    tiny_experiment("../model")
    assert run_experiment("tiny") == original
    ui().restore_run(edited)
    assert (run_ids("tiny"), stale_ids()) == (original, {edited})


def test_a_run_that_was_deleted_while_stale_is_current_again_after_an_undo(texts, no_model):
    control, cot = run_ids("tiny")
    file = tiny_experiment("../model")
    write(file, file.read_text().replace("style: chain", "style: dots"))
    run_experiment("tiny", conditions=["standard"])
    ui().delete_run(cot)
    tiny_experiment("../model")
    run_experiment("tiny", conditions=["standard"])
    ui().restore_run(cot)
    assert (run_ids("tiny"), stale_ids()) == ([control, cot], set())


@pytest.mark.slow
def test_an_abandoned_run_is_stale_until_it_is_finished(store):
    with scripted_server() as server:
        tiny_experiment(f"{{name: m, endpoint: '{server.url}'}}", per_step=1)
        with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr("cotstudy.storage.generations.GenerationCache.put", interrupt)
            run_experiment("tiny")
        (abandoned,) = Tracker().runs()
        assert stale_ids() == {abandoned.id}
        assert abandoned.id in run_experiment("tiny")
        assert stale_ids() == set()


def interrupt(*_):
    raise KeyboardInterrupt
