"""Anthropic's Messages API, OpenAI's Responses API, and tool calls in all three APIs."""

import json
import random

import pytest
from provider_servers import (
    ANSWER,
    TEXT_BLOCK,
    THOUGHT,
    anthropic_error,
    be_anthropic,
    be_openai,
    message_events,
    pose_as_hosts,
    rejection,
    response_delta,
    response_events,
    sse,
    thinking_block,
)
from pydantic import ValidationError
from scripted_server import CHAT, ask, delta, is_trial, scripted_server

from cotstudy.engines.server import faults
from cotstudy.engines.server.backend import ServerBackend
from cotstudy.engines.server.meter import Meter
from cotstudy.errors import StudyError
from cotstudy.records import Reply, Request, Segment
from cotstudy.settings import Model, Price
from cotstudy.spending import Spending

DEFAULTS = CHAT | {"server_sampling": True, "max_new_tokens": 8000, "stop": ()}
CLAUDE = DEFAULTS | {"model": "claude-opus-5", "api": "messages"}
GPT = DEFAULTS | {"model": "gpt-6-sol", "api": "responses"}
WITH_THOUGHT = f"<think>{THOUGHT}</think>{ANSWER}"
PLAIN_REPLIES = {
    "messages": message_events(TEXT_BLOCK),
    "responses": response_events(response_delta("output_text", ANSWER)),
}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(faults, "PAUSES", (0, 0, 0, 0))
    with scripted_server() as server:
        yield server


def ask_through(api, server, *script, **settings):
    server.greeting = PLAIN_REPLIES[api]
    return ask(server, *script, **(CLAUDE if api == "messages" else GPT) | settings)


def last_body(server):
    _path, body = server.posts[-1]
    return body


def counts(generation):
    return generation.prompt_tokens, generation.tokens, generation.unseen_tokens


# The Messages API


def test_claude_gets_an_effort_and_shows_a_summary(server):
    be_anthropic(server, "claude-opus-5")
    generation = ask(server, **CLAUDE, thinking="low")
    assert (generation.text, generation.is_summary) == (WITH_THOUGHT, True)
    assert counts(generation) == (10, 46, 40)
    assert server.posts[-1][0] == "/v1/messages"
    assert last_body(server)["system"] == "Be exact."


@pytest.mark.parametrize("off_type", ["disabled", "between_tools"])
def test_claudes_thinking_is_switched_off_as_the_model_takes_it(server, off_type):
    be_anthropic(server, "claude-opus-5", types=["adaptive", off_type])
    assert ask(server, **CLAUDE, thinking=False).text == ANSWER
    assert last_body(server)["thinking"] == {"type": off_type}


@pytest.mark.parametrize("is_described", [True, False])
def test_an_older_claude_thinks_under_a_budget(server, is_described):
    be_anthropic(server, "claude-haiku-4-5", types=["enabled", "disabled"], efforts=[])
    if not is_described:
        server.pages.clear()
    haiku = CLAUDE | {"model": "claude-haiku-4-5"}
    assert ask(server, **haiku, thinking=True).unseen_tokens == 1500
    assert last_body(server)["thinking"]["budget_tokens"] == 6000
    assert ask(server, **haiku, thinking_budget=1024).unseen_tokens == 1024


@pytest.mark.parametrize(
    ("model", "settings", "cause"),
    [
        ({"types": ["adaptive"]}, {"thinking": False}, "always thinks"),
        ({}, {"thinking": "max"}, "one of: low, medium, high"),
        ({"efforts": []}, {"thinking": "low"}, "takes no effort"),
        ({}, {"thinking_budget": 2000}, "no budget for thinking"),
        ({"types": ["enabled"]}, {"thinking_budget": 256}, "from 1,024 to 63,999 tokens, not 256"),
        ({}, {"server_sampling": False}, "Set decoding.temperature"),
    ],
)
def test_what_a_claude_cannot_do_is_refused(server, model, settings, cause):
    be_anthropic(server, "claude-opus-5", **model)
    backend = ServerBackend("claude-opus-5", server.url, None, chat=True, api="messages")
    with pytest.raises(StudyError, match=cause):
        backend.prepare([backend.render(Request(**DEFAULTS | settings))])


