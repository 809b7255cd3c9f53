"""The measure against the value of each sweep."""

import statistics
from collections import defaultdict
from dataclasses import dataclass

from cotstudy.compare.study import Study
from cotstudy.compare.summary import Summary
from cotstudy.stats.estimates import Estimate

SEED_KEYS = ("decoding.seed", "exemplars.shuffle")


@dataclass(frozen=True)
class SweepPoint:
    value: str  # as the file gives it
    condition: str
    estimate: Estimate


@dataclass(frozen=True)
class Spread:
    mean: float
    standard_deviation: float
    lowest: float
    highest: float


@dataclass(frozen=True)
class SweepResult:
    model: str
    name: str
    key: str
    points: list[SweepPoint]
    spread: Spread | None  # for seeds, whose values mean nothing


def sweep_results(study: Study, runs: list[Summary]) -> list[SweepResult]:
    by_name, points = {(run.model, run.condition): run for run in runs}, defaultdict(list)
    for model in dict.fromkeys(run.model for run in runs):
        for name, condition in study.conditions.items():  # in the file's order
            run, sweep = by_name.get((model, name)), condition.sweep
            if run and sweep and study.measure in run.measures:
                point = SweepPoint(sweep.value, name, run.measures[study.measure])
                points[model, sweep.name, sweep.key].append(point)
    return [SweepResult(*sweep, each, _spread(sweep[2], each)) for sweep, each in points.items()]


def _spread(key: str, points: list[SweepPoint]) -> Spread | None:
    means = [point.estimate.value for point in points]
    if key not in SEED_KEYS or len(means) < 2:
        return None
    return Spread(statistics.fmean(means), statistics.stdev(means), min(means), max(means))
