"""What a user's own `request`, `revision` and `repeats` do to the requests that a server gets."""

import json

import pytest
from provider_servers import be_openrouter
from real_templates import plan_and_failures
from scripted_server import CHAT, plan_of, scripted_server

from cotstudy.engines.server.backend import ServerBackend
from cotstudy.records import Request
from cotstudy.runner.ask import ask_once
from cotstudy.settings import Options


@pytest.fixture
def server():
    with scripted_server() as server:
        yield server


def test_the_logged_route_is_not_ours_if_the_user_chose_the_provider(server):
    be_openrouter(server, "org/m")
    backend = ServerBackend("org/m", server.url, None, chat=True)
    own_choice = Request(**CHAT, fields=json.dumps({"provider": {"only": ["gamma"]}}))
    assert backend.params(Request(**CHAT))["route"] == "beta (bf16)"
    assert backend.params(own_choice)["route"] == "set by request.provider"


def test_a_misspelt_provider_is_refused_before_any_request(server):
    be_openrouter(server, "org/m")
    _, [failure] = plan_and_failures(f"name: org/m, endpoint: '{server.url}', revision: gama", "")
    assert "lists no 'gama' for this model. Did you mean 'gamma'?" in failure
    assert not server.posts


def test_ask_takes_no_vote_among_repeats(server):
    experiment = plan_of(server, "repeats: 3, decoding: {temperature: 1}").experiment
    attempt = ask_once(experiment, "What is 2 + 2?", Options())
    assert len(attempt.replies) == len(server.seen) == 1
