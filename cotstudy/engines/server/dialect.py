"""The fields of a request, as one server takes them."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import openai

from cotstudy.engines.sampling import request_seed
from cotstudy.engines.server.keys import quoted
from cotstudy.engines.server.meter import Meter, most_read
from cotstudy.engines.server.prefill import Prefill
from cotstudy.engines.server.remote import Remote
from cotstudy.engines.switch import template_variables
from cotstudy.errors import StudyError, Unreachable
from cotstudy.records import Request

# Servers' defaults add penalties and filters that would hide loops, so each is switched off.
NO_PENALTY = {"frequency_penalty": 0.0, "presence_penalty": 0.0}
NO_FILTER = {"repeat_penalty": 1.0, "repetition_penalty": 1.0, "min_p": 0.0, "dry_multiplier": 0.0}
EXTRAS: dict[str, dict[str, Any]] = {
    "llama.cpp": {"samplers": ["top_k", "temperature", "top_p"], "mirostat": 0},
    "vLLM": {"repetition_penalty": 1.0, "min_p": 0.0},
    "Ollama": {},
    "other": NO_FILTER,
}
SAMPLERS = {  # llama.cpp's others, each with a part of its fields' names
    "penalties": "_penalty",
    "dry": "dry_",
    "top_n_sigma": "top_n_sigma",
    "typ_p": "typical_p",
    "min_p": "min_p",
    "xtc": "xtc_",
}
NOT_OPENAI = {*NO_FILTER, "top_k", "chat_template_kwargs"}  # suspects, if an error names no field
# What may be left out where it is rejected: a field that asks for nothing, or that we can replace.
NEUTRAL = NO_PENALTY | NO_FILTER | {"temperature": 1.0, "top_p": 1.0, "top_k": 0}
OPTIONAL = {"seed", "stop", "stream_options"}
TOO_LONG = re.compile(r"tokens|context", re.IGNORECASE)  # in a complaint
LOWEST_LIMIT = 16
LONGEST_ANSWER = 32  # tokens, in a pass that only completes the answer phrase
GREETING = (("user", "Hello"),)
REJECTED = (400, 413, 422)  # the statuses of a request that the server does not take


class Dialect:
    def __init__(self, remote: Remote, meter: Meter) -> None:
        self.remote, self.meter, self.prefill = remote, meter, Prefill(remote)
        self.rejected: set[str] = set()
        self.cap: int | None = None  # on output, where a trial has met one

    def settings(self, request: Request) -> dict[str, Any]:
        """All that is sent, except the model's name and the text."""
        kind, text = self.remote.kind, "".join(text for _, text in request.messages)
        limit = "max_completion_tokens" if "max_tokens" in self.rejected else "max_tokens"
        fields = {
            limit: self._limit(request),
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
        is_answer = request.prompt and request.max_new_tokens <= LONGEST_ANSWER
        if request.stop and (not request.messages or (is_answer and not request.missing_mark)):
            fields["stop"] = list(request.stop)  # otherwise a server would cut thinking at them
        if request.thinking is not None and kind != "Ollama":
            fields["chat_template_kwargs"] = template_variables(request.thinking)
        if isinstance(request.thinking, str):
            fields["reasoning_effort"] = request.thinking
        elif request.thinking is not None and kind in ("Ollama", "other"):
            fields["reasoning_effort"] = "medium" if request.thinking else "none"
        if request.messages and request.prompt and kind == "vLLM":
            fields |= {"continue_final_message": True, "add_generation_prompt": False}
        if kind == "vLLM" and request.flexible_limit and fields[limit] == self.remote.context:
            del fields[limit]  # it then allows all that the prompt leaves
        left_out = self.rejected & _dispensable(fields)
        kept = {name: value for name, value in fields.items() if name not in left_out}
        return _with_own(kept, _own_fields(request))

    def send(self, request: Request) -> openai.Stream[Any]:
        """A flexible limit is lowered until the server has room for it beside this prompt."""
        while True:
            try:
                return self._post(request)
            except openai.APIStatusError as error:
                if not (is_too_long(error) and (lower := self._lower(request, error.message))):
                    raise
                request = replace(request, max_new_tokens=lower)

    def _limit(self, request: Request) -> int:
        limit = request.max_new_tokens
        return min(limit, self.cap) if self.cap and request.flexible_limit else limit

    def _lower(self, request: Request, complaint: str) -> int | None:
        """The next limit to try. A complaint often names the right one."""
        if not request.flexible_limit or (limit := self._limit(request)) <= LOWEST_LIMIT:
            return None
        named = map(int, re.findall(r"\d{1,9}", re.sub(r"(?<=\d),(?=\d{3})", "", complaint)))
        return max([limit * 3 // 4, *(each for each in named if each < limit - LOWEST_LIMIT)])

    def _post(self, request: Request) -> openai.Stream[Any]:
        settings = self.settings(request)
        text = self.prefill.text_fields(request, settings)
        return self.remote.client.post(
            "chat/completions" if self.prefill.is_chat(request) else "completions",
            body={"model": self.remote.model, **text, **settings},
            cast_to=object,
            stream=True,
            stream_cls=openai.Stream[object],
        )

    def negotiate(self, requests: Sequence[Request]) -> None:
        """Tries each combination of settings on one word, to learn what the server rejects."""
        if self.remote.kind == "Ollama":  # it would load the model, and rejects nothing
            return
        for trial in dict.fromkeys(map(trial_of, requests)):
            self._try_out(trial).close()

    def learn_name(self, chat: bool) -> None:
        """Only a reply says which snapshot an alias stands for, so this begins one."""
        messages = GREETING if chat else ()
        trial = Request("" if chat else "Well", LOWEST_LIMIT, temperature=1, messages=messages)
        with self._try_out(trial) as chunks:
            try:
                names = (chunk.get("model") for chunk in islice(filter(None, chunks), 4))
                self.remote.heard(next(filter(None, names), ""))
            except (openai.APIError, ValueError) as error:
                raise Unreachable(f"{self.remote.endpoint} broke off its reply.") from error

    def _try_out(self, trial: Request) -> openai.Stream[Any]:
        """Its reply, once what the server rejects has been left out."""
        while True:
            try:
                with self.meter.paying(replace(trial, max_new_tokens=LOWEST_LIMIT)) as bill:
                    bill(0, 0)  # if it is rejected
                    chunks = self._post(trial)
                    bill(most_read(trial), LOWEST_LIMIT)  # it is broken off at once
                    return chunks
            except openai.APIError as error:
                if getattr(error, "status_code", None) not in REJECTED:
                    raise self.remote.explained(error) from error
                self._give_way(trial, error.message)

    def _give_way(self, trial: Request, complaint: str) -> None:
        fields, words = self.settings(trial), set(re.findall(r"\w+", complaint))
        named, lower = words & fields.keys(), self._lower(trial, complaint)
        spare = _dispensable(fields) & (named or NOT_OPENAI) - _own_fields(trial).keys()
        if "max_tokens" in named and "max_completion_tokens" in words:
            self.rejected.add("max_tokens")
        elif lower and (TOO_LONG.search(complaint) or not (named or spare)):
            self.cap = lower
        elif spare:
            self.rejected |= spare
        else:
            asked = ", ".join(f"{name}: {fields[name]}" for name in sorted(named)) or "a request"
            raise StudyError(
                f"Model {self.remote.model}: its server rejects {asked}, and cotstudy will not "
                f"change what the experiment asks. The server says: {quoted(complaint)}"
            )


def is_too_long(error: openai.APIStatusError) -> bool:
    return error.status_code in REJECTED and bool(TOO_LONG.search(error.message))


def _own_fields(request: Request) -> dict[str, Any]:
    return json.loads(request.fields or "{}")


def _with_own(fields: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """The user's fields win. llama.cpp would ignore one whose sampler is not on its list."""
    if "samplers" in fields:
        named = (sampler for sampler, part in SAMPLERS.items() if part in " ".join(own))
        fields["samplers"] = [*named, *fields["samplers"]]
    if isinstance(variables := own.get("chat_template_kwargs"), dict):
        own["chat_template_kwargs"] = fields.get("chat_template_kwargs", {}) | variables
    return fields | own


def _dispensable(fields: dict[str, Any]) -> set[str]:
    optional = OPTIONAL | ({"chat_template_kwargs"} if "reasoning_effort" in fields else set())
    return {name for name in fields if name in optional or NEUTRAL.get(name) == fields[name]}


def trial_of(request: Request) -> Request:
    messages = GREETING if request.messages else ()
    return replace(request, prompt=request.prompt and "Well", messages=messages, seed=0, sample=0)
