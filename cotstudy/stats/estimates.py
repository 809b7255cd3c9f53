"""One run's means and rates, each with a 95% interval that suits its scale."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from cotstudy.records import BOUNDS, Scale
from cotstudy.stats.bounds import (
    ALPHA,
    RUN_ON_FACTOR,
    gaffke_tail,
    sample_size_to_see_run_ons,
    upper_confidence_limit,
    weighted_sum_tail,
)


@dataclass(frozen=True)
class Estimate:
    """A figure with its confidence interval. A plain count or total has only its `value`."""

    value: float
    low: float = math.nan
    high: float = math.nan
    count: float = 0  # the value's numerator
    denominator: float = 0  # the value's denominator
    is_amount: bool = False  # It has its own unit and no bounds, so the interval is approximate.


def estimate(
    values: Collection[float],
    scale: Scale | None,
    alpha_share: float = 1,
    decides_verdict: bool = False,
) -> Estimate | None:
    """Return the values' mean with a confidence interval, or None if there are no values.

    The interval is Wilson's for yes-no values. It is Gaffke's (a bootstrap for bounded values) for
    all others, such as a yes-no measure's means over each problem's repeats.

    A run that could stop early may spend only `alpha_share` of the error rate, which widens the
    interval. With `decides_verdict`, the interval of an unbounded "number" also allows for a rare
    huge value that a small sample may have missed.
    """
    if not values:
        return None
    alpha = ALPHA * alpha_share
    if scale == "yes-no" and set(values) <= {0, 1}:
        return proportion(values, alpha)

    sorted_values = np.sort(np.array([*values], float))
    if scale == "number":  # It is an unbounded amount, such as tokens, but the test needs bounds.
        least, most = _bounds_of_amount(sorted_values, alpha, decides_verdict)
    else:
        least, most = BOUNDS[scale or "share"]
    # The lower end is the upper end for the negated values.
    low = -upper_confidence_limit(gaffke_tail(-sorted_values, -least), -most, -least, alpha)
    high = upper_confidence_limit(gaffke_tail(sorted_values, most), least, most, alpha)
    return Estimate(
        value=float(sorted_values.mean()),
        low=low + 0.0,  # This turns -0.0 into 0.0.
        high=high,
        count=float(sorted_values.sum()),
        denominator=len(sorted_values),
        is_amount=scale == "number",
    )


def _bounds_of_amount(
    values: np.ndarray, alpha: float, decides_verdict: bool
) -> tuple[float, float]:
    """Return (least, most) to stand in for the bounds of an unbounded amount, such as tokens.

    They span zero and the values seen. If the interval `decides_verdict` and the sample is small,
    they also cover a run-on: a rare value of `RUN_ON_FACTOR` times the mean, such as a loop's.
    """
    if not values.any():
        return 0, 1  # All the values are 0, but the range must not be empty.
    least = min(0, values.min())
    most = max(0, values.max())
    if decides_verdict and len(values) < sample_size_to_see_run_ons(alpha):
        run_on = RUN_ON_FACTOR * values.mean()
        least = min(least, run_on)
        most = max(most, run_on)
    return least, most


def proportion(values: Collection[float], alpha: float = ALPHA) -> Estimate:
    """Return the share of yeses, with Wilson's interval."""
    from statsmodels.stats.proportion import proportion_confint  # This is slow to import.

    count = sum(values)
    size = len(values)
    low, high = proportion_confint(count, size, alpha, method="wilson")
    # If the share is 0 or 1, one end of the interval should equal it, but has a rounding error.
    low = float(low) if count else 0.0
    high = float(high) if count < size else 1.0
    return Estimate(count / size, low, high, count, size)


def ratio(pairs: Sequence[tuple[float, float]]) -> Estimate | None:
    """Return a rate over clustered observations, with Gaffke's interval, or None without trials.

    Each pair is one problem's (successes, trials), such as (true equations, all equations).
    One chain's equations are not independent, so the interval takes the problem as its unit.
    """
    clusters = sorted((successes, trials) for successes, trials in pairs if trials)
    if not clusters:
        return None
    successes, trials = np.array(clusters, dtype=float).T
    total_successes = float(successes.sum())
    total_trials = float(trials.sum())
    failures = trials - successes
    return Estimate(
        value=total_successes / total_trials,
        low=1 - _highest_rate(failures, trials),
        high=_highest_rate(successes, trials),
        count=total_successes,
        denominator=total_trials,
    )


def _highest_rate(successes: np.ndarray, trials: np.ndarray) -> float:
    """Return Gaffke's upper confidence limit of a rate, from each problem's successes and trials.

    That method is a Bayesian bootstrap with one imagined problem added as the extreme case. Here it
    has as many trials as the largest real one, and all of them succeed.
    """
    most_trials = trials.max()
    successes = np.append(successes, most_trials)
    trials = np.append(trials, most_trials)
    # The weighted rate reaches `rate` when the weighted sum of these residuals reaches zero.
    return upper_confidence_limit(
        lambda rate: weighted_sum_tail(successes - rate * trials), least=0, most=1
    )
