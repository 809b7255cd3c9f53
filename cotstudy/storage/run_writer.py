"""Adds runs to an experiment and keeps MLflow's view of them fresh, one writer at a time."""

import json
import logging
import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from filelock import FileLock, Timeout

from cotstudy.digest import digest
from cotstudy.errors import StudyError
from cotstudy.experiment.resolved import Design
from cotstudy.places import store_folder
from cotstudy.records import Problem
from cotstudy.scoring.cost import Prices
from cotstudy.scoring.metrics import run_metrics
from cotstudy.scoring.score import score_problems, scorer_stamp
from cotstudy.stats.percent import format_percent
from cotstudy.storage import migration
from cotstudy.storage.file import RUN_FILE_NAME, Run, RunFile, digest_of, problems_hash
from cotstudy.storage.judgements import JUDGEMENTS, JUDGES_FILE, Judgements, with_judgements
from cotstudy.storage.owners import OURS
from cotstudy.storage.rebuild import judges_digest, rebuild
from cotstudy.storage.run_store import (
    REPLACED,
    DamagedFile,
    RunStore,
    name_in_store,
    try_load_experiment,
)
from cotstudy.storage.run_tracker import RunTracker
from cotstudy.storage.stale_tags import stale_tag_corrections, update_stale_tags
from cotstudy.storage.summary_metrics import summary_metrics
from cotstudy.storage.tracking.location import (
    artifacts_folder,
    is_local_database_read_only,
    is_store_writable,
    rebuild_marker,
    remote_uri,
)
from cotstudy.storage.tracking.recovery import recreate_run
from cotstudy.storage.tracking.tracker import TrackingError

log = logging.getLogger(__name__)

LONGEST_PREDICTIONS_TAG = 7000  # MLflow limits the length of a tag.


def open_tracker(for_writing: bool = False) -> migration.UpgradingTracker:
    """Return the study's tracker. If the local database was lost, it is first rebuilt."""
    # A store needs an id to tag its runs with. Merely reading an empty store must not create one.
    has_local_runs = not remote_uri() and artifacts_folder().exists()
    tracker = migration.UpgradingTracker(create_id=for_writing or has_local_runs)
    if rebuild_marker().exists() and not remote_uri() and not is_local_database_read_only():
        with _holding_writers_lock():
            if rebuild_marker().exists():  # Another command may have rebuilt it while we waited.
                rebuild(tracker, partial(_log_again, tracker))
                tracker.add_lost_runs(partial(_add_lost_run, tracker))
                rebuild_marker().unlink()
    return tracker


def open_run_store(tracker: RunTracker, experiment: str) -> RunStore:
    """Open an experiment's runs for reading, and correct their "stale" tags in MLflow.

    The tags go wrong when the user deletes or restores a run in MLflow's UI. For example, deleting
    a run makes the one that it replaced count again.
    """
    run_store = RunStore(tracker, experiment)
    if stale_tag_corrections(run_store) and is_store_writable():
        # Do not wait for the lock: a writer that holds it corrects the tags itself. The runs are
        # read again under the lock, in case a writer has just changed them.
        with suppress(Timeout, TrackingError), _writers_lock().acquire(blocking=False):
            update_stale_tags(RunStore(tracker, experiment))
    return run_store


@contextmanager
def open_run_writer(name: str) -> Iterator["RunWriter"]:
    """Open an experiment for writing, by its name or its file's path. It need not have a file.

    The writers' lock is held throughout. The experiment's runs are first brought up to date: old
    ones are upgraded, abandoned ones marked as killed, and outdated metrics logged again.
    """
    if is_local_database_read_only():
        folder = store_folder().resolve()
        raise StudyError(f"{folder} is read-only. To add runs, work in a copy of it.")
    tracker = open_tracker(for_writing=True)
    with _holding_writers_lock():
        stored_name = name_in_store(name, tracker)
        tracker.upgrade(stored_name, partial(_add_lost_run, tracker))
        experiment, load_error = try_load_experiment(name, stored_name)
        run_writer = RunWriter(tracker, stored_name, experiment.design if experiment else None)
        run_writer.tidy_mlflow()
        if not load_error:  # Scoring without the file's plug-ins would blank their metrics.
            run_writer.rescore_outdated_runs()
        yield run_writer


