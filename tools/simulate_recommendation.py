"""Simulates how often a recommendation loses more than its stated worst, for docs/statistics.md.

Run it as `python -m tools.simulate_recommendation [STUDIES]`. In each scenario the most expensive
setting is truly the best, and all the others trail it by the same amount. That is the hard case,
since the more cheap settings there are, the likelier one of them looks good by luck.
"""

import sys
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import special

from cotstudy.stats.mixtures import choose_by_group, contest_of

SIZES = (20, 60, 500)  # problems in a study
CANDIDATE_COUNTS = (2, 4, 16)
STUDIES = 1000
MARGIN = 0.05
BEST_ACCURACY = 0.8
GROUPS = ("easy", "hard")


class Scenario(NamedTuple):
    """How the settings truly differ, and how their replies vary."""

    gap: float  # how far every other setting is below the best
    correlation: float  # of two settings' luck on one problem, since a hard one is hard for all
    repeats: int  # A problem's score is the mean of this many replies.


SCENARIOS = (
    Scenario(gap=0.05, correlation=0.9, repeats=1),
    Scenario(gap=0.10, correlation=0.3, repeats=1),
    Scenario(gap=0.05, correlation=0.6, repeats=4),
)


def draw_scores(rng: np.random.Generator, accuracies: np.ndarray, scenario: Scenario) -> np.ndarray:
    """Draw a matrix of scores whose expected values are `accuracies`, by setting and problem.

    A reply is right if a normal variable is low enough. Part of that variable is the problem's
    difficulty, which all the settings and repeats share.
    """
    difficulty = rng.standard_normal(accuracies.shape[1])
    luck = rng.standard_normal((scenario.repeats, *accuracies.shape))
    hardness = np.sqrt(scenario.correlation) * difficulty + np.sqrt(1 - scenario.correlation) * luck
    return (hardness < special.ndtri(accuracies)).mean(axis=0)


def rising_costs(candidate_count: int, size: int) -> np.ndarray:
    """Return a matrix of costs in which each setting costs more than the one before it."""
    return np.tile(np.arange(1.0, candidate_count + 1)[:, np.newaxis], size)


def recommendation_is_overconfident(
    rng: np.random.Generator, candidate_count: int, size: int, scenario: Scenario
) -> bool:
    """Simulate one study, and tell whether its recommended setting is worse than it reports.

    The study reports a bound on the accuracy that this setting loses against the best one. The
    last candidate is truly the best, and costs the most.
    """
    true_scores = np.full(candidate_count, BEST_ACCURACY - scenario.gap)
    true_scores[-1] = BEST_ACCURACY
    scores = draw_scores(rng, np.tile(true_scores[:, np.newaxis], size), scenario)
    contest = contest_of(scores, rising_costs(candidate_count, size), MARGIN)
    chosen = contest.choose()
    true_loss = BEST_ACCURACY - true_scores[chosen]
    return bool(true_loss > 0 and true_loss > contest.worst_loss(chosen))


def mixture_is_overconfident(
    rng: np.random.Generator, candidate_count: int, size: int, scenario: Scenario
) -> bool:
    """Simulate one study with two groups, and tell whether its mixture loses more than stated.

    A mixture recommends a setting for each group of problems, and states a bound on the accuracy
    that it loses. The cheaper settings trail by half of the scenario's gap on the easy group, and
    by one and a half times the gap on the hard one. Each problem is as likely to be in either.
    """
    gaps_by_group = scenario.gap * np.array([0.5, 1.5])
    true_scores = np.tile(BEST_ACCURACY - gaps_by_group, (candidate_count, 1))  # setting by group
    true_scores[-1] = BEST_ACCURACY
    group_indices = rng.integers(len(GROUPS), size=size)
    scores = draw_scores(rng, true_scores[:, group_indices], scenario)
    groups = [GROUPS[index] for index in group_indices]
    mixture = choose_by_group(scores, rising_costs(candidate_count, size), groups, MARGIN)
    # A group that no problem of this study fell into is given the cheapest setting.
    settings = [mixture.setting_by_group.get(group, 0) for group in GROUPS]
    true_loss = BEST_ACCURACY - true_scores[settings, range(len(GROUPS))].mean()
    return bool(true_loss > 1e-9 and true_loss > mixture.worst_loss(scores, rival_scores=scores))


SIMULATIONS = {
    "One setting": recommendation_is_overconfident,
    "A mixture": mixture_is_overconfident,
}


def error_rate(
    name: str, candidate_count: int, size: int, scenario: Scenario, studies: int
) -> float:
    """Return the share of simulated studies whose advice loses more accuracy than it warned of.

    `name` picks the kind of advice from `SIMULATIONS`. Each study chooses among `candidate_count`
    settings, on `size` problems.
    """
    rng = np.random.default_rng([candidate_count, size, SCENARIOS.index(scenario)])
    simulate = SIMULATIONS[name]
    return sum(simulate(rng, candidate_count, size, scenario) for _ in range(studies)) / studies


def main(studies: int = STUDIES) -> None:
    """Print a table of how often a recommendation loses more accuracy than its reported bound.

    Each cell has the highest rate among the scenarios.
    """
    print(
        "| True loss exceeds the reported bound | "
        + " | ".join(f"{size} problems" for size in SIZES)
        + " |"
    )
    print("| --- " * (len(SIZES) + 1) + "|")
    for name, count in product(SIMULATIONS, CANDIDATE_COUNTS):
        rates = [
            max(error_rate(name, count, size, scenario, studies) for scenario in SCENARIOS)
            for size in SIZES
        ]
        cells = " | ".join(f"{rate:.1%}" for rate in rates)
        print(f"| {name}, of {count} candidates | {cells} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]))
