"""What is odd about each kind of server, against servers that behave as their docs say."""

import json
import subprocess
import threading
from types import SimpleNamespace

import pytest
from provider_servers import (
    ANSWER,
    ROUTES,
    be_gemini,
    be_llama_cpp,
    be_openrouter,
    be_sglang,
    be_thinking_ollama,
    chat_reply,
    rejection,
)
from scripted_server import CHAT, ask, be_ollama, delta, scripted_server, text, whole

from cotstudy.engines.server.backend import ServerBackend
from cotstudy.engines.server.budgets import how_to_set_budget
from cotstudy.errors import StudyError
from cotstudy.records import Request

SAMPLING_FIELDS = {"temperature", "top_p", "top_k", "min_p", "samplers", "frequency_penalty"}


@pytest.fixture
def server():
    with scripted_server() as server:
        yield server


def last_body(server):
    _path, body = server.posts[-1]
    return body


def chat_backend(server, model="m", revision=None):
    return ServerBackend(model, server.url, revision, chat=True)


@pytest.mark.parametrize("concurrency", [1, 12])
def test_so_many_requests_are_sent_at_once(server, concurrency):
    all_arrived = threading.Barrier(concurrency, timeout=30)
    threads = set()

    def answer(body):
        all_arrived.wait()
        return whole(text)

    server.answer = answer
    with ServerBackend("m", server.url, None, concurrency=concurrency).start() as engine:
        send = engine._send_with_retries
        engine._send_with_retries = lambda *args: threads.add(threading.get_ident()) or send(*args)
        outcomes = list(engine.generate([Request(f"Q{number}") for number in range(12)]))
    assert [generation.stop_reason for _, generation in outcomes] == ["stop"] * 12
    assert len(threads) == concurrency


# Sampling, and whether a model can think


@pytest.mark.parametrize("become", [be_llama_cpp, be_sglang, lambda server: None])
def test_a_servers_own_sampling_is_left_alone_but_for_what_the_user_set(server, become):
    become(server)
    ask(server, **CHAT, server_sampling=True)
    assert last_body(server).keys() & (SAMPLING_FIELDS | {"seed"}) == {"seed"}
    ask(server, **CHAT, server_sampling=True, top_p=0.5)
    assert last_body(server).keys() & SAMPLING_FIELDS == {"top_p"}


def test_ollama_is_sent_its_modelfiles_sampling_which_it_would_replace_with_1(server):
    be_thinking_ollama(server)
    ask(server, **CHAT, server_sampling=True)
    assert (last_body(server)["temperature"], last_body(server)["top_p"]) == (0.6, 0.95)


def test_sglang_is_told_to_keep_every_token(server, caplog):
    be_sglang(server)
    ask(server, **CHAT, temperature=1)
    assert last_body(server).items() >= {"top_k": -1, "min_p": 0, "repetition_penalty": 1}.items()
    ask(server, **CHAT, temperature=1, top_k=20)
    assert (last_body(server)["top_k"], caplog.text) == (20, "")


def refuses_greedy(body):
    return rejection("temperature: only 1.") if body.get("temperature") == 0 else chat_reply(0)


@pytest.mark.parametrize(
    ("answer", "can_think"),
    [
        (lambda body: chat_reply(0), False),
        (lambda body: 401, False),
        (lambda body: chat_reply(5), True),
        (lambda body: chat_reply(5, "reasoning"), True),
        (lambda body: chat_reply(5 if body.get("ponder") else 0), True),
        (refuses_greedy, True),
    ],
)
def test_an_unknown_servers_replies_show_whether_it_can_think(server, answer, can_think):
    server.answer = answer
    assert chat_backend(server).can_think([Request(**CHAT, fields='{"ponder": 1}')]) == can_think


def test_a_rejected_field_of_one_condition_does_not_stop_the_others(server):
    server.complain = lambda body: "ponder" in body and "Unknown parameter: 'ponder'."
    backend = chat_backend(server)
    assert not backend.can_think([Request(**CHAT, fields='{"ponder": 1}')])
    backend.prepare([Request(**CHAT)])


def test_a_trial_of_json_mode_mentions_json(server):
    def complain(body):
        return "JSON" not in str(body["messages"]) and "'messages' must contain the word 'json'."

    server.complain = complain
    fields = json.dumps({"response_format": {"type": "json_object"}})
    assert ask(server, prompt="", messages=(("user", "Give JSON."),), fields=fields).text


def test_a_server_that_says_whether_its_model_can_think_is_not_tried(server):
    be_ollama(server, template="{{ .Messages }}")
    assert not chat_backend(server).can_think([])
    be_thinking_ollama(server)
    assert chat_backend(server).can_think([])
    be_llama_cpp(server)
    assert chat_backend(server).can_think([])
    be_openrouter(server, "org/m")
    assert chat_backend(server, "org/m").can_think([])
    assert not server.posts


# Budgets


