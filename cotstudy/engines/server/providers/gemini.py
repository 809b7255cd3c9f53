"""Google's Gemini API, through its OpenAI-compatible endpoint."""

import json

from cotstudy.engines.server.apis.base import Fields
from cotstudy.engines.server.providers.base import Provider
from cotstudy.engines.server.remote import Remote
from cotstudy.records import Request

# Only Gemini 2.5 takes a budget. Later models take an effort. The longer name must come first.
BUDGETS_BY_MODEL = {
    "gemini-2.5-pro": range(128, 32_768 + 1),
    "gemini-2.5-flash-lite": range(512, 24_576 + 1),
    "gemini-2.5-flash": range(24_576 + 1),
}
MODELS_WITHOUT_THINKING = ("gemini-1", "gemini-2.0")


class Gemini(Provider):
    """Google's server of Gemini models, which rejects any field that it does not define."""

    name = "Gemini"
    hosts = ("generativelanguage.googleapis.com",)
    has_completions = False

    @classmethod
    def recognises(cls, remote: Remote) -> bool:
        """Tell whether the server is Google's, by its host or by its list of models.

        Google lists a model as "models/NAME", with "google" in the field `owned_by`.
        """
        is_owned_by_google = remote.model_entry.get("owned_by") == "google"
        is_listed = f"models/{remote.model.removeprefix('models/')}" in remote.listed_models
        return super().recognises(remote) or (is_owned_by_google and is_listed)

    @property
    def can_think(self) -> bool | None:
        if any(name in self.remote.model for name in MODELS_WITHOUT_THINKING):
            return False
        return super().can_think

    def sampling_fields(self, request: Request) -> Fields:
        top_k = {"top_k": request.top_k} if request.top_k else {}
        return {"temperature": request.temperature, "top_p": request.top_p, **top_k}

    def thinking_fields(self, thinking: bool | str) -> Fields:
        return self.api.thinking_fields(thinking)

    @property
    def budget_range(self) -> range | None:
        """The thinking budgets, in tokens, that the model accepts, or None if none are known."""
        for name, budgets in BUDGETS_BY_MODEL.items():
            if name in self.remote.model:
                return budgets
        return None

    def budget_fields(self, tokens: int, thinking: bool | str | None) -> Fields:
        return {"extra_body": _thinking_config(tokens)}

    def check_budget(self, request: Request) -> None:
        super().check_budget(request)
        if isinstance(request.thinking, str):
            raise self.model_error(
                "Gemini takes a budget or an effort, not both. Use thinking: true."
            )

    @classmethod
    def how_to_set_budget(cls, tokens: int, message: str) -> str:
        return f'send `"extra_body": {json.dumps(_thinking_config(tokens))}`'


def _thinking_config(budget_tokens: int) -> Fields:
    """Return the value of the field `extra_body` that sets a budget for thinking."""
    return {"google": {"thinking_config": {"thinking_budget": budget_tokens}}}


def is_gemini_thought(delta: Fields) -> bool:
    """Tell whether a chunk's `delta` is Gemini's thinking, which comes as flagged content.

    Gateways relay the flag, so it is looked for in any server's chunks.
    """
    google_fields = (delta.get("extra_content") or {}).get("google") or {}
    return bool(google_fields.get("thought"))
