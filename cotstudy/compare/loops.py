"""Tells when a difference in accuracy is mostly due to replies that loop until they are cut off.

A budget that rescues such replies "helps", but so might other sampling, so a verdict must say it.
"""

from typing import NamedTuple

from cotstudy.compare.contrasts import Contrast
from cotstudy.compare.study import Arm
from cotstudy.compare.threats import measures_correctness
from cotstudy.stats.bounds import ALPHA
from cotstudy.stats.paired import sign_test_p


class LoopExplanation(NamedTuple):
    """How much of a test's difference comes from the loops of its less accurate run."""

    looping_arm: Arm
    looping_share: float  # of that run's replies, on the problems of the test
    explained: float  # the part of the difference in accuracy, as a positive fraction


def loops_behind(test: Contrast) -> LoopExplanation | None:
    """Return the loops that account for at least half of a significant difference, or else None.

    A loop counts only where it made the difference: a problem on which one run loops and the other
    is wrong too explains nothing. The worse run must also loop significantly more often.
    """
    is_about_correctness = measures_correctness(test.study, test.measure)
    compares_two_runs = not test.gain_baselines  # A test of two models' gains has four.
    if not (test.is_finding and compares_two_runs and is_about_correctness):
        return None
    is_arm_better = test.paired.difference > 0
    better = test.arm if is_arm_better else test.control
    worse = test.control if is_arm_better else test.arm
    better_scores = better.values(test.measure)
    worse_scores = worse.values(test.measure)
    problem_ids = sorted(test.shared_ids & better_scores.keys() & worse_scores.keys())
    better_loops = _shares_lost_to_loops(better)
    worse_loops = _shares_lost_to_loops(worse)

    extra_loops = [worse_loops[key] - better_loops[key] for key in problem_ids]
    gaps = [better_scores[key] - worse_scores[key] for key in problem_ids]
    explained = sum(map(_part_of_gap_from_loops, gaps, extra_loops))
    if explained < sum(gaps) / 2 or sign_test_p(extra_loops) >= ALPHA:
        return None
    return LoopExplanation(
        looping_arm=worse,
        looping_share=sum(worse_loops[key] for key in problem_ids) / len(problem_ids),
        # On the other problems the looping run may be ahead, so loops can exceed the difference.
        explained=min(explained, sum(gaps)) / len(problem_ids),
    )


def _shares_lost_to_loops(arm: Arm) -> dict[str, float]:
    """Return, by problem id, the share of a run's replies that loop, are cut off and are wrong."""
    shares = {}
    for result in arm.results:
        lost_count = sum(
            all([repeat.values.get("loop"), repeat.values.get("cut_off"), not repeat.correct])
            for repeat in result.repeats
        )
        shares[result.id] = lost_count / len(result.repeats)
    return shares


def _part_of_gap_from_loops(gap: float, extra_loops: float) -> float:
    """Return how much of one problem's gap in accuracy between two runs is due to loops.

    `gap` is how far one run is behind, and `extra_loops` how much more often it loops. Both are
    shares of the problem's replies, and negative if the other run is the one behind or looping.
    """
    if gap * extra_loops <= 0:  # The run that is behind does not loop more.
        return 0.0
    return min(gap, extra_loops, key=abs)
