"""Provides the figures' style and their two layouts: a row for each run, and panels of curves."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Transform, offset_copy

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.study import Arm
from cotstudy.printable import printable
from cotstudy.report.wording import interval_name
from cotstudy.stats.estimates import Estimate

# This adapts Okabe and Ito's colour-blind palette, whose two oranges would merge in the dark theme.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#9E1030", "#56B4E9", "#CC79A7", "#7B68C8", "#AAAAAA"]
BLUE = COLOURS[0]
RED = "#D55E00"
GREY = "#777777"
MARKERS = "osD^vPX"
STYLE = {
    "text.parse_math": False,  # A name with `$a$` in it stays text.
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.labelsize": 9,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "pdf.fonttype": 42,  # This is TrueType. Publishers refuse the default, Type 3.
    "svg.hashsalt": "cotstudy",
}
WIDTH_INCHES = 4.8  # This is legible on a phone, and fills half of a laptop's page.
LINE_CHARACTERS = 56  # About this many fit across a figure.
MAX_ROW_PANELS_ACROSS = 3
MAX_CURVE_PANELS_ACROSS = 2

Curve = dict[float | str, Estimate]  # a curve's estimates by their x
Points = dict[tuple[str, str, Any], Estimate]  # estimates by panel title, curve name and x


class RowLayout(NamedTuple):
    """A figure whose panels all have the same rows, one for each run."""

    figure: Figure
    panels: list[Axes]
    row_positions: list[int]  # the y of each run's row


def wrap_label(text: str, width: int = 22) -> str:
    """Wrap a text to at most two lines of `width` characters, and cut off the rest."""
    return textwrap.fill(printable(text), width, max_lines=2, placeholder="…")


def percent_tick(share: float, _tick_index: float) -> str:
    """Label an axis's tick at 0.25 as "25%". This is a formatter for matplotlib."""
    return f"{round(100 * share, 6):g}%"


def row_layout(
    comparison: Comparison, arms: Sequence[Arm], panel_count: int = 1, row_inches: float = 0.24
) -> RowLayout:
    """Make an empty figure with a labelled row for each arm, under a heading for its model."""
    row_labels = [wrap_label(arm.condition) for arm in arms]
    heading_positions, row_positions = _heading_and_row_positions(arms)
    last_position = max(row_positions)
    if any("\n" in row_label for row_label in row_labels):
        row_inches = max(row_inches, 0.32)

    panels_down = math.ceil(panel_count / MAX_ROW_PANELS_ACROSS)
    panels_across = math.ceil(panel_count / panels_down)
    # Positions start at 0, so there are `last_position + 1` rows and headings. The fixed inches
    # leave room for titles and axis labels.
    panel_inches = 0.5 + row_inches * (last_position + 1)
    figure = Figure((WIDTH_INCHES, 0.55 + panels_down * panel_inches), layout="constrained")
    panels = [
        figure.add_subplot(panels_down, panels_across, index + 1) for index in range(panel_count)
    ]
    for index, axes in enumerate(panels):
        is_leftmost = index % panels_across == 0
        axes.set_yticks(row_positions, row_labels)
        axes.set_ylim(last_position + 0.6, -0.5)  # The first row is at the top.
        axes.tick_params(axis="y", length=0, pad=7, labelleft=is_leftmost)
        axes.spines["left"].set_visible(False)
        axes.grid(axis="x")
        if is_leftmost:
            for model, position in heading_positions.items():
                _draw_heading(axes, comparison.short_model_names[model], position)
    return RowLayout(figure, panels, row_positions)


def _heading_and_row_positions(arms: Sequence[Arm]) -> tuple[dict[str, int], list[int]]:
    """Return the y of each model's heading and of each arm's row, counted from the top."""
    heading_positions = {}
    row_positions = [0] * len(arms)
    next_position = 0
    for model in dict.fromkeys(arm.model for arm in arms):  # A model's arms need not be adjacent.
        heading_positions[model] = next_position
        next_position += 1
        for index, arm in enumerate(arms):
            if arm.model == model:
                row_positions[index] = next_position
                next_position += 1
    return heading_positions, row_positions