def test_anthropics_host_is_asked_in_its_own_api(server, monkeypatch):
    monkeypatch.setattr("cotstudy.engines.server.providers.Anthropic.hosts", ("127.0.0.1",))
    be_anthropic(server, "claude-opus-5")
    backend = ServerBackend("claude-opus-5", server.url.removesuffix("/v1"), None, chat=True)
    assert backend.source["api"] == "messages"
    assert backend.can_think([])
    with pytest.raises(StudyError, match="ignores 'thinking' outside"):
        ask(server, **CLAUDE | {"api": "chat"}, thinking="low")
    with pytest.raises(StudyError, match="Set chat_template: true"):
        ask(server)


@pytest.mark.parametrize(
    "block", [thinking_block(""), ({"type": "redacted_thinking", "data": "x"}, [])]
)
def test_thinking_that_claude_hides_is_counted_or_estimated(server, block):
    details = {"output_tokens_details": {"thinking_tokens": 100}}
    counted = message_events(block, TEXT_BLOCK, output_tokens=106, **details)
    generation = ask_through("messages", server, counted)
    assert (generation.text, counts(generation)) == (ANSWER, (10, 106, 100))
    uncounted = message_events(block, TEXT_BLOCK, output_tokens=106)
    assert ask_through("messages", server, uncounted).unseen_tokens == 106 - len(ANSWER) // 4


def test_a_cached_prompt_is_counted_and_charged(server):
    cached = {"cache_read_input_tokens": 300, "cache_creation_input_tokens": 20}
    server.script, spending = [message_events(TEXT_BLOCK, **cached)], Spending(1e9)
    meter = Meter(Price(input=1e6, output=2e6), spending)
    with ServerBackend("m", server.url, None, True, meter=meter, api="messages").start() as engine:
        [(_request, generation)] = engine.generate([Request(**DEFAULTS)])
    assert (generation.prompt_tokens, spending.spent) == (330, 330 + 2 * 6)


# The Responses API


@pytest.mark.parametrize(
    ("thinking", "is_verified", "text", "thinking_tokens"),
    [
        ("low", True, WITH_THOUGHT, 40),
        ("low", False, ANSWER, 40),
        (True, True, WITH_THOUGHT, 200),
        (False, True, ANSWER, 0),
        (None, True, ANSWER, 200),
    ],
)
def test_openai_gets_an_effort(server, monkeypatch, thinking, is_verified, text, thinking_tokens):
    pose_as_hosts(monkeypatch.setattr)
    be_openai(server, is_verified)
    generation = ask(server, **GPT | {"api": None}, thinking=thinking)
    assert (generation.text, counts(generation)) == (
        text,
        (10, thinking_tokens + 6, thinking_tokens),
    )
    assert bool(generation.is_summary) == (THOUGHT in text)
    assert generation.served == "gpt-6-sol-2026-09-01"
    assert last_body(server)["store"] is False


def test_openais_replies_keep_the_keys_that_they_had_in_the_chat_api(server, monkeypatch):
    monkeypatch.setattr("cotstudy.engines.server.providers.OpenAi.hosts", ("127.0.0.1",))
    be_openai(server)
    source = ServerBackend("gpt-6-sol", server.url, None, chat=True).source
    assert source.keys() == {"engine", "model", "at", "served"}


def test_an_open_models_thinking_is_no_summary(server):
    events = response_delta("reasoning_text", THOUGHT), response_delta("output_text", ANSWER)
    server.answer = lambda body: response_events(*events, model="gpt-oss-20b")
    generation = ask(server, **GPT | {"model": "gpt-oss-20b"})
    assert (generation.text, generation.is_summary) == (WITH_THOUGHT, None)


# Endings and errors


def incomplete(reason):
    return response_events(status="incomplete", incomplete_details={"reason": reason})


def failed(code):
    return response_events(status="failed", error={"code": code, "message": "It failed."})


