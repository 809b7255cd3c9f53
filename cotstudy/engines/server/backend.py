"""A model behind a server, such as llama.cpp, vLLM, Ollama or a hosted API."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

from cotstudy.engines.base import Engine, ResourceNeeds
from cotstudy.engines.server.dialect import Dialect
from cotstudy.engines.server.engine import ServerEngine
from cotstudy.engines.server.meter import Meter
from cotstudy.engines.server.providers import identify_provider
from cotstudy.engines.server.remote import Remote
from cotstudy.engines.server.trials import (
    GREETING,
    GREETING_TOKENS,
    RejectedTrial,
    Trials,
    greeting_of,
)
from cotstudy.engines.transcript import normalize_for_cache
from cotstudy.errors import StudyError, Unreachable
from cotstudy.records import Generation, Reply, Request, Segment
from cotstudy.redaction import public_address, public_fields

log = logging.getLogger(__name__)

GREETING_GROWTH = 16  # the factor by which a greeting's limit rises, if its reply was too short


class ServerBackend:
    """The backend of a model that has an `endpoint`."""

    context = None  # a prompt's tokens cannot be counted here
    has_chat_template = False
    publisher_sampling: Mapping[str, float] = {}  # The server applies its own, unseen by us.

    def __init__(
        self,
        name: str,
        endpoint: str,
        revision: str | None,
        chat: bool = False,
        is_only_server: bool = True,  # Its experiment names no other server.
        meter: Meter | None = None,
        api: str | None = None,  # By default it is the one that the server is known to speak.
        concurrency: int | None = None,  # how many requests it is sent at once
    ) -> None:
        """Describe the model `name` on the server at `endpoint`, without connecting yet.

        `is_only_server` decides whether an API key that names no host may be sent to it. `meter`
        tracks what its requests cost.
        """
        self.meter = meter or Meter()
        self.name = name
        self.revision = revision
        self.chat = chat  # The model is sent messages, and not a plain text.
        self.api = api
        self.concurrency = concurrency
        self.endpoint = endpoint.rstrip("/")
        self.is_only_server = is_only_server
        self._engine: ServerEngine | None = None
        self._greeting_replies: dict[Request, Reply] = {}

    @cached_property
    def _dialect_or_error(self) -> Dialect | StudyError:
        """The `Dialect` that sends requests to this server, or the error from connecting to it.

        Only `Unreachable` is returned and cached, so that a server that is down is tried only once.
        Any other error is raised. `_mark_server_unusable` may later store another error here.
        """
        try:
            remote = Remote(self.endpoint, self.name, self.is_only_server, self.revision)
            provider = identify_provider(remote, self.api if self.chat else "chat")
        except Unreachable as error:
            return error
        if not self.chat and not provider.has_completions:
            raise provider.model_error(
                "its server only chats. Set chat_template: true for the model."
            )
        return Dialect(provider)

    @property
    def _dialect(self) -> Dialect:
        """The `Dialect`, which writes and sends requests in the form that this server accepts.

        If connecting to the server failed, raise the stored error instead.
        """
        if isinstance(self._dialect_or_error, StudyError):
            raise self._dialect_or_error.with_traceback(None)
        return self._dialect_or_error

    @cached_property
    def _trials(self) -> Trials:
        return Trials(self._dialect, self.meter)

    @cached_property
    def source(self) -> dict[str, str]:
        """The model's identity, which goes into each cache key: its name, revision and endpoint.

        The server may know the model by another name, such as the snapshot behind an alias. That
        name is added as "served".
        """
        remote = self._dialect.remote
        provider = self._dialect.provider
        if provider.needs_trials:  # Every server but Ollama is sent short test requests.
            self._trials.learn_name(chat=self.chat)  # This call updates `remote.served_name`.
        model = f"{self.name}@{self.revision or ''}"
        source = {"engine": "server", "model": model, "at": self.endpoint}
        if remote.served_name != self.name:
            source["served"] = remote.served_name
        return source | provider.identity

    @property
    def longest_reply(self) -> int | None:
        """The most tokens that a default token limit may allow, or None if that is unknown.

        This is the server's context length. On OpenRouter it is the longest reply of the company
        that serves the model.
        """
        if isinstance(self._dialect_or_error, StudyError):
            return None
        return self._dialect.provider.context

    def open_thinking_tag(self, request: Request) -> str:
        """Return the tag, such as <think>, that the chat template puts before a reply, or "".

        A server's template cannot be seen, so a one-word greeting is sent. If the reply closes a
        block of thinking that it never opened, the template must have opened it.

        If the server is down or rejects the greeting, return "", so that a dry run can go on. A
        real run gets the error before it generates anything.
        """
        try:
            block = self._reply_to_greeting(request).thinking_block
        except StudyError as error:
            self._mark_server_unusable(error)
            return ""
        return block.missing_opening_tag if block else ""

    def can_think(self, requests: Sequence[Request]) -> bool:
        """Tell whether the model can think. `requests` has an example from each condition.

        Many servers report this. Otherwise we look for two signs: the model thinks in reply to
        "Hello", or it rejects temperature 0, as hosted reasoning models do. Return False while the
        server is down, so that a dry run can go on.
        """
        if not self.chat or isinstance(self._dialect_or_error, StudyError):
            return False
        # A condition's extra JSON fields may switch thinking on, so try each set, and none ("").
        field_variants = sorted({"", *(request.fields for request in requests)})
        try:
            if (can_think := self._dialect.provider.can_think) is not None:
                return can_think
            was_seen_thinking = any(map(self._thinks_about_greeting, field_variants))
            return was_seen_thinking or self._trials.rejects_greedy_decoding()
        except StudyError as error:
            self._mark_server_unusable(error)
            return False

    def _thinks_about_greeting(self, fields: str) -> bool:
        """Tell whether the model thinks in reply to "Hello", given a condition's `request` JSON."""
        greeting = Request("", messages=GREETING, fields=fields, server_sampling=True)
        try:
            return _shows_thinking(self._reply_to_greeting(greeting))
        except RejectedTrial:  # That condition is refused later, and only if it is to be run.
            return False

    def _mark_server_unusable(self, error: StudyError) -> None:
        """Make later uses of `_dialect` raise this error. That stops a run, but not a dry run."""
        self._dialect_or_error = error  # This overwrites the cached property.

    def _reply_to_greeting(self, request: Request) -> Reply:
        """Return the beginning of the model's reply to "Hello" under a request's settings.

        Raise `StudyError` if the server is down, or rejects those settings.
        """
        greeting = greeting_of(request)
        if greeting not in self._greeting_replies:
            self._trials.learn_rejected_fields([greeting])
            self._greeting_replies[greeting] = self._generate_until_thinking_shows(greeting)
        return self._greeting_replies[greeting]

    def _generate_until_thinking_shows(self, greeting: Request) -> Reply:
        """Return enough of the reply to a greeting to show how the model tags any thinking.

        To pay for few tokens, the greeting is sent with a small token limit, and again with higher
        ones until its reply shows thinking, ends by itself, or has had GREETING_TOKENS. If a
        request fails, the reply is empty.
        """
        engine = ServerEngine(self._trials, hardware="")
        limit = self._trials.token_limit
        while True:
            limit = min(limit, GREETING_TOKENS)
            request = replace(greeting, max_new_tokens=limit)
            [(_request, outcome)] = engine.generate([request])
            if not isinstance(outcome, Generation):
                return Reply()
            reply = Reply([Segment.of(outcome)])
            was_cut_off = outcome.stop_reason == "length"
            if _shows_thinking(reply) or not was_cut_off or limit == GREETING_TOKENS:
                return reply
            limit *= GREETING_GROWTH

    @cached_property
    def abilities(self) -> frozenset[str]:
        """What the server can do besides generate. No server can score a text.

        "prefill" means that it can continue a reply that we begin, and "budget" that it can end
        the thinking after a number of tokens itself.
        """
        # A server that is down gets the benefit of the doubt, so that a dry run can go on.
        if not self.chat or isinstance(self._dialect_or_error, StudyError):
            return frozenset({"prefill"})
        provider = self._dialect.provider
        is_able = {"prefill": provider.can_prefill, "budget": bool(provider.budget_range)}
        return frozenset(ability for ability in is_able if is_able[ability])

    def opening_before_prefill(self, request: Request) -> str:
        """Return the tag that puts a prefill inside the thinking, or "" if it begins the answer."""
        if isinstance(self._dialect_or_error, StudyError):  # A dry run goes on without knowing.
            return ""
        return self._dialect.provider.opening_before_prefill(request)

    def count_tokens(self, request: Request) -> None:
        """Return None, since we do not have the tokenizer of a server's model."""
        return None

    def render(self, request: Request) -> Request:
        """Return the request in the form that is sent, and from which its cache key is made.

        Raise `StudyError` if it cannot be sent, as with a thinking budget that the server cannot
        enforce.
        """
        has_budget = request.thinking_budget is not None
        # While the server is down, a dry run goes on with the request as it is.
        if request.messages and isinstance(self._dialect_or_error, Dialect):
            request = self._dialect.provider.render(request)
        if has_budget and isinstance(self._dialect_or_error, Dialect):
            self._dialect.provider.check_budget(request)
        return normalize_for_cache(request)

    def prepare(self, requests: Sequence[Request]) -> ResourceNeeds:
        """Check that the server will honour these requests, and learn which fields to omit."""
        self._dialect.provider.check(requests)
        self._trials.learn_rejected_fields(requests)
        if rejected := ", ".join(sorted(self._dialect.rejected_fields)):
            log.warning(f"Model {self.name}: not sending what its server rejects: {rejected}.")
        return ResourceNeeds()

    def params(self, example_request: Request | None = None) -> dict[str, object]:
        """Return a run's params: the model, and the settings of the first request that it sent.

        That request is then forgotten, so that the next run logs its own. `example_request` is any
        of the run's requests, and may have come from the cache.
        """
        served_name = self.source.get("served", self.name)
        provider = self._dialect.provider
        params: dict[str, object] = {
            "engine": "server",
            "server": provider.name,
            "api": provider.api.name if self.chat else "completions",
            "endpoint": public_address(self.endpoint),
            "model_revision": ", ".join(filter(None, [self.revision, served_name])),
        }
        params |= provider.run_params(example_request)
        if not self._engine or not self._engine.first_request:
            return params
        request = self._engine.first_request
        self._engine.first_request = None
        request = replace(request, max_new_tokens=self._dialect.output_limit.first_to_try(request))
        params["server_sent"] = json.dumps(public_fields(self._dialect.settings(request)))
        if request.server_sampling and provider.default_sampling:
            params["server_defaults"] = json.dumps(provider.default_sampling)
        return params

    @contextmanager
    def start(self) -> Iterator[Engine]:
        hardware = f"server at {public_address(self.endpoint)}"
        self._engine = ServerEngine(self._trials, hardware, self.concurrency)
        yield self._engine


def _shows_thinking(reply: Reply) -> bool:
    """Tell whether a reply has thinking, in its text or only in its count of tokens."""
    return reply.thinking_block is not None or reply.thinking_form != "real"
