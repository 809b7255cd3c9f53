"""Ollama, where a model's Modelfile overrides much of a request's prompt and sampling."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from cotstudy.engines.server.apis.base import Api, Fields
from cotstudy.engines.server.faults import BadReply
from cotstudy.engines.server.meter import max_prompt_tokens
from cotstudy.engines.server.providers.base import Provider, positive_count
from cotstudy.engines.server.remote import Remote
from cotstudy.errors import StudyError
from cotstudy.records import Generation, Request

log = logging.getLogger(__name__)

PLAIN_TEMPLATE = "{{ .Prompt }}"  # This passes a prompt to the model unchanged.
DEFAULT_PARAMETERS = {"temperature": "0.8", "top_p": "0.9", "top_k": "40", "num_ctx": "4096"}
NEUTRAL_PARAMETERS = {"repeat_penalty": 1, "typical_p": 1, "tfs_z": 1, "mirostat": 0}
NO_PENALTY_SINCE = [0, 32, 10]  # In this version, the default repeat_penalty became 1.
LOOP_TOKENS = 30  # After so many equal tokens, Ollama ends a stream and gives no reason.
CHARACTERS_PER_TOKEN = 3  # This is low, so that a prompt's length is not underestimated.
# A name and a value that may be in quotes, as in `top_k 40` or `stop "<|im_end|>"`.
PARAMETER_LINE = re.compile(r'^(?P<name>\w+) +"?(?P<value>.*?)"?$', re.MULTILINE)
# A line such as `RENDERER qwen3-coder` has Ollama's own code write the prompt or parse the reply.
BUILT_IN_DIRECTIVE = re.compile(r"^(RENDERER|PARSER) ", re.MULTILINE)


class Ollama(Provider):
    """An Ollama server."""

    name = "Ollama"
    is_hosted = False
    needs_trials = False  # It rejects nothing, and would load the model only to echo its name.

    def __init__(self, remote: Remote, api: Api) -> None:
        super().__init__(remote, api)
        version = str(remote.call_native_api("api/version").get("version"))
        details = remote.call_native_api("api/show", model=remote.model)
        self.modelfile = Modelfile(remote.model, details, version)
        remote.ignore_model_list()  # Ollama serves whichever model a request names.

    @classmethod
    def recognises(cls, remote: Remote) -> bool:
        if not remote.call_native_api("api/version").get("version"):
            return False
        return bool(remote.call_native_api("api/show", model=remote.model).get("modelfile"))

    @property
    def context(self) -> int:
        return self.modelfile.context

    @property
    def can_think(self) -> bool | None:
        return "thinking" in self.modelfile.capabilities

    @property
    def default_sampling(self) -> Fields:
        names = ("temperature", "top_p", "top_k", "repeat_penalty")
        return {name: float(self.modelfile.parameters[name]) for name in names}

    def fields(self, request: Request) -> Fields:
        """Return a request's settings as JSON fields, adjusted for Ollama."""
        fields = super().fields(request)
        # Only the Modelfile can set top_k. `check` refuses a Modelfile with the wrong value.
        fields.pop("top_k", None)
        # Ollama uses 1 for a missing temperature or top_p, so the Modelfile's values are sent.
        defaults = {name: self.default_sampling[name] for name in ("temperature", "top_p")}
        return defaults | fields

    def sampling_fields(self, request: Request) -> Fields:
        return self.api.sampling_fields(request)

    def thinking_fields(self, thinking: bool | str) -> Fields:
        return self.api.thinking_fields(thinking)

    def check(self, requests: Sequence[Request]) -> None:
        self.modelfile.check(requests)

    def needs_usage_after_stop(self, request: Request, stop_reason: str, chunk_count: int) -> bool:
        """Tell whether the reply may have outgrown the context, as only `usage` can show."""
        return max_prompt_tokens(request) + chunk_count > self._loaded_context

    def has_ended_a_loop(self, pieces: Sequence[str]) -> bool:
        """Tell whether the last chunks all had the same text, at which Ollama ends a stream."""
        last_pieces = [piece.strip() for piece in pieces[-LOOP_TOKENS:]]
        return len(last_pieces) == LOOP_TOKENS and len(set(last_pieces)) == 1

    def finish(self, request: Request, generation: Generation) -> Generation:
        """Cut a reply off where it filled the context, as other servers would have.

        When the context is full, Ollama drops its oldest tokens and writes on, so the rest of the
        reply was written without the question. Under a token limit that the user chose, the reply
        fails instead, since it cannot have the length that they asked for. It also fails if the
        prompt alone fills the context.
        """
        if not (generation.prompt_tokens and generation.tokens):
            return generation
        room_tokens = self._loaded_context - generation.prompt_tokens
        if generation.tokens <= room_tokens:
            return generation
        if room_tokens <= 0 or not request.flexible_limit:
            raise BadReply(
                f"Ollama's context of {self._loaded_context} tokens is too small for this prompt "
                "and reply: raise PARAMETER num_ctx"
            )
        return _cut_off(generation, room_tokens)

    @cached_property
    def _loaded_context(self) -> int:
        """The context in tokens with which Ollama has loaded the model. Read it after a reply.

        It can differ from the Modelfile's, since the default depends on the server's settings.
        """
        names = (self.remote.model, f"{self.remote.model}:latest")
        for loaded_model in self.remote.call_native_api("api/ps").get("models") or ():
            if loaded_model.get("name") in names:
                return positive_count(loaded_model.get("context_length")) or self.context
        return self.context


