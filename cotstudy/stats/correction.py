"""Corrects a paired difference for the errors of the measure that gave it, from a few labels.

A judge may favour one run, for example because its replies are longer. The user's labels of a
random part of the replies show by how much, and that bias is taken off the judge's difference on
all problems. This is prediction-powered inference (Angelopoulos et al. 2023). Its usual interval
needs many labels, so ours is made of two of Gaffke's bounds (see `bounds.py`).
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cotstudy.stats.bounds import ALPHA
from cotstudy.stats.paired import Differences, Outcome, Paired

# Labels are taken not to be a random part only on strong evidence, since they are then not used.
NOT_RANDOM_P = 0.001
# Weaker evidence of a bias is enough where it would explain most of a finding. This is two-sided.
SUGGESTED_BIAS_P = 0.2

ByProblem = Mapping[str, float]  # a number for each problem's id


@dataclass(frozen=True)
class CorrectedDifference:
    """A condition's mean minus its control's, by the measure alone and as labels correct it."""

    uncorrected: float
    is_uncorrected_significant: bool
    difference: float
    low: float  # `low` and `high` are the ends of the corrected difference's confidence interval.
    high: float
    bias_p: float  # the p-value of "the measure's errors favour neither run", times the test count
    labelled_problems: int
    problems: int

    @property
    def is_bias_shown(self) -> bool:
        """Whether the measure's errors favour one of the two runs significantly."""
        return self.bias_p < ALPHA

    def outcome(self, margin: float) -> Outcome:
        """Return what the interval of a difference shows, once the user's labels have corrected it.

        An interval that excludes zero gives "higher" or "lower", even if it is also within the
        margin.
        """
        if self.low > 0:
            return "higher"
        if self.high < 0:
            return "lower"
        return "within margin" if max(-self.low, self.high) < margin else "undecided"

    def contradicts_measure(self, margin: float) -> bool:
        """Tell whether the user's own labels of some replies discredit a measure's verdict.

        The measure, such as a judge, found the difference `uncorrected` between two runs. The
        labels correct that to `difference`. As a rule, the verdict is discredited if the labels
        show a significant bias towards one run.

        There are two exceptions, both for a difference that the measure found significant. First,
        weaker evidence of bias is enough if the correction removes at least half of the difference,
        and the corrected interval does not confirm the difference. Second, a difference of `margin`
        or more stands despite any bias, if the correction confirms it or leaves it at least as
        large.
        """
        if not self.is_uncorrected_significant:
            return self.is_bias_shown
        remaining_share = self.difference / self.uncorrected  # It is negative if the sign changes.
        is_confirmed = self.low > 0 if self.uncorrected > 0 else self.high < 0
        if remaining_share <= 0.5 and not is_confirmed:
            # The correction removes half or more of the finding, so weaker evidence is enough.
            return self.bias_p < SUGGESTED_BIAS_P
        is_understated = remaining_share >= 1
        if abs(self.uncorrected) >= margin and (is_confirmed or is_understated):
            return False  # The finding is large enough to matter, and it stands despite any bias.
        return self.is_bias_shown


