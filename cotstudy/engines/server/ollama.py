"""Ollama takes much of the prompt and the sampling from a model's Modelfile, not from a request."""

import logging
import re
from collections.abc import Iterator, Sequence
from typing import Any

from cotstudy.errors import StudyError
from cotstudy.records import Request

log = logging.getLogger(__name__)

PLAIN_TEMPLATE = "{{ .Prompt }}"
DEFAULTS = {"top_k": "40", "num_ctx": "4096"}
NEUTRAL = {"repeat_penalty": 1, "typical_p": 1, "tfs_z": 1, "mirostat": 0}
NO_PENALTY_SINCE = [0, 32, 10]  # the version whose default repeat_penalty became 1


class Modelfile:
    def __init__(self, model: str, shown: dict[str, Any], version: str) -> None:
        """`shown` is what /api/show says of the model."""
        self.model, self.shown = model, shown
        self.capabilities = set(shown.get("capabilities") or ())
        lines = re.findall(r'^(\w+) +"?(.*?)"?$', shown.get("parameters", ""), re.MULTILINE)
        is_new = list(map(int, re.findall(r"\d+", version))) >= NO_PENALTY_SINCE
        self.parameters = DEFAULTS | {"repeat_penalty": "1" if is_new else "1.1"} | dict(lines)
        self.stops = [value for name, value in lines if name == "stop"]
        self.context = int(float(self.parameters["num_ctx"]))

    def check(self, requests: Sequence[Request]) -> None:
        """Refuses a model that would not answer as asked."""
        if "thinking" not in self.capabilities and {each.thinking for each in requests} - {None}:
            raise StudyError(f"Model {self.model} has no switch for thinking: remove 'thinking'.")
        wanted = set(NEUTRAL.items())
        if top_ks := {request.top_k for request in requests if request.temperature}:
            wanted |= {("min_p", 0), *(("top_k", top_k) for top_k in top_ks)}
        changes = [
            f"set PARAMETER {name} {value}"
            for name, value in sorted(wanted)
            if float(self.parameters.get(name, value)) != value
        ]
        changes += self._prompt_changes(requests)
        if changes:
            raise StudyError(
                f"Model {self.model}: its Modelfile overrides the experiment. Save it with `ollama "
                f"show --modelfile`, and create a model with these changes: {'; '.join(changes)}"
            )
        if (tokens := max(map(_rough_tokens, requests), default=0)) > self.context:
            log.warning(
                f"Model {self.model}: a prompt and its reply may take {tokens} tokens, and Ollama "
                "drops text past its context without saying so. Raise PARAMETER num_ctx to that."
            )

    def _prompt_changes(self, requests: Sequence[Request]) -> Iterator[str]:
        template = self.shown.get("template") or PLAIN_TEMPLATE
        built_in = re.findall(r"^(RENDERER|PARSER) ", self.shown["modelfile"], re.MULTILINE)
        # Ollama prefers the GGUF's own Jinja template to a TEMPLATE that has fewer capabilities.
        can_do_more = template == PLAIN_TEMPLATE and self.capabilities & {"tools", "thinking"}
        uses_own = not built_in and ("{%" in template or can_do_more)
        if self.shown.get("messages"):
            yield "remove MESSAGE"
        if not any(request.messages for request in requests):
            yield from (f"remove {name}" for name in built_in)
            if template != PLAIN_TEMPLATE or uses_own:
                enforce = ", and start Ollama with OLLAMA_GO_TEMPLATE=1" if uses_own else ""
                yield f'set TEMPLATE "{PLAIN_TEMPLATE}"{enforce}'
            return
        if template == PLAIN_TEMPLATE and "RENDERER" not in built_in and not uses_own:
            yield "set TEMPLATE to the model's chat template"
        if self.shown.get("system") and any(each.messages[0][0] != "system" for each in requests):
            yield "remove SYSTEM (or give each condition its own 'system')"
        for stop in self.stops:  # those that mark a turn belong to the template
            if stop not in template and not stop.startswith(("<", "[")):
                yield f"remove PARAMETER stop {stop}"


def _rough_tokens(request: Request) -> int:
    characters = len(request.prompt) + sum(len(text) for _, text in request.messages)
    return characters // 3 + (0 if request.flexible_limit else request.max_new_tokens)
