"""llama.cpp's `llama-server`. It shows the prompts that its chat template makes."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from cotstudy.engines.server.apis.base import Fields
from cotstudy.engines.server.apis.chat import NO_PENALTY, server_seed
from cotstudy.engines.server.providers.base import (
    Provider,
    chat_messages,
    positive_count,
    template_thinking_fields,
)
from cotstudy.engines.switch import check_thinking_setting, template_variables
from cotstudy.records import Request
from cotstudy.thinking import ADDED_CLOSING_TAG, opened_by, split_thinking, without_repeated_opening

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


class LlamaCpp(Provider):
    """A `llama-server`."""

    name = "llama.cpp"
    owner = "llamacpp"
    is_hosted = False

    @property
    def context(self) -> int | None:
        return positive_count(self.remote.model_metadata.get("n_ctx"))

    @cached_property
    def can_think(self) -> bool | None:
        """True if the chat template has a switch for thinking or opens it, and otherwise None."""
        prompt_when_on = self.greeting_prompt(thinking=True)
        has_switch = prompt_when_on != self.greeting_prompt(thinking=False)
        return True if has_switch or opened_by(prompt_when_on) else None

    @cached_property
    def default_sampling(self) -> Fields:
        properties = self.remote.call_native_api("props")
        defaults = properties.get("default_generation_settings", {}).get("params", {})
        # The server holds them in 32 bits, so 0.8 comes back as 0.800000011920929.
        return {name: round(defaults[name], 4) for name in LOGGED_DEFAULTS if name in defaults}

    def fields(self, request: Request) -> Fields:
        """Return our fields for a request, with those that its API lacks where llama.cpp looks."""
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

    def thinking_fields(self, thinking: bool | str) -> Fields:
        return template_thinking_fields(self.api, thinking)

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

    def check(self, requests: Sequence[Request]) -> None:
        for thinking in {request.thinking for request in requests}:
            check_thinking_setting(self.remote.model, thinking, self.greeting_prompt)

    @property
    def budget_range(self) -> range | None:
        """Any budget, in the APIs that take no prefill. In the chat API we cut the chain."""
        return None if self.api.name == "chat" else ANY_BUDGET

    def budget_fields(self, tokens: int, thinking: bool | str | None) -> Fields:
        fields = {} if thinking is None else self.thinking_fields(thinking)
        if self.api.name == "messages":
            return fields | {"thinking": {"type": "enabled", "budget_tokens": tokens}}
        return fields | {"thinking_budget_tokens": tokens}

    @classmethod
    def how_to_set_budget(cls, tokens: int, message: str) -> str:
        message_flag = f" --reasoning-budget-message {shlex.quote(message)}" if message else ""
        return f"start llama-server with --reasoning-budget {tokens}{message_flag}"

    @cached_property
    def can_prefill(self) -> bool:
        """Whether a test prefill, "Well", ends the prompt that the server makes."""
        if self.api.name != "chat":
            return False
        return self.greeting_prompt(thinking=False, content="Well").endswith("Well")

    def flag_exact_prefill(self, request: Request) -> Request:
        """Return the request, with `exact_prefill` set if llama.cpp would alter its prefill.

        Given the prefill as a plain assistant message, llama.cpp may insert a tag before it that
        closes the thinking.
        """
        has_thinking = split_thinking(request.prompt) is not None
        # An inserted `</think>` is avoided for any prefill. Another model's tag is avoided only if
        # the prefill has thinking of its own.
        would_be_altered = self._inserts_closing_think_tag or (
            has_thinking and bool(self._inserted_tag)
        )
        return replace(request, exact_prefill=would_be_altered)

    def is_chat(self, request: Request) -> bool:
        """Tell whether a request goes to the chat API, rather than to the completions API.

        A request with messages does, with one exception. The chat API may insert `</think>` before
        the start of a reply that we wrote. If that text must stay exact, we have the chat template
        applied first, and use the completions API.
        """
        if not request.messages:
            return False
        chat_api_would_alter_prefill = request.exact_prefill and self._inserts_closing_think_tag
        return not chat_api_would_alter_prefill

    def text_fields(self, request: Request, settings: Fields) -> Fields:
        """Return the body's `messages` or `prompt`, in a form that keeps any prefill exact."""
        if not request.exact_prefill:
            return super().text_fields(request, settings)
        messages = chat_messages(request)
        if not self.is_chat(request):
            templated_prompt = self.apply_chat_template(messages, **settings)
            return {"prompt": _append_prefill(templated_prompt, request.prompt)}
        parts = split_thinking(request.prompt)
        if not parts:
            return super().text_fields(request, settings)
        thought, final_part = parts  # llama.cpp puts the model's own tags around the thought.
        prefill = {
            "role": "assistant",
            "reasoning_content": thought,
            "content": final_part.lstrip(),
        }
        return {"messages": [*messages, prefill]}

    def apply_chat_template(self, messages: list[dict[str, str]], **fields: Any) -> str:
        """Return the prompt that the server makes of the messages, or "" if it will not say."""
        body = {"model": self.remote.model, "messages": messages, **fields}
        return self.remote.call_native_api("apply-template", **body).get("prompt", "")

    def greeting_prompt(self, thinking: bool | str, **prefill: str) -> str:
        """Return the server's prompt for "Hello", which shows what its chat template does.

        Any `prefill` holds the fields of an assistant's message that begins the reply.
        """
        messages = [{"role": "user", "content": "Hello"}]
        if prefill:
            messages.append({"role": "assistant", **prefill})
        return self.apply_chat_template(messages, chat_template_kwargs=template_variables(thinking))

    @property
    def _inserts_closing_think_tag(self) -> bool:
        """Whether the tag that llama.cpp inserts before a prefill is the usual `</think>`."""
        return self._inserted_tag == ADDED_CLOSING_TAG

    @cached_property
    def _inserted_tag(self) -> str:
        """The tag with which llama.cpp closes the thinking before a prefill, or "" if it adds none.

        It is what the template writes between a test thought, "Hm", and a test reply, "Well".
        """
        prompt = self.greeting_prompt(thinking=True, reasoning_content="Hm", content="Well")
        if not prompt:  # Older builds take no prefill while the model thinks.
            return ADDED_CLOSING_TAG
        if "Hm" not in prompt:  # The template leaves thinking out.
            return ""
        _, _, after_thought = prompt.rpartition("Hm")
        return after_thought.removesuffix("Well").strip()


def _append_prefill(templated_prompt: str, prefill: str) -> str:
    """Append a prefill, without repeating a thinking tag that the template has just opened."""
    if not templated_prompt:
        raise ConnectionError("the server did not apply its chat template")
    return templated_prompt + without_repeated_opening(prefill, templated_prompt)
