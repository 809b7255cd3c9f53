"""Reads and writes runs through MLflow's client."""

import json
import logging
import os
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from cotstudy.errors import StudyError, first_line
from cotstudy.tracking.location import artifact_root, open_client, tracking_uri
from cotstudy.tracking.run import TAG_PREFIX, Run

SETTINGS = {
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",  # the default waits minutes for a server that is down
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_LOGGING_LEVEL": "CRITICAL",  # it logs tracebacks of the errors that we explain
}
DESCRIPTION = "mlflow.note.content"
VIEW = "cotstudy"  # a saved view of the run table, which by default shows no metric
COLUMNS = ("accuracy", "chance/shuffled", "measure/loop", "time/total_seconds", "progress")
EXPERIMENT_TAGS = {
    # Without its kind, the UI opens an experiment on an empty tracing page.
    "mlflow.experimentKind": "custom_model_development",
    f"mlflow.sharedViewState.{VIEW}": json.dumps(
        {"selectedColumns": ["attributes.`Dataset`", *(f"metrics.`{name}`" for name in COLUMNS)]}
    ),
}


class Tracker:
    def __init__(self) -> None:
        for name, value in SETTINGS.items():
            os.environ.setdefault(name, value)
        import mlflow

        logging.getLogger("alembic").setLevel(logging.ERROR)
        self._entities = mlflow.entities
        self._client = _Client()

    def runs(self, experiment: str | None = None, *, deleted: bool = False) -> list[Run]:
        """Oldest first. Without a name, those of every experiment."""
        if experiment is None:
            found = list(self._client.search_experiments())
        else:
            found = [self._client.get_experiment_by_name(experiment)]
        ids = [each.experiment_id for each in found if each]
        view = self._entities.ViewType.ALL if deleted else self._entities.ViewType.ACTIVE_ONLY
        runs, token = list[Run](), None
        while ids:
            page = self._client.search_runs(ids, run_view_type=view, page_token=token)
            runs += filter(None, map(Run.of, page))
            if not (token := page.token):
                break
        return sorted(runs, key=lambda run: run.started)

    def experiment_names(self) -> dict[str, str]:
        return {each.experiment_id: each.name for each in self._client.search_experiments()}

    def open_experiment(self, name: str, description: str) -> str:
        found = self._client.get_experiment_by_name(name)
        if found is None:
            location = artifact_root() if tracking_uri().startswith("sqlite:") else None
            experiment_id = self._client.create_experiment(name, location)
        else:
            experiment_id = found.experiment_id
        if found and found.lifecycle_stage == "deleted":
            self._client.restore_experiment(experiment_id)  # which revives every run
            for run in self.runs(name):
                if run.superseded:
                    self._client.delete_run(run.id)
        for key, value in (EXPERIMENT_TAGS | {DESCRIPTION: description}).items():
            if value and (found.tags if found else {}).get(key) != value:
                self._client.set_experiment_tag(experiment_id, key, value)
        return experiment_id

    @contextmanager
    def new_run(
        self, experiment_id: str, name: str, description: str, tags: Mapping[str, str]
    ) -> Iterator[str]:
        """A run that is marked finished only if the block completes."""
        all_tags = {TAG_PREFIX + key: value for key, value in tags.items()} | {
            DESCRIPTION: description
        }
        run_id = self._client.create_run(experiment_id, None, all_tags, name[:250]).info.run_id
        try:
            yield run_id
        except BaseException as error:
            with suppress(StudyError):  # the next run tidies up
                self.end(run_id, "KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED")
            raise
        self.end(run_id, "FINISHED")

    def end(self, run_id: str, status: str) -> None:
        self._client.set_terminated(run_id, status)

    def supersede(self, run_id: str) -> None:
        """Move a run to MLflow's deleted runs, where it can still be read."""
        self._client.set_tag(run_id, f"{TAG_PREFIX}superseded", "true")
        self._client.delete_run(run_id)

    def log_params(self, run_id: str, params: Mapping[str, object]) -> None:
        batch = [self._entities.Param(k, str(v)) for k, v in params.items() if v is not None]
        self._client.log_batch(run_id, params=batch)

    def log_metrics(self, run_id: str, metrics: Mapping[str, float], step: int = 0) -> None:
        now = int(time.time() * 1000)
        batch = [self._entities.Metric(k, float(v), now, step) for k, v in metrics.items()]
        self._client.log_batch(run_id, metrics=batch)

    def log_datasets(self, run_id: str, digests: Mapping[str, str]) -> None:
        sets = [self._entities.Dataset(*each, "code", '{"tags": {}}') for each in digests.items()]
        self._client.log_inputs(run_id, list(map(self._entities.DatasetInput, sets)))

    def log_text(self, run_id: str, name: str, text: str) -> None:
        self._client.log_text(run_id, text, name)

    def log_table(self, run_id: str, name: str, rows: list[dict[str, Any]]) -> None:
        """As `log_table` would, but pandas overflows on a model's thirty-digit answer."""
        table = {"columns": list(rows[0]), "data": [list(row.values()) for row in rows]}
        self.log_text(run_id, name, json.dumps(table))
        listed = json.dumps([{"path": name, "type": "table"}])
        self._client.set_tag(run_id, "mlflow.loggedArtifacts", listed)

    def log_files(self, run_id: str, files: Mapping[str, bytes]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            for name, content in files.items():
                Path(folder, name).parent.mkdir(exist_ok=True)
                Path(folder, name).write_bytes(content)
            self._client.log_artifacts(run_id, folder)

    def read_text(self, run_id: str, name: str) -> str:
        with tempfile.TemporaryDirectory() as folder:
            path = self._client.download_artifacts(run_id, name, folder)
            return Path(path).read_text(encoding="utf-8")


class _Client:
    """MLflow's client, with its database's, disk's and network's errors explained."""

    def __init__(self) -> None:
        self._client = _explained()(open_client)()

    def __getattr__(self, name: str) -> Any:
        return _explained()(getattr(self._client, name))


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise StudyError(
            f"MLflow at {tracking_uri().rpartition('@')[2]} failed: {first_line(error)}\n"
            "Every finished generation is kept. Fix the cause, then repeat the command."
        ) from error
