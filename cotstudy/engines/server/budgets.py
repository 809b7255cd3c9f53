"""Tells users how to set, on their own server, a budget for thinking that a study recommends."""

from typing import Protocol

from cotstudy.addresses import host_and_port
from cotstudy.engines.server.providers import PROVIDERS
from cotstudy.engines.server.providers.llama_cpp import LlamaCpp
from cotstudy.engines.server.providers.vllm import Vllm


class ModelAddress(Protocol):
    """The part of a model's settings that says where it runs."""

    @property
    def endpoint(self) -> str | None: ...


def how_to_set_budget(model: ModelAddress, tokens: int, message: str = "", server: str = "") -> str:
    """Return a clause that names the flag or field for a budget, without contacting any server.

    An example is "start llama-server with `--reasoning-budget 256`". `message` is the text to
    write before the thinking is closed. `server` is the kind of server, such as "vLLM", if known.

    For a local model, or a server that is unknown or has no budget, advise on llama.cpp and vLLM.
    """
    host = host_and_port(model.endpoint)[0] if model.endpoint else None
    for provider in PROVIDERS:
        is_users_server = provider.name == server or host in provider.hosts
        if is_users_server and (advice := provider.how_to_set_budget(tokens, message)):
            return advice
    return ", or ".join(
        provider.how_to_set_budget(tokens, message) for provider in (LlamaCpp, Vllm)
    )
