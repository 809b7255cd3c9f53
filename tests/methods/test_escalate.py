"""The method `escalate`, which thinks only where two cheap answers differ."""

import pytest
from helpers import score_problems
from scripted_backend import ScriptedBackend, finished, plans_of

from cotstudy.errors import StudyError

ESCALATING = "{c: {exemplars: none, thinking: false, method: {name: escalate, to: high}}}"
THOUGHT = "<think> Nine less five. </think> The answer is 4."


def ask(first, second):
    """Return the first problem's result, and the requests about both problems."""
    backend = ScriptedBackend(
        lambda request: THOUGHT if request.thinking else [first, second][request.sample]
    )
    (plan,) = plans_of(ESCALATING, backend=backend)
    return score_problems(finished(plan))[0], backend.requests


def test_two_equal_answers_stand_and_both_are_charged():
    result, requests = ask("The answer is 7.", "So the answer is 7.0")
    assert (result.text, result.values["escalated"]) == ("The answer is 7.", False)
    assert result.values["tokens"] == 4 + 5
    assert len(set(requests)) == 4
    assert all(request.temperature and request.thinking is False for request in requests)


@pytest.mark.parametrize(
    "texts", [("The answer is 7.", "The answer is 8."), ("I do not know.",) * 2]
)
def test_answers_that_differ_or_are_missing_lead_to_thinking(texts):
    result, requests = ask(*texts)
    assert (result.text, result.values["escalated"]) == (THOUGHT, True)
    assert result.values["tokens"] == 4 + 4 + len(THOUGHT.split())
    assert requests[-1].thinking == "high"


def test_other_methods_have_no_value_of_the_measure():
    (plan,) = plans_of("{c: {exemplars: none}}")
    assert "escalated" not in score_problems(finished(plan))[0].values


def test_greedy_draws_and_an_unknown_effort_are_refused():
    with pytest.raises(StudyError, match="every greedy sample is the same"):
        plans_of(ESCALATING, "decoding: {temperature: 0}")
    assert "'hihg' is unknown" in plans_of(ESCALATING.replace("high", "hihg"))
