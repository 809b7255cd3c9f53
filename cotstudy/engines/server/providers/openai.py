"""OpenAI's own API."""

from cotstudy.engines.server.apis.base import Fields
from cotstudy.engines.server.providers.base import Provider
from cotstudy.records import Request


class OpenAi(Provider):
    """The server of OpenAI's hosted models, which rejects any field that it does not define."""

    name = "OpenAI"
    hosts = ("api.openai.com",)
    default_api = "responses"  # Newer models take tools together with an effort only there.

    @property
    def identity(self) -> dict[str, str]:
        """Nothing, since both of OpenAI's APIs apply the same settings, and so share replies."""
        return {}

    def sampling_fields(self, request: Request) -> Fields:
        """Return the sampling fields, without `top_k` unless the request sets it."""
        fields = self.api.sampling_fields(request)
        if not request.top_k:
            fields.pop("top_k", None)
        return fields

    def thinking_fields(self, thinking: bool | str) -> Fields:
        return self.api.thinking_fields(thinking)
