"""Links, curves, sentences and figures of the report, in the cases that are easy to get wrong."""

from dataclasses import replace

import pytest
from helpers import prompt_of
from scripted_runs import compared, reply, right, run, wrong

from cotstudy.compare.predictions import PredictionOutcome
from cotstudy.experiment.schema import Prediction
from cotstudy.report.figures.worth import _thinking_curves
from cotstudy.report.findings import _describe_chance
from cotstudy.report.page import _is_nonzero_count
from cotstudy.report.tables.table import CountCell
from cotstudy.report.tables.tests import _prediction_row
from cotstudy.scoring.estimates import _cost_entries
from cotstudy.settings import Decoding, Hinting
from cotstudy.stats.estimates import Estimate


@pytest.mark.parametrize(
    ("text", "has_link"), [("0", False), ("0/30", False), ("0.5/30", True), ("10/30", True)]
)
def test_every_count_above_zero_has_a_link(text, has_link):
    assert _is_nonzero_count(CountCell(text, None, "wrong")) == has_link


def test_a_run_without_a_test_against_chance_is_not_implied_to_beat_it():
    arms = [run(name, wrong, size=6) for name in "abcd"]
    assert _describe_chance(compared(*arms)).endswith("in any run.")

    class WithLastRunUntested:
        def __getattr__(self, name):
            return getattr(comparison, name)

        def estimate_of(self, arm, *key):
            return None if arm.condition == "d" else comparison.estimate_of(arm, *key)

    comparison = compared(*arms)
    assert _describe_chance(WithLastRunUntested()).endswith("in m · a, m · b and m · c.")


def curves(**settings_by_name):
    plain = prompt_of([], chat=True, thinking=True).condition
    conditions = {
        name: replace(plain, name=name, **keys) for name, keys in settings_by_name.items()
    }
    arms = [run(name, right, size=2) for name in conditions]
    groups = _thinking_curves(compared(*arms, conditions=conditions), arms)
    return [[arm.condition for arm in group] for group in groups]


@pytest.mark.parametrize(
    "difference",
    [{"hint": Hinting(say="{hint}?")}, {"variant": "v"}, {"decoding": Decoding(temperature=1)}],
)
def test_a_curve_leaves_out_a_run_that_differs_in_more_than_its_budget(difference):
    assert curves(a={"budget": 8}, b={"budget": 16} | difference, full={}) == [["a", "full"]]


def test_an_unlimited_run_joins_the_curve_of_each_way_to_end_a_budget():
    assert curves(
        forced={"budget": 8, "after_budget": "answer"},
        free={"budget": 8, "after_budget": "reply"},
        full={"decoding": Decoding(max_new_tokens=9000)},
    ) == [["forced", "full"], ["free", "full"]]


@pytest.mark.parametrize(("bound", "value"), [("a", 25), ("10%", 0.25)])
def test_a_predicted_difference_is_exported_in_points(bound, value):
    comparison = compared(run("a", right, size=2), run("b", right, size=2))
    prediction = Prediction(measure="accuracy", condition="b", above=bound)
    outcome = PredictionOutcome(prediction, "m", False, observed=Estimate(0.25, 0.125, 0.5))
    assert _prediction_row(comparison, outcome)["Found (95%)"].numbers["value"] == value


def test_failed_replies_have_no_part_in_the_latency():
    def reply_to(number):
        if number > 0:
            return reply("", stop_reason="failed", tokens=0)
        return right(number, served="m", token_ends=[18], token_seconds=[2.0])

    results = run("c", reply_to, size=3).results
    assert dict(_cost_entries(results))["cost", "latency/median_seconds"] == 2
    assert ("cost", "latency/median_seconds") not in dict(_cost_entries(results[1:]))
