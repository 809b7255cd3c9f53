"""Rewrites the tables and figures of docs/results.md from the store.

A table stands between `<!-- experiment/table -->` and `<!-- end -->`. A figure is an image whose
path is `images/experiment.figure.png`.
"""

import re
from functools import cache
from pathlib import Path

from cotstudy.compare.comparison import Comparison, compare_study
from cotstudy.compare.pull import pull_study
from cotstudy.compare.study import Study
from cotstudy.report.figures import draw_figures
from cotstudy.report.tables import tables
from cotstudy.settings import Selection
from tools.replication import replication

PAGE = Path("docs/results.md")


@cache
def study(name: str) -> Study:
    return pull_study(name, Selection())


@cache
def comparison(name: str) -> Comparison:
    return compare_study(study(name))


def markdown(marker: re.Match[str]) -> str:
    experiment, name = marker[1], marker[2]
    if name == "replication":
        table = replication(study(experiment), study("timing"))
    else:
        table = tables(comparison(experiment))[name]
    return f"<!-- {experiment}/{name} -->\n{table.as_markdown()}<!-- end -->"


def main() -> None:
    text = PAGE.read_text(encoding="utf-8")
    text = re.sub(r"<!-- ([\w-]+)/(\w+) -->.*?<!-- end -->", markdown, text, flags=re.DOTALL)
    PAGE.write_text(text, encoding="utf-8")
    for path, experiment, name in re.findall(r"\((images/([\w-]+)\.(\w+)\.png)\)", text):
        (PAGE.parent / path).write_bytes(draw_figures(comparison(experiment))[name].png)


if __name__ == "__main__":
    main()
