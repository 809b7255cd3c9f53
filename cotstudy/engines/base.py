"""The interface of every engine, and of the backend that starts it."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from cotstudy.records import Generation, Request


@dataclass(frozen=True)
class Failure:
    reason: str


Outcome = tuple[Request, Generation | Failure]


class Engine(Protocol):
    def generate(self, requests: Sequence[Request]) -> Iterator[Outcome]:
        """Yield one outcome for each request, in any order."""
        ...


class Backend(Protocol):
    """A model wherever it runs. The layers above know nothing of devices, servers or clusters."""

    @property
    def source(self) -> dict[str, str]:
        """All that determines the text, on the model's side. Part of every generation's key."""

    @property
    def context(self) -> int | None: ...

    def count_tokens(self, prompt: str) -> int | None: ...

    def apply_chat_template(self, messages: list[dict[str, str]]) -> str: ...

    def prepare(self, requests: Sequence[Request]) -> int:
        """Refuse a model that cannot answer these here. Returns the bytes that it will download."""

    def params(self) -> dict[str, object]:
        """What a run logs of the model."""

    def start(self) -> AbstractContextManager[Engine]: ...
