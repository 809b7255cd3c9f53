"""MLflow's experiments and runs, as far as we use them. Nothing here deletes either."""

import json
import logging
import os
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cotstudy.digest import digest
from cotstudy.errors import StudyError, first_line
from cotstudy.redaction import hide_login, without_login
from cotstudy.stats.percent import format_percent
from cotstudy.storage.tracking.location import artifacts_folder, open_client, tracking_uri
from cotstudy.storage.tracking.views import TAG_PREFIX, with_view_tags

DESCRIPTION = "mlflow.note.content"
NAME_TAG = f"{TAG_PREFIX}experiment"  # our name for it, which survives a rename in the UI
DESCRIPTION_DIGEST_TAG = f"{TAG_PREFIX}wrote"  # It tells our description from a user's edit of it.
TABLES_TAG = "mlflow.loggedArtifacts"  # The UI shows the tables that this lists.
LONGEST_RUN_NAME = 250
ENVIRONMENT_DEFAULTS = {
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",  # the default waits minutes for a server that is down
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_LOGGING_LEVEL": "CRITICAL",  # it logs tracebacks of the errors that we explain
}


class TrackingError(StudyError):
    """MLflow refused a call, or could not be reached."""


class RunDeleted(StudyError):
    """The user deleted a run, or its experiment, while it was being written."""


@dataclass(frozen=True)
class MlflowRun:
    """What MLflow shows of a run. Users can edit most of it."""

    id: str
    experiment_id: str
    name: str
    status: str
    is_deleted: bool
    started: int
    params: dict[str, str]
    metrics: dict[str, float]
    tags: dict[str, str]  # ours, without their prefix

    @classmethod
    def from_entity(cls, run: Any) -> "MlflowRun":
        """Copy what we use from an `mlflow.entities.Run`."""
        our_tags = {
            key.removeprefix(TAG_PREFIX): value
            for key, value in run.data.tags.items()
            if key.startswith(TAG_PREFIX)
        }
        return cls(
            id=run.info.run_id,
            experiment_id=run.info.experiment_id,
            name=run.info.run_name,
            status=run.info.status,
            is_deleted=run.info.lifecycle_stage == "deleted",
            started=run.info.start_time,
            params=run.data.params,
            metrics=run.data.metrics,
            tags=our_tags,
        )

    @property
    def kind(self) -> str | None:
        """One of "generated", "imported" and "comparison", or None for a user's own MLflow run."""
        return self.tags.get("kind")

    @property
    def is_from_cotstudy(self) -> bool:
        """Whether cotstudy logged it, as a run or a report. Users may log their own runs too."""
        return bool(self.kind)

    @property
    def is_finished_with_replies(self) -> bool:
        """Whether it is finished and has replies. A report or a user's own run has none."""
        return self.status == "FINISHED" and self.kind in ("generated", "imported")