def _writers_lock() -> FileLock:
    return FileLock(store_folder() / "run.lock")


@contextmanager
def _holding_writers_lock() -> Iterator[None]:
    """Hold the store's lock during the block, waiting for any other writer first.

    Two commands at once would compete for memory and cores, which would spoil the measured times.
    """
    lock = _writers_lock()
    with ExitStack() as stack:
        try:
            stack.enter_context(lock.acquire(blocking=False))
        except Timeout:
            log.info("Another cotstudy is using this store. Waiting for it to finish.")
            stack.enter_context(lock)
        yield


def _log_again(tracker: RunTracker, run_id: str, content: bytes) -> None:
    """Put one run back into a rebuilt database, from the content of its file."""
    run = RunFile.parse(content).run
    # The user typed no path here, so the experiment's file is looked for by its stored name.
    experiment, _ = try_load_experiment(name_or_path=run.experiment, experiment=run.experiment)
    run_writer = RunWriter(tracker, run.experiment, experiment.design if experiment else None)
    run_writer.log_again(run_id, content)
    log.info(f"{run.experiment}: {run.name} is logged again from its file.")


def _add_lost_run(tracker: RunTracker, file: RunFile) -> None:
    """Log a run that release 1 or 2 stored outside MLflow, and that MLflow lacks."""
    RunWriter(tracker, file.run.experiment).add(file.to_bytes())
    log.info(f"{file.run.experiment}: {file.run.name} is logged again from its file.")


