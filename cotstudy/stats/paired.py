"""Paired tests of two runs on the same problems, and Holm's adjustment for a family of them.

Differences of yes-no values get McNemar's exact test. All others, such as those of means over
repeats, get Gaffke's test (see `bounds.py`).
A test and its interval share one tail probability, so they cannot disagree.

`alpha_share` is the fraction of the 5% error rate, `ALPHA`, that a test may spend. It is under 1
if, for example, a run could stop early. Intervals are then wider, and p-values are divided by it,
so that they can always be compared with `ALPHA`.
"""

import gc
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from cotstudy.stats.bounds import (
    ALPHA,
    RUN_ON_FACTOR,
    Tail,
    gaffke_tail,
    sample_size_to_see_run_ons,
    upper_confidence_limit,
)

# These are the nodes and weights of a quadrature, for averaging over a distribution's quantiles.
# They go far into its tails, because a sequential study's early tests are at levels near 0.01%.
_Z_SCORES = np.linspace(-6, 6, 256)
QUANTILES = special.ndtr(_Z_SCORES)
GRID_WEIGHTS = special.softmax(-(_Z_SCORES**2) / 2)

Candidate = TypeVar("Candidate")
Outcome = Literal["higher", "lower", "within margin", "undecided"]


@dataclass(frozen=True)
class Paired:
    """The result of one paired test, before any adjustment for its family."""

    problems: int
    only_control: int  # the number of problems on which the control is higher
    only_condition: int  # the number of problems on which the condition is higher
    difference: float  # the mean of the condition minus the control
    low: float  # `low` and `high` are the ends of the difference's confidence interval.
    high: float
    p: float


class Differences:
    """The differences between two runs, one for each problem, and the tests of their mean."""

    margin_unit = 1.0  # A margin is a share of this: 1, or an amount's mean in the control.
    problems_to_see_run_ons = 0  # On fewer problems, an amount's test allows for an unseen run-on.

    def __init__(
        self, values: ArrayLike, max_difference: float = 1, alpha_share: float = 1
    ) -> None:
        """Take one difference for each problem: the condition's value minus the control's.

        `max_difference` is the largest absolute difference that the measure's scale allows.
        `alpha_share` is the fraction of the error rate `ALPHA` that these tests may spend, which is
        under 1 for a run that could stop early.
        """
        self.values = np.asarray(values, dtype=float)
        self.alpha_share = alpha_share
        self.max_difference = max_difference
        # A subclass may widen the bound in each direction separately.
        self.largest_gain = max_difference
        self.largest_loss = max_difference
        self.is_yes_no = max_difference == 1 and bool(np.isin(self.values, (-1, 0, 1)).all())

    @cached_property
    def _p_if_gain_is(self) -> Tail:
        """The one-sided test of "the true mean is a gain of at least this much"."""
        return self._tail(self.values, self.largest_gain)

    @cached_property
    def _p_if_loss_is(self) -> Tail:
        """The one-sided test of "the true mean is a loss of at least this much"."""
        return self._tail(-self.values, self.largest_loss)

    def _tail(self, values: np.ndarray, upper_bound: float) -> Tail:
        """Return Gaffke's one-sided test of the values' mean, from their counts if yes-no."""
        return _yes_no_tail(values) if self.is_yes_no else gaffke_tail(values, upper_bound)

    def _two_sided_p(self, one_sided_p: float) -> float:
        """Double a one-sided p-value, and divide it by the share of `ALPHA` that it may spend."""
        return min(1.0, 2 * one_sided_p / self.alpha_share)

    @cached_property
    def p(self) -> float:
        """The two-sided p-value of "the runs do not differ", scaled for comparison with `ALPHA`."""
        if self.is_yes_no:
            return min(1.0, sign_test_p(self.values) / self.alpha_share)
        return self._two_sided_p(min(self._p_if_gain_is(0), self._p_if_loss_is(0)))

    def non_inferiority_p(self, margin: float) -> float:
        """Return the p-value for the claim that the condition is not worse by the margin or more.

        It is made two-sided, so it is under `ALPHA` when the confidence interval rules out such a
        loss. The margin is absolute for a bounded score: 0.05 is 5 points of accuracy. For an
        unbounded amount, such as tokens, `margin_unit` makes it a share of the control's mean.
        """
        return self._two_sided_p(self._p_if_loss_is(margin * self.margin_unit))

    def equivalence_p(self, margin: float) -> float:
        """Return a p-value that is under `ALPHA` if the whole interval is inside the margin.

        This is the two one-sided tests (TOST) procedure, with each test at half of `ALPHA`. The
        margin is absolute for a bounded score, such as accuracy. For an unbounded amount, such as
        tokens, `margin_unit` makes it a share of the control's mean.
        """
        loss_p = self.non_inferiority_p(margin)
        gain_p = self._two_sided_p(self._p_if_gain_is(margin * self.margin_unit))
        return max(loss_p, gain_p)

    def summary(self) -> Paired:
        """Return the mean difference, with its confidence interval and its p-value."""
        alpha = ALPHA * self.alpha_share  # the error rate that this interval may spend
        high = upper_confidence_limit(
            self._p_if_gain_is, -self.largest_loss, self.largest_gain, alpha
        )
        # The lower limit of the gain is the upper limit of the loss, negated.
        low = -upper_confidence_limit(
            self._p_if_loss_is, -self.largest_gain, self.largest_loss, alpha
        )
        return Paired(
            problems=len(self.values),
            only_control=int((self.values < 0).sum()),  # the problems on which the control is ahead
            only_condition=int((self.values > 0).sum()),
            difference=float(self.values.mean()),
            low=low,
            high=high,
            p=self.p,
        )


