"""Marks the runs that `compare` would no longer use, so that MLflow's UI shows which is current."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from cotstudy.errors import StudyError
from cotstudy.experiment.load import load_experiment
from cotstudy.experiment.matching import outdated
from cotstudy.experiment.resolved import Experiment
from cotstudy.tracking.run import STALE, TAG_PREFIX, Run, not_ours
from cotstudy.tracking.tracker import Tracker


@contextmanager
def marking_stale(tracker: Tracker, name: str, narrowed: Experiment) -> Iterator[None]:
    """Before the runs, which may take hours, and after. Only `--problems` alters the judgement."""
    file = load_experiment(narrowed.path)
    experiment = replace(file, problems=narrowed.problems)
    problems_file = "" if experiment == file else experiment.problems[0].source
    mark_stale(tracker, name, experiment, problems_file)
    try:
        yield
    except StudyError:
        with suppress(StudyError):  # the first error says more
            mark_stale(tracker, name, experiment, problems_file)
        raise
    mark_stale(tracker, name, experiment, problems_file)


def mark_stale(
    tracker: Tracker, name: str, experiment: Experiment | None = None, problems_file: str = ""
) -> None:
    """A generated run is judged only by the experiment, and on the problems that it was run on."""
    runs = [run for run in tracker.runs(name) if run.status == "FINISHED"]
    reasons = outdated(runs, experiment)
    for run in [run for run in runs if run.kind == "generated"]:
        if experiment is None or (run.id in reasons and run.problems_file != problems_file):
            reasons[run.id] = run.stale
        elif run.problems_file != problems_file:
            tracker.set_tags(run.id, {f"{TAG_PREFIX}problems_file": problems_file or None})
    successors = {run.identity for run in runs if not run.superseded}
    reasons |= {
        run.id: "a later run replaced it"
        for run in runs
        if run.superseded and (run.kind == "comparison" or run.identity in successors)
    }
    current = {run.id[:8] for run in runs if not reasons.get(run.id)}
    for run in runs:
        if not current.issuperset(run.compared.split()):
            reasons[run.id] = "a run that it compares is stale or deleted"
        _mark(tracker, run, reasons.get(run.id, ""))


def _mark(tracker: Tracker, run: Run, reason: str) -> None:
    if reason != run.stale:
        tracker.set_tags(run.id, {f"{TAG_PREFIX}stale": reason or None})
        if not (run.wrote and not_ours(run.name, run.wrote)):
            tracker.set_tags(run.id, {"mlflow.runName": STALE * bool(reason) + run.name})
