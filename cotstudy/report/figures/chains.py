"""Draws what the chains do: their arithmetic, their errors, their leaks and their cost."""

import textwrap
from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.reasoning import count_thinking_replies
from cotstudy.compare.study import Arm
from cotstudy.report.figures.drawing import (
    BLUE,
    draw_estimate,
    draw_stacked_bars,
    row_layout,
    wrap_label,
)
from cotstudy.report.repeats import format_count
from cotstudy.scoring.estimates import OPERATIONS
from cotstudy.scoring.rows import ERROR_KINDS

MAX_LEAKED_PHRASES = 8
OPERATION_NAMES = {"+": "addition", "-": "subtraction", "*": "multiplication", "/": "division"}


def _arms_with_estimates(comparison: Comparison, topic: str) -> list[Arm]:
    return list(dict.fromkeys(arm for arm, *_ in comparison.estimates_on(topic)))


def _values_or_zero(comparison: Comparison, arms: list[Arm], *key: Any) -> list[float]:
    """Return the value of each arm's estimate under a key, or 0 for an arm that has none."""
    estimates = [comparison.estimate_of(arm, *key) for arm in arms]
    return [estimate.value if estimate else 0 for estimate in estimates]


def draw_operations(comparison: Comparison) -> Figure | None:
    """Draw the share of each run's equations that are true, in a panel for each operation."""
    arms = _arms_with_estimates(comparison, "true_equations")
    if not arms:
        return None
    used_operations = [
        operation
        for operation in OPERATIONS
        if any(comparison.estimate_of(arm, "true_equations", operation) for arm in arms)
    ]
    figure, panels, rows = row_layout(comparison, arms, len(used_operations), row_inches=0.3)
    for axes, operation in zip(panels, used_operations, strict=True):
        for row, arm in zip(rows, arms, strict=True):
            if rate := comparison.estimate_of(arm, "true_equations", operation):
                draw_estimate(axes, rate, row, BLUE)
                axes.text(
                    0.5, row - 0.2, f"{rate.count:.0f}/{rate.denominator:.0f}", ha="center", size=7
                )
        axes.set(title=OPERATION_NAMES.get(operation, operation), xlim=(-0.08, 1.08))
        axes.set_xticks([0, 0.5, 1], ["0", "50", "100"])
    figure.supxlabel("percent true, with 95% interval")
    return figure


def draw_errors(comparison: Comparison) -> Figure | None:
    """Draw each run's wrong answers as a bar, divided by kind of error."""
    if not any(count.value for count in comparison.estimates_on("errors").values()):
        return None
    arms = comparison.arms
    counts = {
        error_kind: _values_or_zero(comparison, arms, "errors", error_kind)
        for error_kind in ERROR_KINDS
        if error_kind != "other"
    }
    # "Other" is all the rest, since a wrong answer that is no number often has no kind of error.
    classified_counts = np.sum(list(counts.values()), axis=0)
    wrong_counts = _values_or_zero(comparison, arms, "wrong")
    counts["other"] = np.subtract(wrong_counts, classified_counts).tolist()

    figure, (axes,), rows = row_layout(comparison, arms)
    draw_stacked_bars(axes, rows, counts)
    axes.set_xlabel("wrong answers")
    figure.legend(loc="outside lower center", ncols=3)
    figure.set_figheight(figure.get_figheight() + 0.4)  # This makes room for the legend.
    return figure


