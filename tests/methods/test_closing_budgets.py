"""The default budget, which closes the thinking as llama.cpp does and lets the model reply."""

import re
from dataclasses import replace

import pytest
from helpers import arm, result_of
from scripted_backend import ScriptedBackend, experiment_with, finished, plans_of

from cotstudy.compare.study import Study
from cotstudy.errors import StudyError
from cotstudy.methods.budget import MOST_REOPENED_CUTS
from cotstudy.methods.cuts import _to_end_of_character
from cotstudy.prompts.judging import text_to_judge
from cotstudy.records import Problem, Reply, Segment
from cotstudy.report.conditions import describe_conditions
from cotstudy.runner.bounds import max_cost_of_plans, max_cost_of_requests
from cotstudy.runner.provenance import run_params
from cotstudy.settings import Price
from cotstudy.thinking import join_thinking

THOUGHT = "<think> a b c d e </think> It is 4."
FREE_REPLY = " So" + " on" * 50 + ". The answer is 4."


def ask(keys, chain=THOUGHT, more="", **backend):
    """Return the first problem's reply, and the backend's requests about both problems."""
    model = ScriptedBackend(lambda request: FREE_REPLY if request.prompt else chain, **backend)
    (plan,) = plans_of(f"{{c: {{exemplars: none, {keys}}}}}", more, model)
    return finished(plan).replies[0][0], model.requests


def under_llama_cpps_budget(chain, budget, message, after_cut=lambda text: FREE_REPLY):
    """Write a reply token by token, by the rule that llama.cpp's sampler follows."""
    text, remaining = "", None
    tokens = re.findall(r"\s*\S+", chain)
    while tokens:
        token = tokens.pop(0)
        text += token
        if token.strip() == "<think>" and remaining is None:
            remaining = budget
        elif token.strip() == "</think>":
            remaining = None
        elif remaining is not None:
            remaining -= 1
        if remaining == 0:
            text += message + "</think>"
            remaining = None
            tokens = re.findall(r"\s*\S+", after_cut(text))
    return text


def reopening_twice(text):
    """Continue a text with thinking of 1 and then 4 tokens, unless it has five blocks already."""
    if text.count("<think>") >= 5:
        return FREE_REPLY
    return " assistant <think> v </think> Hm. <think> w x y z </think>" + FREE_REPLY


def ask_reopening(keys, chain, after_cut, more=""):
    """Return the first problem's reply and all requests. `after_cut` continues a cut reply."""
    model = ScriptedBackend(lambda request: after_cut(request.prompt) if request.prompt else chain)
    (plan,) = plans_of(f"{{c: {{exemplars: none, {keys}}}}}", more, model)
    return finished(plan).replies[0][0], model.requests


@pytest.mark.parametrize("budget", range(8))
@pytest.mark.parametrize("message", ["", " Time is up."])
def test_the_cut_is_where_llama_cpp_makes_it(budget, message):
    reply, _ = ask(f"budget: {{tokens: {budget}, message: '{message}'}}")
    assert reply.text == under_llama_cpps_budget(THOUGHT, budget, message)
    assert (reply.budget_end is not None) == (budget <= 5)


@pytest.mark.parametrize("budget", range(7))
@pytest.mark.parametrize("message", ["", " Time is up."])
@pytest.mark.parametrize("chain", [THOUGHT, "<think> a </think> Hm. <think> b <think> c d e f"])
def test_reopened_thinking_is_cut_where_llama_cpp_cuts_it(budget, message, chain):
    chain += " </think> It is 4."
    keys = f"budget: {{tokens: {budget}, message: '{message}'}}"
    reply, _ = ask_reopening(keys, chain, reopening_twice)
    assert reply.text == under_llama_cpps_budget(chain, budget, message, reopening_twice)
    # Only the tokens that the model wrote into the reply are charged.
    written_words = sum(len(part.text.split()) for part in reply.segments if part.generated)
    assert sum(len(segment.token_ends) for segment in reply.passes) == written_words


@pytest.mark.parametrize("token_limit", [12, 13, 300])
def test_a_model_that_reopens_for_ever_ends_at_the_token_limit(token_limit):
    limit = f"decoding: {{max_new_tokens: {token_limit}}}"
    reply, _ = ask_reopening("budget: 2", THOUGHT, lambda text: " <think>" + " a" * 400, limit)
    assert reply.segments[-1].stop_reason == "length"
    assert sum(len(segment.token_ends) for segment in reply.passes) == token_limit


def test_the_bound_on_cost_covers_reopened_thinking():
    def reply_to(request):
        return " <think>" + " a" * 400 if request.prompt else THOUGHT

    model = ScriptedBackend(reply_to)
    conditions = "{c: {exemplars: none, budget: {tokens: 2, message: ' Time is up.'}}}"
    (plan,) = plans_of(conditions, "decoding: {max_new_tokens: 300}", model)
    price = Price(input=1, output=5)
    plan.model = plan.model.model_copy(update={"price": price})
    plan.driver = plan.replay_cache(None)
    bound = max_cost_of_plans([plan])
    finished(plan)
    assert len(model.requests) == 2 * (2 + MOST_REOPENED_CUTS)  # for two problems
    assert max_cost_of_requests(price, model.requests) <= bound


@pytest.mark.parametrize(
    "reopening", ["", "\nassistant\n<think>\nThe answer is 2, or</think>\nuser"]
)
@pytest.mark.parametrize(
    "afterthought",
    ["The answer should be 3.", "So \\boxed{3}. No, wait.", "Question: how many? 3."],
)
@pytest.mark.parametrize("answer", ["So \\boxed{4} books.", "The answer is 4.", "She has 4 books."])
def test_thinking_past_the_forced_tag_is_not_the_answer(reopening, afterthought, answer):
    rest = f"{reopening}\nLucy has 1 book. {afterthought}\n</think>\n\n{answer}"
    cut_thinking = Segment("<think>\nAdd those", generated=True, stop_reason="budget")
    our_reply = Reply([cut_thinking, Segment("</think>"), Segment(rest, generated=True)])
    text, block = join_thinking("Add those", rest.lstrip(), is_closed=True)
    servers_reply = Reply([Segment(text, generated=True, thinking_block=block)])
    for reply in (our_reply, servers_reply):
        assert result_of(Problem("How many?", "4"), [reply]).values["accuracy"] == 1
    assert text_to_judge(our_reply, False) == text_to_judge(servers_reply, False)
    assert text_to_judge(our_reply, False).endswith(answer)


@pytest.mark.parametrize(
    "ending",
    [
        "\n</think>\n",
        "\n</think>\nI hope that helps.",
        " I end with </think>\nafter 3 steps.",
        "\nQ: And 1 + 2?\nA: Hm.\n</think>\nThe answer is 3.",
    ],
)
def test_a_stray_closing_tag_does_not_lose_the_answer(ending):
    reply = Reply([Segment(f"<think>Hm.</think>The answer is 4.{ending}", generated=True)])
    assert result_of(Problem("How many?", "4"), [reply]).values["accuracy"] == 1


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
