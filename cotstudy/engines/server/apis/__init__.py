"""The APIs through which a server can be asked, one in each file."""

from cotstudy.engines.server.apis.base import Api
from cotstudy.engines.server.apis.chat import ChatApi
from cotstudy.engines.server.apis.responses import ResponsesApi
from cotstudy.engines.server.remote import Remote


def open_api(name: str, remote: Remote) -> Api:
    """Return the API that a model's `api` names: "chat", "messages" or "responses"."""
    if name == "messages":
        # This is imported late, because Anthropic's client is slow to load.
        from cotstudy.engines.server.apis.messages import MessagesApi

        return MessagesApi(remote)
    return ResponsesApi(remote) if name == "responses" else ChatApi(remote)
