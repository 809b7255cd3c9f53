"""Where MLflow's store is: `mlruns/`, kept usable through kills and moves, or the user's URI."""

import atexit
import os
import shutil
import sqlite3
import stat
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from filelock import FileLock

from cotstudy.errors import StudyError
from cotstudy.places import atomic_write, store_folder
from cotstudy.storage.tracking.deletions import record_deletions

SQLITE = "sqlite:///"


def database_path() -> Path:
    """Return the path of the study's own MLflow database."""
    return store_folder() / "mlflow.db"


def artifacts_folder() -> Path:
    """Return the folder of the runs' files, `artifacts/`, which lies beside the SQLite database.

    That is normally the study's own database. If the user has pointed MLflow at a SQLite file that
    several studies share, the folder lies beside the shared file.
    """
    shared_database = _sqlite_path(remote_uri() or "")
    return (shared_database or database_path()).parent.resolve() / "artifacts"


def configured_uri() -> str | None:
    """Return the tracking URI that the user has set in the environment, if any."""
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def remote_uri() -> str | None:
    """Return the user's tracking URI, unless it names this store's own database."""
    uri = configured_uri()
    path = _sqlite_path(uri or "")
    is_own_database = path is not None and path.resolve() == database_path().resolve()
    return None if is_own_database else uri


def _sqlite_path(uri: str) -> Path | None:
    """Return the file that a `sqlite:///` URI names, or None for any other URI."""
    if not uri.startswith(SQLITE):
        return None
    path, _, _options = uri.removeprefix(SQLITE).partition("?")
    return Path(unquote(path))


def tracking_uri() -> str:
    """Return the URI to give MLflow: the user's, or else that of the study's own database."""
    if remote := remote_uri():
        return remote
    path = database_path().resolve()
    if is_local_database_read_only():
        path = _readable_copy(path, path.stat().st_mtime)
    return _sqlite_uri(path)


def has_store() -> bool:
    """Tell whether there is anywhere that runs could be read from, locally or on a server."""
    return bool(remote_uri()) or database_path().exists() or artifacts_folder().exists()


def is_local_database_read_only() -> bool:
    """Tell whether the study uses its own SQLite database, and cannot write to it or its folder."""
    is_local = not remote_uri() and database_path().exists()
    return is_local and not all(
        os.access(path, os.W_OK) for path in (store_folder(), database_path())
    )


def is_store_writable() -> bool:
    """Tell whether files can be added to `mlruns/`, wherever MLflow is."""
    return os.access(store_folder(), os.W_OK) and not is_local_database_read_only()


def rebuild_marker() -> Path:
    """Return the file that exists while a lost database is being rebuilt."""
    return store_folder() / "mlflow.lost"


def open_client() -> Any:
    """Return an `MlflowClient`. A writable local database is first made ready for it.

    The database is created if it is missing, and its paths are corrected if the study has moved.
    Its deleted runs are noted in a file beside it, so that they stay deleted if it is rebuilt.
    """
    from mlflow import MlflowClient
    from mlflow.tracking._tracking_service.utils import _artifact_repos_cache

    # MLflow remembers a run's folder by its id alone, and a copy of a store has the same ids.
    _artifact_repos_cache.clear()
    if remote_uri() or is_local_database_read_only():
        return MlflowClient(tracking_uri())
    # Turn off pooling, since a pooled connection would go on using a file that was replaced.
    os.environ.setdefault("MLFLOW_SQLALCHEMYSTORE_POOLCLASS", "NullPool")
    store_folder().mkdir(exist_ok=True)
    with FileLock(store_folder() / "schema.lock"):  # MLflow's own set-up takes no lock.
        if not database_path().exists():
            _create_database()
        with _damage_explained():
            _correct_artifact_paths(database_path())
            if not rebuild_marker().exists():  # A pending rebuild needs the old `deleted.json`.
                record_deletions(database_path())
        return MlflowClient(tracking_uri())


def _sqlite_uri(path: Path) -> str:
    return SQLITE + quote(path.as_posix(), safe="/:")


def _create_database() -> None:
    """Create an empty database. If runs' folders exist, leave the file that asks for a rebuild.

    The database is made elsewhere and then moved, as a kill between MLflow's migrations would ruin
    it.
    """
    if artifacts_folder().exists():
        rebuild_marker().touch()
    with atomic_write(database_path().resolve()) as temporary_path:
        _write_schema(temporary_path)


def _write_schema(path: Path) -> None:
    """Have MLflow create its tables in a new SQLite file."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    store = SqlAlchemyStore(_sqlite_uri(path), artifacts_folder().as_uri())
    store.engine.dispose()  # Windows cannot move a file that is open.


@cache
def _readable_copy(path: Path, _modified_time: float) -> Path:
    """Return a temporary copy of a read-only database, with its artifact locations corrected.

    The store may have moved, and the original cannot be corrected. `_modified_time` is only part
    of the cache's key, so that a database that has changed is copied again.
    """
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    copy = shutil.copyfile(path, Path(folder, path.name))
    with _damage_explained():
        _correct_artifact_paths(copy)
    copy.chmod(stat.S_IRUSR)  # so that an edit fails, instead of being lost with the copy
    return copy


def _correct_artifact_paths(path: Path) -> None:
    """Point a database's artifact locations at where the store's folder now is.

    MLflow stores them as absolute paths, which break when a study is moved or copied.
    """
    current_location = artifacts_folder().as_uri()
    with closing(sqlite3.connect(path, timeout=60)) as connection, connection:
        for experiment_id, location in _artifact_locations(connection):
            if location != current_location:
                connection.execute(
                    "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?",
                    (current_location, experiment_id),
                )
                connection.execute(
                    "UPDATE runs SET artifact_uri = ? || '/' || run_uuid || '/artifacts' "
                    "WHERE experiment_id = ?",
                    (current_location, experiment_id),
                )


def _artifact_locations(connection: sqlite3.Connection) -> list[tuple[int, str]]:
    """Return the id and artifact location of each experiment that uses a local `artifacts/`."""
    return connection.execute(
        "SELECT experiment_id, artifact_location FROM experiments "
        "WHERE artifact_location LIKE 'file:%/artifacts'"
    ).fetchall()


@contextmanager
def _damage_explained() -> Iterator[None]:
    """Turn SQLite's errors about a damaged database into a StudyError that says what to do."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname not in ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR"):
            raise
        raise StudyError(
            f"{database_path()} is damaged ({error}). Move it away, and the next command logs "
            "every run again from its file."
        ) from error
