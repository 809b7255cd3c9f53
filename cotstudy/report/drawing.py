"""The marks that the figures are made of."""

import io
import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.contrasts import Contrast
from cotstudy.compare.summary import Summary
from cotstudy.printable import printable
from cotstudy.report.wording import name_of
from cotstudy.stats.estimates import Estimate

# Okabe and Ito's palette, which survives colour blindness.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7", "#F0E442", "#000000"]
BLUE, GREY, MARKERS = COLOURS[0], "#777777", "osD^vPX*"
STYLE = {
    "text.parse_math": False,  # `$a$` in a name is text
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.hashsalt": "cotstudy",
}
WIDTH = 8


def label(text: str) -> str:
    return textwrap.fill(printable(text), 44, max_lines=2, placeholder="…")


def rows(
    c: Comparison, entries: Sequence[Summary | Contrast], panels: int = 1, row_height: float = 0.3
) -> tuple[Figure, list[Axes]]:
    """Panels side by side, with a named row for each entry and a rule between models."""
    figure = Figure((WIDTH, 1.5 + row_height * len(entries)), layout="constrained")
    all_axes = list(figure.subplots(1, panels, sharey=True, squeeze=False)[0])
    for axes in all_axes:
        axes.set_yticks(range(len(entries)), [label(name_of(c, entry)) for entry in entries])
        axes.set(ylim=(len(entries) - 0.5, -0.5), axisbelow=True)
        axes.tick_params(axis="y", length=0)
        axes.grid(axis="x", color="#eeeeee")
        for row in range(1, len(entries)):
            if entries[row].model != entries[row - 1].model:
                axes.axhline(row - 0.5, color="#cccccc", linewidth=0.6)
    return figure, all_axes


def dot(axes: Axes, estimate: Estimate, row: int, colour: str) -> None:
    axes.hlines(row, estimate.low, estimate.high, colour)
    axes.plot(estimate.value, row, "o", color=colour, markersize=5)


def stack(axes: Axes, parts: dict[str, list[float]]) -> None:
    left = np.zeros(len(next(iter(parts.values()))))
    for colour, (name, widths) in zip(COLOURS, parts.items(), strict=False):
        axes.barh(range(len(left)), widths, 0.7, left, color=colour, edgecolor="white", label=name)
        left = left + widths


def line(
    axes: Axes, points: list[tuple[float, Estimate]], index: int, name: str, dashed: bool = False
) -> None:
    colour, places = COLOURS[index % len(COLOURS)], [place for place, _ in points]
    axes.vlines(places, [e.low for _, e in points], [e.high for _, e in points], colour, alpha=0.4)
    axes.plot(
        places,
        [estimate.value for _, estimate in points],
        color=colour,
        marker=MARKERS[index % len(MARKERS)],
        markerfacecolor="white" if dashed else colour,
        linestyle="--" if dashed else "-",
        label=label(name),
    )
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def saved(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=150, metadata={"Date": None} if kind == "svg" else None)
    return buffer.getvalue()
