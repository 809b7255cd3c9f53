"""Adds runs to an experiment and keeps MLflow's view of them fresh, one writer at a time."""

import json
import logging
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from cotstudy.digest import digest
from cotstudy.errors import StudyError
from cotstudy.experiment.resolved import Design
from cotstudy.places import store_folder
from cotstudy.runs import migration
from cotstudy.runs.file import NAME, UNREADABLE, Run, RunFile, digest_of, problems_hash
from cotstudy.runs.judgements import JUDGEMENTS, JUDGES_FILE, Judgements
from cotstudy.runs.ledger import (
    OURS,
    REPLACED,
    Damaged,
    Ledger,
    name_in_store,
    owner_name,
    store_id,
    todays_file,
)
from cotstudy.scoring.attempt import score, scorer_stamp
from cotstudy.scoring.cost import Prices
from cotstudy.scoring.metrics import run_metrics
from cotstudy.tracking.location import artifacts, is_read_only, loss_marker, remote_uri
from cotstudy.tracking.tracker import Tracker

log = logging.getLogger(__name__)


def open_tracker() -> Tracker:
    """If the local database was lost, every run is first logged again from its file."""
    tracker = Tracker()
    if loss_marker().exists() and not remote_uri() and not is_read_only():
        with _lock():
            owner = owner_name(store_id(create=True))
            _log_again(tracker, map(Path.read_bytes, sorted(artifacts().glob(f"*/*/{NAME}"))))
            _log_again(tracker, migration.lost_files(tracker, owner))
            loss_marker().unlink(missing_ok=True)
    return tracker


@contextmanager
def open_logbook(name: str) -> Iterator["Logbook"]:
    """Of an experiment by its name or its file's path. It need not have a file."""
    if is_read_only():
        folder = store_folder().resolve()
        raise StudyError(f"{folder} is read-only. To add runs, work in a copy of it.")
    tracker = open_tracker()
    with _lock():
        experiment, owner = name_in_store(name, tracker), owner_name(store_id(create=True))
        if migration.is_pending():
            migration.migrate_store(tracker, owner)
            _log_again(tracker, migration.lost_files(tracker, owner))
            migration.finish()
        migration.migrate_runs(tracker, experiment, owner)  # on a server that is new to this store
        file, fault = todays_file(name, experiment)
        logbook = Logbook(tracker, experiment, file.design if file else None)
        logbook.tidy()
        if not fault:  # or its plug-ins' metrics would be blanked
            logbook.refresh()
        yield logbook


@contextmanager
def _lock() -> Iterator[None]:
    """Two writers at once would share the memory, and spoil the times."""
    store_folder().mkdir(exist_ok=True)
    lock = FileLock(store_folder() / "run.lock")
    with ExitStack() as stack:
        try:
            stack.enter_context(lock.acquire(blocking=False))
        except Timeout:
            log.info("Another cotstudy is using this store. Waiting for it to finish.")
            stack.enter_context(lock)
        yield


def _log_again(tracker: Tracker, files: Iterable[bytes]) -> None:
    """The lists outlive the database, and say which of the runs were stale."""
    for content in files:
        with suppress(*UNREADABLE):  # a damaged one: `run` or `import` makes it again
            logbook = Logbook(tracker, RunFile.parse(content).run.experiment)
            stale = {run.digest: run.stale for run in logbook.saved.runs.values()}
            run = logbook.add(content)
            logbook.update([run.changed(stale=stale.get(run.digest, ""))])
            log.info(f"{logbook.experiment}: {run.name} is logged again from its file.")


