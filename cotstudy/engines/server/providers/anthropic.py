"""Anthropic's API, and any unknown server that speaks its Messages API.

Claude's generations differ in how they are told to think. Older ones take a budget of tokens, which
is the thinking type "enabled". Newer ones take an effort, with the type "adaptive".
"""

import re
from collections.abc import Sequence
from functools import cached_property

import openai

from cotstudy.engines.server import faults
from cotstudy.engines.server.apis.base import Fields
from cotstudy.engines.server.providers.base import Provider, positive_count
from cotstudy.records import Request
from cotstudy.thinking import EFFORTS

SMALLEST_BUDGET = 1024
LARGEST_REPLY = 128_000  # tokens, where the server does not give the model's own maximum
# A model that takes only a budget gets this share of the token limit for `thinking: true`.
THINKING_SHARE = 0.75
BUDGET_TYPE = "enabled"  # This `thinking.type` takes a budget of tokens.
THINKING_TYPES = ("adaptive", BUDGET_TYPE, "disabled")
OFF_TYPES = ("disabled", "between_tools")  # Some newer models take only the second.
BUDGET_ONLY_MODEL = re.compile(
    r"""
    claude-3                              # claude-3-7-sonnet
    | claude-[a-z]+-4 (?! [-.][6-9]\b )   # claude-sonnet-4 and claude-haiku-4-5, but not 4-6
    """,
    re.VERBOSE,
)
NEUTRAL_SAMPLING = {"temperature": 1, "top_p": 1, "top_k": 0}  # These values have no effect.


class Anthropic(Provider):
    """A server of Claude models."""

    name = "Anthropic"
    hosts = ("api.anthropic.com",)
    default_api = "messages"
    has_completions = False

    @property
    def can_think(self) -> bool | None:
        if "thinking" not in self._capabilities:
            return super().can_think
        return _is_supported(self._capabilities, "thinking")

    def fields(self, request: Request) -> Fields:
        """Return a request's settings as JSON fields.

        With adaptive thinking, the model decides how long to think. An older model lacks that mode
        and needs a budget, so it gets THINKING_SHARE of the token limit, or SMALLEST_BUDGET if that
        is more.
        """
        fields = super().fields(request)
        is_adaptive = fields.get("thinking", {}).get("type") == "adaptive"
        if is_adaptive and "adaptive" not in self._thinking_types:
            tokens = max(SMALLEST_BUDGET, int(THINKING_SHARE * request.max_new_tokens))
            return fields | self.budget_fields(tokens, request.thinking)
        return fields

    def sampling_fields(self, request: Request) -> Fields:
        """Return `temperature`, `top_p` and `top_k`, each only if its value has an effect.

        Some Claude models reject these fields at any value, even `top_p: 1`.
        """
        fields = self.api.sampling_fields(request)
        return {
            name: fields[name]
            for name in NEUTRAL_SAMPLING
            if fields[name] != NEUTRAL_SAMPLING[name]
        }

    def thinking_fields(self, thinking: bool | str) -> Fields:
        if thinking is False and self._type_for_no_thinking:
            return {"thinking": {"type": self._type_for_no_thinking}}
        return self.api.thinking_fields(thinking)

    def check(self, requests: Sequence[Request]) -> None:
        """Refuse a `thinking` setting (on, off or an effort) that the model cannot honour."""
        for thinking in {request.thinking for request in requests} - {None}:
            if self.api.name != "messages":
                raise self.model_error(
                    "Anthropic ignores 'thinking' outside its Messages API. Remove the model's api."
                )
            if thinking and self.can_think is False:
                raise self.model_error("it cannot think. Remove 'thinking' from the condition.")
            if thinking is False and not self._type_for_no_thinking:
                raise self.model_error("it always thinks. Use thinking: low in place of false.")
            if isinstance(thinking, str):
                self._check_effort(thinking)

    def _check_effort(self, effort: str) -> None:
        """Refuse an effort that the server says that the model lacks."""
        if "effort" not in self._capabilities:
            return
        efforts = [name for name in EFFORTS if _is_supported(self._capabilities["effort"], name)]
        if not efforts:
            raise self.model_error(
                "it takes no effort. Use thinking: true, with a budget to shorten it."
            )
        if effort not in efforts:
            raise self.model_error(
                f"it lacks the effort '{effort}'. Set thinking to one of: {', '.join(efforts)}."
            )

    @property
    def budget_range(self) -> range | None:
        """The thinking budgets, in tokens, that the model accepts, or None if it takes none."""
        takes_budget = self.api.name == "messages" and BUDGET_TYPE in self._thinking_types
        if not takes_budget:
            return None
        longest_reply = positive_count(self._description.get("max_tokens")) or LARGEST_REPLY
        return range(SMALLEST_BUDGET, longest_reply)  # A budget must leave room for the answer.

    def budget_fields(self, tokens: int, thinking: bool | str | None) -> Fields:
        effort_fields = self.api.thinking_fields(thinking) if isinstance(thinking, str) else {}
        budget = {"type": BUDGET_TYPE, "budget_tokens": tokens, "display": "summarized"}
        return effort_fields | {"thinking": budget}

    @classmethod
    def how_to_set_budget(cls, tokens: int, message: str) -> str:
        return f'send `"thinking": {{"type": "enabled", "budget_tokens": {tokens}}}`'

    @property
    def _type_for_no_thinking(self) -> str | None:
        """The thinking type that switches the model's thinking off, or None if it always thinks."""
        return next((name for name in OFF_TYPES if name in self._thinking_types), None)

    @cached_property
    def _thinking_types(self) -> set[str]:
        """The values of `thinking.type` that the model takes.

        A gateway may not list them. They are then guessed from the model's name, and a short test
        request shows any mistake.
        """
        listed_types = (self._capabilities.get("thinking") or {}).get("types")
        if not listed_types:
            is_budget_only = BUDGET_ONLY_MODEL.search(self.remote.model)
            return set(THINKING_TYPES) - ({"adaptive"} if is_budget_only else set())
        types = {name for name in listed_types if _is_supported(listed_types, name)}
        # Earlier versions of the list had no entry for "disabled", which every model then took.
        return types if "disabled" in listed_types else types | {"disabled"}

    @property
    def _capabilities(self) -> Fields:
        return self._description.get("capabilities") or {}

    @cached_property
    def _description(self) -> Fields:
        """The server's entry for the model, or {} if it has none. Raise if the server is down."""
        try:
            return self.api.describe_model()
        except openai.APIError as error:
            if faults.is_transient(error):
                raise self.remote.as_study_error(error) from error
            return {}  # The first request reports a wrong key or an unknown model.


def _is_supported(capabilities: Fields, name: str) -> bool:
    """Read one entry of Anthropic's capabilities, such as `{"low": {"supported": true}}`."""
    entry = capabilities.get(name)
    return isinstance(entry, dict) and bool(entry.get("supported"))
