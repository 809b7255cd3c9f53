import json
import random
import signal
import threading
from contextlib import nullcontext
from itertools import chain, repeat
from pathlib import Path

import pytest
from helpers import Command, cli, tiny_experiment, wait_for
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
    whole,
)

from cotstudy import load_runs, run_experiment
from cotstudy.engines.base import Failure
from cotstudy.engines.server import engine, faults
from cotstudy.engines.server.backend import ServerBackend
from cotstudy.errors import StudyError, Unreachable
from cotstudy.experiment.load import load_experiment
from cotstudy.records import Request
from cotstudy.runner.planning import plan_models
from cotstudy.runner.preview import preview
from cotstudy.settings import Options, Selection
from cotstudy.storage.generations import GenerationCache, generation_key
from cotstudy.storage.tracking.tracker import Tracker
from cotstudy.tasks.sets import load_problems


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(faults, "PAUSES", (0, 0, 0, 0))
    with scripted_server() as server:
        yield server


def ended(generation):
    return generation.text, generation.stop_reason


def usage(tokens, **details):
    return {"usage": {"completion_tokens": tokens, "completion_tokens_details": details}}


# Streams


@pytest.mark.parametrize(
    "fault", [429, 500, [text(" 2 +")], [text(" 2 +"), None], [], [b"data: {\n\n"]]
)
def test_a_fault_is_retried(server, fault):
    assert ask(server, fault, fault).text == " 2 + 2 = 5"
    assert isinstance(ask(server, *[fault] * 5), Failure)


@pytest.mark.parametrize(("chunk", "settings"), [(text, {}), (delta, CHAT)])
def test_an_empty_reply_is_a_reply(server, chunk, settings):
    assert ended(ask(server, [chunk("", "stop")], **settings)) == ("", "stop")
    assert len(server.seen) == 1


def test_a_pause_is_told_from_a_stop(server):
    assert ended(ask(server, pause="=")) == (" 2 + 2 ", "pause")
    assert ended(ask(server, stop=("=",))) == (" 2 + 2 ", "stop")


@pytest.mark.parametrize(
    ("chunks", "settings"),
    [
        (whole(delta), {}),
        ([delta("", "stop")], {}),
        ([{"choices": [{"text": "", "delta": {"content": "4"}}]}, text("", "stop")], {}),
        ([{"choices": [{"message": {"content": "4"}, "finish_reason": "stop"}]}], {}),
        (whole(text), CHAT),
        ([text("", "length")], CHAT),
        ([{"choices": [{"message": {"content": "4"}}]}, delta("", "stop")], CHAT),
    ],
)
def test_chunks_of_another_style_are_a_failure(server, chunks, settings):
    assert "chunks are not" in ask(server, chunks, **settings).reason


def test_a_reply_that_the_server_cuts_short_is_a_failure(server):
    assert "'abort'" in ask(server, *[[text("4"), text("", "abort")]] * 5).reason
    cut = [text("4"), text("", "length")]
    assert "context is too small" in ask(server, [*cut, usage(7)], max_new_tokens=8).reason
    assert ended(ask(server, [*cut, usage(8)], max_new_tokens=8)) == ("4", "length")


@pytest.mark.parametrize("filler", [b"", b": keep-alive\n\n", b" ", text(""), {"choices": []}])
def test_a_stream_that_never_ends(server, monkeypatch, filler):
    monkeypatch.setattr(engine, "USAGE_WAIT", 0.05)
    assert ended(ask(server, chain(whole(text), repeat(filler)))) == (" 2 + 2 = 5", "stop")
    monkeypatch.setattr(engine, "LONGEST_SILENCE", 0.2)
    assert "sent no text" in ask(server, chain([text(" 2")], repeat(filler))).reason


def test_endless_text_ends_at_the_limit_or_a_stop_string(server, monkeypatch):
    monkeypatch.setattr(engine, "USAGE_WAIT", 0.05)
    assert ended(ask(server, repeat(text("a")), max_new_tokens=3)) == ("aaa", "length")
    assert ended(ask(server, repeat(delta("a\n")), **CHAT)) == ("a", "stop")