class Tracker:
    """The calls that we make to MLflow. Any that fails raises a TrackingError.

    Experiments go by our names for them, which stay the same if a user renames one in the UI.
    """

    def __init__(self) -> None:
        """Connect to MLflow, with its logging silenced and its retries cut short by default."""
        for name, value in ENVIRONMENT_DEFAULTS.items():
            os.environ.setdefault(name, value)
        import mlflow

        # MLflow reads the level on its first import, which may have come earlier.
        logging.getLogger("mlflow").setLevel(os.environ["MLFLOW_LOGGING_LEVEL"].upper())
        logging.getLogger("alembic").setLevel(logging.ERROR)
        self._entities = mlflow.entities
        self._client = _Client()

    def experiment_names(self, include_deleted: bool = False) -> dict[str, str]:
        """Return each experiment's name by its id.

        The name is the one that cotstudy gave it, even if a user has since renamed it in the UI.
        """
        return {
            experiment.experiment_id: _our_name(experiment)
            for experiment in self._experiments(include_deleted)
        }

    def our_experiment_name(self, name: str) -> str:
        """Return the name that cotstudy gave an experiment, even if it was since renamed in the UI.

        `name` may be either of the two. An unknown name is returned as it is.
        """
        our_names_by_ui_name = {
            experiment.name: _our_name(experiment) for experiment in self._experiments()
        }
        if name in our_names_by_ui_name.values():
            return name
        return our_names_by_ui_name.get(name, name)

    def open_or_create_experiment(self, name: str, description: str, owner: str) -> str:
        """Find or create an experiment, add the tags that it lacks, and return its id.

        `owner` is the name of the calling store, since several stores may share one MLflow. The
        description is updated too, unless a user has edited it or another store wrote it.
        """
        experiment = self._find_experiment(name) or self._create_experiment(name)
        tags = with_view_tags(experiment.tags, experiment.creation_time or 0) | {NAME_TAG: name}

        old_description = experiment.tags.get(DESCRIPTION)
        # A store that writes the description also saves a digest of its own name and that text.
        digest_if_ours = digest([owner, old_description])
        we_wrote_it = experiment.tags.get(DESCRIPTION_DIGEST_TAG) == digest_if_ours
        if description and (we_wrote_it or old_description is None):
            tags[DESCRIPTION] = description
            tags[DESCRIPTION_DIGEST_TAG] = digest([owner, description])

        changed_tags = tags.items() - experiment.tags.items()
        for key, value in changed_tags:
            self._client.set_experiment_tag(experiment.experiment_id, key, value)
        return experiment.experiment_id

    def _find_experiment(self, name: str) -> Any:
        """Return MLflow's active experiment that we call `name`, or None."""
        for experiment in self._experiments():
            if _our_name(experiment) == name:
                return experiment
        return None

    def _create_experiment(self, name: str) -> Any:
        """Create an experiment that we call `name`, and return MLflow's object for it.

        If a renamed or deleted experiment has that name in the UI, this one shows as "name (2)".
        """
        taken_names = {experiment.name for experiment in self._experiments(include_deleted=True)}
        ui_name = name
        number = 1
        while ui_name in taken_names:
            number += 1
            ui_name = f"{name} ({number})"
        # A server chooses for itself where artifacts go.
        artifact_location = (
            artifacts_folder().as_uri() if tracking_uri().startswith("sqlite:") else None
        )
        experiment_id = self._client.create_experiment(ui_name, artifact_location, {NAME_TAG: name})
        return self._client.get_experiment(experiment_id)

    def _experiments(self, include_deleted: bool = False) -> list[Any]:
        """Return MLflow's objects for the experiments."""
        return self._client.all_pages(
            "search_experiments", view_type=self._view_type(include_deleted)
        )

    def _view_type(self, include_deleted: bool) -> int:
        """Return MLflow's code for whether a search covers what is deleted."""
        view_types = self._entities.ViewType
        return view_types.ALL if include_deleted else view_types.ACTIVE_ONLY

    def runs(
        self, experiment: str | None = None, *, include_deleted: bool = False, where: str = ""
    ) -> list[MlflowRun]:
        """Return the runs of one experiment, or of all, oldest first.

        `where` is a filter in MLflow's search syntax.
        """
        experiment_ids = [
            candidate.experiment_id
            for candidate in self._experiments(include_deleted)
            if experiment is None or _our_name(candidate) == experiment
        ]
        if not experiment_ids:
            return []
        entities = self._client.all_pages(
            "search_runs",
            experiment_ids=experiment_ids,
            run_view_type=self._view_type(include_deleted),
            filter_string=where,
        )
        runs = [MlflowRun.from_entity(entity) for entity in entities]
        return sorted(runs, key=lambda run: run.started)

    def run(self, run_id: str) -> MlflowRun:
        """Fetch a run as MLflow now has it."""
        return MlflowRun.from_entity(self._client.get_run(run_id))

    def create_run(
        self,
        experiment_id: str,
        name: str,
        description: str,
        tags: Mapping[str, str],
        started: int | None = None,
    ) -> str:
        """Create a run and return its id.

        `started` is in milliseconds since 1970, and is by default now.
        """
        mlflow_tags = {TAG_PREFIX + key: value for key, value in tags.items()}
        mlflow_tags[DESCRIPTION] = description
        run = self._client.create_run(experiment_id, started, mlflow_tags, name[:LONGEST_RUN_NAME])
        return run.info.run_id

    @contextmanager
    def running(self, run_id: str) -> Iterator[None]:
        """Show a run as RUNNING during the block, and then as FINISHED, KILLED or FAILED.

        KILLED is for Ctrl-C, and FAILED for any other error, which is raised again. If MLflow
        failed because the user deleted the run meanwhile, RunDeleted is raised in its place.
        """
        try:
            self.update(run_id, status="RUNNING")
            yield
            self._client.set_terminated(run_id, "FINISHED")
        except BaseException as error:
            # If MLflow fails here too, the first error says more, and the next writer tidies up.
            with suppress(TrackingError):
                if isinstance(error, TrackingError):
                    run = self.run(run_id)
                    if run.is_deleted:
                        message = f"{run.name} was deleted in MLflow while under way."
                        raise RunDeleted(message) from error
                status = "KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED"
                self._client.set_terminated(run_id, status)
            raise

    def update(self, run_id: str, status: str | None = None, name: str | None = None) -> None:
        """Change a run's status or its name. None leaves either as it is."""
        self._client.update_run(run_id, status, name)

    def set_duration(self, run: MlflowRun, seconds: float) -> None:
        """Set a finished run's end time to `seconds` after its start, but no later than now."""
        age_in_milliseconds = time.time() * 1000 - run.started
        milliseconds = max(0, min(1000 * seconds, age_in_milliseconds))
        self._client.set_terminated(run.id, "FINISHED", end_time=run.started + round(milliseconds))

    def set_tags(self, run: MlflowRun, tags: Mapping[str, str]) -> None:
        """Write those of our tags that differ from the run's. An empty value removes the tag."""
        for key, value in tags.items():
            if value and value != run.tags.get(key):
                self._client.set_tag(run.id, TAG_PREFIX + key, value)
            elif not value and key in run.tags:
                self._client.delete_tag(run.id, TAG_PREFIX + key)

    def log_params(self, run_id: str, params: Mapping[str, str]) -> None:
        """Log the params that the run does not have yet, since MLflow lets none change."""
        missing_names = params.keys() - self.run(run_id).params.keys()
        batch = [self._entities.Param(name, params[name]) for name in missing_names]
        self._client.log_batch(run_id, params=batch)

    def log_metrics(self, run_id: str, metrics: Mapping[str, float], step: int = 0) -> None:
        """Log metrics in one batch. They are rounded, because the UI shows every digit."""
        now_in_milliseconds = int(time.time() * 1000)
        batch = [
            self._entities.Metric(name, rounded_metric(value), now_in_milliseconds, step)
            for name, value in metrics.items()
        ]
        self._client.log_batch(run_id, metrics=batch)

    def log_datasets(self, run_id: str, digests: Mapping[str, str]) -> None:
        """Log the run's problem sets as MLflow data sets. `digests` has their hashes by name."""
        # MLflow requires a source. This is its JSON for one that says nothing.
        empty_source = '{"tags": {}}'
        datasets = [
            self._entities.Dataset(name, set_digest, source_type="code", source=empty_source)
            for name, set_digest in digests.items()
        ]
        inputs = [self._entities.DatasetInput(dataset) for dataset in datasets]
        self._client.log_inputs(run_id, inputs)

    def log_table(self, run_id: str, name: str, rows: list[dict[str, Any]]) -> None:
        """Log rows as an artifact that the UI shows as a table.

        MLflow's own `log_table` uses pandas, which overflows on a model's thirty-digit answer.
        """
        table = {"columns": list(rows[0]), "data": [list(row.values()) for row in rows]}
        self.log_files(run_id, {name: json.dumps(table).encode()})

        # The tag may list the user's tables too, so ours is added to it.
        mlflow_tags = self._client.get_run(run_id).data.tags
        table_entries = json.loads(mlflow_tags.get(TABLES_TAG, "[]"))
        entry = {"path": name, "type": "table"}
        if entry not in table_entries:
            self._client.set_tag(run_id, TABLES_TAG, json.dumps([*table_entries, entry]))

    def log_files(self, run_id: str, files: Mapping[str, bytes]) -> None:
        """Log artifacts, given their contents by name."""
        with tempfile.TemporaryDirectory() as folder:
            for name, content in files.items():
                path = Path(folder, name)
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(content)
            self._client.log_artifacts(run_id, folder)

    def read(self, run_id: str, name: str) -> bytes | None:
        """Return the content of a run's artifact, or None if it has none of that name."""
        with tempfile.TemporaryDirectory() as folder:
            try:
                return Path(self._client.download_artifacts(run_id, name, folder)).read_bytes()
            except TrackingError:
                # The error does not tell a missing artifact from a failed download.
                artifact_names = [file.path for file in self._client.list_artifacts(run_id)]
                if name in artifact_names:
                    raise
                return None


