"""The docs' links lead somewhere, their examples work, and a command wrote their figures."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import typer
from helpers import ROOT, cli, tiny_experiment, write

from cotstudy import compare_runs, load_runs
from cotstudy.cli.commands import app
from cotstudy.experiment.load import load_experiment
from cotstudy.experiment.scaffold import create_experiment
from cotstudy.experiment.schema import ConditionEntry, ExperimentFile
from cotstudy.scoring.measures import MEASURES
from cotstudy.settings import Decoding, Model, ProblemSet
from cotstudy.tasks.sets import load_problems
from tools.results import TABLE, with_fresh_tables

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RESULTS = ROOT / "docs" / "results.md"
EFFECT = re.compile(r"[-+\d.%]+ \([-+\d.]+ to [-+\d.]+\)")


def sections(page):
    """The text under each heading, by the anchor that GitHub gives it."""
    text = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    _, *parts = re.split(r"^#+ (.*)$", text, flags=re.MULTILINE)
    anchors = (re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in parts[::2])
    return dict(zip(anchors, parts[1::2], strict=True))


def text_of(name):
    return (ROOT / f"docs/{name}.md").read_text()


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", text_of(name), re.DOTALL)


def commands(script):
    """The arguments of each line that calls cotstudy."""
    lines = re.findall(r"^cotstudy (.*)", script, flags=re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def unnamed(names, text):
    return [name for name in names if not re.search(rf"`{name}[` ]", text)]


def generated(text):
    return "".join(table[0] for table in TABLE.finditer(text)).replace(" points (", " (")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in sections(target), f"{path}#{anchor}"


def test_each_effect_of_the_opening_table_is_generated_in_the_section_that_it_links():
    by_anchor = sections(RESULTS)
    rows = re.findall(r"^\| \[.*?\]\(#(.*?)\)(.*)$", by_anchor["results"], flags=re.MULTILINE)
    assert rows
    for anchor, row in rows:
        effects = EFFECT.findall(row)
        assert effects, anchor
        assert all(effect in generated(by_anchor[anchor]) for effect in effects), anchor


def test_each_effect_in_the_readme_is_generated_in_the_results():
    effects = EFFECT.findall(sections(ROOT / "README.md")["the-results"])
    assert effects
    assert all(effect in generated(RESULTS.read_text()) for effect in effects)


def planned(target):
    return subprocess.check_output(["make", "-sn", "-C", ROOT, target], text=True)


def test_the_long_studies_say_their_time_first_and_run_all_that_the_results_show():
    studies = planned("ablations"), planned("thinking-study")
    assert all("hours" in study.splitlines()[0] for study in studies)
    shown = {experiment for experiment, _ in TABLE.findall(RESULTS.read_text())}
    assert set(re.findall(r"cotstudy run (\S+)", "".join(studies))) == shown - {"baseline", "demo"}


@pytest.mark.slow
def test_the_demo_is_a_received_report_with_the_readmes_recommendation(store):
    for name in "demo", "difficulty":
        export = ROOT / f"experiments/{name}.cotstudy"
        assert export.stat().st_size < 2e6
        shutil.copy(export, write(f"experiments/{name}.cotstudy", ""))
    for arguments in re.findall(r"-m cotstudy (.*)", planned("demo")):
        cli(*arguments.split())
    opened_page = re.search(r"reports/\S+/report.html", planned("demo")).group()
    page = Path(opened_page).read_text()
    assert "cotstudy run difficulty --dtype int8" in page
    assert "not in this store" in page
    for name, task in [("demo", "arithmetic"), ("difficulty", "heights")]:
        rows = load_runs(name)
        assert set(rows.condition) == set(load_experiment(name).conditions)
        assert {problem_set.split("-")[0] for problem_set in rows.problem_set} == {task}

    comparison = compare_runs("difficulty")
    quoted = re.search(r"```\n- (Use .*?) \.\.\.\n```", PAGES[0].read_text(), re.DOTALL)[1]
    assert comparison["findings"][0].startswith(" ".join(quoted.split()))
    assert comparison["recommendation"]["shown"]

    results_page = RESULTS.read_text()
    assert with_fresh_tables(results_page, ["demo", "difficulty"]) == results_page


def test_the_docs_python_examples(store, tiny_model, capsys):
    tiny_experiment(tiny_model, "baseline")
    examples = blocks("python", "python")
    assert examples
    names = {}
    exec("\n".join(examples).replace("openai-community/gpt2", str(tiny_model)), names)
    rows, runs = names["rows"], names["comparison"]["runs"]
    assert [run["run_id"] for run in runs] == names["run_ids"] == list(rows.run_id.unique())
    right = rows.groupby("condition", sort=False).correct.agg(["sum", "size"]).values.tolist()
    assert right == [[run["accuracy"]["count"], 3] for run in runs]
    assert names["pair"]["tests"][0]["paired"] == names["comparison"]["tests"][0]["paired"]
    printed = capsys.readouterr().out
    assert (names["comparison"]["findings"][0] in printed, "Did you mean" in printed) == (
        True,
        True,
    )
    page = sections(ROOT / "docs/python.md")
    assert unnamed(names["comparison"], page["a-comparison"]) == []
    implied = "|".join([r".*_(seconds|exact|measure)", *MEASURES])
    assert unnamed([c for c in rows if not re.fullmatch(implied, c)], page["columns"]) == []


def test_the_docs_define_every_measure():
    assert unnamed(MEASURES, "".join(map(text_of, ["measures", "probes", "thinking"]))) == []


def test_the_reference_names_every_key():
    for section in ExperimentFile, Model, ProblemSet, ConditionEntry, Decoding:
        assert unnamed(section.model_fields, text_of("experiments")) == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_have_the_flags_that_are_shown(page):
    program = typer.main.get_command(app)
    scripts = re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)
    for name, *arguments in commands("".join(scripts)):
        program.commands[name].make_context(name, arguments)


def test_the_cookbooks_files_are_short_and_valid():
    for name, table in zip(["quiz", "tickets"], blocks("ablations", "csv"), strict=True):
        write(f"experiments/{name}.csv", table)
    create_experiment("my-exemplars")
    for name, code in zip(["early", "wait", "settled"], blocks("ablations", "python"), strict=True):
        write(f"experiments/{name}.py", code)
    files = blocks("ablations", "yaml")
    assert files
    for text in files:
        loaded = load_experiment(write("experiments/recipe.yaml", text))
        assert loaded.primary or loaded.predictions, "a recipe tests something"
        assert text.count("\n") <= 10
        assert load_problems(loaded.problems[-1:]).limited_per_set(1).problems


@pytest.mark.slow
def test_the_cookbooks_imports(store):
    for name in "off", "on":
        write(f"{name}.jsonl", *blocks("ablations", "json"))
    for name in "before", "after":
        shutil.copy(ROOT / "tests/fixtures/inspect_sums.eval", f"{name}.eval")
    for script in blocks("ablations", "sh"):
        for arguments in commands(script) if script.startswith("cotstudy import") else ():
            cli(*arguments)
    off, on = (run["measures"] for run in compare_runs("logs")["runs"])
    assert (off["thought"]["value"], on["thought"]["value"], on["tokens"]["value"]) == (0, 1, 31)
    assert compare_runs("evals")["tests"][0]["paired"]["problems"] == 2


def test_the_tutorials_experiment_has_its_problems():
    table = (ROOT / "docs/bakery.csv").read_text()
    assert table.startswith(*blocks("tutorial", "csv"))
    write("experiments/bakery.csv", table)
    loaded = load_experiment(write("experiments/bakery.yaml", *blocks("tutorial", "yaml")))
    assert (loaded.primary, len(load_problems(loaded.problems).problems)) == (("steps",), 60)
