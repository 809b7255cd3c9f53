"""Draws a measure as curves: against votes, model size, a swept setting or a place in the chain."""

import re

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.study import Arm
from cotstudy.report.figures.drawing import BLUE, Points, draw_curve_panels, wrap_label

# This matches the "-large" of "gpt2-large", or the "-1.7B" of "Qwen3-1.7B".
SIZE_IN_NAME = re.compile(r"-(small|medium|large|xl|[\d.]+[mb])\b", re.IGNORECASE)
OPERATION_LABELS = {"+": "a + b", "-": "a − b", "*": "a × b", "/": "a ÷ b"}


def draw_votes(comparison: Comparison) -> Figure | None:
    """Draw the accuracy of a majority vote against its number of samples, in a panel per model."""
    accuracies = comparison.estimates_on("accuracy_by_votes")
    if not accuracies:
        return None
    points = {
        (comparison.short_model_names[arm.model], arm.condition, sample_count): accuracy
        for (arm, sample_count), accuracy in accuracies.items()
    }
    figure = draw_curve_panels(
        points, x_label="samples that vote", y_label="accuracy", control_curve=comparison.control
    )
    for axes in figure.axes:
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure


def draw_scale(comparison: Comparison) -> Figure | None:
    """Draw scores against model size, if a family of models was run in more than one size.

    Each family has a panel of its own, since between families the training data differs too.
    """
    points = _points_by_model_size(comparison)
    curves = {(family, curve_name) for family, curve_name, _ in points}
    if len(curves) == len(points):  # No curve has a second point.
        return None
    control_curve = f"accuracy of {comparison.control}"
    figure = draw_curve_panels(
        points, x_label="parameters, millions", y_label="share", control_curve=control_curve
    )
    smallest = min(size for _, _, size in points)
    largest = max(size for _, _, size in points)
    ticks_in_each_decade = (1, 2, 5) if largest < 20 * smallest else (1,)
    for axes in figure.axes:
        axes.set(xscale="log", xlim=(smallest / 1.3, largest * 1.3))
        axes.xaxis.set(major_formatter="{x:g}", minor_locator=NullLocator())
        axes.xaxis.set_major_locator(LogLocator(subs=ticks_in_each_decade))
    return figure


def _points_by_model_size(comparison: Comparison) -> Points:
    """Collect the accuracy of the control and of the first tested condition, by model size.

    That condition also gets a curve for the share of its equations that are true. A point's key
    is its family of models, its curve's name, and its model's parameters in millions.
    """
    primary_tests = comparison.family("primary")
    tested_condition = primary_tests[0].arm.condition if primary_tests else comparison.control
    accuracies = comparison.means("accuracy")
    points: Points = {}
    for arm in sorted(accuracies, key=lambda arm: arm.run.model_parameters or 0):
        parameter_count = arm.run.model_parameters
        if not parameter_count or arm.condition not in (comparison.control, tested_condition):
            continue
        family = SIZE_IN_NAME.sub("", comparison.short_model_names[arm.model])
        millions = parameter_count / 1e6
        points[family, f"accuracy of {arm.condition}", millions] = accuracies[arm]
        equation_rate = comparison.estimate_of(arm, "true_equations", "all")
        if arm.condition == tested_condition and equation_rate:
            points[family, f"true equations of {tested_condition}", millions] = equation_rate
    return points


def draw_sweeps(comparison: Comparison) -> Figure | None:
    """Draw the tested measure against a swept setting, in a panel for each sweep of each model."""
    if not comparison.sweeps:
        return None
    measure_label = comparison.measures[comparison.measure].label
    points: Points = {}
    for sweep in comparison.sweeps:
        title = f"{comparison.short_model_names[sweep.model]} · {sweep.name}"
        tick_labels = _distinct_labels([value for value, _, _ in sweep.points])
        for tick_label, (_, _, estimate) in zip(tick_labels, sweep.points, strict=True):
            points[title, measure_label, tick_label] = estimate
    figure = draw_curve_panels(points, x_label="", y_label=measure_label)
    for axes, sweep in zip(figure.axes, comparison.sweeps, strict=True):
        axes.set_xlabel(sweep.key)
        if spread := sweep.spread:
            # Seeds have no order, so a band for their spread replaces the line between them.
            mean = spread["mean"]
            deviation = spread["standard_deviation"]
            axes.lines[0].set_linestyle("")
            axes.axhspan(mean - deviation, mean + deviation, color=BLUE, alpha=0.12, linewidth=0)
            axes.axhline(mean, color=BLUE, linewidth=0.8)
    return figure


def _distinct_labels(values: list[str]) -> list[str]:
    """Shorten a sweep's values for an axis, and number them if two would then look the same."""
    labels = [wrap_label(value, width=12) for value in values]
    if len(set(labels)) == len(labels):
        return labels
    return [
        wrap_label(f"{number}. {value}", width=12) for number, value in enumerate(values, start=1)
    ]


def draw_trace(comparison: Comparison) -> Figure | None:
    """Draw how the probability of an answer grows along the chain, for right and wrong replies.

    The answer that is scored is either the gold one, or the "final" one that the reply gave.
    """
    probabilities = comparison.estimates_on("trace")
    if not probabilities:
        return None
    points: Points = {}
    for (arm, grade, scored_answer, share_written), probability in probabilities.items():
        if grade == "right" and scored_answer == "final":
            continue  # A right reply's own answer is the gold one, which has a curve already.
        whose_answer = "gold" if scored_answer == "gold" else "their own"
        curve_name = f"{grade} replies: {whose_answer} answer"
        points[_trace_title(comparison, arm), curve_name, 100 * share_written] = probability
    x_label = "percent of the chain written"
    figure = draw_curve_panels(points, x_label=x_label, y_label="mean probability", is_joined=False)
    for axes in figure.axes:
        axes.set_xlim(-10, 110)
    return figure


def _trace_title(comparison: Comparison, arm: Arm) -> str:
    """Return a run's name and, on a second line, its traced replies: "12 right, 8 wrong"."""
    # Every traced reply has a probability of the gold answer before its chain, so count those.
    share_written = 0
    counts = []
    for grade in ("right", "wrong"):
        if at_start := comparison.estimate_of(arm, "trace", grade, "gold", share_written):
            counts.append(f"{at_start.denominator} {grade}")
    return f"{comparison.name_of(arm)}\n{', '.join(counts)}"


def draw_guided(comparison: Comparison) -> Figure | None:
    """Draw how likely the model finds each next step of a correct chain, by type of step.

    A step such as "3 + 4 = 7" has one probability for its expression, and one for its result.
    """
    points: Points = {}
    for (arm, step_group, step_part), probability in comparison.estimates_on("guided").items():
        if step_group == "all" or step_part not in ("expression", "result"):
            continue
        # The steps are grouped twice: by operation, such as "+", and by their numbers' digits.
        grouping = "size of number" if "digit" in step_group else "operation"
        title = f"{comparison.name_of(arm)}\nby {grouping}"
        tick_label = OPERATION_LABELS.get(step_group, step_group)
        points[title, f"the step's {step_part}", tick_label] = probability
    if not points:
        return None
    return draw_curve_panels(points, x_label="", y_label="mean probability", is_joined=False)