class RunWriter(RunStore):
    """An experiment's runs, for writing. `open_run_writer` opens one, and holds the lock for it."""

    def __init__(
        self, tracker: RunTracker, experiment: str, todays_design: Design | None = None
    ) -> None:
        super().__init__(tracker, experiment)
        # This has the grader, prices and so on in the experiment's file. It is None if none loads.
        self.todays_design = todays_design

    @contextmanager
    def run_in_progress(
        self, name: str, description: str, params: Mapping[str, str]
    ) -> Iterator[str]:
        """Start an MLflow run for replies that are about to be generated, and yield its id.

        During the block, the caller logs its progress there, and then stores the run's file with
        `write`. If an earlier command left an unfinished MLflow run with these params, that run is
        reused.
        """
        run_id = self._resumable_run_id(params) or self._create_mlflow_run(
            name, description, "generated"
        )
        try:
            with self.tracker.running(run_id):
                # A reused run was tagged as stale for being unfinished. "" removes the tag.
                self.tracker.set_tags(self.tracker.run(run_id), {"stale": ""})
                self.tracker.log_params(run_id, params)
                # Log a placeholder, as the UI's chart opens on the metric that was logged first.
                self.tracker.log_metrics(run_id, {"accuracy": math.nan})
                yield run_id
        except BaseException:
            # Tag the run as unfinished. If MLflow fails at that, the first error says more.
            with suppress(TrackingError):
                self.reload()
                update_stale_tags(self)
            raise
        self._save_and_sync()

    def add(self, content: bytes) -> Run:
        """Log a finished run from the content of its file, and return its entry in the run index.

        If that very file is logged already, and is intact, return the existing entry instead.
        """
        for run in self.finished_runs_logged_by_us():
            if run.digest == digest_of(content) and self.is_file_intact(run):
                return run
        run = RunFile.parse(content).run
        run_id = self._create_mlflow_run(run.name, _description(run), run.kind, run.started)
        with self.tracker.running(run_id):
            self.write(run_id, content)
        self._restore_duration(run_id)
        self._save_and_sync()
        return self.run_index.runs[run_id]

    def write(self, run_id: str, content: bytes) -> None:
        """Store a run's file in an existing MLflow run, and then log its params and scores."""
        file = RunFile.parse(content)
        self.tracker.log_files(run_id, {RUN_FILE_NAME: content})
        # `keeper` names the store that logs the run: this one, even if another made it.
        run = file.run.with_fields(id=run_id, digest=digest_of(content), keeper=self.owner)
        self._log_and_index(RunFile(run, file.record, file.texts))

    def log_again(self, run_id: str, content: bytes) -> None:
        """Log a run again under its old id, after MLflow's database was lost and made anew.

        The run's folder of artifacts still exists, and `content` is that of the run's file in it.
        """
        run = self.run_index.runs.get(run_id) or self._run_from_folder(run_id, content)
        if run.digest != digest_of(content):
            raise ValueError("the run's file was altered")
        file = RunFile.parse(content)
        recreate_run(
            run_id, self._create_or_update_experiment(), run.name, _description(run), run.started
        )
        with self.tracker.running(run_id):
            self.tracker.set_tags(self.tracker.run(run_id), self._tags(run))
            record = with_judgements(file.record, self.judgements(run))
            self._log_and_index(RunFile(run, record, file.texts))
        self._restore_duration(run_id)
        self._save_and_sync()

    def _restore_duration(self, run_id: str) -> None:
        """Set the duration that MLflow shows for a run that was made earlier and logged only now.

        MLflow ends a run at the moment that it is logged, so a run from last week would seem to
        have taken a week. We use the run's recorded wall-clock time, or else the model's total time
        on its replies, or else 0.
        """
        mlflow_run = self.tracker.run(run_id)
        elapsed_seconds = self.run_index.runs[run_id].elapsed_seconds
        model_seconds = mlflow_run.metrics.get("time/total_seconds", 0)
        self.tracker.set_duration(mlflow_run, elapsed_seconds or model_seconds)

    def _run_from_folder(self, run_id: str, content: bytes) -> Run:
        """Build a run's index entry from its folder alone, when the index and database lack it.

        `content` is that of the `run.json` in the folder.
        """
        run = RunFile.parse(content).run
        # The file says who made the run, but not who logged it. A run that came in an export was
        # logged by this store, which imported it. Any other run was logged by its maker.
        logged_by = self.owner if run.received else run.owner
        return run.with_fields(
            id=run_id,
            digest=digest_of(content),
            keeper=logged_by,  # the stored name of `Run.logged_by`
            judged=judges_digest(run_id),  # the digest of the judges' answers, or ""
        )

    def _log_and_index(self, file: RunFile) -> None:
        """Log the run's data sets, params, texts and scores, and add it to the index in memory."""
        run = file.run
        problem_sets: dict[str, list[Problem]] = {}
        for problem in file.record.problems:
            problem_sets.setdefault(problem.problem_set, []).append(problem)
        hashes = {name: problems_hash(problems) for name, problems in problem_sets.items()}
        self.tracker.log_datasets(run.id, hashes)
        self.tracker.log_params(run.id, run.params)
        self.tracker.log_files(run.id, {name: text.encode() for name, text in file.texts.items()})
        self.run_index.runs[run.id] = self._log_scores(file)

    def tidy_mlflow(self) -> None:
        """Bring what MLflow shows up to date, before a command begins to write runs.

        A crashed command leaves its run shown as running. This store's runs in that state are
        marked as killed, in every experiment. If this experiment has runs, it also gets any saved
        views that it lacks, and today's description unless the user has edited the description.
        """
        for mlflow_run in self.tracker.runs(where="attributes.status = 'RUNNING'"):
            # We hold the writers' lock, so no run of this store is really running. A report is
            # logged without that lock, so it may still be running, and is left alone.
            if mlflow_run.kind in ("generated", "imported") and self.is_logged_by_us(mlflow_run):
                self.tracker.update(mlflow_run.id, status="KILLED")
        if self.undeleted_mlflow_runs:
            self._create_or_update_experiment()

    def rescore_outdated_runs(self) -> None:
        """Score again each run whose metrics came from another scorer, grader or set of prices.

        If such a run came in an export, its duration in MLflow is corrected too. Earlier releases
        logged the time from the run's start until its import.
        """
        for run in self.finished_runs_logged_by_us():
            if self.undeleted_mlflow_runs[run.id].tags.get("scorer") != self._metrics_stamp(run):
                with suppress(DamagedFile):  # The command that needs this run will report it.
                    self.run_index.runs[run.id] = self._log_scores(self.read(run))
                if run.received:
                    self._restore_duration(run.id)
        self._save_and_sync()

    def save_judgements(self, run: Run, judgements: Judgements) -> None:
        """Store the judges' answers about a run in place of any earlier, and score it again."""
        content = JUDGEMENTS.dump_json(judgements)
        self.tracker.log_files(run.id, {JUDGES_FILE: content})
        entry = self.run_index.runs[run.id].with_fields(judged=digest_of(content))
        # Update the index before `self.read`, which loads the judges' answers only if their
        # digest matches the entry's `judged`.
        self.run_index.runs[run.id] = entry
        scored_entry = self._log_scores(self.read(entry))
        self.update_index([scored_entry])

    def accuracy_phrase(self, run: Run) -> str:
        """Return a run's accuracy as words for a message: "accuracy 62.5%", or "not graded"."""
        value = self.undeleted_mlflow_runs[run.id].metrics.get("accuracy", math.nan)
        return "not graded" if math.isnan(value) else f"accuracy {format_percent(value)}"

    def make_current(self, run: Run) -> None:
        """Make an older run the one that reports use, by marking its successors as replaced.

        A successor is a later run of the same model and condition, with the same command-line
        flags. Deleted ones are marked too, since the user may restore them.
        """
        replaced_runs = [
            other.with_fields(stale=REPLACED)
            for other in self.indexed_runs_including_deleted(OURS)
            if other.spec.key == run.spec.key and other.started > run.started
        ]
        current_run = run.with_fields(stale="")  # This clears any reason why it did not count.
        self.update_index([*replaced_runs, current_run])

    def update_index(self, runs: list[Run]) -> None:
        """Add or replace these runs in the index, save it, and update the tags in MLflow."""
        self.run_index.runs |= {run.id: run for run in runs}
        self._save_and_sync()

    def _save_and_sync(self) -> None:
        """Save the run index, and make the tags of our runs in MLflow agree with it."""
        if self.run_index.runs:
            self.run_index.save(self.experiment)
        self.reload()
        for run in self.finished_runs_logged_by_us():
            self.tracker.set_tags(self.undeleted_mlflow_runs[run.id], self._tags(run))
        update_stale_tags(self)

    def _resumable_run_id(self, params: Mapping[str, str]) -> str | None:
        """Return the id of an unfinished MLflow run of ours that can be reused, or None.

        An interrupted command leaves an MLflow run without replies, and the next command reuses it.
        The run must already have these very params, because MLflow lets no param change.
        """
        for mlflow_run in self.tracker.runs(self.experiment):
            is_ours = mlflow_run.kind == "generated" and self.is_logged_by_us(mlflow_run)
            has_all_params = params.items() <= mlflow_run.params.items()
            if is_ours and mlflow_run.status != "FINISHED" and has_all_params:
                return mlflow_run.id
        return None

    def _create_mlflow_run(
        self, name: str, description: str, run_kind: str, started: int | None = None
    ) -> str:
        """Create an empty MLflow run in this experiment, tagged as ours, and return its id."""
        tags = {"kind": run_kind, "owner": self.owner}
        return self.tracker.create_run(
            self._create_or_update_experiment(), name, description, tags, started
        )

    def _create_or_update_experiment(self) -> str:
        """Find or create the experiment in MLflow, update its description, and return its id.

        The id is not remembered, since the user may delete the experiment at any time.
        """
        description = self.todays_design.description if self.todays_design else ""
        return self.tracker.open_or_create_experiment(self.experiment, description, self.owner)

    def _grader_and_prices(self, run: Run) -> tuple[str | None, Prices]:
        """Return the name of the grader, and the token prices, with which to score a run.

        A run that came in an export uses its sender's. Any other uses those in the experiment's
        file today. A grader of None means the default grading.
        """
        design: Design | None
        if run.received:
            design = self.run_index.designs.get(run.owner, run.design)
        else:
            design = self.todays_design
        if design is None:
            return None, Prices()
        return design.grader, design.prices_of(run.model)

    def _metrics_stamp(self, run: Run) -> str:
        """Return a version string for the scoring code, grader and prices behind a run's metrics.

        It is stored in the run's "scorer" tag. When it differs from that tag, the run is scored
        again.
        """
        grader, prices = self._grader_and_prices(run)
        stamp = scorer_stamp(grader)
        is_model_priced = bool(prices.model)
        if is_model_priced:
            stamp += f"+{digest(repr(prices), 8)}"
        return stamp

    def _tags(self, run: Run) -> dict[str, str]:
        """Return a run's MLflow tags, except the stale tag, which depends on the other runs.

        For a run that came in an export, "owner" and "received" name the store that sent it, and
        "logged_by" the store that imported it. Any other run needs only "owner", which names the
        store that logged it. An empty value removes a tag.
        """
        predictions_json = ""
        if run.design and run.design.predictions:
            predictions = [
                prediction.model_dump(exclude_defaults=True)
                for prediction in run.design.predictions
            ]
            predictions_json = json.dumps(predictions)
        return {
            "kind": run.kind,
            "logged_by": run.logged_by if run.received else "",
            "owner": run.owner if run.received else run.logged_by,
            "received": run.owner if run.received else "",
            "judged": run.judged,  # the digest of the judges' answers
            "predictions": predictions_json[:LONGEST_PREDICTIONS_TAG],
        }

    def _log_scores(self, file: RunFile) -> Run:
        """Score a run, and log its metrics and its table of replies in MLflow.

        Return the run with the names of those metrics recorded on it.
        """
        run = file.run
        grader, prices = self._grader_and_prices(run)
        results = score_problems(file.record, grader)
        errors_by_measure = results[0].grading.errors  # All the results share one `grading`.
        for name, error in errors_by_measure.items():
            log.warning(f"{run.name}: the measure {name} is left out, as it failed: {error}")
        metrics = run_metrics(results, prices)
        if run.elapsed_seconds is not None:
            metrics["time/elapsed_seconds"] = run.elapsed_seconds
        # Copy the main metrics under names that MLflow's UI lists first.
        metrics |= summary_metrics(metrics, run.design.measure if run.design else "accuracy")
        rows = [_table_row(result.as_dict(), result.problem.original) for result in results]
        self.tracker.log_table(run.id, "generations.json", rows)
        # MLflow cannot remove a metric, so one that this scorer does not give is blanked.
        dropped_metrics = run.metrics - set(metrics)
        self.tracker.log_metrics(run.id, dict.fromkeys(dropped_metrics, math.nan))
        self.tracker.log_metrics(run.id, metrics)
        self.tracker.set_tags(self.tracker.run(run.id), {"scorer": self._metrics_stamp(run)})
        return run.with_fields(metrics=frozenset(metrics))


