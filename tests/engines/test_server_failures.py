"""Which failures are hopeless, and that no message about a server shows a secret."""

import json
from itertools import chain, repeat

import httpx2
import openai
import pytest
from scripted_server import CHAT, delta, is_trial, scripted_server, whole

from cotstudy.engines.base import Failure
from cotstudy.engines.server import engine, faults
from cotstudy.engines.server.backend import ServerBackend
from cotstudy.errors import StudyError
from cotstudy.records import Request

BROKEN_STREAM = [delta("4"), None]


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(faults, "PAUSES", (0, 0, 0, 0))
    with scripted_server() as server:
        yield server


def fail_bad_questions(server, fault):
    def answer(body):
        return fault if body["messages"][0]["content"].startswith("bad") else whole(delta)

    server.answer = answer


def hopeless_by_question(server, *questions):
    """Return, for each question that failed, whether that is hopeless."""
    requests = [
        Request("", 1000, messages=(("user", question),), flexible_limit=True)
        for question in questions
    ]
    with ServerBackend("m", server.url, None, chat=True).start() as started:
        return {
            request.messages[0][1]: outcome.is_hopeless
            for request, outcome in started.generate(requests)
            if isinstance(outcome, Failure)
        }


@pytest.mark.parametrize("others", [["a", "b"], []])
@pytest.mark.parametrize(
    "fault", [400, {"message": "No."}, 500, 504, BROKEN_STREAM, [delta("4"), delta("", "error")]]
)
def test_a_request_that_alone_always_fails_is_hopeless(server, fault, others):
    fail_bad_questions(server, fault)
    assert hopeless_by_question(server, "bad", *others) == {"bad": True}


@pytest.mark.parametrize("fault", [400, 401, 402, 403, 404, 429, 500, 503, BROKEN_STREAM])
def test_nothing_is_hopeless_on_a_server_that_fails_everything(server, fault):
    server.answer = lambda body: fault
    assert hopeless_by_question(server, "a", "b") == {"a": False, "b": False}


@pytest.mark.parametrize("fault", [401, 402, 429, 503, 529])
def test_a_limit_on_the_account_is_not_hopeless_though_a_small_request_passes(server, fault):
    fail_bad_questions(server, fault)
    assert hopeless_by_question(server, "bad", "a") == {"bad": False}


def test_an_outage_that_ends_after_the_last_retry_is_not_hopeless(server):
    failures = []

    def answer(body):
        if len(failures) == 5:
            return whole(delta)
        if not is_trial(body):
            failures.append(body)
        return 500

    server.answer = answer
    assert hopeless_by_question(server, "a") == {"a": False}


def test_bad_luck_on_a_flaky_server_is_not_hopeless(server, monkeypatch):
    monkeypatch.setattr(engine, "DEFAULT_CONCURRENCY", 1)
    server.script = [504, whole(delta), *[504] * 5]
    assert hopeless_by_question(server, "a", "b") == {"b": False}


@pytest.mark.slow
def test_hopeless_requests_end_a_batch_only_if_they_are_very_many(server, monkeypatch):
    monkeypatch.setattr(engine, "MOST_HOPELESS", 13)
    fail_bad_questions(server, 400)
    questions = [f"bad {number}" for number in range(100)]
    assert list(hopeless_by_question(server, *questions[:12]).values()) == [True] * 12
    assert not all(hopeless_by_question(server, *questions).values())


def test_a_stalled_request_is_not_hopeless(server, monkeypatch):
    monkeypatch.setattr(engine, "LONGEST_SILENCE", 0.1)
    server.script = [chain([delta("4")], repeat(b""))]
    assert hopeless_by_question(server, "a") == {"a": False}


@pytest.mark.parametrize(
    ("headers", "pause"),
    [
        ({}, 1),
        ({"retry-after": "30"}, 30),
        ({"retry-after": "soon"}, 1),
        ({"retry-after": "nan"}, 1),
        ({"retry-after": "3600"}, None),
        ({"retry-after": "Fri, 01 Jan 2100 00:00:00 GMT"}, None),
        ({"retry-after-ms": "250", "retry-after": "1"}, 0.25),
    ],
)
def test_a_retry_waits_as_long_as_the_server_asks(headers, pause):
    response = httpx2.Response(429, headers=headers, request=httpx2.Request("POST", "/"))
    error = openai.RateLimitError("Slow down.", response=response, body=None)
    assert faults.pause_before_retry(error, retries_made=1) == pause


# Secrets

PATH_KEY = "swordfish77"
FIELD_KEY = "open-sesame"
SECRET_REQUEST = Request(**CHAT, fields=json.dumps({"api_key": FIELD_KEY, "min_p": 0.1}))


def secret_backend(server):
    return ServerBackend("m", server.url.replace("/v1", f"/{PATH_KEY}/v1"), None, chat=True)


def assert_no_secret(shown):
    assert PATH_KEY not in str(shown)
    assert FIELD_KEY not in str(shown)


def test_secrets_are_sent_and_count_in_the_key_but_are_not_recorded(server):
    backend = secret_backend(server)
    backend.prepare([SECRET_REQUEST])
    with backend.start() as started:
        ((_, generation),) = started.generate([SECRET_REQUEST])
    params = backend.params()
    assert_no_secret([generation, params])
    assert json.loads(params["server_sent"])["min_p"] == 0.1
    assert server.seen[0]["api_key"] == FIELD_KEY
    assert PATH_KEY in server.last[0]
    assert PATH_KEY in backend.source["at"]


def test_a_complaint_that_echoes_secrets_is_quoted_without_them(server):
    server.complain = lambda body: f"/{PATH_KEY}/v1 does not take the api_key {body['api_key']}."
    backend = secret_backend(server)
    with pytest.raises(StudyError, match="does not take the api_key") as refusal:
        backend.prepare([SECRET_REQUEST])
    with backend.start() as started:
        ((_, failure),) = started.generate([SECRET_REQUEST])
    assert "does not take the api_key" in failure.reason
    assert_no_secret([refusal.value, failure])


@pytest.mark.parametrize("fault", [401, 404, 503, [b"data: {\n\n"]])
def test_no_error_shows_the_endpoints_key(server, fault):
    server.answer = lambda body: fault
    with pytest.raises(StudyError, match=r"127\.0\.0\.1") as error:
        secret_backend(server).params()
    assert_no_secret(error.value)
