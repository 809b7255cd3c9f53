"""llama.cpp's `llama-server`. It shows the prompts that its chat template makes.

A *prefill* is the beginning of a reply, which we write. A chat request holds it in `prompt`.
"""

import shlex
from dataclasses import replace
from functools import cached_property

from cotstudy.engines.server.apis.base import Fields
from cotstudy.engines.server.apis.chat import NO_PENALTY, server_seed
from cotstudy.engines.server.providers.base import chat_messages, one_line_json, positive_count
from cotstudy.engines.server.providers.templated import TemplatedProvider
from cotstudy.records import Request
from cotstudy.thinking import (
    ADDED_CLOSING_TAG,
    ADDED_OPENING_TAG,
    has_other_tags,
    special_tokens_of,
    split_prefill,
)

# Its other samplers are on by default, and would hide loops.
PLAIN_SAMPLERS = {"samplers": ["top_k", "temperature", "top_p"], "mirostat": 0}
# These are the other samplers, each with a substring of the names of its fields.
OPTIONAL_SAMPLERS = {
    "penalties": "_penalty",
    "dry": "dry_",
    "top_n_sigma": "top_n_sigma",
    "typ_p": "typical_p",
    "min_p": "min_p",
    "xtc": "xtc_",
}
LOGGED_DEFAULTS = ("temperature", "top_k", "top_p", "min_p", "repeat_penalty", "presence_penalty")
ANY_BUDGET = range(2**31)


