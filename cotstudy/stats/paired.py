"""Paired tests. A test and its interval come from one tail probability, so they cannot disagree."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
from scipy import optimize, special

ALPHA = 0.05
EXACT_UP_TO = 13  # problems whose sign flips are all tried
FLIPS = 2**EXACT_UP_TO  # that are drawn for more problems
GRID = (np.arange(256) + 0.5) / 256

Tail = Callable[[float], float]  # the one-sided p of "the true mean is at least this"
Outcome = Literal["higher", "lower", "within margin", "undecided"]


@dataclass(frozen=True)
class Paired:
    problems: int
    only_control: int  # problems on which the control is higher
    only_condition: int
    difference: float  # condition minus control
    low: float
    high: float
    p: float
    spread: float  # the difference's standard error


class Differences:
    """One for each problem. `reach` is the largest size that the measure's scale allows."""

    def __init__(self, values: Sequence[float] | np.ndarray, reach: float = 1) -> None:
        self.values, self.reach = np.asarray(values, dtype=float), reach
        self.is_yes_no = reach == 1 and bool(np.isin(self.values, (-1, 0, 1)).all())
        if self.is_yes_no:
            self._up, self._down = _mcnemar_tail(self.values), _mcnemar_tail(-self.values)
        else:
            means = subset_means(self.values)
            self._up, self._down = (_flip_tail(s * means, len(values), reach) for s in (1, -1))
        self.p = min(1.0, 2 * self._up(0), 2 * self._down(0))

    def margin_p(self, margin: float) -> float:
        """Under `ALPHA` when the interval is inside the margin."""
        return min(1.0, 2 * max(self._up(margin), self._down(margin)))

    def summary(self) -> Paired:
        values, size = self.values, len(self.values) + 2
        # Half a problem is added to each of the four cells (Agresti and Min), so it is never zero.
        spread = math.sqrt(
            ((np.square(values).sum() + 1) / size - (values.sum() / size) ** 2) / size
        )
        counts = len(values), int((values < 0).sum()), int((values > 0).sum())
        low, high = -self._end(self._down), self._end(self._up)
        return Paired(*counts, float(values.mean()), low, high, self.p, spread)

    def _end(self, tail: Tail) -> float:
        """The largest true mean that is not rejected."""
        if tail(self.reach) >= ALPHA / 2:
            return float(self.reach)
        side = self.reach if tail(0) >= ALPHA / 2 else -self.reach
        return optimize.brentq(lambda mean: tail(mean) - ALPHA / 2, 0, side, xtol=1e-9)


def subtract(condition: Mapping[str, float], control: Mapping[str, float]) -> dict[str, float]:
    """On the problems that both have."""
    return {key: condition[key] - control[key] for key in sorted(control) if key in condition}


def paired(control: Mapping[str, float], condition: Mapping[str, float]) -> Paired:
    """For values from 0 to 1, with at least one problem in common."""
    return Differences(list(subtract(condition, control).values())).summary()


def outcomes(family: Sequence[Differences], margin: float) -> list[Outcome]:
    """Claims of a difference, and claims that there is none to speak of, are both adjusted."""
    differs = holm([each.p for each in family])
    is_small = holm([each.margin_p(margin) for each in family])
    found: list[Outcome] = []
    for each, p, margin_p in zip(family, differs, is_small, strict=True):
        if p < ALPHA:
            found.append("higher" if each.values.mean() > 0 else "lower")
        else:
            found.append("within margin" if margin_p < ALPHA else "undecided")
    return found


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)[np.argsort(order)].tolist()


def subset_means(values: np.ndarray) -> np.ndarray:
    """The mean of the values that each sign flip negates. Flipping none is left out."""
    rows = np.column_stack([values, np.ones(len(values))])
    if len(rows) <= EXACT_UP_TO:
        totals = _subsets(len(rows)) @ rows
    else:  # eight problems at a time, which is quicker and bounds the memory
        totals, rng = np.zeros((FLIPS, 2)), np.random.default_rng(0)
        for few in np.split(rows, range(8, len(rows), 8)):
            possible = _subsets(len(few)) @ few
            totals += possible.take(rng.integers(len(possible), size=FLIPS), axis=0)
    sums, counts = totals.T
    return (sums[counts > 0] / counts[counts > 0]).round(12)


@cache
def _subsets(size: int) -> np.ndarray:
    """Every row of this many zeros and ones."""
    return (np.arange(2**size)[:, None] >> np.arange(size) & 1).astype(float)


def with_unseen(means: np.ndarray, problems: int, extreme: float) -> np.ndarray:
    """Allows for an extreme value that is too rare to have turned up in this many problems."""
    weights = 1 - np.random.default_rng(1).random(len(means)) ** (1 / problems)  # Beta(1, problems)
    return means + weights * (extreme - means)


def _flip_tail(means: np.ndarray, problems: int, reach: float) -> Tail:
    """The sign-flip test, inverted. To rule out a gain, it must also rule out a rare, large one."""
    cautious = with_unseen(means, problems, reach)
    return lambda mean: (
        float(((cautious if mean > 0 else means) >= mean).sum() + 1) / (len(means) + 1)
    )


def _mcnemar_tail(values: np.ndarray) -> Tail:
    """At zero, McNemar's exact test.

    The mean is (the share of problems that differ) x (2 x the gains' share of those - 1). Each
    share has the beta distribution of its exact bound, as if one more problem were a gain.
    """
    gains, losses, ties = (int((values == value).sum()) for value in (1, -1, 0))
    if not losses:
        return lambda mean: float(special.bdtr(gains, gains + ties, max(mean, 0)))
    differing = special.betaincinv(gains + losses + 1, ties, GRID) if ties else np.ones(1)
    return lambda mean: float(
        special.betainc(losses, gains + 1, np.clip((1 - mean / differing) / 2, 0, 1)).mean()
    )
