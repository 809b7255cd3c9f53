"""Grading that failed never passes for a result, and sound grading raises no doubt."""

from dataclasses import replace

import pytest
from scripted_runs import compared, gold, named, reply, right, run, verdict, wrong

from cotstudy.experiment.schema import Prediction
from cotstudy.records import JudgeQuestion, Problem, Segment
from cotstudy.report.answer import headline_verdicts, secondary_verdicts
from cotstudy.report.tables import tables

JUDGE = JudgeQuestion("Is it right?", "j", settings="s", revision="1")


def test_nothing_is_concluded_when_no_reply_is_right():
    predictions = (Prediction(measure="accuracy", condition="b", below="10%"),)
    c = compared(run("a", wrong), run("b", lambda n: wrong(n, tokens=5)), predictions=predictions)
    assert verdict(c) == named(c) == "no reply is right"
    assert c.prediction_outcomes[0].verdict == "cannot tell"
    assert "is within" not in str([*headline_verdicts(c), *secondary_verdicts(c)])
    assert verdict(compared(*c.arms, measure="tokens")) == "lowers"


def test_one_side_with_no_right_reply_is_a_result():
    predictions = (Prediction(measure="accuracy", condition="b", below="10%"),)
    c = compared(run("a", right), run("b", wrong), predictions=predictions)
    assert verdict(c) == "hurts"
    assert c.prediction_outcomes[0].verdict == "held"


def yes_or_no(number):
    return Problem(f"Is it {'i' * number}?", "no" if number % 5 else "yes", kind="yes-no")


@pytest.mark.parametrize("grader", [None, "contains"])
@pytest.mark.parametrize(
    ("answer_to", "expected"), [(lambda n: "no", "at chance"), (lambda n: yes_or_no(n).gold, "b")]
)
def test_no_cheapest_is_named_at_chance(grader, answer_to, expected):
    def run_at(condition, tokens):
        def reply_to(number):
            return reply(f"The answer is {answer_to(number)}.", tokens=tokens)

        return run(condition, reply_to, problem=yes_or_no, grader=grader)

    c = compared(run_at("a", 90), run_at("b", 10), grader=grader)
    assert verdict(c) == "within margin"
    assert named(c) == expected


@pytest.mark.parametrize(("right_replies", "expected"), [(3, "at chance"), (30, "b")])
def test_a_few_lucky_replies_name_no_cheapest(right_replies, expected):
    def run_at(condition, tokens):
        return run(condition, lambda n: (right if n < right_replies else wrong)(n, tokens=tokens))

    assert named(compared(run_at("a", 90), run_at("b", 10))) == expected


def judged_run(condition, judge, tokens, served="j-1", grader="fair"):
    def reply_to(number):
        answer = Segment("Yes", True, "stop", served=served)
        return replace(right(number, tokens=tokens), judged={"fair": answer})

    return run(condition, reply_to, grader=grader, judges={"fair": judge})


@pytest.mark.parametrize(
    ("changes", "served", "is_same_judge"),
    [
        ({}, "j-1", True),
        ({"labels": "mine"}, "j-1", True),
        ({"settings": "", "revision": ""}, None, True),
        ({"model": "k"}, "j-1", False),
        ({"ask": "Is it wrong?"}, "j-1", False),
        ({"settings": "t"}, "j-1", False),
        ({"revision": "2"}, "j-1", False),
        ({}, "j-2", False),
    ],
)
def test_runs_that_different_judges_graded_are_not_compared(changes, served, is_same_judge):
    arms = judged_run("a", JUDGE, 90), judged_run("b", replace(JUDGE, **changes), 10, served)
    predictions = (Prediction(measure="accuracy", condition="b", above="a"),)
    c = compared(*arms, grader="fair", predictions=predictions)
    expected = "within margin" if is_same_judge else "different judges"
    assert verdict(c) == verdict(compared(*arms, measure="fair")) == expected
    assert named(c) == ("b" if is_same_judge else "different judges")
    assert c.prediction_outcomes[0].verdict == ("undecided" if is_same_judge else "cannot tell")


def test_a_judge_that_grades_nothing_may_differ():
    other_judge = replace(JUDGE, model="k")
    arms = judged_run("a", JUDGE, 90, grader=None), judged_run("b", other_judge, 10, grader=None)
    assert verdict(compared(*arms)) == "within margin"


def logged_run(disagreements, score=0):
    return run("b", lambda n: replace(right(n), harness_score=score if n < disagreements else 1))


def test_many_disagreements_with_a_log_void_accuracy_and_give_both_figures():
    arms = run("a", wrong), logged_run(90)
    c = compared(*arms)
    assert verdict(c) == named(c) == "the log disagrees"
    assert "90 of 120 samples: 100.0% are right here, and 25.0% in the log" in c.warnings[0]
    assert verdict(compared(*arms, measure="tokens")) == "within margin"
    overruled = compared(*arms, grader="accuracy")
    assert verdict(overruled) == "helps"
    assert overruled.warnings == c.warnings


@pytest.mark.parametrize(("disagreements", "score"), [(0, 0), (6, 0), (90, 0.5), (90, None)])
def test_a_few_disagreements_with_a_log_change_nothing(disagreements, score):
    c = compared(run("a", wrong), logged_run(disagreements, score))
    assert verdict(c) == "helps"
    assert c.warnings == []


def misread(number):
    return reply(f"Sam hat 3 Kisten. Es sind {gold(number)} Stifte. Er braucht 2 Taschen.")


def guessed_right(number):
    return reply(f"After 3 days there are {gold(number)} pencils.")


def guessed_wrong(number):
    return reply("After 3 days there are 7 pencils.")


def misread_at_times(number):
    return misread(number) if number < 8 else guessed_wrong(number)


def looping(number):
    return reply(f"He has {gold(number)}. " + "So he has 9. " * 12, "length")


def half(reply_to):
    return lambda number: reply_to(number) if number % 2 else right(number)


@pytest.mark.parametrize(
    ("control", "condition", "expected"),
    [
        (right, half(misread), "answers guessed"),
        (half(misread), right, "answers guessed"),
        (half(misread), half(misread), "within margin"),
        (right, guessed_right, "within margin"),
        (right, half(guessed_wrong), "hurts"),
        (right, half(looping), "hurts"),
        (wrong, half(misread), "helps"),
        (half(wrong), half(misread_at_times), "within margin"),
    ],
)
def test_guesses_void_only_a_verdict_that_they_decide(control, condition, expected):
    assert verdict(compared(run("a", control), run("b", condition))) == expected


def test_a_gold_that_is_restated_from_the_question_is_no_sign_of_misreading():
    def problem(number):
        return Problem(
            f"Sam has {gold(number)} pens, loses 1 and finds 1. How many?", str(gold(number))
        )

    def restating(number):
        return reply(f"Sam has {gold(number)} pens. So he has {gold(number)} - 1 = {99 + number}.")

    runs = run("a", right, problem=problem), run("b", half(restating), problem=problem)
    assert runs[1].results[1].values["answer_guessed"]
    assert verdict(compared(*runs)) == "hurts"


@pytest.mark.slow
def test_guesses_have_their_share_and_their_remedy():
    c = compared(run("a", right), run("b", half(misread)))
    assert "answer_phrase" in c.tests[0].threat.remedy
    assert tables(c)["answers"].as_text_rows()[2] == ["m · b", "50.0% (60/120)", "0.0% (0/120)"]
    regraded = (run(name, half(misread), grader="contains") for name in "ab")
    assert verdict(compared(*regraded, grader="contains")) == "within margin"
