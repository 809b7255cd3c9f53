"""Verdicts on tokens, on efforts and on savings claim no more than the replies show."""

import random

import pytest
from helpers import prompt_of
from scripted_runs import compared, gold, named, reply, right, run, study_of, verdict, wrong

from cotstudy.compare.stopping import InterimEvidence
from cotstudy.experiment.schema import Prediction
from cotstudy.report.cheapest import cheapest_verdicts
from cotstudy.report.tables import tables
from cotstudy.stats.estimates import Estimate


def whole(tokens):
    return lambda number: right(number, tokens=tokens + number % 3)


def cut_off(tokens, text="First we"):
    return lambda number: reply(text, "length", tokens)


def lost(stop_reason, every, tokens=0):
    """Return replies of 100 tokens, of which one in `every` is lost."""
    return lambda n: whole(100)(n) if n % every else reply("", stop_reason, tokens)


LOOP = "So he has 9. " * 12


@pytest.mark.parametrize(
    ("control", "condition", "expected"),
    [
        (cut_off(100), cut_off(100), "replies cut off"),
        (cut_off(100, LOOP), cut_off(100, LOOP), "replies cut off"),
        (cut_off(100, "The answer is 4. And"), cut_off(100), "replies cut off"),
        (whole(1000), cut_off(100), "replies cut off"),
        (whole(100), lost("refusal", every=3), "replies refused"),
        (whole(100), cut_off(1000), "raises"),
        (cut_off(160, LOOP), whole(6), "lowers"),
        (lambda n: whole(6)(n) if n else cut_off(160)(n), cut_off(160, LOOP), "raises"),
        (whole(10), lost("refusal", every=3), "raises"),
        (whole(1000), lost("refusal", every=3), "lowers"),
        (whole(100), whole(100), "within margin"),
    ],
)
def test_a_verdict_on_tokens_must_survive_the_replies_that_are_not_whole(
    control, condition, expected
):
    assert verdict(compared(run("a", control), run("b", condition), measure="tokens")) == expected


def test_more_problems_would_not_decide_tokens_that_are_cut_off():
    arms = (run(name, cut_off(100), size=10) for name in "ab")
    assert verdict(compared(*arms, measure="tokens")) == "replies cut off"


@pytest.mark.parametrize(
    ("reply_to", "bound", "expected"),
    [
        (cut_off(100), {"below": "500"}, "cannot tell"),
        (cut_off(100), {"above": "50"}, "held"),
        (whole(100), {"below": "500"}, "held"),
    ],
)
def test_a_cut_off_amount_is_a_lower_bound_in_a_prediction(reply_to, bound, expected):
    predictions = (Prediction(measure="tokens", condition="a", **bound),)
    assert (
        compared(run("a", reply_to), predictions=predictions).prediction_outcomes[0].verdict
        == expected
    )


def efforts(*names):
    return {name: prompt_of([], chat=True, thinking=name).condition for name in names}


def sampled(mean_tokens, seed, is_shown=False):
    """Return right replies whose thinking varies in length, as a sampling server's does."""
    generator = random.Random(seed)

    def reply_to(number):
        tokens = round(mean_tokens * generator.uniform(0.5, 1.5))
        if not is_shown:
            return right(number, tokens=tokens + 5, unseen_tokens=tokens)
        thinking = " ".join(f"w{generator.random():.3f}" for _ in range(tokens))
        return reply(f"<think>{thinking}</think>The answer is {gold(number)}.", tokens=None)

    return reply_to


@pytest.mark.slow
@pytest.mark.parametrize("is_shown", [False, True])
@pytest.mark.parametrize(("low", "expected"), [(20, "thinking unchanged"), (12, "within margin")])
def test_efforts_must_differ_in_how_much_was_thought(is_shown, low, expected):
    arms = run("high", sampled(20, 0, is_shown)), run("low", sampled(low, 1, is_shown))
    c = compared(*arms, conditions=efforts("high", "low"))
    assert verdict(c) == expected
    if not is_shown:
        assert named(c) == ("low" if expected == "within margin" else expected)


def test_efforts_on_few_problems_are_undecided_and_not_doubted():
    arms = run("high", sampled(900, 0), size=4), run("low", sampled(200, 1), size=4)
    assert verdict(compared(*arms, conditions=efforts("high", "low"))) == "undecided"


def test_an_effort_may_be_set_against_the_models_default():
    conditions = efforts("low") | {"default": prompt_of([], chat=True).condition}
    c = compared(
        run("default", sampled(900, 0)), run("low", sampled(200, 1)), conditions=conditions
    )
    assert (verdict(c), named(c), c.warnings) == ("within margin", "low", [])


@pytest.mark.parametrize("effort", ["minimal", "low"])
def test_a_low_effort_without_thinking_is_the_switch_working(effort):
    arms = run("high", sampled(900, 0)), run(effort, whole(5))
    c = compared(*arms, conditions=efforts("high", effort))
    assert (verdict(c), named(c), c.warnings) == ("within margin", effort, [])


def test_a_high_effort_without_thinking_is_not():
    arms = run("high", whole(5)), run("minimal", whole(5))
    assert verdict(compared(*arms, conditions=efforts("high", "minimal"))) == "no thinking seen"


@pytest.mark.parametrize(("tokens", "is_cheaper"), [(99, False), (70, True)])
def test_the_sentence_the_answer_and_the_stop_agree_on_a_saving(tokens, is_cheaper):
    arms = run("a", sampled(100, 0)), run("b", sampled(tokens, 1))
    c = compared(*arms)
    assert named(c) == ("b" if is_cheaper else "no saving shown")
    assert ("of the tokens" in str(cheapest_verdicts(c))) == is_cheaper
    assert InterimEvidence(study_of(*arms), 1, 1).by_cost() == (
        ["b", "a"] if is_cheaper else ["a", "b"]
    )


@pytest.mark.parametrize(("tokens", "is_cheaper"), [(100, False), (50, True)])
def test_the_best_costs_least_only_if_that_is_shown(tokens, is_cheaper):
    c = compared(
        run("a", lambda n: wrong(n, tokens=100 + (n == 0))),
        run("b", lambda n: right(n, tokens=tokens)),
    )
    assert named(c) == "b"
    assert ("costs least" in cheapest_verdicts(c)[0].claim) == is_cheaper


def test_a_summary_of_the_thinking_has_its_caveat():
    def summarized(number):
        return reply(f"<think>I added.</think>The answer is {gold(number)}.", is_summary=True)

    (warning,) = compared(run("a", right), run("b", summarized)).warnings
    assert "only a summary of the thinking, in m · b (120 of 120)" in warning


def test_the_judges_bill_is_shown_apart():
    judged = run("a", right)
    judged.estimates["cost", "price/judges_per_1000"] = Estimate(2.5)
    header, row = tables(compared(judged))["spending"].as_text_rows()
    assert dict(zip(header, row, strict=True))["Extra for judging 1,000"] == "2.5"


@pytest.mark.parametrize("measure", ["accuracy", "tokens"])
def test_many_failed_requests_void_a_verdict(measure):
    control = run("a", lambda n: whole(100 if n % 3 else 300)(n))
    assert (
        verdict(compared(control, run("b", lost("failed", 3, None)), measure=measure))
        == "requests failed"
    )


def test_one_failed_request_is_noted_and_voids_nothing():
    c = compared(run("a", whole(900)), run("b", lost("failed", 120, None)))
    assert (verdict(c), named(c)) == ("within margin", "b")
    assert "failed some requests for good, so they are unanswered, in m · b (1 of" in c.warnings[0]
