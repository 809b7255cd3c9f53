"""Lists every experiment and how much of it is done, for `cotstudy list`."""

from collections.abc import Iterator
from dataclasses import dataclass

from cotstudy.compare.choice import choose_runs, runs_matching_flags
from cotstudy.errors import StudyError
from cotstudy.experiment.load import load_experiment
from cotstudy.experiment.locate import known_experiments
from cotstudy.experiment.resolved import Design
from cotstudy.settings import Selection
from cotstudy.storage.file import Run
from cotstudy.storage.owners import OURS
from cotstudy.storage.run_store import name_in_store
from cotstudy.storage.run_writer import open_run_store, open_tracker
from cotstudy.storage.status import changes_in_file
from cotstudy.storage.tracking.location import has_store


@dataclass(frozen=True)
class Summary:
    """A row of `cotstudy list`."""

    name: str
    description: str = ""
    runs: int = 0  # the number of runs that its file asks for
    finished: int = 0
    partial: int = 0  # finished, but on fewer problems
    is_valid: bool = True


def overview() -> Iterator[Summary]:
    """Yield a summary of each experiment that has a file or stored runs, in order of name.

    Runs that another store made, such as those received in an export, get a separate summary for
    each such store (their owner).
    """
    tracker = open_tracker() if has_store() else None
    file_names = {name_in_store(name, None): name for name in known_experiments()}
    stored_names = set(tracker.experiment_names().values()) if tracker else set()
    for name in sorted({*file_names, *stored_names}):
        run_store = open_run_store(tracker, name) if tracker and name in stored_names else None
        has_file = name in file_names
        if has_file:
            yield _summary_of_file(file_names[name], run_store.runs() if run_store else [])
        if run_store is None:
            continue
        for owner in run_store.owners():
            if owner == OURS and has_file:  # The file's summary has counted these runs.
                continue
            runs = run_store.runs(owner)
            title = name if owner == OURS else f"{name} (by {owner})"
            yield _summary(title, run_store.design(owner, runs), runs)


def _summary_of_file(name: str, runs: list[Run]) -> Summary:
    """Summarise an experiment's file and the runs that still match it, or give the file's error."""
    try:
        file = load_experiment(name)
    except StudyError as error:
        return Summary(name, str(error), is_valid=False)
    unchanged = [run for run in runs if not changes_in_file(file, run)]
    return _summary(name, file.design, unchanged)


def _summary(name: str, design: Design | None, runs: list[Run]) -> Summary:
    """Summarise an experiment, counting the runs that `compare` would show without flags."""
    chosen_runs = choose_runs(runs_matching_flags(runs, Selection()), design)
    if design is None:
        return Summary(name, finished=len(chosen_runs))
    arm_keys = [(model, condition) for model in design.models for condition in design.conditions]
    finished_runs = [chosen_runs[key] for key in arm_keys if key in chosen_runs]
    # A run is partial if it was made with --limit, or if it lacks one of its problem sets.
    partial_count = sum(bool(run.limit or run.missing_problem_sets) for run in finished_runs)
    return Summary(
        name,
        design.description,
        runs=len(arm_keys),
        finished=len(finished_runs) - partial_count,
        partial=partial_count,
    )
