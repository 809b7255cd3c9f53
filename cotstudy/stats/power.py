"""Power analysis: the difference that a sample can detect, and the problems that a verdict needs.

`tests` is the number of tests in a family. Each is held to `ALPHA / tests`, which is Bonferroni's
level and the strictest of Holm's.
"""

import math
from functools import cache

import numpy as np
from scipy import optimize, special

from cotstudy.stats.bounds import ALPHA, weighted_sum_tail
from cotstudy.stats.paired import Differences

POWER = 0.8


def can_be_significant(problems: int, tests: float) -> bool:
    """Tell whether McNemar's exact test would find a difference if every problem were a gain.

    A gain is a problem that the condition got right and the control got wrong. `tests` is the
    number of tests that share the error rate.
    """
    smallest_p = 2 * 0.5**problems
    return smallest_p < ALPHA / tests


@cache
def smallest_difference(problems: int, tests: float, discordance: float = 0.5) -> float | None:
    """Return the minimum detectable effect of McNemar's exact test, or None if it can detect none.

    That is the true difference which the test finds with probability `POWER`. `tests` is the number
    of tests that share the error rate.

    `discordance` is the share of problems on which the two runs differ. The default, 0.5, is the
    worst case for independent runs of equal accuracy. Real runs usually differ less, and so can
    show a smaller difference.
    """
    if not can_be_significant(problems, tests):
        return None
    one_sided_level = ALPHA / tests / 2

    def power(difference: float) -> float:
        """Return the chance that McNemar's exact test finds a true difference of this size.

        The difference is between two runs' accuracies. A problem is discordant if only one run got
        it right, and `discordance` is the expected share of such problems. A gain is a discordant
        problem that the better run got right.
        """
        # Accuracies cannot differ by more than the share of problems on which the runs differ.
        discordant_share = max(discordance, difference)
        discordant_counts, chances = _likely_binomial_counts(problems, discordant_share)
        chance_of_gain = (1 + difference / discordant_share) / 2  # on a discordant problem
        insignificant_gains = _most_insignificant_gains(discordant_counts, one_sided_level)
        # bdtrc(k, n, p) is the binomial chance of more than k successes.
        power_by_count = special.bdtrc(insignificant_gains, discordant_counts, chance_of_gain)
        return power_by_count @ chances

    return optimize.brentq(lambda difference: power(difference) - POWER, 1e-9, 1, xtol=1e-4)


