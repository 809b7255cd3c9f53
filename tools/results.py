"""Rewrites the tables and figures of docs/: `python -m tools.results [EXPERIMENT...]`.

A table stands between `<!-- experiment/table -->` and `<!-- end -->`. A figure is an image whose
path is `images/experiment.figure.png`. Without names, those of every experiment are rewritten.
"""

import re
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from cotstudy.compare.comparison import Comparison, compare_study
from cotstudy.compare.pull import pull_study
from cotstudy.compare.study import Study
from cotstudy.errors import StudyError, suggest
from cotstudy.report.figures import draw_figures
from cotstudy.report.tables import tables
from cotstudy.report.tables.table import Table, TableRow
from cotstudy.report.wording import capitalized, format_mean
from cotstudy.settings import Selection
from tools.replication import replication

DOCS = Path("docs")
TABLE = re.compile(
    r"^<!-- (?P<experiment>[\w-]+)/(?P<table>\w+) -->$.*?<!-- end -->", re.DOTALL | re.MULTILINE
)
FIGURE = re.compile(r"\((?P<path>images/(?P<experiment>[\w-]+)\.(?P<figure>\w+)\.png)\)")
# The docs split these experiments' results by a column, as `--by` does.
COLUMN_BY_EXPERIMENT = {"difficulty": "friends"}


@cache
def load_study(experiment: str) -> Study:
    return pull_study(experiment, Selection(by=COLUMN_BY_EXPERIMENT.get(experiment)))


@cache
def load_comparison(experiment: str) -> Comparison:
    return compare_study(load_study(experiment))


def settings_by_group(comparison: Comparison) -> Table:
    """Tabulate each condition's score in each group of `--by`, beside the group's chosen one."""
    if comparison.mixture is None:
        raise StudyError(f"{comparison.name} recommends no setting for each group.")
    means = comparison.estimates_on("by_group")
    rows: list[TableRow] = []
    for group in comparison.groups(comparison.arms[0]):
        scores = {arm.condition: format_mean(means[arm, group]) for arm in comparison.arms}
        chosen = comparison.mixture.arm_by_group[group].condition
        rows.append({capitalized(comparison.by or ""): group, **scores, "Recommended": chosen})
    return Table.from_rows("settings", "A setting for each group", rows)


def table_as_markdown(experiment: str, table_name: str) -> str:
    """Return the table of this name from an experiment's report, as Markdown.

    Two tables are in no report. "replication" compares our figures with those of the 2022 study of
    GPT-2 that this project replicates, and "settings" has the setting to use for each group.
    """
    if table_name == "replication":
        return replication(load_study(experiment)).as_markdown()
    if table_name == "settings":
        return settings_by_group(load_comparison(experiment)).as_markdown()
    tables_by_name = tables(load_comparison(experiment))
    if table_name not in tables_by_name:
        suggestion = suggest(table_name, tables_by_name)
        raise StudyError(f"{experiment} has no table '{table_name}'. {suggestion}")
    return tables_by_name[table_name].as_markdown()


def experiments_in(text: str) -> list[str]:
    """List the experiments of which this Markdown shows a table or a figure."""
    markers = [*TABLE.finditer(text), *FIGURE.finditer(text)]
    return sorted({marker["experiment"] for marker in markers})


def with_fresh_tables(text: str, experiments: Sequence[str]) -> str:
    """Replace these experiments' tables in a page with those that their runs give today."""

    def fresh_table(marker: re.Match[str]) -> str:
        """Return a matched table with today's figures, if its experiment is one of those chosen."""
        experiment, table_name = marker.group("experiment", "table")
        if experiment not in experiments:
            return marker.group()
        markdown = table_as_markdown(experiment, table_name)
        return f"<!-- {experiment}/{table_name} -->\n{markdown}<!-- end -->"

    return TABLE.sub(fresh_table, text)


def rewrite(experiments: Sequence[str]) -> None:
    """Rewrite the docs' tables and figures of these experiments, or of all if none is named."""
    pages = {page: page.read_text(encoding="utf-8") for page in sorted(DOCS.glob("*.md"))}
    all_text = "\n".join(pages.values())
    documented = experiments_in(all_text)
    for name in experiments:
        if name not in documented:
            raise StudyError(f"No page shows the experiment '{name}'. {suggest(name, documented)}")
    experiments = experiments or documented

    for page, text in pages.items():
        page.write_text(with_fresh_tables(text, experiments), encoding="utf-8")
    for path, experiment, figure_name in set(FIGURE.findall(all_text)):
        if experiment in experiments:
            figure = draw_figures(load_comparison(experiment))[figure_name]
            (DOCS / path).write_bytes(figure.files["png"])


if __name__ == "__main__":
    try:
        rewrite(sys.argv[1:])
    except StudyError as error:
        sys.exit(str(error))
