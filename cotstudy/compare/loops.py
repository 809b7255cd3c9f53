"""Tells when a difference in accuracy is mostly due to replies that loop until they are cut off.

A budget that rescues such replies "helps", but so might other sampling, so a verdict must say it.
"""

from collections.abc import Collection
from statistics import fmean
from typing import NamedTuple

from cotstudy.compare.contrasts import Contrast
from cotstudy.compare.study import Arm
from cotstudy.compare.threats import measures_correctness
from cotstudy.scoring.repeats import all_repeats
from cotstudy.scoring.rows import Result
from cotstudy.stats.bounds import ALPHA
from cotstudy.stats.paired import sign_test_p


class LoopExplanation(NamedTuple):
    """How much of a test's difference comes from the loops of its less accurate run."""

    looping_arm: Arm
    looping_share: float  # of that run's replies, on the problems of the test
    explained: float  # the part of the difference in accuracy, as a positive fraction


def loops_behind(test: Contrast) -> LoopExplanation | None:
    """Return the loops that account for at least half of a significant difference, or else None.

    Only a planned test that compares the correctness of two runs is examined. Any other test gets
    None. A loop is text that a reply repeats over and over.

    A loop counts only where it made the difference: a problem on which one run loops and the other
    is wrong too explains nothing. The worse run must also lose significantly more to loops, and
    score well enough on its other replies that ending the loops could close half of the gap.
    """
    is_about_correctness = measures_correctness(test.study, test.measure)
    compares_two_runs = not test.gain_baselines  # A test of two models' gains has four runs.
    if not (test.is_finding and compares_two_runs and is_about_correctness):
        return None
    is_arm_better = test.paired.difference > 0
    better = test.arm if is_arm_better else test.control
    worse = test.control if is_arm_better else test.arm
    better_scores = better.values(test.measure)
    worse_scores = worse.values(test.measure)
    problem_ids = sorted(test.shared_ids & better_scores.keys() & worse_scores.keys())
    better_losses = _scores_lost_to_loops(better, test.measure)
    worse_losses = _scores_lost_to_loops(worse, test.measure)

    extra_losses = [worse_losses[key] - better_losses[key] for key in problem_ids]
    shortfalls = [better_scores[key] - worse_scores[key] for key in problem_ids]
    explained = sum(map(_part_of_shortfall_from_loops, shortfalls, extra_losses))
    recoverable = sum(extra_losses) * _score_without_loops(worse, test.measure)
    if min(explained, recoverable) < sum(shortfalls) / 2 or sign_test_p(extra_losses) >= ALPHA:
        return None
    return LoopExplanation(
        looping_arm=worse,
        looping_share=_looping_share(worse, set(problem_ids)),
        # On the other problems the looping run may be ahead, so loops can exceed the difference.
        explained=min(explained, sum(shortfalls)) / len(problem_ids),
    )


def _scores_lost_to_loops(arm: Arm, measure: str) -> dict[str, float]:
    """Return, by problem id, how much of a full score a run lost on cut-off replies that loop.

    For example, if one of four replies loops and still scores 0.6, the loss is 0.4 / 4. A reply
    without a value of the measure is left out, as it is from the problem's score.
    """
    losses_by_problem = {}
    for result in arm.results:
        losses = [
            1 - repeat.values[measure] if _loops_until_cut_off(repeat) else 0
            for repeat in result.repeats
            if measure in repeat.values
        ]
        if losses:
            losses_by_problem[result.id] = fmean(losses)
    return losses_by_problem


def _score_without_loops(arm: Arm, measure: str) -> float:
    """Return a run's mean score on the replies that do not loop, or a full score if all do."""
    scores = [
        repeat.values[measure]
        for repeat in arm.repeats
        if measure in repeat.values and not _loops_until_cut_off(repeat)
    ]
    return fmean(scores) if scores else 1.0


def _looping_share(arm: Arm, problem_ids: Collection[str]) -> float:
    """Return the share of a run's replies to these problems that loop until they are cut off."""
    repeats = all_repeats(result for result in arm.results if result.id in problem_ids)
    return fmean(map(_loops_until_cut_off, repeats))


def _loops_until_cut_off(repeat: Result) -> bool:
    """Tell whether a reply both repeats itself and reached the limit on tokens."""
    return bool(repeat.values.get("loop")) and bool(repeat.values.get("cut_off"))


def _part_of_shortfall_from_loops(shortfall: float, extra_loss: float) -> float:
    """Return how much of a run's shortfall in accuracy on one problem is due to loops.

    `shortfall` is how far it is behind the other run, and `extra_loss` how much more it lost to
    loops. Both are shares of a full score, and negative if the other run is the one behind or
    looping.
    """
    if shortfall * extra_loss <= 0:  # The run that is behind does not loop more.
        return 0.0
    return min(shortfall, extra_loss, key=abs)
