"""Export and import: from one real store to another."""

import json
import random
import shutil
from contextlib import chdir
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from helpers import (
    cli,
    import_texts,
    notes,
    run_ids,
    stale_ids,
    tiny_experiment,
    write,
)
from mlflow import MlflowClient

from cotstudy import StudyError, compare_runs, run_experiment
from cotstudy.compare.overview import overview
from cotstudy.storage.export import export_experiment, import_export, is_export
from cotstudy.storage.tracking.location import tracking_uri
from cotstudy.storage.tracking.tracker import Tracker

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("export")]

STUDY = """extends: tiny
problems: p.csv
margin: 0.1
conditions:
  shots: {exemplars: {from: wei2022}, sweep: {exemplars.count: [2]}}
  traced: {exemplars: none, method: trace}
predictions: [{measure: accuracy, condition: cot, above: standard}]
"""


def results(name, **selection):
    result = compare_runs(name, **selection)
    for run in result["runs"]:
        del run["run_id"]
    return result | {"notes": None}


@pytest.fixture(scope="module")
def there(tiny_model, empty_store, tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("there")), pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOGNAME", "ana")
        shutil.copytree(empty_store, "mlruns")
        shutil.copytree(tiny_model, "model")
        tiny_experiment("../model")
        write("experiments/study.yaml", STUDY)
        write("experiments/p.csv", "question,answer\nOne?,1\nA half?,0.5\n")
        run_experiment("study")
        import_texts("study", "cot", ["So 4."], model="hosted")
        export_experiment("study", Path("study.cotstudy"))
        return Path.cwd()


@pytest.fixture
def file(there):
    return Path(shutil.copy(there / "study.cotstudy", "."))


def rewritten(file, change):
    """`change` is given the list, and then each run."""
    with ZipFile(file) as archive:
        members = {name: json.loads(archive.read(name)) for name in archive.namelist()}
    change(*members.values())
    with ZipFile("other", "w", ZIP_DEFLATED) as archive:
        for name, fields in members.items():
            archive.writestr(name, json.dumps(fields))
    return Path("other")


def test_all_arrives_and_twice_changes_nothing(there, file, store):
    with chdir(there):
        sent = results("study")
        assert import_export(there / file.name) == []
    assert "added 5 of 5 run(s), from ana-" in cli("import", file).err
    assert (results("study"), "were made by ana-" in notes("study")) == (sent, True)
    before = Tracker().runs()
    assert all("from ana-" in run.name for run in before)
    assert (import_export(file), Tracker().runs()) == ([], before)
    assert [(e.runs, e.finished) for e in overview() if e.name.startswith("study")] == [(4, 4)]
    export_experiment("study", Path("onward"))
    assert import_export(Path("onward")) == []


@pytest.mark.parametrize("name", [None, "theirs"])
def test_received_runs_stay_apart_and_never_fill_the_cache(there, file, store, name, caplog):
    for folder in "experiments", "model":
        shutil.copytree(there / folder, folder)
    theirs = import_export(file, name)
    assert not Path("mlruns/generations.db").exists()
    ours = run_experiment("study", conditions=["cot"])
    assert "(2 generated, 0 reused)" in caplog.text
    assert (run_ids("study"), compare_runs("study")["tests"]) == (ours, [])
    assert set(run_ids(name or "study", owner="ana")) == set(theirs)
    assert not stale_ids()


def test_two_senders_are_never_paired(file, store):
    def by_another(_, *runs):
        for each in runs:
            each["run"]["owner"] = "bo-1"

    ana, bo = import_export(file), import_export(rewritten(file, by_another))
    with pytest.raises(StudyError, match=r"Choose an --owner: ana-\w+, bo-1"):
        compare_runs("study")
    assert [set(run_ids("study", owner=each)) for each in ("ana", "bo")] == [set(ana), set(bo)]


def test_a_later_export_makes_the_runs_that_it_lacks_stale(file, store, caplog):
    ids = import_export(file)
    import_export(rewritten(file, lambda listing, *_: listing.update(runs=4)))
    assert (stale_ids(), "lacks 1 run(s)" in caplog.text) == ({ids[4]}, True)
    import_export(file)
    assert not stale_ids()
    ui = MlflowClient(tracking_uri())
    ui.delete_run(ids[4])
    import_export(Path("other"))
    ui.restore_run(ids[4])
    assert ids[4] not in run_ids("study")


@pytest.mark.slow
def test_a_name_cannot_lead_outside_the_store(file, store, tmp_path):
    def escaping(_, first, *__):
        first["run"]["experiment"] = first["run"]["params"]["model"] = "../../../out"

    import_export(rewritten(file, escaping))
    assert sorted(path.name for path in Path().iterdir()) == ["mlruns", "other", file.name]
    assert not list(tmp_path.parent.glob("out*"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda listing, *_: listing.update(version=4, runs="other"), "newer cotstudy"),
        (lambda listing, *_: listing.update(runs=6), "damaged"),
        (lambda listing, *_: listing["design"].update(margin=5), "damaged"),
        (lambda *files: files[-1]["texts"].update({"../../x": ""}), "damaged"),
        (lambda *files: files[-1]["run"]["params"].update({"../x": ""}), "damaged"),
        (lambda *files: files[-1]["run"]["params"].update(limit="x"), "damaged"),
        (lambda *files: files[-1]["run"].update(owner=""), "damaged"),
        (lambda *files: files[-1]["problems"][0].update(gold="1e999999999"), "damaged"),
        (lambda *files: files[-1].update(replies=[]), "damaged"),
        (lambda *files: files[-1].update(version=99), "newer cotstudy"),
    ],
)
def test_an_altered_file_is_refused_before_anything_is_written(file, change, message):
    with pytest.raises(StudyError, match=message):
        import_export(rewritten(file, change))
    assert not Path("mlruns").exists()


def test_any_cut_or_flipped_byte_is_refused(file):
    whole, rng = file.read_bytes(), random.Random(0)
    with ZipFile(file) as archive:
        members = archive.infolist()
    for member in members * 3:
        # LZMA's first ten bytes are its settings, some of which do not change what is unpacked.
        place = member.header_offset + 30 + len(member.filename) + rng.randrange(10, 50)
        flipped = whole[:place] + bytes([whole[place] ^ 255]) + whole[place + 1 :]
        for content in whole[:place], flipped:
            file.write_bytes(content)
            assert is_export(file)
            with pytest.raises(StudyError, match="damaged"):
                import_export(file)


def test_a_file_that_unpacks_to_too_much(file, monkeypatch):
    monkeypatch.setattr("cotstudy.limits.EXPORT_BYTES", 2**20)
    with pytest.raises(StudyError, match="over the limits"):
        import_export(rewritten(file, lambda listing, *_: listing.update(more=" " * 2**21)))


def test_export_overwrites_only_an_export(there, file):
    mine = write("notes.txt", "mine").resolve()
    with chdir(there):
        with pytest.raises(StudyError, match="is not an export"):
            export_experiment("study", mine)
        export_experiment("study", mine.with_name(file.name))
    assert (mine.read_text(), is_export(file)) == ("mine", True)