def broken_message(kind, message="It failed."):
    return [PLAIN_REPLIES["messages"][0], sse(anthropic_error(kind, message))]


BLOCKED = "Output blocked by content filtering policy"


@pytest.mark.parametrize(
    ("api", "entry", "stop_reason"),
    [
        ("messages", message_events(stop_reason="refusal"), "refusal"),
        ("messages", (400, anthropic_error("invalid_request_error", BLOCKED)), "refusal"),
        ("messages", broken_message("invalid_request_error", BLOCKED), "refusal"),
        ("messages", message_events(TEXT_BLOCK, stop_reason="max_tokens"), "length"),
        ("messages", message_events(stop_reason="model_context_window_exceeded"), "length"),
        ("responses", response_events(response_delta("refusal", "No.")), "refusal"),
        ("responses", incomplete("content_filter"), "refusal"),
        ("responses", failed("bio_policy"), "refusal"),
        ("responses", rejection("Flagged.", code="invalid_prompt"), "refusal"),
        ("responses", incomplete("max_output_tokens"), "length"),
    ],
)
def test_refusals_and_cut_off_replies_are_stored_as_such(server, api, entry, stop_reason):
    assert ask_through(api, server, entry, flexible_limit=True).stop_reason == stop_reason
    assert len(server.seen) == 1


@pytest.mark.parametrize(
    ("api", "fault", "is_hopeless"),
    [
        ("messages", (429, anthropic_error("rate_limit_error", "Slow down.")), False),
        ("messages", (529, anthropic_error("overloaded_error", "Overloaded")), False),
        ("messages", broken_message("overloaded_error"), False),
        ("messages", broken_message("api_error"), True),
        ("messages", PLAIN_REPLIES["messages"][:-2], True),
        ("responses", rejection("Slow down.", 429), False),
        ("responses", failed("rate_limit_exceeded"), False),
        ("responses", failed("server_error"), True),
        ("responses", [sse({"type": "error", "code": "server_error", "message": "No."})], True),
    ],
)
def test_faults_are_retried_and_a_busy_server_is_not_hopeless(server, api, fault, is_hopeless):
    assert ask_through(api, server, fault, PLAIN_REPLIES[api]).text == ANSWER
    assert ask_through(api, server, *[fault] * 5).is_hopeless == is_hopeless


@pytest.mark.parametrize("api", ["messages", "responses"])
def test_a_key_goes_only_to_its_host_and_the_clients_variables_go_nowhere(server, monkeypatch, api):
    with scripted_server() as other:
        for prefix in "ANTHROPIC", "OPENAI":
            for name in "API_KEY", "AUTH_TOKEN", "PROFILE", "WORKSPACE_ID", "ORG_ID":
                monkeypatch.setenv(f"{prefix}_{name}", "hush")
            monkeypatch.setenv(f"{prefix}_CUSTOM_HEADERS", "X-Token: hush\nAuthorization: hush")
            monkeypatch.setenv(f"{prefix}_BASE_URL", other.url)
        server.key = "own-key"
        with pytest.raises(StudyError, match="wants a valid key"):
            ask_through(api, server)
        assert not other.headers
        monkeypatch.setenv("COTSTUDY_API_KEYS", f"127.0.0.1:{server.server_port}=own-key")
        other.script = [PLAIN_REPLIES[api]]
        assert ask_through(api, server, f"{other.url}/{api}").text == ANSWER  # by a redirect
    assert "hush" not in str(server.headers + other.headers)
    assert "own-key" not in str(other.headers)


def test_an_api_that_only_chats_implies_a_chat():
    endpoint = "https://example.com/v1"
    assert Model(name="m", endpoint=endpoint, api="Messages").chat_template
    assert not Model(name="m", endpoint=endpoint, api="chat").chat_template
    with pytest.raises(ValidationError, match="only chats"):
        Model(name="m", endpoint=endpoint, api="responses", chat_template=False)
    with pytest.raises(ValidationError, match="Give the model an endpoint"):
        Model(name="m", api="chat")


