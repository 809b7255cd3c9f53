"""What more repeats of the same problems could show, before a run and after an undecided test.

Two runs' differences vary from problem to problem for two reasons. One is the luck of sampling,
which repeats average away. The other is that a condition truly helps some problems more than
others, and only more problems make up for that.
"""

import math

import numpy as np
from scipy import special

from cotstudy.stats.bounds import ALPHA
from cotstudy.stats.paired import Differences
from cotstudy.stats.power import POWER, detectable

REPEAT_FACTORS = (2, 4, 8, 16)  # Beyond the last of these, more repeats change very little.
COIN_TOSS_VARIANCE = 0.5  # of the difference between two replies that are each right half the time


def sampling_share(differences: Differences, sampling_variance: float) -> float:
    """Return the share of the differences' variance that comes from the luck of sampling.

    `sampling_variance` is that luck's variance in one problem's difference, as estimated from the
    problems' repeats. Both variances are estimates, so their ratio is capped at 1.
    """
    values = differences.values
    total_variance = float(values.var(ddof=1)) if len(values) > 1 else 0.0
    if not sampling_variance:
        return 0.0
    return sampling_variance / max(total_variance, sampling_variance)


def repeat_factor_needed(
    differences: Differences, share_from_sampling: float, tests: int, margin: float
) -> int | None:
    """Return the factor by which the repeats of each problem must grow to decide a test.

    Return None if no factor in `REPEAT_FACTORS` is likely to be enough. The observed difference is
    taken as the true one. `share_from_sampling` is the part of the variance that repeats average
    away, and `tests` is the number of tests that share the error rate.
    """
    for factor in REPEAT_FACTORS:
        removed_share = share_from_sampling * (1 - 1 / factor)
        if removed_share and _is_decided_with_less_noise(differences, removed_share, tests, margin):
            return factor
    return None


def _is_decided_with_less_noise(
    differences: Differences, removed_share: float, tests: int, margin: float
) -> bool:
    """Tell whether a test would reach a verdict if more repeats removed a share of its variance.

    The verdict may be a significant difference, or equivalence within the margin. The new repeats
    would also shift the mean by chance. To be safe, we test for a difference with the mean shifted
    towards zero, and for equivalence with it shifted away from zero.

    `tests` is the number of tests that share the error rate.
    """
    values = differences.values
    noise = (values - values.mean()) * math.sqrt(1 - removed_share)
    standard_error_of_shift = math.sqrt(removed_share * values.var() / len(values))
    unlucky_shift = special.ndtri(POWER) * standard_error_of_shift  # the `POWER` quantile
    largest_difference = max(differences.largest_gain, differences.largest_loss)
    direction = math.copysign(1, values.mean())

    def with_effect(size: float) -> Differences:
        """Return differences with the reduced noise, whose mean is `size` away from zero."""
        new_values = direction * size + noise
        return Differences(new_values, largest_difference, differences.alpha_share / tests)

    effect = abs(values.mean())
    shows_difference = with_effect(max(0, effect - unlucky_shift)).p < ALPHA
    absolute_margin = margin * differences.margin_unit
    shows_equivalence = with_effect(effect + unlucky_shift).equivalence_p(absolute_margin) < ALPHA
    return shows_difference or shows_equivalence


def smallest_difference_with_repeats(problems: int, tests: int, repeats: int) -> float | None:
    """Return the difference in accuracy that a study with repeats finds with probability `POWER`.

    That assumes that each reply is a coin toss, and that a condition helps every problem equally.
    Return None if the problems are too few for any difference to be significant.
    """
    # In place of random draws, these are an ideal normal sample of the problems' differences.
    evenly_spaced_quantiles = (np.arange(problems) + 0.5) / problems
    standard_deviation = math.sqrt(COIN_TOSS_VARIANCE / repeats)
    noise = special.ndtri(evenly_spaced_quantiles) * standard_deviation
    return detectable(Differences(noise), tests)


def smallest_difference_without_noise(problems: int, tests: int) -> float:
    """Return the smallest difference in accuracy that could be significant with endless repeats.

    At best, every problem shows exactly the same gain d. Our test still allows that some problem
    outside the sample has a loss of 1, so its one-sided p-value is (1 + d) ** -problems. That is
    solved here for d, and capped at 1. `tests` is the number of tests that share the error rate.
    """
    one_sided_level = ALPHA / tests / 2
    return min(1.0, one_sided_level ** (-1 / problems) - 1)
