"""Learns how a chat template treats thinking from the prompts that it makes, here or on a server.

An *opening* is the tag that opens thinking, with any line break that the model writes after it.
A *prefill* is a beginning of the reply that we write for the model.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from cotstudy.engines.switch import check_effort, template_variables
from cotstudy.errors import StudyError
from cotstudy.thinking import (
    USUAL_OPENING,
    announced_opening,
    ends_with_closing_tag,
    join_thinking,
    opened_by,
    opening_of_empty_thinking,
)

Messages = tuple[tuple[str, str], ...]  # each a role and its text
Variables = dict[str, Any]
ApplyTemplate = Callable[[Messages, Variables], str]  # gives "" if the template fails

HELLO: Messages = (("user", "Hello"),)
SECOND_SWITCH = "thinking"  # DeepSeek V3.1 reads this variable, and not `enable_thinking`.
TEST_THOUGHT = "A thought of an earlier turn."


class TemplateProbe:
    """Applies a chat template to some messages under several settings, and compares the prompts."""

    def __init__(self, apply: ApplyTemplate, messages: Messages = HELLO) -> None:
        self._apply = apply
        self._prompts: dict[str, str] = {}  # by their variables, since a server takes a call each
        self._messages = messages

    def variables(self, thinking: bool | str | None) -> Variables:
        """Return the template's variables for a thinking setting: on, off, an effort or unset.

        Most templates read the switch `enable_thinking`. Some, such as DeepSeek V3.1's, read a
        variable named `thinking` instead, which we call the second switch.
        """
        variables = template_variables(thinking)
        if thinking is not None and self.needs_second_switch:
            variables[SECOND_SWITCH] = bool(thinking)
        return variables

    def prompt(self, thinking: bool | str | None) -> str:
        """Return the template's prompt under a thinking setting, or "" if the template fails."""
        return self._prompt_under(self.variables(thinking))

    @cached_property
    def needs_second_switch(self) -> bool:
        """Whether the template ignores the variable `enable_thinking`, and obeys `thinking`."""
        return not self._obeys("enable_thinking") and self._obeys(SECOND_SWITCH)

    @cached_property
    def has_switch(self) -> bool:
        """Whether the template gives one prompt with thinking on, and another with it off."""
        return self.prompt(True) != self.prompt(False)

    @cached_property
    def opening(self) -> str:
        """The text that opens the model's thinking, such as "<think>".

        It is "" if the chat template shows no sign that the model thinks.
        """
        prompt_when_on = self.prompt(True)
        if opening := opened_by(prompt_when_on) or announced_opening(prompt_when_on):
            return opening
        if ends_with_closing_tag(prompt_when_on):  # The template never lets the model think.
            return ""
        if self.has_switch:
            return opening_of_empty_thinking(self.prompt(False))
        return USUAL_OPENING if self._drops_earlier_thinking() else ""

    def opening_before_prefill(
        self, thinking: bool | str | None, user_variables: Variables | None = None
    ) -> str:
        """Return a tag such as "<think>" if a prefill goes inside the thinking, or else "".

        Words that we write at the start of a reply go inside the thinking if the templated prompt
        opens the thinking or shows that thinking is on. They also go there if `thinking` is on,
        unless the prompt has closed the thinking. Otherwise they begin the answer, even for a model
        that would have written "<think>" itself.
        """
        prompt = self._prompt_under(self.variables(thinking) | (user_variables or {}))
        if opening := opened_by(prompt) or announced_opening(prompt):
            return opening
        return self.opening if thinking and not ends_with_closing_tag(prompt) else ""

    def check(self, model: str, thinking: bool | str | None) -> None:
        """Refuse a `thinking` setting that the chat template would ignore or silently change.

        The setting is True, False, an effort such as "low", or None for unset. If the template has
        no switch for thinking, True is still accepted for a model that always thinks.
        """
        if isinstance(thinking, str):
            check_effort(model, thinking, self.prompt)
            return
        # A template that fails cannot be judged here, and reports its own error when it is used.
        if thinking is None or self.has_switch or not self.prompt(thinking):
            return
        no_switch = f"Model {model}: its chat template has no switch for thinking (enable_thinking)"
        always_thinks = bool(self.opening)
        if not always_thinks:
            raise StudyError(f"{no_switch}. Remove 'thinking' from the condition.")
        if not thinking:
            raise StudyError(
                f"{no_switch}, so the model always thinks. Replace thinking: false with budget: 0, "
                "which closes the thinking at once."
            )

    def _obeys(self, switch: str) -> bool:
        """Tell whether the prompt changes when the variable of this name goes from on to off."""
        return self._prompt_under({switch: True}) != self._prompt_under({switch: False})

    def _prompt_under(self, variables: Variables) -> str:
        """Return the prompt for these variables. It is remembered, unless the template failed."""
        key = repr(variables)
        if not self._prompts.get(key):
            self._prompts[key] = self._apply(self._messages, variables)
        return self._prompts[key]

    def _drops_earlier_thinking(self) -> bool:
        """Tell whether the template removes "<think>…</think>" from an earlier reply.

        For a model such as DeepSeek-R1-0528, that is the template's only sign of thinking.
        """
        earlier_reply, _block = join_thinking(TEST_THOUGHT, "Well", is_closed=True)
        prompt = self._apply((*HELLO, ("assistant", earlier_reply), *HELLO), {})
        return "Well" in prompt and TEST_THOUGHT not in prompt