@pytest.mark.slow
def test_a_request_may_queue_while_others_get_text(server, monkeypatch):
    monkeypatch.setattr(engine, "LONGEST_SILENCE", 1)
    queued = chain(repeat(b"", 300), whole(text))
    server.script = [queued, chain(repeat(text("a"), 300), whole(text))]
    with ServerBackend("m", server.url, None).start() as started:
        outcomes = started.generate([Request(prompt, 400) for prompt in "AB"])
        assert [outcome.stop_reason for _, outcome in outcomes] == ["stop", "stop"]


@pytest.mark.parametrize("seed", range(4))
def test_characters_survive_any_split_into_chunks(server, seed):
    units = "é\ud83d\ude00 \u2028\ud835\udfdc\ud83d\ude00="
    cuts = sorted(random.Random(seed).sample(range(1, len(units)), 5))
    pieces = [units[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    assert ask(server, [*map(text, pieces), text("", "stop")]).text == "é😀 \u2028𝟜😀="


def test_half_a_character_is_replaced(server):
    assert ask(server, [text("\ude00a\ud83d"), text("b", "stop")]).text == "\ufffda\ufffdb"


def test_only_a_loop_that_ollama_ends_is_cut_off(server):
    loop = [text("So"), text(" 0"), *[text("0")] * 30]
    assert isinstance(ask(server, *[loop] * 5), Failure)
    be_ollama(server)
    assert ended(ask(server, loop)) == ("So " + "0" * 31, "length")
    for broken in loop[:20], [*loop, None], [text("a"), text("b")] * 20:
        assert isinstance(ask(server, *[broken] * 5), Failure)


# Chat and thinking


def test_messages_are_sent_as_they_are(server):
    assert ask(server, **CHAT, temperature=0.5, top_p=0.9).text == " 2 + 2 = 5"
    (body,) = server.seen
    assert server.last[0] == "/v1/chat/completions"
    assert [(each["role"], each["content"]) for each in body["messages"]] == list(CHAT["messages"])
    assert (body["temperature"], body["top_p"], "stop" in body) == (0.5, 0.9, False)


def test_each_conversation_has_its_own_seed(server):
    for question in "A", "B", "A":
        ask(server, prompt="", messages=(("user", question),), temperature=1)
    first, second, again = (body["seed"] for body in server.seen)
    assert first == again != second


@pytest.mark.parametrize(
    "fields", [["reasoning_content"], ["reasoning"], ["reasoning", "reasoning_content"]]
)
def test_a_reasoning_field_is_the_thinking_and_no_stop_string_cuts_it(server, fields):
    thoughts = [delta(**dict.fromkeys(fields, piece)) for piece in ("2 + 2", "\n", "is 4")]
    chunks = [delta(role="assistant"), *thoughts, delta("\n\n"), delta("4"), delta("\nQ")]
    generation = ask(server, chunks, **CHAT)
    assert ended(generation) == ("<think>2 + 2\nis 4</think>\n\n4", "stop")
    assert len(generation.token_ends) == 6
    cut_off = ask(server, [*thoughts, delta(finish="length")], **CHAT)
    assert ended(cut_off) == ("<think>2 + 2\nis 4", "length")
    only_thought = ask(server, [*thoughts, delta(finish="stop")], **CHAT)
    assert only_thought.text == "<think>2 + 2\nis 4</think>"


def counted(generation):
    return generation.tokens, generation.unseen_tokens, generation.prompt_tokens


def test_tokens_are_counted_by_the_server(server):
    counts = {"usage": {"completion_tokens": 12, "prompt_tokens": 5, "total_tokens": 17}}
    assert counted(ask(server, [*whole(delta), counts], **CHAT)) == (12, 0, 5)
    assert counted(ask(server, **CHAT)) == (None, None, None)
    cut_off = [delta("a"), delta("b"), delta("", "length"), counts]
    assert counted(ask(server, cut_off, **CHAT, max_new_tokens=2)) == (12, 0, 5)


def test_hidden_thinking_counts_as_tokens(server):
    chunks = [*whole(delta), usage(54, reasoning_tokens=50)]
    generation = ask(server, chunks, **CHAT)
    assert (counted(generation), len(generation.token_ends)) == ((54, 50, None), 4)
    assert counted(ask(server, chunks, **CHAT, stop=("=",))) == (52, 50, None)
    assert counted(ask(server, [delta(reasoning="Hm"), *chunks], **CHAT)) == (54, 0, None)


def test_thinking_that_is_only_in_the_total_can_cut_a_reply_off(server):
    counts = {"usage": {"completion_tokens": 0, "prompt_tokens": 10, "total_tokens": 169}}
    generation = ask(server, [{"choices": [{"finish_reason": "length"}]} | counts], **CHAT)
    assert (ended(generation), counted(generation)) == (("", "length"), (159, 159, 10))


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ([delta(refusal="I will"), delta(refusal=" not."), delta("", "stop")], "I will not."),
        ([delta("Well"), delta("", "content_filter")], "Well"),
        ([{"choices": [{"finish_reason": "content_filter: OTHER"}]}], ""),
        ({"code": "content_filter", "message": "The prompt was filtered."}, ""),
    ],
)
def test_a_refusal_is_a_generation(server, entry, said):
    assert ended(ask(server, entry, **CHAT)) == (said, "refusal")