def _likely_binomial_counts(trials: int, probability: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the positive counts within six standard deviations of the mean, and their chances."""
    mean = trials * probability
    # The extra 1 keeps the range from being empty when the mean is close to zero.
    half_width = 6 * math.sqrt(mean * (1 - probability)) + 1
    fewest = max(1, int(mean - half_width))
    most = min(trials, int(mean + half_width))
    cumulative_chances = special.bdtr(np.arange(fewest - 1, most + 1), trials, probability)
    return np.arange(fewest, most + 1), np.diff(cumulative_chances)


def _most_insignificant_gains(discordant_counts: np.ndarray, level: float) -> np.ndarray:
    """Return, for each count of discordant problems, the most gains that are not significant.

    A problem is discordant if only one of two runs got it right. It is a gain if that run is the
    condition, and not the control. The test is the one-sided sign test. The search starts just
    above the normal approximation of the answer, and steps down.
    """
    z_score = special.ndtri(level)
    approximation = discordant_counts / 2 - z_score * np.sqrt(discordant_counts) / 2
    gains = np.minimum(approximation.astype(int) + 1, discordant_counts)
    while True:
        p_values = special.bdtrc(gains - 1, discordant_counts, 0.5)  # P(at least `gains` heads)
        is_significant = (gains > 0) & (p_values <= level)
        if not is_significant.any():
            return gains
        gains = np.where(is_significant, gains - 1, gains)


def detectable(differences: Differences, tests: float) -> float | None:
    """Return the minimum detectable effect for runs that differ as often and as much as these.

    That is the true mean difference which our test would find with probability `POWER`. `tests` is
    the number of tests that share the error rate. Return None if the problems are too few for
    McNemar's test to detect any effect.

    Yes-no differences get the figure for McNemar's test. Others get the larger of two figures, to
    be safe: McNemar's, scaled to their typical size, and that of Gaffke's test, which is a
    bootstrap for bounded values. That figure is capped at the largest possible difference, which is
    also the result if Gaffke's test can detect none.
    """
    # A run that could stop early may spend only its `alpha_share` of the error rate. With half of
    # it, the test is treated as one of twice as many.
    effective_tests = tests / differences.alpha_share
    problems = len(differences.values)
    sizes = abs(differences.values)
    # This is the size-weighted mean size, which is 1 if every difference is -1, 0 or 1.
    typical_size = float(sizes @ sizes / sizes.sum()) if sizes.any() else 1.0
    # This is the share of problems on which the runs differ, if each does by the typical size.
    discordance = min(1.0, float(sizes.mean()) / typical_size)
    # The discordance is itself an estimate, so it is raised by its standard error.
    standard_error = math.sqrt(discordance * (1 - discordance) / problems)
    discordance = min(1.0, discordance + standard_error)
    # Rounding up to three places lets `smallest_difference` reuse its cached results.
    rounded_discordance = math.ceil(discordance * 1000) / 1000
    mcnemar_effect = smallest_difference(problems, effective_tests, rounded_discordance)
    if mcnemar_effect is None or differences.is_yes_no:
        return mcnemar_effect

    max_difference = max(differences.largest_gain, differences.largest_loss)
    one_sided_level = ALPHA / effective_tests / 2
    gaffke_effect = _detectable_by_gaffke(differences.values, max_difference, one_sided_level)
    if gaffke_effect is None:
        return float(max_difference)
    return min(max_difference, max(typical_size * mcnemar_effect, gaffke_effect))


def _detectable_by_gaffke(values: np.ndarray, upper_bound: float, level: float) -> float | None:
    """Return the true mean that Gaffke's one-sided test finds with probability `POWER`.

    We shift the values' own noise until its mean is just significant at `level`, and add an
    allowance for sampling error. Return None if not even a mean of `upper_bound` is significant.
    """
    problems = len(values)
    # A larger true effect tends to bring more spread than was observed. So the spread is raised by
    # two standard errors, each of which is 1 / sqrt(2n) of a standard deviation.
    inflation = 1 + 2 / math.sqrt(2 * problems)
    noise = (values - values.mean()) * inflation

    def p_minus_level(observed_mean: float) -> float:
        """Return the p-value minus `level`, for differences with this mean and the same noise.

        `level` is the test's significance level, and `noise` has each problem's deviation from the
        mean. The root of this function is the least mean that is significant.
        """
        # The test asks whether the mean loss could be zero or more, so the differences are negated.
        # Gaffke's method adds one imagined problem with the largest possible loss.
        losses = np.append(-observed_mean - noise, upper_bound)
        return weighted_sum_tail(losses) - level

    if p_minus_level(upper_bound) > 0:
        return None
    least_significant_mean = optimize.brentq(p_minus_level, 0, upper_bound, xtol=1e-4)
    allowance_for_bad_luck = special.ndtri(POWER) * noise.std(ddof=1) / math.sqrt(problems)
    return float(least_significant_mean + allowance_for_bad_luck)


def problems_needed(differences: Differences, tests: int, margin: float) -> int | None:
    """Return roughly how many problems in all would give a verdict, if the effect is as observed.

    The verdict may be a difference or `within margin` (equivalence), whichever needs fewer. `tests`
    is the number of tests that share the error rate. Return None if neither verdict can come, as
    when both runs' counts are zero throughout, and so the margin is zero too.
    """
    values = differences.values
    level = ALPHA / tests / 2
    # As in the textbook's sample size, the noise is (z of the level + z of the power) * deviation.
    z_scores = -special.ndtri([level, 1 - POWER])
    noise = z_scores.sum() * values.std()
    observed_effect = abs(values.mean())
    absolute_margin = margin * differences.margin_unit
    # Gaffke's test adds one worst-case problem, which widens the interval by about this over n.
    gaffke_correction = -math.log(level) * differences.max_difference

    sizes_for_verdict = []
    if observed_effect > 0:  # A difference could be shown.
        # Yes-no differences get McNemar's test, whose continuity correction is 1.
        correction = 1 if differences.is_yes_no else gaffke_correction
        # Even if all went one way, a sign test needs -log2(level) problems that differ.
        for_sign_test = -math.log2(level) * len(values) / np.count_nonzero(values)
        sizes_for_verdict.append(
            max(sample_size(observed_effect, noise, correction), for_sign_test)
        )
    if observed_effect < absolute_margin:  # Equivalence could be shown.
        distance = absolute_margin - observed_effect
        sizes_for_verdict.append(sample_size(distance, noise, gaffke_correction))
    if not sizes_for_verdict:
        return None
    # It takes at least one more problem than now. An unbounded measure, such as tokens, also needs
    # enough problems to meet its rare huge values, the run-ons.
    needed = max(min(sizes_for_verdict), len(values) + 1, differences.problems_to_see_run_ons)
    return round_up_to_two_digits(needed)


def sample_size(distance: float, noise: float, correction: float) -> float:
    """Return the number of problems, n, at which an interval's half-width equals `distance`.

    The half-width is noise / sqrt(n) + correction / n, so this solves a quadratic in sqrt(n).
    `noise` is a z-score times the standard deviation. `correction` allows for a test that is more
    cautious than the normal approximation.
    """
    root_of_size = (noise + math.sqrt(noise**2 + 4 * correction * distance)) / (2 * distance)
    return root_of_size**2


def round_up_to_two_digits(number: float) -> int:
    """Round up to a whole number with at most two significant digits: 1,234 becomes 1,300."""
    step = 10 ** max(0, math.floor(math.log10(number)) - 1)
    return math.ceil(number / step) * step
