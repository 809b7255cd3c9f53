"""Keeps `deleted.json`, a list of the runs that are deleted in the local database.

MLflow notes a deletion only in the database. Without this list, rebuilding a lost database would
undo them all.
"""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from pydantic import TypeAdapter

from cotstudy.places import atomic_write

# By a deleted run's id: the id of its experiment if that is deleted too, and otherwise None.
Deletions = dict[str, int | None]
DELETIONS = TypeAdapter(Deletions)
DELETED_RUNS = """
SELECT run_uuid, CASE experiments.lifecycle_stage WHEN 'deleted' THEN experiment_id END
FROM runs JOIN experiments USING (experiment_id)
WHERE 'deleted' IN (runs.lifecycle_stage, experiments.lifecycle_stage)
"""


def record_deletions(database: Path) -> None:
    """Save the list of the database's deleted runs in `deleted.json`, if the list has changed."""
    with closing(sqlite3.connect(database, timeout=60)) as connection:
        deletions = dict(connection.execute(DELETED_RUNS).fetchall())
    if deletions != recorded_deletions(database):
        with atomic_write(_deletions_path(database)) as temporary_path:
            temporary_path.write_bytes(DELETIONS.dump_json(deletions))


def recorded_deletions(database: Path) -> Deletions:
    """Read from `deleted.json` which runs were in the deleted state at the last check.

    Each run's id maps to the id of its experiment if that is deleted too, and otherwise to None.
    The result is empty if the file is missing or damaged.
    """
    with suppress(FileNotFoundError, ValueError):
        return DELETIONS.validate_json(_deletions_path(database).read_bytes())
    return {}


def _deletions_path(database: Path) -> Path:
    return database.with_name("deleted.json")
