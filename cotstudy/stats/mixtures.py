"""Mixes settings: one for each group of problems, or two at random to reach a given cost.

A matrix here has a row for each setting and a column for each problem. A setting is known by the
index of its row.
"""

from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from cotstudy.stats.choosing import SCORE_DIGITS, Contest, with_shared_error_rate, worst_loss
from cotstudy.stats.paired import Differences

# A blend gives each of one or two settings its share of the problems, which are assigned at random.
Blend = dict[int, float]


class GroupMixture(NamedTuple):
    """A setting for each group, and the problems that were held out from choosing them."""

    setting_by_group: dict[str, int]
    held_out: np.ndarray  # the columns of the held-out problems
    held_out_settings: np.ndarray  # the setting that the mixture uses on each of those

    def held_out_values(self, matrix: np.ndarray) -> np.ndarray:
        """Return the mixture's score or cost on each held-out problem, from the matrix of those."""
        return matrix[self.held_out_settings, self.held_out]

    def worst_loss(
        self, scores: np.ndarray, rival_scores: np.ndarray, alpha_share: float = 1
    ) -> float:
        """Return an upper 95% bound on how far the mixture is below the best single setting.

        `scores` has a row for each setting. `rival_scores` is the same, but with any unknown scores
        at their highest. The bound's error rate of 5% is multiplied by `alpha_share`, which is
        under 1 if tests for stopping early have used some of it up.
        """
        mixture_scores = self.held_out_values(scores)
        leads = []
        for setting, setting_scores in enumerate(rival_scores[:, self.held_out]):
            # Where the mixture uses this very setting, the two cannot differ.
            lead = np.where(self.held_out_settings == setting, 0, mixture_scores - setting_scores)
            differences = Differences(lead, alpha_share=alpha_share)
            leads.append(with_shared_error_rate(differences, len(scores)))
        return worst_loss(leads)


def choose_by_group(
    scores: np.ndarray, costs: np.ndarray, groups: Sequence[str], margin: float
) -> GroupMixture:
    """Choose a setting for each group on half of the problems, and hold out the other half.

    `scores` and `costs` have a row for each setting and a column for each problem, and `groups` has
    each problem's group. There must be at least two problems, in random order. The problems at even
    positions are used for choosing. If a group has none of those, its setting is chosen on those of
    all the groups together.
    """
    problem_groups = np.array(groups)
    is_for_choosing = np.arange(len(groups)) % 2 == 0
    setting_by_group = {}
    for group in sorted(set(groups)):
        is_evidence = is_for_choosing & (problem_groups == group)
        if not is_evidence.any():
            is_evidence = is_for_choosing
        contest = contest_of(scores[:, is_evidence], costs[:, is_evidence], margin)
        setting_by_group[group] = contest.choose()
    held_out = np.flatnonzero(~is_for_choosing)
    held_out_settings = np.array([setting_by_group[group] for group in problem_groups[held_out]])
    return GroupMixture(setting_by_group, held_out, held_out_settings)


def contest_of(scores: np.ndarray, costs: np.ndarray, margin: float) -> Contest[int]:
    """Return a `Contest`, which picks the cheapest setting that scores close to the best.

    `scores` and `costs` have a row for each setting and a column for each problem. A setting is
    identified by the index of its row.
    """
    cheapest_first = np.argsort(costs.mean(axis=1), kind="stable").tolist()
    return Contest(
        scores={setting: float(scores[setting].mean()) for setting in cheapest_first},
        differences=lambda setting, rival: Differences(scores[setting] - scores[rival]),
        margin=margin,
    )


def best_blend(mean_scores: np.ndarray, mean_costs: np.ndarray, target_cost: float) -> Blend:
    """Return the best-scoring way to spend `target_cost`, as each setting's share of the problems.

    That is either one setting that costs no more, or a blend of two that costs exactly as much. For
    example, settings that cost 1 and 5 reach 2 with shares of 75% and 25%. If every setting costs
    more than the target, return the cheapest.
    """
    settings = range(len(mean_costs))
    blends = [{setting: 1.0} for setting in settings if mean_costs[setting] <= target_cost]
    for cheap, costly in permutations(settings, 2):
        if mean_costs[cheap] < target_cost < mean_costs[costly]:
            cost_range = mean_costs[costly] - mean_costs[cheap]
            costly_share = float((target_cost - mean_costs[cheap]) / cost_range)
            blends.append({cheap: 1 - costly_share, costly: costly_share})
    if not blends:
        return {int(mean_costs.argmin()): 1.0}
    # Rounding lets a single setting, which comes first, win a tie with a blend.
    return max(blends, key=lambda blend: round(float(blended(mean_scores, blend)), SCORE_DIGITS))


def blended(values: np.ndarray, blend: Blend) -> np.ndarray:
    """Return the mean of the settings' entries or rows in `values`, weighted by their shares."""
    return np.average(values[list(blend)], axis=0, weights=list(blend.values()))