def _description(run: Run) -> str:
    """Return the description that MLflow shows for a finished run."""
    if run.received:
        return "Received in an export. Nothing here shows that a model wrote its replies."
    if not run.settings:  # Replies imported from a user's file have no recorded settings.
        return "Generations made elsewhere."
    return run.settings.description(run.problem_count)


def _table_row(result: dict[str, Any], original_question: str | None) -> dict[str, Any]:
    """Return a problem's row in MLflow's table of replies, from its `Result.as_dict()`.

    The UI lines runs up by `question`, so a reworded problem is listed under its original wording.
    By default the UI shows only each run's `output` column, so we put both the grade and the reply
    in that column.
    """
    rewording = f"[Asked as: {result['question']}] " if original_question else ""
    return result | {
        "question": original_question or result["question"],
        "output": f"[{_grade_summary(result)}] {rewording}{result['text'].strip()}",
    }


def _grade_summary(result: dict[str, Any]) -> str:
    """Return how a reply was graded, such as "✗ Wrong: 7; gold 4; cut off"."""
    answer = "no answer" if result["answer"] is None else result["answer"]
    if result["correct"] is None:
        grade = f"Not graded: {answer}"
    elif result["correct"]:
        grade = f"✓ Right: {answer}"
    else:
        grade = f"✗ Wrong: {answer}; gold {result['gold']}"
    return f"{grade}; cut off" if result["cut_off"] else grade
