"""Measures the ways to think only where it pays, each against a fixed setting of equal cost.

A *mixture* uses another setting for each group of `--by`. A *cascade* is a run of the method
`escalate`, which decides for each problem whether to think.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cotstudy.compare.costs import amounts_spent, error_rate_fraction_left
from cotstudy.compare.gaps import Gaps
from cotstudy.compare.recommendation import Decision
from cotstudy.compare.study import Arm, Study
from cotstudy.digest import digest
from cotstudy.stats.estimates import Estimate
from cotstudy.stats.mixtures import best_blend, blended, choose_by_group
from cotstudy.stats.paired import Differences


@dataclass(frozen=True)
class FixedSetting:
    """The best that the cost of a mixture or a cascade buys without looking at the problems."""

    shares: dict[Arm, float]  # one arm, or two that share the problems at random
    score: float
    cost: float
    gain: Estimate  # the mixture's or the cascade's score minus this one


@dataclass(frozen=True)
class Mixture:
    """An arm for each group. All its figures come from problems that had no part in the choice."""

    arm_by_group: dict[str, Arm]
    problems_chosen_on: int
    problems_measured_on: int
    score: float
    cost: float
    worst_loss: float  # how far it may be below the best single arm
    is_shown_within_margin: bool  # The worst loss is within the margin.
    fixed: FixedSetting


@dataclass(frozen=True)
class Cascade:
    """A run of the method `escalate`, beside the fixed setting that costs as much."""

    arm: Arm
    score: float
    cost: float
    fixed: FixedSetting


class Matrices(NamedTuple):
    """Scores and costs, with a row for each arm and a column for each problem that all share."""

    arms: list[Arm]
    problem_ids: list[str]
    scores: np.ndarray
    costs: np.ndarray


def find_mixture(study: Study, decision: Decision | None) -> Mixture | None:
    """Find a mixture: for each group of problems, the cheapest arm that scores near the best.

    The groups are those of `--by`, such as easy and hard. The arms (each a model under a condition)
    are chosen on half of the problems, and the mixture is measured on the other half.

    Return None if there are fewer than two groups, if costs are unknown, or if the study as a whole
    has no recommendation. Return None too if every arm is a cascade, which asks cheaply first and
    thinks only when in doubt.
    """
    matrices = _matrices(study, decision) if study.by else None
    if matrices is None or not _non_cascade_rows(study, matrices.arms):
        return None
    arms, problem_ids, scores, costs = matrices
    group_by_id = {
        result.id: group for group, results in study.groups(arms[0]).items() for result in results
    }
    groups = [group_by_id[problem_id] for problem_id in problem_ids]
    if len(set(groups)) < 2:
        return None

    choice = choose_by_group(scores, costs, groups, study.margin)
    # For a safe bound, the rivals' unknown scores, such as for cut-off replies, count as right.
    gaps = Gaps(study, arms, study.measure)
    rival_scores = _matrix([gaps.filled_values(arm, is_favoured=True) for arm in arms], problem_ids)
    worst_loss = choice.worst_loss(scores, rival_scores, error_rate_fraction_left(arms))
    held_out_ids = [problem_ids[column] for column in choice.held_out]
    held_out = Matrices(arms, held_out_ids, scores[:, choice.held_out], costs[:, choice.held_out])
    mixture_scores = choice.held_out_values(scores)
    mixture_cost = float(choice.held_out_values(costs).mean())
    return Mixture(
        arm_by_group={group: arms[row] for group, row in choice.setting_by_group.items()},
        problems_chosen_on=len(problem_ids) - len(held_out_ids),
        problems_measured_on=len(held_out_ids),
        score=float(mixture_scores.mean()),
        cost=mixture_cost,
        worst_loss=worst_loss,
        is_shown_within_margin=worst_loss < study.margin,
        fixed=_fixed_setting(study, held_out, mixture_scores, mixture_cost),
    )


def find_cascades(study: Study, decision: Decision | None) -> Iterator[Cascade]:
    """Yield each cascade: a run that asks cheaply first, and thinks only when in doubt.

    Each comes with its baseline: the best that the runs which are not cascades offer for the same
    cost.
    """
    has_cascade = any(_is_cascade(study, arm) for arm in study.arms)
    matrices = _matrices(study, decision) if has_cascade else None
    if matrices is None or not _non_cascade_rows(study, matrices.arms):
        return
    for arm, scores, costs in zip(matrices.arms, matrices.scores, matrices.costs, strict=True):
        if _is_cascade(study, arm):
            cost = float(costs.mean())
            # This baseline uses one setting, or a random blend of two, whatever the problem is.
            fixed = _fixed_setting(study, matrices, scores, cost)
            yield Cascade(arm, float(scores.mean()), cost, fixed)


def _is_cascade(study: Study, arm: Arm) -> bool:
    condition = study.conditions.get(arm.condition)
    return condition is not None and condition.method.name == "escalate"


def _non_cascade_rows(study: Study, arms: list[Arm]) -> list[int]:
    """Return the indices of the arms that treat every problem alike, unlike a cascade."""
    return [row for row, arm in enumerate(arms) if not _is_cascade(study, arm)]


def _matrices(study: Study, decision: Decision | None) -> Matrices | None:
    """Return the alternatives' scores and costs on the problems for which all of them have both.

    Return None if nothing was recommended, if costs are unknown, or if there is no such problem.
    """
    if not (decision and decision.recommendation and decision.unit):
        return None
    scores = [arm.values(study.measure) for arm in decision.arms]
    costs = [amounts_spent(arm, decision.unit) for arm in decision.arms]
    shared_ids = set.intersection(*map(set, [*scores, *costs]))
    if not shared_ids:
        return None
    # The order of a hash is as good as random, and is the same every time.
    problem_ids = sorted(shared_ids, key=digest)
    return Matrices(
        decision.arms, problem_ids, _matrix(scores, problem_ids), _matrix(costs, problem_ids)
    )


def _matrix(rows: Sequence[Mapping[str, float]], problem_ids: list[str]) -> np.ndarray:
    """Lay out values by problem id as a matrix, whose columns are in the order of `problem_ids`."""
    return np.array([[row[problem_id] for problem_id in problem_ids] for row in rows], dtype=float)


def _fixed_setting(
    study: Study, matrices: Matrices, adaptive_scores: np.ndarray, adaptive_cost: float
) -> FixedSetting:
    """Return the baseline for an adaptive strategy, which picks a setting to suit each problem.

    The baseline is the best way to spend as much without looking at the problems: one setting, or a
    random blend of two. `adaptive_scores` has the strategy's score on each problem of `matrices`,
    and `adaptive_cost` is its mean cost.
    """
    rows = _non_cascade_rows(study, matrices.arms)
    scores = matrices.scores[rows]
    mean_costs = matrices.costs[rows].mean(axis=1)
    blend = best_blend(scores.mean(axis=1), mean_costs, adaptive_cost)
    blend_scores = blended(scores, blend)
    # Runs that could stop early have used up part of the error rate, which widens the interval.
    alpha_share = error_rate_fraction_left(matrices.arms)
    gain = Differences(adaptive_scores - blend_scores, alpha_share=alpha_share).summary()
    return FixedSetting(
        shares={matrices.arms[rows[index]]: share for index, share in blend.items()},
        score=float(blend_scores.mean()),
        cost=float(blended(mean_costs, blend)),
        gain=Estimate(gain.difference, gain.low, gain.high),
    )
