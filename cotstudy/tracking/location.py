"""Where MLflow's store is: `mlruns/`, kept usable through kills and moves, or the user's URI."""

import atexit
import os
import shutil
import sqlite3
import stat
import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from filelock import FileLock

from cotstudy.errors import StudyError
from cotstudy.store import FOLDER

DATABASE = FOLDER / "mlflow.db"


def remote_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def tracking_uri() -> str:
    if remote := remote_uri():
        return remote
    database = FOLDER.resolve() / DATABASE.name
    return _uri(_readable_copy(database, database.stat().st_mtime) if is_read_only() else database)


def artifact_root() -> str:
    return (FOLDER.resolve() / "artifacts").as_uri()


def has_store() -> bool:
    return bool(remote_uri()) or DATABASE.exists()


def is_read_only() -> bool:
    is_local = not remote_uri() and DATABASE.exists()
    return is_local and not all(os.access(path, os.W_OK) for path in (FOLDER, DATABASE))


def open_client() -> Any:
    from mlflow import MlflowClient

    if remote_uri() or is_read_only():
        return MlflowClient(tracking_uri())
    FOLDER.mkdir(exist_ok=True)
    with FileLock(FOLDER / "schema.lock"):  # MLflow creates its schema without one
        if not DATABASE.exists():
            _create_database()
        _follow_move(DATABASE)
        return MlflowClient(tracking_uri())


def _uri(database: Path) -> str:
    return f"sqlite:///{quote(database.as_posix(), safe='/:')}"


def _create_database() -> None:
    """Build it aside and move it in: a kill between MLflow's migrations would leave it unusable."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    with tempfile.TemporaryDirectory(dir=FOLDER) as folder:
        draft = Path(folder).resolve() / DATABASE.name
        SqlAlchemyStore(_uri(draft), artifact_root()).engine.dispose()  # Windows moves no open file
        draft.rename(DATABASE)


@cache
def _readable_copy(database: Path, _changed: float) -> Path:
    """A read-only store may have moved too, and only a copy can be told where to."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    copy = shutil.copyfile(database, Path(folder, database.name))
    _follow_move(copy)
    copy.chmod(stat.S_IRUSR)  # so that an edit fails, instead of being lost with the copy
    return copy


def _follow_move(path: Path) -> None:
    """MLflow stores artifact locations as absolute paths. Point ours at where the folder now is."""
    here = artifact_root()
    with closing(sqlite3.connect(path, timeout=60)) as database, database:
        for experiment_id, location in _locations(database):
            if location != here:
                database.execute(
                    "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?",
                    (here, experiment_id),
                )
                database.execute(
                    "UPDATE runs SET artifact_uri = ? || '/' || run_uuid || '/artifacts' "
                    "WHERE experiment_id = ?",
                    (here, experiment_id),
                )


def _locations(database: sqlite3.Connection) -> list[tuple[int, str]]:
    try:
        return database.execute(
            "SELECT experiment_id, artifact_location FROM experiments "
            "WHERE artifact_location LIKE 'file:%/artifacts'"
        ).fetchall()
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname not in ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR"):
            raise
        raise StudyError(
            f"{DATABASE} is damaged ({error}). Move it away, and `cotstudy run` logs an "
            "experiment's runs again from stored text."
        ) from error
