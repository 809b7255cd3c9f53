"""Export and import: from one real store to another."""

import gzip
import json
import random
import shutil
import sqlite3
from contextlib import chdir, closing
from pathlib import Path

import pytest
from helpers import ROOT, cli, import_texts, texts_of, tiny_experiment, write

from cotstudy import StudyError, compare_runs, load_runs, run_experiment
from cotstudy.compare.overview import overview
from cotstudy.running.bundle import export_experiment, is_bundle, merge_bundle
from cotstudy.running.bundle.file import MARK, check_bundle
from cotstudy.tracking.tracker import Tracker

pytestmark = pytest.mark.xdist_group("bundle")

STUDY = """extends: tiny
problems: p.csv
margin: 0.1
conditions:
  shots: {exemplars: {from: wei2022}, sweep: {exemplars.count: [2]}}
  traced: {exemplars: none, method: trace}
predictions: [{metric: accuracy, condition: cot, above: standard}]
"""


def generations():
    with closing(sqlite3.connect("mlruns/generations.db")) as database:
        return dict(database.execute("SELECT key, value FROM generations"))


def results(name):
    result = compare_runs(name)
    for run in result["runs"]:
        del run["run_id"]
    return result


def everything_here():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def there(tiny_model, empty_store, tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("there")):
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
    lines = [json.loads(line) for line in gzip.decompress(file.read_bytes()).splitlines()]
    change(*lines)
    return packed("".join(json.dumps(line) + "\n" for line in lines).encode())


def packed(content):
    with Path("other").open("wb") as file, gzip.GzipFile(MARK, "wb", 1, file) as writer:
        writer.write(content)
    return Path("other")


@pytest.mark.slow
def test_all_arrives_and_twice_changes_nothing(there, file, store):
    with chdir(there):
        sent = results("study"), generations()
    assert "added 5 of 5 run(s)" in cli("import", file).err
    assert (results("study"), generations()) == sent
    before = everything_here()
    assert (merge_bundle(file), everything_here() == before) == ([], True)
    assert "A half?" in Path(cli("report", "study").out.split()[-1]).read_text()
    assert [(each.runs, each.finished) for each in overview() if each.name == "study"] == [(4, 4)]
    export_experiment("study", Path("onward"))
    assert (merge_bundle(Path("onward")), check_bundle(Path("onward")).runs) == ([], 5)


@pytest.mark.slow
def test_it_comes_home_and_nothing_is_generated(there, file, store, monkeypatch):
    for folder in "experiments", "model":
        shutil.copytree(there / folder, folder)
    ids = merge_bundle(file)
    monkeypatch.delattr("cotstudy.engines.local.backend.LocalBackend.load")
    assert run_experiment("study") == ids[:4]
    assert "exported" not in str(compare_runs("study")["notes"])
    write("experiments/study.yaml", "extends: tiny")
    assert "because study.yaml here differs" in compare_runs("study")["notes"][0]
    write("experiments/study.yaml", STUDY.replace("p.csv", "absent.csv"))
    assert "absent.csv: no such file" in compare_runs("study")["notes"][0]


def test_what_is_here_is_never_replaced(there, file):
    shutil.copytree(there, ".", dirs_exist_ok=True)
    before, ids = generations(), {run.id for run in Tracker().runs()}

    def other_texts(_, run, *__):
        for generation in run["generations"].values():
            generation["text"] = "other"
        run["replies"] = run["replies"].replace('"text":"', '"text":"other')
        run["started"] -= 1

    (added,) = merge_bundle(rewritten(file, other_texts))
    assert (generations(), {run.id for run in Tracker().runs()}) == (before, ids | {added})
    assert f"passed over {added[:8]}" in str(compare_runs("study")["notes"])
    assert merge_bundle(Path("other")) == []


@pytest.mark.slow
def test_run_rebuilds_received_runs_but_not_deleted_ones(file, store):
    ids = merge_bundle(file, "theirs")
    file.unlink()
    texts = dict(load_runs("theirs", conditions=["cot"]).text)
    Path("mlruns/artifacts", ids[1], "artifacts/replies.json").write_text("{")
    with pytest.raises(StudyError, match="cotstudy import FILE"):
        compare_runs("theirs")
    Tracker().delete(ids[3])
    assert len(set(run_experiment("theirs")) - set(ids)) == 1
    assert dict(load_runs("theirs", conditions=["cot"]).text) == texts
    assert len(Tracker().runs()) == 4