# Tool calls

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOLS = {
    "tools": [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}],
    "tool_choice": "required",
}
CALLS = [
    {"name": "weather", "arguments": {"city": 'Zürich "Nord" 😀'}},
    {"name": "time", "arguments": {}},
]


def fragments(call, generator):
    text = json.dumps(call["arguments"], ensure_ascii=False)
    cuts = sorted(generator.choices(range(len(text)), k=3))
    return [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


def chat_calls(generator):
    chunks = [delta(reasoning=THOUGHT), delta("Let me look.")]
    for index, call in enumerate(CALLS):
        start = {"index": index, "id": f"call_{index}", "function": {"name": call["name"]}}
        chunks.append(delta(tool_calls=[start]))
        for text in fragments(call, generator):
            chunks.append(delta(tool_calls=[{"index": index, "function": {"arguments": text}}]))
    return [*chunks, delta(finish="tool_calls")]


def messages_calls(generator):
    blocks = [thinking_block(THOUGHT), TEXT_BLOCK]
    for call in CALLS:
        start = {"type": "tool_use", "id": "toolu_1", "name": call["name"], "input": {}}
        texts = fragments(call, generator)
        blocks.append(
            (start, [{"type": "input_json_delta", "partial_json": text} for text in texts])
        )
    return message_events(*blocks, stop_reason="tool_use")


def responses_calls(generator):
    events = [response_delta("reasoning_summary_text", THOUGHT)]
    for index, call in enumerate(CALLS):
        item = {"type": "function_call", "call_id": "call_1", "name": call["name"], "arguments": ""}
        events.append({"type": "response.output_item.added", "output_index": index, "item": item})
        texts = fragments(call, generator)
        events += [response_delta("function_call_arguments", text) for text in texts]
    return response_events(*events)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("api", "stream", "tool", "choice"),
    [
        ("chat", chat_calls, TOOLS["tools"][0], "required"),
        ("messages", messages_calls, {"name": "weather", "input_schema": SCHEMA}, {"type": "any"}),
        (
            "responses",
            responses_calls,
            {"type": "function", "name": "weather", "parameters": SCHEMA, "strict": False},
            "required",
        ),
    ],
)
def test_tool_calls_are_the_final_part(server, api, stream, tool, choice, seed):
    server.answer = lambda body: [] if is_trial(body) else stream(random.Random(seed))
    generation = ask(server, **DEFAULTS, api=api, fields=json.dumps(TOOLS))
    reply = Reply([Segment.of(generation)])
    assert json.loads(reply.final_part) == CALLS
    assert reply.text.startswith(f"<think>{THOUGHT}</think>[")
    assert (generation.stop_reason, generation.token_ends[-1]) == ("stop", len(reply.text))
    assert (last_body(server)["tools"], last_body(server)["tool_choice"]) == ([tool], choice)


def test_calls_without_an_index_are_told_apart_by_their_ids(server):
    entries = [
        {"id": call["name"], "function": call | {"arguments": json.dumps(call["arguments"])}}
        for call in CALLS
    ]
    assert json.loads(ask(server, [delta(tool_calls=entries, finish="stop")], **CHAT).text) == CALLS


def test_a_call_that_is_cut_off_is_cut_off(server):
    start = {"index": 0, "function": {"name": "weather", "arguments": '{"ci'}}
    generation = ask(server, [delta(tool_calls=[start]), delta(finish="length")], **CHAT)
    assert generation.stop_reason == "length"
    assert json.loads(generation.text) == {"name": "weather", "arguments": '{"ci'}


def test_a_response_format_is_put_into_the_responses_apis_form(server):
    response_format = {"type": "json_schema", "json_schema": {"name": "place", "schema": SCHEMA}}
    fields = json.dumps({"response_format": response_format})
    ask_through("responses", server, PLAIN_REPLIES["responses"], fields=fields)
    expected_format = {"type": "json_schema", "name": "place", "schema": SCHEMA}
    assert last_body(server)["text"] == {"format": expected_format}
    assert "response_format" not in last_body(server)
