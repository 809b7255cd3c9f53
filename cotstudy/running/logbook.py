"""Writes an experiment's runs to MLflow, one writer a store at a time."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from filelock import FileLock, Timeout

from cotstudy.chains.analysis import SCORER_VERSION
from cotstudy.errors import StudyError
from cotstudy.experiment.locate import known_experiments
from cotstudy.records import Problem, Record
from cotstudy.running.provenance import problems_hash, software_params
from cotstudy.running.stale import mark_stale
from cotstudy.scoring.attempt import score
from cotstudy.scoring.metrics import hardware_used, run_metrics
from cotstudy.store import FOLDER, Store
from cotstudy.tracking.damage import REPLIES
from cotstudy.tracking.location import is_read_only
from cotstudy.tracking.replacing import replace_runs
from cotstudy.tracking.run import Run
from cotstudy.tracking.tracker import RunDeleted, Tracker
from cotstudy.tracking.views import put_progress_last

log = logging.getLogger(__name__)


@contextmanager
def open_logbook(experiment: str, description: str) -> Iterator["Logbook"]:
    """Waits for any other writer: two at once would share the memory and spoil the times."""
    if is_read_only():
        raise StudyError(f"{FOLDER.resolve()} is read-only. To add runs, work in a copy of it.")
    with closing(Store()) as store, ExitStack() as stack:
        lock = FileLock(FOLDER / "run.lock")
        try:
            stack.enter_context(lock.acquire(blocking=False))
        except Timeout:
            log.info("Another cotstudy is using this store. Waiting for it to finish.")
            stack.enter_context(lock)
        yield (logbook := Logbook(store, experiment, description))
        mark_stale(logbook.tracker, logbook.experiment)


class Logbook:
    def __init__(self, store: Store, experiment: str, description: str) -> None:
        self.store, self.tracker, self.description = store, Tracker(), description
        has_file = experiment in known_experiments()
        self.experiment = experiment if has_file else self.tracker.own_name(experiment)
        self.tracker.open_experiment(self.experiment, description)
        # The lock is ours, so any run of this store that says it is running was killed.
        for run in self.tracker.runs():
            if run.status == "RUNNING" and run.store == store.id:
                self.tracker.end(run.id, "KILLED")

    def _equal_runs(self, identity: str) -> list[Run]:
        runs = self.tracker.runs(self.experiment)
        return [run for run in runs if run.identity == identity]

    def current(self, identity: str) -> Run | None:
        """A finished run that there is no reason to log again."""
        for run in reversed(self._equal_runs(identity)):
            if run.status == "FINISHED" and has_this_scorer(run):
                self._supersede_equals(identity, keep=run.id)
                return run
        return None

    @contextmanager
    def new_run(
        self,
        name: str,
        description: str,
        tags: Mapping[str, str],
        params: Mapping[str, object],
        started: int | None = None,
    ) -> Iterator[str]:
        """Once it has finished, it supersedes the runs with its identity."""
        tags = {**tags, "store": self.store.id}
        # Opened again, since the user may have deleted it in the meantime.
        experiment_id = self.tracker.open_experiment(self.experiment, self.description)
        with self.tracker.new_run(experiment_id, name, description, tags, started) as run_id:
            self.tracker.log_params(run_id, {**software_params(), **params})
            yield run_id
        self._supersede_equals(tags["identity"], keep=run_id)

    def _supersede_equals(self, identity: str, keep: str) -> None:
        equal = self._equal_runs(identity)
        if any(run.id == keep for run in equal):  # the user may have deleted it already
            others = [run for run in equal if run.id != keep and run.status != "RUNNING"]
            replace_runs(self.tracker, others, keep)

    def despite_deletion(self, write_run: Callable[[], str]) -> str:
        """A run that the user deletes while it generates stays deleted, and another is logged."""
        while True:
            try:
                return write_run()
            except RunDeleted as deleted:
                log.warning(f"{deleted} Its replies go to a new run. Ctrl-C stops a command.")

    def log_problems(self, run_id: str, problems: list[Problem]) -> None:
        params = {"problems": len(problems), "problems_hash": problems_hash(problems)}
        self.tracker.log_params(run_id, params)
        digests = {
            name: problems_hash([problem for problem in problems if problem.problem_set == name])
            for name in dict.fromkeys(problem.problem_set for problem in problems)
        }
        self.tracker.log_datasets(run_id, digests)

    def log_record(self, run_id: str, record: Record) -> dict[str, float]:
        attempts = score(record)
        metrics = run_metrics(attempts)
        self.tracker.log_text(run_id, REPLIES, record.to_json())
        rows = [_with_output(attempt.as_dict()) for attempt in attempts]
        self.tracker.log_table(run_id, "generations.json", rows)
        self.tracker.log_params(run_id, {"hardware": "; ".join(hardware_used(attempts)) or None})
        self.tracker.log_metrics(run_id, metrics)
        put_progress_last()
        return metrics


def has_this_scorer(run: Run) -> bool:
    return run.versions.get("scorer") == str(SCORER_VERSION)


def _with_output(row: dict[str, Any]) -> dict[str, Any]:
    """The UI shows one column of each run side by side, and opens on the one named `output`."""
    answer = "no answer" if row["answer"] is None else row["answer"]
    verdict = f"✓ Right: {answer}" if row["correct"] else f"✗ Wrong: {answer}; gold {row['gold']}"
    verdict += "; cut off" if row["cut_off"] else ""
    return row | {"output": f"[{verdict}] {row['text'].strip()}"}
