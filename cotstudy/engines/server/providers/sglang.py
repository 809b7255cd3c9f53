"""SGLang's server."""

from cotstudy.engines.server.apis.base import Fields
from cotstudy.engines.server.providers.base import Provider, template_thinking_fields
from cotstudy.records import Request

# SGLang takes any sampling field that we leave out from the model's generation_config.json.
NO_FILTER = {"repetition_penalty": 1.0, "min_p": 0.0}
ALL_TOKENS = -1  # This is its `top_k` for no limit. It rejects the usual 0.


class SgLang(Provider):
    """A server started by `sglang.launch_server`."""

    name = "SGLang"
    owned_by = "sglang"
    is_hosted = False

    def sampling_fields(self, request: Request) -> Fields:
        top_k = request.top_k or ALL_TOKENS
        return self.api.sampling_fields(request) | {"top_k": top_k} | NO_FILTER

    def thinking_fields(self, thinking: bool | str) -> Fields:
        return template_thinking_fields(self.api, thinking)
