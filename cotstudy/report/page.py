"""Renders the report as one self-contained HTML file, from the templates in `templates/`."""

import base64
import gzip
import io
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup, escape

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.study import listed
from cotstudy.printable import printable
from cotstudy.reader import SCORER_VERSION
from cotstudy.report.answer import (
    first_screen_verdicts,
    headline_verdicts,
    secondary_verdicts,
)
from cotstudy.report.conditions import describe_conditions
from cotstudy.report.explorer import explorer_data
from cotstudy.report.figures import DrawnFigure
from cotstudy.report.findings import describe_problem_count, exploratory_findings, what_was_compared
from cotstudy.report.mixtures import mixture_verdicts
from cotstudy.report.passages import PageData
from cotstudy.report.question import title_of
from cotstudy.report.tables import CountCell, Table

MAX_UNCOMPRESSED_BYTES = 3_000_000  # of the explorer's data
PROVENANCE_FIELDS = ("model_revision", "engine", "dtype", "weights", "hardware", "commit")


def render_page(
    comparison: Comparison,
    tables: dict[str, Table],
    figures: dict[str, DrawnFigure],
    export_paths: Iterable[str] = (),
) -> str:
    """Return the report's HTML. It links to `export_paths`, the files that will lie beside it."""
    package_versions = {
        f"{package} {version}"
        for arm in comparison.arms
        for package, version in arm.run.versions.items()
    }
    template = _template_environment().get_template("page.html")
    return template.render(
        comparison=comparison,
        title=title_of(comparison),
        shows_control=_has_control_and_others(comparison),
        has_chance_levels=bool(comparison.estimates_on("chance")),
        scope=what_was_compared(comparison),
        short_scope=describe_problem_count(comparison),
        first_verdicts=first_screen_verdicts(comparison),
        mixture_verdicts=mixture_verdicts(comparison),
        verdicts=headline_verdicts(comparison),
        further_verdicts=secondary_verdicts(comparison),
        exploratory_sentences=exploratory_findings(comparison),
        conditions=describe_conditions(comparison),
        tables=tables | {"runs": _runs_table(comparison)},
        figures=figures,
        export_formats=_formats_by_stem(export_paths),
        origins=_origin_sentences(comparison),
        versions=sorted(package_versions),
        scorer_version=SCORER_VERSION,
        data=_pack_explorer_data(explorer_data(comparison)),
    )


def _has_control_and_others(comparison: Comparison) -> bool:
    """Tell whether the runs include both the control and some other condition."""
    conditions = {arm.condition for arm in comparison.arms}
    return comparison.control in conditions and len(conditions) > 1


def _template_environment() -> jinja2.Environment:
    """Set up Jinja to escape every value, with the filters and the test that the templates use."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cotstudy.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_make_printable,
    )
    environment.filters["explorer_link"] = _explorer_link
    environment.filters["with_code"] = _with_code
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.tests["nonzero_count"] = _is_nonzero_count
    return environment


def _make_printable(value: Any) -> Any:
    """Escape the control characters of a plain string, and leave any other value as it is."""
    # Jinja's `Markup` is a subclass of `str`, and must keep its type or it would be escaped again.
    return printable(value) if type(value) is str else value


def _with_code(sentence: str) -> Markup:
    """Escape a sentence for HTML, and set any text between backticks as code."""
    escaped = str(escape(printable(sentence)))  # `re.sub` would escape our tags in a `Markup`.
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", escaped))


def _is_nonzero_count(cell: object) -> bool:
    """Tell whether a cell counts problems and its count is above 0: "0.5/30", but not "0/30"."""
    return isinstance(cell, CountCell) and not re.match(r"0(?![.\d])", cell.text)


def _explorer_link(cell: CountCell) -> str:
    """Return the URL fragment that filters the explorer to the problems that a cell counts."""
    filters = {
        "model": cell.arm.model,
        "condition": cell.arm.condition,
        "tag": cell.tag,
        "set": cell.group,
        # A count that compares models shows each reply beside the other models' replies.
        "beside": "models" if cell.tag.startswith("model:") else None,
    }
    return "#" + urlencode({name: printable(value) for name, value in filters.items() if value})


def _formats_by_stem(paths: Iterable[str]) -> dict[str, list[str]]:
    """Group files by their path without its suffix, as in {"tables/cost": ["csv", "md"]}."""
    formats = defaultdict(list)
    for path in map(PurePosixPath, paths):
        formats[str(path.with_suffix(""))].append(path.suffix.removeprefix("."))
    return formats


def _origin_sentences(comparison: Comparison) -> list[str]:
    """Return sentences on where the replies came from, for runs that cannot be repeated.

    The page normally shows a command that repeats the runs. It has none for imported replies, or if
    the experiment file is missing or has changed.
    """
    imported_arms = [arm for arm in comparison.arms if arm.run.kind == "imported"]
    has_generated_runs = any(arm.run.kind == "generated" for arm in comparison.arms)
    sentences = []
    if has_generated_runs and not comparison.command:
        sentences.append(
            "The generated runs' experiment file is not here as it was, so no command repeats "
            "them. Each run keeps its settings in MLflow, as the artifact experiment.yaml."
        )
    if imported_arms:
        names = listed(map(comparison.name_of, imported_arms))
        subject = f"The replies of {names}" if has_generated_runs else "These replies"
        sentences.append(f"{subject} were made elsewhere, and imported.")
    return sentences


def _runs_table(comparison: Comparison) -> Table:
    """Tabulate each run's id, and the model revision, engine and machine that made it."""
    headings = [name.replace("_", " ").capitalize() for name in PROVENANCE_FIELDS]
    rows = []
    for arm in comparison.arms:
        provenance = [getattr(arm.run, name) or "" for name in PROVENANCE_FIELDS]
        rows.append([comparison.name_of(arm), arm.run.id, *provenance])
    return Table("runs", "Runs", ["Run", "MLflow id", *headings], rows)


def _pack_explorer_data(data: PageData) -> str:
    """Return the data for browsing the replies as JSON or, if large, as gzipped JSON in base64."""
    # The size is not known beforehand, so it is always compressed, which takes little memory.
    compressed = io.BytesIO()
    with gzip.GzipFile(fileobj=compressed, mode="wb", compresslevel=4, mtime=0) as file:
        for chunk in _json_chunks(data):
            file.write(chunk.encode())
        uncompressed_bytes = file.tell()
    if uncompressed_bytes > MAX_UNCOMPRESSED_BYTES:
        return base64.b64encode(compressed.getbuffer()).decode()
    return gzip.decompress(compressed.getbuffer()).decode()


def _json_chunks(data: PageData) -> Iterator[str]:
    """Yield `data` as JSON, a problem at a time, since all at once would fill the memory."""
    yield '{"problems":['
    for index, problem in enumerate(data["problems"]):
        if index > 0:
            yield ","
        yield _script_safe_json(problem)
    other_fields = {name: value for name, value in data.items() if name != "problems"}
    # The other fields continue the object that is already open, and their "}" closes it.
    yield "]," + _script_safe_json(other_fields).removeprefix("{")


def _script_safe_json(value: Any) -> str:
    """Return JSON that cannot end the script element that holds it."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")
