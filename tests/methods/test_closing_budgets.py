"""The default budget, which closes the thinking as llama.cpp does and lets the model reply."""

import re
from dataclasses import replace

import pytest
from helpers import arm, result_of
from scripted_backend import ScriptedBackend, experiment_with, finished, plans_of

from cotstudy.compare.study import Study
from cotstudy.errors import StudyError
from cotstudy.methods.cuts import _to_end_of_character
from cotstudy.records import Problem, Segment
from cotstudy.report.conditions import describe_conditions
from cotstudy.runner.provenance import run_params

THOUGHT = "<think> a b c d e </think> It is 4."
FREE_REPLY = " So" + " on" * 50 + ". The answer is 4."


def ask(keys, chain=THOUGHT, more="", **backend):
    """Return the first problem's reply, and the backend's requests about both problems."""
    model = ScriptedBackend(lambda request: FREE_REPLY if request.prompt else chain, **backend)
    (plan,) = plans_of(f"{{c: {{exemplars: none, {keys}}}}}", more, model)
    return finished(plan).replies[0][0], model.requests


def under_llama_cpps_budget(chain, budget, message):
    """Write a reply token by token, by the rule that llama.cpp's sampler follows."""
    text, remaining = "", None
    for token in re.findall(r"\s*\S+", chain):
        text += token
        if token.strip() == "<think>":
            remaining = budget
        elif token.strip() == "</think>":
            remaining = None
        elif remaining is not None:
            remaining -= 1
        if remaining == 0:
            return text + message + "</think>" + FREE_REPLY
    return text


@pytest.mark.parametrize("budget", range(8))
@pytest.mark.parametrize("message", ["", " Time is up."])
def test_the_cut_is_where_llama_cpp_makes_it(budget, message):
    reply, _ = ask(f"budget: {{tokens: {budget}, message: '{message}'}}")
    assert reply.text == under_llama_cpps_budget(THOUGHT, budget, message)
    assert (reply.budget_end is not None) == (budget <= 5)


def test_a_character_is_never_split():
    chain = Segment("ab€c", token_ends=[1, 2, 2, 2, 3, 4])
    assert [_to_end_of_character(chain, count) for count in range(7)] == [0, 1, 2, 5, 5, 5, 6]


def test_the_whole_reply_is_charged_and_the_limit_covers_both_parts():
    reply, _ = ask("budget: 2")
    assert sum(len(segment.token_ends) for segment in reply.passes) == 3 + len(FREE_REPLY.split())
    reply, requests = ask("budget: 2", more="decoding: {max_new_tokens: 20}")
    assert (requests[-1].max_new_tokens, reply.segments[-1].stop_reason) == (17, "length")


@pytest.mark.parametrize(
    ("keys", "chain", "thinks", "beginning"),
    [
        ("budget: 2", "a b c", False, "a b\nThe answer is \\boxed{"),
        ("budget: 2, thinking: false", "a b c", True, "a b\nThe answer is \\boxed{"),
        ("budget: 2", "a b c", True, "a b c"),  # A server's budget would leave it too.
        ("budget: 2", "<think> </think> a b c", True, "<think> </think> a b c"),
        ("budget: {tokens: 2, then: Answer}", THOUGHT, True, "<think> a\n</think>\n\nThe answer"),
        ("budget: 1, decoding: {stop: x}", THOUGHT, True, "<think> a</think>\n\n So"),
    ],
)
def test_only_thinking_is_closed(keys, chain, thinks, beginning):
    assert ask(keys, chain, thinks=thinks)[0].text.startswith(beginning)


def test_budgets_of_both_kinds_cut_one_chain():
    model = ScriptedBackend(lambda request: FREE_REPLY if request.prompt else THOUGHT, thinks=True)
    conditions = (
        "{free: {exemplars: none, sweep: {budget: [1, 3]}},"
        " forced: {exemplars: none, budget: {tokens: 2, then: answer}}}"
    )
    for plan in plans_of(conditions, backend=model):
        finished(plan)
    assert len({request for request in model.requests if not request.prompt}) == 2  # problems


@pytest.mark.parametrize("key", ["budget", "budget.tokens"])
def test_a_sweep_keeps_the_rest_of_the_budget(key):
    entry = f"exemplars: none, budget: {{message: ' Stop.'}}, sweep: {{{key}: [8, 16]}}"
    conditions = experiment_with(f"{{c: {{{entry}}}}}").conditions
    assert {name: (c.budget, c.budget_message, c.sweep.key) for name, c in conditions.items()} == {
        "c-8": (8, " Stop.", "budget"),
        "c-16": (16, " Stop.", "budget"),
    }


@pytest.mark.parametrize(
    ("budget", "cause"), [("{then: answer}", "tokens"), ("{tokens: 8, then: stop}", "reply")]
)
def test_a_faulty_budget_is_refused(budget, cause):
    with pytest.raises(StudyError, match=cause):
        experiment_with(f"{{c: {{exemplars: none, budget: {budget}}}}}")


def test_a_server_without_a_prefill_enforces_the_budget_itself(caplog):
    caplog.set_level("INFO", "cotstudy")
    reply, requests = ask("budget: 2", abilities=["budget"])
    assert (reply.text, [request.thinking_budget for request in requests]) == (THOUGHT, [2, 2])
    assert "over_budget" not in result_of(Problem("Q", "4"), [reply]).values  # That is not known.
    assert "The chains are not shared" in caplog.text
    assert ask("budget: 2", abilities=["budget", "prefill"])[1][0].thinking_budget is None

    forced = "{c: {exemplars: none, budget: {tokens: 2, then: answer}}}"
    assert "Write budget: 2" in plans_of(forced, backend=ScriptedBackend(abilities=["budget"]))


def test_the_kind_of_budget_is_logged_and_described():
    def words_and_params(budget, **backend):
        model = ScriptedBackend(thinks=True, **backend)
        (plan,) = plans_of(f"{{c: {{exemplars: none, budget: {budget}}}}}", backend=model)
        study = Study("e", [arm("m", "c", ["4"])], "c", ())
        study = replace(study, conditions={"c": plan.condition})
        return describe_conditions(study)["c"].words, run_params(plan)

    words, params = words_and_params("{tokens: 8, message: Stop.}")
    assert "closed after 8 tokens, and it then replies freely" in words and "“Stop.”" in words
    assert [params[f"budget{key}"] for key in ("", "/then", "/message")] == ["8", "reply", "Stop."]
    assert "made to answer after 8 tokens" in words_and_params("{tokens: 8, then: answer}")[0]
    assert "no other budget shares its chain" in words_and_params("8", abilities=["budget"])[0]
