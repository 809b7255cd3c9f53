"""Where MLflow's store is: `mlruns/`, kept usable through kills and moves, or the user's URI."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

from filelock import FileLock

from cotstudy.store import FOLDER

DATABASE = FOLDER / "mlflow.db"


def remote_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def tracking_uri() -> str:
    return remote_uri() or f"sqlite:///{FOLDER.resolve() / DATABASE.name}"


def artifact_root() -> str:
    return (FOLDER.resolve() / "artifacts").as_uri()


def has_store() -> bool:
    return bool(remote_uri()) or DATABASE.exists()


def open_client() -> Any:
    from mlflow import MlflowClient

    FOLDER.mkdir(exist_ok=True)
    with FileLock(FOLDER / "schema.lock"):  # MLflow creates its schema without one
        if not remote_uri():
            _create_database(MlflowClient)
            _follow_move()
        return MlflowClient(tracking_uri())


def _create_database(client_kind: Any) -> None:
    """Build it aside and move it in: a kill between MLflow's migrations would leave it unusable."""
    if not DATABASE.exists():
        with tempfile.TemporaryDirectory(dir=FOLDER) as folder:
            draft = Path(folder).resolve() / "mlflow.db"
            client_kind(f"sqlite:///{draft}").search_experiments()
            draft.rename(DATABASE)


def _follow_move() -> None:
    """MLflow stores artifact locations as absolute paths. Point ours at where the folder now is."""
    here = artifact_root()
    with closing(sqlite3.connect(DATABASE, timeout=60)) as database, database:
        moved = database.execute(
            "SELECT experiment_id FROM experiments "
            "WHERE artifact_location LIKE 'file:%/artifacts' AND artifact_location != ?",
            (here,),
        ).fetchall()
        for (experiment_id,) in moved:
            database.execute(
                "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?",
                (here, experiment_id),
            )
            database.execute(
                "UPDATE runs SET artifact_uri = ? || '/' || run_uuid || '/artifacts' "
                "WHERE experiment_id = ?",
                (here, experiment_id),
            )
