"""A budget that a server enforces itself."""

import pytest
from provider_servers import be_anthropic, be_gemini
from scripted_server import CHAT, ask, scripted_server

from cotstudy.errors import StudyError


@pytest.mark.parametrize(
    ("model", "api"), [("claude-haiku-4-5", "messages"), ("gemini-2.5-flash", None)]
)
def test_a_budget_never_switches_on_thinking_that_the_user_switched_off(model, api):
    settings = CHAT | {"server_sampling": True, "max_new_tokens": 8000, "thinking_budget": 2000}
    with scripted_server() as server:
        if api == "messages":
            be_anthropic(server, model, types=("enabled", "disabled"))
        else:
            be_gemini(server, model)
        assert ask(server, model=model, api=api, thinking=True, **settings).unseen_tokens
        with pytest.raises(StudyError, match="Remove the budget, or set thinking: true"):
            ask(server, model=model, api=api, thinking=False, **settings)
