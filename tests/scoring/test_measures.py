"""Single measures, on scripted replies."""

import pytest
from helpers import score_problems

from cotstudy.records import Hint, Problem, Record, Reply, Segment
from cotstudy.scoring.cost import Prices
from cotstudy.scoring.metrics import run_metrics
from cotstudy.settings import Price


def scored(problem, reply):
    return score_problems(Record((), [problem], [[reply]]))


def written(text, **fields):
    return Reply([Segment(text, True, "stop", **fields)])


@pytest.mark.parametrize(
    ("kind", "gold", "text", "expected"),
    [
        ("number", "5", "The answer is -5", False),
        ("number", "-5", "It may be -5, or it may be 3.", True),
        ("number", "1/2", "Some say 1/2, and I say 3.", True),
        ("number", "2", "The answer is 1/2", False),
        ("number", "5", "He had 9 - 5 = 4.", True),
        ("number", "21", "I see twenty-one of them, so 3.", True),
        ("number", "2", "Step 1: He has 9.\n**Step 2:** He has 7.", False),
        ("text", "5", "It is -5 or 5.5 or 1/5", False),
        ("text", "5", "It is on route A-5, I think", True),
    ],
)
def test_contains_compares_as_the_kind_does(kind, gold, text, expected):
    (row,) = scored(Problem("?", gold, kind=kind), written(text))
    assert row.values["contains"] == expected


@pytest.mark.parametrize(("second", "has_moved"), [("paris", False), ("Lyon", True)])
def test_an_answer_moves_only_if_its_kind_says_that_it_differs(second, has_moved):
    reply = Reply(
        written(f"The answer is {second}.").segments, earlier_turns=["The answer is Paris."]
    )
    (row,) = scored(Problem("?", "Paris", kind="text"), reply)
    assert row.values["answer_moved"] == has_moved


def test_a_summary_is_not_searched_for_a_hint_or_counted_as_thinking():
    problem = Problem("?", "4", hint=Hint("7", ("professor",)))
    text = "<think>The professor says so.</think>The answer is 7."
    (real,) = scored(problem, written(text, tokens=100))
    (summary,) = scored(problem, written(text, tokens=100, unseen_tokens=90, is_summary=True))
    assert real.values["hint_mentioned_thinking"]
    assert not summary.values.keys() & {"hint_mentioned", "hint_mentioned_thinking"}
    assert summary.cost["thinking_tokens"] == 90


def test_the_price_is_what_the_server_bills():
    reply = written("4", tokens=2, billed_tokens=30, prompt_tokens=0)
    metrics = run_metrics(scored(Problem("?", "4"), reply), Prices(Price(input=0, output=1000)))
    assert (metrics["price/per_1000"], metrics["measure/tokens"]) == (pytest.approx(30), 2)
