"""How a server of no known kind is treated. Each known kind overrides what is odd about it.

A *prefill* is the beginning of a reply, which we write for the model to go on from.
"""

import json
from collections.abc import Sequence
from typing import Any, ClassVar

from cotstudy.engines.server.apis.base import Api, Chunk, Fields
from cotstudy.engines.server.remote import Remote
from cotstudy.engines.switch import template_variables
from cotstudy.errors import StudyError
from cotstudy.records import Generation, Request
from cotstudy.thinking import is_summary

# A server's own default filters would hide loops. These are the usual names for them.
NO_FILTER = {"repeat_penalty": 1.0, "repetition_penalty": 1.0, "min_p": 0.0, "dry_multiplier": 0.0}
# Where we and the user both set one of these objects, the user's entries are added to ours.
MERGED_FIELDS = ("chat_template_kwargs", "reasoning", "output_config", "extra_params", "extra_body")


class Provider:
    """A kind of server, such as llama.cpp or Anthropic's, connected to one model on it."""

    name: ClassVar[str] = "other"  # A run logs this as `server`.
    hosts: ClassVar[tuple[str, ...]] = ()  # the host names at which it is known to run
    owned_by: ClassVar[str | None] = None  # what it gives in that field of /v1/models
    default_api: ClassVar[str] = "chat"
    is_hosted: ClassVar[bool] = True  # It may hide or summarise thinking, and bills for it.
    has_completions: ClassVar[bool] = True  # It can continue a plain text, without a chat.
    needs_trials: ClassVar[bool] = True  # Short test requests show what it rejects and serves.

    def __init__(self, remote: Remote, api: Api) -> None:
        self.remote = remote
        self.api = api

    @classmethod
    def recognises(cls, remote: Remote) -> bool:
        """Tell whether a server is of this kind, by its host or by its list of models."""
        listed_owner = remote.model_entry.get("owned_by")
        is_named_in_list = cls.owned_by is not None and listed_owner == cls.owned_by
        return is_named_in_list or remote.host in cls.hosts

    # What the server says about its model

    @property
    def context(self) -> int | None:
        """The model's context length in tokens, if the server reports it."""
        return positive_count(self.remote.model_entry.get("max_model_len"))

    @property
    def can_think(self) -> bool | None:
        """Whether the model can think, or None if only a reply can show that."""
        # `is_summary` knows by name the families that show a summary of their thinking, such as
        # Claude and GPT-5. A model of such a family can therefore think.
        is_of_thinking_family = is_summary(model_names=[self.remote.model], is_labelled=False)
        return True if self.is_hosted and is_of_thinking_family else None

    @property
    def default_sampling(self) -> Fields:
        """The sampling that the server applies when we set none, as far as it reveals that."""
        return {}

    @property
    def identity(self) -> dict[str, str]:
        """Facts that determine the model's text, besides its name. They go into each cache key."""
        # A server may apply other settings in another API. The chat API is left unnamed.
        return {} if self.api.name == "chat" else {"api": self.api.name}

    def run_params(self, request: Request | None) -> dict[str, str]:
        """Return what a run logs about this server, given one of the run's requests if known."""
        return self.identity

    # The settings of a request

    def fields(self, request: Request) -> Fields:
        """Return our own fields for a request: all but the model's name and the text."""
        fields = self.api.basic_fields(request)
        if request.server_sampling:  # The server's default sampling settings are to apply.
            fields |= _chosen_filters(request)
        else:
            fields |= self.sampling_fields(request)
        if request.thinking_budget is not None:
            fields |= self.budget_fields(request.thinking_budget, request.thinking)
        elif request.thinking is not None:
            fields |= self.thinking_fields(request.thinking)
        return fields

    def sampling_fields(self, request: Request) -> Fields:
        """Return the fields that make the server choose tokens exactly as the request says."""
        fields = self.api.sampling_fields(request)
        return fields | NO_FILTER if self.api.name == "chat" else fields

    def thinking_fields(self, thinking: bool | str) -> Fields:
        """Return the fields that switch thinking on or off, or set an effort such as "low".

        In the chat API, an unknown server may read an effort or the chat template's variables, so
        it gets both.
        """
        fields = self.api.thinking_fields(thinking)
        if self.api.name == "chat":
            fields["chat_template_kwargs"] = template_variables(thinking)
        return fields

    def with_user_fields(self, fields: Fields, overrides: Fields) -> Fields:
        """Return our `fields`, overridden by the JSON fields that the user set under `request`.

        The objects in MERGED_FIELDS, such as `chat_template_kwargs`, are merged key by key. Any
        other field of the user's replaces ours.
        """
        merged_objects = {
            name: _merge(fields[name], overrides[name])
            for name in MERGED_FIELDS
            if name in fields and name in overrides
        }
        return fields | overrides | merged_objects

    def check(self, requests: Sequence[Request]) -> None:
        """Refuse settings that the server would accept, and then ignore."""

    # The server's own budget for thinking

    @property
    def budget_range(self) -> range | None:
        """The budgets, in tokens, that the server can enforce itself, or None if it has none."""
        return None

    def budget_fields(self, tokens: int, thinking: bool | str | None) -> Fields:
        """Return the fields that make the server end the thinking after so many tokens."""
        raise NotImplementedError(f"{self.name} has no budget of its own")

    def check_budget(self, request: Request) -> None:
        """Refuse a request whose `thinking_budget` the server cannot enforce."""
        budgets = self.budget_range
        if not budgets:
            raise self.model_error("its server has no budget for thinking. Use an effort instead.")
        if request.thinking is False:  # Sending the budget could switch the thinking on.
            raise self.model_error(
                "its server's budget limits only thinking, which thinking: false switches off. "
                "Remove the budget, or set thinking: true."
            )
        if request.thinking_budget not in budgets:
            raise self.model_error(
                f"its server takes a budget from {budgets[0]:,} to {budgets[-1]:,} tokens, not "
                f"{request.thinking_budget:,}. Change the condition's budget."
            )

    @classmethod
    def how_to_set_budget(cls, tokens: int, message: str) -> str:
        """Name the flag or field that sets a budget on this kind of server, or "" if none does.

        `message` is the text that the server should write before it closes the thinking.
        """
        return ""

    # The text of a request

    @property
    def can_prefill(self) -> bool:
        """Whether the server continues a last assistant message, rather than starting a new one."""
        return False

    def opening_before_prefill(self, request: Request) -> str:
        """Return the tag that puts a prefill inside the thinking, or "" if it begins the answer."""
        return ""

    def render(self, request: Request) -> Request:
        """Return a chat request in the form that is sent, and from which its cache key is made.

        For example, `exact_prefill` is set where the server would otherwise alter the prefill.
        """
        return request

    def is_chat(self, request: Request) -> bool:
        """Tell whether a request is sent as messages, rather than as a text to complete."""
        return bool(request.messages)

    def text_fields(self, request: Request, settings: Fields) -> Fields:
        """Return the part of the body that holds the text: either `messages` or `prompt`.

        With `messages`, a request's `prompt` is the prefill, which goes in a last assistant
        message. `settings` are the other fields of the body.
        """
        if not request.messages:
            return {"prompt": request.prompt}
        prefill = [{"role": "assistant", "content": request.prompt}] if request.prompt else []
        return {"messages": [*chat_messages(request), *prefill]}

    # The reply

    def needs_usage_after_stop(self, request: Request, stop_reason: str, chunk_count: int) -> bool:
        """Tell whether to keep reading a stream for its token count after we have ended the reply.

        `stop_reason` is "stop" if we ended it at a stop string, or "pause" if the caller will
        continue it. `chunk_count` is the number of chunks so far, which subclasses may use. A
        hosted chat needs the count after a stop string, since nothing else shows its hidden
        thinking and what is billed.
        """
        return self.is_hosted and self.is_chat(request) and stop_reason == "stop"

    def has_ended_a_loop(self, pieces: Sequence[str]) -> bool:
        """Tell whether the server closed a stream on purpose, given the text of its chunks."""
        return False

    def served_name(self, request: Request, last_chunk: Chunk) -> str | None:
        """Return the name of the model that answered a request, or None if that is unknown.

        `last_chunk` is the last one that had a part of the reply, or {} if none had.
        """
        return self.remote.served_name

    def finish(self, request: Request, generation: Generation) -> Generation:
        """Return a generation as it is to be stored, or raise `BadReply` if it is unfit."""
        return generation

    def model_error(self, reason: str) -> StudyError:
        """Return the error that says why this model cannot be run as the experiment asks."""
        return StudyError(f"Model {self.remote.model}: {reason}")