def draw_leaks(comparison: Comparison) -> Figure | None:
    """Draw a heat map of how many replies of each run copy each of the most copied phrases.

    The phrases come from the few-shot exemplars. Each cell also names the exemplar that its phrase
    most often came from, since exemplar 7 of one condition is not that of another.
    """
    arms = _arms_with_estimates(comparison, "leaks")
    if not arms:
        return None
    counts = {key: count.value for key, count in comparison.estimates_on("leaks").items()}
    totals: dict[str, float] = defaultdict(float)
    for (_, phrase), count in counts.items():
        totals[phrase] += count
    phrases = sorted(totals, key=lambda phrase: -totals[phrase])[:MAX_LEAKED_PHRASES]

    figure, (axes,), rows = row_layout(comparison, arms, row_inches=0.34)
    for (arm, phrase), count in counts.items():
        if phrase not in phrases:
            continue
        # A key is an exemplar's number, or "2 or 7" if several have the phrase.
        exemplars_commonest_first = comparison.leak_counts_by_exemplar(arm, phrase)
        with_commas = next(iter(exemplars_commonest_first)).replace(" or", ",")
        exemplar = textwrap.shorten(with_commas, width=6, placeholder="…")  # to fit in its cell
        row = rows[arms.index(arm)]
        column = phrases.index(phrase)
        opacity = 0.05 + 0.5 * count / max(counts.values())
        _draw_heat_map_cell(axes, row, column, f"{format_count(count)}\n#{exemplar}", opacity)

    tick_labels = [wrap_label(phrase) for phrase in phrases]
    axes.set_xticks(range(len(phrases)), tick_labels, rotation=45, ha="right", size=8)
    axes.set(xlim=(-0.5, len(phrases) - 0.5), xlabel="replies, and # the commonest source exemplar")
    axes.grid(False)
    figure.set_figheight(figure.get_figheight() + 0.6)  # This makes room for the phrases.
    return figure


def _draw_heat_map_cell(axes: Axes, row: int, column: int, text: str, opacity: float) -> None:
    side = 0.94  # The rest of the unit is the gap to the next cell.
    axes.barh(row, width=side, height=side, left=column - side / 2, color=BLUE, alpha=opacity)
    axes.text(column, row, text, ha="center", va="center", size=7)


def draw_cost(comparison: Comparison) -> Figure | None:
    """Draw what each run's seconds and tokens were spent on, as two panels of stacked bars."""
    arms = _arms_with_estimates(comparison, "cost")
    if not arms:
        return None
    figure, (time_axes, token_axes), rows = row_layout(comparison, arms, panel_count=2)
    seconds = _cost_by_use(comparison, arms, name_template="time/{}_seconds")
    seconds["prompt"] = _cost_per_repeat(comparison, arms, "time/prompt_seconds")
    tokens = _cost_by_use(comparison, arms, name_template="tokens/{}")
    draw_stacked_bars(time_axes, rows, seconds)
    draw_stacked_bars(token_axes, rows, tokens)

    # The panels share their colours, so the legend needs only one bar of each name.
    bar_groups = [*time_axes.containers, *token_axes.containers]
    legend_bars = {str(bars.get_label()): bars[0] for bars in bar_groups}
    figure.legend(legend_bars.values(), legend_bars.keys(), loc="outside lower center", ncols=4)

    known_hardware = {arm.run.hardware for arm in arms} - {None}
    caveat = ",\non different hardware" if len(known_hardware) > 1 else ""
    time_axes.set_xlabel(f"seconds a problem{caveat}")
    if not time_axes.containers:
        time_axes.set(xlabel="no times are known", xticks=[])
    token_axes.set_xlabel("tokens a problem")
    token_axes.locator_params("x", nbins=3)
    return figure


def _cost_by_use(
    comparison: Comparison, arms: list[Arm], name_template: str
) -> dict[str, np.ndarray]:
    """Split each arm's mean cost of asking a problem once into loops, thinking and the rest.

    That cost covers all the samples of a vote. The result has one array for each part, with a value
    for each arm. `name_template` chooses the unit: "tokens/{}" gives estimates such as
    "tokens/loop", and "time/{}_seconds" gives the same parts in seconds.
    """
    # All that is not in a loop of repeated text counts as useful, and that includes the thinking.
    useful = _cost_per_repeat(comparison, arms, name_template.format("useful"))
    loop = _cost_per_repeat(comparison, arms, name_template.format("loop"))
    thinking = _cost_per_repeat(comparison, arms, name_template.format("thinking"))
    has_thinking = any(count_thinking_replies(arm) for arm in arms)
    # The final part of a reply is what follows its thinking.
    name_of_rest = "final part" if has_thinking else "useful"
    return {name_of_rest: useful - thinking, "loop": loop, "thinking": thinking}


def _cost_per_repeat(comparison: Comparison, arms: list[Arm], cost_name: str) -> np.ndarray:
    """Return each arm's mean cost of asking a problem once, since totals vary with a run's size."""
    totals = _values_or_zero(comparison, arms, "cost", cost_name)
    return np.divide(totals, [len(arm.repeats) for arm in arms])
