"""Lists the report's figures, and draws those for which a comparison has data."""

import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import matplotlib
from matplotlib.figure import Figure

from cotstudy.compare.comparison import Comparison
from cotstudy.report.figures import chains, curves, results, worth
from cotstudy.report.figures.drawing import STYLE
from cotstudy.report.wording import capitalized

# The dates are left out, so that the same runs give the same files.
METADATA_BY_FORMAT: dict[str, dict[str, None]] = {
    "pdf": {"CreationDate": None},
    "svg": {"Date": None},
    "png": {},
}


class FigureDefinition(NamedTuple):
    """A figure's title, and the function that draws it or returns None if it has no data."""

    title: str  # Any `{measure}` is filled with the tested measure's label.
    draw: Callable[[Comparison], Figure | None]


FIGURES: dict[str, FigureDefinition] = {
    "worth": FigureDefinition("What each setting scores, and what it costs", worth.draw_worth),
    "accuracy": FigureDefinition("Accuracy", results.draw_accuracy),
    "measure": FigureDefinition("{measure}", results.draw_measure),
    "groups": FigureDefinition("By group of problems (exploratory)", results.draw_groups),
    "differences": FigureDefinition(
        "Paired differences from the control", results.draw_differences
    ),
    "sweeps": FigureDefinition("The measure along each sweep", curves.draw_sweeps),
    "votes": FigureDefinition("Accuracy by number of samples", curves.draw_votes),
    "scale": FigureDefinition("Scores by model size", curves.draw_scale),
    "trace": FigureDefinition("The answer's probability along the chain", curves.draw_trace),
    "guided": FigureDefinition("Choosing a step, and computing it", curves.draw_guided),
    "operations": FigureDefinition("True equations by operation", chains.draw_operations),
    "errors": FigureDefinition("What kind of error each wrong answer was", chains.draw_errors),
    "leaks": FigureDefinition("Phrases leaked from the exemplars", chains.draw_leaks),
    "cost": FigureDefinition("Where the time and the tokens went", chains.draw_cost),
}


@dataclass(frozen=True)
class DrawnFigure:
    """A figure's title for the page, and its image in each file format, held in memory."""

    title: str
    files: dict[str, bytes]  # by format, such as "svg"


def draw_figures(comparison: Comparison) -> dict[str, DrawnFigure]:
    """Draw each figure for which there is data, and return their images by name.

    The images are bytes in memory. Nothing is written to disk.
    """
    measure_label = capitalized(comparison.measures[comparison.measure].label)
    drawn_figures = {}
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for name, (title_template, draw) in FIGURES.items():
            if figure := draw(comparison):
                title = title_template.format(measure=measure_label)
                drawn_figures[name] = DrawnFigure(title, _render(figure))
    return drawn_figures


def _render(figure: Figure) -> dict[str, bytes]:
    """Render a figure in each file format. It has no title, as a paper gives it its own caption."""
    # The layout is computed once and then frozen, or each format would compute it again.
    figure.draw_without_rendering()
    figure.set_layout_engine(None)
    files = {}
    for file_format, metadata in METADATA_BY_FORMAT.items():
        buffer = io.BytesIO()
        figure.savefig(buffer, format=file_format, dpi=150, metadata=metadata)
        files[file_format] = buffer.getvalue()
    return files
