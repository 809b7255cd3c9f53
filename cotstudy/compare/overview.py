"""Every experiment, and how much of it is done."""

from collections.abc import Iterator
from dataclasses import dataclass

from cotstudy.errors import StudyError
from cotstudy.experiment.load import load_experiment
from cotstudy.experiment.locate import known_experiments
from cotstudy.experiment.matching import choose_runs
from cotstudy.settings import Selection
from cotstudy.tracking.location import has_store
from cotstudy.tracking.run import Run
from cotstudy.tracking.tracker import Tracker


@dataclass(frozen=True)
class Status:
    name: str
    description: str = ""
    runs: int = 0  # that its file asks for
    finished: int = 0
    partial: int = 0  # finished, but on fewer problems
    is_valid: bool = True


def overview() -> Iterator[Status]:
    tracker, files = Tracker() if has_store() else None, known_experiments()
    for name in sorted({*files, *(tracker.experiment_names().values() if tracker else ())}):
        runs = tracker.runs(name) if tracker else []
        if name in files:
            yield _status(name, runs)
        elif imported := choose_runs(runs, None, Selection()):
            yield Status(name, finished=len(imported))


def _status(name: str, runs: list[Run]) -> Status:
    try:
        experiment = load_experiment(name)
    except StudyError as error:
        return Status(name, str(error), is_valid=False)
    chosen = choose_runs(runs, experiment, Selection())
    keys = [(model.title, each) for model in experiment.models for each in experiment.conditions]
    found = [chosen[key] for key in keys if key in chosen]
    partial = sum(bool(run.limit or run.missing_problem_sets) for run in found)
    return Status(name, experiment.description, len(keys), len(found) - partial, partial)
