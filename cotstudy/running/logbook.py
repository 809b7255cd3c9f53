"""Writes an experiment's runs to MLflow, one writer a store at a time."""

import json
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager

from filelock import FileLock, Timeout

from cotstudy.chains.analysis import SCORER_VERSION
from cotstudy.digest import digest
from cotstudy.errors import StudyError
from cotstudy.experiment.locate import known_experiments
from cotstudy.records import Problem, Record
from cotstudy.running.plan import run_name
from cotstudy.running.provenance import problems_hash, software_params
from cotstudy.scoring.attempt import score
from cotstudy.scoring.metrics import hardware_used, run_metrics
from cotstudy.store import FOLDER, Store
from cotstudy.tracking.location import is_read_only
from cotstudy.tracking.replacing import replace_runs
from cotstudy.tracking.run import Run
from cotstudy.tracking.tracker import RunDeleted, Tracker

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
        yield Logbook(store, experiment, description)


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

    def equal_runs(self, identity: str) -> list[Run]:
        runs = self.tracker.runs(self.experiment)
        return [run for run in runs if run.identity == identity]

    def current(self, identity: str) -> Run | None:
        """A finished run that there is no reason to log again."""
        for run in reversed(self.equal_runs(identity)):
            if run.status == "FINISHED" and run.versions.get("scorer") == str(SCORER_VERSION):
                self.supersede_equals(identity, keep=run.id)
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
        self.supersede_equals(tags["identity"], keep=run_id)

    def supersede_equals(self, identity: str, keep: str) -> None:
        equal = self.equal_runs(identity)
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
        self.tracker.log_text(run_id, "replies.json", record.to_json())
        self.tracker.log_table(
            run_id, "generations.json", [attempt.as_dict() for attempt in attempts]
        )
        self.tracker.log_params(run_id, {"hardware": "; ".join(hardware_used(attempts)) or None})
        self.tracker.log_metrics(run_id, metrics)
        return metrics


def keep_import(logbook: Logbook, record: Record, model: str, condition: str, file: str) -> str:
    entry = {"experiment": logbook.experiment, "model": model, "condition": condition}
    identity = digest(["import", *entry.values(), problems_hash(record.problems)])
    entry |= {"file": file, "identity": identity, "record": record.to_json()}
    logbook.store.keep_import(identity, json.dumps(entry))
    return _log_import(logbook, entry)


def restore_imports(logbook: Logbook) -> None:
    """Logs the stored imports that this MLflow has never seen finished. Deleted ones stay so."""
    runs = logbook.tracker.runs(logbook.experiment, deleted=True)
    seen = {run.identity for run in runs if run.status == "FINISHED"}
    for entry in map(json.loads, logbook.store.imports()):
        if entry["experiment"] == logbook.experiment and entry["identity"] not in seen:
            _log_import(logbook, entry)


def _log_import(logbook: Logbook, entry: dict[str, str], started: int | None = None) -> str:
    record, name = Record.from_json(entry["record"]), run_name(entry["model"], entry["condition"])
    params = {key: entry[key] for key in ("model", "condition")} | {"engine": "imported"}
    params["file"] = entry["file"].encode(errors="backslashreplace").decode()  # it may not be UTF-8
    tags = {"kind": "imported", "identity": entry["identity"]}
    with logbook.new_run(name, "Generations made elsewhere.", tags, params, started) as run_id:
        logbook.log_problems(run_id, record.problems)
        metrics = logbook.log_record(run_id, record)
    log.info(f"{name}: accuracy {metrics['accuracy']:.1%} ({len(record.problems)} imported).")
    return run_id
