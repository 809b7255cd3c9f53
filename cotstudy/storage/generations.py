"""A cache of this store's own generations, by key. An entry that is lost or damaged is a miss.

A key is a digest of a request and its *source*, which identifies the model: its weights, its
precision and whatever else on the model's side determines the text.
"""

import json
import sqlite3
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import fields, replace
from pathlib import Path

from pydantic import TypeAdapter

from cotstudy.digest import digest
from cotstudy.engines.base import Unfinished
from cotstudy.errors import StudyError
from cotstudy.places import store_folder
from cotstudy.records import Generation, Request

SCHEMA_VERSION = 2
KEY_VERSION = 1  # part of every key: raising it would orphan every generation
KEY_LENGTH = 40
GENERATION = TypeAdapter(Generation)
UNFINISHED = TypeAdapter(Unfinished)

# `ended` leads from a request, whatever its token limit, to a generation that ended by itself.
# `renewed` lists what a `--fresh` had generated when `--max-cost` stopped it.
SCHEMA = """
CREATE TABLE IF NOT EXISTS generations (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS ended (any_limit TEXT PRIMARY KEY, key TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS unfinished (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS renewed (experiment TEXT NOT NULL, key TEXT NOT NULL);
"""
# This finds the generations that may answer a request, with the exact match first.
CANDIDATES = """
SELECT key, CAST(value AS BLOB) FROM generations
WHERE key IN (:exact, :any_limit, (SELECT key FROM ended WHERE any_limit = :any_limit))
ORDER BY key != :exact
"""

Source = Mapping[str, str]


def cache_path() -> Path:
    return store_folder() / "generations.db"


def generation_key(source: Source, request: Request) -> str:
    """Return the cache key of what a model, identified by `source`, generates for a request.

    A field at its default is left out, so that adding a field to `Request` changes no key.
    """
    settings = {
        field.name: getattr(request, field.name)
        for field in fields(request)
        if getattr(request, field.name) != field.default
    }
    return digest([KEY_VERSION, dict(source), settings], KEY_LENGTH)


