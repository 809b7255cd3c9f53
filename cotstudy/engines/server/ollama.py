"""Ollama takes its template, repetition penalty and `top_k` from the model, not from a request."""

from collections.abc import Sequence
from typing import Any

import openai

from cotstudy.errors import StudyError
from cotstudy.records import Request

PLAIN_TEMPLATE = "{{ .Prompt }}"


def check_ollama(client: openai.OpenAI, model: str, requests: Sequence[Request]) -> None:
    """Refuses a model that would not answer as asked. Passes if the server is not Ollama."""
    api = client.base_url.join("../api/")
    try:
        client.get(f"{api}version", cast_to=bytes)
        shown: Any = client.post(f"{api}show", body={"model": model}, cast_to=object)
    except openai.APIError:
        return
    if not isinstance(shown, dict) or not shown.get("modelfile"):
        return
    wanted = ["PARAMETER repeat_penalty 1"]
    wanted += {f"PARAMETER top_k {request.top_k}" for request in requests if request.temperature}
    missing = [line for line in wanted if line not in shown["modelfile"].splitlines()]
    if shown.get("template", PLAIN_TEMPLATE) != PLAIN_TEMPLATE:
        missing.append(f'TEMPLATE "{PLAIN_TEMPLATE}"')
    if missing:
        raise StudyError(
            f"Model {model}: Ollama cannot take these from a request, so create a model whose "
            f"Modelfile has them: {'; '.join(missing)}"
        )
