"""Draws the score against the cost of every setting, of all models, on one pair of axes."""

from collections import defaultdict
from collections.abc import Hashable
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
from cotstudy.report.figures.drawing import (
    COLOURS,
    GREY,
    MARKERS,
    WIDTH_INCHES,
    percent_tick,
    wrap_label,
)
from cotstudy.report.figures.labels import place_labels
from cotstudy.report.names import resolved_condition_of, setting_names
from cotstudy.report.question import asks_for_a_choice
from cotstudy.settings import Condition

COST_LABELS = {
    "money": "cost of 1,000 problems",
    "tokens": "tokens generated for a problem",
    "seconds": "seconds for a problem",
}
HEIGHT_INCHES = 4.2
LOG_SCALE_RATIO = 4  # Costs that differ by more than this factor get a logarithmic axis.
WIDE_COST_RATIO = 300  # Costs that differ by this factor or more get ticks only at powers of ten.
MOST_FULL_NAMES = 10  # Of more runs than this, a legend may name the models for the labels.
MOST_LABELS = 24  # Of more runs, only the frontier, the recommended run and its rival get labels.


def draw_worth(comparison: Comparison) -> Figure | None:
    """Draw each run's score against its cost, to help the user choose a setting.

    Return None if the costs are unknown or in different currencies, or if the study asks what a
    setting does rather than which one to use.
    """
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
    """Return the arms that score higher than every cheaper arm, the cheapest first."""
    arms: list[Arm] = []
    rounding_error = 1e-9
    for arm in decision.arms:  # These are sorted by cost, so `arms[-1]` is the best so far.
        if not arms or decision.scores[arm] > decision.scores[arms[-1]] + rounding_error:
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
        # If the runs cover different problems, a score is the run's mean corrected for that. The
        # mean's confidence interval is shifted by the same correction.
        adjustment = score - means[arm].value
        interval = [means[arm].low + adjustment, means[arm].high + adjustment]
        axes.plot([cost.value, cost.value], interval, color=colour, linewidth=1, alpha=0.35)
        axes.scatter(cost.value, score, s=26, color=colour, marker=markers[arm.model], zorder=3)
    for curve in _thinking_curves(comparison, decision.arms):
        colour = colours[curve[0].model]
        axes.plot(*_coordinates(decision, curve), color=colour, linewidth=1.2, gid="curve")
    if decision.recommendation:
        costs, scores = _coordinates(decision, [decision.recommendation.arm])
        axes.scatter(costs, scores, s=130, facecolors="none", edgecolors="black", zorder=4)
    return colours


def _thinking_curves(comparison: Comparison, arms: list[Arm]) -> list[list[Arm]]:
    """Group the runs that differ only in how much they think, so that a line can join each group.

    How much a run thinks is set by a token budget, or by an effort such as "low". A group needs two
    runs or more, and at least one of them must set a budget or an effort. For example, runs with
    budgets of 64 and 256 tokens form one group with the run that is alike but has no budget.

    Budgets that end the thinking in different ways form separate groups, and a run that has no
    budget is in each of them.
    """
    conditions_by_key: dict[Hashable, dict[Arm, Condition]] = defaultdict(dict)
    for arm in arms:
        condition = resolved_condition_of(comparison, arm)
        if condition is None or condition.method.name != "once":
            continue  # Only plain single replies are joined, and not methods such as voting.
        key = (arm.model, _key_without_thinking_amount(condition))
        conditions_by_key[key][arm] = condition
    return [
        list(curve)
        for conditions in conditions_by_key.values()
        for curve in _split_by_budget_ending(conditions)
        if len(curve) > 1 and any(condition.sets_amount_of_thinking for condition in curve.values())
    ]


def _key_without_thinking_amount(condition: Condition) -> Hashable:
    """Return a key of a condition's prompt and decoding, without how much it may think.

    The key leaves out the budget and the effort. It leaves out the token limit too, since more
    thinking needs a higher one.
    """
    wording = condition.wording
    if isinstance(wording.thinking, str):  # Every effort, such as "low", is thinking turned on.
        wording = wording.model_copy(update={"thinking": True})
    prompt = (wording, condition.exemplars, condition.style, condition.hint, condition.variant)
    decoding = condition.decoding.model_dump_json(exclude={"max_new_tokens"})
    return prompt, decoding, condition.is_sampled


