"""A model behind an OpenAI-compatible server: llama.cpp, vLLM, Ollama or a hosted API."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

from cotstudy.chains.thinking import opened_unseen
from cotstudy.engines.base import Engine, Needs
from cotstudy.engines.server.dialect import Dialect, trial_of
from cotstudy.engines.server.engine import ServerEngine
from cotstudy.engines.server.meter import Meter
from cotstudy.engines.server.remote import Remote
from cotstudy.engines.transcript import with_plain_key
from cotstudy.errors import StudyError, Unreachable
from cotstudy.records import Generation, Request

log = logging.getLogger(__name__)

GREETING_TOKENS = 2048  # enough to think about "Hello"


class ServerBackend:
    context, has_chat_template = None, False  # a prompt's tokens cannot be counted here

    def __init__(
        self,
        name: str,
        endpoint: str,
        revision: str | None,
        chat: bool = False,
        is_only_server: bool = True,  # of its experiment
        meter: Meter | None = None,
    ) -> None:
        self.meter = meter or Meter()
        self.name, self.revision, self.chat = name, revision, chat
        self.endpoint, self.is_only_server = endpoint.rstrip("/"), is_only_server
        self._engine: ServerEngine | None = None
        self._opened: dict[Request, str] = {}  # by greeting

    @cached_property
    def _contact(self) -> Dialect | StudyError:
        """Made once, so that a server that is down is not tried again for each problem."""
        try:
            return Dialect(Remote(self.endpoint, self.name, self.is_only_server), self.meter)
        except Unreachable as error:
            return error

    @property
    def _dialect(self) -> Dialect:
        if isinstance(self._contact, StudyError):
            raise self._contact.with_traceback(None)
        return self._contact

    @cached_property
    def source(self) -> dict[str, str]:
        remote = self._dialect.remote
        if remote.kind != "Ollama":  # which would load the model, only to echo its name
            self._dialect.learn_name(self.chat)
        model = f"{self.name}@{self.revision or ''}"
        source = {"engine": "server", "model": model, "at": self.endpoint}
        return source | {"served": remote.served} if remote.served != self.name else source

    @property
    def longest_reply(self) -> int | None:
        return self._contact.remote.context if isinstance(self._contact, Dialect) else None

    def opened_thinking(self, request: Request) -> str:
        """A server's template cannot be seen, but its reply to a greeting shows it."""
        trial = replace(trial_of(request), stop=(), pause=None)
        greeting = replace(trial, max_new_tokens=GREETING_TOKENS, flexible_limit=True)
        if greeting not in self._opened:
            try:
                self._dialect.negotiate([greeting])
            except StudyError as error:
                self._contact = error  # a dry run may go on without knowing, but no run
                return ""
            ((_, reply),) = ServerEngine(self._dialect, "").generate([greeting])
            texts = [reply.text] if isinstance(reply, Generation) else []
            self._opened[greeting] = opened_unseen(texts * 2)  # it takes no lone reply's word
        return self._opened[greeting]

    @cached_property
    def abilities(self) -> frozenset[str]:
        is_down = isinstance(self._contact, StudyError)  # a dry run gets the benefit of the doubt
        can_prefill = not self.chat or is_down or self._dialect.prefill.is_possible
        return frozenset({"prefill"} if can_prefill else ())

    def count_tokens(self, request: Request) -> None:
        return None

    def render(self, request: Request) -> Request:
        if request.messages and request.prompt and isinstance(self._contact, Dialect):
            request = self._contact.prefill.rendered(request)
        return with_plain_key(request)

    def prepare(self, requests: Sequence[Request]) -> Needs:
        self._dialect.remote.check(requests)
        self._dialect.negotiate(requests)
        if rejected := ", ".join(sorted(self._dialect.rejected)):
            log.warning(f"Model {self.name}: not sending what its server rejects: {rejected}.")
        return Needs()

    def params(self) -> dict[str, object]:
        """With the settings of the first request that was sent since the last call."""
        revision = ", ".join(filter(None, [self.revision, self.source.get("served", self.name)]))
        params = {"engine": "server", "endpoint": self.endpoint, "model_revision": revision}
        if not self._engine or not (request := self._engine.first_request):
            return {**params}
        self._engine.first_request = None
        sent = json.dumps(self._dialect.settings(request))
        return {**params, "server": self._dialect.remote.kind, "server_sent": sent}

    @contextmanager
    def start(self) -> Iterator[Engine]:
        self._engine = ServerEngine(self._dialect, f"server at {self.endpoint}")
        yield self._engine
