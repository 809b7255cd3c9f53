"""Parses a cell that holds a conversation, in the formats of the APIs and of published data."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cotstudy.inputs.layout import json_text
from cotstudy.table_row import InputRow, parse_nested_cell
from cotstudy.tool_calls import ToolCall, as_text

ROLES_BY_NAME = {
    **dict.fromkeys(["system", "developer"], "system"),
    **dict.fromkeys(["user", "human", "customer"], "user"),
    **dict.fromkeys(["assistant", "ai", "gpt", "model", "bot", "agent"], "assistant"),
    **dict.fromkeys(["tool", "function"], "tool"),
}
ROLE_KEYS = ("role", "from")  # The second is ShareGPT's.
CONTENT_KEYS = ("content", "value", "text", "parts")  # The last is Gemini's.
THINKING_PARTS = ("thinking", "redacted_thinking", "reasoning")
# A conversation as text, whether or not it is valid, has a key such as "role": near its start.
WRITTEN_CONVERSATION = re.compile(r"""\s*\[\s*\{.*?["'](role|from)["']\s*:""", re.I | re.DOTALL)
SPEAKER_LABEL = re.compile(rf"^({'|'.join(ROLES_BY_NAME)}):", re.I | re.MULTILINE)  # "Agent:"


@dataclass(frozen=True)
class Turn:
    """One message of a conversation."""

    role: str  # system, user, assistant or tool
    text: str  # with any tool calls, and without any thinking
    calls: str = ""  # its tool calls alone, as JSON
    media_type: str = ""  # the type of its first image, audio or the like, such as "image_url"


def is_conversation(cell: Any) -> bool:
    """Tell whether a cell is meant as a list of turns, as a real list or as the text of one."""
    match cell:
        case [dict() as first_turn, *_]:
            return any(str(key).lower() in ROLE_KEYS for key in first_turn)
        case str():
            return WRITTEN_CONVERSATION.match(cell) is not None
    return False


def is_transcript(cell: Any) -> bool:
    """Tell whether a cell is a chat in plain text, with lines like "User: Hi" and "Agent: Yes?"."""
    if not isinstance(cell, str):
        return False
    roles = {ROLES_BY_NAME.get(name.lower()) for name in SPEAKER_LABEL.findall(cell)}
    return {"user", "assistant"} <= roles


def read_turns(row: InputRow, column: str) -> list[Turn]:
    """Return the turns in a row's column, or raise `BadRow`. A blank or absent cell has none."""
    cell = parse_nested_cell(next(iter(row.find(column)), None))
    if not isinstance(cell, list | dict) and not row.as_text(column, cell).strip():
        return []
    if not isinstance(cell, list) or not all(isinstance(message, dict) for message in cell):
        raise row.skippable_error(
            f'{column} must be a list of turns, such as [{{"role": "user", "content": "Hi"}}].'
        )
    return [_read_turn(row, column, message) for message in cell]


def _read_turn(row: InputRow, column: str, message: dict[str, Any]) -> Turn:
    """Read one message, whose content is a text or a list of parts."""
    # Parquet gives each message every key that any has, so a null counts as absent.
    fields = {str(key).lower(): value for key, value in message.items() if value is not None}
    role_name = next((str(fields[key]) for key in ROLE_KEYS if key in fields), "")
    role = ROLES_BY_NAME.get(role_name.strip().lower())
    if role is None:
        raise row.skippable_error(
            f"a turn in {column} has the role '{role_name[:40]}'. Use system, user or assistant."
        )
    content = next((fields[key] for key in CONTENT_KEYS if key in fields), "")
    parts = content if isinstance(content, list) else [content]
    part_types = [part.get("type") for part in parts if isinstance(part, dict)]

    texts = [row.as_text(column, text) for text in _texts_in(parts)]
    calls = _tool_calls(fields.get("tool_calls"), parts)
    calls_text = as_text(calls) if calls else ""
    text = "\n".join(filter(None, [*texts, calls_text]))
    media_type = _first_media_type(parts)
    if not text and not media_type and not any(key in fields for key in CONTENT_KEYS):
        raise row.skippable_error(f"a turn in {column} has no content.")
    # Anthropic's API returns a tool's result in a user's turn.
    return Turn("tool" if "tool_result" in part_types else role, text, calls_text, media_type)


def _texts_in(content: Any) -> Iterator[Any]:
    """Yield each text in a message's content, including those of a tool's result."""
    match content:
        case list():
            for part in content:
                yield from _texts_in(part)
        case {"type": "tool_result", "content": result}:
            yield from _texts_in(result)
        case {"text": str(text)}:
            if content.get("type") not in THINKING_PARTS:
                yield text
        case dict():
            pass  # It is thinking, a tool call or media.
        case _:
            yield content


def _tool_calls(listed_calls: Any, parts: list[Any]) -> list[ToolCall]:
    """Return a message's calls: OpenAI lists them under a key, and Anthropic among its parts."""
    calls = []
    for entry in [*(listed_calls if isinstance(listed_calls, list) else []), *parts]:
        match entry:
            case (
                {"function": {"name": str(name), "arguments": arguments}}
                | {"type": "tool_use", "name": str(name), "input": arguments}
                | {"name": str(name), "arguments": arguments}
            ):
                calls.append(ToolCall(name, json_text(arguments)))
    return calls


def _first_media_type(parts: list[Any]) -> str:
    """Return the type of a message's first media part, such as "image", or "" if it has none.

    Any part other than text, thinking, a tool call or a tool's result counts as media.
    """
    for part in parts:
        if isinstance(part, dict) and not isinstance(part.get("text"), str):
            # A part without a type, such as Gemini's {"inline_data": ...}, goes by its first key.
            part_type = part.get("type") or next(iter(part), "")
            if part_type not in ("tool_use", "tool_result", *THINKING_PARTS):
                return str(part_type)[:40]
    return ""
