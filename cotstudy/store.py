"""Every generation ever made, by key. The text is the only expensive thing, so it is kept apart."""

import json
import sqlite3
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path

from cotstudy.digest import digest
from cotstudy.errors import StudyError
from cotstudy.records import Generation, Request

FOLDER = Path("mlruns")
DATABASE = FOLDER / "generations.db"
SCHEMA_VERSION = 1
KEY_VERSION = 1  # part of every key: raising it would orphan every generation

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


class Store:
    """Each write is its own transaction, so a kill or a full disk costs that write alone."""

    def __init__(self) -> None:
        with self._explained():
            FOLDER.mkdir(exist_ok=True)
            self._db = sqlite3.connect(DATABASE, timeout=60, isolation_level=None)
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            if version > SCHEMA_VERSION:
                raise StudyError(f"{DATABASE} was written by a newer cotstudy. Upgrade to read it.")
            if version < SCHEMA_VERSION:
                self._db.executescript(SCHEMA)

    def get(self, key: str) -> Generation | None:
        value = self._read("generations", key)
        return None if value is None else Generation(**json.loads(value))

    def put(self, key: str, generation: Generation) -> None:
        self._write(
            "generations",
            key,
            json.dumps({k: v for k, v in vars(generation).items() if v is not None}),
        )

    def keep_import(self, key: str, record: str) -> None:
        self._write("imports", key, record)

    def imports(self) -> list[str]:
        with self._explained():
            return [value for (value,) in self._db.execute("SELECT value FROM imports")]

    @property
    def id(self) -> str:
        """Tells this store's runs from other people's on a shared MLflow server."""
        if (value := self._read("about", "id")) is None:
            self._write("about", "id", value := uuid.uuid4().hex)
        return value

    def close(self) -> None:
        self._db.close()

    def _read(self, table: str, key: str) -> str | None:
        with self._explained():
            row = self._db.execute(f"SELECT value FROM {table} WHERE key = ?", (key,)).fetchone()
        return row[0] if row else None

    def _write(self, table: str, key: str, value: str) -> None:
        with self._explained():
            self._db.execute(f"INSERT OR REPLACE INTO {table} VALUES (?, ?)", (key, value))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise StudyError(
                f"Cannot use {DATABASE}: {error}. If the disk is full, free some space and repeat "
                "the command: all that was stored is kept."
            ) from error
