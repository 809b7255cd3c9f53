"""The measures of a guided chain, each a mean over one problem's steps."""

from collections.abc import Callable
from functools import partial
from statistics import fmean

from cotstudy.probes.guided.finding import GuidedStep, guided_steps
from cotstudy.scoring.attempt import Attempt
from cotstudy.scoring.measures import measure

share_measure = partial(measure, scale="share", better="higher")


@share_measure("probability of the right expression")
def guided_expression(attempt: Attempt) -> float | None:
    return _mean_over_steps(attempt, lambda step: step.expression_probability)


@share_measure("probability of the true result")
def guided_result(attempt: Attempt) -> float | None:
    return _mean_over_steps(attempt, lambda step: step.result_probability)


@share_measure(
    "steps where the model picks the right sum to do",
    phrase="the share of steps where the model picks the right sum to do",
)
def guided_expression_first(attempt: Attempt) -> float | None:
    return _mean_over_steps(attempt, lambda step: step.expression_is_first_choice)


@share_measure(
    "given sums that the model works out correctly",
    phrase="the share of given sums that the model works out correctly",
)
def guided_result_first(attempt: Attempt) -> float | None:
    return _mean_over_steps(attempt, lambda step: step.result_is_first_choice)


def _mean_over_steps(attempt: Attempt, value_of: Callable[[GuidedStep], float]) -> float | None:
    """Average a value over a reply's guided steps. Return None if it has none."""
    steps = guided_steps(attempt.reply)
    return fmean(map(value_of, steps)) if steps else None
