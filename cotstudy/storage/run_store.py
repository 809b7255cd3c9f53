"""Reads an experiment's runs, and tells which of them are current.

This store has a *run index* for each experiment, a file in `mlruns/lists/` that the UI cannot edit.
An *entry* in it is the head of a run's file, with the run's id and any reason why it is stale.
So choosing among runs reads none of their files. Whatever the index lacks is read from MLflow.
"""

import logging
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from cotstudy.digest import digest
from cotstudy.errors import StudyError
from cotstudy.experiment.load import load_experiment
from cotstudy.experiment.locate import experiment_name, has_file, is_same_experiment, locate
from cotstudy.experiment.resolved import Design, Experiment
from cotstudy.places import atomic_write, store_folder, study_folder, study_relative_name
from cotstudy.plugins import use_plugins
from cotstudy.storage.file import RUN_FILE_NAME, UNREADABLE, Run, RunFile, digest_of
from cotstudy.storage.judgements import JUDGEMENTS, JUDGES_FILE, Judgements, with_judgements
from cotstudy.storage.owners import OURS
from cotstudy.storage.run_tracker import RunTracker
from cotstudy.storage.tracking.tracker import MlflowRun, Tracker

log = logging.getLogger(__name__)

REPLACED = "a later run replaced it"  # a reason for being stale
LONGEST_PATH_NAME = 200  # of an experiment that is named by its file's path


class DamagedFile(StudyError):
    """A run's file, or an export, is missing, cut short or altered."""


class RunIndex(BaseModel):
    """An experiment's index in `mlruns/lists/`: an entry for each run that this store logged."""

    file: str = ""  # the experiment's, to tell it from another with the same stem
    # Each store's settings for comparing its runs, as at its last `run` or in its last export.
    designs: dict[str, Design] = {}  # by the owner's name
    runs: dict[str, Run] = {}  # by id

    @staticmethod
    def path(experiment: str) -> Path:
        return store_folder() / "lists" / f"{digest(experiment)}.json"

    @classmethod
    def load(cls, experiment: str) -> "RunIndex":
        """Read an experiment's run index, or return an empty one if it is missing or damaged."""
        try:
            return cls.model_validate_json(cls.path(experiment).read_bytes())
        except (OSError, *UNREADABLE):  # The entries can be rebuilt from the runs' files and tags.
            return cls()

    def save(self, experiment: str) -> None:
        """Write the index to its file, leaving out the fields of its entries that were not set."""
        # The index's own fields are edited in place, which pydantic does not count as setting them.
        self.model_fields_set.update(RunIndex.model_fields)
        with atomic_write(self.path(experiment)) as temporary_path:
            temporary_path.write_text(self.model_dump_json(exclude_unset=True), "utf-8")


