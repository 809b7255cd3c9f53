"""Trials end, whatever a server complains of."""

import pytest
from provider_servers import be_sglang
from scripted_server import CHAT, ask, scripted_server

from cotstudy.errors import StudyError


def test_a_users_effort_does_not_make_trials_go_on_for_ever():
    with scripted_server() as server:
        be_sglang(server)
        # The server relents in the end, so that endless trials fail this test and do not hang it.
        server.complain = lambda body: "Bad value." if len(server.posts) < 20 else None
        with pytest.raises(StudyError, match=r"rejected a trial request.*Bad value"):
            ask(server, **CHAT, thinking=True, fields='{"reasoning_effort": "hgih"}')
    assert all("chat_template_kwargs" in body for _path, body in server.posts)
