"""Finds a model that is cheaper by the token than another, and yet costs more for a problem."""

from itertools import combinations
from statistics import fmean
from typing import NamedTuple

from cotstudy.compare.recommendation import Decision
from cotstudy.compare.study import Arm

CLEARLY_LOWER = 0.8  # A price for a token must be under this share of the other's.
CLEARLY_HIGHER = 1.1  # A bill must be over this many times the other's.


class PriceReversal(NamedTuple):
    """Two models under one condition. `arm` has the cheaper tokens, and the higher bill."""

    arm: Arm
    rival: Arm
    # Each ratio is the arm's figure over the rival's.
    token_price_ratio: float
    cost_ratio: float
    token_ratio: float


def find_price_reversal(decision: Decision | None) -> PriceReversal | None:
    """Find a model whose tokens are cheaper than another's, but whose bill is higher.

    That happens when it uses many more tokens. Both must run under the same condition, and both
    gaps must be clear: see `CLEARLY_LOWER` and `CLEARLY_HIGHER`. Of several such pairs, return the
    one with the widest gap in the price of a token. Return None if there is no such pair, or if
    the study has no recommendation that rests on money.
    """
    if not (decision and decision.recommendation and decision.unit == "money"):
        return None
    tokens = {arm: _mean_billed_tokens(arm) for arm in decision.arms}
    counted_arms = [arm for arm in decision.arms if tokens[arm]]
    reversals = []
    for rival, arm in combinations(counted_arms, 2):  # `rival` has the lower bill.
        cost_ratio = decision.costs[arm].value / decision.costs[rival].value
        token_ratio = tokens[arm] / tokens[rival]
        # This is the mean price that was paid, which an import has even without a list price.
        token_price_ratio = cost_ratio / token_ratio
        is_reversed = token_price_ratio < CLEARLY_LOWER and cost_ratio > CLEARLY_HIGHER
        if is_reversed and arm.condition == rival.condition:
            reversals.append(PriceReversal(arm, rival, token_price_ratio, cost_ratio, token_ratio))
    return min(reversals, key=lambda reversal: reversal.token_price_ratio, default=None)


def _mean_billed_tokens(arm: Arm) -> float:
    """Return a run's mean of prompt plus output tokens for a problem, or 0 if it has no counts."""
    totals = [
        result.cost["prompt_tokens"]
        + result.values["tokens"]
        + result.cost.get("discarded_tokens", 0)  # those that a server wrote past a stop string
        for result in arm.results
        if "prompt_tokens" in result.cost and "tokens" in result.values
    ]
    return fmean(totals) if totals else 0