def _split_by_budget_ending(conditions: dict[Arm, Condition]) -> list[dict[Arm, Condition]]:
    """Group runs by what happens when their budget of thinking tokens runs out.

    Two runs end alike if they insert the same message at the cut, and then both force an answer or
    both let the model reply. A run that has no budget is put in every group. Each group keeps the
    order of the runs.
    """
    endings = {
        arm: (condition.after_budget, condition.budget_message)
        for arm, condition in conditions.items()
        if condition.budget is not None
    }
    if not endings:
        return [conditions]
    return [
        {arm: conditions[arm] for arm in conditions if arm not in endings or endings[arm] == ending}
        for ending in dict.fromkeys(endings.values())
    ]


def _plot_frontier(comparison: Comparison, decision: Decision, axes: Axes) -> None:
    """Draw a dashed staircase at the best score that each cost buys.

    A grey band below the top score covers the scores that are too close to it to matter.
    """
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
        ticks_in_each_decade = (1, 3) if max(costs) < WIDE_COST_RATIO * min(costs) else (1,)
        axes.xaxis.set_major_locator(LogLocator(subs=ticks_in_each_decade))
        x_label += " (log scale)"
    axes.xaxis.set(major_formatter="{x:,g}", minor_locator=NullLocator())
    axes.use_sticky_edges = False
    axes.margins(x=0.1, y=0.14)
    # The best settings crowd into the top right corner, so their labels get more room there.
    left_edge, _ = axes.get_xlim()  # This also applies the margins.
    axes_fraction_to_data = axes.transAxes + axes.transData.inverted()
    right_edge, _ = axes_fraction_to_data.transform((1.22, 0))  # 22% wider, on either scale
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
    """Tell whether a legend should name the models, so that the points' labels can be shorter.

    That helps if there are many runs of several models, and works only if each model has a colour
    of its own.
    """
    models = {arm.model for arm in decision.arms}
    has_enough_colours = len(models) < len(COLOURS)  # The last colour is too pale to be used.
    return len(models) > 1 and has_enough_colours and len(decision.arms) > MOST_FULL_NAMES


def _add_legend(comparison: Comparison, figure: Figure, colours: dict[str, str]) -> None:
    """Name each model's colour and marker in a legend below the figure."""
    handles = [
        Line2D([], [], color=colour, marker=marker)
        for colour, marker in zip(colours.values(), cycle(MARKERS))
    ]
    names = [wrap_label(comparison.short_model_names[model], width=24) for model in colours]
    figure.legend(handles, names, loc="outside lower center", ncols=2)


def _label_texts(comparison: Comparison, decision: Decision) -> dict[Arm, str]:
    """Return the text of each run's label, such as "mini at low effort".

    If a legend names the models, a label leaves its model out, as in "low effort". The recommended
    run and the rival that it is compared with always keep their whole names.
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
    """Label the runs' points with their names, and return the labels, the most important first.

    First come the recommended run and the rival that it is compared with, and then the runs that
    score higher than every cheaper one. The rest are labelled only if there are few runs. Each
    label starts on top of its point, and `place_labels` moves it later.
    """
    names = _label_texts(comparison, decision)
    recommendation = decision.recommendation
    arms = [recommendation.arm, recommendation.against] if recommendation else []
    arms += reversed(frontier(decision))
    if len(decision.arms) <= MOST_LABELS:
        arms += decision.arms
    labels = []
    for arm in dict.fromkeys(arms):
        is_recommended = recommendation is not None and arm is recommendation.arm
        # A name wraps to two lines of 17 to 32 characters. Each is a little over half the name,
        # since a line can break only between words.
        half_name_with_slack = len(names[arm]) // 2 + 7
        line_width = max(17, min(32, half_name_with_slack))
        label = axes.annotate(
            # A no-break space keeps "64 tokens" on one line.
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
