"""One run's means and rates, each with a 95% interval that suits its scale."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from cotstudy.stats.paired import ALPHA, Differences, subset_means, with_unseen

RESAMPLES = 2000


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    count: float  # the value's numerator
    of: float


def estimate(values: Collection[float], scale: str) -> Estimate:
    """The mean of a measure whose scale is `yes-no`, `share` or `signed`."""
    array, size = np.sort(list(values)), len(values)
    if scale == "signed":
        around_zero = Differences(array).summary()
        low, high = around_zero.low, around_zero.high
    elif scale == "share" and size > 5:  # fewer have too few subsets for a 95% interval
        means = subset_means(array)
        low = float(np.quantile(with_unseen(means, size, 0), ALPHA / 2))
        high = float(np.quantile(with_unseen(means, size, 1), 1 - ALPHA / 2))
    else:
        return proportion(values)
    return Estimate(float(array.mean()), low, high, float(array.sum()), size)


def proportion(values: Collection[float]) -> Estimate:
    """Wilson's interval."""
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
            table.T,
            lambda counts, totals, axis: counts.sum(axis) / totals.sum(axis),
            paired=True,
            method="percentile",
            n_resamples=RESAMPLES,
            batch=100,  # to bound the memory
            rng=np.random.default_rng(0),
        ).confidence_interval
    return Estimate(count / of, float(low), float(high), count, of)
