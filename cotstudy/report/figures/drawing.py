"""The two layouts that the figures use: a row for each run, and panels of curves."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import offset_copy

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.study import Arm
from cotstudy.printable import printable
from cotstudy.report.wording import interval_name
from cotstudy.stats.estimates import Estimate

# After Okabe and Ito's palette for colour blindness. Its two oranges would merge in the dark theme.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#9E1030", "#56B4E9", "#CC79A7", "#7B68C8", "#AAAAAA"]
BLUE, RED, GREY = COLOURS[0], "#D55E00", "#777777"
STYLE = {
    "text.parse_math": False,  # `$a$` in a name is text
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.labelsize": 9,
    "figure.titlesize": 10,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "svg.hashsalt": "cotstudy",
}
WIDTH = 4.8  # inches: legible on a phone, and half a laptop's page

Curve = dict[float | str, Estimate]  # by place on the x axis
Points = dict[tuple[str, str, Any], Estimate]  # by their panel's title, their curve, and their x


def label(text: str, width: int = 22) -> str:
    return textwrap.fill(printable(text), width, max_lines=2, placeholder="…")


def percent(share: float, _tick: float) -> str:
    return f"{round(100 * share, 6):g}%"


def rows(
    c: Comparison, entries: Sequence[Arm], panels: int = 1, height: float = 0.24
) -> tuple[Figure, list[Axes], list[int]]:
    """A row for each run, under its model's name. Also gives the rows' positions."""
    names = [label(entry.condition) for entry in entries]
    headings: dict[str, int] = {}
    places: list[int] = []
    for entry in entries:
        headings.setdefault(entry.model, len(headings) + len(places))
        places.append(len(headings) + len(places))
    bands = math.ceil(panels / 3)
    columns = math.ceil(panels / bands)
    if any("\n" in name for name in names):
        height = max(height, 0.32)
    figure = Figure((WIDTH, 0.8 + bands * (0.5 + height * (places[-1] + 1))), layout="constrained")
    all_axes = [figure.add_subplot(bands, columns, index + 1) for index in range(panels)]
    for index, axes in enumerate(all_axes):
        axes.set_yticks(places, names)
        axes.set_ylim(places[-1] + 0.6, -0.5)
        axes.tick_params(axis="y", length=0, pad=7, labelleft=index % columns == 0)
        axes.spines["left"].set_visible(False)
        axes.grid(axis="x")
        if index % columns:
            continue
        for model, place in headings.items():
            name, at = label(c.short[model], 60), ("figure fraction", "data")
            heading = axes.annotate(name, (0.01, place), xycoords=at, va="center", weight="bold")
            backing = {"facecolor": "white", "linewidth": 0, "pad": 1}  # hides lines behind it
            heading.set(in_layout=False, annotation_clip=False, bbox=backing)
            axes.set_zorder(1)  # a long name runs over the next panel
    return figure, all_axes, places


def dot(axes: Axes, estimate: Estimate, row: int, colour: str) -> None:
    axes.hlines(row, estimate.low, estimate.high, colour)
    axes.plot(estimate.value, row, "o", color=colour, markersize=5, clip_on=False, zorder=3)


def figures_beside(axes: Axes, places: list[int], texts: Iterable[str]) -> None:
    column = axes.secondary_yaxis("right")
    column.set_ticks(places, list(texts))
    column.tick_params(length=0, pad=7)
    column.spines["right"].set_visible(False)


def stack(axes: Axes, places: list[int], parts: Mapping[str, Any]) -> None:
    left = np.zeros(len(places))
    for colour, (name, widths) in zip(COLOURS, parts.items(), strict=False):
        if any(widths):
            axes.barh(places, widths, 0.75, left, color=colour, edgecolor="white", label=name)
            left = left + widths
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=left.max() > 2))


def panels(points: Points, x: str, y: str, control: str = "", is_joined: bool = True) -> Figure:
    """A curve's name keeps its colour in every panel. Places that are text are evenly spaced."""
    curves: dict[str, dict[str, Curve]] = defaultdict(lambda: defaultdict(dict))
    for (title, name, place), mean in points.items():
        curves[title][name][place] = mean
    names = list(dict.fromkeys(name for panel in curves.values() for name in panel))
    is_amount = any(mean.is_amount for mean in points.values())
    colours = dict(zip((name for name in names if name != control), cycle(COLOURS)))
    markers = dict(zip(names, cycle("osD^vPX")))
    columns, bands = min(len(curves), 2), math.ceil(len(curves) / 2)
    figure = Figure((WIDTH, 1.3 + 1.8 * bands + 0.1 * len(names)), layout="constrained")
    lines = {}
    for index, (title, panel) in enumerate(curves.items()):
        axes = figure.add_subplot(bands, columns, index + 1, sharey=next(iter(figure.axes), None))
        for order, (name, curve) in enumerate(panel.items()):
            # Curves are set a few points apart, or their intervals would hide each other.
            apart = 4 * order - 2 * len(panel) + 2
            shift = offset_copy(axes.transData, figure, apart, 0, "points")
            style = {"color": colours.get(name, GREY), "transform": shift, "clip_on": False}
            lines[name] = _curve(axes, curve, style)
            lines[name].set(label=name, marker=markers[name], linestyle="-" if is_joined else "")
        axes.set_title("\n".join(label(line, 56 // columns) for line in title.split("\n")))
        axes.tick_params(labelleft=index % columns == 0)
        axes.yaxis.set_major_formatter("{x:g}" if is_amount else percent)
        axes.grid(axis="y")
        axes.margins(x=0.1 if is_joined else 0.3)
    low, high = figure.axes[0].get_ylim()
    low = low if low < -0.05 else 0  # a signed measure goes below
    figure.axes[0].set_ylim(low, high if is_amount else min(1, high))
    for axes in figure.axes[-columns:]:
        axes.set_xlabel(label(x, 56 // columns))
    figure.supylabel(label(f"{y}, with {interval_name(is_amount)}", 34 * bands))
    entries = [label(name, 60) for name in lines]
    abreast = 2 if max(map(len, entries)) < 26 else 1
    if len(names) > 1 or y != names[0]:  # else the axis has said it
        figure.legend(lines.values(), entries, loc="outside lower center", ncols=abreast)
    return figure


def _curve(axes: Axes, curve: Curve, style: dict[str, Any]) -> Line2D:
    axes.xaxis.update_units(list(curve))
    places = list(axes.xaxis.convert_units(list(curve)))
    values, lows, highs = zip(*((e.value, e.low, e.high) for e in curve.values()), strict=True)
    axes.vlines(places, lows, highs, linewidth=1, alpha=0.6, **style)
    axes.update_datalim([*zip(places * 2, lows + highs, strict=True)])
    return axes.plot(places, values, markersize=4, **style)[0]
