"""Simulates whole studies that may stop early, and that pick their cheapest condition.

`python -m tools.simulate_stopping [TRIALS]` prints their tables for docs/statistics.md.
"""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cotstudy.stats.paired import Differences, near_the_best, near_the_best_p, outcomes
from cotstudy.stats.stopping import BLOCK, alpha_share, next_sizes
from tools.simulate import MARGIN, TRIALS, is_false_claim, markdown_table, yes_no_differences

TOTAL = 500  # problems, if a study never stops
CONTROL = "control"


@dataclass(frozen=True)
class Scenario:
    """The truth behind simulated studies. The control gets half right, and costs the most."""

    gains: Sequence[float]  # of each condition over the control, the cheapest first
    noise: float = 0.1  # the share of problems on which two equally good runs differ
    is_nested: bool = False  # Each loses the problems that a better one loses, as budgets do.

    @property
    def true_gains(self) -> dict[str, float]:
        """The gains by condition. The conditions are named "0", "1" and so on."""
        return {str(index): gain for index, gain in enumerate(self.gains)} | {CONTROL: 0}

    def draw_studies(self, trials: int) -> Iterator["SimulatedStudy"]:
        """Yield `trials` simulated studies, each with right or wrong grades for every condition.

        The control gets half of the problems right. A condition copies those grades and flips some.
        A share `noise` of the grades flips, half of them to right and half to wrong. A positive
        gain adds more flips to right, and a negative gain adds more flips to wrong.
        """
        rng = np.random.default_rng(0)
        gains = np.array(self.gains)[:, None]
        lost_share = self.noise / 2 - gains.clip(max=0)
        won_share = self.noise / 2 + gains.clip(min=0)
        # Nested conditions, such as budgets that cut one chain, tend to flip the same problems. So
        # they share one random number for each problem, where others have their own.
        rows_of_luck = 1 if self.is_nested else len(gains)
        for _ in range(trials):
            control_is_right = rng.random(TOTAL) < 0.5
            luck = rng.random((rows_of_luck, TOTAL))
            # Only half of the problems can be lost, or won, so each flips at twice the share.
            flip_probability = 2 * np.where(control_is_right, lost_share, won_share)
            is_right = control_is_right ^ (luck < flip_probability)
            grades = np.vstack([is_right, control_is_right]).astype(int)
            yield SimulatedStudy(self.true_gains, grades)


class SimulatedStudy:
    """The `Evidence` that `run --until-decided` stops on, made from drawn grades.

    It begins as a plain run, in which every condition has been asked every problem.
    """

    control = CONTROL
    margin = MARGIN

    def __init__(self, true_gains: dict[str, float], grades: np.ndarray) -> None:
        """Take each condition's true gain over the control, and its row of 1 or 0 per problem."""
        self.true_gains = true_gains
        self.grades = dict(zip(true_gains, grades, strict=True))
        self.conditions = [name for name in true_gains if name != CONTROL]
        self.sizes = dict.fromkeys(true_gains, TOTAL)  # how many problems each has been asked
        self.may_stop = False

    def rerun_until_decided(self) -> None:
        """Replay the study with early stopping: start at zero problems, and add more as needed.

        `next_sizes` is the stopping rule. It reads this study's results so far, and returns the
        new number of problems for each condition that needs more.
        """
        self.sizes = dict.fromkeys(self.true_gains, 0)
        self.may_stop = True
        while larger_sizes := next_sizes(self.sizes, TOTAL, evidence=self):
            self.sizes |= larger_sizes

    def differences(self, name: str, rival: str = CONTROL, tests: float = 1) -> Differences:
        """Pair two runs on the problems that both were asked, for a test of their difference.

        The allowed rate of false claims (alpha) is divided among `tests` tests. A study that may
        stop early tests its results at several sizes, and each size gets only a share of alpha.
        """
        size = min(self.sizes[name], self.sizes[rival])
        changes = self.grades[name][:size] - self.grades[rival][:size]
        gains = int((changes > 0).sum())
        losses = int((changes < 0).sum())
        share_at_this_size = alpha_share(size, TOTAL) if self.may_stop else 1
        return yes_no_differences(gains, losses, size, share_at_this_size / tests)

    def is_decided(self, condition: str) -> bool:
        differences = self.differences(condition, tests=len(self.conditions))
        return outcomes([differences], MARGIN) != ["undecided"]

    def by_cost(self) -> list[str]:
        """Return the conditions, the cheapest first and the control last."""
        return list(self.true_gains)

    def lead(self, condition: str, rival: str) -> Differences:
        """Return the condition's grades minus the rival's, to test if it is near the best."""
        # All conditions share the error rate. It is doubled, since the claim is one-sided.
        return self.differences(condition, rival, tests=len(self.true_gains) / 2)

    def verdicts(self) -> Sequence[str]:
        return outcomes([self.differences(name) for name in self.conditions], MARGIN)

    def claims_a_difference(self) -> bool:
        return any(verdict in ("higher", "lower") for verdict in self.verdicts())

    def makes_false_claim(self) -> bool:
        return any(map(is_false_claim, self.verdicts(), self.true_gains.values()))

    def named_cheapest(self) -> str | None:
        """Return the cheapest condition that is shown to be within the margin of the best."""
        # A low p-value shows that a condition trails no rival by as much as the margin.
        p_values = {}
        for name in self.true_gains:
            leads = (self.differences(name, rival) for rival in self.true_gains if rival != name)
            p_values[name] = near_the_best_p(leads, MARGIN)
        return next(iter(near_the_best(p_values)), None)  # The conditions come cheapest first.

    def is_truly_near_best(self, name: str) -> bool:
        shortfall = max(self.true_gains.values()) - self.true_gains[name]
        return round(shortfall, 9) < MARGIN

    def names_a_worse_condition(self) -> bool:
        """Tell whether the study picks a condition that trails the best by the margin or more."""
        name = self.named_cheapest()
        return name is not None and not self.is_truly_near_best(name)

    def names_the_true_cheapest(self) -> bool:
        """Tell whether the study picks the cheapest condition that is truly near the best."""
        true_cheapest = next(filter(self.is_truly_near_best, self.by_cost()))
        return self.named_cheapest() == true_cheapest


