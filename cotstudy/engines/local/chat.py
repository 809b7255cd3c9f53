"""Turns a request's messages into a prompt, with the model's chat template."""

from dataclasses import replace
from datetime import datetime

from jinja2 import TemplateError

from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.engines.template_probe import Messages, TemplateProbe, Variables
from cotstudy.errors import StudyError
from cotstudy.records import Request
from cotstudy.thinking import append_prefill

# Some templates print today's date, which would change every prompt overnight. A template can
# be given only plain data, so a macro stands in for transformers' `strftime_now`.
CHAT_DATE = datetime(2024, 7, 26)
# Each strftime code maps to its text, as "%m" to "07" and "%-m" to "7".
DATE_CODES = {
    f"%{flag}{code}": CHAT_DATE.strftime(f"%{code}").lstrip("0" if flag else "")
    for code in "aAbBdDeFHIjmMpSTyYzZ"
    for flag in ("", "-")
}
FIXED_DATE_MACRO = """\
{% macro strftime_now(pattern) %}
{% set date = namespace(text=pattern) %}
{% for code, value in date_codes.items() %}
{% set date.text = date.text.replace(code, value) %}
{% endfor %}
{{ date.text }}{% endmacro %}
"""


class ChatTemplate:
    """A local model's chat template."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.date: str | None = None  # set once a template that reads the date has been applied
        self._probes: dict[bool | str | None, TemplateProbe] = {}  # by the setting of `thinking`

    def render(self, request: Request) -> Request:
        """Return the request with its messages rendered into the start of its prompt.

        Raise `StudyError` if the model has no template, or the template would ignore `thinking`.
        """
        if not request.messages:
            return request
        probe = self._checked_probe(request)  # knows how this template handles thinking
        prompt = self._apply(request.messages, probe.variables(request.thinking))
        prefill = request.prompt  # In a request with messages, this is the start of the reply.
        if prefill:
            thinking_tag = probe.opening  # such as "<think>"
            prompt = append_prefill(prompt, prefill, thinking_tag, request.thought_end)
        # The template has already written the special tokens, so the tokenizer must add none.
        # `special_tokens=False` ensures that, but it also changes the cache key. So the field is
        # False only if the tokenizer would really add some.
        tokenizer_adds_nothing = not self.checkpoint.adds_special_tokens(prompt)
        return replace(
            request,
            prompt=prompt,
            messages=(),
            thinking=None,
            thought_end=None,
            special_tokens=tokenizer_adds_nothing,
        )

    def opening_before_prefill(self, request: Request) -> str:
        """Return the tag that puts a prefill inside the thinking, or "" if it begins the answer."""
        return self._checked_probe(request).opening_before_prefill(request.thinking)

    def _checked_probe(self, request: Request) -> TemplateProbe:
        """Return a `TemplateProbe`, which finds out how the chat template handles thinking.

        Raise `StudyError` if there is no template, or if it ignores the request's `thinking`
        setting. One probe is made for each setting, from the first request that has it. The probe
        gets real messages because a system message such as "/no_think" can override the setting.
        """
        if not self.checkpoint.tokenizer.chat_template:
            raise StudyError(f"Model {self.checkpoint.name} has no chat template.")
        if request.thinking not in self._probes:
            probe = TemplateProbe(self._try_apply, request.messages)
            probe.check(self.checkpoint.name, request.thinking)
            self._probes[request.thinking] = probe
        return self._probes[request.thinking]

    def _try_apply(self, messages: Messages, variables: Variables) -> str:
        """Apply the template, or return "" if it fails, which is no error while we probe it."""
        try:
            return self._apply(messages, variables)
        # A template may raise TypeError on a reasoning effort that it does not know.
        except (StudyError, TypeError):
            return ""

    def _apply(self, messages: Messages, variables: Variables) -> str:
        """Apply the template to some messages, with these variables and a fixed date.

        Some templates write today's date into the prompt, which would change it every day. Such a
        template gets CHAT_DATE instead, and `self.date` records that. Raise `StudyError` if the
        template refuses the messages.
        """
        template = self.checkpoint.tokenizer.get_chat_template()
        if "strftime_now" in template:
            template = FIXED_DATE_MACRO + template
            variables = variables | {"date_codes": DATE_CODES}
            self.date = CHAT_DATE.date().isoformat()
        try:
            return self.checkpoint.tokenizer.apply_chat_template(
                [{"role": role, "content": content} for role, content in messages],
                tokenize=False,
                add_generation_prompt=True,
                chat_template=template,
                **variables,
            )
        except TemplateError as error:
            raise StudyError(
                f"Model {self.checkpoint.name}: its chat template refuses these messages: {error}"
            ) from error
