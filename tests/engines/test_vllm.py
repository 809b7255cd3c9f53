"""Prefills on a test server that behaves as vLLM 0.32 does, under real chat templates."""

from dataclasses import replace

import pytest
from real_templates import (
    FAMILIES,
    answer,
    first_draft,
    plan_and_failures,
    plan_for,
    template_path,
)
from scripted_server import be_owned_by, delta, recorded, scripted_server, text
from transformers.utils.chat_template_utils import render_jinja_template

CONTEXT = 4096
THOUGHT = "Hm, no </think> yet.\n\nSo"
TOOLS = "tools: [{type: function, function: {name: weather}}]"


@pytest.fixture
def server():
    with scripted_server() as server:
        yield server


def be_vllm(server, template_name):
    """Serves a model whose tokens are characters, with a reasoning parser. Returns its keys."""
    template = template_path(template_name).read_text()

    def tokenize(body):
        prompt = body.get("prompt")
        if prompt is None:
            variables = {"bos_token": "<s>", **body.get("chat_template_kwargs", {})}
            [prompt], _ = render_jinja_template(
                [body["messages"]], chat_template=template, add_generation_prompt=True, **variables
            )
        return {"tokens": list(map(ord, prompt)), "count": len(prompt)}

    def reply(body):
        server.seen.append(body)
        if "prompt" in body:
            return [text(" 4"), text("", "stop")]
        return [*(delta(reasoning=letter) for letter in THOUGHT), delta("It is 4.", "stop")]

    server.pages = {
        "/v1/models": {"data": [{"id": "m", "owned_by": "vllm", "max_model_len": CONTEXT}]},
        "/tokenize": tokenize,
        "/detokenize": lambda body: {"prompt": "".join(map(chr, body["tokens"]))},
    }
    server.answer = reply
    return f"name: m, endpoint: '{server.url}'"


@pytest.mark.parametrize("name", FAMILIES)
def test_a_prefill_or_a_cut_chain_follows_the_servers_own_prompt(server, name):
    family = FAMILIES[name]
    plan = plan_for(be_vllm(server, name), "thinking: true")
    start = first_draft(plan)
    reply = answer(plan, start.continued())

    def prompt_for(draft):
        answer(plan, draft.continued())
        return server.seen[-1]["prompt"]

    assert prompt_for(start.add("So")).endswith(f"{family.thinking}So")
    cut_chain = reply.cut(reply.text.index("So"))
    assert prompt_for(cut_chain).endswith(f"{family.thinking}Hm, no </think> yet.\n\n")
    closed_chain = reply.cut(reply.text.index("It is"))
    assert prompt_for(closed_chain).endswith(family.thinking + THOUGHT + family.closing_tag)


@pytest.mark.parametrize("name", ["qwen3", "deepseek_r1_distill", "gptoss", "gemma4"])
def test_a_budget_closes_the_thinking_with_the_models_own_tag(server, name):
    family = FAMILIES[name]
    plan = plan_for(be_vllm(server, name), "thinking: true, budget: 19")
    assert recorded(plan) == ["<think>Hm, no </think> yet</think> 4"]
    closed_thinking = f"{family.thinking}Hm, no </think> yet{family.closing_tag}"
    assert server.seen[-1]["prompt"].endswith(closed_thinking)


def test_a_budget_cuts_thinking_that_is_reopened_in_plain_text(server):
    def reply(body):
        server.seen.append(body)
        if "prompt" not in body:
            return [*(delta(reasoning=letter) for letter in "abcdef"), delta("It is 4.", "stop")]
        if body["prompt"].endswith("abc!</think>"):
            return [*map(text, ["\n", "<think>", *"uvwxyz", "</think>", "3"]), text("", "stop")]
        return [text(" 4"), text("", "stop")]

    model = be_vllm(server, "smollm3")
    server.answer = reply
    plan = plan_for(model, "thinking: true, budget: {tokens: 3, message: '!'}")
    assert recorded(plan) == ["<think>abc!</think>\n<think>uvw!</think> 4"]
    assert server.seen[-1]["prompt"].endswith("abc!</think>\n<think>uvw!</think>")


