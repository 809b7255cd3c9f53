"""Draws a measure as curves: against votes, size, a setting, a column or a place in the chain."""

import re

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from cotstudy.compare.comparison import SEED_KEYS, Comparison, SweepResult
from cotstudy.compare.study import NO_GROUP, Arm
from cotstudy.report.figures.drawing import BLUE, Curve, Points, draw_curve_panels, wrap_label
from cotstudy.report.figures.x_axis import as_numbers, set_numeric_x_axis, slant_crowded_ticks

# This matches the "-large" of "gpt2-large", or the "-1.7B" of "Qwen3-1.7B".
SIZE_IN_NAME = re.compile(r"-(small|medium|large|xl|[\d.]+[mb])\b", re.IGNORECASE)
MAX_CURVE_POINTS = 60  # With more groups than this, each has too few problems to show a trend.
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
    has_several_sizes = len(points) > len(curves)  # Some curve then has a second point.
    if not has_several_sizes:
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
    is its family of models, its curve's name, and its model's parameters in millions. The family is
    the model's name without its size, such as "gpt2" for "gpt2-large".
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
        for x, estimate in _sweep_curve(sweep).items():
            points[title, measure_label, x] = estimate
    figure = draw_curve_panels(points, x_label="", y_label=measure_label)
    for axes, sweep in zip(figure.axes, comparison.sweeps, strict=True):
        axes.set_xlabel(sweep.key)
        if numbers := _swept_numbers(sweep):
            set_numeric_x_axis(axes, numbers)
        else:
            slant_crowded_ticks(axes)
        if spread := sweep.spread:  # Only a sweep over random seeds has a spread.
            # Seeds have no order, so a band for their spread replaces the line between them.
            mean = spread["mean"]
            deviation = spread["standard_deviation"]
            axes.lines[0].set_linestyle("")
            axes.axhspan(mean - deviation, mean + deviation, color=BLUE, alpha=0.12, linewidth=0)
            axes.axhline(mean, color=BLUE, linewidth=0.8)
    return figure


def _swept_numbers(sweep: SweepResult) -> list[float] | None:
    """Return a sweep's values if they are all quantities, and None for texts or random seeds."""
    if sweep.key in SEED_KEYS:
        return None
    return as_numbers([value for value, _, _ in sweep.points])


def _sweep_curve(sweep: SweepResult) -> Curve:
    """Return a sweep's means by their x: numbers in rising order, or labels in the file's order."""
    means = [mean for _, _, mean in sweep.points]
    if numbers := _swept_numbers(sweep):
        means_by_number = dict(zip(numbers, means, strict=True))
        return {number: means_by_number[number] for number in sorted(numbers)}
    labels = _distinct_labels([value for value, _, _ in sweep.points])
    return dict(zip(labels, means, strict=True))


def draw_numeric_groups(comparison: Comparison) -> Figure | None:
    """Draw the tested measure against the column that `--by` names, if it holds numbers.

    Each model has a panel, with a curve for each condition. If there is only one condition, the
    models' curves share a panel. A problem whose value in the column is blank is left out. Return
    None if the column has text, only one value, or too many values to draw.
    """
    means = {
        (arm, group): mean
        for (arm, group), mean in comparison.estimates_on("by_group").items()
        if group != NO_GROUP
    }
    groups = list(dict.fromkeys(group for _, group in means))
    numbers = as_numbers(groups)
    if not numbers or len(numbers) > MAX_CURVE_POINTS:
        return None
    number_of_group = dict(zip(groups, numbers, strict=True))
    has_one_condition = len({arm.condition for arm in comparison.arms}) == 1
    points: Points = {}
    for arm, group in sorted(means, key=lambda key: number_of_group[key[1]]):
        model = comparison.short_model_names[arm.model]
        title, curve_name = (arm.condition, model) if has_one_condition else (model, arm.condition)
        points[title, curve_name, number_of_group[group]] = means[arm, group]
    figure = draw_curve_panels(
        points,
        x_label=comparison.by or "",
        y_label=comparison.measures[comparison.measure].label,
        control_curve=comparison.control,
    )
    for axes in figure.axes:
        set_numeric_x_axis(axes, numbers)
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

    The probability is either that of the gold answer, or that of the "final" answer, which is the
    one that the reply gave.
    """
    probabilities = comparison.estimates_on("trace")
    if not probabilities:
        return None
    points: Points = {}
    for (arm, grade, traced_answer, share_written), probability in probabilities.items():
        if grade == "right" and traced_answer == "final":
            continue  # A right reply's own answer is the gold one, which has a curve already.
        whose_answer = "gold" if traced_answer == "gold" else "their own"
        curve_name = f"{grade} replies: {whose_answer} answer"
        points[_trace_title(comparison, arm), curve_name, 100 * share_written] = probability
    x_label = "percent of the chain written"
    figure = draw_curve_panels(points, x_label=x_label, y_label="mean probability", is_joined=False)
    for axes in figure.axes:
        axes.set_xlim(-10, 110)
    return figure


def _trace_title(comparison: Comparison, arm: Arm) -> str:
    """Return a title: a run's name above a count of its replies, such as "12 right, 8 wrong"."""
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
