"""Draws the main results: how each run scored, and how it differs from the control."""

from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.contrasts import Contrast
from cotstudy.compare.study import Arm
from cotstudy.report.figures.curves import draw_numeric_groups
from cotstudy.report.figures.drawing import (
    BLUE,
    GREY,
    RED,
    RowLayout,
    draw_estimate,
    label_rows_on_right,
    percent_tick,
    row_layout,
    wrap_label,
)
from cotstudy.report.wording import (
    EXPLORATORY,
    format_mean,
    format_value,
    interval_name,
    measures_an_amount,
)
from cotstudy.stats.estimates import Estimate

MAX_GROUP_PANELS = 24  # With more groups than this, their table is easier to read than a figure.


class ChanceMarker(NamedTuple):
    """The way that one estimate of accuracy by luck is drawn, and its entry in the legend."""

    label: str
    shape: str
    size: int


CHANCE_MARKERS = {
    "shuffled": ChanceMarker("answers shuffled", "|", 11),
    "copying": ChanceMarker("a number copied", "x", 5),
    "guessing": ChanceMarker("a blind guess", "+", 7),
}


def draw_accuracy(comparison: Comparison) -> Figure | None:
    """Draw each run's accuracy, with red markers for what it would score by luck."""
    arms = list(comparison.means("accuracy"))
    if not arms:
        return None
    figure, (axes,), rows = _draw_means_of(comparison, "accuracy")
    for chance_name, marker in CHANCE_MARKERS.items():
        chance_by_row = {
            row: chance.value
            for row, arm in zip(rows, arms, strict=True)
            if (chance := comparison.estimate_of(arm, "chance", chance_name))
        }
        if chance_by_row:
            xs = list(chance_by_row.values())
            ys = list(chance_by_row.keys())
            (line,) = axes.plot(xs, ys, marker.shape, color=RED, markersize=marker.size)
            line.set(label=f"chance: {marker.label}", clip_on=False)
    if comparison.estimates_on("chance"):
        figure.legend(loc="outside lower center", ncols=2, handletextpad=0)
    return figure


def draw_measure(comparison: Comparison) -> Figure | None:
    """Draw each run's mean of the tested measure, unless that is accuracy, which has a figure."""
    if comparison.measure == "accuracy" or not comparison.means(comparison.measure):
        return None
    return _draw_means_of(comparison, comparison.measure).figure


def _draw_means_of(comparison: Comparison, measure_name: str) -> RowLayout:
    """Draw a row for each run's mean of a measure, labelled with its value.

    If a flaw in a run keeps its test from deciding, the label also names that flaw.
    """
    means = comparison.means(measure_name)
    layout = row_layout(comparison, list(means))
    (axes,) = layout.panels
    row_of_arm = dict(zip(means, layout.row_positions, strict=True))
    _plot_means(comparison, axes, row_of_arm, means)
    threat_suffixes = {
        test.threat.arm: f", {test.threat.label}"
        for test in comparison.tests
        if test.measure == measure_name and test.group is None and test.threat
    }
    texts = [format_mean(mean) + threat_suffixes.get(arm, "") for arm, mean in means.items()]
    label_rows_on_right(axes, layout.row_positions, texts)
    axes.set_xlabel(_axis_label(comparison, measure_name))
    return layout


def draw_groups(comparison: Comparison) -> Figure | None:
    """Draw the tested measure for each value of the column that `--by` names.

    A column of numbers usually gives curves, and any other column a panel for each of its values.
    Return None if there are no groups, or too many to draw.
    """
    if curves := draw_numeric_groups(comparison):
        return curves
    all_means = comparison.estimates_on("by_group")
    arms = list(dict.fromkeys(arm for arm, _ in all_means))
    groups = list(dict.fromkeys(group for _, group in all_means))
    if not groups or len(groups) > MAX_GROUP_PANELS:
        return None
    figure, panels, rows = row_layout(comparison, arms, panel_count=len(groups))
    row_of_arm = dict(zip(arms, rows, strict=True))
    for axes, group in zip(panels, groups, strict=True):
        means = {arm: all_means[arm, group] for arm in arms if (arm, group) in all_means}
        problem_count = max(mean.denominator for mean in means.values())
        axes.sharex(panels[0])
        axes.set_title(wrap_label(f"{group} ({problem_count})", width=16))
        _plot_means(comparison, axes, row_of_arm, means, max_tick_intervals=3)
    grouping = f"by {wrap_label(comparison.by or '')} (number of problems)"
    figure.supxlabel(f"{_axis_label(comparison, comparison.measure)}\n{grouping}")
    return figure