class Logbook(Ledger):
    def __init__(self, tracker: Tracker, experiment: str, today: Design | None = None) -> None:
        super().__init__(tracker, experiment)
        self.today = today

    @contextmanager
    def under_way(self, name: str, description: str, params: Mapping[str, str]) -> Iterator[str]:
        """An MLflow run to show the progress in. A run that was stopped is taken up again."""
        run_id = self._stopped(params) or self._create(name, description, "generated")
        with self.tracker.running(run_id):
            self.tracker.log_params(run_id, params)
            # The UI's chart opens on the metric that was logged first.
            self.tracker.log_metrics(run_id, {"accuracy": math.nan})
            yield run_id
        self.update([])

    def add(self, content: bytes) -> Run:
        """Logs a run's file, unless a run has it already."""
        for run in self.kept():
            if run.digest == digest_of(content) and self.is_whole(run):
                return run
        run = RunFile.parse(content).run
        run_id = self._create(run.name, _description(run), run.kind, run.started)
        with self.tracker.running(run_id):
            self.write(run_id, content)
        self.update([])
        return self.saved.runs[run_id]

    def write(self, run_id: str, content: bytes) -> None:
        """The file, and then its view."""
        file = RunFile.parse(content)
        self.tracker.log_files(run_id, {NAME: content})
        run = file.run.changed(id=run_id, digest=digest_of(content), keeper=self.owner)
        sets: dict[str, list[Any]] = {}
        for problem in file.record.problems:
            sets.setdefault(problem.problem_set, []).append(problem)
        self.tracker.log_datasets(run_id, {name: problems_hash(sets[name]) for name in sets})
        self.tracker.log_params(run_id, run.params)
        self.tracker.log_files(run_id, {name: text.encode() for name, text in file.texts.items()})
        self.saved.runs[run_id] = self._log_scores(RunFile(run, file.record, file.texts))

    def tidy(self) -> None:
        for logged in self.tracker.runs(where="attributes.status = 'RUNNING'"):
            # The lock is ours, so no run of this store is running. Reports take no lock.
            if logged.kind in ("generated", "imported") and self.keeps(logged):
                self.tracker.update(logged.id, status="KILLED")
        if self.logged:
            self._open_experiment()

    def refresh(self) -> None:
        """Scores in place what another scorer logged."""
        for run in self.kept():
            if self.logged[run.id].tags.get("scorer") != self._stamp(run):
                with suppress(Damaged):  # whoever needs the run names it
                    self.saved.runs[run.id] = self._log_scores(self.read(run))
        self.update([])

    def keep_judgements(self, run: Run, judgements: Judgements) -> None:
        content = JUDGEMENTS.dump_json(judgements)
        self.tracker.log_files(run.id, {JUDGES_FILE: content})
        judged = self.saved.runs[run.id].changed(judged=digest_of(content))
        self.saved.runs[run.id] = judged
        self.update([self._log_scores(self.read(judged))])

    def accuracy(self, run: Run) -> str:
        value = self.logged[run.id].metrics.get("accuracy", math.nan)
        return "not graded" if math.isnan(value) else f"accuracy {value:.1%}"

    def make_current(self, run: Run) -> None:
        later = [each for each in self.runs(OURS) if each.started > run.started]
        replaced = [each.changed(stale=REPLACED) for each in later if each.slot == run.slot]
        self.update([*replaced, run.changed(stale="")])

    def update(self, runs: list[Run]) -> None:
        """Saves the list with these entries, and shows it in MLflow."""
        self.saved.runs |= {run.id: run for run in runs}
        if self.saved.runs:
            self.saved.save(self.experiment)
        self.logged = {each.id: each for each in self.tracker.runs(self.experiment)}
        ours = {run.id for run in self.kept()}
        owners = set(map(self._whose, self.kept()))
        kept = [run for owner in owners for run in self.runs(owner) if run.id in ours]
        for run in kept:
            self.tracker.set_tags(self.logged[run.id], self._tags(run))
        current = {run.id[:8] for run in kept if not run.stale}
        current |= {each.id[:8] for each in self.others() if "stale" not in each.tags}
        for logged in self.logged.values():
            is_whole = current.issuperset(logged.tags.get("compared", "").split())
            if self.keeps(logged) and not is_whole and "stale" not in logged.tags:
                self.tracker.set_tags(logged, {"stale": "a run that it compares is stale or gone"})

    def _stopped(self, params: Mapping[str, str]) -> str | None:
        for each in self.tracker.runs(self.experiment):
            is_ours = each.kind == "generated" and self.keeps(each)
            if is_ours and each.status != "FINISHED" and each.params.items() >= params.items():
                return each.id
        return None

    def _create(self, name: str, description: str, kind: str, started: int | None = None) -> str:
        tags = {"kind": kind, "owner": self.owner}
        return self.tracker.create_run(self._open_experiment(), name, description, tags, started)

    def _open_experiment(self) -> str:
        """Each time, since the user may have deleted it in the meantime."""
        description = self.today.description if self.today else ""
        return self.tracker.open_experiment(self.experiment, description, self.owner)

    def _scoring(self, run: Run) -> tuple[str | None, Prices]:
        """Its grader and its prices."""
        design = self.saved.designs.get(run.owner, run.design) if run.received else self.today
        return (design.grader, design.prices_of(run.model)) if design else (None, Prices())

    def _stamp(self, run: Run) -> str:
        """Changes when its metrics do."""
        grader, prices = self._scoring(run)
        return scorer_stamp(grader) + (f"+{digest(repr(prices), 8)}" if prices.model else "")

    def _tags(self, run: Run) -> dict[str, str]:
        foretold = run.design.predictions if run.design else ()
        predictions = [each.model_dump(exclude_defaults=True) for each in foretold]
        return {
            "kind": run.kind,
            "owner": run.keeper,
            "received": run.owner if run.received else "",
            "stale": run.stale,
            "judged": run.judged,
            "predictions": json.dumps(predictions)[:7000] if predictions else "",
        }

    def _log_scores(self, file: RunFile) -> Run:
        run, (grader, prices) = file.run, self._scoring(file.run)
        attempts = score(file.record, grader)
        metrics = run_metrics(attempts, prices)
        if run.elapsed_seconds is not None:
            metrics["time/elapsed_seconds"] = run.elapsed_seconds
        rows = [_with_output(attempt.as_dict(), attempt.problem.original) for attempt in attempts]
        self.tracker.log_table(run.id, "generations.json", rows)
        # MLflow cannot remove a metric, so one that this scorer does not give is blanked.
        self.tracker.log_metrics(run.id, dict.fromkeys(run.metrics - {*metrics}, math.nan))
        self.tracker.log_metrics(run.id, metrics)
        self.tracker.set_tags(self.tracker.run(run.id), {"scorer": self._stamp(run)})
        return run.changed(metrics=frozenset(metrics))


def _description(run: Run) -> str:
    if run.received:
        return "Received in an export. Nothing here shows that a model wrote its replies."
    return run.asked.description(run.problems) if run.asked else "Generations made elsewhere."


def _with_output(row: dict[str, Any], original: str | None) -> dict[str, Any]:
    """The UI shows one column of each run side by side, and opens on the one named `output`."""
    answer = "no answer" if row["answer"] is None else row["answer"]
    verdict = f"✓ Right: {answer}" if row["correct"] else f"✗ Wrong: {answer}; gold {row['gold']}"
    verdict = f"Not graded: {answer}" if row["correct"] is None else verdict
    verdict += "; cut off" if row["cut_off"] else ""
    asked = f"[Asked as: {row['question']}] " if original else ""
    output = f"[{verdict}] {asked}{row['text'].strip()}"
    return row | {"question": original or row["question"], "output": output}  # it lines runs up
