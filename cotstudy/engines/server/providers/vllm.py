"""vLLM's server."""

from functools import cached_property

from cotstudy.engines.server.apis.base import Fields
from cotstudy.engines.server.providers.base import Provider, template_thinking_fields
from cotstudy.records import Request
from cotstudy.thinking import ADDED_CLOSING_TAG, split_thinking

# vLLM would otherwise take these from the model's generation_config.json.
NO_FILTER = {"repetition_penalty": 1.0, "min_p": 0.0}


class Vllm(Provider):
    """A server started by `vllm serve`."""

    name = "vLLM"
    owner = "vllm"
    is_hosted = False

    def fields(self, request: Request) -> Fields:
        fields = super().fields(request)
        if request.messages and request.prompt:  # The last message is a prefill.
            fields |= {"continue_final_message": True, "add_generation_prompt": False}
        has_default_limit = request.flexible_limit  # The user did not choose the limit.
        if self.api.name == "chat" and has_default_limit and request.max_new_tokens == self.context:
            del fields["max_tokens"]  # vLLM then allows all that the prompt leaves.
        return fields

    def sampling_fields(self, request: Request) -> Fields:
        return self.api.sampling_fields(request) | {"top_k": request.top_k} | NO_FILTER

    def thinking_fields(self, thinking: bool | str) -> Fields:
        return template_thinking_fields(self.api, thinking)

    @classmethod
    def how_to_set_budget(cls, tokens: int, message: str) -> str:
        advice = f'send "thinking_token_budget": {tokens} to a vLLM that has a --reasoning-parser'
        if not message:
            return advice
        return f"{advice}, and begin reasoning_end_str in its --reasoning-config with {message!r}"

    @property
    def can_prefill(self) -> bool:
        return self.api.name == "chat"

    def flag_exact_prefill(self, request: Request) -> Request:
        """Return the request as it is, or refuse a prefill whose thinking cannot be given back.

        A reasoning parser strips the tags from replies, so we know them only if they are the usual.
        """
        has_thinking = split_thinking(request.prompt) is not None
        if has_thinking and self.remote.sends_thinking_separately and self._has_other_tags:
            raise self.refusal(
                "its server takes the model's own tags off the thinking, so a chain cannot be "
                "given back. Start it without a reasoning parser."
            )
        return request

    @cached_property
    def _has_other_tags(self) -> bool:
        """Whether the model closes its thinking with some tag other than `</think>`.

        vLLM does not show its template, but a model's own tag is always a single token.
        """
        tokenized_tag = self.remote.call_native_api(
            "tokenize", model=self.remote.model, prompt=ADDED_CLOSING_TAG, add_special_tokens=False
        )
        return tokenized_tag.get("count", 1) != 1
