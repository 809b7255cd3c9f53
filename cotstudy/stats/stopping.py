"""When to stop asking. docs/statistics.md explains the rule, and gives its simulations.

A study is looked at only at sizes that are fixed beforehand, and each look has its own share of the
error rate. So any test or interval holds at whichever look it stopped, and for whatever reason.
"""

import math
from collections.abc import Mapping
from itertools import takewhile
from typing import Protocol

from cotstudy.stats.bounds import ALPHA
from cotstudy.stats.paired import Differences

BLOCK = 32  # problems. A local engine needs about so many to fill its batches.
EARLY_SHARE = 0.2  # of the error rate, for all looks but the last

Sizes = Mapping[str, int]  # how many problems each condition has been asked
Pair = tuple[str, str]


class Evidence(Protocol):
    """What one model's replies show so far."""

    control: str
    margin: float

    def is_decided(self, condition: str) -> bool:
        """Its test against the control."""

    def by_cost(self) -> list[str]:
        """The conditions that could be named as the cheapest, the cheapest first."""

    def lead(self, condition: str, rival: str) -> Differences | None: ...


def looks(total: int) -> list[int]:
    """The blocks grow, since each look thins the share of the others."""
    sizes, size = [], BLOCK
    while size + BLOCK <= total:
        sizes.append(size)
        size += BLOCK * math.ceil(size / (5 * BLOCK))
    return [*sizes, total]


def alpha_share(size: int, total: int) -> float:
    """Of the error rate, for the look at `size` problems."""
    early = len(looks(total)) - 1
    if size < total:
        return EARLY_SHARE / early
    return 1 - EARLY_SHARE if early else 1.0


def next_sizes(sizes: Sizes, total: int, evidence: Evidence) -> dict[str, int]:
    """For the conditions that go on. Empty when all may stop."""
    wanted: dict[str, int] = {}
    for pair in _open_tests(sizes, total, evidence) or _open_answer(sizes, total, evidence):
        size = next(look for look in looks(total) if look > _shared(sizes, pair))
        wanted |= {name: max(size, wanted.get(name, 0)) for name in pair if sizes[name] < size}
    return wanted


def _open_tests(sizes: Sizes, total: int, evidence: Evidence) -> list[Pair]:
    pairs = [(name, evidence.control) for name in sizes if name != evidence.control]
    return [
        pair
        for pair in pairs
        if _shared(sizes, pair) < total
        if not (_shared(sizes, pair) and evidence.is_decided(pair[0]))
    ]


def _open_answer(sizes: Sizes, total: int, evidence: Evidence) -> list[Pair]:
    """The cheapest condition that seems as good as any, with each rival that it has yet to match.

    Without this, a rival that stopped early would leave too few shared problems to name it.
    """
    ranked, margin = evidence.by_cost(), evidence.margin
    for name in takewhile(lambda name: name != evidence.control, ranked):
        leads = {(name, rival): evidence.lead(name, rival) for rival in ranked if rival != name}
        if all(lead and lead.values.mean() > -margin for lead in leads.values()):
            pairs = [pair for pair, lead in leads.items() if lead and lead.floor_p(margin) >= ALPHA]
            if all(_shared(sizes, pair) < total for pair in pairs):
                return pairs
    return []


def _shared(sizes: Sizes, pair: Pair) -> int:
    return min(sizes[name] for name in pair)
