"""Paired tests. A test and its interval come from one tail probability, so they cannot disagree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from cotstudy.stats.bounds import ALPHA, Tail, gaffke_tail, upper_end

GRID = (np.arange(256) + 0.5) / 256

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


class Differences:
    """One for each problem. `reach` is the largest size that the measure's scale allows.

    An amount has none. It has a `whole`, the control's mean, of which a margin is a share.
    """

    def __init__(self, values: ArrayLike, reach: float = 1, whole: float | None = None) -> None:
        self.values = np.asarray(values, dtype=float)
        if whole is not None:
            reach = max(whole, float(abs(self.values).max())) or 1
        self.reach, self.whole = reach, 1 if whole is None else whole
        self.is_yes_no = reach == 1 and bool(np.isin(self.values, (-1, 0, 1)).all())
        if self.is_yes_no:
            self._up, self._down = _mcnemar_tail(self.values), _mcnemar_tail(-self.values)
        else:
            self._up, self._down = (gaffke_tail(s * self.values, reach) for s in (1, -1))
        self.p = min(1.0, 2 * self._up(0), 2 * self._down(0))

    def margin_p(self, margin: float) -> float:
        """Under `ALPHA` when the interval is inside the margin."""
        return min(1.0, 2 * max(self._up(margin * self.whole), self._down(margin * self.whole)))

    def summary(self) -> Paired:
        values = self.values
        counts = len(values), int((values < 0).sum()), int((values > 0).sum())
        high, low = (upper_end(tail, -self.reach, self.reach) for tail in (self._up, self._down))
        return Paired(*counts, float(values.mean()), -low, high, self.p)


def subtract(condition: Mapping[str, float], control: Mapping[str, float]) -> dict[str, float]:
    """On the problems that both have."""
    return {key: condition[key] - control[key] for key in sorted(control) if key in condition}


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
    """statsmodels has it too, but its import would slow every command that compares."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)[np.argsort(order)].tolist()


def _mcnemar_tail(values: np.ndarray) -> Tail:
    """Gaffke's tail where each value is -1, 0 or 1. At zero it is McNemar's exact test.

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
