"""A store that is damaged or oddly placed, and what is said of it."""

import os
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

import pytest
from helpers import (
    ROOT,
    artifact,
    cli,
    generations,
    import_texts,
    run_ids,
    sql,
    stale_ids,
    texts_of,
)
from mlflow import MlflowClient

from cotstudy import StudyError, compare_runs, load_runs, run_experiment
from cotstudy.storage.export import export_experiment
from cotstudy.storage.tracking.location import tracking_uri
from cotstudy.storage.tracking.tracker import Tracker

pytestmark = pytest.mark.xdist_group("finished")


def cut(path):
    path.write_bytes(path.read_bytes()[:150])


def alter(path):
    path.write_bytes(path.read_bytes().replace(b'"text":"', b'"text":"4'))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("harm", "named"), [(cut, "cut short"), (alter, "altered"), (Path.unlink, "is missing")]
)
def test_a_damaged_run_is_named_and_made_again(texts, no_model, harm, named):
    harm(artifact(run_id := run_ids("tiny")[1]))
    with pytest.raises(StudyError, match=rf"{run_id[:8]} .*cot.*{named}.*cotstudy run tiny"):
        compare_runs("tiny")
    run_experiment("tiny")
    assert (texts_of("tiny"), stale_ids()) == (texts, {run_id})
    export_experiment("tiny", Path("tiny.cotstudy"))


def test_tags_are_only_a_view(texts, no_model):
    ids, ui, before = run_ids("tiny"), MlflowClient(tracking_uri()), Tracker().runs()
    for tag in before[0].tags:
        ui.delete_tag(ids[0], f"cotstudy.{tag}")
    ui.set_tag(ids[1], "cotstudy.stale", "I think so")
    assert run_ids("tiny") == run_experiment("tiny") == ids
    assert [run.tags for run in Tracker().runs()] == [run.tags for run in before]


@pytest.mark.slow
def test_without_its_list_the_newest_of_each_run_counts(texts):
    ids = run_experiment("tiny", fresh=True)
    cut(next(Path("mlruns/lists").iterdir()))
    assert run_ids("tiny") == run_experiment("tiny") == ids


@pytest.mark.slow
def test_a_damaged_generation_is_a_miss(texts):
    ids = run_ids("tiny")
    sql("UPDATE generations SET value = substr(value, 1, 30) WHERE rowid = 2")
    sql("UPDATE generations SET value = CAST(x'ff7b' AS TEXT) WHERE rowid = 9")
    assert run_experiment("tiny") == ids
    Path("experiments/copy.yaml").write_text("extends: tiny")
    run_experiment("copy")
    assert (texts_of("copy"), len(generations())) == (texts, 12)


def test_finished_runs_need_no_cache(texts, no_model):
    ids = run_ids("tiny")
    cut(Path("mlruns/generations.db"))
    with pytest.raises(StudyError, match=r"generations.db is damaged .* Move it away"):
        run_experiment("tiny")
    Path("mlruns/generations.db").unlink()
    assert run_experiment("tiny") == run_ids("tiny") == ids


def test_one_program_can_use_a_store_and_its_copy(store):
    import_texts("e", "cot", ["4"])
    shutil.copytree("mlruns", "copy/mlruns")
    shutil.rmtree("mlruns/artifacts")
    with chdir("copy"):
        assert list(load_runs("e").text) == ["4"]


@pytest.mark.slow
def test_every_run_outlives_mlflows_database(texts):
    for text in "4", "5", "4":
        import_texts("e", "cot", [text])
    Path("mlruns/generations.db").unlink()
    for harm in cut, Path.unlink:
        harm(Path("mlruns/mlflow.db"))
        if harm is cut:
            assert "mlflow.db is damaged" in cli("compare", "e", code=1).err
            Path("mlruns/mlflow.db").unlink()
        assert (texts_of("tiny"), list(load_runs("e").text)) == (texts, ["4"])
        assert (len(Tracker().runs()), len(stale_ids())) == (4, 1)


@pytest.mark.slow
def test_a_new_store_stays_in_its_folder_and_is_closed_before_it_moves(monkeypatch, tmp_path):
    import psutil

    def replace_as_windows_does(path, target):
        assert str(path) not in [file.path for file in psutil.Process().open_files()]
        os.replace(path, target)  # noqa: PTH105

    monkeypatch.setattr(Path, "replace", replace_as_windows_does)
    (folder := Path("My%20Study a?b#é")).mkdir()
    with chdir(folder):
        import_texts("e", "cot", ["4"])
        assert list(load_runs("e").text) == ["4"]
    assert [path.name for path in tmp_path.iterdir()] == [folder.name]
    assert (folder / "mlruns/mlflow.db").exists()


def give_up_overriding_permissions():
    """Root may write anywhere. It stays root, to read its Python, but without that capability."""
    import ctypes

    if os.getuid() == 0:
        header, no_capabilities = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
        libc, lock_root_out = ctypes.CDLL(None), (28, 1)  # PR_SET_SECUREBITS, SECBIT_NOROOT
        assert libc.prctl(*lock_root_out, 0, 0, 0) == libc.capset(header, no_capabilities) == 0
    with pytest.raises(PermissionError):
        Path("mlruns/new").touch()


@pytest.mark.slow
@pytest.mark.parametrize("release", [None, 1, 2])
def test_a_read_only_store_that_has_moved(finished_folder, release):
    name = "kept" if release else "tiny"
    if release:
        shutil.unpack_archive(ROOT / f"tests/fixtures/store-{release}.tar.xz", ".")
    else:
        shutil.copytree(finished_folder[0], ".", dirs_exist_ok=True)

    def contents():
        return {path: path.read_bytes() for path in Path("mlruns").rglob("*") if path.is_file()}

    sql("UPDATE runs SET artifact_uri = 'file:///gone/artifacts/x'", "mlflow.db")
    before, reader = contents(), {"before": give_up_overriding_permissions}
    subprocess.run(["chmod", "-R", "a-w", "mlruns"], check=True)
    try:
        assert "Compared: " in cli("compare", name, **reader).out
        assert "Wrote" in cli("report", name, **reader).out
        assert " run(s)" in cli("export", name, "tiny.cotstudy", **reader).err
        assert "read-only" in cli("run", name, code=1, **reader).err
    finally:
        subprocess.run(["chmod", "-R", "u+w", "mlruns"], check=True)
    assert contents() == before
