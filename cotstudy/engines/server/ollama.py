"""Ollama takes much of the prompt and the sampling from a model's Modelfile, not from a request."""

import logging
import re
from collections.abc import Iterator, Sequence
from typing import Any

from cotstudy.errors import StudyError
from cotstudy.records import Request

log = logging.getLogger(__name__)

PLAIN_TEMPLATE = "{{ .Prompt }}"
DEFAULTS = {"repeat_penalty": "1.1", "top_k": "40", "num_ctx": "4096"}
NEUTRAL = {"repeat_penalty": 1, "typical_p": 1, "tfs_z": 1, "mirostat": 0}


def check_ollama(model: str, shown: dict[str, Any], requests: Sequence[Request]) -> None:
    """Refuses a model that would not answer as asked. `shown` is what /api/show says of it."""
    lines = re.findall(r'^(\w+) +"?(.*?)"?$', shown.get("parameters", ""), re.MULTILINE)
    parameters = DEFAULTS | dict(lines)
    wanted = set(NEUTRAL.items())
    if top_ks := {request.top_k for request in requests if request.temperature}:
        wanted |= {("min_p", 0), *(("top_k", top_k) for top_k in top_ks)}
    changes = [
        f"set PARAMETER {name} {value}"
        for name, value in sorted(wanted)
        if float(parameters.get(name, value)) != value
    ]
    changes += _prompt_changes(shown, [value for name, value in lines if name == "stop"], requests)
    if changes:
        raise StudyError(
            f"Model {model}: its Modelfile overrides the experiment. Save it with `ollama show "
            f"--modelfile`, and create a model with these changes: {'; '.join(changes)}"
        )
    if (tokens := max(map(_rough_tokens, requests), default=0)) > float(parameters["num_ctx"]):
        log.warning(
            f"Model {model}: a prompt and its reply may take {tokens} tokens, and Ollama drops "
            "text past its context without saying so. Set PARAMETER num_ctx to at least that."
        )


def _prompt_changes(
    shown: dict[str, Any], stops: list[str], requests: Sequence[Request]
) -> Iterator[str]:
    template = shown.get("template") or PLAIN_TEMPLATE
    built_in = re.findall(r"^(RENDERER|PARSER) ", shown["modelfile"], re.MULTILINE)
    if shown.get("messages"):
        yield "remove MESSAGE"
    if not any(request.messages for request in requests):
        yield from (f"remove {name}" for name in built_in)
        if template != PLAIN_TEMPLATE:
            yield f'set TEMPLATE "{PLAIN_TEMPLATE}"'
        return
    if template == PLAIN_TEMPLATE and "RENDERER" not in built_in:
        yield "set TEMPLATE to the model's chat template"
    if shown.get("system") and any(request.messages[0][0] != "system" for request in requests):
        yield "remove SYSTEM (or give each condition its own 'system')"
    for stop in stops:  # those that mark a turn belong to the template
        if stop not in template and not stop.startswith(("<", "[")):
            yield f"remove PARAMETER stop {stop}"


def _rough_tokens(request: Request) -> int:
    characters = len(request.prompt) + sum(len(text) for _, text in request.messages)
    return characters // 3 + request.max_new_tokens
