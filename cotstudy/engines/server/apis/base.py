"""What an API must provide: its names for a request's settings, and a way to stream a reply."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, ClassVar

from cotstudy.engines.server.remote import Remote
from cotstudy.records import Request

Fields = dict[str, Any]  # all or part of a request's JSON body
# One piece of a streamed reply, in the form of OpenAI's chat API. The other APIs translate their
# events to that form, so that one reader serves them all.
Chunk = dict[str, Any]


class Api(ABC):
    """One API as its publisher defines it. A `Provider` adds what a particular server needs."""

    name: ClassVar[str]  # as a model's `api` gives it

    def __init__(self, remote: Remote) -> None:
        self.remote = remote

    @abstractmethod
    def basic_fields(self, request: Request) -> Fields:
        """Return the fields that every request has, such as its token limit."""

    def sampling_fields(self, request: Request) -> Fields:
        """Return the fields that say how tokens are chosen."""
        return {"temperature": request.temperature, "top_p": request.top_p, "top_k": request.top_k}

    @abstractmethod
    def thinking_fields(self, thinking: bool | str) -> Fields:
        """Return the fields that switch thinking on or off, or set an effort such as "low"."""

    def translate_user_fields(self, fields: Fields) -> Fields:
        """Return a condition's `request` fields in this API's form."""
        return fields

    def describe_model(self) -> Fields:
        """Fetch the server's description of the model, in an API that has one, or return {}."""
        return {}

    def adapt_to(self, complaint: str) -> bool:
        """Stop asking for an extra that a server's `complaint` rejects. Tell whether it did so."""
        return False

    @abstractmethod
    def stream(self, body: Fields) -> AbstractContextManager[Iterator[Chunk]]:
        """Post a request once, and give its reply's chunks for the duration of a `with` block.

        The body has its text under `messages` or `prompt`, as in OpenAI's chat and completions
        APIs. A failure to connect, or an error that the server reports, is raised as an
        `openai.APIError`, whichever client is used. A malformed chunk may raise other errors.
        """


def effort_for(thinking: bool | str) -> str:
    """Return the reasoning effort to send to an API that has no on/off switch for thinking.

    `thinking` is True for on, False for off, or already an effort such as "low".
    """
    if isinstance(thinking, str):
        return thinking
    return "medium" if thinking else "none"


def delta_chunk(**delta: Any) -> Chunk:
    """Return a chunk that adds to a reply, such as `delta_chunk(content="Hello")`."""
    return {"choices": [{"delta": delta}]}


def tool_call_chunk(index: int, name: str = "", arguments: str = "") -> Chunk:
    """Return a chunk that begins the tool call numbered `index`, or adds JSON text to it."""
    function = {"name": name, "arguments": arguments}
    return delta_chunk(tool_calls=[{"index": index, "function": function}])


def final_chunk(finish_reason: str, usage: Fields) -> Chunk:
    """Return the chunk that ends a reply, with the server's count of its tokens."""
    return {"choices": [{"delta": {}, "finish_reason": finish_reason}], "usage": usage}


def function_of(tool: Any) -> Fields | None:
    """Return the `function` of a tool or a tool choice in the chat API's form, or else None.

    That form is `{"type": "function", "function": {"name": ...}}`.
    """
    function = tool.get("function") if isinstance(tool, dict) else None
    return function if isinstance(function, dict) else None
