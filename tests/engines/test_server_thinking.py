"""Efforts, further fields, prefills with thinking, and money, against scripted servers."""

import threading
import time
from pathlib import Path

import pytest
from helpers import cli, write
from scripted_server import (
    CHAT,
    ask,
    be_ollama,
    be_owned_by,
    delta,
    plan_of,
    recorded,
    scripted_server,
    strict,
    text,
)

from cotstudy import compare_runs, run_experiment
from cotstudy.engines.server.backend import ServerBackend
from cotstudy.engines.server.meter import Meter, OverCost, max_prompt_tokens
from cotstudy.errors import StudyError
from cotstudy.experiment.load import load_experiment
from cotstudy.records import Request
from cotstudy.runner.planning import plan_models
from cotstudy.runner.preview import preview
from cotstudy.settings import Options, Price
from cotstudy.spending import Spending
from cotstudy.tasks.sets import load_problems


@pytest.fixture
def server():
    with scripted_server() as server:
        yield server


def usage(read, written):
    return {"usage": {"prompt_tokens": read, "completion_tokens": written}}


def be_llama(server, opening="<think>", closing="</think>", opens=""):
    """As the real one, it puts a thinking part before a prefill."""

    def apply(body):
        last, effort = body["messages"][-1], body.get("chat_template_kwargs", {})
        start = f"{effort.get('enable_thinking')} {effort.get('reasoning_effort')} [assistant]"
        if last["role"] == "user":
            return {"prompt": start + opens}
        return {
            "prompt": start
            + opening
            + last.get("reasoning_content", "")
            + closing
            + last["content"]
        }

    be_owned_by(server, "llamacpp")
    server.pages["/apply-template"] = apply


@pytest.mark.parametrize("kind", ["llama.cpp", "vllm", "Ollama", "openai"])
def test_an_effort_is_sent_as_each_server_takes_it(server, kind):
    be_llama(server) if kind == "llama.cpp" else be_owned_by(server, kind)
    if kind == "Ollama":
        be_ollama(server, template="{{ .Messages }}", capabilities=["thinking"])
    server.complain = strict if kind == "openai" else server.complain
    ask(server, **CHAT, thinking="low")
    variables = {"enable_thinking": True, "reasoning_effort": "low"}
    assert server.seen[0]["reasoning_effort"] == "low"
    assert server.seen[0].get("chat_template_kwargs") == (
        variables if kind in ("llama.cpp", "vllm") else None
    )


def test_an_effort_that_would_be_ignored_is_refused(server):
    be_owned_by(server, "llamacpp")
    server.pages["/apply-template"] = {"prompt": "always the same"}
    with pytest.raises(StudyError, match="takes no effort"):
        ask(server, **CHAT, thinking="low")


def test_further_fields_keep_their_types_and_count_in_the_key(server):
    be_llama(server)
    fields = "{min_p: 0.05, topN: 3, user: '7', x: [true, null], chat_template_kwargs: {a: b}}"
    greedy = "thinking: HIGH, decoding: {temperature: 0}"
    plan = plan_of(server, f"{greedy}, request: {fields}", problems=1)
    recorded(plan)
    (body,) = server.seen
    assert body.items() >= {"min_p": 0.05, "topN": 3, "user": "7", "x": [True, None]}.items()
    assert body["chat_template_kwargs"].keys() == {"enable_thinking", "reasoning_effort", "a"}
    assert "min_p" in body["samplers"]
    assert plan.first_request() != plan_of(server, greedy, problems=1).first_request()


def test_a_further_field_can_be_swept():
    conditions = "{c: {exemplars: none, request: {A: 1}, sweep: {request.topN: [2, '3']}}}"
    write("e.yaml", f"models: [m]\nproblems: [arithmetic]\nconditions: {conditions}")
    sent = [each.wording.request for each in load_experiment("e.yaml").conditions.values()]
    assert sent == ['{"A": 1, "topN": 2}', '{"A": 1, "topN": "3"}']


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("request: {temperature: 1}", "Set decoding.temperature"),
        ("request: json", "keys with values"),
        ("thinking: hihg", "Did you mean 'high'"),
    ],
)
def test_mistakes_in_these_keys_are_named(server, keys, cause):
    with pytest.raises(StudyError, match=cause):
        plan_of(server, keys)


