"""MLflow's client: quiet, paged, and with its errors explained."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cotstudy.errors import StudyError, first_line
from cotstudy.tracking.location import open_client, tracking_uri

SETTINGS = {
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",  # the default waits minutes for a server that is down
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_LOGGING_LEVEL": "CRITICAL",  # it logs tracebacks of the errors that we explain
}


class TrackingError(StudyError):
    """MLflow refused a call, or could not be reached."""


class Client:
    def __init__(self) -> None:
        for name, value in SETTINGS.items():
            os.environ.setdefault(name, value)
        import mlflow

        # MLflow reads the level on its first import, which may have come earlier.
        logging.getLogger("mlflow").setLevel(os.environ["MLFLOW_LOGGING_LEVEL"].upper())
        logging.getLogger("alembic").setLevel(logging.ERROR)
        self.entities = mlflow.entities
        self._client = _explained()(open_client)()

    def __getattr__(self, name: str) -> Any:
        return _explained()(getattr(self._client, name))

    def all_experiments(self, *, deleted: bool = False, where: str = "") -> list[Any]:
        view = self._view(deleted)
        return list(_pages(self.search_experiments, view_type=view, filter_string=where))

    def all_runs(self, experiment_ids: list[str], *, deleted: bool = False) -> list[Any]:
        if not experiment_ids:
            return []
        view = self._view(deleted)
        return list(_pages(self.search_runs, experiment_ids=experiment_ids, run_view_type=view))

    def _view(self, deleted: bool) -> int:
        return self.entities.ViewType.ALL if deleted else self.entities.ViewType.ACTIVE_ONLY


def _pages(search: Any, **query: object) -> Iterator[Any]:
    yield from (page := search(**query))
    while page.token:
        yield from (page := search(**query, page_token=page.token))


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise TrackingError(
            f"MLflow at {tracking_uri().rpartition('@')[2]} failed: {first_line(error)}\n"
            "Every finished generation is kept. Fix the cause, then repeat the command."
        ) from error