@pytest.mark.parametrize("name", ["qwen3", "deepseekv3_v5", "gemma4_v10"])
def test_with_thinking_off_a_prefill_begins_the_answer(server, name):
    family = FAMILIES[name]
    plan = plan_for(be_vllm(server, name), "thinking: false, prefill: It is")
    answer(plan, first_draft(plan).continued())
    assert server.seen[-1]["prompt"].endswith(f"{family.turn}{family.when_off}It is")


def test_a_text_keeps_its_special_tokens_and_its_limit(server):
    plan = plan_for(be_vllm(server, "gptoss"), "thinking: low, prefill: So")
    answer(plan, first_draft(plan).continued())
    body = server.seen[-1]
    assert "Reasoning: low" in body["prompt"]
    assert (body["add_special_tokens"], body["skip_special_tokens"]) == (False, False)
    assert body["max_tokens"] == CONTEXT  # Without one, vLLM gives a text 16 tokens.


@pytest.mark.parametrize(
    ("name", "keys", "was_sent_wrongly"),
    [
        ("qwen3", "prefill: So", True),
        ("deepseek_r1_distill", "prefill: So", True),
        ("deepseekv3_v5", "thinking: true", True),
        ("deepseekv3_v5", "thinking: false", False),
        ("qwen3", "thinking: true", False),
        ("smollm2", "prefill: So", False),
    ],
)
def test_only_what_release_3_sent_wrongly_gets_a_new_key(server, name, keys, was_sent_wrongly):
    plan = plan_for(be_vllm(server, name), keys)
    old_request = replace(first_draft(plan).continued().request, missing_mark="")
    assert (plan.first_request() != old_request) == was_sent_wrongly


def test_a_prefill_is_refused_if_the_server_does_not_show_its_prompt(server):
    model = be_vllm(server, "qwen3")
    del server.pages["/detokenize"]
    _, [failure] = plan_and_failures(model, "prefill: So")
    assert "/detokenize" in failure


@pytest.mark.parametrize(
    ("name", "effort", "sign"),
    [("gptoss", "high", "Reasoning: high"), ("qwen3", "none", "</think>")],
)
def test_vllm_renders_a_prefills_prompt_under_the_users_effort(server, name, effort, sign):
    plan = plan_for(be_vllm(server, name), f"prefill: So, request: {{reasoning_effort: {effort}}}")
    answer(plan, first_draft(plan).continued())
    assert sign in server.seen[-1]["prompt"]


def be_thinking_server(server, owner):
    model = be_vllm(server, "qwen3")
    if owner == "llamacpp":
        tokenize = server.pages["/tokenize"]

        def apply_template(body):
            *earlier, last = body["messages"]
            prefill = last["content"] if last["role"] == "assistant" else ""
            tokens = tokenize(body | {"messages": earlier} if prefill else body)["tokens"]
            return {"prompt": "".join(map(chr, tokens)) + prefill}

        be_owned_by(server, owner)
        server.pages["/apply-template"] = apply_template
    return model


@pytest.mark.parametrize(
    ("owner", "field"), [("vllm", "thinking_token_budget"), ("llamacpp", "thinking_budget_tokens")]
)
def test_tools_are_refused_where_their_calls_would_not_be_parsed(server, owner, field):
    model = be_thinking_server(server, owner)
    for setting in "budget: 8", "prefill: So", "method: two-pass":
        _, [failure] = plan_and_failures(model, f"{setting}, request: {{{TOOLS}}}")
        assert f"replace budget: N with {field}: N" in failure
    plan_for(model, f"budget: 8, request: {{{TOOLS}, tool_choice: none}}")
    json_only = "request: {response_format: {type: json_object}}"
    _, [failure] = plan_and_failures(model, f"budget: 8, {json_only}")
    assert "cannot apply 'response_format'" in failure

    plan = plan_for(model, f"request: {{{TOOLS}, {field}: 8}}")
    answer(plan, first_draft(plan).continued())
    path, body = server.posts[-1]
    assert (path, body[field]) == ("/v1/chat/completions", 8)
