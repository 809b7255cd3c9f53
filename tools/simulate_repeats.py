"""Simulates studies with repeats, for two tables of docs/statistics.md.

Run it as `python -m tools.simulate_repeats [TRIALS]`. A *population* gives each of many problems
its true chance of a right reply under two conditions. A study draws some of those problems, and
then draws their replies.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats

from cotstudy.stats.bounds import ALPHA
from cotstudy.stats.paired import Differences, outcomes
from cotstudy.stats.repeats import smallest_difference_with_repeats
from tools.simulate import MARGIN, ONE_TEST, TRUE_DIFFERENCES, is_false_claim, markdown_table

TRIALS = 1000
POPULATION_SIZE = 5000
WIDE_SPREAD = 2.5  # in log-odds. Nearly 40% of the problems are then under 10% or over 90%.
JUMP_SHARE = 0.06  # A sample of 30 problems has none of these in one study of six.
GAINS = (0.1, 0.15, 0.2, 0.25, 0.3)


class Population(NamedTuple):
    """Each problem's true chance of a right reply, under the condition and under the control."""

    condition: np.ndarray
    control: np.ndarray


class StudySize(NamedTuple):
    """How many problems a study asks, and how often under each condition."""

    problems: int
    condition_repeats: int
    control_repeats: int


class Shares(NamedTuple):
    """Each problem's share of right replies in two runs, with a row for each simulated study."""

    condition: np.ndarray
    control: np.ndarray


SMALL_STUDY = StudySize(problems=30, condition_repeats=8, control_repeats=8)
STUDY_SIZES = {
    "30 problems, 8 repeats": SMALL_STUDY,
    "30 problems, 8 against 1": StudySize(problems=30, condition_repeats=8, control_repeats=1),
    "500 problems, 8 repeats": StudySize(problems=500, condition_repeats=8, control_repeats=8),
}


def spread_population(
    true_difference: float, difficulty_spread: float, effect_spread: float = 0
) -> Population:
    """Return problems whose difficulty is normal in log-odds, with a given true mean difference.

    `difficulty_spread` is the standard deviation of the control's log-odds, and `effect_spread`
    that of the condition's effect on them.
    """
    rng = np.random.default_rng(0)
    control_log_odds = rng.normal(0, difficulty_spread, POPULATION_SIZE)
    condition_log_odds = control_log_odds + rng.normal(0, effect_spread, POPULATION_SIZE)
    control = special.expit(control_log_odds)

    def excess_gain(shift: float) -> float:
        return special.expit(condition_log_odds + shift).mean() - control.mean() - true_difference

    shift = optimize.brentq(excess_gain, -20, 20)
    return Population(special.expit(condition_log_odds + shift), control)


def rare_jump_population(true_difference: float) -> Population:
    """Return problems on which a paired t-test goes wrong, with a given true mean difference.

    A few problems are "jumps": the control always fails them, and the condition always solves them.
    The control solves all the others, and the condition fails those at a small rate. A sample
    without any jump therefore makes the condition look worse than it is.
    """
    is_jump = np.arange(POPULATION_SIZE) < JUMP_SHARE * POPULATION_SIZE
    # This solves: true_difference = JUMP_SHARE - (1 - JUMP_SHARE) * failure_rate.
    failure_rate = (JUMP_SHARE - true_difference) / (1 - JUMP_SHARE)
    return Population(condition=np.where(is_jump, 1, 1 - failure_rate), control=1.0 - is_jump)


POPULATIONS: dict[str, Callable[[float], Population]] = {
    "Problems are alike": partial(spread_population, difficulty_spread=0),
    "They differ widely in difficulty": partial(spread_population, difficulty_spread=WIDE_SPREAD),
    "Most are always or never solved": partial(spread_population, difficulty_spread=8),
    "The condition helps some and hurts others": partial(
        spread_population, difficulty_spread=WIDE_SPREAD, effect_spread=WIDE_SPREAD
    ),
    "It solves a rare few, and slips on the rest": rare_jump_population,
}


