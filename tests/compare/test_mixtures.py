"""A setting for each group of `--by`, and `escalate`, against a fixed setting of equal cost."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import prompt_of
from scripted_runs import compared, gold, right, run, wrong

from cotstudy.records import Problem
from cotstudy.report.findings import as_json
from cotstudy.report.mixtures import cascade_verdicts, mixture_verdicts
from cotstudy.settings import Method
from cotstudy.stats.mixtures import best_blend, choose_by_group
from tools.simulate_recommendation import SCENARIOS, SIMULATIONS, error_rate


def is_hard(number):
    return number % 4 == 0


def problem(number):
    level = "hard" if is_hard(number) else "easy"
    return Problem(f"Sum {number}?", str(gold(number)), columns={"level": level})


def quick_and_thinking():
    """Return a run that fails the hard problems, and a costlier one that does not."""
    quick = run("quick", lambda n: (wrong if is_hard(n) else right)(n, tokens=100), problem=problem)
    return quick, run("thinking", lambda n: right(n, tokens=1000), problem=problem)


def test_each_group_gets_its_setting():
    comparison = compared(*quick_and_thinking(), by="level")
    (verdict,) = mixture_verdicts(comparison)
    assert verdict.claim == "By level, use quick for “easy”; thinking for “hard”."
    mixture = as_json(comparison)["mixture"]
    assert (mixture["score"], mixture["chosen_on"], mixture["measured_on"]) == (1, 60, 60)
    # Sending the same share to `thinking` at random costs as much, and misses the other hard ones.
    hard_share = (mixture["cost"] - 100) / 900
    assert mixture["fixed"]["cost"] == pytest.approx(mixture["cost"])
    assert mixture["fixed"]["gain"]["value"] == pytest.approx(hard_share * (1 - hard_share))
    assert 0.1 < hard_share < 0.4
    assert as_json(compared(*quick_and_thinking()))["mixture"] is None


def test_a_mixture_without_a_clear_gain_is_not_advised():
    def is_missed(number):
        return number % 20 == 0

    quick = run(
        "quick", lambda n: (wrong if is_missed(n) else right)(n, tokens=100), problem=problem
    )
    _, thinking = quick_and_thinking()
    (verdict,) = mixture_verdicts(compared(quick, thinking, by="level"))
    assert verdict.claim == "Choosing by level is not shown to beat a fixed setting of equal cost."
    assert verdict.evidence.startswith(
        "If you do choose by level, use quick for “easy”; thinking for “hard”."
    )


def test_a_mixture_is_measured_on_problems_that_did_not_choose_it():
    lucky = np.tile([1.0, 0.0], 10)  # right on just the problems that choose
    scores = np.array([lucky, np.ones(20)])
    mixture = choose_by_group(scores, np.array([[1] * 20, [9] * 20]), ["a"] * 20, margin=0.05)
    assert mixture.setting_by_group == {"a": 0}
    assert mixture.held_out_values(scores).mean() == 0
    assert mixture.worst_loss(scores, scores) == 1


@pytest.mark.parametrize(
    ("cost", "blend"), [(0.5, {0: 1}), (1, {0: 1}), (2, {0: 0.75, 2: 0.25}), (8, {2: 1})]
)
def test_the_fixed_setting_is_the_best_that_the_cost_buys(cost, blend):
    assert best_blend(np.array([0.5, 0.55, 0.9, 0.8]), np.array([1, 2, 5, 7]), cost) == blend


def test_a_cascade_is_set_against_a_fixed_setting_of_equal_cost():
    cascade = run("both", lambda n: right(n, tokens=1200 if is_hard(n) else 200), problem=problem)
    escalating = replace(prompt_of([]).condition, method=Method(name="escalate"))
    comparison = compared(*quick_and_thinking(), cascade, conditions={"both": escalating})
    (verdict,) = cascade_verdicts(comparison)
    assert f"{verdict.claim} {verdict.evidence}" == (
        "Thinking only when in doubt (both) beats a fixed setting of equal cost. "
        "With it, accuracy is 100.0%, at 450 tokens a problem. "
        "That is 15.3 points higher than spending as much blindly: thinking on a random "
        "39% of the problems, and quick on the rest."
    )
    assert as_json(comparison)["recommendation"]["condition"] == "both"


@pytest.mark.slow
@pytest.mark.parametrize("name", SIMULATIONS)
def test_the_true_loss_seldom_exceeds_the_stated_worst(name):
    assert error_rate(name, 16, 200, SCENARIOS[1], studies=200) <= 0.05
