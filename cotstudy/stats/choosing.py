"""Chooses one of several settings, and bounds what that choice may lose against the true best.

A *candidate* is anything that has a score on each problem, such as a run. A candidate's *loss* is
the true best score minus its own true score. Its *lead* over a rival is its score minus the rival's
on each problem, which is negative where it trails.
"""

import math
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from scipy import special

from cotstudy.stats.bounds import ALPHA
from cotstudy.stats.paired import Differences
from cotstudy.stats.power import POWER, round_up_to_two_digits, sample_size

Candidate = TypeVar("Candidate", bound=Hashable)
SCORE_DIGITS = 9  # Scores are rounded, so that floating-point noise cannot break a tie.


def highest_scoring(
    scores: Mapping[Candidate, float], among: Sequence[Candidate] | None = None
) -> Candidate:
    """Return the candidate with the highest score, and the first one if several tie.

    If `among` is given, only those candidates compete, and its order breaks a tie.
    """
    candidates = list(scores) if among is None else among
    return max(candidates, key=lambda candidate: round(scores[candidate], SCORE_DIGITS))


@dataclass(frozen=True)
class Contest(Generic[Candidate]):
    """Two or more candidates that were scored on the same problems."""

    scores: Mapping[Candidate, float]  # the observed mean scores, the cheapest candidate first
    differences: Callable[[Candidate, Candidate], Differences]  # the first minus the second
    margin: float  # the smallest loss that matters

    @property
    def highest_scoring(self) -> Candidate:
        """The candidate with the highest observed score, and the cheapest one if several tie."""
        return highest_scoring(self.scores)

    def shortfall(self, candidate: Candidate) -> float:
        """Return how far a candidate's observed score is below the highest."""
        return round(self.scores[self.highest_scoring] - self.scores[candidate], SCORE_DIGITS)

    def choose(self, eligible: Collection[Candidate] | None = None) -> Candidate:
        """Return the cheapest candidate whose score is close enough to the best.

        A candidate is close enough if it trails the highest score by at most half of the margin, or
        if a test shows that it is within the margin. If `eligible` is given, only those candidates
        are tried. If none is close enough, return the one with the highest score.
        """
        for candidate in self.scores:  # They come cheapest first.
            if eligible is not None and candidate not in eligible:
                continue
            trails_by_little = self.shortfall(candidate) <= self.margin / 2
            if trails_by_little or self.is_shown_within_margin(candidate):
                return candidate
        return self.highest_scoring

    def is_shown_within_margin(self, candidate: Candidate) -> bool:
        """Tell whether tests show that a candidate trails no rival by as much as the margin."""
        if self.shortfall(candidate) >= self.margin:
            return False
        return all(lead.non_inferiority_p(self.margin) < ALPHA for lead in self._leads(candidate))

    def worst_loss(self, candidate: Candidate) -> float:
        """Return an upper 95% bound on a candidate's loss, however the candidate was picked."""
        return worst_loss(self._leads(candidate))

    def problems_to_settle(self, candidate: Candidate) -> int | None:
        """Return roughly how many problems in all would show a candidate to be within the margin.

        That assumes that the observed differences are the true ones. Return None if the candidate
        trails a rival by the margin or more, since then no number would do.
        """
        leads = self._leads(candidate)
        float_tolerance = 10**-SCORE_DIGITS
        if any(lead.values.mean() <= -self.margin + float_tolerance for lead in leads):
            return None
        return max(_problems_to_rule_out_loss(lead, self.margin) for lead in leads)

    def _leads(self, candidate: Candidate) -> list[Differences]:
        """Return, for each rival, the candidate's score minus the rival's on every problem.

        The candidate may have been picked after seeing the scores. So the tests of these
        differences get a Bonferroni correction for the number of candidates.
        """
        rivals = [rival for rival in self.scores if rival != candidate]
        return [
            with_shared_error_rate(
                self.differences(candidate, rival), candidate_count=len(self.scores)
            )
            for rival in rivals
        ]


def with_shared_error_rate(differences: Differences, candidate_count: int) -> Differences:
    """Return the same differences, with a Bonferroni correction for the number of candidates.

    The lower end of their confidence interval then has the error rate `ALPHA / candidate_count`, or
    less if part of `ALPHA` was already spent on stopping early. So the lower ends of all the
    candidates hold together, and we may pick any candidate after seeing the data.
    """
    # A test's error rate is `ALPHA` times its `alpha_share`. An interval spends only half of that
    # on its lower end, hence the 2.
    alpha_share = differences.alpha_share * 2 / candidate_count
    return Differences(differences.values, differences.max_difference, alpha_share)


def worst_loss(leads: list[Differences]) -> float:
    """Return how far a candidate may be behind its strongest rival, or 0 if it beats them all.

    For each rival, `leads` has the candidate's score minus that rival's on each problem. The loss
    to a rival is how far the confidence interval of that lead reaches below zero.
    """
    loss = 0.0
    # An interval is slow to compute. So we start with the strongest rival, and skip each rival for
    # which one quick test rules out a loss larger than the worst so far.
    for lead in sorted(leads, key=lambda lead: lead.values.mean()):
        could_be_worse = lead.non_inferiority_p(loss) >= ALPHA
        if could_be_worse:
            loss = max(loss, -lead.summary().low)
    return loss


def _problems_to_rule_out_loss(lead: Differences, margin: float) -> int:
    """Return the sample size for a test that a candidate trails a rival by less than the margin.

    `lead` has the candidate's score minus the rival's on each problem so far. Its mean must be
    above `-margin`, and is taken as the true one. At the returned size, the test succeeds with
    probability `POWER`.
    """
    values = lead.values
    level = ALPHA * lead.alpha_share / 2  # the error rate that the one-sided test may spend
    # Two runs that have agreed on a few problems will not agree on all, so one imagined problem on
    # which they differ is added to the spread.
    deviation = np.append(values, lead.max_difference).std()
    # As in the textbook's sample size, the noise is (z of the level + z of the power) * deviation.
    z_scores = -special.ndtri([level, 1 - POWER])
    noise = z_scores.sum() * deviation
    # Our test for bounded scores (Gaffke's) is more cautious than the textbook's. With n problems,
    # its interval is wider by about `gaffke_correction / n`.
    gaffke_correction = -math.log(level) * lead.max_difference
    distance_to_margin = margin + values.mean()
    needed = sample_size(distance_to_margin, noise, gaffke_correction)
    # The test has not succeeded yet, so it takes at least one more problem than there are now.
    return round_up_to_two_digits(max(needed, len(values) + 1))