GAINS = 0, 0.02, 0.03, 0.04, 0.05, 0.08, 0.14, 0.35
ERROR_SCENARIOS = {
    "1 test, no difference": Scenario([0], 0.5),
    "1 test, at the margin": Scenario([-MARGIN], 0.02),
    "6 tests, no difference": Scenario([0] * 6, 0.5),
    "6 tests, at the margin": Scenario([-MARGIN] * 6, 0.02),
    "6 tests, three of each": Scenario([-MARGIN] * 3 + [0] * 3, 0.04),
    "6 tests, one 5 points above the rest": Scenario([0] * 5 + [MARGIN], 0.02),
}
FIVE_BUDGETS = Scenario([-0.3, -0.15, -0.07, -0.01, 0], 0.01, is_nested=True)


class SingleTestFigures(NamedTuple):
    """What stopping does to a study of one test, as means over the simulated studies."""

    claims_in_plain_run: float
    claims_with_stopping: float
    problems_asked: float
    interval_holds_gain: float


class ErrorRates(NamedTuple):
    """The shares of simulated studies that make each kind of mistake."""

    false_claim_with_stopping: float
    false_claim_in_either_run: float  # if a plain run follows the one that stopped
    wrong_pick_in_plain_run: float
    wrong_pick_with_stopping: float


class Savings(NamedTuple):
    """How often the true cheapest condition is named, and what stopping saves."""

    right_pick_in_plain_run: float
    right_pick_with_stopping: float
    share_of_problems_asked: float


def single_test_figures(gain: float, trials: int, noise: float = 0.1) -> SingleTestFigures:
    """Simulate one condition with a true gain over the control, without stopping and with it.

    Return the means over `trials` studies. A plain run asks all the problems, and a run with early
    stopping asks only until its test is decided.
    """
    rows = []
    for study in Scenario([gain], noise).draw_studies(trials):
        (condition,) = study.conditions
        claims_in_plain_run = study.claims_a_difference()
        study.rerun_until_decided()
        interval = study.differences(condition).summary()
        row = SingleTestFigures(
            claims_in_plain_run=claims_in_plain_run,
            claims_with_stopping=study.claims_a_difference(),
            problems_asked=study.sizes[condition],
            interval_holds_gain=interval.low <= gain <= interval.high,
        )
        rows.append(row)
    return SingleTestFigures(*np.mean(rows, axis=0))


