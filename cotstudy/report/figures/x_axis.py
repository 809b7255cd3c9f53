"""Sets up a curve's x axis: true to scale for numbers, and with labels that do not overlap."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, Locator, MaxNLocator, NullLocator

from cotstudy.report.figures.drawing import LINE_CHARACTERS

LOG_SCALE_RATIO = 16  # Numbers that span at least this factor may get a logarithmic axis.
LABEL_GAP = 2  # characters between two ticks' labels


def as_numbers(texts: Sequence[str]) -> list[float] | None:
    """Return texts as numbers if they are two or more distinct, finite ones, and otherwise None."""
    try:
        numbers = [float(text) for text in texts]
    except ValueError:
        return None
    are_distinct = len(set(numbers)) == len(numbers)
    are_finite = all(map(math.isfinite, numbers))
    return numbers if len(numbers) > 1 and are_distinct and are_finite else None


def set_numeric_x_axis(axes: Axes, numbers: Sequence[float]) -> None:
    """Give the x axis a linear or logarithmic scale, and ticks, for points at these numbers."""
    xs = np.sort(numbers)
    is_logarithmic = _suits_log_scale(xs)
    if is_logarithmic:
        axes.set_xscale("log")
        if axes.get_xlabel():
            axes.set_xlabel(f"{axes.get_xlabel()} (log scale)")
    axes.xaxis.set_major_locator(_tick_locator(xs, is_logarithmic, _width_in_characters(axes)))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(lambda x, _tick_index: _tick_label(x))
    axes.update_datalim([(xs[0], 0), (xs[-1], 0)], updatey=False)  # A panel may lack some points.
    axes.autoscale_view(scaley=False)


def _suits_log_scale(xs: np.ndarray) -> bool:
    """Tell whether rising numbers lie more evenly on a logarithmic axis, as 16, 64 and 256 do.

    They must also be positive, and span a factor of at least `LOG_SCALE_RATIO`.
    """
    if xs[0] <= 0 or xs[-1] < LOG_SCALE_RATIO * xs[0]:
        return False
    widest_linear_gap = np.diff(_spread_from_0_to_1(xs)).max()
    widest_log_gap = np.diff(_spread_from_0_to_1(np.log(xs))).max()
    return bool(widest_log_gap < widest_linear_gap)


def _tick_locator(xs: np.ndarray, is_logarithmic: bool, axis_characters: float) -> Locator:
    """Put a tick at each of some rising numbers, if their labels fit in `axis_characters`.

    If they do not fit, a linear axis gets round numbers, and a logarithmic one skips some of `xs`.
    """
    positions = _spread_from_0_to_1(np.log(xs) if is_logarithmic else xs)
    label_characters = LABEL_GAP + max(len(_tick_label(x)) for x in xs)
    least_gap = label_characters / axis_characters  # as a share of the axis
    if is_logarithmic or np.diff(positions).min() >= least_gap:
        return FixedLocator(_spaced_ticks(xs, positions, least_gap))
    interval_count = max(2, min(6, int(1 / least_gap)))
    are_whole = all(x.is_integer() for x in xs)
    return MaxNLocator(interval_count, steps=[1, 2, 5], integer=are_whole)


def _spread_from_0_to_1(sorted_numbers: np.ndarray) -> np.ndarray:
    """Rescale rising numbers so that the first is 0 and the last is 1."""
    return (sorted_numbers - sorted_numbers[0]) / (sorted_numbers[-1] - sorted_numbers[0])


def _tick_label(x: float) -> str:
    return f"{x:.10g}"


def _spaced_ticks(xs: np.ndarray, positions: np.ndarray, least_gap: float) -> list[float]:
    """Choose ticks among `xs` from left to right, skipping any too near the one before it.

    `positions` has each x's place along the axis, and `least_gap` is in the same unit.
    """
    ticks = []
    last_position = -math.inf
    for x, position in zip(xs, positions, strict=True):
        if position - last_position >= least_gap:
            ticks.append(x)
            last_position = position
    return ticks


def slant_crowded_ticks(axes: Axes) -> None:
    """Slant the labels of an x axis of texts, if they would overlap side by side."""
    labels = axes.get_xticklabels()
    longest_line = max(len(line) for label in labels for line in label.get_text().split("\n"))
    # Each label needs one more character, as a space between it and the next.
    if len(labels) * (longest_line + 1) > _width_in_characters(axes):
        for label in labels:
            label.set(rotation=45, horizontalalignment="right", rotation_mode="anchor")


def _width_in_characters(axes: Axes) -> float:
    """Return about how many characters fit between a panel's first point and its last."""
    grid = axes.get_gridspec()
    panels_across = grid.ncols if grid else 1
    return 0.8 * LINE_CHARACTERS / panels_across  # The rest is margin and the y axis.