class GenerationCache:
    """The SQLite database of every text that this store's models have generated.

    Each write is its own transaction, so a kill or a full disk costs that write alone.
    """

    def __init__(self) -> None:
        """Open the store's cache, creating it if need be. Refuse one from a newer cotstudy."""
        self._path = cache_path()
        # These keys count as misses, and the next `put` deletes their generations.
        self._forgotten_keys: set[str] = set()
        self._written_keys: list[str] = []  # by this command
        with self._errors_explained():
            self._path.parent.mkdir(exist_ok=True)
            self._db = sqlite3.connect(self._path, timeout=60)
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > SCHEMA_VERSION:
                raise StudyError(f"{self._path} is from a newer cotstudy. Upgrade to read it.")
            if not version:  # It is new. An older cache keeps its number until it is migrated.
                self._db.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")
            self._db.executescript(SCHEMA)

    def get(self, source: Source, request: Request) -> Generation | None:
        """Return the model's cached generation for a request, or None.

        A generation that ended by itself also answers the same request under any token limit that
        it fits: one of 90 tokens, made under a limit of 200, is reused under a limit of 100.
        """
        keys = _lookup_keys(source, request)
        for key, generation_json in self._candidates(keys):
            with suppress(ValueError):  # A damaged entry is a miss.
                generation = GENERATION.validate_python(json.loads(generation_json))
                is_exact_match = key == keys["exact"]
                ended_by_itself = generation.stop_reason != "length"
                token_count = generation.tokens or len(generation.token_ends)
                if is_exact_match or (ended_by_itself and token_count <= request.max_new_tokens):
                    return generation
        return None

    def put(self, source: Source, request: Request, generation: Generation) -> None:
        """Store a finished generation, and delete those that `forget` has turned into misses.

        Both happen in one transaction.
        """
        # "exact" is the request's cache key, and "any_limit" is its key without a token limit.
        keys = _lookup_keys(source, request)
        set_fields = {name: value for name, value in vars(generation).items() if value is not None}
        generation_json = json.dumps(set_fields, default=vars)  # It may hold a dataclass.
        forgotten_rows = [(key,) for key in self._forgotten_keys]
        with self._errors_explained(), self._db:
            self._db.executemany("DELETE FROM generations WHERE key = ?", forgotten_rows)
            self._db.execute(
                "REPLACE INTO generations VALUES (?, ?)", (keys["exact"], generation_json)
            )
            # A generation that ended by itself is also indexed for use under other token limits.
            if generation.stop_reason != "length":
                self._db.execute("REPLACE INTO ended VALUES (:any_limit, :exact)", keys)
            self._db.execute("DELETE FROM unfinished WHERE key = :exact", keys)
        self._forgotten_keys.clear()
        self._written_keys.append(keys["exact"])

    def get_unfinished(self, source: Source, request: Request) -> Unfinished | None:
        """Return what an interrupted command had generated for a request.

        Return None if there is nothing, or if its entry is damaged.
        """
        query = "SELECT CAST(value AS BLOB) FROM unfinished WHERE key = ?"
        with self._errors_explained(), suppress(ValueError):
            rows = self._db.execute(query, [generation_key(source, request)]).fetchall()
            if rows:
                (unfinished_json,) = rows[0]
                return UNFINISHED.validate_json(unfinished_json)
        return None

    def put_unfinished(self, source: Source, request: Request, so_far: Unfinished) -> None:
        """Store what has been generated so far for a request, so that it can be resumed."""
        row = generation_key(source, request), json.dumps(vars(so_far))
        with self._errors_explained(), self._db:
            self._db.execute("REPLACE INTO unfinished VALUES (?, ?)", row)

    def forget(self, source: Source, request: Request, spared: Container[str] = ()) -> None:
        """Turn a request's cached generations into misses, so that the request is sent again.

        Those whose keys are in `spared` are kept. Nothing is deleted until the next `put`, so a
        command that is stopped before it stores a new generation loses nothing.
        """
        candidates = self._candidates(_lookup_keys(source, request))
        self._forgotten_keys.update(key for key, _ in candidates if key not in spared)

    def record_regenerated_keys(self, experiment: str) -> None:
        """Save the keys of the generations that this command stored, for a later `--fresh`.

        `--fresh` ignores the cache and generates everything again. If `--max-cost` stops it
        part-way, the next `--fresh` reads these keys, and does not pay for those generations twice.
        """
        rows = [(experiment, key) for key in self._written_keys]
        with self._errors_explained(), self._db:
            self._db.executemany("INSERT INTO renewed VALUES (?, ?)", rows)

    def regenerated_keys(self, experiment: str) -> set[str]:
        """Return the keys of what a `--fresh` had generated again when `--max-cost` stopped it."""
        with self._errors_explained():
            rows = self._db.execute("SELECT key FROM renewed WHERE experiment = ?", [experiment])
            return {key for (key,) in rows}

    def clear_regenerated_keys(self, experiment: str) -> None:
        """Erase the saved keys, so that the experiment's next `--fresh` starts all over."""
        with self._errors_explained(), self._db:
            self._db.execute("DELETE FROM renewed WHERE experiment = ?", [experiment])

    def close(self) -> None:
        self._db.close()

    def _candidates(self, keys: Mapping[str, str]) -> list[tuple[str, bytes]]:
        """Return the key and JSON of each cached generation that may answer a request.

        `keys` has the request's own cache key as "exact", and its key without a token limit as
        "any_limit". The exact match comes first. Any that `forget` has turned into a miss is left
        out.
        """
        with self._errors_explained():
            rows = self._db.execute(CANDIDATES, keys).fetchall()
        return [(key, value) for key, value in rows if key not in self._forgotten_keys]

    @contextmanager
    def _errors_explained(self) -> Iterator[None]:
        """Turn an error of SQLite or of the disk into a StudyError that says what to do."""
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if getattr(error, "sqlite_errorname", "") in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
                raise StudyError(
                    f"{self._path} is damaged ({error}). Move it away: finished runs do not "
                    "need it, and `cotstudy run` starts a new one."
                ) from error
            raise StudyError(
                f"Cannot use {self._path}: {error}. If the disk is full, free some space and "
                "repeat the command: all that was stored is kept."
            ) from error


def _lookup_keys(source: Source, request: Request) -> dict[str, str]:
    """Return a request's "exact" cache key, and as "any_limit" its key without a token limit."""
    # Put both fields about the limit back to their defaults, which a key leaves out.
    any_limit = replace(request, max_new_tokens=Request.max_new_tokens, flexible_limit=False)
    return {
        "exact": generation_key(source, request),
        "any_limit": generation_key(source, any_limit),
    }
