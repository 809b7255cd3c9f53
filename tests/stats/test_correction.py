"""The difference that labels correct."""

import numpy as np
import pytest

from cotstudy.stats.correction import CorrectedDifference, corrected_difference, looks_hand_picked
from cotstudy.stats.paired import Differences
from tools.simulate_labels import BIASED_SCENARIOS, MARGIN, draw_trials, is_false_claim


def by_problem(values, first=0):
    return {f"{index:03}": float(value) for index, value in enumerate(values, start=first)}


def test_the_estimate_is_the_judges_difference_plus_its_mean_error():
    differences = by_problem([1, 0, 0, 0] * 50)
    condition_errors = by_problem([-1] * 8 + [0] * 32)
    corrected = corrected_difference(differences, condition_errors, by_problem([0] * 40))
    assert (corrected.uncorrected, corrected.difference) == (0.25, pytest.approx(0.25 - 8 / 40))
    assert corrected.bias_p == pytest.approx(2 * 0.5**8)

    one_of_three = corrected_difference(
        differences, condition_errors, by_problem([0] * 40), test_count=3
    )
    assert one_of_three.bias_p == pytest.approx(3 * corrected.bias_p)
    assert one_of_three.low < corrected.low

    control_errors = by_problem([-1] * 2 + [0] * 18, first=100)  # of other problems
    corrected = corrected_difference(differences, condition_errors, control_errors)
    assert corrected.difference == pytest.approx(0.25 - 8 / 40 + 2 / 20)


def test_with_every_reply_labelled_the_judge_plays_no_part():
    labels, grades = np.random.default_rng(0).integers(0, 2, size=(2, 2, 80))
    errors = labels - grades
    corrected = corrected_difference(by_problem(grades[0] - grades[1]), *map(by_problem, errors))
    plain = Differences(labels[0] - labels[1]).summary()
    assert (corrected.difference, corrected.low, corrected.high) == pytest.approx(
        (plain.difference, plain.low, plain.high)
    )


def test_a_few_labels_that_all_agree_do_not_prove_the_judge_right():
    agreeing = by_problem([0] * 30)
    corrected = corrected_difference(by_problem([0] * 5000), agreeing, agreeing)
    assert corrected.high > 0.1  # One error in ten would be missed about one time in 24.


@pytest.mark.parametrize(
    ("uncorrected", "is_significant", "corrected", "bias_p", "contradicts"),
    [
        (0.2, True, (0.12, -0.1, 0.3), 0.01, True),
        (0.2, True, (0.07, -0.2, 0.3), 0.13, True),
        (0.1, True, (0.03, -0.2, 0.3), 0.5, False),
        (0.2, True, (0.15, -0.1, 0.4), 0.13, False),
        (0.4, True, (0.2, 0.1, 0.3), 0.01, False),
        (0.1, True, (0.25, -0.05, 0.5), 0.01, False),
        (-0.03, True, (-0.2, -0.3, -0.1), 0.01, True),
        (0.0, False, (-0.2, -0.4, 0.01), 0.01, True),
        (0.0, False, (-0.06, -0.3, 0.2), 0.13, False),
    ],
)
def test_when_labels_contradict(uncorrected, is_significant, corrected, bias_p, contradicts):
    difference = CorrectedDifference(uncorrected, is_significant, *corrected, bias_p, 60, 400)
    assert difference.contradicts_measure(margin=0.05) == contradicts


def test_labels_of_only_the_failures_are_noticed_and_a_random_part_is_not():
    values = by_problem([0, 1] * 100)
    assert looks_hand_picked(values, {key for key in list(values)[:60] if not values[key]})
    assert not looks_hand_picked(values, set(list(values)[:60]))
    assert not looks_hand_picked(by_problem([1] * 100), {"000", "001"})


@pytest.mark.slow
def test_a_biased_judge_makes_false_claims_and_the_corrected_difference_does_not():
    trials = draw_trials(BIASED_SCENARIOS[0], label_count=30, count=100)
    assert sum(is_false_claim(trial.judges_outcome, 0) for trial in trials) > 90
    assert sum(is_false_claim(trial.corrected.outcome(MARGIN), 0) for trial in trials) <= 5