def _plot_means(
    comparison: Comparison,
    axes: Axes,
    row_of_arm: dict[Arm, int],
    means: dict[Arm, Estimate],
    max_tick_intervals: int = 5,
) -> None:
    """Plot each arm's mean in its row, with the control in grey, and set up the x axis."""
    for arm, mean in means.items():
        colour = GREY if arm.condition == comparison.control else BLUE
        draw_estimate(axes, mean, row_of_arm[arm], colour)
    is_amount = any(mean.is_amount for mean in means.values())  # such as tokens, and not a share
    axes.xaxis.set_major_locator(MaxNLocator(max_tick_intervals, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter("{x:g}" if is_amount else percent_tick)
    # The axis starts at exactly zero, unless values lie below it. Matplotlib adds no padding
    # beyond a "sticky edge", which any one of the lines can declare.
    axes.update_datalim([(0, 0)])
    axes.lines[0].sticky_edges.x.append(0)
    axes.autoscale_view(scaley=False)


def _axis_label(comparison: Comparison, measure_name: str) -> str:
    measure = comparison.measures[measure_name]
    is_amount = measure.scale == "number"
    return wrap_label(f"{measure.label}, with {interval_name(is_amount)}", width=44)


def draw_differences(comparison: Comparison) -> Figure | None:
    """Draw each run's paired difference from the control in the tested measure."""
    tests = [
        test
        for test in comparison.family("primary", "calculator", EXPLORATORY)
        if test.measure == comparison.measure and test.group is None  # on all the problems
    ]
    if not tests:
        return None
    is_amount = measures_an_amount(comparison)  # such as tokens, and not a share
    figure, (axes,), rows = row_layout(comparison, [test.arm for test in tests])
    for row, test in zip(rows, tests, strict=True):
        _plot_difference(axes, row, test, is_amount)
    # A test with a threat to its validity is labelled with that flaw, in place of its difference.
    texts = [
        test.threat.label
        if test.threat
        else format_value(test.paired.difference, is_amount, sign="+")
        for test in tests
    ]
    label_rows_on_right(axes, rows, texts)
    axes.axvline(0, color="black", linewidth=0.8, zorder=1)
    axes.use_sticky_edges = False  # Otherwise the axis would end at the edge of a grey band.
    relation = "difference from" if is_amount else "points over"
    measure_label = comparison.measures[comparison.measure].label
    axes.set_xlabel(
        wrap_label(f"{relation} {comparison.control_name} in {measure_label}", width=44)
    )
    return figure


def _plot_difference(axes: Axes, row: int, test: Contrast, is_amount: bool) -> None:
    """Plot a test's difference and its confidence interval in one row of a figure.

    A grey band covers the differences that are too small to matter. A primary test, which was
    planned before the runs, is blue, and has a filled dot if it is significant. Any other test is
    grey. `is_amount` is true for a quantity such as tokens, and false for a share such as accuracy.
    """
    factor = 1 if is_amount else 100  # A difference of shares is shown in points.
    margin = factor * test.margin
    axes.barh(row, width=2 * margin, height=1, left=-margin, color=GREY, alpha=0.12, linewidth=0)

    paired = test.paired
    colour = BLUE if test.primary else GREY
    # If a flaw in the runs keeps the test from deciding, it is a cross on a dotted line.
    has_flawed_runs = bool(test.threat)
    line_style = "dotted" if has_flawed_runs else "solid"
    axes.hlines(row, factor * paired.low, factor * paired.high, colour, linestyle=line_style)
    marker = "x" if has_flawed_runs else "o"
    fill = colour if test.is_finding else "white"
    axes.plot(factor * paired.difference, row, marker, color=colour, markerfacecolor=fill)
