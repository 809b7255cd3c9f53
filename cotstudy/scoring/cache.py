"""A record's readings, as a file in the store. One that is lost or unreadable is only a miss."""

import hashlib
import json
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from pathlib import Path

from pydantic import TypeAdapter

from cotstudy import store
from cotstudy.chains.analysis import SCORER_VERSION
from cotstudy.records import Record
from cotstudy.scoring.measures import MEASURES
from cotstudy.scoring.reading import Reading


def cached(record: Record, read: Callable[[], list[Reading]]) -> list[Reading]:
    name = hashlib.sha256(record.to_json().encode()).hexdigest()[:40]
    path = store.FOLDER / "readings" / f"{name}.json"
    # In the file and not in its name, so that a new scorer's readings take the old ones' place.
    scorer = [SCORER_VERSION, *MEASURES, *(field.name for field in fields(Reading))]
    with suppress(OSError, ValueError, TypeError):
        read_by, readings = json.loads(path.read_bytes())
        if read_by == scorer and len(readings) == len(record.problems):
            return TypeAdapter(list[Reading]).validate_python(readings)
    readings = read()
    with suppress(OSError):  # there is no store here, or it is read-only or full
        _write(path, json.dumps([scorer, list(map(vars, readings))]))
    return readings


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(exist_ok=True)
    draft = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        draft.write_text(text)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