def llama_template(prefills, switches):
    def apply(body):
        switch = str(body["chat_template_kwargs"]) if switches else ""
        return {"prompt": switch + body["messages"][-1]["content"] + ("" if prefills else "<end>")}

    return apply


@pytest.mark.parametrize(
    ("owner", "prefills", "able"),
    [("llamacpp", True, True), ("llamacpp", False, False), ("vllm", 0, True), ("openai", 1, False)],
)
def test_a_chat_server_has_prefill_only_where_it_is_honoured(server, owner, prefills, able):
    be_owned_by(server, owner)
    server.pages["/apply-template"] = llama_template(prefills, switches=False)
    assert ServerBackend("m", server.url, None, chat=True).abilities == (
        {"prefill"} if able else set()
    )
    assert ServerBackend("m", server.url, None).abilities == {"prefill"}


def test_thinking_is_switched_in_each_servers_way_or_refused(server):
    be_owned_by(server, "llamacpp")
    server.pages["/apply-template"] = llama_template(True, switches=True)
    ask(server, **CHAT, thinking=False)
    assert server.seen[-1]["chat_template_kwargs"] == {"enable_thinking": False}
    server.pages["/apply-template"] = llama_template(True, switches=False)
    with pytest.raises(StudyError, match="no switch for thinking"):
        ask(server, **CHAT, thinking=True)
    be_ollama(server, template="{{ .Messages }}", capabilities=["thinking"])
    ask(server, **CHAT, thinking=False)
    assert server.seen[-1]["reasoning_effort"] == "none"
    be_ollama(server, template="{{ .Messages }}")
    with pytest.raises(StudyError, match="no switch for thinking"):
        ask(server, **CHAT, thinking=False)


# What is sent


def strict_and_vague(body):
    return strict(body) and "Invalid request."


def reasoning_model(body):
    if "max_tokens" in body:
        return "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    if body.get("temperature", 1) != 1:
        return "Unsupported value: 'temperature'. Only the default (1) is supported."
    unsupported = body.keys() & {"stop", "top_p", "frequency_penalty", "presence_penalty"}
    return f"Unsupported parameter: '{min(unsupported)}'." if unsupported else strict(body)


def test_a_completions_request_is_that_of_release_1(server):
    ask(server)
    neutral = {"temperature": 0, "top_p": 1, "top_k": 0, "min_p": 0, "repeat_penalty": 1}
    neutral |= {"repetition_penalty": 1, "frequency_penalty": 0, "presence_penalty": 0}
    assert server.seen[0].items() >= (neutral | {"seed": 169411018, "stop": ["\n"]}).items()
    backend, server.model = ServerBackend("m", f"{server.url}/", None), "m"
    assert backend.source["at"] == server.url
    source = backend.source | {"at": "http://127.0.0.1:8080/v1"}
    key = generation_key(source, backend.render(Request("Q", stop=("\n",))))
    assert key == "3abbcde7b5bc59b72a27e8ca264df0914089294c"