@pytest.mark.slow
def test_a_name_cannot_lead_outside_the_store(file, store, tmp_path):
    def escaping(header, run, *_):
        header["name"] = run["params"]["model"] = "../../../out"

    merge_bundle(rewritten(file, escaping))
    assert sorted(path.name for path in Path().iterdir()) == ["mlruns", "other", file.name]
    assert not list(tmp_path.parent.glob("out*"))


@pytest.mark.slow
def test_a_second_definition_is_announced_and_marks_the_runs_that_it_leaves_out(file, store):
    merge_bundle(file)

    def without_traced(header, *_):
        del header["experiment"]["conditions"]["traced"]

    assert (
        "imported before with other settings" in cli("import", rewritten(file, without_traced)).err
    )
    assert [run.condition for run in Tracker().runs() if run.stale] == ["traced"]
    merge_bundle(file)
    assert not any(run.stale for run in Tracker().runs())


def replies_with(old, new):
    return lambda _, run, *__: run.update(replies=run["replies"].replace(old, new))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, *_: header.update(version=2, runs="other"), "newer cotstudy"),
        (lambda header, *_: header.update(runs=6), "damaged"),
        (lambda header, *_: header["experiment"].update(control="absent"), "damaged"),
        (lambda *lines: lines[-1]["texts"].update({"../../x": ""}), "damaged"),
        (lambda *lines: lines[-1]["params"].update({"../x": ""}), "damaged"),
        (lambda *lines: lines[-1]["params"].update(limit="x"), "damaged"),
        (lambda *lines: lines[-1]["tags"].update(replacing="1"), "damaged"),
        (replies_with('"gold":"1"', '"gold":"1e999999999"'), "damaged"),
        (replies_with('"version":2', '"version":99'), "newer cotstudy"),
    ],
)
def test_an_altered_file_is_refused_before_anything_is_written(file, change, message):
    with pytest.raises(StudyError, match=message):
        merge_bundle(rewritten(file, change))
    assert not Path("mlruns").exists()


def test_any_cut_or_flipped_byte_is_refused(file):
    whole, rng = file.read_bytes(), random.Random(0)
    for place in [*rng.sample(range(40, len(whole)), 30), len(whole) - 1]:
        flipped = whole[:place] + bytes([whole[place] ^ 255]) + whole[place + 1 :]
        for content in whole[:place], flipped:
            file.write_bytes(content)
            with pytest.raises(StudyError, match="damaged"):
                assert is_bundle(file)
                check_bundle(file)


def test_a_file_that_unpacks_to_too_much(monkeypatch):
    monkeypatch.setattr("cotstudy.running.bundle.file.LINE_BYTES", 2**20)
    with pytest.raises(StudyError, match="over the limits"):
        merge_bundle(packed(b" " * 2**21))


def test_export_overwrites_only_an_export(there, file):
    notes = write("notes.txt", "mine").resolve()
    with chdir(there):
        with pytest.raises(StudyError, match="is not an export"):
            export_experiment("study", notes)
        with pytest.raises(StudyError, match=r"no finished run.*'study'"):
            export_experiment("stdy", notes.with_name("new"))
        export_experiment("study", notes.with_name(file.name))
    assert (notes.read_text(), file.read_bytes()) == ("mine", (there / file.name).read_bytes())


@pytest.mark.slow
def test_a_store_of_release_1_exports_whole(store):
    shutil.unpack_archive(ROOT / "tests/fixtures/store-1.tar.xz", "old")
    with chdir("old"):
        export_experiment("kept", Path("../kept"))
        sent = texts_of("kept"), generations()
    merge_bundle(Path("kept"))
    assert (texts_of("kept"), generations()) == sent


def test_a_file_of_format_1_opens(store):
    merge_bundle(ROOT / "tests/fixtures/export-1.cotstudy")
    conditions = [run["condition"] for run in compare_runs("kept")["runs"]]
    assert conditions == ["standard", "cot", "live", "edited", "elsewhere"]
