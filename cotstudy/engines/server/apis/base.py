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

    def adapt_to(self, complaint: str) -> bool:
        """Stop asking for an extra that a server's `complaint` rejects. Tell whether it did so."""
        return False

    @abstractmethod
    def stream(self, body: Fields) -> AbstractContextManager[Iterator[Chunk]]:
        """Post a request once, and give its reply's chunks for the duration of a `with` block.

        The body has its text under `messages` or `prompt`, as in OpenAI's chat and completions
        APIs. A failure is raised as an `openai.APIError`, whichever client is used.
        """


def effort_for(thinking: bool | str) -> str:
    """Return the effort that stands for a thinking setting, in an API that has no plain switch."""
    if isinstance(thinking, str):
        return thinking
    return "medium" if thinking else "none"
