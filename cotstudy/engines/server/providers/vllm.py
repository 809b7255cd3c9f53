"""vLLM's server.

Its own way to begin a reply, `continue_final_message`, renders the prefill as a finished message.
Templates then put empty thinking before it, or drop its thinking. So a prefill is sent as a text.
"""

import json
from dataclasses import replace
from functools import cached_property

from cotstudy.engines.server.apis.base import Fields
from cotstudy.engines.server.providers.base import one_line_json, user_fields
from cotstudy.engines.server.providers.templated import TemplatedProvider
from cotstudy.records import Request
from cotstudy.thinking import ADDED_CLOSING_TAG, find_thinking, has_other_tags

# vLLM would otherwise take these from the model's generation_config.json.
NO_FILTER = {"repetition_penalty": 1.0, "min_p": 0.0}
# A templated prompt has its special tokens already. A reply's may be the tags of its thinking.
EXACT_SPECIAL_TOKENS = {
    "add_special_tokens": False,
    "skip_special_tokens": False,
    "spaces_between_special_tokens": False,
}
TEMPLATE_FIELDS = ("chat_template", "tools")  # These shape a prompt, and /tokenize takes them.
VARIABLE_FIELDS = ("reasoning_effort", "documents")  # The chat API makes these template variables.


class Vllm(TemplatedProvider):
    """A server started by `vllm serve`."""

    name = "vLLM"
    owned_by = "vllm"
    budget_field = "thinking_token_budget"

    def fields(self, request: Request) -> Fields:
        """Return a request's settings as JSON fields, adjusted for vLLM.

        vLLM rejects a token limit that does not fit beside the prompt. So if our default limit is
        the whole context, a chat request omits it, and may then use all that the prompt leaves.
        """
        fields = super().fields(request)
        if _has_prefill(request):
            # A prefill goes to /completions, whose default limit is 16 tokens, so ours is kept.
            return fields | EXACT_SPECIAL_TOKENS
        has_default_limit = request.flexible_limit  # The user did not choose the limit.
        may_fill_context = has_default_limit and request.max_new_tokens == self.context
        if self.api.name == "chat" and may_fill_context:
            del fields["max_tokens"]
        return fields

    def sampling_fields(self, request: Request) -> Fields:
        return self.api.sampling_fields(request) | {"top_k": request.top_k} | NO_FILTER

    @classmethod
    def how_to_set_budget(cls, tokens: int, message: str) -> str:
        advice = f'send `"{cls.budget_field}": {tokens}` to a vLLM that has a `--reasoning-parser`'
        if not message:
            return advice
        return (
            f"{advice}, and put `{one_line_json(message)}` at the start of `reasoning_end_str` "
            "in its `--reasoning-config`"
        )

    @property
    def can_prefill(self) -> bool:
        return self.api.name == "chat"

    def render(self, request: Request) -> Request:
        """Return the form of a chat request from which its cache key is made.

        Earlier versions of cotstudy sent requests wrongly in two cases, and cached the replies.
        Here the request gets explicit template variables in the first case, and
        `exact_prefill=True` in the second. Either change gives the request a new cache key, so that
        those wrong replies are not reused.

        Raise `StudyError` for a prefill (a reply that we have begun) that cannot be sent.
        """
        # First case: the template's switch is named `thinking`, and not `enable_thinking`.
        if request.thinking and self.template.needs_second_switch:
            request = _with_template_variables(request, self.template.variables(request.thinking))
        if not _has_prefill(request):
            return request
        self.refuse_chat_only_fields(request)
        self._check_prefill(request.prompt)
        # This offset is needed only to replace "<think>" tags with a model's different ones.
        thought_end = request.thought_end if has_other_tags(self.template.opening) else None
        # Second case: the prefill went through vLLM's chat API, which altered it.
        is_altered = self._chat_api_would_alter(request.prompt)
        return replace(request, exact_prefill=is_altered, thought_end=thought_end)

    def is_chat(self, request: Request) -> bool:
        return bool(request.messages) and not _has_prefill(request)

    def text_fields(self, request: Request, settings: Fields) -> Fields:
        """Return the body's `messages` or, for a prefill, the whole `prompt` as a text."""
        if not _has_prefill(request):
            return super().text_fields(request, settings)
        return {"prompt": self.prompt_with_prefill(request, settings)}

    def apply_chat_template(self, messages: list[dict[str, str]], settings: Fields) -> str:
        """Return the server's prompt for the messages, or "". vLLM shows it only as tokens."""
        model = self.remote.model
        fields = {name: settings[name] for name in TEMPLATE_FIELDS if name in settings}
        fields["chat_template_kwargs"] = self.template_variables_in(settings)
        encoding = self.remote.call_native_api("tokenize", model=model, messages=messages, **fields)
        if "tokens" not in encoding:
            return ""
        decoding = self.remote.call_native_api("detokenize", model=model, tokens=encoding["tokens"])
        return decoding.get("prompt", "")

    def template_variables_in(self, fields: Fields) -> Fields:
        """Return the variables that vLLM's chat API gives the template for a request's fields.

        That API turns some fields, such as `reasoning_effort`, into variables. /tokenize does not,
        so we must, or a continued reply would get another prompt than its beginning had.
        """
        variables = super().template_variables_in(fields)
        if effort := fields.get("reasoning_effort"):
            variables = {"enable_thinking": effort != "none"} | variables
        return variables | {name: fields[name] for name in VARIABLE_FIELDS if fields.get(name)}

    def _chat_api_would_alter(self, prefill: str) -> bool:
        """Tell whether `continue_final_message` might give another prompt than ours for a prefill.

        Templates rewrite the thinking in a message, and many strip the whitespace around it.
        """
        template_has_thinking = bool(self.template.opening) or self.template.has_switch
        prefill_has_thinking = find_thinking(prefill) is not None
        return template_has_thinking or prefill_has_thinking or prefill != prefill.strip()

    def _check_prefill(self, prefill: str) -> None:
        """Refuse a prefill (a reply that we have begun) if we cannot build the prompt for it.

        We need the server's templated prompt. If the prefill has thinking, we also need the model's
        tags for thinking. vLLM's reasoning parser strips those tags from replies. If the chat
        template does not show them either, only a model that uses "<think>" is accepted.
        """
        if not self.template.prompt(thinking=None):
            raise self.model_error(
                "its server did not answer at /tokenize and /detokenize, which a prefill or a "
                "budget needs. If a proxy is in front of vLLM, let those two paths through."
            )
        are_tags_unknown = self.remote.sends_thinking_separately and not self.template.opening
        if are_tags_unknown and find_thinking(prefill) and not self._has_usual_closing_tag:
            raise self.model_error(
                "its server takes the model's own tags off the thinking, so a chain cannot be "
                "given back. Start it without a reasoning parser."
            )

    @cached_property
    def _has_usual_closing_tag(self) -> bool:
        """Whether the model closes its thinking with "</think>".

        We take it to do so if its tokenizer encodes that tag as a single token.
        """
        encoding = self.remote.call_native_api(
            "tokenize", model=self.remote.model, prompt=ADDED_CLOSING_TAG, add_special_tokens=False
        )
        return encoding.get("count") == 1


def _has_prefill(request: Request) -> bool:
    """Tell whether a request is a chat whose reply we have begun, which its `prompt` then holds."""
    return bool(request.messages and request.prompt)


def _with_template_variables(request: Request, variables: Fields) -> Request:
    """Return the request with chat template variables added to its extra JSON fields.

    A variable that the user has set there keeps the user's value.
    """
    fields = user_fields(request)
    fields["chat_template_kwargs"] = variables | fields.get("chat_template_kwargs", {})
    return replace(request, fields=json.dumps(fields, sort_keys=True))
