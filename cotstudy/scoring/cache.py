"""A record's readings, as a file in the store. One that is lost or unreadable is only a miss."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields

from pydantic import TypeAdapter

from cotstudy.chains.analysis import SCORER_VERSION
from cotstudy.places import replacing, store_folder
from cotstudy.records import Record
from cotstudy.scoring.measures import MEASURES
from cotstudy.scoring.reading import Reading


def cached(record: Record, read: Callable[[], list[Reading]]) -> list[Reading]:
    name = hashlib.sha256(record.to_json().encode()).hexdigest()[:40]
    path = store_folder() / "readings" / f"{name}.json"
    # In the file and not in its name, so that a new scorer's readings take the old ones' place.
    scorer = [SCORER_VERSION, *MEASURES, *(field.name for field in fields(Reading))]
    with suppress(OSError, ValueError, TypeError):
        read_by, readings = json.loads(path.read_bytes())
        if read_by == scorer and len(readings) == len(record.problems):
            return TypeAdapter(list[Reading]).validate_python(readings)
    readings = read()
    if store_folder().exists():
        with suppress(OSError), replacing(path) as draft:  # it may be read-only or full
            draft.write_text(json.dumps([scorer, list(map(vars, readings))]))
    return readings