def _merge(default: Any, override: Any) -> Any:
    """Merge two JSON objects at every depth. Any other `override` simply replaces the default."""
    if not (isinstance(default, dict) and isinstance(override, dict)):
        return override
    return default | {name: _merge(default.get(name), value) for name, value in override.items()}


def _chosen_filters(request: Request) -> Fields:
    """Return the fields `top_k` and `top_p`, each only if the request sets it to filter tokens.

    They are sent even when the other sampling settings are left to the server's defaults.
    """
    fields: Fields = {}
    if request.top_k:
        fields["top_k"] = request.top_k
    if request.top_p < 1:
        fields["top_p"] = request.top_p
    return fields


def user_fields(request: Request) -> Fields:
    """Return the extra fields that the user wrote under the condition's `request` key."""
    return json.loads(request.fields or "{}")


def chat_messages(request: Request) -> list[dict[str, str]]:
    """Return a request's messages as the chat API takes them, without any prefill."""
    return [{"role": role, "content": text} for role, text in request.messages]


def template_thinking_fields(api: Api, thinking: bool | str) -> Fields:
    """Return the thinking fields for a server that renders the model's own chat template.

    The template's variables switch the thinking. An effort also goes in the API's own field.
    """
    effort_fields = api.thinking_fields(thinking) if isinstance(thinking, str) else {}
    return {"chat_template_kwargs": template_variables(thinking), **effort_fields}


def positive_count(value: Any) -> int | None:
    """Return a value from a server's JSON if it is a whole number above 0, and otherwise None."""
    return value if isinstance(value, int) and value > 0 else None


def one_line_json(text: str) -> str:
    """Write a text as a JSON string without backticks, which would end a report's span of code."""
    return json.dumps(text, ensure_ascii=False).replace("`", r"\u0060")
