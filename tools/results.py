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
from cotstudy.settings import Selection
from tools.replication import replication

DOCS = Path("docs")
TABLE = re.compile(r"^<!-- ([\w-]+)/(\w+) -->$.*?<!-- end -->", re.DOTALL | re.MULTILINE)
FIGURE = re.compile(r"\((images/([\w-]+)\.(\w+)\.png)\)")


@cache
def study(name: str) -> Study:
    return pull_study(name, Selection())


@cache
def comparison(name: str) -> Comparison:
    return compare_study(study(name))


def markdown(experiment: str, name: str) -> str:
    if name == "replication":
        return replication(study(experiment)).as_markdown()
    found = tables(comparison(experiment))
    if name not in found:
        raise StudyError(f"{experiment} has no table '{name}'. {suggest(name, found)}")
    return found[name].as_markdown()


def rewrite(experiments: Sequence[str]) -> None:
    pages = {page: page.read_text(encoding="utf-8") for page in sorted(DOCS.glob("*.md"))}
    everything = "\n".join(pages.values())
    figures = set(FIGURE.findall(everything))
    shown = sorted({name for name, _ in TABLE.findall(everything)} | {f[1] for f in figures})
    for name in experiments:
        if name not in shown:
            raise StudyError(f"No page shows the experiment '{name}'. {suggest(name, shown)}")
    chosen = experiments or shown

    def table(marker: re.Match[str]) -> str:
        if marker[1] not in chosen:
            return marker[0]
        return f"<!-- {marker[1]}/{marker[2]} -->\n{markdown(marker[1], marker[2])}<!-- end -->"

    for page, text in pages.items():
        page.write_text(TABLE.sub(table, text), encoding="utf-8")
    for path, experiment, name in figures:
        if experiment in chosen:
            (DOCS / path).write_bytes(draw_figures(comparison(experiment))[name].files["png"])


if __name__ == "__main__":
    try:
        rewrite(sys.argv[1:])
    except StudyError as error:
        sys.exit(str(error))
