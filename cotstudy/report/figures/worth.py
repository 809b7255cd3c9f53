"""Draws the score against the cost of every setting, of all models, on one pair of axes."""

from collections import defaultdict
from itertools import cycle

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Annotation
from matplotlib.ticker import LogLocator, NullLocator

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.costs import currencies_of
from cotstudy.compare.recommendation import Decision
from cotstudy.compare.study import Arm
from cotstudy.report.answer import asks_for_a_choice
from cotstudy.report.figures.drawing import (
    COLOURS,
    GREY,
    MARKERS,
    WIDTH_INCHES,
    percent_tick,
    wrap_label,
)
from cotstudy.report.figures.labels import place_labels
from cotstudy.report.names import condition_of, setting_names

COST_LABELS = {
    "money": "cost of 1,000 problems",
    "tokens": "tokens generated for a problem",
    "seconds": "seconds for a problem",
}
HEIGHT_INCHES = 4.2
LOG_SCALE_RATIO = 4  # Costs that differ by more than this factor get a logarithmic axis.
MOST_FULL_NAMES = 10  # Of more runs than this, a legend names the models, and labels omit them.
MOST_LABELS = 24  # Of more runs than this, only those on the frontier are labelled.


def draw_worth(comparison: Comparison) -> Figure | None:
    """Draw score against cost, or return None if cost is unknown or is no part of the question."""
    decision = comparison.decision
    if not (decision and decision.costs):
        return None
    if not asks_for_a_choice(comparison):
        return None
    if decision.unit == "money" and len(currencies_of(decision.arms)) > 1:
        return None  # The costs cannot share an axis.
    figure = Figure((WIDTH_INCHES, HEIGHT_INCHES), layout="constrained")
    axes = figure.add_subplot()
    colours = _plot_models(comparison, decision, axes)
    _plot_frontier(comparison, decision, axes)
    _set_up_axes(comparison, decision, axes)
    if _needs_legend(decision):
        _add_legend(comparison, figure, colours)
    labels = _add_labels(comparison, decision, axes, colours)
    figure.draw_without_rendering()  # The labels can be placed only once the layout is known.
    place_labels(axes, labels)
    return figure


def frontier(decision: Decision) -> list[Arm]:
    """Return the runs that score higher than every cheaper run, the cheapest first."""
    arms: list[Arm] = []
    for arm in decision.arms:
        if not arms or decision.scores[arm] > decision.scores[arms[-1]] + 1e-9:
            arms.append(arm)
    return arms


def _coordinates(decision: Decision, arms: list[Arm]) -> tuple[list[float], list[float]]:
    """Return the costs and the scores of these runs."""
    costs = [decision.costs[arm].value for arm in arms]
    scores = [decision.scores[arm] for arm in arms]
    return costs, scores


def _plot_models(comparison: Comparison, decision: Decision, axes: Axes) -> dict[str, str]:
    """Plot each model's runs with their intervals and curves, and return each model's colour."""
    readable_colours = COLOURS[:-1]  # The last is a grey that is too pale for a label.
    colours = dict(zip(comparison.short_model_names, cycle(readable_colours)))
    markers = dict(zip(comparison.short_model_names, cycle(MARKERS)))
    means = comparison.means(comparison.measure)
    for arm, cost in decision.costs.items():
        colour = colours[arm.model]
        score = decision.scores[arm]
        # A score is adjusted if its run stopped early, and its interval moves with it.
        adjustment = score - means[arm].value
        interval = [means[arm].low + adjustment, means[arm].high + adjustment]
        axes.plot([cost.value, cost.value], interval, color=colour, linewidth=1, alpha=0.35)
        axes.scatter(cost.value, score, s=26, color=colour, marker=markers[arm.model], zorder=3)
    for curve in _curves(comparison, decision.arms):
        colour = colours[curve[0].model]
        axes.plot(*_coordinates(decision, curve), color=colour, linewidth=1.2, gid="curve")
    if decision.recommendation:
        costs, scores = _coordinates(decision, [decision.recommendation.arm])
        axes.scatter(costs, scores, s=130, facecolors="none", edgecolors="black", zorder=4)
    return colours


def _curves(comparison: Comparison, arms: list[Arm]) -> list[list[Arm]]:
    """Group runs into curves, each of runs that differ only in their budget or their effort.

    Unlimited thinking ends the curve of the budgets that cut it. A run alone makes no curve.
    """
    arms_by_other_settings = defaultdict(list)
    arms_with_an_amount = set()
    for arm in arms:
        condition = condition_of(comparison, arm)
        if condition is None or condition.method.name != "once":
            continue
        wording = condition.wording
        if isinstance(wording.thinking, str):  # Every effort, such as "low", is thinking turned on.
            wording = wording.model_copy(update={"thinking": True})
        arms_by_other_settings[arm.model, wording, condition.exemplars, condition.style].append(arm)
        if condition.sets_amount_of_thinking:
            arms_with_an_amount.add(arm)
    return [
        curve
        for curve in arms_by_other_settings.values()
        if len(curve) > 1 and arms_with_an_amount.intersection(curve)
    ]