@pytest.mark.parametrize("complain", [strict, strict_and_vague])
@pytest.mark.parametrize("settings", [{}, CHAT, CHAT | {"thinking": False}])
def test_a_strict_server_gets_no_extras_and_all_the_rest(server, complain, settings, caplog):
    server.complain = complain
    assert ask(server, **settings).text == " 2 + 2 = 5"
    assert server.seen[0].keys() >= {"temperature", "top_p", "seed", "frequency_penalty"}
    assert ("reasoning_effort" in server.seen[0]) == ("thinking" in settings)
    assert "top_k" in caplog.text


def test_a_reasoning_model_gets_its_own_limit_and_is_stopped_here(server):
    server.complain = reasoning_model
    assert ask(server, temperature=1, max_new_tokens=9, stop=("=",)).text == " 2 + 2 "
    assert server.seen[0]["max_completion_tokens"] == 9


@pytest.mark.parametrize(
    ("complain", "settings", "named"),
    [
        (strict, {"temperature": 1, "top_k": 40}, "top_k: 40"),
        (strict_and_vague, {"temperature": 1, "top_k": 40}, "Invalid request"),
        (reasoning_model, {}, "with temperature: 0.0. Set decoding.temperature"),
        (reasoning_model, {"temperature": 1, "top_p": 0.9}, "top_p: 0.9. Set decoding.top_p"),
        (lambda body: "No reasoning_effort here.", {"thinking": True}, "reasoning_effort: medium"),
        (lambda body: "max_tokens is too large.", {}, "max_tokens: 160"),
    ],
)
def test_a_setting_that_matters_is_never_left_out(server, complain, settings, named):
    server.complain = complain
    requests = [Request(**CHAT, temperature=1), Request(**CHAT, **settings)]
    with pytest.raises(StudyError, match=named):
        ServerBackend("m", server.url, None, chat=True).prepare(
            requests[named.endswith("medium") :]
        )
    assert not server.seen


@pytest.mark.parametrize(
    ("shown", "settings", "change"),
    [
        ({"parameters": "repeat_penalty  1.1"}, {}, "set PARAMETER repeat_penalty 1"),
        ({"parameters": "top_k  20"}, {"temperature": 1}, "set PARAMETER top_k 0"),
        ({"parameters": "min_p  0.05"}, {"temperature": 1}, "set PARAMETER min_p 0"),
        ({"parameters": "typical_p  0.9"}, {}, "set PARAMETER typical_p 1"),
        ({"parameters": "mirostat  2"}, {}, "set PARAMETER mirostat 0"),
        ({"template": "User: {{ .Prompt }}"}, {}, 'set TEMPLATE "{{ .Prompt }}"'),
        ({"modelfile": "FROM m\nRENDERER qwen3"}, {}, "remove RENDERER"),
        ({"modelfile": "FROM m\nPARSER qwen3"}, {}, "remove PARSER"),
        ({"messages": [{"role": "user", "content": "Hi"}]}, {}, "remove MESSAGE"),
        ({}, CHAT, "set TEMPLATE to the model's chat template"),
        ({"template": "T", "parameters": 'stop  "So"'}, CHAT, "remove PARAMETER stop So"),
        (
            {"template": "T", "system": "Rhyme."},
            {"prompt": "", "messages": (("user", "Q"),)},
            "remove SYSTEM",
        ),
    ],
)
def test_an_ollama_model_that_would_not_answer_as_asked_is_refused(server, shown, settings, change):
    be_ollama(server, **shown)
    with pytest.raises(StudyError) as refusal:
        ask(server, **settings)
    changes = str(refusal.value).partition("these changes: ")[2]
    assert changes.startswith(change) and ";" not in changes


