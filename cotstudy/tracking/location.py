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
from cotstudy.places import replacing, store_folder


def database() -> Path:
    return store_folder() / "mlflow.db"


def artifacts() -> Path:
    return store_folder().resolve() / "artifacts"


def remote_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def tracking_uri() -> str:
    if remote := remote_uri():
        return remote
    path = database().resolve()
    return _uri(_readable_copy(path, path.stat().st_mtime) if is_read_only() else path)


def has_store() -> bool:
    return bool(remote_uri()) or database().exists() or artifacts().exists()


def is_read_only() -> bool:
    is_local = not remote_uri() and database().exists()
    return is_local and not all(os.access(path, os.W_OK) for path in (store_folder(), database()))


def loss_marker() -> Path:
    """It is there from when a lost database is made anew until its runs are logged again."""
    return store_folder() / "mlflow.lost"


def open_client() -> Any:
    from mlflow import MlflowClient
    from mlflow.tracking._tracking_service.utils import _artifact_repos_cache

    # MLflow remembers a run's folder by its id alone, and a copy of a store has the same ids.
    _artifact_repos_cache.clear()
    if remote_uri() or is_read_only():
        return MlflowClient(tracking_uri())
    # A connection that is kept would go on using a database that was since replaced.
    os.environ.setdefault("MLFLOW_SQLALCHEMYSTORE_POOLCLASS", "NullPool")
    store_folder().mkdir(exist_ok=True)
    with FileLock(store_folder() / "schema.lock"):  # MLflow creates its schema without one
        if not database().exists():
            _create_database()
        _follow_move(database())
        return MlflowClient(tracking_uri())


def _uri(path: Path) -> str:
    return f"sqlite:///{quote(path.as_posix(), safe='/:')}"


def _create_database() -> None:
    """Aside, since a kill between MLflow's migrations would leave it unusable."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    if artifacts().exists():
        loss_marker().touch()
    with replacing(database().resolve()) as draft:
        SqlAlchemyStore(_uri(draft), artifacts().as_uri()).engine.dispose()  # Windows needs that


@cache
def _readable_copy(path: Path, _changed: float) -> Path:
    """A read-only store may have moved too, and only a copy can be told where to."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    copy = shutil.copyfile(path, Path(folder, path.name))
    _follow_move(copy)
    copy.chmod(stat.S_IRUSR)  # so that an edit fails, instead of being lost with the copy
    return copy


def _follow_move(path: Path) -> None:
    """MLflow stores artifact locations as absolute paths. Point ours at where the folder now is."""
    here = artifacts().as_uri()
    with closing(sqlite3.connect(path, timeout=60)) as connection, connection:
        for experiment_id, location in _locations(connection):
            if location != here:
                connection.execute(
                    "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?",
                    (here, experiment_id),
                )
                connection.execute(
                    "UPDATE runs SET artifact_uri = ? || '/' || run_uuid || '/artifacts' "
                    "WHERE experiment_id = ?",
                    (here, experiment_id),
                )


def _locations(connection: sqlite3.Connection) -> list[tuple[int, str]]:
    try:
        return connection.execute(
            "SELECT experiment_id, artifact_location FROM experiments "
            "WHERE artifact_location LIKE 'file:%/artifacts'"
        ).fetchall()
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname not in ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR"):
            raise
        raise StudyError(
            f"{database()} is damaged ({error}). Move it away, and the next command logs every "
            "run again from its file."
        ) from error