def _draw_heading(axes: Axes, model_name: str, position: int) -> None:
    """Write a model's name at the figure's left edge, on a white box that hides the grid."""
    heading = axes.annotate(
        wrap_label(model_name, width=60),
        (0.01, position),
        xycoords=("figure fraction", "data"),
        va="center",
        weight="bold",
    )
    white_box = {"facecolor": "white", "linewidth": 0, "pad": 1}
    heading.set(in_layout=False, annotation_clip=False, bbox=white_box)
    axes.set_zorder(1)  # A long name runs over the next panel, and must lie on top of it.


def draw_estimate(axes: Axes, estimate: Estimate, row: int, colour: str) -> None:
    """Draw an estimate in a row as a dot, with a horizontal line for its interval."""
    axes.hlines(row, estimate.low, estimate.high, colour)
    axes.plot(estimate.value, row, "o", color=colour, markersize=5, clip_on=False, zorder=3)


def label_rows_on_right(axes: Axes, row_positions: list[int], texts: Iterable[str]) -> None:
    """Write a text to the right of each row, such as the value that the row shows."""
    right_axis = axes.secondary_yaxis("right")
    right_axis.set_ticks(row_positions, list(texts))
    right_axis.tick_params(length=0, pad=7)
    right_axis.spines["right"].set_visible(False)


def draw_stacked_bars(axes: Axes, row_positions: list[int], segments: Mapping[str, Any]) -> None:
    """Draw a stacked bar in each row. `segments` maps a legend's entry to its width in each row."""
    totals = np.zeros(len(row_positions))
    for colour, (name, widths) in zip(COLOURS, segments.items(), strict=False):
        if any(widths):
            axes.barh(
                row_positions,
                widths,
                height=0.75,
                left=totals,
                color=colour,
                edgecolor="white",
                label=name,
            )
            totals = totals + widths
    has_room_for_whole_ticks = totals.max() > 2
    round_ticks = MaxNLocator("auto", steps=[1, 2, 5, 10], integer=has_room_for_whole_ticks)
    axes.xaxis.set_major_locator(round_ticks)


def draw_curve_panels(
    points: Points, x_label: str, y_label: str, control_curve: str = "", is_joined: bool = True
) -> Figure:
    """Draw points with their intervals as curves, in panels that share their y axis.

    `points` maps (panel's title, curve's name, x) to an estimate. Values of x that are text are
    evenly spaced. A curve has the same colour and marker in every panel, and the one named
    `control_curve` is grey. `is_joined` draws lines between the points.
    """
    panels = _group_points(points)
    names = list(dict.fromkeys(name for curves in panels.values() for name in curves))
    styles = _curve_styles(names, control_curve, is_joined)
    is_amount = any(mean.is_amount for mean in points.values())
    panels_across = min(len(panels), MAX_CURVE_PANELS_ACROSS)
    panels_down = math.ceil(len(panels) / MAX_CURVE_PANELS_ACROSS)
    label_width = LINE_CHARACTERS // panels_across
    height_inches = 1.05 + 1.8 * panels_down + 0.1 * len(names)
    figure = Figure((WIDTH_INCHES, height_inches), layout="constrained")

    lines: dict[str, Line2D] = {}
    for index, (title, curves) in enumerate(panels.items()):
        first_axes = figure.axes[0] if figure.axes else None
        axes = figure.add_subplot(panels_down, panels_across, index + 1, sharey=first_axes)
        lines |= _draw_curves(figure, axes, curves, styles)
        axes.set_title("\n".join(wrap_label(line, width=label_width) for line in title.split("\n")))
        axes.tick_params(labelleft=index % panels_across == 0)
        axes.yaxis.set_major_formatter("{x:g}" if is_amount else percent_tick)
        axes.grid(axis="y")
        axes.margins(x=0.1 if is_joined else 0.3)

    _limit_y_axis(figure.axes[0], is_amount)
    bottom_panels = figure.axes[-panels_across:]
    for axes in bottom_panels:
        axes.set_xlabel(wrap_label(x_label, width=label_width))
    y_label_width = 34 * panels_down  # so many characters fit along the panels' height
    y_title = wrap_label(f"{y_label}, with {interval_name(is_amount)}", width=y_label_width)
    figure.supylabel(y_title, multialignment="center")
    if names != [y_label]:  # Otherwise the axis has named the only curve.
        _add_legend(figure, lines)
    return figure