def test_what_changes_nothing_on_ollama_passes(server, caplog):
    be_ollama(server, "min_p  0.05\ntop_k  20\ntemperature  0.6", system="Rhyme.")
    assert ask(server).text == " 2 + 2 = 5"
    stops = 'stop  "<|end|>"\nstop  "User:"'
    be_ollama(server, stops, template="User: {{ .Prompt }}", system="Rhyme.")
    assert ask(server, **CHAT, temperature=1).text == " 2 + 2 = 5"
    be_ollama(server, modelfile="FROM m\nRENDERER qwen3\nPARSER qwen3")
    assert ask(server, **CHAT).text == " 2 + 2 = 5"
    assert not caplog.text


def test_a_prompt_that_ollama_may_shorten_gets_a_warning(server, caplog):
    be_ollama(server, "num_ctx  512")
    ask(server, prompt="word " * 400)
    assert "num_ctx" in caplog.text


@pytest.mark.parametrize(("version", "passes"), [("0.32.9", 0), ("0.32.10-rc1", 1), ("1.0.0", 1)])
def test_ollamas_default_penalty_depends_on_its_version(server, version, passes):
    be_ollama(server, version=version)
    server.pages["/api/show"]["parameters"] = ""
    with nullcontext() if passes else pytest.raises(StudyError, match="repeat_penalty 1"):
        assert ask(server).text == " 2 + 2 = 5"


@pytest.mark.parametrize("shown", [{"template": "{% if x %}"}, {"capabilities": ["tools"]}])
def test_a_ggufs_own_template_serves_a_chat_and_spoils_a_completion(server, shown):
    be_ollama(server, **shown)
    assert ask(server, **CHAT).text == " 2 + 2 = 5"
    with pytest.raises(StudyError, match="OLLAMA_GO_TEMPLATE=1"):
        ask(server)


# The default limit

FLEXIBLE = CHAT | {"max_new_tokens": 16_384, "flexible_limit": True}


@pytest.mark.parametrize(
    ("complaint", "lowest"),
    [
        ("max_tokens: 16384 > 3,000, which is the maximum", 3000),
        ("'max_tokens' or 'max_completion_tokens' is too large.", 2250),
        ("Invalid request.", 2250),
    ],
)
def test_a_flexible_limit_gives_way_to_a_cap_and_a_chosen_one_does_not(server, complaint, lowest):
    def limit(body):
        return body.get("max_tokens") or body["max_completion_tokens"]

    server.complain = lambda body: limit(body) > 3000 and complaint
    assert ask(server, **FLEXIBLE).text == " 2 + 2 = 5"
    assert lowest <= limit(server.seen[0]) <= 3000
    failure = ask(server, **CHAT, max_new_tokens=16_384)
    assert complaint in failure.reason
    if "max_tokens" in complaint:
        assert "Lower decoding.max_new_tokens" in failure.reason
        assert not failure.is_hopeless


def test_a_flexible_limit_gives_way_to_a_small_context(server):
    def over(body):
        return body["max_tokens"] + len(str(body["messages"])) > 1000 and "Over the context."

    server.complain, long = over, (("user", "Q" * 500),)
    assert ask(server, **FLEXIBLE | {"messages": long}).text == " 2 + 2 = 5"
    assert ended(ask(server, [delta("4", "length"), usage(7)], **FLEXIBLE)) == ("4", "length")
    assert ended(ask(server, **FLEXIBLE | {"prompt": "a" * 1000})) == ("", "length")
    assert "context" in ask(server, **FLEXIBLE | {"messages": long * 2}).reason


def test_a_larger_context_raises_the_default_limit_and_keeps_the_seed(server):
    for context in 2048, 100_000:
        server.pages["/v1/models"] = {
            "data": [{"id": "m", "owned_by": "vllm", "max_model_len": context}]
        }
        plan = plan_of(server, problems=1)
        assert plan.first_request().max_new_tokens == min(context, 16_384)
        recorded(plan)
    small, large = server.seen
    assert ("max_tokens" in small, large["max_tokens"]) == (False, 16_384)
    assert small["seed"] == large["seed"]


# Thinking that the server's template opened

CLOSED = [delta("Hm,\n4."), delta("</think>\n\n"), delta("It is 4.\nQ"), delta("", "stop")]
CUT_OFF = [delta("Hm, 4"), delta("", "length")]


