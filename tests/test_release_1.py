"""What release 1 offered and stored. `pinned.json` holds what these functions found in it.

Later releases may add to any of it, and never remove or change a value.
"""

import inspect
import json
import re
import shutil
import sqlite3
from contextlib import chdir, closing
from pathlib import Path

import pytest
from helpers import PENCILS, PENCILS_CHAIN, ROOT, cli, write, write_rows
from typer.main import get_command

import cotstudy
from cotstudy.cli.commands import app
from cotstudy.experiment.load import load_experiment
from cotstudy.scoring.measures import MEASURES

FIXTURES = ROOT / "tests/fixtures"
CHAT = "{% for m in messages %}<{{ m.role }}>{{ m.content }}</s>{% endfor %}<assistant>"
pytestmark = pytest.mark.xdist_group("release-1")


def commands():
    return {
        f"{name} {flag}"
        for name, command in get_command(app).commands.items()
        for parameter in command.params
        for flag in parameter.opts
    } | set(get_command(app).commands)


def make_targets():
    phony = re.search(r"\.PHONY:(.*)", (ROOT / "Makefile").read_text())[1].split()[:-1]
    return {*phony, *(path.stem for path in ROOT.glob("experiments/*.yaml"))}


def python_names():
    """A parameter may gain a default, so each is also listed without its own."""
    return set(cotstudy.__all__) | {
        f"{name} {each.replace(annotation=each.empty, default=default)} {each.kind.name}"
        for name in cotstudy.__all__
        if inspect.isfunction(function := getattr(cotstudy, name))
        for each in inspect.signature(function).parameters.values()
        for default in (each.default, each.empty)
    }


def measures():
    return set(MEASURES)


def condition_hashes():
    loaded = load_experiment(FIXTURES / "release-1/remote.yaml")
    return {f"{name} {loaded.spec_hash(each)}" for name, each in loaded.conditions.items()}


def analyze_keys():
    return key_paths(cotstudy.analyze_text(PENCILS_CHAIN, question=PENCILS, gold=4))


def compare_keys():
    return key_paths(cotstudy.compare_runs("prompts")) | key_paths(cotstudy.compare_runs("methods"))


def data_frame_columns():
    return set(cotstudy.load_runs("prompts").columns)


def param_names():
    return query("mlflow.db", f"SELECT key FROM params WHERE run_uuid IN ({NEW_RUNS})")


def metric_names():
    return query("mlflow.db", f"SELECT key FROM metrics WHERE run_uuid IN ({NEW_RUNS})")


def run_identities():
    return query(
        "mlflow.db",
        "SELECT name || ' ' || value FROM tags JOIN runs USING (run_uuid) "
        "WHERE key = 'cotstudy.identity' AND name NOT LIKE 'comparison%' "
        f"AND run_uuid IN ({NEW_RUNS})",
    )


def generation_keys():
    return query("generations.db", "SELECT key FROM generations")


SURFACES = [commands, make_targets, python_names, measures, condition_hashes, analyze_keys]
SURFACES += [compare_keys, data_frame_columns, param_names, metric_names]
SURFACES += [run_identities, generation_keys]
NEW_RUNS = (
    "SELECT run_uuid FROM runs JOIN experiments e USING (experiment_id) WHERE e.name != 'kept'"
)


def key_paths(value, path=""):
    if isinstance(value, list):
        return {found for each in value for found in key_paths(each, path)}
    if isinstance(value, dict) and value:
        return {found for key in value for found in key_paths(value[key], f"{path}/{key}")}
    return {path}


def query(database, statement):
    with closing(sqlite3.connect(Path("mlruns", database))) as connection:
        return {value for (value,) in connection.execute(statement)}


def use_the_product():
    shutil.unpack_archive(FIXTURES / "store-1.tar.xz", ".")
    shutil.copytree(FIXTURES / "release-1", "experiments", dirs_exist_ok=True)
    write(shutil.copytree("model", "chat") + "/chat_template.jinja", CHAT)
    for name in "prompts", "methods":
        cli("run", name, "--device", "cpu")
    row = {"question": PENCILS, "text": PENCILS_CHAIN, "gold": "<<9-5=4>> #### 4"}
    names = "--experiment", "prompts", "--model", "other", "--condition", "cot"
    cli("import", write_rows("rows.jsonl", [row]), *names)
    cli("report", "methods")


@pytest.fixture(scope="module")
def used(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("release-1")):
        use_the_product()
        return Path.cwd()


@pytest.fixture(scope="module")
def pinned():
    return json.loads((FIXTURES / "release-1/pinned.json").read_bytes())


@pytest.mark.parametrize("surface", SURFACES)
def test_nothing_is_removed_or_changed(surface, used, pinned):
    with chdir(used):
        assert set(pinned[surface.__name__]) - surface() == set()


def test_its_store_compares_as_before_and_generates_nothing(used):
    with chdir(used):
        result = cotstudy.compare_runs("kept")
        assert [(run["condition"], run["accuracy"]["of"]) for run in result["runs"]] == [
            *(("standard", 3), ("cot", 3), ("live", 3), ("edited", 3), ("elsewhere", 2))
        ]
        before = generation_keys()
        cli("run", "kept", "--device", "cpu")
        assert generation_keys() == before


@pytest.mark.parametrize("path", sorted(ROOT.glob("experiments/release-1/*")), ids=lambda p: p.stem)
def test_a_grown_experiment_keeps_its_models_and_conditions(path):
    then, now = load_experiment(path.stem, release_1=True), load_experiment(path.stem)
    assert then.problems != now.problems
    assert list(then.conditions) == list(now.conditions)
    assert set(then.models) <= set(now.models)


def test_runs_of_a_grown_experiment_open_until_it_is_run_again(tiny_model, store):
    def problems_and_notes():
        result = cotstudy.compare_runs("mine")
        return {run["accuracy"]["of"] for run in result["runs"]}, " ".join(result["notes"])

    dropped = "".join(f"  {name}: null\n" for name in ("equations", "dots", "answer-first"))
    own = f"models: [{tiny_model}]\ndecoding: {{max_new_tokens: 1}}\nconditions:\n{dropped}"
    own += "  zero-shot: null\n  cot: {exemplars: none}\n"
    own += "  standard: {exemplars: none, style: answer}\n"
    write("experiments/mine.yaml", f"extends: {ROOT}/experiments/release-1/formats.yaml\n{own}")
    cli("run", "mine")
    write("experiments/mine.yaml", f"extends: formats\n{own}")
    problems, notes = problems_and_notes()
    assert problems == {60} and "as release 1 shipped it" in notes
    cli("run", "mine", "--limit", "2")
    problems, notes = problems_and_notes()
    assert problems == {2} and "release 1" not in notes