def _cut_off(generation: Generation, tokens: int) -> Generation:
    """Return a generation's first `tokens` tokens, as if its token limit had ended it there."""
    assert generation.tokens, "the server has counted the generation's tokens"
    # A streamed chunk may hold several tokens, so the same share of the chunks is kept.
    chunk_count = len(generation.token_ends) * tokens // generation.tokens
    token_ends = generation.token_ends[:chunk_count]
    text = generation.text[: max(token_ends, default=0)]
    block = generation.thinking_block
    return replace(
        generation,
        text=text,
        stop_reason="length",
        token_ends=token_ends,
        token_seconds=generation.token_seconds[:chunk_count],
        tokens=tokens,
        # The tokens that are cut off were still written, so they count as billed.
        billed_tokens=generation.billed_tokens or generation.tokens,
        thinking_block=block.cut_to(text) if block else None,
    )


class Modelfile:
    """The template and parameters that Ollama applies to every request for one model."""

    def __init__(self, model: str, details: dict[str, Any], version: str) -> None:
        """Read the model's `details`, which are the answer of Ollama's /api/show."""
        self.model = model
        self.details = details
        self.capabilities = set(details.get("capabilities") or ())
        version_numbers = [int(number) for number in re.findall(r"\d+", version)]
        # Older versions of Ollama penalise repeats unless the Modelfile says otherwise.
        default_penalty = "1" if version_numbers >= NO_PENALTY_SINCE else "1.1"
        settings = PARAMETER_LINE.findall(details.get("parameters", ""))
        self.parameters = DEFAULT_PARAMETERS | {"repeat_penalty": default_penalty} | dict(settings)
        self.stops = [value for name, value in settings if name == "stop"]
        self.context = int(float(self.parameters["num_ctx"]))

    def check(self, requests: Sequence[Request]) -> None:
        """Refuse a model whose Modelfile would override these requests. Warn of a small context."""
        sets_thinking = any(request.thinking is not None for request in requests)
        if sets_thinking and "thinking" not in self.capabilities:
            raise StudyError(f"Model {self.model} has no switch for thinking: remove 'thinking'.")
        changes = [*self._sampling_changes(requests), *self._prompt_changes(requests)]
        if changes:
            raise StudyError(
                f"Model {self.model}: its Modelfile overrides the experiment. Save it with `ollama "
                f"show --modelfile`, and create a model with these changes: {'; '.join(changes)}"
            )
        tokens = max(map(_estimate_tokens, requests), default=0)
        if tokens > self.context:
            log.warning(
                f"Model {self.model}: a prompt and its reply may take {tokens} tokens, and Ollama "
                "drops text past its context without saying so. Raise PARAMETER num_ctx to that."
            )

    def _sampling_changes(self, requests: Sequence[Request]) -> Iterator[str]:
        """Yield the edits to the Modelfile that would make Ollama sample as the requests ask."""
        required_values: set[tuple[str, int]] = set()
        for request in requests:
            if request.server_sampling:  # The Modelfile's sampling is then what is wanted.
                if request.top_k:
                    required_values.add(("top_k", request.top_k))
                continue
            required_values |= set(NEUTRAL_PARAMETERS.items())
            if request.temperature:  # These two filters do not affect greedy decoding.
                required_values |= {("min_p", 0), ("top_k", request.top_k)}
        for name, value in sorted(required_values):
            if name in self.parameters and float(self.parameters[name]) != value:
                yield f"set PARAMETER {name} {value}"

    def _prompt_changes(self, requests: Sequence[Request]) -> Iterator[str]:
        """Yield the edits to the Modelfile that would let our prompts reach the model unchanged."""
        if self.details.get("messages"):  # Ollama puts these turns before every prompt.
            yield "remove MESSAGE"
        if any(request.messages for request in requests):
            yield from self._changes_for_chat(requests)
        else:
            yield from self._changes_for_plain_prompts()

    def _changes_for_plain_prompts(self) -> Iterator[str]:
        """Yield the edits to the Modelfile that would stop Ollama formatting a prompt as a chat."""
        for directive in self._built_in_directives:
            yield f"remove {directive}"
        set_plain_template = f'set TEMPLATE "{PLAIN_TEMPLATE}"'
        if self._uses_gguf_template:
            yield f"{set_plain_template}, and start Ollama with OLLAMA_GO_TEMPLATE=1"
        elif self._template != PLAIN_TEMPLATE:
            yield set_plain_template

    def _changes_for_chat(self, requests: Sequence[Request]) -> Iterator[str]:
        """Yield the edits to the Modelfile that chat requests need.

        The model must have a chat template. The Modelfile must not add a system prompt or stop
        strings of its own.
        """
        has_chat_template = (
            self._template != PLAIN_TEMPLATE
            or "RENDERER" in self._built_in_directives
            or self._uses_gguf_template
        )
        if not has_chat_template:
            yield "set TEMPLATE to the model's chat template"
        if self.details.get("system") and not all(map(_has_system_message, requests)):
            yield "remove SYSTEM (or give each condition its own 'system')"
        for stop in self.stops:
            # A chat template's own end markers, such as <|im_end|> or [INST], may stay.
            ends_a_turn = stop in self._template or stop.startswith(("<", "["))
            if not ends_a_turn:
                yield f"remove PARAMETER stop {stop}"

    @property
    def _template(self) -> str:
        """The prompt template that Ollama reports for the model."""
        return self.details.get("template") or PLAIN_TEMPLATE

    @property
    def _built_in_directives(self) -> list[str]:
        """The Modelfile's RENDERER and PARSER directives, which hand the chat to Ollama's code."""
        return BUILT_IN_DIRECTIVE.findall(self.details.get("modelfile", ""))

    @property
    def _uses_gguf_template(self) -> bool:
        """Whether Ollama formats prompts with the Jinja template inside the model's GGUF file."""
        if self._built_in_directives:  # Ollama's built-in code then handles the chat.
            return False
        if self._template == PLAIN_TEMPLATE:
            # A pass-through template cannot offer tools or thinking. If the model has either,
            # Ollama has chosen the GGUF's template instead.
            return bool(self.capabilities & {"tools", "thinking"})
        is_jinja = "{%" in self._template  # A Modelfile's own template is in Go's syntax.
        return is_jinja


def _has_system_message(request: Request) -> bool:
    first_role, _ = request.messages[0]
    return first_role == "system"


def _estimate_tokens(request: Request) -> int:
    """Estimate how many tokens of context a request needs.

    The estimate covers the prompt. The reply's token limit is added only if the user chose it.
    """
    characters = len(request.prompt) + sum(len(text) for _, text in request.messages)
    must_allow_full_limit = not request.flexible_limit  # A flexible limit is only our default.
    reply_tokens = request.max_new_tokens if must_allow_full_limit else 0
    return characters // CHARACTERS_PER_TOKEN + reply_tokens
