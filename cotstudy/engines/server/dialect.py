"""Turns a `Request` into the JSON fields that one particular server takes, and posts it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager

from cotstudy.engines.server.apis.base import Chunk, Fields
from cotstudy.engines.server.apis.chat import NO_PENALTY
from cotstudy.engines.server.limit import OutputLimit
from cotstudy.engines.server.providers.base import NO_FILTER, Provider, user_fields
from cotstudy.records import Request

# OpenAI's own API lacks these, so they are the suspects when a rejection names no field.
NONSTANDARD_FIELDS = {*NO_FILTER, "top_k", "chat_template_kwargs"}
# What may be left out where it is rejected: a field that asks for nothing, or that we can replace.
NEUTRAL_VALUES = NO_PENALTY | NO_FILTER | {"temperature": 1.0, "top_p": 1.0, "top_k": 0}
OPTIONAL_FIELDS = {"seed", "stop", "stream_options", "store"}
LIMIT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


class Dialect:
    """Writes requests for one server, without the fields that it is known to reject."""

    def __init__(self, provider: Provider) -> None:
        self.provider = provider
        self.remote = provider.remote
        self.output_limit = OutputLimit()  # It learns the highest token limit the server accepts.
        self.rejected_fields: set[str] = set()  # the JSON fields that the server has rejected

    def settings(self, request: Request) -> Fields:
        """Return all the fields to send, except the model's name and the text.

        A field that the server has rejected is left out, if that changes nothing in the
        experiment. The user's own fields override ours.
        """
        fields = self.provider.fields(request)
        if "max_tokens" in self.rejected_fields:  # Newer OpenAI models reject this older name.
            fields["max_completion_tokens"] = fields.pop("max_tokens")
        for name in self.rejected_fields & _dispensable_fields(fields):
            del fields[name]
        overrides = self.provider.api.translate_user_fields(user_fields(request))
        return self.provider.with_user_fields(fields, overrides)

    def droppable_fields(self, request: Request) -> set[str]:
        """Return the fields that we still send, and could omit without changing the experiment."""
        our_fields = self.provider.fields(request)
        return _dispensable_fields(our_fields) - self.rejected_fields - user_fields(request).keys()

    def post(self, request: Request) -> AbstractContextManager[Iterator[Chunk]]:
        """Send a request once, for a `with` block to read. Call this only within `Meter.paying`."""
        self.remote.hide_secrets_of(user_fields(request))
        settings = self.settings(request)
        text_fields = self.provider.text_fields(request, settings)
        return self.provider.api.stream({"model": self.remote.model, **text_fields, **settings})


def _dispensable_fields(fields: Fields) -> set[str]:
    """Return the names of the request fields that may be left out if the server rejects them.

    They are the optional ones, such as `seed`, and those at a value that has no effect, such as
    `top_p: 1`.
    """
    optional_names = set(OPTIONAL_FIELDS)
    if "reasoning_effort" in fields:  # This field also sets the thinking, so it can stand in.
        optional_names.add("chat_template_kwargs")
    return {
        name
        for name, value in fields.items()
        if name in optional_names or (name in NEUTRAL_VALUES and NEUTRAL_VALUES[name] == value)
    }
