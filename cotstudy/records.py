"""What is stored: requests and their generations, and each run's problems and replies."""

import json
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal

from pydantic import TypeAdapter

from cotstudy.digest import digest
from cotstudy.errors import StudyError

RECORD_VERSION = 1

StopReason = Literal["stop", "eos", "length", "pause"]


@dataclass(frozen=True)
class Request:
    """Stored keys omit fields at their default: add fields freely, but never change a default."""

    prompt: str
    max_new_tokens: int = 160
    stop: tuple[str, ...] = ()
    pause: str | None = None  # like a stop string, but the caller means to continue
    temperature: float = 0.0
    top_k: int = 0
    seed: int = 0
    sample: int = 0


@dataclass(frozen=True)
class Generation:
    text: str  # without the stop string
    stop_reason: StopReason
    token_ends: list[int]  # where in the text each token ends; the stopping token counts
    token_seconds: list[float]
    prompt_seconds: float
    hardware: str


@dataclass(frozen=True)
class Problem:
    question: str
    gold: Fraction | None = None
    steps: tuple[str, ...] = ()  # the expressions that solve it, such as "9 - 5", where known
    problem_set: str = ""

    @property
    def id(self) -> str:
        return digest(self.question)


@dataclass(frozen=True)
class Segment:
    """Tokens and times are absent where they are unknown, as in an import."""

    text: str
    generated: bool = False
    stop_reason: StopReason | None = None
    token_ends: list[int] | None = None
    token_seconds: list[float] | None = None
    prompt_seconds: float | None = None
    hardware: str | None = None

    @classmethod
    def of(cls, generation: Generation) -> "Segment":
        return cls(generated=True, **vars(generation))


@dataclass(frozen=True)
class Edit:
    original: str  # the reply before its chain was edited
    implied: Fraction | None = None  # the answer of a model that goes along with the edit


@dataclass(frozen=True)
class Reply:
    """Text that the model generated, with whatever a method put in between."""

    segments: list[Segment] = field(default_factory=list)
    edit: Edit | None = None

    @property
    def text(self) -> str:
        return "".join(segment.text for segment in self.segments)


@dataclass(frozen=True)
class Record:
    """All that a run must keep to be scored again: its `replies.json`."""

    exemplars: tuple[str, ...]  # as the prompt showed them
    problems: list[Problem]
    replies: list[list[Reply]]  # for each problem, one a sample
    version: int = RECORD_VERSION

    def to_json(self) -> str:
        return TypeAdapter(Record).dump_json(self, exclude_none=True).decode()

    @staticmethod
    def from_json(text: str) -> "Record":
        fields = json.loads(text)
        if fields["version"] > RECORD_VERSION:
            raise StudyError("This run was logged by a newer cotstudy. Upgrade to read it.")
        return TypeAdapter(Record).validate_python(fields)