def _plot_frontier(comparison: Comparison, decision: Decision, axes: Axes) -> None:
    """Draw steps at the best score that each cost buys, and a band for the margin below the top."""
    costs, scores = _coordinates(decision, frontier(decision))
    highest_cost = decision.costs[decision.arms[-1]].value
    highest_score = scores[-1]
    axes.plot(
        [*costs, highest_cost],
        [*scores, highest_score],
        drawstyle="steps-post",
        linestyle="--",
        linewidth=0.9,
        color=GREY,
        gid="frontier",
    )
    axes.axhspan(highest_score - comparison.margin, highest_score, color=GREY, alpha=0.15, lw=0)


def _set_up_axes(comparison: Comparison, decision: Decision, axes: Axes) -> None:
    """Give the axes their scales, ticks and titles, with room around the points for labels."""
    assert decision.unit, "only known costs are drawn"
    costs, _ = _coordinates(decision, decision.arms)
    x_label = COST_LABELS[decision.unit]
    if decision.unit == "money" and (currencies := currencies_of(decision.arms)):
        x_label += f", in {wrap_label(currencies[0])}"
    if max(costs) > LOG_SCALE_RATIO * min(costs):
        axes.set_xscale("log")
        is_narrow = max(costs) < 300 * min(costs)
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if is_narrow else (1,)))
        x_label += " (log scale)"
    axes.xaxis.set(major_formatter="{x:,g}", minor_locator=NullLocator())
    axes.use_sticky_edges = False
    axes.margins(x=0.1, y=0.14)
    # The best settings crowd into the top right corner, so their labels get more room there.
    left_edge, _ = axes.get_xlim()  # This also applies the margins.
    right_edge, _ = (axes.transAxes + axes.transData.inverted()).transform((1.22, 0))
    axes.set_xlim(left_edge, right_edge)

    bottom, top = axes.get_ylim()
    # The room for the labels may reach below 0% or above 100%, where a tick would be nonsense.
    ticks = [tick for tick in axes.get_yticks() if max(bottom, -0.001) <= tick <= min(top, 1.001)]
    axes.set_yticks(ticks)
    axes.yaxis.set_major_formatter(percent_tick)
    axes.grid(axis="y")
    axes.set_xlabel(x_label)
    axes.set_ylabel(wrap_label(comparison.measures[comparison.measure].label, width=40))


def _needs_legend(decision: Decision) -> bool:
    """Tell whether there are too many runs for each label to name both a model and a setting."""
    models = {arm.model for arm in decision.arms}
    has_few_models = 1 < len(models) < len(COLOURS)  # Each can then have a colour of its own.
    return has_few_models and len(decision.arms) > MOST_FULL_NAMES


def _add_legend(comparison: Comparison, figure: Figure, colours: dict[str, str]) -> None:
    """Name each model's colour and marker in a legend below the figure."""
    handles = [
        Line2D([], [], color=colour, marker=marker)
        for colour, marker in zip(colours.values(), cycle(MARKERS))
    ]
    names = [wrap_label(comparison.short_model_names[model], width=24) for model in colours]
    figure.legend(handles, names, loc="outside lower center", ncols=2)


def _label_texts(comparison: Comparison, decision: Decision) -> dict[Arm, str]:
    """Return each run's name as in the text, but without its model where a legend gives that.

    The two runs that the recommendation names always keep their whole names.
    """
    full_names = setting_names(comparison, decision.arms)
    if not _needs_legend(decision):
        return full_names
    names: dict[Arm, str] = {}
    for model in comparison.short_model_names:
        names |= setting_names(comparison, [arm for arm in decision.arms if arm.model == model])
    if recommendation := decision.recommendation:
        for arm in recommendation.arm, recommendation.against:
            names[arm] = full_names[arm]
    return names


def _add_labels(
    comparison: Comparison, decision: Decision, axes: Axes, colours: dict[str, str]
) -> list[Annotation]:
    """Label the runs as the text names them, and return the labels, the most important first."""
    names = _label_texts(comparison, decision)
    recommendation = decision.recommendation
    arms = [recommendation.arm, recommendation.against] if recommendation else []
    arms += reversed(frontier(decision))
    if len(decision.arms) <= MOST_LABELS:
        arms += decision.arms
    labels = []
    for arm in dict.fromkeys(arms):
        is_recommended = recommendation is not None and arm is recommendation.arm
        # Two lines of this width hold a short name compactly, and a long one whole.
        line_width = max(17, min(32, len(names[arm]) // 2 + 7))
        label = axes.annotate(
            # A budget's number stays on a line with "tokens".
            wrap_label(names[arm].replace(" token", "\xa0token"), line_width),
            (decision.costs[arm].value, decision.scores[arm]),
            xytext=(0, 0),
            textcoords="offset points",
            ha="center",
            va="center",
            size=8 if len(decision.arms) <= MOST_FULL_NAMES else 7,
            color="black" if is_recommended else colours[arm.model],
            weight="bold" if is_recommended else "normal",
            in_layout=False,
        )
        labels.append(label)
    return labels