def corrected_difference(
    differences: ByProblem,
    condition_errors: ByProblem,
    control_errors: ByProblem,
    alpha_share: float = 1,
    test_count: int = 1,
) -> CorrectedDifference:
    """Estimate the difference that two runs would show if the user labelled all their replies.

    A measure, such as a judge, graded every reply, and the user labelled a few. `differences` has
    the measure's value in the condition minus that in the control, on every problem. Each run's
    errors are the user's label minus the measure's value, on that run's labelled problems. The
    estimate is the mean difference, plus the condition's mean error, minus the control's.

    The interval spends `alpha_share` of the error rate `ALPHA`, divided among `test_count` tests.
    """
    alpha_share /= test_count
    labelled_ids = sorted(condition_errors.keys() | control_errors.keys())
    labelled_share = len(labelled_ids) / len(differences)
    # A run's errors are scaled up to make up for problems that are labelled only in the other run.
    condition_weight = len(labelled_ids) / len(condition_errors)
    control_weight = len(labelled_ids) / len(control_errors)
    corrections = [
        condition_weight * condition_errors.get(problem_id, 0)
        - control_weight * control_errors.get(problem_id, 0)
        for problem_id in labelled_ids
    ]

    # The estimate is a sum of two independent parts. The labelled problems give their share of the
    # mean difference, and the whole correction.
    labelled_differences = np.array([differences[problem_id] for problem_id in labelled_ids])
    labelled_terms = labelled_share * labelled_differences + corrections
    # The interval needs a bound on the terms. The extreme is a problem whose difference is -1 by
    # the measure and +1 by the labels. A mean over repeats can exceed even that a little.
    extreme_term = condition_weight + control_weight - labelled_share
    largest_term = max(extreme_term, *abs(labelled_terms))
    weighted_parts = [(1.0, Differences(labelled_terms, largest_term, alpha_share).summary())]
    # The unlabelled problems give the rest of the mean difference.
    if unlabelled_ids := sorted(differences.keys() - set(labelled_ids)):
        unlabelled_differences = [differences[problem_id] for problem_id in unlabelled_ids]
        unlabelled = Differences(unlabelled_differences, alpha_share=alpha_share)
        weighted_parts.append((1 - labelled_share, unlabelled.summary()))
    mean, low, high = _sum_with_interval(weighted_parts)

    uncorrected = Differences(list(differences.values()), alpha_share=alpha_share)
    return CorrectedDifference(
        uncorrected=float(uncorrected.values.mean()),
        is_uncorrected_significant=uncorrected.p < ALPHA,
        difference=_within_scale(mean),
        low=_within_scale(low),
        high=_within_scale(high),
        bias_p=min(1, test_count * _bias_p(corrections)),
        labelled_problems=len(labelled_ids),
        problems=len(differences),
    )


def _sum_with_interval(parts: list[tuple[float, Paired]]) -> tuple[float, float, float]:
    """Return the weighted sum of independent mean differences, and its interval's two ends.

    Each part is a weight, and a mean difference with its confidence interval. As with standard
    errors, the distances from the means to each end of their intervals add as squares.
    """
    mean = sum(weight * part.difference for weight, part in parts)
    below = math.hypot(*(weight * (part.difference - part.low) for weight, part in parts))
    above = math.hypot(*(weight * (part.high - part.difference) for weight, part in parts))
    return mean, mean - below, mean + above


def _within_scale(difference: float) -> float:
    """Clip a difference of shares to the range -1 to 1, and round off floating-point error."""
    return round(float(np.clip(difference, -1, 1)), 12) + 0.0  # Adding zero turns -0.0 into 0.0.


def _bias_p(corrections: list[float]) -> float:
    """Return the two-sided p-value of "the measure's errors favour neither of the two runs".

    `corrections` has a number for each problem that the user labelled: the measure's error in one
    run minus its error in the other. We test whether their mean is zero. Usually each is -1, 0 or
    1, and this is then McNemar's test.
    """
    largest_correction = max(map(abs, corrections))  # The test needs a bound on the values.
    return Differences(corrections, largest_correction).p if largest_correction else 1.0


def looks_hand_picked(values: ByProblem, labelled_ids: set[str]) -> bool:
    """Tell whether a measure's values differ on the labelled problems by far more than chance.

    They do if, for example, the user labelled only the replies that the judge failed.
    """
    labelled_values = [values[problem_id] for problem_id in values.keys() & labelled_ids]
    other_values = [values[problem_id] for problem_id in values.keys() - labelled_ids]
    if not (labelled_values and other_values):
        return False
    from scipy.stats import mannwhitneyu  # This is slow to import.

    test = mannwhitneyu(np.array(labelled_values, float), np.array(other_values, float))
    return bool(test.pvalue < NOT_RANDOM_P)