class RunStore:
    """An experiment's runs, for reading.

    An *owner* is the name of the store that made a run, or OURS for this one. A run that came in an
    export was made by one store and logged by another.
    """

    def __init__(self, tracker: RunTracker, experiment: str) -> None:
        """Load the experiment's run index, and add to it any of our MLflow runs that it lacks."""
        self.tracker = tracker
        self.experiment = experiment
        self.owner = tracker.owner.name
        self.run_index = RunIndex.load(experiment)
        self.reload()
        for mlflow_run in self.undeleted_mlflow_runs.values():
            if self.is_logged_by_us(mlflow_run) and mlflow_run.id not in self.run_index.runs:
                # This gives one entry, or none if the run is unfinished or damaged.
                for entry in self._runs_from_files([mlflow_run]):
                    self.run_index.runs[entry.id] = entry

    def reload(self) -> None:
        """Fetch this experiment's runs from MLflow again, leaving out the deleted ones."""
        self.undeleted_mlflow_runs = {
            mlflow_run.id: mlflow_run for mlflow_run in self.tracker.runs(self.experiment)
        }

    def is_logged_by_us(self, mlflow_run: MlflowRun) -> bool:
        """Tell whether this store logged the run. Only then may we change it."""
        # The index is trusted over MLflow's tags, which users can edit.
        entry = self.run_index.runs.get(mlflow_run.id)
        logged_by = entry.logged_by if entry else self.tracker.who_logged(mlflow_run)
        return self.tracker.owner.is_our_name(logged_by)

    def owners(self) -> list[str]:
        """Return the sorted names of the stores with runs here. Ours is "", and so comes first."""
        owners = {self.tracker.owner.owner_of(run) for run in self.finished_runs_logged_by_us()}
        owners |= {
            self.tracker.who_logged(mlflow_run)
            for mlflow_run in self.colleagues_finished_mlflow_runs()
        }
        return sorted(owners)

    def runs(self, owner: str = OURS) -> list[Run]:
        """Return the runs that the store `owner` made, oldest first, each stale or current.

        They include those that we logged (our own, or from that store's exports), and those that it
        logged to a shared MLflow. Deleted runs are left out.
        """
        logged_by_us = [
            run
            for run in self.finished_runs_logged_by_us()
            if self.tracker.owner.owner_of(run) == owner
        ]
        logged_by_owner = self._runs_from_files(
            [
                run
                for run in self.colleagues_finished_mlflow_runs()
                if self.tracker.who_logged(run) == owner
            ]
        )
        return _with_replaced_runs_stale([*logged_by_us, *logged_by_owner])

    def indexed_runs_including_deleted(self, owner: str) -> list[Run]:
        """Return the runs that the store `owner` made and we logged, even if deleted in MLflow."""
        this_store = self.tracker.owner
        return [
            run
            for run in self.run_index.runs.values()
            if this_store.is_our_name(run.logged_by) and this_store.owner_of(run) == owner
        ]

    def deleted(self, owner: str | None = None) -> list[tuple[Run, MlflowRun]]:
        """Return the runs that the user deleted in MLflow, apart from the stale ones.

        Each comes as our `Run`, paired with MLflow's. If several have the same model, condition and
        command-line flags, only the newest is returned. `owner` restricts them to the runs that one
        store made.
        """
        active_ids = self.undeleted_mlflow_runs.keys()
        deleted_by_id = {
            mlflow_run.id: mlflow_run
            for mlflow_run in self.tracker.runs(self.experiment, include_deleted=True)
            if mlflow_run.is_finished_with_replies and mlflow_run.id not in active_ids
        }
        entries = []
        for mlflow_run in deleted_by_id.values():
            is_ours = self.is_logged_by_us(mlflow_run)
            if is_ours and mlflow_run.id in self.run_index.runs:
                entries.append(self.run_index.runs[mlflow_run.id])
            # Skip a run that a colleague imported from an export (it is tagged "received").
            elif is_ours or "received" not in mlflow_run.tags:
                with suppress(DamagedFile, *UNREADABLE):
                    entries.append(self._run_from_file(mlflow_run))
        if owner is not None:
            entries = [run for run in entries if self.tracker.owner.owner_of(run) == owner]
        current_runs = [run for run in _with_replaced_runs_stale(entries) if not run.stale]
        return [(run, deleted_by_id[run.id]) for run in current_runs]

    def design(self, owner: str, runs: list[Run]) -> Design | None:
        """Return the saved settings for comparing one store's runs, such as the control, or None.

        `owner` is that store's name, and `runs` are its runs, oldest first. The settings in the run
        index are preferred to those of the newest current run that has any.
        """
        if saved_design := self.run_index.designs.get(owner):
            return saved_design
        for run in reversed(runs):
            if run.design and not run.stale:
                return run.design
        return None

    def file_bytes(self, run: Run) -> bytes:
        """Return the bytes of a run's file. Raise DamagedFile if it is missing or has changed."""
        mlflow_run = self.undeleted_mlflow_runs[run.id]
        content = self._fetch_file(mlflow_run)
        if digest_of(content) != run.digest:
            raise _damage_error(mlflow_run, "is cut short or altered")
        return content

    def read(self, run: Run) -> RunFile:
        """Return a run's file with its judges' answers, and with `run` as its metadata."""
        file = RunFile.parse(self.file_bytes(run))
        return RunFile(run, with_judgements(file.record, self.judgements(run)), file.texts)

    def judgements(self, run: Run) -> Judgements:
        """Return the judges' answers about a run, by the judge's name.

        The result is empty if their file is missing or damaged, so that `cotstudy run` asks again.
        """
        if self.tracker.owner.is_our_name(run.logged_by):
            # A judge may have answered since the caller got `run`. For the runs that this store
            # logged, the index has the latest state.
            run = self.run_index.runs.get(run.id, run)
        expected_digest = run.judged  # the digest of the answers' file
        if not expected_digest:  # No judge has been asked.
            return {}
        content = self.tracker.read(run.id, JUDGES_FILE)
        if content is None or digest_of(content) != expected_digest:
            return {}
        return JUDGEMENTS.validate_json(content)

    def is_file_intact(self, run: Run) -> bool:
        """Tell whether a run's file is there, and is as it was written."""
        with suppress(DamagedFile):
            return bool(self.file_bytes(run))
        return False

    def finished_runs_logged_by_us(self) -> list[Run]:
        """Return the runs that this store logged, apart from the deleted and the unfinished."""
        return [
            self.run_index.runs[mlflow_run.id]
            for mlflow_run in self.undeleted_mlflow_runs.values()
            if mlflow_run.status == "FINISHED"
            and mlflow_run.id in self.run_index.runs  # A damaged run may have no entry.
            and self.is_logged_by_us(mlflow_run)
        ]

    def our_runs_marked_stale_or_current(self) -> list[Run]:
        """Return the runs that this store logged, each with its reason for being stale, if any.

        The index does not say when a later run has replaced one. `self.runs` works that out, for
        the runs of one store at a time.
        """
        entries_by_id = {run.id: run for run in self.finished_runs_logged_by_us()}
        owners = {self.tracker.owner.owner_of(run) for run in entries_by_id.values()}
        return [run for owner in owners for run in self.runs(owner) if run.id in entries_by_id]

    def colleagues_finished_mlflow_runs(self) -> list[MlflowRun]:
        """Return the finished runs that other stores have logged to a shared MLflow.

        A run that such a store imported from an export is tagged "received". It is left out, as
        only the store that imported it uses it.
        """
        return [
            mlflow_run
            for mlflow_run in self.undeleted_mlflow_runs.values()
            if mlflow_run.is_finished_with_replies
            and not self.is_logged_by_us(mlflow_run)
            and "received" not in mlflow_run.tags
        ]

    def _runs_from_files(self, mlflow_runs: list[MlflowRun]) -> list[Run]:
        """Build a `Run` from each finished run's file. Warn of and skip the damaged ones."""
        runs = []
        for mlflow_run in mlflow_runs:
            if not mlflow_run.is_finished_with_replies:
                continue
            try:
                runs.append(self._run_from_file(mlflow_run))
            except (DamagedFile, *UNREADABLE):
                damage = _damage_error(mlflow_run, "is missing or cut short")
                log.warning(f"{damage} It is left out.")
        return runs

    def _run_from_file(self, mlflow_run: MlflowRun) -> Run:
        """Build a `Run` from an MLflow run's `run.json`, and from its tags.

        The file is written once, so whatever can change later is in the tags.
        """
        content = self._fetch_file(mlflow_run)
        return RunFile.parse(content).run.with_fields(
            id=mlflow_run.id,
            digest=digest_of(content),
            keeper=self.tracker.who_logged(mlflow_run),  # the stored name of `Run.logged_by`
            stale=mlflow_run.tags.get("stale", ""),  # the reason
            judged=mlflow_run.tags.get("judged", ""),  # the digest of the judges' answers
        )

    def _fetch_file(self, mlflow_run: MlflowRun) -> bytes:
        """Return the bytes of a run's file, unchecked. Raise DamagedFile if it is missing."""
        content = self.tracker.run_file(mlflow_run, self.experiment)
        if content is None:
            raise _damage_error(mlflow_run, "is missing")
        return content


