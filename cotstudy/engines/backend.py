"""A model wherever it runs. Above this, nothing knows of devices, servers or clusters."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from cotstudy.engines.base import Engine, Request


@dataclass(frozen=True)
class Options:
    """The flags that say where and how to compute."""

    engine: str = "fast"
    device: str | None = None
    dtype: str = "float32"  # of the arithmetic
    weights: str | None = None  # how they are stored, if the user chose
    memory: int | None = None
    ray: str | None = None
    trust_remote_code: bool = False


class Backend(Protocol):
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
