"""The group sequential design behind `run --until-decided`, which says when to stop asking.

A study is looked at only at sizes that are fixed beforehand, and each look spends its own share of
the error rate. So any test or interval holds at whichever look it stopped, and for whatever reason.
docs/statistics.md explains the rule, and gives its simulations.
"""

import math
from collections.abc import Mapping
from typing import Protocol

from cotstudy.stats.bounds import ALPHA
from cotstudy.stats.paired import Differences

BLOCK = 32  # A local engine needs about this many problems to fill its batches.
EARLY_SHARE = 0.2  # All looks but the last divide this share of the error rate between them.

Sizes = Mapping[str, int]  # how many problems each condition has been asked
Pair = tuple[str, str]  # a condition, and the one that it is tested against


class Evidence(Protocol):
    """What one model's replies show so far."""

    control: str
    margin: float

    def is_decided(self, condition: str) -> bool:
        """Tell whether the condition's test against the control has a verdict that can stand."""

    def by_cost(self) -> list[str]:
        """Return the conditions that could be named as the cheapest, the cheapest first."""

    def lead(self, condition: str, rival: str) -> Differences | None:
        """Return the condition's values minus the rival's, or None if they share no problem."""


def looks(total: int) -> list[int]:
    """Return the numbers of problems at which a study is tested, of which `total` is the last.

    Each such test is called a look. Every look uses up some of the error rate, so the steps between
    them grow. A step is a fifth of the size so far, rounded up to a multiple of `BLOCK`: 32, 64,
    96, 128, 160, 192, 256, 320 and so on. No early look is made with fewer than `BLOCK` problems
    left.
    """
    early_looks = []
    size = BLOCK
    while size + BLOCK <= total:
        early_looks.append(size)
        size += BLOCK * math.ceil(size / (5 * BLOCK))
    return [*early_looks, total]


def alpha_share(size: int, total: int) -> float:
    """Return the fraction of the error rate for the test after `size` of `total` problems.

    A sequential study is tested at several sizes, called looks. The early ones divide `EARLY_SHARE`
    equally, and the last has the rest.
    """
    early_look_count = len(looks(total)) - 1
    if size < total:
        return EARLY_SHARE / early_look_count
    return 1 - EARLY_SHARE if early_look_count else 1.0


def next_sizes(sizes: Sizes, total: int, evidence: Evidence) -> dict[str, int]:
    """Return the number of problems that each condition must reach for its next interim test.

    `sizes` has how many of the `total` problems each condition has been asked. A condition that
    needs no more is left out, so an empty dict means that all may stop. The tests against the
    control come first, and then those that would name the cheapest condition.
    """
    open_pairs = _undecided_against_control(sizes, total, evidence)
    if not open_pairs:
        open_pairs = _undecided_for_cheapest(sizes, total, evidence)
    targets: dict[str, int] = {}
    for pair in open_pairs:
        # `looks` has the sizes at which a test may be made. Take the first that the pair lacks.
        next_look = next(look for look in looks(total) if look > _shared_size(sizes, pair))
        for condition in pair:
            if sizes[condition] < next_look:
                targets[condition] = max(next_look, targets.get(condition, 0))
    return targets


def _undecided_against_control(sizes: Sizes, total: int, evidence: Evidence) -> list[Pair]:
    """Return each (condition, control) pair that needs more problems to reach a verdict.

    `sizes` has how many of the `total` problems each condition has been asked. A pair that has been
    asked them all is left out.
    """
    pairs = []
    for condition in sizes:
        if condition == evidence.control:
            continue
        pair = (condition, evidence.control)
        shared_size = _shared_size(sizes, pair)
        if shared_size >= total:
            continue
        if shared_size == 0 or not evidence.is_decided(condition):
            pairs.append(pair)
    return pairs


def _undecided_for_cheapest(sizes: Sizes, total: int, evidence: Evidence) -> list[Pair]:
    """Return the pairs that need more problems before a condition can be named as the cheapest.

    We take the cheapest condition that costs less than the control and so far seems within the
    margin of every rival. It is paired with each rival against which that is not yet significant.
    Otherwise a rival that stopped early would leave too few shared problems to show it.

    If one of those pairs has used up all `total` problems, the condition can never be named, and
    the next cheapest is tried.
    """
    ranking = evidence.by_cost()
    margin = evidence.margin
    for condition in ranking:
        if condition == evidence.control:
            break
        # A lead is the condition's values minus a rival's, or None if they share no problem.
        leads = {rival: evidence.lead(condition, rival) for rival in ranking if rival != condition}
        seems_as_good = all(lead and lead.values.mean() > -margin for lead in leads.values())
        if not seems_as_good:
            continue
        pairs = [
            (condition, rival)
            for rival, lead in leads.items()
            if lead and lead.non_inferiority_p(margin) >= ALPHA
        ]
        all_have_problems_left = all(_shared_size(sizes, pair) < total for pair in pairs)
        if all_have_problems_left:
            return pairs
    return []


def _shared_size(sizes: Sizes, pair: Pair) -> int:
    """Return how many problems both conditions have been asked. All are asked in one order."""
    return min(sizes[condition] for condition in pair)