def test_a_further_field_that_is_rejected_is_never_left_out(server):
    server.complain = strict
    with pytest.raises(StudyError, match=r"with min_p: 0\.0\. Set request\.min_p"):
        ask(server, **CHAT, fields='{"min_p": 0.0}')


def test_llama_cpp_is_refused_an_effort_that_its_template_makes_the_maximum(server):
    def apply(body):
        effort = body["chat_template_kwargs"].get("reasoning_effort")
        return {"prompt": f"Reasoning Effort: {'High' if effort == 'high' else 'Max'}"}

    be_owned_by(server, "llamacpp")
    server.pages["/apply-template"] = apply
    with pytest.raises(StudyError, match=r"'low', and would use 'max'.*one of: high, max\."):
        ask(server, **CHAT, thinking="low")
    for effort in "high", "max":
        assert ask(server, **CHAT, thinking=effort).text == " 2 + 2 = 5"


THINKS = [
    *(delta(reasoning_content=each) for each in ("\nHm", " a", " b", " c")),
    delta("4", "stop"),
]


@pytest.mark.parametrize("opens", ["", "<think>\n"])
def test_llama_cpp_gets_the_cut_thinking_with_no_empty_one_before_it(server, opens):
    be_llama(server, opens=opens)
    server.script = [THINKS, [text(" 4."), text("", "stop"), usage(9, 3)]]
    plan = plan_of(server, "budget: {tokens: 2, then: answer}", problems=1)
    assert recorded(plan) == ["<think>\nHm a\n</think>\n\nThe answer is \\boxed{ 4."]
    assert (server.last[0], server.seen[1]["stop"]) == ("/v1/completions", ["\n"])
    assert server.seen[1]["prompt"].endswith(
        "[assistant]<think>\nHm a\n</think>\n\nThe answer is \\boxed{"
    )
    assert plan.record().replies[0][0].segments[-1].prompt_tokens == 9


def test_llama_cpp_closes_thinking_with_the_models_own_marks(server):
    be_llama(server, "[THINK]", "[/THINK]")
    server.script = [THINKS]
    recorded(plan_of(server, "budget: {tokens: 2, then: answer}", problems=1))
    begun = {
        "role": "assistant",
        "reasoning_content": "\nHm a\n",
        "content": "The answer is \\boxed{",
    }
    assert server.seen[1]["messages"][-1] == begun


@pytest.mark.parametrize(
    ("owner", "tokens", "cause"),
    [("openai", 1, "which a budget needs"), ("vllm", 3, "own tags"), ("vllm", 1, None)],
)
def test_a_budget_is_refused_beforehand_where_it_cannot_be_kept(server, owner, tokens, cause):
    experiment = plan_of(server).experiment
    write(
        experiment.path,
        experiment.path.read_text().replace("none,", "none, budget: 2, thinking: true"),
    )
    be_owned_by(server, owner)
    server.greeting, server.pages["/tokenize"] = THINKS, {"count": tokens, "tokens": [1]}
    server.pages["/detokenize"] = {"prompt": "[assistant]"}
    experiment = load_experiment("e")
    failures = plan_models(experiment, load_problems(experiment.problems), Options())[1]
    assert [cause in each for each in failures] == ([True] if cause else [])
    assert not server.seen


def test_requests_in_flight_count_against_the_most_that_may_be_spent(server):
    flying, most, lock = [0], [0], threading.Lock()

    def slowly():
        with lock:
            flying[0] += 1
            most[0] = max(most[0], flying[0])
        time.sleep(0.05)
        with lock:
            flying[0] -= 1
        return [text("4", "stop"), usage(1, 40)]

    server.script, spending, made = [slowly] * 20, Spending(350), []
    meter = Meter(Price(input=0, output=1e6), spending)
    with (
        ServerBackend("m", server.url, None, meter=meter).start() as engine,
        pytest.raises(OverCost),
    ):
        made.extend(engine.generate([Request(f"Q{n}", 100) for n in range(20)]))
    assert (len(made), len(server.seen), spending.spent) == (7, 7, 280)
    assert 1 < most[0] <= 3


