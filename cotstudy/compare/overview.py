"""`cotstudy list`: every experiment, and how much of it is done."""

from cotstudy.compare.matching import choose_runs
from cotstudy.errors import StudyError
from cotstudy.experiment.load import load_experiment
from cotstudy.experiment.locate import known_experiments
from cotstudy.report.tables import Table
from cotstudy.settings import Selection
from cotstudy.tracking.location import has_store
from cotstudy.tracking.tracker import Run, Tracker


def overview() -> Table:
    tracker, files = Tracker() if has_store() else None, known_experiments()
    rows = []
    for name in sorted({*files, *(tracker.experiment_names().values() if tracker else ())}):
        runs = tracker.runs(name) if tracker else []
        if name in files:
            rows.append([name, *_state(name, runs)])
        elif imported := choose_runs(runs, None, Selection()):
            rows.append([name, f"{len(imported)} imported", ""])
    return Table("experiments", "Experiments", ["Name", "Runs done", "Question"], rows)


def _state(name: str, runs: list[Run]) -> tuple[str, str]:
    try:
        experiment = load_experiment(name)
    except StudyError as error:
        return "invalid", str(error)
    chosen = choose_runs(runs, experiment, Selection())
    keys = [(model.title, each) for model in experiment.models for each in experiment.conditions]
    found = [chosen[key].params for key in keys if key in chosen]
    partial = sum("limit" in params or "missing_problem_sets" in params for params in found)
    done = f"{len(found) - partial} of {len(keys)}" + (f", {partial} in part" if partial else "")
    return done, experiment.description
