"""The fields of a request, as one server takes them."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import openai

from cotstudy.engines.sampling import request_seed
from cotstudy.engines.server.remote import Remote, quoted
from cotstudy.errors import StudyError
from cotstudy.records import Request

log = logging.getLogger(__name__)

# Servers' defaults add penalties and filters that would hide loops, so each is switched off.
NO_PENALTY = {"frequency_penalty": 0.0, "presence_penalty": 0.0}
NO_FILTER = {"repeat_penalty": 1.0, "repetition_penalty": 1.0, "min_p": 0.0, "dry_multiplier": 0.0}
EXTRAS: dict[str, dict[str, Any]] = {
    "llama.cpp": {"samplers": ["top_k", "temperature", "top_p"], "mirostat": 0},
    "vLLM": {"repetition_penalty": 1.0, "min_p": 0.0},
    "Ollama": {},
    "other": NO_FILTER,
}
NOT_OPENAI = {*NO_FILTER, "top_k", "chat_template_kwargs"}  # suspects, if an error names no field
# What may be left out where it is rejected: a field that asks for nothing, or that we can replace.
NEUTRAL = NO_PENALTY | NO_FILTER | {"temperature": 1.0, "top_p": 1.0, "top_k": 0}
OPTIONAL = {"seed", "stop", "stream_options"}


class Dialect:
    def __init__(self, remote: Remote) -> None:
        self.remote = remote
        self.rejected: set[str] = set()

    def settings(self, request: Request) -> dict[str, Any]:
        """All that is sent, except the model's name and the text."""
        kind, text = self.remote.kind, "".join(text for _, text in request.messages)
        limit = "max_completion_tokens" if "max_tokens" in self.rejected else "max_tokens"
        fields = {
            limit: request.max_new_tokens,
            "temperature": request.temperature,
            "top_p": request.top_p,
            "seed": request_seed(replace(request, prompt=text + request.prompt)) % 2**31,
            "stream": True,
            "stream_options": {"include_usage": True},
            **NO_PENALTY,
            **EXTRAS[kind],
        }
        if kind != "Ollama":
            fields["top_k"] = request.top_k
        if request.stop and not request.messages:  # a chat server would cut the thinking at them
            fields["stop"] = list(request.stop)
        if request.thinking is not None and kind != "Ollama":
            fields["chat_template_kwargs"] = {"enable_thinking": request.thinking}
        if request.thinking is not None and kind in ("Ollama", "other"):
            fields["reasoning_effort"] = "medium" if request.thinking else "none"
        if request.messages and request.prompt and kind == "vLLM":
            fields |= {"continue_final_message": True, "add_generation_prompt": False}
        left_out = self.rejected & _dispensable(fields)
        return {name: value for name, value in fields.items() if name not in left_out}

    def send(self, request: Request) -> openai.Stream[Any]:
        prefill = [("assistant", request.prompt)] if request.prompt else []
        turns = [*request.messages, *prefill]
        messages = [{"role": role, "content": text} for role, text in turns]
        text = {"messages": messages} if request.messages else {"prompt": request.prompt}
        return self.remote.client.post(
            "chat/completions" if request.messages else "completions",
            body={"model": self.remote.model, **text, **self.settings(request)},
            cast_to=object,
            stream=True,
            stream_cls=openai.Stream[object],
        )

    def negotiate(self, requests: Sequence[Request]) -> None:
        """Tries each combination of settings on one word, to learn what the server rejects."""
        if self.remote.kind == "Ollama":  # it would load the model, and rejects nothing
            return
        for trial in dict.fromkeys(map(_trial, requests)):
            while complaint := self._complaint(trial):
                self._leave_out(self.settings(trial), complaint)
        if self.rejected:
            names = ", ".join(sorted(self.rejected))
            log.warning(f"Model {self.remote.model}: not sending what its server rejects: {names}.")

    def _complaint(self, trial: Request) -> str | None:
        try:
            self.send(trial).close()
        except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
            return error.message
        except openai.APIError:
            pass  # not about the settings: the requests themselves will retry, or report it
        return None

    def _leave_out(self, fields: dict[str, Any], complaint: str) -> None:
        words = set(re.findall(r"\w+", complaint))
        named = words & fields.keys()
        if "max_tokens" in named and "max_completion_tokens" in words:
            self.rejected.add("max_tokens")
        elif spare := _dispensable(fields) & (named or NOT_OPENAI):
            self.rejected |= spare
        else:
            asked = ", ".join(f"{name}: {fields[name]}" for name in sorted(named)) or "a request"
            raise StudyError(
                f"Model {self.remote.model}: its server rejects {asked}, and cotstudy will not "
                f"change what the experiment asks. The server says: {quoted(complaint)}"
            )


def _dispensable(fields: dict[str, Any]) -> set[str]:
    optional = OPTIONAL | ({"chat_template_kwargs"} if "reasoning_effort" in fields else set())
    return {name for name in fields if name in optional or NEUTRAL.get(name) == fields[name]}


def _trial(request: Request) -> Request:
    messages = (("user", "Hello"),) if request.messages else ()
    return replace(request, prompt=request.prompt and "Well", messages=messages, seed=0, sample=0)
