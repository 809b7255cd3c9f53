"""The kinds of server, one in each file. `base.py` has what is assumed of any other."""

from cotstudy.engines.server.apis import open_api
from cotstudy.engines.server.providers.anthropic import Anthropic
from cotstudy.engines.server.providers.base import Provider
from cotstudy.engines.server.providers.gemini import Gemini
from cotstudy.engines.server.providers.llama_cpp import LlamaCpp
from cotstudy.engines.server.providers.ollama import Ollama
from cotstudy.engines.server.providers.openai import OpenAi
from cotstudy.engines.server.providers.openrouter import OpenRouter
from cotstudy.engines.server.providers.sglang import SgLang
from cotstudy.engines.server.providers.vllm import Vllm
from cotstudy.engines.server.remote import Remote

# The first that recognises a server is used. Ollama is last, since its test costs two requests.
PROVIDERS: tuple[type[Provider], ...] = (
    Anthropic,
    OpenAi,
    Gemini,
    OpenRouter,
    LlamaCpp,
    Vllm,
    SgLang,
    Ollama,
)


def identify_provider(remote: Remote, api_name: str | None) -> Provider:
    """Return the `Provider` for this kind of server, such as llama.cpp or OpenRouter.

    `api_name` is the API to send requests through: "chat", "messages" or "responses". None means
    the provider's default. An unknown server of the Messages API is treated as Anthropic's.
    """
    fallback = Anthropic if api_name == "messages" else Provider
    provider_class = next((known for known in PROVIDERS if known.recognises(remote)), fallback)
    return provider_class(remote, open_api(api_name or provider_class.default_api, remote))
