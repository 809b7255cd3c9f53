"""Simulates how a user's own grades (labels) correct a judge's, for docs/statistics.md.

Run it as `python -m tools.simulate_labels [TRIALS]`. Each study has two runs, whose replies are
truly right or wrong. A judge grades them all, and the user labels a random part without mistakes.
"""

import sys
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np

from cotstudy.stats.correction import CorrectedDifference, corrected_difference
from cotstudy.stats.paired import Differences, Outcome, outcomes

PROBLEMS = 400
LABELLED_PROBLEMS = (30, 60, 150)
MARGIN = 0.05
TRIALS = 500
# A problem's chance of a right reply is drawn from this range, so the true difference fits beside.
EASE_RANGE = (0.2, 0.8)


@dataclass(frozen=True)
class Scenario:
    """A true difference, and how the judge and the labels relate to it."""

    title: str
    true_difference: float
    false_yes_rate: float  # the share of the condition's wrong replies that the judge passes
    error_rate: float = 0.03  # how often it misjudges any other reply, right or wrong
    repeats: int = 1
    labels_same_problems: bool = True


BIASED_SCENARIOS = (
    Scenario("Passes 40%, no difference", 0, 0.4),
    Scenario("Passes 15%, no difference", 0, 0.15),
    Scenario("Passes 30%, a loss of 5 points", -0.05, 0.3),
    Scenario("Passes 40%, four repeats", 0, 0.4, repeats=4),
    Scenario("Passes 40%, runs labelled on other problems", 0, 0.4, labels_same_problems=False),
)
FAIR_SCENARIOS = (
    Scenario("Errs on 3%, a gain of 20 points", 0.2, 0.03),
    Scenario("Errs on 10%, a gain of 10 points", 0.1, 0.1, error_rate=0.1),
    Scenario("Errs on 10%, no difference", 0, 0.1, error_rate=0.1),
)


class Trial(NamedTuple):
    """What one simulated study shows, by the judge alone and as the labels correct it."""

    judges_outcome: Outcome
    corrected: CorrectedDifference


def draw_trial(rng: np.random.Generator, scenario: Scenario, label_count: int) -> Trial:
    """Simulate a study that a fallible judge grades, and correct it by the user's true labels.

    The judge may pass the condition's wrong replies more often than the control's. In each run, the
    user labels the first reply to `label_count` random problems.
    """
    ease = rng.uniform(*EASE_RANGE, size=(PROBLEMS, 1))  # the control's chance of being right
    shape = (PROBLEMS, scenario.repeats)
    control_truth = rng.random(shape) < ease
    condition_truth = rng.random(shape) < ease + scenario.true_difference
    control_grades = judge(
        rng, control_truth, false_yes_rate=scenario.error_rate, false_no_rate=scenario.error_rate
    )
    condition_grades = judge(
        rng,
        condition_truth,
        false_yes_rate=scenario.false_yes_rate,
        false_no_rate=scenario.error_rate,
    )
    differences = condition_grades.mean(axis=1) - control_grades.mean(axis=1)

    control_labelled = rng.choice(PROBLEMS, label_count, replace=False)
    condition_labelled = control_labelled
    if not scenario.labels_same_problems:
        condition_labelled = rng.choice(PROBLEMS, label_count, replace=False)
    corrected = corrected_difference(
        {str(index): difference for index, difference in enumerate(differences)},
        condition_errors=errors(condition_truth, condition_grades, condition_labelled),
        control_errors=errors(control_truth, control_grades, control_labelled),
    )
    (judges_outcome,) = outcomes([Differences(differences)], MARGIN)
    return Trial(judges_outcome, corrected)


def judge(
    rng: np.random.Generator, truth: np.ndarray, false_yes_rate: float, false_no_rate: float
) -> np.ndarray:
    """Return a fallible judge's grade, 0 or 1, for each reply. `truth` says which are right."""
    chance_of_yes = np.where(truth, 1 - false_no_rate, false_yes_rate)
    return (rng.random(truth.shape) < chance_of_yes).astype(float)