class LlamaCpp(TemplatedProvider):
    """A `llama-server`."""

    name = "llama.cpp"
    owned_by = "llamacpp"
    budget_field = "thinking_budget_tokens"

    @property
    def context(self) -> int | None:
        return positive_count(self.remote.model_metadata.get("n_ctx"))

    @cached_property
    def default_sampling(self) -> Fields:
        """The sampling settings, such as `temperature`, that apply where a request sets none."""
        properties = self.remote.call_native_api("props")
        defaults = properties.get("default_generation_settings", {}).get("params", {})
        # The server holds them in 32 bits, so 0.8 comes back as 0.800000011920929.
        return {name: round(defaults[name], 4) for name in LOGGED_DEFAULTS if name in defaults}

    def fields(self, request: Request) -> Fields:
        """Return a request's settings as JSON fields.

        The Messages and Responses APIs define no seed and few sampling settings. For those two
        APIs, add llama.cpp's own fields for the missing settings.
        """
        fields = super().fields(request)
        if self.api.name == "chat":
            return fields
        native_fields: Fields = {"seed": server_seed(request)}
        if not request.server_sampling:
            native_fields |= {"top_k": request.top_k, **NO_PENALTY, **PLAIN_SAMPLERS}
        if self.api.name == "messages":  # This API drops unknown fields at the top level.
            return fields | {"extra_params": native_fields}
        return fields | native_fields

    def sampling_fields(self, request: Request) -> Fields:
        return self.api.sampling_fields(request) | PLAIN_SAMPLERS

    def with_user_fields(self, fields: Fields, overrides: Fields) -> Fields:
        """Add the user's fields, and the samplers that they need, such as "min_p" for `min_p`.

        llama.cpp ignores a field whose sampler is not in the list `samplers`.
        """
        if "samplers" in fields:
            needed_samplers = [
                sampler
                for sampler, name_part in OPTIONAL_SAMPLERS.items()
                if any(name_part in name for name in overrides)
            ]
            fields = fields | {"samplers": [*needed_samplers, *fields["samplers"]]}
        return super().with_user_fields(fields, overrides)

    @property
    def budget_range(self) -> range | None:
        """Any number of tokens, or None in the chat API, where we cut the thinking ourselves."""
        return None if self.api.name == "chat" else ANY_BUDGET

    def budget_fields(self, tokens: int, thinking: bool | str | None) -> Fields:
        """Return the fields that make llama.cpp end the thinking after `tokens` tokens."""
        fields = {} if thinking is None else self.thinking_fields(thinking)
        if self.api.name == "messages":
            return fields | {"thinking": {"type": "enabled", "budget_tokens": tokens}}
        return fields | {self.budget_field: tokens}

    @classmethod
    def how_to_set_budget(cls, tokens: int, message: str) -> str:
        message_flag = f" --reasoning-budget-message {_shell_word(message)}" if message else ""
        return f"start llama-server with `--reasoning-budget {tokens}{message_flag}`"

    @cached_property
    def can_prefill(self) -> bool:
        """Whether the server can continue a reply that we begin (a prefill).

        It can only in the chat API, and if its prompt for the test prefill "Well" ends with that.
        """
        if self.api.name != "chat":
            return False
        return self._prompt_with_reply(thinking=False, content="Well").endswith("Well")

    def opening_before_prefill(self, request: Request) -> str:
        """Return "<think>" if words that we put at a reply's start go inside the thinking, or "".

        Some chat templates, such as Mistral's, show no opening tag although the model thinks. We
        recognise those by the closing tag that llama.cpp inserts after a test thought.
        """
        is_opening_tag_hidden = not self.template.opening
        if request.thinking and is_opening_tag_hidden and self._inserted_closing_tag:
            return ADDED_OPENING_TAG
        return super().opening_before_prefill(request)

    def render(self, request: Request) -> Request:
        """Return the request, with `exact_prefill` set if llama.cpp would alter its prefill.

        If the prefill, `request.prompt`, is sent as a plain assistant message, llama.cpp may close
        the thinking before it. `exact_prefill` has it sent in another form, which prevents that.
        """
        if not request.prompt:
            return request
        if self._sends_prefills_as_text:
            self.refuse_chat_only_fields(request)
        has_thinking = split_prefill(request.prompt) is not None
        if has_thinking and self._has_unusual_thinking_tags:
            # The prefill's "<think>" tags will have to be replaced with the model's own.
            return replace(request, exact_prefill=True)
        # Only that replacement needs the offset `thought_end`, so keep it out of the cache key.
        return replace(request, exact_prefill=self._sends_prefills_as_text, thought_end=None)

    def is_chat(self, request: Request) -> bool:
        """Tell whether a request goes to the chat API, rather than to the completions API.

        A request with messages does, unless we append its prefill to the templated prompt.
        """
        if not request.messages:
            return False
        return not (request.exact_prefill and self._sends_prefills_as_text)

    def text_fields(self, request: Request, settings: Fields) -> Fields:
        """Return the body's `messages` or `prompt`, in a form that keeps any prefill exact."""
        if not request.exact_prefill:
            return super().text_fields(request, settings)
        if self.is_chat(request):
            return _fields_with_thinking_apart(request)
        return {
            "prompt": self.prompt_with_prefill(request, settings),
            # llama.cpp leaves any other special token out of the reply's text.
            "preserved_tokens": special_tokens_of(self.template.opening),
        }

    def apply_chat_template(self, messages: list[dict[str, str]], settings: Fields) -> str:
        body = {"model": self.remote.model, "messages": messages, **settings}
        return self.remote.call_native_api("apply-template", **body).get("prompt", "")

    def _prompt_with_reply(self, thinking: bool, **reply_fields: str) -> str:
        """Return the server's prompt for "Hello" and a last assistant message with these fields."""
        messages = [{"role": "user", "content": "Hello"}, {"role": "assistant", **reply_fields}]
        settings = {"chat_template_kwargs": self.template.variables(thinking)}
        return self.apply_chat_template(messages, settings)

    @property
    def _sends_prefills_as_text(self) -> bool:
        """Whether we know the model's tags for thinking, and so can write its prompt ourselves."""
        return bool(self.template.opening) or self._inserted_closing_tag == ADDED_CLOSING_TAG

    @property
    def _has_unusual_thinking_tags(self) -> bool:
        """Whether the model is known to mark its thinking with other tags than "<think>"."""
        if self.template.opening:
            return has_other_tags(self.template.opening)
        return self._inserted_closing_tag not in ("", ADDED_CLOSING_TAG)

    @cached_property
    def _inserted_closing_tag(self) -> str:
        """The tag with which llama.cpp closes the thinking before a prefill, or "" if it adds none.

        It is what the template writes between a test thought, "Hm", and a test reply, "Well".
        """
        prompt = self._prompt_with_reply(thinking=True, reasoning_content="Hm", content="Well")
        if not prompt:  # Older builds take no prefill while the model thinks.
            return ADDED_CLOSING_TAG
        if "Hm" not in prompt:  # The template leaves thinking out.
            return ""
        _, _, after_thought = prompt.rpartition("Hm")
        return after_thought.removesuffix("Well").strip()


def _fields_with_thinking_apart(request: Request) -> Fields:
    """Return chat messages that end with a prefill, whose thinking is in a field of its own.

    llama.cpp then puts the model's tags around the thinking, so we need not know them.
    """
    parts = split_prefill(request.prompt, request.thought_end)
    assert parts, "only a prefill with thinking is sent in this form"
    content = (parts.final_part or "").lstrip()
    # A message with neither thought nor content would be left out, with the model's whole turn.
    prefill = {"role": "assistant", "reasoning_content": parts.thought or "\n", "content": content}
    fields: Fields = {"messages": [*chat_messages(request), prefill]}
    is_thinking_closed = parts.final_part is not None
    if is_thinking_closed and not content:  # Empty content would mean that the thinking goes on.
        fields |= {"continue_final_message": "content", "add_generation_prompt": False}
    return fields


def _shell_word(text: str) -> str:
    """Quote a text for a shell, in a form that a report shows unchanged."""
    escaped = one_line_json(text)[1:-1]
    if escaped == text:
        return shlex.quote(text)
    # Within $'...', a shell understands JSON's escapes.
    return "$'" + escaped.replace("'", r"\'") + "'"