class AmountDifferences(Differences):
    """The paired differences in an amount, such as tokens or seconds, which has no upper bound."""

    def __init__(self, condition: ArrayLike, control: ArrayLike, alpha_share: float = 1) -> None:
        """Take the two runs' amounts, such as their tokens, on the same problems in the same order.

        The test (Gaffke's) needs a bound on the differences, and an amount has none. The largest
        difference seen stands in for it, or the control's mean if that is larger.

        A small sample may have missed a run-on: a rare reply that takes `RUN_ON_FACTOR` times the
        mean. Its bounds are then widened to the difference that a run-on in either run would make.
        """
        # The dtype is needed because a count may be given as True or False.
        differences = np.subtract(condition, control, dtype=float)
        magnitudes = np.abs(np.array([condition, control]))
        condition_mean, control_mean = magnitudes.mean(axis=1).tolist()
        self.margin_unit = abs(float(np.asarray(control).mean()))  # A margin is a share of this.
        max_difference = max(self.margin_unit, float(abs(differences).max()))
        super().__init__(differences, max_difference or 1, alpha_share)  # A bound cannot be 0.
        self.is_yes_no = False
        self.problems_to_see_run_ons = sample_size_to_see_run_ons(ALPHA * alpha_share)
        if len(differences) < self.problems_to_see_run_ons:
            self.largest_gain = max(
                self.max_difference, RUN_ON_FACTOR * condition_mean - control_mean
            )
            self.largest_loss = max(
                self.max_difference, RUN_ON_FACTOR * control_mean - condition_mean
            )


def subtract(condition: Mapping[str, float], control: Mapping[str, float]) -> dict[str, float]:
    """Return the condition's value minus the control's, for each problem id that both have."""
    return {
        problem_id: condition[problem_id] - control[problem_id]
        for problem_id in sorted(control)
        if problem_id in condition
    }


def outcomes(family: Sequence[Differences], margin: float) -> list[Outcome]:
    """Return the outcome of each test in a family.

    Holm's method adjusts the tests of a difference, and separately the tests of equivalence.
    A significant difference takes precedence, even if it is also within the margin.
    """
    difference_p_values = holm([differences.p for differences in family])
    equivalence_p_values = holm([differences.equivalence_p(margin) for differences in family])
    family_outcomes: list[Outcome] = []
    for differences, difference_p, equivalence_p in zip(
        family, difference_p_values, equivalence_p_values, strict=True
    ):
        if difference_p < ALPHA:
            family_outcomes.append("higher" if differences.values.mean() > 0 else "lower")
        elif equivalence_p < ALPHA:
            family_outcomes.append("within margin")
        else:
            family_outcomes.append("undecided")
    return family_outcomes


def near_the_best_p(differences_from_rivals: Iterable[Differences | None], margin: float) -> float:
    """Return the p-value for the claim that a candidate is within the margin of the best run.

    `differences_from_rivals` has the candidate minus each rival, or None where they share no
    problem. Any rival may be the true best, so the candidate must be non-inferior to all of them.
    That is an intersection-union test, whose p-value is the largest of its parts'. Return 1 in
    place of any p-value that is not significant.
    """
    largest_p = 0.0
    for differences in differences_from_rivals:
        p = 1 if differences is None else differences.non_inferiority_p(margin)
        largest_p = max(largest_p, p)
        if largest_p >= ALPHA:
            return 1  # The claim has failed, so the other rivals need not be tested.
    return largest_p