def error_rates(scenario: Scenario, trials: int) -> ErrorRates:
    """Return how often simulated studies go wrong, with early stopping and in a plain, full run.

    A study can go wrong in two ways. It may make a false claim about a difference. Or it may make a
    wrong pick: it recommends a cheap condition that is not truly within the margin of the best.
    Wrong picks are counted for each of the two runs. False claims are counted for the run with
    stopping, and for either of the two runs, but not for the plain run alone.
    """
    rows = []
    for study in scenario.draw_studies(trials):
        false_claim_in_plain_run = study.makes_false_claim()
        wrong_pick_in_plain_run = study.names_a_worse_condition()
        study.rerun_until_decided()
        false_claim_with_stopping = study.makes_false_claim()
        row = ErrorRates(
            false_claim_with_stopping=false_claim_with_stopping,
            false_claim_in_either_run=false_claim_with_stopping or false_claim_in_plain_run,
            wrong_pick_in_plain_run=wrong_pick_in_plain_run,
            wrong_pick_with_stopping=study.names_a_worse_condition(),
        )
        rows.append(row)
    return ErrorRates(*np.mean(rows, axis=0))


def savings(scenario: Scenario, trials: int) -> Savings:
    """Simulate the search for the cheapest condition, without stopping and with it.

    Return how often each way picks the cheapest condition that is truly within the margin of the
    best. Also return the mean share of the problems that is asked with early stopping. A plain run
    asks all of them.
    """
    rows = []
    for study in scenario.draw_studies(trials):
        right_pick_in_plain_run = study.names_the_true_cheapest()
        study.rerun_until_decided()
        row = Savings(
            right_pick_in_plain_run=right_pick_in_plain_run,
            right_pick_with_stopping=study.names_the_true_cheapest(),
            share_of_problems_asked=float(np.mean(list(study.sizes.values()))) / TOTAL,
        )
        rows.append(row)
    return Savings(*np.mean(rows, axis=0))


def false_claims_by_peeking(trials: int) -> float:
    """Return the rate of false claims if a user keeps testing while adding more problems.

    The user raises --limit by `BLOCK` problems at a time, and each time runs the ordinary test,
    which does not correct for repeated testing. The two runs do not truly differ.
    """

    def ever_claims(study: SimulatedStudy) -> bool:
        """Test after each block of problems but the last, and tell whether any claim is false."""
        for size in range(BLOCK, TOTAL, BLOCK):
            study.sizes = dict.fromkeys(study.sizes, size)
            if study.makes_false_claim():
                return True
        return False

    studies = ERROR_SCENARIOS["1 test, no difference"].draw_studies(trials)
    return float(np.mean([ever_claims(study) for study in studies]))


def print_single_tests(trials: int) -> None:
    """Print what early stopping does to a study of one test, in a column for each true gain."""
    headings = ["True gain, points", *(f"{100 * gain:g}" for gain in GAINS)]
    labels = [
        "Claims a difference, plain run",
        "Claims a difference, stopping",
        "Problems asked, stopping",
        "Interval contains the true gain, stopping",
    ]
    columns = [single_test_figures(gain, trials) for gain in GAINS]
    rows = dict(zip(labels, np.transpose(columns), strict=True))
    print(markdown_table(headings, rows), flush=True)


def print_error_rates(trials: int) -> None:
    """Print a table of each scenario's error rates, with early stopping and in a plain, full run.

    Each study picks the cheapest condition that is shown to be within the margin of the best. It
    picks a worse condition if that one truly trails the best by the margin or more.
    """
    headings = [
        "Studies",
        "False claim, stopping",
        "False claim, stopping or a later plain run",
        "Picks a worse condition, plain run",
        "Picks a worse condition, stopping",
    ]
    rows = {label: error_rates(scenario, trials) for label, scenario in ERROR_SCENARIOS.items()}
    print(markdown_table(headings, rows), flush=True)


def main(trials: int = TRIALS) -> None:
    """Print the tables and figures on early stopping for docs/statistics.md.

    They compare a run that stops once its tests are decided with a plain run of all the problems.
    """
    print_single_tests(trials)
    print_error_rates(trials)

    # A good condition is one whose true accuracy is within the margin of the best condition's.
    headings = [
        "Study",
        "Picks the cheapest good condition, plain run",
        "Picks the cheapest good condition, stopping",
        "Share of problems asked, stopping",
    ]
    print(markdown_table(headings, {"Five budgets": savings(FIVE_BUDGETS, trials)}))

    noisy_test = single_test_figures(0.14, trials, noise=0.25)
    print(f"A gain of 14 with 25% noise asks {noisy_test.problems_asked:.0f} problems.")
    peeking_rate = false_claims_by_peeking(trials)
    print(f"Raising --limit a block at a time gives {peeking_rate:.1%} false claims.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