@pytest.mark.parametrize("closed", [0, 1, 3])
def test_cut_off_thinking_is_unfinished_with_or_without_a_parser(server, closed):
    server.greeting, server.script = CLOSED, [CLOSED] * closed + [CUT_OFF] * (4 - closed)
    unparsed = recorded(plan_of(server))
    whole = [delta(reasoning="Hm,\n4."), delta("\n\nIt is 4.\nQ", "stop")]
    cut_off = [delta(reasoning="Hm, 4"), delta("", "length")]
    server.greeting, server.script = whole, [whole] * closed + [cut_off] * (4 - closed)
    assert unparsed == recorded(plan_of(server))
    assert unparsed[-1] == "<think>Hm, 4"


def test_a_model_that_does_not_think_is_only_cut_off(server):
    server.script = [CUT_OFF] * 4
    assert recorded(plan_of(server)) == ["Hm, 4"] * 4


def test_stop_strings_wait_for_thinking_that_the_server_opened(server):
    server.greeting, server.script = CLOSED, [CLOSED]
    plan = plan_of(server, 'decoding: {stop: "\\n"}', problems=1)
    assert recorded(plan) == ["<think>Hm,\n4.</think>\n\nIt is 4."]


# Which model is served


def identity(server):
    backend = ServerBackend("m", server.url, None)
    return backend.source.get("served"), backend.params()["model_revision"]


def serve(server, *entries):
    server.pages["/v1/models"] = {"data": list(entries)}


def test_what_the_server_calls_its_model_is_part_of_the_key(server):
    server.model = "m"
    for entries in [{"id": "m"}], [{"id": "a"}, {"id": "m"}], [{"id": "a"}, {"id": "b"}]:
        serve(server, *entries)
        assert identity(server) == (None, "m")
    serve(server, {"id": "m", "root": "org/a"})
    assert identity(server) == ("org/a",) * 2
    serve(server, {"id": "model.gguf", "meta": {"size": 5}})
    assert identity(server) == ("model.gguf (5 bytes)",) * 2
    server.pages, server.model = {}, "m-2031-01-01"
    assert identity(server) == ("m-2031-01-01",) * 2
    assert ask(server).served == "m-2031-01-01"


@pytest.mark.parametrize("where", ["list", "chunks"])
def test_a_model_that_changes_under_way_fails_the_reply(server, where):
    def become(name):
        if where == "list":
            serve(server, {"id": name})
        else:
            server.model = name

    become("a")
    backend = ServerBackend("m", server.url, None)
    assert backend.source["served"] == "a"
    become("b")
    with backend.start() as started:
        assert "changed from a to b" in next(started.generate([Request("Q")]))[1].reason


@pytest.mark.slow
def test_another_model_reuses_no_reply(server, store):
    tiny_experiment(f"{{name: m, endpoint: '{server.url}'}}", per_step=1)
    for model, asked in ("a", 3), ("a", 3), ("b", 6):
        server.model = model
        run_experiment("tiny", conditions=["cot"])
        assert len(server.seen) == asked
    assert len(load_runs("tiny", conditions=["cot"])) == 3


@pytest.mark.parametrize("is_down", [True, False])
def test_without_a_server_or_its_key_there_is_no_identity_but_a_dry_run(server, store, is_down):
    be_owned_by(server, "vllm")
    if is_down:
        server.pages["/v1/models"] = 503
    server.key = "not ours"
    plan = plan_of(server, "method: two-pass")
    with pytest.raises(Unreachable if is_down else StudyError, match="503" if is_down else "key"):
        plan.driver = plan.replay_cache(GenerationCache())
    shown = "\n".join(preview(plan.experiment, None, Options(), fresh=False))
    assert "Therefore, the answer" in shown and "Only it can say" in shown


# Keys


def keys_sent(server):
    return {each["authorization"].removeprefix("Bearer ") for each in server.headers}


