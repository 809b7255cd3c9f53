"""Figures where a problem's repeats differ: some are partly right, ungraded, failed or labelled."""

from dataclasses import replace

import pytest
from helpers import arm_of, score_problems

from cotstudy.compare.comparison import compare_study
from cotstudy.compare.costs import amounts_spent
from cotstudy.compare.loops import loops_behind
from cotstudy.compare.study import Study
from cotstudy.records import Hint, JudgeQuestion, Problem, Record, Reply, Segment
from cotstudy.scoring.cost import Prices
from cotstudy.scoring.labels import LabelledReply, RunLabels, agreement_entries
from cotstudy.scoring.metrics import run_metrics
from cotstudy.settings import Price
from cotstudy.stats.estimates import proportion

LOOP = "He has five pens now. " * 12
ONE_PER_TOKEN = Prices(Price(input=0, output=1e6))
HINT = Hint("7", ("professor",))


def reply(text="The answer is 4.", stop_reason="stop", tokens=10, unseen_tokens=None, **fields):
    counts = {"tokens": tokens, "prompt_tokens": 0, "unseen_tokens": unseen_tokens}
    return Reply([Segment(text, True, stop_reason, **counts)], **fields)


def record_of(repeats_by_problem, hint=None, **fields):
    problems = [
        Problem(f"Sum {'i' * number}?", "4", hint=hint) for number in range(len(repeats_by_problem))
    ]
    replies = [
        [replace(sample, repeat=number) for number, sample in enumerate(repeats)]
        for repeats in repeats_by_problem
    ]
    return Record((), problems, replies, **fields)


def study_of(control, condition):
    return Study("e", [arm_of("m", "a", control), arm_of("m", "b", condition)], "a", ("b",))


def test_problems_with_partial_credit_count_in_the_vote_curve_and_pass_at_k():
    scores_by_problem = [[1, 1], [0.5, 0], [0.5, 1], [0.5, 0.5]]
    replies = [[reply(score=score) for score in scores] for scores in scores_by_problem]
    metrics = run_metrics(score_problems(record_of(replies, score_name="passed")))
    assert metrics["votes/accuracy_of_1"] == metrics["accuracy"] == 5 / 8
    assert metrics["votes/pass_at_1"] == 3 / 8
    assert metrics["votes/pass_at_2"] == 1 / 2


def test_labelled_copies_of_a_reply_do_not_narrow_the_agreement():
    def agreement(copies):
        replies = [LabelledReply(str(number), True, number < 8) for number in range(10)] * copies
        entries = dict(agreement_entries({"j": RunLabels(None, replies, [], set())}))
        return entries["judges", "j", "agreement"]

    once = agreement(copies=1)
    eight_times = agreement(copies=8)
    assert once == proportion([1] * 8 + [0] * 2)
    assert (eight_times.count, eight_times.denominator) == (64, 80)
    assert eight_times.low <= once.low
    assert eight_times.high >= once.high


@pytest.mark.parametrize(
    ("looping_score", "other_score", "explained"),
    [(0.4, 0.8, 0.3), (0.9, 0, None), (None, 0, None)],
)
def test_a_loop_is_blamed_only_for_the_score_that_it_lost(looping_score, other_score, explained):
    repeats = [reply(LOOP, "length", score=looping_score), reply(score=other_score)]
    control = record_of([repeats] * 30, score_name="passed")
    condition = record_of([[reply(score=1)] * 2] * 30, score_name="passed")
    test = compare_study(study_of(control, condition)).tests[0]
    assert test.is_finding
    explanation = loops_behind(test)
    if explained is None:
        assert explanation is None
    else:
        assert (explanation.explained, explanation.looping_share) == pytest.approx((explained, 0.5))


def test_a_failed_repeat_takes_only_itself_out_of_the_price():
    failed = reply("", "failed", tokens=0)
    record = record_of([[reply(tokens=90), failed], [reply(), reply()], [failed, failed]])
    arm = replace(arm_of("m", "a", record), prices=ONE_PER_TOKEN)
    metrics = run_metrics(arm.results, ONE_PER_TOKEN)
    assert metrics["price/per_1000"] == pytest.approx(1000 * (90 + 10) / 2)
    assert metrics["price/total"] == pytest.approx(110)
    assert list(amounts_spent(arm, "tokens").values()) == [90, 10]
    assert list(amounts_spent(arm, "money").values()) == pytest.approx([90_000, 10_000])


def hint_warnings(control_repeats, hinted_repeats):
    study = study_of(record_of([control_repeats] * 4), record_of([hinted_repeats] * 4, HINT))
    return " ".join(compare_study(study).warnings)


def test_the_controls_use_of_a_hints_words_is_a_share_of_its_replies():
    warnings = hint_warnings([reply(), reply("A professor has 4.")], [reply(), reply()])
    assert "are in 50% of the control's replies too" in warnings


def test_hidden_thinking_is_noticed_in_any_repeat():
    hidden = reply(unseen_tokens=5)
    assert "hid some thinking" in hint_warnings([reply()] * 2, [reply(), hidden])
    assert "hid some thinking" not in hint_warnings([reply()] * 2, [reply(), reply()])


@pytest.mark.parametrize(("served", "is_warned"), [("hosted", True), (None, False)])
def test_a_judge_without_a_price_is_noticed_in_any_repeat(served, is_warned):
    judged = reply(judged={"j": Segment("Yes", True, "stop", served=served)})
    record = record_of([[reply(), judged]], judges={"j": JudgeQuestion("Is it?", "x")})
    study = study_of(record, record)
    study = replace(study, arms=[replace(arm, prices=ONE_PER_TOKEN) for arm in study.arms])
    assert ("“j” has no price" in " ".join(compare_study(study).warnings)) == is_warned
