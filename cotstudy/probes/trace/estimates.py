"""A run's traces as curves: how likely each answer is, from the start of a chain to its end."""

from collections import defaultdict
from statistics import fmean
from typing import NamedTuple

from cotstudy.probes.declare import run_estimates
from cotstudy.probes.trace.measures import trace_of
from cotstudy.scoring.estimates import Entries
from cotstudy.scoring.repeats import all_repeats
from cotstudy.scoring.rows import Result
from cotstudy.stats.estimates import estimate

BINS = 5  # Between its start and its end, a chain is split into so many bins of equal length.


class CurvePoint(NamedTuple):
    """One point of one curve."""

    replies: str  # "right" or "wrong"
    answer: str  # "gold" or "final"
    position: float  # from 0 at the start of a chain to 1 at its end


@run_estimates
def trace_curves(results: list[Result]) -> Entries:
    """Yield the mean probability of the gold and the final answer at each position in a chain.

    Right and wrong replies have separate curves. A problem's probabilities in one bin are
    averaged first, so that each problem counts once there.

    A trace has those two probabilities at points along one chain. The final answer is the one that
    the reply itself gave. A position is a binned share of the chain's length, from 0 to 1.
    """
    # For each point of a curve, this has each problem's probabilities, by the problem's id.
    by_point: dict[CurvePoint, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for result in all_repeats(results):
        trace = trace_of(result.replies[0])  # The method `trace` makes one reply for each repeat.
        if len(trace) < 2:  # A curve needs at least two points.
            continue
        grade = "right" if result.correct else "wrong"
        chain_length = trace[-1].end
        for trace_point in trace:
            position = _binned_position(trace_point.end, chain_length)
            probabilities = {"gold": trace_point.gold, "final": trace_point.final}
            for answer, probability in probabilities.items():
                if probability is not None:
                    by_point[CurvePoint(grade, answer, position)][result.id].append(probability)

    for curve_point in sorted(by_point, key=_curve_order):
        problem_means = [fmean(values) for values in by_point[curve_point].values()]
        yield ("trace", *curve_point), estimate(problem_means, "share")


def _curve_order(point: CurvePoint) -> tuple[str, int, float]:
    """Order points by curve, with the gold answer's before the final answer's, then by position."""
    return point.replies, ("gold", "final").index(point.answer), point.position


def _binned_position(offset: int, chain_length: int) -> float:
    """Return how far through a chain a character offset lies, as a binned share from 0 to 1.

    The chain's start gives 0 and its end gives 1. Any other offset gives the middle of its bin.
    With 5 bins, an offset that is 25% of the way through gives 0.3.
    """
    if offset == 0:
        return 0.0
    if offset == chain_length or chain_length == 0:
        return 1.0
    bin_index = offset * BINS // chain_length
    return (bin_index + 0.5) / BINS
