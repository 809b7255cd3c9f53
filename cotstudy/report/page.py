"""The report as one HTML file that needs nothing else."""

import base64
from typing import Any
from urllib.parse import urlencode

import jinja2

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.study import Study
from cotstudy.printable import printable
from cotstudy.report.explorer import explorer_data
from cotstudy.report.figures import Picture
from cotstudy.report.findings import findings, notes
from cotstudy.report.tables import Count, Table
from cotstudy.report.wording import name_of

PROVENANCE = ("model_revision", "engine", "dtype", "weights", "hardware", "commit")


def render_page(
    study: Study, comparison: Comparison, tables: dict[str, Table], figures: dict[str, Picture]
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cotstudy.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_printable,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {"link": _link, "base64": lambda data: base64.b64encode(data).decode()}
    environment.tests["count"] = lambda cell: isinstance(cell, Count)
    versions = {
        f"{name} {version}"
        for each in comparison.runs
        for name, version in each.run.versions.items()
    }
    return environment.get_template("page.html").render(
        comparison=comparison,
        notes=notes(comparison),
        findings=findings(comparison),
        command=study.command,
        tables=tables | {"runs": _runs(comparison)},
        figures=figures,
        versions=sorted(versions),
        data=explorer_data(study),
    )


def _runs(comparison: Comparison) -> Table:
    rows = [
        [
            name_of(comparison, each),
            each.run.id,
            *(getattr(each.run, key) or "" for key in PROVENANCE),
        ]
        for each in comparison.runs
    ]
    return Table("runs", "Runs", ["Run", "MLflow id", *PROVENANCE], rows)


def _link(count: Count) -> str:
    filters = {"model": count.model, "condition": count.condition, "tag": count.tag}
    return "#" + urlencode(filters | ({"set": count.problem_set} if count.problem_set else {}))


def _printable(value: Any) -> Any:
    return printable(value) if type(value) is str else value  # not what is already markup
