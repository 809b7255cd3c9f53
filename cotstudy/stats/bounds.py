"""Gaffke's bound on the mean of bounded values, which assumes no shape for them.

The values, and one more at the extreme, get random weights from a flat Dirichlet distribution.
A true mean is rejected if the weighted mean seldom reaches it.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import optimize, special

ALPHA = 0.05
RUN_ON = 20  # an amount may have one value in so many that is so many times its mean

Tail = Callable[[float], float]  # the one-sided p of "the true mean is at least this"


def gaffke_tail(values: np.ndarray, extreme: float) -> Tail:
    with_extreme = np.append(values, extreme)
    return lambda mean: weighted_sum_tail(with_extreme - mean)


def enough_for_run_ons(alpha: float) -> int:
    """With so many problems, such a value has almost surely turned up."""
    return math.ceil(math.log(alpha / 2, 1 - 1 / RUN_ON))


def upper_end(tail: Tail, least: float, most: float, alpha: float = ALPHA) -> float:
    """Of the interval: the largest true mean that is not rejected."""
    if tail(most) >= alpha / 2:
        return float(most)
    return optimize.brentq(lambda mean: tail(mean) - alpha / 2, least, most, xtol=1e-9)


def weighted_sum_tail(terms: np.ndarray) -> float:
    """The chance that the terms, with those weights, sum to zero or more.

    The weights are as good as independent exponentials, whose sum has a saddlepoint approximation
    (Barndorff-Nielsen's r*). It needs no random draws, and stays close far into the tail.
    """
    terms = (terms / max(1, abs(terms).max())).round(12)  # an amount may be of any size
    lowest, highest = terms.min(), terms.max()
    if lowest >= 0 or highest <= 0:
        return float(lowest >= 0)
    inside = 1 - 1e-14  # at either end the slope is infinite
    saddle = optimize.brentq(
        lambda t: (terms / (1 - t * terms)).sum(), inside / lowest, inside / highest, maxiter=500
    )
    tilted = saddle * terms
    root = math.copysign(math.sqrt(max(0, 2 * np.log1p(-tilted).sum())), saddle)
    if abs(root) < 1e-4:  # the formula below tends to this
        return float(special.ndtr(-(terms**3).sum() / (3 * (terms @ terms) ** 1.5)))
    score = float(np.linalg.norm(tilted / (1 - tilted)))
    return float(special.ndtr(-root - math.log(score / abs(root)) / root))
