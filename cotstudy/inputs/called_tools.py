"""Finds the tool calls in an imported message, in the formats of the APIs and of Inspect."""

from typing import Any

from cotstudy.inputs.layout import json_text
from cotstudy.inputs.message_parts import visible_text
from cotstudy.table_row import InputRow, parse_nested_cell
from cotstudy.tool_calls import ToolCall

CALL_FIELDS = ("tool_calls", "function_call")  # The second is the older form in OpenAI's API.


def final_tool_calls(content: Any, fields: InputRow) -> list[ToolCall]:
    """Return the tool calls with which a message ends, or [] if it ends in words.

    `content` is a text or the message's parts, and `fields` has the message's other fields. If text
    comes after a call, that call was only an agent's intermediate step, and is left out.
    """
    entries: list[Any] = []
    for part in content if isinstance(content, list) else []:
        if visible_text(part).strip():
            entries.clear()
        entries.append(part)
    listed_calls = parse_nested_cell(fields.cells.get("tool_calls"))
    if isinstance(listed_calls, list):
        entries += listed_calls
    entries.append(parse_nested_cell(fields.cells.get("function_call")))
    return [call for call in map(_as_tool_call, entries) if call]


def _as_tool_call(entry: Any) -> ToolCall | None:
    """Convert one API's form of a tool call to ours, or return None if the entry is no call."""
    match entry:
        case {"type": "mcp_call" | "server_tool_use"}:  # The server ran this tool itself.
            return None
        case {"function": dict(function)}:  # OpenAI's chat API, and Ollama's
            return _as_tool_call(function)
        case (
            {"function": str(name), "arguments": arguments}  # Inspect
            | {"name": str(name), "arguments": arguments}  # OpenAI's Responses API
            | {"type": "tool_use", "name": str(name), "input": arguments}  # Anthropic's API
        ):
            # A file's numbers are held as text, and `json_text` writes them as numbers again.
            return ToolCall(name, json_text(arguments))
    return None
