"""Predictions that one condition is as good as another, and `compare --check`."""

import json

import pytest
from helpers import cli, import_texts, write
from scripted_runs import compared, reply, right, run, wrong

from cotstudy.errors import StudyError
from cotstudy.experiment.load import load_experiment
from cotstudy.experiment.schema import Prediction
from cotstudy.report.predictions import failed_checks


def outcome(production, short, measure="accuracy"):
    prediction = Prediction(measure=measure, condition="short", as_good_as="production")
    arms = run("production", production), run("short", short)
    (result,) = compared(*arms, predictions=(prediction,)).prediction_outcomes
    return result.threat.label if result.threat else result.verdict


def missing(count):
    return lambda number: (wrong if number < count else right)(number)


@pytest.mark.parametrize(
    ("production_misses", "short_misses", "verdict"),
    [(0, 0, "held"), (40, 0, "held"), (0, 6, "undecided"), (0, 30, "refuted")],
)
def test_as_good_as_rules_out_a_loss_of_the_margin(production_misses, short_misses, verdict):
    assert outcome(missing(production_misses), missing(short_misses)) == verdict


@pytest.mark.parametrize(("tokens", "verdict"), [(50, "held"), (200, "refuted")])
def test_where_less_is_better_only_more_is_worse(tokens, verdict):
    def production(number):
        return right(number, tokens=100)

    assert outcome(production, lambda n: right(n, tokens=tokens), "tokens") == verdict


@pytest.mark.slow
def test_flawed_runs_do_not_pass():
    def cut_off(number):
        return reply("First we", "length") if number < 10 else right(number)

    assert outcome(cut_off, missing(10)) == "replies cut off"
    assert outcome(wrong, wrong) == "no reply is right"


def test_a_prediction_without_a_run_fails_the_check():
    predictions = (
        Prediction(measure="accuracy", condition="a", as_good_as="b"),
        Prediction(measure="accuracy", condition="b", above="50%"),
        Prediction(measure="accuracy", condition="a", above="50%"),
    )
    comparison = compared(run("a", right), predictions=predictions)
    assert list(failed_checks(comparison, ["m"])) == [
        "not tested for m: accuracy of a is as good as b",
        "no finished run for m: accuracy of b is above 50%",
    ]


@pytest.mark.parametrize(
    ("bound", "message"),
    [
        ("as_good_as: 50%", "not in this experiment"),
        ("as_good_as: cot", "another condition"),
        ("as_good_as: standard, above: 0.5", "either"),
    ],
)
def test_as_good_as_names_one_other_condition(bound, message):
    text = f"extends: baseline\npredictions: [{{measure: accuracy, condition: cot, {bound}}}]"
    with pytest.raises(StudyError, match=message):
        load_experiment(write("e.yaml", text))


@pytest.mark.slow
def test_check_fails_unless_every_prediction_held(store):
    import_texts("e", "production", ["The answer is 4."] * 100)
    import_texts("e", "short", ["The answer is 4."] * 100)
    import_texts("e", "poor", ["The answer is 4.", "The answer is 7."] * 50)
    assert "nothing to check" in cli("compare", "e", "--check", code=1).err
    file = "predictions: [{{measure: accuracy, condition: {}, as_good_as: production}}]"
    write("experiments/e.yaml", file.format("short"))
    cli("compare", "e", "--check")
    write("experiments/e.yaml", file.format("poor"))
    failed = cli("compare", "e", "--check", "--json", code=1)
    assert "refuted for m: accuracy of poor is as good as production" in failed.err
    assert json.loads(failed.out)["predictions"][0]["verdict"] == "refuted"
