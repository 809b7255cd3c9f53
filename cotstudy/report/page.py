"""The report as one HTML file that needs nothing else."""

import base64
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import urlencode

import jinja2

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.study import Study
from cotstudy.printable import printable
from cotstudy.report import findings
from cotstudy.report.conditions import describe_conditions
from cotstudy.report.explorer import explorer_data
from cotstudy.report.figures import Picture
from cotstudy.report.tables import Count, Table
from cotstudy.report.verdicts import model_verdicts, verdicts
from cotstudy.report.wording import name_of

PROVENANCE = ("model_revision", "engine", "dtype", "weights", "hardware", "commit")


def render_page(
    study: Study,
    comparison: Comparison,
    tables: dict[str, Table],
    figures: dict[str, Picture],
    exports: Iterable[str] = (),
) -> str:
    """`exports` are the paths of the files that lie beside the page."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cotstudy.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_printable,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {"link": _link, "base64": lambda data: base64.b64encode(data).decode()}
    environment.tests["count"] = lambda cell: isinstance(cell, Count)
    formats = defaultdict(list)
    for path in map(PurePosixPath, exports):
        formats[str(path.with_suffix(""))].append(path.suffix[1:])
    versions = {" ".join(pair) for each in comparison.runs for pair in each.run.versions.items()}
    return environment.get_template("page.html").render(
        comparison=comparison,
        notes=findings.notes(comparison),
        scope=findings.what_was_compared(comparison),
        verdicts=list(map(_claim_and_evidence, verdicts(comparison))),
        model_verdicts=list(map(_claim_and_evidence, model_verdicts(comparison))),
        descriptions=findings.descriptions(comparison),
        conditions=describe_conditions(study),
        command=study.command,
        tables=tables | {"runs": _runs(comparison)},
        figures=figures,
        formats=formats,
        versions=sorted(versions),
        data=explorer_data(study),
    )


def _claim_and_evidence(verdict: str) -> tuple[str, str]:
    """The evidence begins at a bracketed number, or at the second sentence."""
    claim = re.split(r" (?=\([-+\d])|(?<=\.) (?=[A-Z])", verdict)[0]
    return claim, verdict.removeprefix(claim)


def _runs(comparison: Comparison) -> Table:
    rows = [
        [
            name_of(comparison, each),
            each.run.id,
            *(getattr(each.run, key) or "" for key in PROVENANCE),
        ]
        for each in comparison.runs
    ]
    headings = [key.replace("_", " ").capitalize() for key in PROVENANCE]
    return Table("runs", "Runs", ["Run", "MLflow id", *headings], rows)


def _link(count: Count) -> str:
    filters = {"model": count.model, "condition": count.condition, "tag": count.tag}
    filters["set"] = count.problem_set or ""
    return "#" + urlencode({name: printable(value) for name, value in filters.items() if value})


def _printable(value: Any) -> Any:
    return printable(value) if type(value) is str else value  # not what is already markup
