"""A run's guided steps: all together, by operation, and by the size of their numbers."""

import re
from collections import defaultdict
from collections.abc import Callable

from cotstudy.probes.declare import run_estimates
from cotstudy.probes.guided.finding import GuidedStep, guided_steps
from cotstudy.scoring.estimates import Entries
from cotstudy.scoring.repeats import all_repeats
from cotstudy.scoring.rows import Result
from cotstudy.stats.estimates import ratio

# Each estimate is the mean of one field of `GuidedStep`.
FIELD_BY_ESTIMATE = {
    "expression": "expression_probability",
    "expression_first": "expression_is_first_choice",
    "result": "result_probability",
    "result_first": "result_is_first_choice",
}


@run_estimates
def guided_means(results: list[Result]) -> Entries:
    """Yield how likely the model finds the steps of reference solutions, on average.

    A step is an equation, such as "9 - 5 = 4". Its expression and its result each have two
    estimates: the mean probability, and the share of steps in which it is the model's first choice.
    These are given over all steps, for each operator, and for each size of number.

    The steps are summed by problem, so the intervals allow for one problem's steps being alike.
    """
    groupings: list[Callable[[str], str]] = [lambda _: "all", _operation_name, _size_name]
    for group_of in groupings:
        for group, steps_by_problem in sorted(_grouped_steps(results, group_of).items()):
            for estimate_name, field in FIELD_BY_ESTIMATE.items():
                sums_and_counts = [
                    (sum(getattr(step, field) for step in steps), len(steps))
                    for steps in steps_by_problem.values()
                ]
                yield ("guided", group, estimate_name), ratio(sums_and_counts)


def _grouped_steps(
    results: list[Result], group_of: Callable[[str], str]
) -> dict[str, dict[str, list[GuidedStep]]]:
    """Collect the scored steps of a run's reference solutions, by group and then by problem id.

    A step is an equation, such as "9 - 5 = 4". `group_of` takes its expression, "9 - 5", and
    returns the name of its group, such as "-".
    """
    groups: dict[str, dict[str, list[GuidedStep]]] = defaultdict(lambda: defaultdict(list))
    for result in all_repeats(results):
        # A repeat is one asking of a problem, and the method `guided` makes one reply for it.
        for step in guided_steps(result.replies[0]):
            groups[group_of(step.expression)][result.id].append(step)
    return groups


def _operation_name(expression: str) -> str:
    """Return the operator in an expression, such as "-" for "9 - 5".

    Return "mixed" if it has different operators, as "9 - 5 * 2" does, or has none.
    """
    # An operator follows a digit or a bracket, unlike the sign of a negative number.
    operators = set(re.findall(r"[\d)]\s*([-+*/])", expression))
    return operators.pop() if len(operators) == 1 else "mixed"


def _size_name(expression: str) -> str:
    """Name a step by the digits before the point in its largest number, as in "2-digit"."""
    whole_parts = re.findall(r"(?<![.0-9])[0-9]+", expression)
    return f"{max(map(len, whole_parts), default=1)}-digit"
