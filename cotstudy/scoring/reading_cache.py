"""Keeps each run's readings as a file in the store.

A *reading* is the summary of one parsed reply. A file that is lost or damaged is only a cache miss.
"""

import hashlib
import json
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path

from pydantic import TypeAdapter

from cotstudy.kinds import KINDS
from cotstudy.places import atomic_write, store_folder
from cotstudy.plugins import plugins_digest
from cotstudy.reader import SCORER_VERSION
from cotstudy.records import Record
from cotstudy.scoring.measures import MEASURES
from cotstudy.scoring.reading import Reading

# These are by problem, and then by sample. A problem that is to be read again has None.
Readings = list[list[Reading] | None]
READINGS = TypeAdapter(Readings)


def readings_folder() -> Path:
    return store_folder() / "readings"


def has_plugin_kind(record: Record) -> bool:
    """Tell whether any problem's kind of answer comes from a plug-in, even a missing one."""
    kinds = [KINDS.get(name) for name in {problem.kind for problem in record.problems}]
    return not all(type(kind).__module__.startswith("cotstudy.") for kind in kinds)


def reader_version(record: Record) -> list[object]:
    """Return the versions of the code that reads a record's texts, for the caches to check."""
    return [SCORER_VERSION, plugins_digest() if has_plugin_kind(record) else ""]


class ReadingCache:
    """The file of one run's readings."""

    def __init__(self, record: Record) -> None:
        """Name the cache file by the record's hash, and note the version that it must have.

        The record holds a run's problems and replies. Its hash leaves out later additions, such as
        the judges' answers, since those do not change how a reply is parsed.
        """
        self._problem_count = len(record.problems)
        name = hashlib.sha256(_without_later_additions(record).to_json().encode()).hexdigest()
        self._path = readings_folder() / f"{name[:40]}.json"
        our_measures = sorted(name for name, measure in MEASURES.items() if measure.is_built_in)
        layout = [field.name for field in fields(Reading)]
        # The version is in the file and not in its name, so new readings overwrite outdated ones.
        self._version = [*reader_version(record), *our_measures, *layout]

    def load(self) -> Readings:
        """Return each problem's cached readings, which are the summaries of its parsed replies.

        A problem gets None if its replies must be parsed again.
        """
        with suppress(OSError, ValueError, TypeError):
            version, readings = json.loads(self._path.read_bytes())
            if version == self._version and len(readings) == self._problem_count:
                return READINGS.validate_python(readings)
        return [None] * self._problem_count

    def save(self, readings: list[list[Reading]]) -> None:
        """Store a run's readings, if there is a store and it can be written.

        A problem that could not be graded, as after a timeout, is stored as None, since grading may
        succeed another time.
        """
        if not store_folder().exists():
            return
        # A reading lacks "accuracy" if it could not be graded.
        rows = [
            [vars(reading) for reading in samples]
            if all("accuracy" in reading.values for reading in samples)
            else None
            for samples in readings
        ]
        # The store may be read-only or full.
        with suppress(OSError), atomic_write(self._path) as temporary_path:
            temporary_path.write_text(json.dumps([self._version, rows]))


def _without_later_additions(record: Record) -> Record:
    """Return a run's record without what is added after generation, for use as a cache key.

    That is the judges' answers, and the values that came in an export (`measured`). Neither changes
    how a reply is parsed.
    """
    if not (record.judges or record.measured):
        return record
    replies = [[replace(reply, judged=None) for reply in samples] for samples in record.replies]
    return replace(record, replies=replies, judges={}, measured={})
