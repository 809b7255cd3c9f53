"""Calls a user's measures, once for each reply until their code changes.

A measure may run unit tests or pay a grader, so each value is stored as soon as it is known.
"""

import json
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import TracebackType
from typing import Any, Self

from cotstudy.digest import digest
from cotstudy.errors import StudyError
from cotstudy.places import store_folder
from cotstudy.plugins import plugin_function_digest
from cotstudy.scoring.attempt import Attempt
from cotstudy.scoring.measures import Measure, Tally
from cotstudy.scoring.reading_cache import readings_folder

SCHEMA = """
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS measured (key TEXT PRIMARY KEY, value TEXT NOT NULL);
"""


class PluginValues:
    """Calls some measures or tallies through a cache on disk, which is open inside a `with` block.

    One that raises an error is recorded in `errors`, and is not called again.
    """

    def __init__(self, measures: Mapping[str, Measure | Tally], reader_version: object) -> None:
        """Prepare to call these measures of the user's, and to cache their values.

        `reader_version` identifies our code that parses replies. A cached value is used only with
        the version that made it.
        """
        self.errors: dict[str, str] = {}  # by the measure's name
        self._measures = measures
        self._reader_version = reader_version
        # A function from a notebook has no digest, since any cell can change what it does.
        self._code_digests = {
            name: plugin_function_digest(measure.function) for name, measure in measures.items()
        }
        self._database: sqlite3.Connection | None = None

    def __enter__(self) -> Self:
        """Open the cache of values, if there are measures to compute and a store to keep it in."""
        if self._measures and store_folder().exists():
            with suppress(OSError, sqlite3.Error):  # Without the cache, each value is computed.
                readings_folder().mkdir(exist_ok=True)
                path = readings_folder() / "measures.db"
                self._database = sqlite3.connect(path, isolation_level=None)
                self._database.executescript(SCHEMA)
        return self

    def __exit__(
        self, error_type: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._database:
            self._database.close()

    def compute(self, attempts: Sequence[Attempt], content_ids: Sequence[str]) -> dict[str, Any]:
        """Return each measure's value by name, for one reply or for a reply and its control's.

        `content_ids` identifies the attempts in the cache. A measure that fails is left out: its
        error goes into `errors`, and it is not called again.
        """
        values = {}
        for name in self._measures:
            if name not in self.errors:
                try:
                    values[name] = self._value(name, attempts, content_ids)
                except StudyError as error:
                    self.errors[name] = str(error)
        return values

    def without_missing_or_failed(self, values: dict[str, Any]) -> dict[str, Any]:
        """Return a reply's values, without each None and each measure that failed on any reply."""
        return {
            name: value
            for name, value in values.items()
            if value is not None and name not in self.errors
        }

    def _value(self, name: str, attempts: Sequence[Attempt], content_ids: Sequence[str]) -> Any:
        """Return one measure's value from the cache, or else call the measure and cache it."""
        # Without a digest of its code, as in a notebook, a measure's values cannot be cached.
        database = self._database if self._code_digests[name] else None
        key = digest([self._reader_version, name, self._code_digests[name], content_ids], 32)
        if database:
            with suppress(sqlite3.Error, ValueError):
                query = "SELECT value FROM measured WHERE key = ?"
                if rows := database.execute(query, [key]).fetchall():
                    (stored_json,) = rows[0]
                    return json.loads(stored_json)
        value = self._measures[name].value(*attempts)
        if database:
            with suppress(sqlite3.Error):
                database.execute("REPLACE INTO measured VALUES (?, ?)", [key, json.dumps(value)])
        return value
