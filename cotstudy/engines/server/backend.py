"""A model behind an OpenAI-compatible server: llama.cpp, vLLM, Ollama or a hosted API."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

from cotstudy.engines.base import Engine, Needs
from cotstudy.engines.server.dialect import Dialect
from cotstudy.engines.server.engine import ServerEngine
from cotstudy.engines.server.remote import Remote
from cotstudy.records import Request


class ServerBackend:
    context, has_chat_template = None, False  # a server does not say

    def __init__(self, name: str, endpoint: str, revision: str | None, chat: bool = False) -> None:
        self.name, self.revision, self.chat = name, revision, chat
        self.endpoint = endpoint.rstrip("/")
        self._engine: ServerEngine | None = None

    @cached_property
    def _dialect(self) -> Dialect:
        """Made on first use, so that stored replies need no server."""
        return Dialect(Remote(self.endpoint, self.name))

    @property
    def source(self) -> dict[str, str]:
        model = f"{self.name}@{self.revision or ''}"
        return {"engine": "server", "model": model, "at": self.endpoint}

    @cached_property
    def abilities(self) -> frozenset[str]:
        can_prefill = not self.chat or self._dialect.remote.continues_messages()
        return frozenset({"prefill"} if can_prefill else ())

    def count_tokens(self, request: Request) -> None:
        return None

    def render(self, request: Request) -> Request:
        return request

    def prepare(self, requests: Sequence[Request]) -> Needs:
        self._dialect.remote.check(requests)
        self._dialect.negotiate(requests)
        return Needs()

    def params(self) -> dict[str, object]:
        """With the settings of the first request that was sent since the last call."""
        params = {"engine": "server", "endpoint": self.endpoint, "model_revision": self.revision}
        if not self._engine or not (request := self._engine.first_request):
            return {**params}
        self._engine.first_request = None
        sent = json.dumps(self._dialect.settings(request))
        return {**params, "server": self._dialect.remote.kind, "server_sent": sent}

    @contextmanager
    def start(self) -> Iterator[Engine]:
        self._engine = ServerEngine(self._dialect, f"server at {self.endpoint}")
        yield self._engine
