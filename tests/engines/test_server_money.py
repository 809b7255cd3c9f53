"""What is spent and what is recorded, against a server that keeps its own ledger."""

import threading
from contextlib import suppress
from itertools import chain, count, cycle, repeat

import pytest
from scripted_server import CHAT, ask, delta, is_trial, scripted_server

from cotstudy.engines.base import Failure
from cotstudy.engines.server import engine, faults
from cotstudy.engines.server.backend import ServerBackend
from cotstudy.engines.server.meter import Meter, OverCost
from cotstudy.records import Generation, Request
from cotstudy.settings import Price
from cotstudy.spending import Spending

PROMPT_TOKENS = 10
OUTPUT_PRICE = Price(input=0, output=1e6)  # so that money is a count of the tokens written


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(faults, "PAUSES", (0, 0, 0, 0))
    with scripted_server() as server:
        yield server


def usage(written, **fields):
    return {"usage": {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": written, **fields}}


class Ledger:
    """A model that thinks up to its limit before it sends a byte, and bills all of that."""

    def __init__(self, server, faults_after_work=(), faults_before_work=()):
        server.answer = self.answer
        self.billed = 0
        self.trial_limits = []
        self.faults_after_work = iter(faults_after_work)
        self.faults_before_work = iter(faults_before_work)
        self.lock = threading.Lock()

    def answer(self, body):
        limit = body["max_tokens"]
        with self.lock:
            if fault := next(self.faults_before_work, None):
                return fault
            self.billed += limit
            if is_trial(body):
                self.trial_limits.append(limit)
            if fault := next(self.faults_after_work, None):
                return fault
        thinking = {"reasoning_tokens": limit - 1}
        return [delta("4"), delta("", "length"), usage(limit, completion_tokens_details=thinking)]


def questions(number, limit=100, **settings):
    return [
        Request("", limit, messages=(("user", f"Q{index}"),), **settings) for index in range(number)
    ]


def run(server, requests, spending):
    """Go through a run's steps, and return the outcomes until the money ran out."""
    backend = ServerBackend("m", server.url, None, chat=True, meter=Meter(OUTPUT_PRICE, spending))
    outcomes = []
    with suppress(OverCost):
        assert backend.source
        backend.open_thinking_tag(requests[0])
        backend.prepare(requests)
        with backend.start() as started:
            for _, outcome in started.generate(requests):
                outcomes.append(outcome)
    return outcomes


@pytest.mark.parametrize("fault", [504, 500, 502, 503, 408, [delta("4"), None]])
def test_sends_that_fail_after_the_work_are_paid_for(server, fault):
    ledger = Ledger(server, faults_after_work=cycle([fault, None]))
    spending = Spending(1500)
    outcomes = run(server, questions(20), spending)
    assert any(isinstance(outcome, Generation) for outcome in outcomes)
    assert 1400 <= ledger.billed == spending.spent <= 1500


@pytest.mark.parametrize("fault", [429, 529, [{"error": {"code": 429, "message": "Slow down."}}]])
def test_being_turned_away_costs_nothing(server, fault):
    ledger = Ledger(server, faults_before_work=chain([None] * 4, [fault] * 4))
    spending = Spending(1000)
    outcomes = run(server, questions(8), spending)
    assert [type(outcome) for outcome in outcomes] == [Generation] * 8
    assert ledger.billed == spending.spent


def test_a_server_that_cannot_be_reached_costs_nothing(server):
    spending = Spending(1000)
    backend = ServerBackend("m", server.url, None, meter=Meter(OUTPUT_PRICE, spending))
    with backend.start() as started:
        server.shutdown()
        server.socket.close()
        ((_, outcome),) = started.generate([Request("Q")])
    assert outcome == Failure("the server does not answer", is_hopeless=False)
    assert spending.spent == 0


def test_trials_are_short_and_charged_in_full(server):
    ledger = Ledger(server)
    requests = [
        request
        for effort in ("low", "medium", "high")
        for request in questions(1, 16_384, thinking=effort, flexible_limit=True)
    ]
    spending = Spending(20_000)
    assert len(run(server, requests, spending)) == 1
    assert ledger.trial_limits == [16] * 6  # the name, two for the greeting, and three efforts
    assert ledger.billed == spending.spent == 6 * 16 + 16_384


def test_a_trial_gets_the_room_that_a_server_demands_for_thinking(server):
    ledger = Ledger(server)

    def complain(body):
        has_no_room = "reasoning_effort" in body and body["max_tokens"] <= 1024
        return has_no_room and "`max_tokens` must be greater than `thinking.budget_tokens`"

    server.complain = complain
    spending = Spending(50_000)
    (outcome,) = run(server, questions(1, 16_384, thinking="low"), spending)
    assert outcome.tokens == 16_384
    assert max(ledger.trial_limits) == 2048
    assert ledger.billed == spending.spent


def test_a_greeting_goes_on_until_its_thinking_closes(server):
    pieces = [*["Hm. "] * 100, "</think>", "Hello."]
    server.greeting = [*map(delta, pieces), delta("", "stop"), usage(103)]
    backend = ServerBackend("m", server.url, None, chat=True)
    assert backend.open_thinking_tag(Request(**CHAT)) == "<think>"


def test_a_cap_on_output_is_learnt_from_the_first_requests(server, monkeypatch):
    monkeypatch.setattr(engine, "DEFAULT_CONCURRENCY", 1)
    ledger = Ledger(server)
    rejections = count()

    def complain(body):
        if body["max_tokens"] > 3000:
            next(rejections)
            return "max_tokens: 16384 > 3000, which is the maximum"
        return None

    server.complain = complain
    outcomes = run(server, questions(5, 16_384, flexible_limit=True), Spending(50_000))
    assert [outcome.tokens for outcome in outcomes] == [3000] * 5
    assert set(ledger.trial_limits) == {16}
    assert next(rejections) <= 7  # of the first request, and not of each


def test_a_long_prompt_does_not_lower_the_limit_of_a_short_one(server, monkeypatch):
    monkeypatch.setattr(engine, "DEFAULT_CONCURRENCY", 1)
    Ledger(server)

    def complain(body):
        tokens = body["max_tokens"] + len(body["messages"][0]["content"])
        return tokens > 1000 and "Invalid request."

    server.complain = complain
    requests = [
        Request("", 900, messages=(("user", question),), flexible_limit=True)
        for question in ("Q" * 800, "Q")
    ]
    long, short = run(server, requests, Spending(50_000))
    assert long.tokens <= 200
    assert short.tokens == 900


# A server that writes on after a stop string


def test_text_after_a_stop_string_is_billed_but_is_no_part_of_the_reply(server):
    spending = Spending(1000)
    server.script = [[delta("4"), delta("\n"), *[delta("on")] * 28, delta("", "stop"), usage(30)]]
    (generation,) = run(server, questions(1, stop=("\n",)), spending)
    assert (generation.text, generation.tokens, generation.billed_tokens) == ("4", 2, 30)
    assert spending.spent == 4 * 16 + 30  # with four trials, which have no count


def test_a_reply_that_ends_by_itself_has_no_separate_bill(server):
    assert ask(server, [delta("4"), delta("", "stop"), usage(2)], **CHAT).billed_tokens is None


def test_the_count_is_awaited_for_as_long_as_the_server_writes(server, monkeypatch):
    monkeypatch.setattr(engine, "USAGE_WAIT", 0.5)
    slow_chunks = chain([delta("4\n")], repeat(delta("on"), 140), [delta("", "stop"), usage(141)])
    assert ask(server, slow_chunks, **CHAT).billed_tokens == 141


def test_chunks_of_many_tokens_share_the_count_by_their_length(server):
    chunks = [delta("a" * 39 + "\n"), delta("b" * 360), delta("", "stop"), usage(100)]
    generation = ask(server, chunks, **CHAT)
    assert (generation.tokens, generation.billed_tokens) == (10, 100)


# Summaries of thinking


def thinking_reply(thought_fields, **counts):
    thought = delta(reasoning="I added them.", **thought_fields)
    return [thought, delta("4"), delta("\n"), delta("", "stop"), usage(503, **counts)]


def details(**fields):
    return {"reasoning_details": [fields]}


@pytest.mark.parametrize(
    ("model", "fields", "is_summary"),
    [
        ("m", details(type="reasoning.summary", summary="I added them."), True),
        ("m", details(type="reasoning.text", format="anthropic-claude-v1"), True),
        ("claude-opus-4-5-20251101", {}, True),
        ("us.anthropic.claude-sonnet-4-v1:0", {}, True),
        ("google/gemini-2.5-pro", details(type="reasoning.text"), True),
        ("openai/o4-mini", {}, True),
        ("anthropic/claude-3.7-sonnet", details(format="anthropic-claude-v1"), None),
        ("deepseek/deepseek-r1", details(type="reasoning.text", format="unknown"), None),
        ("openai/gpt-oss-120b", {}, None),
        ("qwen3-27b-claude-opus-distilled", {}, None),
    ],
)
def test_a_summary_is_marked_and_the_real_thinking_is_unseen(server, model, fields, is_summary):
    server.model = model
    chunks = thinking_reply(fields, completion_tokens_details={"reasoning_tokens": 500})
    generation = ask(server, chunks, **CHAT)
    assert generation.text == "<think>I added them.</think>4"
    assert (generation.is_summary, generation.tokens) == (is_summary, 503)
    assert generation.unseen_tokens == (500 if is_summary else 0)


def test_geminis_own_api_sends_its_summary_as_content(server):
    server.model = "gemini-2.5-flash"
    thought = delta("<thought>I added them.", extra_content={"google": {"thought": True}})
    chunks = [thought, delta("</thought>4", "stop"), usage(1, total_tokens=PROMPT_TOKENS + 501)]
    generation = ask(server, chunks, **CHAT)
    assert (generation.is_summary, generation.tokens, generation.unseen_tokens) == (True, 501, 500)


def test_claude_without_thinking_has_no_summary(server):
    server.model = "claude-opus-4-5"
    chunks = [delta("<thinking>2 + 2</thinking>4"), delta("", "stop"), usage(9)]
    assert ask(server, chunks, **CHAT).is_summary is None


def test_summarised_thinking_without_a_count_is_what_the_final_part_leaves(server):
    server.model = "claude-opus-4-5"
    generation = ask(server, thinking_reply({}), **CHAT)
    assert (generation.is_summary, generation.tokens, generation.unseen_tokens) == (True, 503, 501)


def test_a_summary_is_not_counted_before_a_stop_string(server):
    server.model = "claude-opus-4-5"
    pieces = [*[delta(reasoning="Hm. ")] * 9, delta("4"), delta("\n"), *[delta("on")] * 18]
    chunks = [*pieces, delta("", "stop"), usage(520, thinking_tokens=500)]
    generation = ask(server, chunks, **CHAT)
    assert (generation.tokens, generation.billed_tokens) == (502, 520)


@pytest.mark.parametrize(
    "counts",
    [
        {"completion_tokens": 53, "output_tokens_details": {"thinking_tokens": 50}},
        {"output_tokens": 53, "output_tokens_details": {"reasoning_tokens": 50}},
        {"completion_tokens": 53, "thinking_tokens": 50},
        {"completion_tokens": 3, "completion_tokens_details": {"reasoning_tokens": 50}},
        {"completion_tokens": 3, "prompt_tokens": 7, "total_tokens": 60},
        {
            "completion_tokens": 53,
            "completion_tokens_details": {"reasoning_tokens": 4},
            "output_tokens_details": {"thinking_tokens": 50},
        },
    ],
)
def test_thinking_is_counted_under_any_of_its_names(server, counts):
    generation = ask(server, [delta("4"), delta("", "stop"), {"usage": counts}], **CHAT)
    assert (generation.tokens, generation.unseen_tokens) == (53, 50)
