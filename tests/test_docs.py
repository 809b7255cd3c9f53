"""The docs' links lead somewhere, their examples work, and a command wrote their figures."""

import re
import subprocess

import pytest
from helpers import ROOT, tiny_experiment, write

from cotstudy.experiment.load import load_experiment
from cotstudy.experiment.scaffold import create_experiment
from cotstudy.scoring.measures import MEASURES
from cotstudy.tasks.sets import load_problems
from tools.results import TABLE

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RESULTS = ROOT / "docs" / "results.md"
EFFECT = re.compile(r"[-+\d.%]+ \([-+\d.]+ to [-+\d.]+\)")


def sections(page):
    """The text under each heading, by the anchor that GitHub gives it."""
    text = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    _, *parts = re.split(r"^#+ (.*)$", text, flags=re.MULTILINE)
    anchors = (re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in parts[::2])
    return dict(zip(anchors, parts[1::2], strict=True))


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
    effects = EFFECT.findall(sections(ROOT / "README.md")["the-result"])
    assert effects
    assert all(effect in generated(RESULTS.read_text()) for effect in effects)


def test_make_ablations_says_its_time_first_and_runs_all_that_the_results_show():
    planned = subprocess.check_output(["make", "-sn", "-C", ROOT, "ablations"], text=True)
    assert "hours" in planned.splitlines()[0]
    shown = {experiment for experiment, _ in TABLE.findall(RESULTS.read_text())}
    assert set(re.findall(r"cotstudy run (\S+)", planned)) == shown - {"baseline"}


def test_the_docs_python_examples(store, tiny_model, capsys):
    tiny_experiment(tiny_model, "baseline")
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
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
    keys = (ROOT / "docs/python.md").read_text().partition("| Key of a comparison")[2]
    assert [key for key in names["comparison"] if f"`{key}`" not in keys] == []


def test_the_docs_define_every_measure():
    page = "".join((ROOT / f"docs/{name}.md").read_text() for name in ("measures", "probes"))
    assert [name for name in MEASURES if f"`{name}`" not in page] == []


def test_the_cookbooks_files_are_short_and_valid():
    page = (ROOT / "docs/ablations.md").read_text()
    tables = re.findall(r"```csv\n(.*?)```", page, re.DOTALL)
    for name, table in zip(["quiz", "tickets"], tables, strict=True):
        write(f"experiments/{name}.csv", table)
    create_experiment("my-exemplars")
    files = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    assert len(files) > 5
    for text in files:
        loaded = load_experiment(write("experiments/recipe.yaml", text))
        assert (len(loaded.primary) > 0, text.count("\n") <= 12) == (True, True)
        assert load_problems(loaded.problems[-1:]).limited(1).problems