def test_gemini_gets_its_own_budget(server):
    be_gemini(server, "gemini-2.5-pro")
    assert chat_backend(server, "gemini-2.5-pro").abilities == {"budget"}
    settings = CHAT | {"model": "gemini-2.5-pro", "thinking": True, "max_new_tokens": 4000}
    assert ask(server, **settings, thinking_budget=128).unseen_tokens == 128
    fields = json.dumps({"extra_body": {"google": {"thinking_config": {"include_thoughts": True}}}})
    assert ask(server, **settings, thinking_budget=256, fields=fields).unseen_tokens == 256
    with pytest.raises(StudyError, match="from 128 to 32,768 tokens, not 64"):
        ask(server, **settings, thinking_budget=64)
    with pytest.raises(StudyError, match="a budget or an effort"):
        ask(server, **settings | {"thinking": "low"}, thinking_budget=128)
    be_gemini(server, "gemini-3-flash")
    assert not chat_backend(server, "gemini-3-flash").abilities


@pytest.mark.parametrize(
    ("endpoint", "server_name", "advice"),
    [
        ("https://api.anthropic.com/v1", "", '{"type": "enabled", "budget_tokens": 2048}'),
        ("https://generativelanguage.googleapis.com/v1beta/openai", "", '"thinking_budget": 2048'),
        ("https://example.com/v1", "llama.cpp", "--reasoning-budget-message 'Time is up.'"),
        ("https://example.com/v1", "vLLM", '"thinking_token_budget": 2048'),
        (
            None,
            "",
            "--reasoning-budget 2048 --reasoning-budget-message 'Time is up.'`, or send `\"",
        ),
    ],
)
def test_a_budget_comes_with_the_way_to_set_it(endpoint, server_name, advice):
    model = SimpleNamespace(endpoint=endpoint)
    clause = how_to_set_budget(model, 2048, "Time is up.", server_name)
    assert advice in clause
    assert (", or " in clause) == (endpoint is None)


@pytest.mark.parametrize("message", ["It's up.", "\n\nTime is up.\n", "\t'$(x)' `y` \\n \"é\"\n"])
def test_a_shell_reads_the_budgets_message_from_one_line(message):
    clause = how_to_set_budget(
        SimpleNamespace(endpoint="http://x.invalid"), 8, message, "llama.cpp"
    )
    word = clause.split("`")[1].split("--reasoning-budget-message ")[1]
    assert "\n" not in clause
    assert subprocess.check_output(["bash", "-c", f"printf %s {word}"]).decode() == message


# Ollama's context


def long_reply(tokens, prompt_tokens=90):
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": tokens}
    thoughts = [delta(reasoning=f"{number} ") for number in range(tokens - 2)]
    return [*thoughts, delta("4"), delta("\nQ", "stop"), {"usage": usage}]


@pytest.mark.slow
def test_a_reply_ends_where_ollama_would_drop_the_question(server):
    be_ollama(server, "num_ctx  100", template="{{ .Messages }}")
    default_limit = CHAT | {"max_new_tokens": 100, "flexible_limit": True, "stop": ()}
    generation = ask(server, long_reply(40), **default_limit)
    assert generation.text == "<think>0 1 2 3 4 5 6 7 8 9 "
    assert (generation.stop_reason, generation.tokens) == ("length", 10)
    assert not generation.thinking_block.is_closed
    assert ask(server, long_reply(40), **default_limit | {"stop": ("4",)}).stop_reason == "length"
    assert ask(server, long_reply(10), **default_limit).text.endswith("</think>4\nQ")
    assert "raise PARAMETER num_ctx" in ask(server, long_reply(40), **CHAT).reason
    assert "raise PARAMETER num_ctx" in ask(server, long_reply(5, 100), **default_limit).reason
    server.pages["/api/ps"] = {"models": [{"name": "m:latest", "context_length": 32_768}]}
    assert ask(server, long_reply(40), **default_limit).stop_reason == "stop"


# OpenRouter's providers


def served_names(server, revision=None, **settings):
    requests = [Request(**CHAT, sample=number, **settings) for number in range(3)]
    backend = ServerBackend("org/m", server.url, revision, chat=True, concurrency=1)
    backend.prepare(requests)
    with backend.start() as engine:
        return {generation.served for _, generation in engine.generate(requests)}


def test_openrouter_is_held_to_one_provider_and_precision(server):
    be_openrouter(server, "org/m")
    assert served_names(server, thinking="low") == {"org/m on beta (bf16)"}
    routing = {"only": ["beta"], "allow_fallbacks": False, "quantizations": ["bf16"]}
    assert last_body(server)["provider"] == routing
    assert served_names(server, revision="Alpha") == {"org/m on alpha/fp4"}
    with pytest.raises(StudyError, match="gamma would ignore reasoning"):
        served_names(server, revision="gamma", thinking="low")


def test_another_provider_reuses_no_reply(server):
    be_openrouter(server, "org/m")
    first_source = chat_backend(server, "org/m").source
    be_openrouter(server, "org/m", ROUTES[::-1])
    assert chat_backend(server, "org/m").source == first_source
    be_openrouter(server, "org/m", ROUTES[:1])
    assert chat_backend(server, "org/m").source != first_source


def test_a_change_of_provider_is_never_unnoticed(server):
    be_openrouter(server, "org/m")
    own_routing = json.dumps({"provider": {"sort": "price"}})
    assert len(served_names(server, fields=own_routing)) == 3
    server.answer = lambda body: [delta(ANSWER, "stop") | {"provider": "Alpha"}]
    assert "used Alpha in place of Beta" in ask(server, **CHAT, model="org/m").reason
