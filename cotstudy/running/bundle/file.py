"""The exported file: gzipped lines of JSON, a header and then one line a run. It holds no path."""

import gzip
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Annotated, Self

from pydantic import BaseModel, Field, field_validator, model_validator

from cotstudy import limits
from cotstudy.errors import StudyError
from cotstudy.experiment.received import Received
from cotstudy.files.text import check_file
from cotstudy.prompts.styles import STYLES
from cotstudy.records import Generation
from cotstudy.scoring.attempt import score
from cotstudy.scoring.measures import MEASURES
from cotstudy.scoring.metrics import run_metrics
from cotstudy.tracking.damage import MATCHING_TAGS, UNREADABLE, parse_record
from cotstudy.tracking.run import Run

VERSION = 1
MARK = "cotstudy-export.jsonl"  # gzip keeps it near the start, where a cut file still has it
MARK_OFFSET = 10
MOST_RUNS = 10 * limits.RUNS
LINE_BYTES = limits.FILE_BYTES
UNPACKED_BYTES = 10 * limits.FILE_BYTES
TEXTS = ("experiment.yaml", "prompt_prefix.txt")
TAGS = ("kind", "identity", "predictions", *MATCHING_TAGS)
PARAM_NAME = r"^[A-Za-z0-9_]{1,100}(/[A-Za-z0-9_]{1,100})?$"
FRACTION = re.compile(r"-?\d+(/\d+)?")

Key = Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]
ParamName = Annotated[str, Field(pattern=PARAM_NAME)]


class DamagedBundle(StudyError):
    pass


class Header(BaseModel):
    version: int
    name: Annotated[str, Field(pattern=r"\S", max_length=255)]
    experiment: Received | None  # imported runs need none
    runs: Annotated[int, Field(ge=1, le=MOST_RUNS)]

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (own := self.experiment) and not (
            own.control in own.conditions
            and all(own.specs.get(c.name) and c.style in STYLES for c in own.conditions.values())
            and own.measure in MEASURES
            and 0 < own.margin < 1
        ):
            raise ValueError("the experiment contradicts itself")
        return self


class SentRun(BaseModel, allow_inf_nan=False):
    started: Annotated[int, Field(ge=1)]
    tags: dict[str, Annotated[str, Field(max_length=8000)]]
    params: Annotated[dict[ParamName, Annotated[str, Field(max_length=6000)]], Field(max_length=90)]
    elapsed_seconds: float | None
    texts: dict[str, str]
    replies: str
    generations: dict[Key, Generation]

    @field_validator("replies")
    @classmethod
    def _is_a_record(cls, text: str) -> str:
        fields = json.loads(text)
        numbers = [p.get("gold") for p in fields["problems"] if p.get("kind", "number") == "number"]
        numbers += [r.get("edit", {}).get("implied") for each in fields["replies"] for r in each]
        if not all(FRACTION.fullmatch(number) for number in numbers if number is not None):
            raise ValueError("an exponent could take for ever to expand")
        parse_record(text)
        return text

    @model_validator(mode="after")
    def _is_ours(self) -> Self:
        needed = {"generated": MATCHING_TAGS, "imported": ()}[self.tags["kind"]]
        if not (
            {"identity", *needed} <= self.tags.keys() <= set(TAGS)
            and {"model", "condition"} <= self.params.keys()
            and not {"replacing", "superseded"} & self.params.keys()  # a Run would obey them
            and all(self.tags.values())
            and self.texts.keys() <= set(TEXTS)
        ):
            raise ValueError("this is not one of our runs")
        about = {"id": "", "experiment_id": "", "status": "", "started": 0, "metrics": {}}
        Run.model_validate(self.params | self.tags | about | {"params": {}})
        return self


def is_bundle(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(MARK_OFFSET + len(MARK))[MARK_OFFSET:] == MARK.encode()


def write_bundle(file: IO[bytes], header: Header, runs: Iterable[SentRun]) -> None:
    with gzip.GzipFile(MARK, "wb", fileobj=file, mtime=0) as packed:
        packed.write(header.model_dump_json(exclude_unset=True).encode() + b"\n")
        for run in runs:
            size = packed.write(run.model_dump_json().encode() + b"\n")
            if size > LINE_BYTES or packed.tell() > UNPACKED_BYTES:
                raise _too_large(header.name)
    if file.tell() > limits.FILE_BYTES:
        raise _too_large(header.name)


def _header(path: Path) -> Header:
    with _explained(path):
        fields = json.loads(next(_lines(path)))
        if fields["version"] > VERSION:
            raise StudyError(f"{path} was exported by a newer cotstudy. Upgrade to import it.")
        return Header.model_validate(fields)


def check_bundle(path: Path) -> Header:
    """Reads it all, so that a bad file changes nothing."""
    with _explained(path):
        for run in read_runs(path):
            run_metrics(score(parse_record(run.replies)))
    return _header(path)


def read_runs(path: Path) -> Iterator[SentRun]:
    """One at a time. Some damage shows only after the last."""
    count, lines = _header(path).runs, _lines(path)
    with _explained(path):
        next(lines)
        for _, line in zip(range(count), lines, strict=True):
            yield SentRun.model_validate_json(line)


def _lines(path: Path) -> Iterator[bytes]:
    check_file(path, limits.FILE_BYTES)
    with gzip.open(path) as packed:
        while line := packed.readline(LINE_BYTES + 1):
            if len(line) > LINE_BYTES or packed.tell() > UNPACKED_BYTES:
                raise _too_large(str(path))
            yield line


def _too_large(name: str) -> StudyError:
    return StudyError(
        f"{name} is over the limits of an export: {limits.FILE_BYTES // 2**20} MiB packed, "
        f"{UNPACKED_BYTES // 2**20} MiB unpacked, and {LINE_BYTES // 2**20} MiB for one run."
    )


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    broken = (EOFError, StopIteration, gzip.BadGzipFile, zlib.error, RecursionError, AttributeError)
    try:
        yield
    except (*broken, *UNREADABLE) as error:
        raise DamagedBundle(
            f"{path} is damaged: it is cut short or altered. Export or copy it again."
        ) from error