@pytest.mark.parametrize("chosen", [(), ("a",)])
def test_a_key_goes_only_to_its_own_server(server, monkeypatch, chosen):
    monkeypatch.setenv("COTSTUDY_API_KEY", "for-one")
    with scripted_server() as other:
        monkeypatch.setenv("COTSTUDY_API_KEYS", f"127.0.0.1:{other.server_port}=for=b, x.test=x")
        tiny_experiment(
            f"{{name: a, endpoint: '{server.url}'}}, {{name: b, endpoint: '{other.url}'}}"
        )
        experiment = load_experiment("tiny").narrowed(Selection(chosen))
        for plans in plan_models(
            experiment, load_problems(experiment.problems).limited_per_set(1), Options()
        )[0]:
            recorded(plans[0])
    assert (keys_sent(server), keys_sent(other)) == ({"none"}, set() if chosen else {"for=b"})


def test_nothing_of_openais_variables_is_sent_and_a_redirect_gets_no_key(server, monkeypatch):
    for name in "API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID":
        monkeypatch.setenv(f"OPENAI_{name}", "hush")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: hush\nAuthorization: hush")
    monkeypatch.setenv("COTSTUDY_API_KEY", "own-key")
    with scripted_server() as other:
        assert ask(server, f"{other.url}/completions").text == " 2 + 2 = 5"
    assert keys_sent(server) == {"own-key"}
    assert "hush" not in str(server.headers + other.headers)
    assert other.headers and "own-key" not in str(other.headers)


def test_only_a_reply_says_whether_a_key_is_valid(server, monkeypatch):
    server.pages["/v1/models"], server.key = 401, "right"
    with pytest.raises(
        StudyError, match=r"wants a valid key.* COTSTUDY_API_KEYS=127.0.0.1:\d+=KEY"
    ):
        ask(server)
    monkeypatch.setenv("COTSTUDY_API_KEY", "right")
    assert ask(server).text == " 2 + 2 = 5"
    monkeypatch.setenv("COTSTUDY_API_KEYS", "hush")
    with pytest.raises(StudyError, match="must be a list") as refusal:
        ask(server)
    assert "hush" not in str(refusal.value)


# From the command line


@pytest.mark.slow
def test_a_failure_is_left_to_resume_and_the_key_is_never_shown(server, store, monkeypatch):
    monkeypatch.setenv("COTSTUDY_API_KEY", "hush-hush")
    tiny_experiment(f"{{name: m, endpoint: '{server.url}'}}")
    server.script = [402]
    failed = cli("run", "tiny", code=1)
    assert "1 of 6 replies failed" in failed.err
    assert "FAILED" in [run.status for run in Tracker().runs()]
    assert "(1 generated, 5 reused)" in cli("run", "tiny").err
    assert server.last[1] == "Bearer hush-hush"
    stored = b"".join(path.read_bytes() for path in Path("mlruns").rglob("*") if path.is_file())
    assert b"hush-hush" not in stored + failed.err.encode()


@pytest.mark.slow
def test_ctrl_c_does_not_wait_for_a_stalled_server(server, store):
    tiny_experiment(f"{{name: m, endpoint: '{server.url}'}}")
    server.script = [stall := threading.Event()]
    running = Command("run", "tiny")
    wait_for(lambda: server.seen)
    assert running.send(signal.SIGINT).code == 130
    stall.set()


@pytest.mark.slow
def test_a_hosted_chat_model_logs_what_each_run_sent(server, store):
    model = f"{{name: m, endpoint: '{server.url}', chat_template: true}}"
    server.complain = strict
    tiny_experiment(model, extra="  begun: {exemplars: none, prefill: It is}\n")
    assert "cannot continue a reply" in cli("run", "tiny", code=1).err
    assert not server.seen
    tiny_experiment(model, per_step=1, extra="  quick: {exemplars: none, thinking: false}\n")
    cli("run", "tiny")
    sent = [json.loads(run.params["server_sent"]) for run in Tracker().runs()]
    assert sorted(each.get("reasoning_effort", "") for each in sent) == ["", "", "none"]
    for each in sent:
        assert any(body.items() >= each.items() for body in server.seen)
        assert each["max_tokens"] == 8 and "top_k" not in each