def near_the_best(p_values: Mapping[Candidate, float]) -> list[Candidate]:
    """Return the candidates that are shown to be within the margin of the best run.

    `p_values` has each candidate's two-sided p-value from `near_the_best_p`. Only being worse than
    a rival counts against it, so they are halved to be one-sided, and then adjusted by Holm's
    method.
    """
    adjusted = holm([p / 2 for p in p_values.values()])
    return [candidate for candidate, p in zip(p_values, adjusted, strict=True) if p < ALPHA]


def is_shown_lower(differences: Sequence[float], alpha_share: float = 1) -> bool:
    """Tell whether paired differences in an amount have a mean significantly below zero.

    An amount is an unbounded quantity, such as tokens. The test needs bounded values, so the
    differences are scaled to lie within -1 and 1, which changes no sign. The test's significance
    level is `ALPHA * alpha_share`.
    """
    if sum(differences) >= 0:
        return False
    scaled_differences = np.divide(differences, max(map(abs, differences)))
    return Differences(scaled_differences, alpha_share=alpha_share).p < ALPHA


def sign_test_p(differences: ArrayLike) -> float:
    """Return the two-sided p-value of the sign test, which is McNemar's exact test if yes-no."""
    signs = np.sign(differences)
    return _mcnemar_p(gains=int((signs > 0).sum()), losses=int((signs < 0).sum()))


@lru_cache(maxsize=4096)
def _mcnemar_p(gains: int, losses: int) -> float:
    """Return the two-sided p-value of McNemar's exact test, from the discordant pairs' counts."""
    from statsmodels.stats.contingency_tables import mcnemar  # This is slow to import.

    return float(mcnemar([[0, gains], [losses, 0]], exact=True).pvalue)


def holm(p_values: Sequence[float]) -> list[float]:
    """Return the p-values of a family of tests, adjusted by Holm's method."""
    from statsmodels.stats.multitest import multipletests  # This is slow to import.

    if len(p_values) < 2:
        return list(p_values)
    # `multipletests` calls gc.collect(), which is slow with a whole study's replies in memory.
    # So we collect the young generations ourselves, and freeze the rest, which gc then skips.
    gc.collect(1)
    gc.freeze()
    try:
        _, adjusted, *_ = multipletests(p_values, method="holm")
    finally:
        gc.unfreeze()
    return adjusted.tolist()


def _yes_no_tail(values: np.ndarray) -> Tail:
    """Return Gaffke's one-sided test for differences that are each -1, 0 or 1.

    The result maps a mean to the p-value of "the true mean is at least that". Gaffke's test is a
    Bayesian bootstrap with one imagined gain added. It asks how often the weighted mean reaches the
    given one.

    The weighted mean is d * (1 - 2 * l), where d is the share of problems that differ, and l is the
    losses' share of those. The two have independent beta distributions, so we integrate over d
    numerically. At a mean of zero, this is the one-sided form of McNemar's exact test.
    """
    gains = int((values == 1).sum())
    losses = int((values == -1).sum())
    ties = int((values == 0).sum())
    if not losses:
        # The weighted mean is then Beta(gains + 1, ties), where the 1 is the imagined gain. Its
        # chance of reaching `mean` equals the binomial chance of at most `gains` successes in
        # `gains + ties` trials, so the 1 drops out. bdtr(k, n, p) is that binomial chance.
        return lambda mean: float(special.bdtr(gains, gains + ties, max(mean, 0)))
    discordant_shares = _discordant_share_quantiles(gains + losses, ties)

    def tail(mean: float) -> float:
        """Return the chance that the weighted mean is `mean` or more."""
        # mean = discordant share * (1 - 2 * loss share), solved for the loss share. The discordant
        # share is that of the problems that are not ties, and the loss share is a share of those.
        highest_loss_shares = ((1 - mean / discordant_shares) / 2).clip(0, 1)
        # The loss share is Beta(losses, gains + 1), since Gaffke's test imagines one more gain.
        chances = special.betainc(losses, gains + 1, highest_loss_shares)
        return float((chances * GRID_WEIGHTS).sum())

    return tail


@lru_cache(maxsize=4096)
def _discordant_share_quantiles(discordant: int, ties: int) -> np.ndarray:
    """Return the `QUANTILES` of the share of problems on which two runs differ.

    That share has the distribution Beta(discordant + 1, ties), and is 1 if there are no ties. The
    `+ 1` is the one imagined gain that Gaffke's test, a Bayesian bootstrap, adds to the data.
    """
    return special.betaincinv(discordant + 1, ties, QUANTILES) if ties else np.ones(1)
