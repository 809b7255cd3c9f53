"""Collects the tool calls of a streamed reply, and makes them the reply's final part."""

from dataclasses import dataclass, replace
from typing import Any

from cotstudy.records import Generation
from cotstudy.thinking import find_thinking
from cotstudy.tool_calls import ToolCall, as_text


@dataclass
class PartialCall:
    """A tool call so far."""

    index: int | None  # the number by which the server's chunks refer to it
    id: str | None
    name: str
    arguments: str = ""  # JSON text


class StreamedCalls:
    """The tool calls of one reply, which arrive in fragments."""

    def __init__(self) -> None:
        self._calls: list[PartialCall] = []

    def add(self, fragment: dict[str, Any]) -> str:
        """Take in one entry of a chunk's `tool_calls`, and return the text that it brought."""
        function = fragment.get("function") or {}
        name = function.get("name") or ""
        arguments = function.get("arguments") or ""
        index = fragment.get("index")
        call = next((call for call in reversed(self._calls) if call.index == index), None)
        # Some servers give all their calls the same index, or none, but each has its own id.
        has_new_id = call is not None and fragment.get("id") not in (None, "", call.id)
        if name and (call is None or has_new_id):
            call = PartialCall(index, fragment.get("id"), name)
            self._calls.append(call)
        if call is None:  # This is input for a tool that the server runs itself, such as a search.
            return ""
        call.arguments += arguments
        return name + arguments

    def replace_answer_of(self, generation: Generation) -> Generation:
        """Return the generation with its answer replaced by the tool calls, written as JSON.

        The thinking is kept if it was closed. Other words, such as "Let me look that up", are
        dropped, though their tokens still count. Without a call, the generation is unchanged.
        """
        if not self._calls:
            return generation
        block = generation.thinking_block or find_thinking(generation.text)
        thinking = generation.text[: block.end] if block and block.is_closed else ""
        text = thinking + as_text([ToolCall(call.name, call.arguments) for call in self._calls])
        # The calls' text was written anew, so all of it is put down to the last token.
        earlier_ends = [min(end, len(thinking)) for end in generation.token_ends[:-1]]
        # This joins the halves of a character that came in two chunks, and replaces a lone half.
        valid_text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return replace(generation, text=valid_text, token_ends=[*earlier_ends, len(valid_text)])
