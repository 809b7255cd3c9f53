"""Which program serves a model, and what it can be seen to do with a request."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import openai

from cotstudy.engines.server.ollama import check_ollama
from cotstudy.errors import StudyError
from cotstudy.records import Request

# A key of its own: an experiment file must not be able to send your OpenAI key elsewhere.
KEY_VARIABLE = "COTSTUDY_API_KEY"
OWNERS = {"llamacpp": "llama.cpp", "vllm": "vLLM"}  # as each signs its list of models
TIMEOUT = openai.Timeout(600, connect=5)


class Remote:
    def __init__(self, endpoint: str, model: str) -> None:
        self.endpoint, self.model, key = endpoint, model, os.environ.get(KEY_VARIABLE) or "none"
        self.client = openai.OpenAI(base_url=endpoint, api_key=key, max_retries=0, timeout=TIMEOUT)
        self.kind = OWNERS.get(self._owner(), "other")
        is_ollama = self.kind == "other" and self._ask("api/version")
        self._shown = self._ask("api/show", model=model) if is_ollama else {}
        if self._shown.get("modelfile"):
            self.kind = "Ollama"

    def continues_messages(self) -> bool:
        """Whether it goes on with a last message of the assistant's. Others begin a new one."""
        if self.kind != "llama.cpp":
            return self.kind == "vLLM"
        return self._templated(False, {"role": "assistant", "content": "Well"}).endswith("Well")

    def check(self, requests: Sequence[Request]) -> None:
        """Refuses settings that the server would accept, and then ignore."""
        if any(each.thinking is not None for each in requests) and self._lacks_thinking_switch():
            raise StudyError(f"Model {self.model} has no switch for thinking: remove 'thinking'.")
        if self.kind == "Ollama":
            check_ollama(self.model, self._shown, requests)

    def _lacks_thinking_switch(self) -> bool:
        if self.kind == "llama.cpp":
            return self._templated(True) == self._templated(False) != ""
        return self.kind == "Ollama" and "thinking" not in self._shown.get("capabilities", ())

    def _templated(self, thinking: bool, *messages: dict[str, str]) -> str:
        body = {"model": self.model, "messages": [{"role": "user", "content": "Hello"}, *messages]}
        switch = {"enable_thinking": thinking}
        return self._ask("apply-template", **body, chat_template_kwargs=switch).get("prompt", "")

    def _owner(self) -> str:
        try:
            listed: Any = self.client.get("models", cast_to=object)
            return str(listed["data"][0]["owned_by"])
        except (openai.AuthenticationError, openai.PermissionDeniedError) as error:
            raise StudyError(f"{self.endpoint} wants a valid key in {KEY_VARIABLE}.") from error
        except openai.APIConnectionError as error:
            raise StudyError(f"No model server answers at {self.endpoint}.") from error
        except (openai.APIStatusError, LookupError, TypeError, ValueError):
            return ""  # it is there, and the requests themselves will say what is wrong

    def _ask(self, path: str, **body: object) -> dict[str, Any]:
        """An answer from the server's own API, beside /v1. Empty if it has no such path."""
        url = str(self.client.base_url.join(f"../{path}"))
        ask = partial(self.client.post, body=body) if body else self.client.get
        with suppress(openai.APIError, ValueError):
            answer = ask(url, cast_to=object)
            return answer if isinstance(answer, dict) else {}
        return {}


def quoted(message: str) -> str:
    """A server's words, short and safe to print and to store."""
    if key := os.environ.get(KEY_VARIABLE):
        message = message.replace(key, "[key]")
    return message.encode(errors="replace").decode()[:300]