def errors(truth: np.ndarray, grades: np.ndarray, labelled: np.ndarray) -> dict[str, float]:
    """Return the true grade minus the judge's, for the first reply to each labelled problem."""
    return {str(index): float(truth[index, 0] - grades[index, 0]) for index in labelled}


def is_false_claim(outcome: Outcome, true_difference: float) -> bool:
    """Tell whether an outcome claims what is not so. "undecided" claims nothing."""
    return {
        "higher": true_difference <= 0,
        "lower": true_difference >= 0,
        "within margin": abs(true_difference) >= MARGIN,
        "undecided": False,
    }[outcome]


def draw_trials(scenario: Scenario, label_count: int, count: int) -> list[Trial]:
    """Simulate `count` studies, which are the same in every call."""
    rng = np.random.default_rng(label_count)
    return [draw_trial(rng, scenario, label_count) for _ in range(count)]


def row(title: str, cells: list[str]) -> str:
    return f"| {' | '.join([title, *cells])} |"


def percent(events: list[bool]) -> str:
    return f"{fmean(events):.1%}"


def biased_row(scenario: Scenario, trial_count: int) -> str:
    """Return a table row with the rates of false claims under a judge that favours one run.

    The first cell is for the judge alone. Then, for each number of labels from the user, a cell
    gives the rate once those labels correct the difference. The last cell is how often the judge
    makes a false claim and the labels fail to expose it, again for each number of labels.
    """
    truth = scenario.true_difference
    judge_is_wrong = []
    corrected_cells = []
    unexposed_rates = []
    for label_count in LABELLED_PROBLEMS:
        corrected_is_wrong = []
        wrong_verdict_stands = []
        for judges_outcome, corrected in draw_trials(scenario, label_count, trial_count):
            is_wrong = is_false_claim(judges_outcome, truth)
            judge_is_wrong.append(is_wrong)
            corrected_is_wrong.append(is_false_claim(corrected.outcome(MARGIN), truth))
            wrong_verdict_stands.append(is_wrong and not corrected.contradicts_measure(MARGIN))
        corrected_cells.append(percent(corrected_is_wrong))
        unexposed_rates.append(percent(wrong_verdict_stands))
    cells = [percent(judge_is_wrong), *corrected_cells, ", ".join(unexposed_rates)]
    return row(scenario.title, cells)


def fair_row(scenario: Scenario, trial_count: int) -> str:
    """Return a table row on how the user's labels affect the verdict of an unbiased judge.

    Its cells are how often the labels wrongly discredit the judge, how often the corrected interval
    shows a gain, and that interval's mean half-width in points. Each cell has a figure for each
    number of labels.
    """
    contradicted_rates = []
    gain_rates = []
    half_widths = []
    for label_count in LABELLED_PROBLEMS:
        corrections = [trial.corrected for trial in draw_trials(scenario, label_count, trial_count)]
        contradictions = [corrected.contradicts_measure(MARGIN) for corrected in corrections]
        contradicted_rates.append(percent(contradictions))
        gain_rates.append(percent([corrected.low > 0 for corrected in corrections]))
        half_width = fmean(corrected.high - corrected.low for corrected in corrections) / 2
        half_widths.append(f"±{100 * half_width:.0f}")
    cells = [", ".join(figures) for figures in (contradicted_rates, gain_rates, half_widths)]
    return row(scenario.title, cells)


def print_header(title: str, headings: list[str]) -> None:
    print(row(title, headings))
    print(row("---", ["---"] * len(headings)))


def main(trial_count: int = TRIALS) -> None:
    """Print how well a user's labels correct a model that judges replies.

    The first table is for judges that favour one run, and the second is for fair judges.
    """
    corrected_headings = [f"Corrected, {count} labels" for count in LABELLED_PROBLEMS]
    print_header(
        "False claims",
        ["Judge alone", *corrected_headings, "Judge's false claim is not contradicted"],
    )
    for scenario in BIASED_SCENARIOS:
        print(biased_row(scenario, trial_count), flush=True)
    print()
    print_header(
        "A fair judge",
        [
            "Labels contradict the judge",
            "Corrected interval shows a gain",
            "Its half-width, in points",
        ],
    )
    for scenario in FAIR_SCENARIOS:
        print(fair_row(scenario, trial_count), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