def _with_replaced_runs_stale(runs: list[Run]) -> list[Run]:
    """Return the runs, oldest first, with each that a newer one replaces marked as stale.

    A run that is not stale replaces any older one with the same key: model, condition and flags.
    """
    runs = sorted(runs, key=lambda run: run.started)
    newest_id_by_key = {run.spec.key: run.id for run in runs if not run.stale}
    marked_runs = []
    for run in runs:
        is_replaced = not run.stale and run.id != newest_id_by_key[run.spec.key]
        marked_runs.append(run.with_fields(stale=REPLACED) if is_replaced else run)
    return marked_runs


def _damage_error(mlflow_run: MlflowRun, fault: str) -> DamagedFile:
    """Return the error for a run whose file has a fault, such as "is missing"."""
    return DamagedFile(
        f"Run {mlflow_run.id[:8]} ({mlflow_run.name}) is damaged: its {RUN_FILE_NAME} {fault}."
    )


def name_in_store(name_or_path: str, tracker: Tracker | None) -> str:
    """Return the name under which an experiment's runs are stored.

    Normally that is its file's stem: "baseline" for trials/baseline.yaml. If a different file has
    already been run as "baseline", the name is the path, "trials/baseline". Once the store knows
    that longer name, it is always used.

    If the experiment has no file, `name_or_path` is returned as it is, with one exception. It may
    be a new name that the user gave the experiment in MLflow's UI. If `tracker` is given, the
    original name is then returned.
    """
    if not has_file(name_or_path):
        return tracker.our_experiment_name(name_or_path) if tracker else name_or_path
    path = locate(name_or_path)
    stem = experiment_name(name_or_path)
    path_name = study_relative_name(path.with_suffix(""))[-LONGEST_PATH_NAME:]

    # The index records which file was last run under the stem. If none was, it has "".
    last_run_file = study_folder() / RunIndex.load(stem).file
    is_stem_taken = last_run_file.is_file() and not is_same_experiment(path, last_run_file)
    is_path_in_mlflow = tracker is not None and path_name in tracker.experiment_names().values()
    is_path_indexed = RunIndex.path(path_name).exists()
    return path_name if is_stem_taken or is_path_in_mlflow or is_path_indexed else stem


def name_or_last_run_path(experiment: str) -> str:
    """Return what `load_experiment` needs to find a stored experiment's file.

    That is the path from which it was last run, if its name alone finds no file. Otherwise it is
    the name.
    """
    recorded_path = study_folder() / RunIndex.load(experiment).file
    if recorded_path.is_file() and not has_file(experiment):
        return str(recorded_path)
    return experiment


def try_load_experiment(name_or_path: str, experiment: str) -> tuple[Experiment | None, str]:
    """Load an experiment's file and plug-ins if possible. Stored runs can be read without them.

    The file is looked for under `name_or_path`, which the user typed, and then under `experiment`,
    the experiment's name in the store. Return (experiment, "") if it loads, (None, the error's
    message) if it has a mistake, and (None, "") if there is no file.
    """
    file_reference = name_or_path if has_file(name_or_path) else name_or_last_run_path(experiment)
    load_error = ""
    try:
        if has_file(file_reference):
            return load_experiment(file_reference), ""
    except StudyError as error:
        load_error = str(error)
    use_plugins([])  # Unload the plug-ins of any experiment that was loaded before.
    return None, load_error
