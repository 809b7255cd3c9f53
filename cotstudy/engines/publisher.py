"""Reads from a publisher's files whether a model can think, and how it should be sampled."""

import re
from collections.abc import Mapping
from typing import Any

from cotstudy.thinking import tag_spans

# Chat templates take these variables to switch thinking on, or to say how much of it to do.
THINKING_VARIABLE = re.compile(r"\b(?:enable_thinking|reasoning_effort|thinking_budget)\b")


def template_has_thinking(chat_template: str) -> bool:
    """Tell whether a chat template's source has a switch for thinking, or a tag such as <think>."""
    return bool(THINKING_VARIABLE.search(chat_template) or tag_spans(chat_template))


def sampling_in(generation_config: Mapping[str, Any]) -> dict[str, float]:
    """Return the `temperature`, `top_k` and `top_p` of a generation_config.json, or {} if greedy.

    A file that gives a temperature but omits `do_sample` is sampled, as vLLM does. A key that is
    missing has no effect: the temperature is then 1, and no filter applies.
    """
    temperature = generation_config.get("temperature")
    is_sampled = generation_config.get("do_sample", temperature is not None)
    if not is_sampled or temperature == 0:
        return {}
    return {
        "temperature": temperature or 1.0,
        "top_k": max(0, generation_config.get("top_k") or 0),  # Some files write -1 for "off".
        "top_p": generation_config.get("top_p") or 1.0,
    }
