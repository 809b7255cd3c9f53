"""Writes a model's tool calls as the text of its reply, so that they can be read as JSON.

Servers and harnesses each have their own form for a call. All of them become this one.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import JsonValue


@dataclass(frozen=True)
class ToolCall:
    """A function that a model asked to call."""

    name: str
    arguments: JsonValue  # an object, or the JSON text of one, as OpenAI's APIs send it


def as_text(calls: Sequence[ToolCall]) -> str:
    """Return one call as `{"name": ..., "arguments": {...}}`, and several as a list of those."""
    objects = [{"name": call.name, "arguments": _parse_arguments(call)} for call in calls]
    return json.dumps(objects[0] if len(objects) == 1 else objects, ensure_ascii=False)


def _parse_arguments(call: ToolCall) -> JsonValue:
    """Return a call's arguments as an object, or as the model's text if that is not valid JSON."""
    if not isinstance(call.arguments, str):
        return call.arguments
    try:
        return json.loads(call.arguments or "{}")  # A call without arguments may have no text.
    except (ValueError, RecursionError):
        return call.arguments
