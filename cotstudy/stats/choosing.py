"""Chooses one of several settings, and bounds what that choice may lose against the true best.

A *candidate* is anything that has a score on each problem, such as a run. A candidate's *loss* is
the true best score minus its own true score.
"""

import math
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from scipy import special

from cotstudy.stats.bounds import ALPHA
from cotstudy.stats.paired import Differences
from cotstudy.stats.power import POWER, round_up_to_two_digits, sample_size

Candidate = TypeVar("Candidate", bound=Hashable)
SCORE_DIGITS = 9  # Scores are rounded, so that floating-point noise cannot break a tie.


@dataclass(frozen=True)
class Contest(Generic[Candidate]):
    """Two or more candidates that were scored on the same problems."""

    scores: Mapping[Candidate, float]  # the observed mean scores, the cheapest candidate first
    differences: Callable[[Candidate, Candidate], Differences]  # the first minus the second
    margin: float  # the smallest loss that matters

    @property
    def highest(self) -> Candidate:
        """The candidate with the highest observed score, and the cheapest one if several tie."""
        return max(self.scores, key=lambda candidate: round(self.scores[candidate], SCORE_DIGITS))

    def shortfall(self, candidate: Candidate) -> float:
        """Return how far a candidate's observed score is below the highest."""
        return round(self.scores[self.highest] - self.scores[candidate], SCORE_DIGITS)

    def choose(self, eligible: Collection[Candidate] | None = None) -> Candidate:
        """Return the cheapest candidate that is shown, or is likely, to be within the margin.

        It counts as likely if it trails the highest score by at most half of the margin. Only the
        `eligible` candidates, by default all, may be preferred to the one with the highest score.
        """
        for candidate in self.scores:
            if eligible is not None and candidate not in eligible:
                continue
            if self.shortfall(candidate) <= self.margin / 2 or self.is_shown(candidate):
                return candidate
        return self.highest

    def is_shown(self, candidate: Candidate) -> bool:
        """Tell whether the data rule out that a candidate loses as much as the margin."""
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
        if any(lead.values.mean() <= -self.margin + 10**-SCORE_DIGITS for lead in leads):
            return None
        return max(_problems_to_rule_out_loss(lead, self.margin) for lead in leads)

    def _leads(self, candidate: Candidate) -> list[Differences]:
        """Return a candidate's differences from each rival, with the error rate shared out."""
        rivals = [rival for rival in self.scores if rival != candidate]
        return [
            with_shared_error_rate(self.differences(candidate, rival), len(self.scores))
            for rival in rivals
        ]


def with_shared_error_rate(differences: Differences, candidate_count: int) -> Differences:
    """Return the differences with an interval whose lower end is wrong in `ALPHA / count` of cases.

    This is Bonferroni's correction for picking a candidate after seeing the data. One candidate is
    truly the best. If the lower ends of all the others' differences from it hold, then so does the
    bound on the loss of whichever is picked.
    """
    # An interval spends only half of its error rate on its lower end, hence the 2.
    alpha_share = differences.alpha_share * 2 / candidate_count
    return Differences(differences.values, differences.max_difference, alpha_share)


def worst_loss(leads: list[Differences]) -> float:
    """Return the largest loss that any interval allows, or 0 if all of them show a gain.

    `leads` has one candidate's score minus a rival's on each problem, for each rival.
    """
    loss = 0.0
    for lead in sorted(leads, key=lambda lead: lead.values.mean()):
        # An interval takes many tests to find, so one test first checks that it could matter.
        if lead.non_inferiority_p(loss) >= ALPHA:
            loss = max(loss, -lead.summary().low)
    return loss


def _problems_to_rule_out_loss(lead: Differences, margin: float) -> int:
    """Return the problems at which a loss of the margin is ruled out with probability `POWER`.

    `lead` is a candidate's score minus one rival's, and its mean must be above minus the margin.
    """
    values = lead.values
    level = ALPHA * lead.alpha_share / 2
    # Two runs that have agreed on a few problems will not agree on all, so one imagined problem on
    # which they differ is added to the spread.
    deviation = np.append(values, lead.max_difference).std()
    noise = -special.ndtri([level, 1 - POWER]).sum() * deviation
    # Gaffke's test adds one worst-case problem, which widens the interval by about this over n.
    gaffke_correction = -math.log(level) * lead.max_difference
    needed = sample_size(margin + values.mean(), noise, gaffke_correction)
    return round_up_to_two_digits(max(needed, len(values) + 1))
