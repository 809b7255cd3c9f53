"""What llama.cpp and vLLM share: each applies the model's own chat template, and shows the result.

Their chat APIs alter a prefill, which is the beginning of a reply that we write. So we can have the
server render the messages alone, append the prefill ourselves, and send the whole as a text.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar

from cotstudy.engines.server.apis.base import Fields
from cotstudy.engines.server.providers.base import (
    Provider,
    chat_messages,
    template_thinking_fields,
    user_fields,
)
from cotstudy.engines.template_probe import Messages, TemplateProbe, Variables
from cotstudy.errors import Unreachable
from cotstudy.records import Request
from cotstudy.thinking import ADDED_OPENING_TAG, append_prefill, with_line_break_restored


class TemplatedProvider(Provider, ABC):
    """A server that can show the prompt which its chat template makes of some messages."""

    is_hosted = False
    budget_field: ClassVar[str]  # the field of a chat request that sets the server's own budget

    @abstractmethod
    def apply_chat_template(self, messages: list[dict[str, str]], settings: Fields) -> str:
        """Return the server's prompt for the messages and a request's other fields, or else ""."""

    @cached_property
    def template(self) -> TemplateProbe:
        """A `TemplateProbe`, which learns how the server's chat template handles thinking.

        It has the server render the message "Hello" under several settings, and compares the
        prompts.
        """

        def apply(messages: Messages, variables: Variables) -> str:
            request = Request("", messages=messages)
            settings = {"chat_template_kwargs": variables}
            return self.apply_chat_template(chat_messages(request), settings)

        return TemplateProbe(apply)

    @property
    def can_think(self) -> bool | None:
        """True if the chat template has a switch or tags for thinking, and otherwise None."""
        return True if self.template.has_switch or self.template.opening else None

    def thinking_fields(self, thinking: bool | str) -> Fields:
        """Return the fields that set the thinking, with the switch that this template reads."""
        fields = template_thinking_fields(self.api, thinking)
        return fields | {"chat_template_kwargs": self.template.variables(thinking)}

    def check(self, requests: Sequence[Request]) -> None:
        for thinking in {request.thinking for request in requests}:
            self.template.check(self.remote.model, thinking)

    def refuse_chat_only_fields(self, request: Request) -> None:
        """Refuse `tools` and `response_format` in a request that we send as text with a prefill.

        In a reply to a text, a tool call stays in the model's own markup, such as
        "<tool_call>...</tool_call>". A format would be ignored, or would apply from the prefill's
        end, even inside the thinking. Either could make a right reply be graded as wrong.
        """
        fields = user_fields(request)
        if fields.get("tools") and fields.get("tool_choice") != "none":
            field_name = "tools"
        elif fields.get("response_format"):
            field_name = "response_format"
        else:
            return
        raise self.model_error(
            f"{self.name} cannot apply '{field_name}' to a reply that we begin or continue, so it "
            "cannot go with a budget, a prefill or a method of several passes. To limit the "
            f"thinking, replace budget: N with {self.budget_field}: N under 'request', which is "
            "the server's own budget."
        )

    def template_variables_in(self, fields: Fields) -> Fields:
        """Return the variables that the server gives its chat template for a request's fields."""
        return fields.get("chat_template_kwargs") or {}

    def opening_before_prefill(self, request: Request) -> str:
        """Return "<think>" if words that we put at a reply's start go inside the thinking, or "".

        This server's replies are stored with "<think>", whatever tag the model uses.
        `prompt_with_prefill` puts the model's own tag back.
        """
        user_variables = self.template_variables_in(user_fields(request))
        opening = self.template.opening_before_prefill(request.thinking, user_variables)
        return ADDED_OPENING_TAG if opening else ""

    def prompt_with_prefill(self, request: Request, settings: Fields) -> str:
        """Return the server's prompt for a request's messages, followed by its prefill."""
        prompt = self.apply_chat_template(chat_messages(request), settings)
        if not prompt:
            raise Unreachable(f"{self.remote.address} did not apply its chat template.")
        opening_tag = self.template.opening  # how the model begins to think, as in "<think>\n"
        # The prefill may come from an earlier reply, where the server stripped that line break.
        prefill = with_line_break_restored(request.prompt, opening_tag)
        return append_prefill(prompt, prefill, opening_tag, thought_end=request.thought_end)