def _group_points(points: Points) -> dict[str, dict[str, Curve]]:
    """Nest the points by their panel's title, and then by their curve's name."""
    panels: dict[str, dict[str, Curve]] = defaultdict(lambda: defaultdict(dict))
    for (title, name, x), mean in points.items():
        panels[title][name][x] = mean
    return panels


def _curve_styles(
    names: list[str], control_curve: str, is_joined: bool
) -> dict[str, dict[str, Any]]:
    """Choose each curve's colour, marker and line. The control's curve is grey."""
    colours = cycle(COLOURS)
    return {
        name: {
            "color": GREY if name == control_curve else next(colours),
            "marker": marker,
            "linestyle": "-" if is_joined else "",
        }
        for name, marker in zip(names, cycle(MARKERS))
    }


def _draw_curves(
    figure: Figure, axes: Axes, curves: dict[str, Curve], styles: dict[str, dict[str, Any]]
) -> dict[str, Line2D]:
    """Draw one panel's curves with their intervals, and return their lines for the legend."""
    # The curves are set a few typographic points apart, or their intervals would hide each other.
    # Many curves get smaller gaps, so that none strays far from its true place on the axis.
    gap = min(4, 10 / len(curves))
    lines = {}
    for index, (name, curve) in enumerate(curves.items()):
        steps_from_middle = index - (len(curves) - 1) / 2
        transform = offset_copy(axes.transData, figure, gap * steps_from_middle, 0, "points")
        lines[name] = _draw_curve(axes, curve, styles[name]["color"], transform)
        lines[name].set(label=name, **styles[name])
    return lines


def _draw_curve(axes: Axes, curve: Curve, colour: str, transform: Transform) -> Line2D:
    """Draw a line through a curve's estimates, with a vertical line for each one's interval."""
    # Values of x may be text, which the axis turns into evenly spaced numbers.
    axes.xaxis.update_units(list(curve))
    xs = list(axes.xaxis.convert_units(list(curve)))
    values = [estimate.value for estimate in curve.values()]
    lows = [estimate.low for estimate in curve.values()]
    highs = [estimate.high for estimate in curve.values()]
    style: dict[str, Any] = {"color": colour, "transform": transform, "clip_on": False}
    axes.vlines(xs, lows, highs, linewidth=1, alpha=0.6, **style)
    # The axes do not scale themselves to what is drawn with a shifted transform.
    axes.update_datalim([*zip(xs, lows, strict=True), *zip(xs, highs, strict=True)])
    (line,) = axes.plot(xs, values, markersize=4, **style)
    return line


def _limit_y_axis(axes: Axes, is_amount: bool) -> None:
    """Start the y axis at zero, unless a value is negative, and cap a share at 100%.

    An amount, such as tokens, has no cap.
    """
    low, high = axes.get_ylim()
    has_negative_values = axes.dataLim.y0 < 0  # `low` would include Matplotlib's padding.
    bottom = low if has_negative_values else 0
    top = high if is_amount else min(1, high)
    axes.set_ylim(bottom, top)


def _add_legend(figure: Figure, lines: dict[str, Line2D]) -> None:
    """Put a legend below the figure, in two columns if the curves' names are short enough."""
    entries = [wrap_label(name, width=60) for name in lines]
    column_count = 2 if max(map(len, entries)) < 26 else 1
    figure.legend(lines.values(), entries, loc="outside lower center", ncols=column_count)
