"""Every generation ever made, by key. The text is the only expensive thing, so it is kept apart."""

import json
import logging
import sqlite3
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from cotstudy.digest import digest
from cotstudy.errors import StudyError
from cotstudy.records import Generation, Request

log = logging.getLogger(__name__)

FOLDER = Path("mlruns")
DATABASE = FOLDER / "generations.db"
SCHEMA_VERSION = 1
KEY_VERSION = 1  # part of every key: raising it would orphan every generation
STALE = "stale "  # in `about`, before the key of a generation that --fresh has yet to replace
GENERATION = TypeAdapter(Generation)

SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS generations (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS imports (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS about (key TEXT PRIMARY KEY, value TEXT NOT NULL);
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""


def generation_key(source: Mapping[str, str], request: Request) -> str:
    """`source` is what determines the text on the model's side: weights, precision, engine."""
    settings = {
        field.name: getattr(request, field.name)
        for field in fields(request)
        if getattr(request, field.name) != field.default
    }
    return digest([KEY_VERSION, dict(source), settings], 40)


def warn_of_outer_store() -> None:
    """For a folder without stored text, which may be a subfolder that the user did not mean."""
    for folder in Path.cwd().parents:
        if any((folder / FOLDER / name).exists() for name in (DATABASE.name, ".gitkeep")):
            log.warning(
                f"Each folder has its own store, and {FOLDER.resolve()} is empty. "
                f"To use the one in {folder}, run cotstudy from there."
            )
            return


class Store:
    """Each write is its own transaction, so a kill or a full disk costs that write alone."""

    def __init__(self) -> None:
        self._outdated: set[str] = set()
        self._damaged: set[str] = set()
        with self._explained():
            FOLDER.mkdir(exist_ok=True)
            self._db = sqlite3.connect(DATABASE, timeout=60)
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            if version > SCHEMA_VERSION:
                raise StudyError(f"{DATABASE} was written by a newer cotstudy. Upgrade to read it.")
            if version < SCHEMA_VERSION:
                self._db.executescript(SCHEMA)
        any_key = "SELECT key FROM generations UNION ALL SELECT key FROM imports LIMIT 1"
        if not self._select(any_key):
            warn_of_outer_store()

    def get(self, key: str) -> Generation | None:
        if key in self._outdated or self._read("about", STALE + key):
            return None
        return self._parsed(key, self._read("generations", key))

    def put(self, key: str, generation: Generation) -> None:
        with self._explained(), self._db:
            self._write("about", {STALE + each: "true" for each in self._outdated})
            self._write("generations", {key: _as_json(generation)})
            self._db.execute("DELETE FROM about WHERE key = ?", (STALE + key,))
        self._outdated.clear()

    def add_missing(self, generations: Mapping[str, Generation]) -> int:
        """Replaces none that can be read. Returns how many were added."""
        missing = {
            key: _as_json(generation)
            for key, generation in generations.items()
            if not self._parsed(key, self._read("generations", key))
        }
        with self._explained(), self._db:
            self._write("generations", missing)
        return len(missing)

    def outdate(self, keys: Iterable[str]) -> None:
        """They count as absent until replaced: for later commands too, once any is replaced."""
        self._outdated.update(keys)

    def generations(self) -> Iterator[tuple[str, Generation]]:
        with self._explained():
            for key, value in self._db.execute("SELECT key, CAST(value AS BLOB) FROM generations"):
                if generation := self._parsed(key, value):
                    yield key, generation

    def keep_import(self, key: str, record: str) -> None:
        with self._explained(), self._db:
            self._write("imports", {key: record})

    def imports(self) -> list[str]:
        """Oldest first."""
        rows = self._select("SELECT key, CAST(value AS BLOB) FROM imports ORDER BY rowid")
        whole = []
        for key, value in rows:
            try:
                json.loads(value)
                whole.append(value.decode())
            except ValueError:
                self._warn_of_damage(key, "import", "Import its file again.")
        return whole

    @property
    def id(self) -> str:
        """Tells this store's runs from other people's on a shared MLflow server."""
        if value := self._read("about", "id"):
            return value.decode(errors="replace")
        with self._explained(), self._db:
            self._write("about", {"id": uuid.uuid4().hex})
        return self.id

    def close(self) -> None:
        self._db.close()

    def _parsed(self, key: str, value: bytes | None) -> Generation | None:
        try:
            return None if value is None else GENERATION.validate_python(json.loads(value))
        except ValueError:
            self._warn_of_damage(key, "generation", "`cotstudy run` replaces it.")
            return None

    def _warn_of_damage(self, key: str, kind: str, advice: str) -> None:
        if key not in self._damaged:
            self._damaged.add(key)
            log.warning(f"The {kind} {key[:12]} in {DATABASE} is damaged. {advice}")

    def _read(self, table: str, key: str) -> bytes | None:
        """As bytes, since a damaged value may not be text."""
        rows = self._select(f"SELECT CAST(value AS BLOB) FROM {table} WHERE key = ?", key)
        return rows[0][0] if rows else None

    def _select(self, query: str, *values: str) -> list[Any]:
        with self._explained():
            return self._db.execute(query, values).fetchall()

    def _write(self, table: str, values: Mapping[str, str]) -> None:
        self._db.executemany(f"INSERT OR REPLACE INTO {table} VALUES (?, ?)", values.items())

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if getattr(error, "sqlite_errorname", "") in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
                raise StudyError(
                    f"{DATABASE} is damaged ({error}). Move it away, and `cotstudy run` recovers "
                    "the generations of an experiment's finished runs."
                ) from error
            raise StudyError(
                f"Cannot use {DATABASE}: {error}. If the disk is full, free some space and repeat "
                "the command: all that was stored is kept."
            ) from error


def _as_json(generation: Generation) -> str:
    return json.dumps({key: value for key, value in vars(generation).items() if value is not None})