def test_a_reply_without_a_count_is_charged_the_most(server):
    spending, request = Spending(1000), Request("Q", 100)
    meter = Meter(Price(input=1e6, output=1e6), spending)
    with ServerBackend("m", server.url, None, meter=meter).start() as engine:
        list(engine.generate([request]))
    assert spending.spent == max_prompt_tokens(request) + 100


def priced(server, price="price: {input: 1, output: 1000}"):
    model = f"endpoint: '{server.url}', chat_template: true"
    write(
        "experiments/e.yaml",
        f"models: [{{name: m, {model}, {price}}}]\n"
        "problems: [{source: arithmetic, steps: [1], per_step: 4}]\n"
        "decoding: {max_new_tokens: 100}\n"
        "conditions: {a: {exemplars: none}, b: {exemplars: none, instruction: Hm.}}\n"
        "judges: {polite: {ask: Is it polite?, decoding: {max_new_tokens: 100},\n"
        f"  model: {{name: j, {model}, price: {{input: 0, output: 2000}}}}}}}}",
    )


def test_a_dry_run_gives_the_most_that_could_be_spent(server):
    priced(server, "price: {input: 0, output: 1000}")
    said = list(preview(load_experiment("e"), None, Options(), fresh=True))[-1]
    assert "At most 2.4" in said and "on the judge polite" in said
    assert not server.seen


@pytest.mark.slow
def test_a_dry_run_counts_the_control_that_stopping_early_adds(server):
    priced(server, "price: {input: 0, output: 1000}")
    write("experiments/e.yaml", Path("experiments/e.yaml").read_text().partition("judges:")[0])
    alone = cli("run", "e", "--dry-run", "--condition", "b").out
    with_control = cli("run", "e", "--dry-run", "--condition", "b", "--until-decided").out
    assert "At most 0.4" in alone
    assert "At most 0.8" in with_control


@pytest.mark.parametrize(
    ("keys", "tokens"),
    [
        # There is one chain. Each budget may retry it, reply to its cut, and cut six more blocks.
        ("sweep: {budget: [10, 20]}", 36 + 2 * (100 + 100 + 6 * 100)),
        ("method: two-pass", 100 + 16),
        ("method: calculator", None),
    ],
)
def test_the_most_allows_for_a_methods_passes(server, keys, tokens):
    write(
        "e.yaml",
        f"models: [{{name: m, endpoint: '{server.url}', price: {{input: 0, output: 1e6}}}}]\n"
        "problems: [{source: arithmetic, steps: [1], per_step: 1}]\n"
        f"decoding: {{max_new_tokens: 100}}\nconditions: {{c: {{exemplars: none, {keys}}}}}",
    )
    said = list(preview(load_experiment("e.yaml"), None, Options(), fresh=True))[-1]
    assert (f"At most {tokens:,}.00" if tokens else "No bound is known for m") in said


@pytest.mark.slow
def test_a_run_stops_before_its_cost_resumes_and_is_priced_by_todays_file(server, store):
    server.script = [[delta("Yes."), delta("", "stop"), usage(1000, 50)]] * 16
    priced(server, "")
    assert "needs the price of m" in cli("run", "e", "--max-cost", "1", "--dry-run", code=1).err
    priced(server)
    with pytest.raises(StudyError, match=r"Judge polite: Stopped before --max-cost 0\.9"):
        run_experiment("e", max_cost=0.9)
    assert 8 < len(server.seen) < 12  # both conditions' replies are alike, so are judged once
    run_ids = run_experiment("e", max_cost=0.9)
    priced(server, "price: {input: 2, output: 1000}")
    cost = compare_runs("e")["runs"][0]["cost"]
    assert cost["price/per_1000"] == pytest.approx(2 + 50)  # without the judge
    assert cost["tokens/prompt"] == 4000
    assert 0 < cost["latency/median_seconds"] <= cost["latency/p95_seconds"]
    assert (run_experiment("e"), len(server.seen)) == (run_ids, 12)
