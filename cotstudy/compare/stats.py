"""Intervals and paired tests, all two-sided and at 95%."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

ALPHA, POWER = 0.05, 0.8
RESAMPLES = 2000


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    count: float  # the value's numerator
    of: float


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

    def detectable(self, tests: int) -> float:
        """The true difference that one of this many tests would find four times in five."""
        return min(1.0, float(stats.norm.isf([ALPHA / tests / 2, 1 - POWER]).sum()) * self.spread)


def proportion(values: Collection[float]) -> Estimate:
    """Wilson's interval. For shares, which vary less than yes and no, it errs on the wide side."""
    count = sum(values)
    low, high = proportion_confint(count, len(values), ALPHA, method="wilson")
    return Estimate(count / len(values), float(low), float(high), count, len(values))


def ratio(pairs: Sequence[tuple[float, float]]) -> Estimate | None:
    """A sum over a sum, from one pair a problem. The interval resamples whole problems."""
    table = np.array(sorted(pair for pair in pairs if pair[1]), dtype=float)
    if not len(table):
        return None
    count, of = table.sum(axis=0).tolist()
    if count in (0, of) or len(table) == 1:  # every resample would be the same
        low, high = proportion_confint(count / of * len(table), len(table), ALPHA, method="wilson")
    else:
        low, high = stats.bootstrap(
            table.T, _ratio_of_sums, paired=True, method="percentile", **_resampling(RESAMPLES)
        ).confidence_interval
    return Estimate(count / of, float(low), float(high), count, of)


def paired(control: Mapping[str, float], condition: Mapping[str, float]) -> Paired | None:
    """On the problems that both have. None if there are none."""
    differences = np.array(
        [condition[key] - control[key] for key in sorted(control) if key in condition]
    )
    if not len(differences):
        return None
    lower, higher = int((differences < 0).sum()), int((differences > 0).sum())
    if np.isin(differences, (-1, 0, 1)).all():
        p = mcnemar([[0, lower], [higher, 0]], exact=True).pvalue
    else:
        p = _sign_flip_p(differences)
    # Agresti and Min's interval (2005): half a problem is added to each of the four cells.
    size = len(differences) + 2
    centre = differences.sum() / size
    spread = math.sqrt(((np.square(differences).sum() + 1) / size - centre**2) / size)
    low, high = np.clip(stats.norm.interval(1 - ALPHA, centre, spread), -1, 1).tolist()
    mean = float(differences.mean())
    return Paired(len(differences), lower, higher, mean, low, high, float(p), spread)


def holm(p_values: Sequence[float]) -> list[float]:
    return multipletests(p_values, method="holm")[1].tolist() if p_values else []


def _sign_flip_p(differences: np.ndarray) -> float:
    """McNemar's idea for shares: under the null, a difference is as likely to have either sign."""
    padded = np.append(differences, 0)  # SciPy needs two values, and a zero changes no sum
    options = {"permutation_type": "samples", "alternative": "greater"} | _resampling(5 * RESAMPLES)
    return stats.permutation_test(
        [padded], lambda d, axis: abs(d.sum(axis)).round(9), **options
    ).pvalue


def _ratio_of_sums(counts: np.ndarray, totals: np.ndarray, axis: int) -> np.ndarray:
    return counts.sum(axis) / totals.sum(axis)


def _resampling(count: int) -> dict[str, Any]:
    """Seeded, so that a comparison repeats, and in batches, to bound its memory."""
    return {"n_resamples": count, "batch": 100, "rng": np.random.default_rng(0)}