def draw_studies(population: Population, study_size: StudySize, trials: int) -> Shares:
    """Simulate `trials` studies, and return each problem's share of right replies in both runs.

    `population` has each problem's true chance of a right reply. Each array of the result has the
    shape (trials, problems).
    """
    rng = np.random.default_rng(seed=study_size)  # A study's size is a tuple of integers.
    problems = rng.integers(POPULATION_SIZE, size=(trials, study_size.problems))
    condition_right = rng.binomial(study_size.condition_repeats, population.condition[problems])
    control_right = rng.binomial(study_size.control_repeats, population.control[problems])
    return Shares(
        condition=condition_right / study_size.condition_repeats,
        control=control_right / study_size.control_repeats,
    )


def false_claim_rate(
    population_with: Callable[[float], Population], study_size: StudySize, trials: int
) -> float:
    """Return the share of studies with a false claim, at the worse of `TRUE_DIFFERENCES`.

    With no true difference, the outcomes "higher" and "lower" are false claims. With a true
    difference as large as the margin, the outcome "within margin" is a false claim.
    """
    rates = []
    for true_difference in TRUE_DIFFERENCES:
        shares = draw_studies(population_with(true_difference), study_size, trials)
        false_claims = 0
        for study_differences in shares.condition - shares.control:
            (outcome,) = outcomes([Differences(study_differences)], MARGIN)
            false_claims += is_false_claim(outcome, true_difference)
        rates.append(false_claims / trials)
    return max(rates)


def share_significant(differences: np.ndarray) -> float:
    """Return the share of studies that show a difference. Each row is one study's differences."""
    return float(np.mean([Differences(study).p < ALPHA for study in differences]))


def power_by_method(gain: float, trials: int) -> dict[str, float]:
    """Return the power to detect a true gain in accuracy, for three ways of asking each problem.

    Each simulated study has 30 problems that differ widely in difficulty. `draw_studies` gives each
    problem's share of right replies, under the tested condition and under the control.
    """
    population = spread_population(gain, WIDE_SPREAD)
    shares = draw_studies(population, SMALL_STUDY, trials)
    nine_replies = SMALL_STUDY._replace(condition_repeats=9, control_repeats=9)
    one_reply = SMALL_STUDY._replace(condition_repeats=1, control_repeats=1)
    voters = draw_studies(population, nine_replies, trials)
    single = draw_studies(population, one_reply, trials)
    # A vote is taken as right if most of its samples are, which rounding their share tells us.
    vote_differences = voters.condition.round() - voters.control.round()
    return {
        "The mean of 8 repeats": share_significant(shares.condition - shares.control),
        "A vote of 9 samples": share_significant(vote_differences),
        "One reply": share_significant(single.condition - single.control),
    }


def main(trials: int = TRIALS) -> None:
    """Print the tables of false claims and of power, and then two single checks."""
    false_claims = {
        label: [
            false_claim_rate(population_with, study_size, trials)
            for study_size in STUDY_SIZES.values()
        ]
        for label, population_with in POPULATIONS.items()
    }
    print(markdown_table(["False claims", *STUDY_SIZES], false_claims))

    columns = [power_by_method(gain, trials) for gain in GAINS]
    powers = {method: [column[method] for column in columns] for method in columns[0]}
    headings = ["Power at a true gain, in points", *(f"{100 * gain:g}" for gain in GAINS)]
    print(markdown_table(headings, powers))

    # How often does a t-test claim a difference, if a few large gains cancel many small losses?
    shares = draw_studies(rare_jump_population(true_difference=0), SMALL_STUDY, trials)
    t_test_p_values = stats.ttest_rel(shares.condition, shares.control, axis=1).pvalue
    print(f"With rare jumps, a paired t-test is wrong in {np.mean(t_test_p_values < ALPHA):.1%}.")

    # How often is a gain found, if it is the smallest that `--dry-run` calls detectable?
    stated_gain = smallest_difference_with_repeats(SMALL_STUDY.problems, ONE_TEST, repeats=8)
    assert stated_gain, "too few problems for any difference"
    shares = draw_studies(spread_population(stated_gain, WIDE_SPREAD), SMALL_STUDY, trials)
    power = share_significant(shares.condition - shares.control)
    print(f"--dry-run states {100 * stated_gain:.0f} points, which is found in {power:.1%}.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