def rounded_metric(value: float) -> float:
    """Round a metric to four significant digits, so that 1/24 becomes 0.04167.

    A number of 1,000 or more is rounded to a whole number, so a count stays exact. A share keeps
    seven decimals if rounding would change its percentage in our messages, which read it back.
    For example, 0.94949 is 94.9%, but 0.9495 would be 95.0%.
    """
    if abs(value) >= 1000:
        return round(float(value), 0)
    rounded = float(f"{value:.4g}")
    is_share = 0 < value < 1
    if is_share and format_percent(rounded) != format_percent(value):
        return round(float(value), 7)
    return rounded


def _our_name(experiment: Any) -> str:
    """Return the name that we gave an MLflow experiment, or its UI name if we gave it none."""
    return experiment.tags.get(NAME_TAG, experiment.name)


class _Client:
    """A proxy for MLflow's client, whose every method raises a TrackingError if it fails."""

    def __init__(self) -> None:
        with _errors_explained():
            self._client = open_client()

    def __getattr__(self, name: str) -> Any:
        """Return the client's method of this name, wrapped so that its errors are explained."""
        explain_errors = _errors_explained()  # A context manager also serves as a decorator.
        return explain_errors(getattr(self._client, name))

    def all_pages(self, method_name: str, **query: object) -> list[Any]:
        """Call one of the client's search methods page by page, and return all its results."""
        from mlflow.utils import get_results_from_paginated_fn

        def fetch_page(size: int, page_token: str | None) -> Any:
            search = getattr(self, method_name)
            return search(**query, max_results=size, page_token=page_token)

        return get_results_from_paginated_fn(fetch_page, max_results_per_page=1000)


@contextmanager
def _errors_explained() -> Iterator[None]:
    """Turn any error of MLflow's into a TrackingError, hiding any password in the tracking URI."""
    try:
        yield
    except Exception as error:
        uri = tracking_uri()
        address = without_login(uri)
        public_error = Exception(hide_login(str(error), uri))
        uri_has_login = address != uri
        cause = None if uri_has_login else error  # A traceback would show the cause's text too.
        raise TrackingError(
            f"MLflow at {address} failed: {first_line(public_error)}\n"
            "Every finished generation is kept. Fix the cause, then repeat the command."
        ) from cause
