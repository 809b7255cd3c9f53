"""Finds the stored runs of an experiment for `compare`, `report` and `export`.

The experiment's file may have changed since the runs, or be gone. They are then shown as they were.
An *owner* is a store that made runs. A *design* is the settings for comparing runs, such as the
control and the measure.
"""

from dataclasses import dataclass

from cotstudy.errors import StudyError, suggest
from cotstudy.experiment.load import load_experiment
from cotstudy.experiment.locate import has_file, known_experiments
from cotstudy.experiment.resolved import Design, Experiment
from cotstudy.storage.deleted import deletion_notice
from cotstudy.storage.file import Run
from cotstudy.storage.owners import OURS
from cotstudy.storage.run_store import RunStore, name_in_store, try_load_experiment
from cotstudy.storage.run_writer import open_run_store, open_tracker
from cotstudy.storage.status import changes_in_file
from cotstudy.storage.tracking.location import has_store


class NoRuns(StudyError):
    """An experiment has no runs, but it has a file from which `cotstudy run` can make them."""


@dataclass(frozen=True)
class StoredRuns:
    """The runs of an experiment that one store made, and the settings to compare them by."""

    run_store: RunStore
    owner: str
    runs: list[Run]  # the stale ones too
    design: Design
    file: Experiment | None  # the experiment's file today, if `design` was taken from it
    notes: list[str]  # to show to the user


def find_runs(name: str, owner: str | None = None) -> StoredRuns:
    """Return the runs of an experiment that one store made, with the settings to compare them by.

    `owner` is the start of that store's name. The default is this store, or if it has no runs, the
    only other store that has some. Raise an error if there are no runs.

    The settings come from the experiment's file if that still describes the runs, and otherwise
    from what was stored with the runs.
    """
    if not has_store():
        raise _no_runs_error(name, None)
    tracker = open_tracker()
    run_store = open_run_store(tracker, name_in_store(name, tracker))
    owners = run_store.owners()
    if not owners:
        raise _no_runs_error(name, run_store)
    owner = _chosen_owner(name, owners, owner)
    runs = run_store.runs(owner)
    current_runs = [run for run in runs if not run.stale]

    experiment, file_notes = _usable_experiment(name, run_store, owner, current_runs)
    design = experiment.design if experiment else run_store.design(owner, runs)
    if design:  # An old design may have a swept API key in a condition's name.
        design = design.with_public_names(run.settings.condition for run in runs if run.settings)
    return StoredRuns(
        run_store=run_store,
        owner=owner,
        runs=runs,
        design=_completed_design(design, current_runs),
        file=experiment,
        notes=[*_owner_notes(owner, owners), *file_notes],
    )


def _owner_notes(owner: str, all_owners: list[str]) -> list[str]:
    """Return a note if the runs shown are another store's, or if other stores' are not shown."""
    if owner != OURS:
        return [f"These runs were made by {owner}, and not in this store."]
    other_owners = [name for name in all_owners if name != OURS]
    if other_owners:
        return [f"Not shown: the runs of {', '.join(other_owners)}. To see them, use --owner."]
    return []


def _usable_experiment(
    name: str, run_store: RunStore, owner: str, current_runs: list[Run]
) -> tuple[Experiment | None, list[str]]:
    """Return the experiment from today's file if it can describe these runs, and any notes.

    The experiment is None if the file is missing or does not load. A file that has changed since
    the runs is used only if the runs are our own, and the file still has the condition of at least
    one run. The notes tell the user of a broken or changed file. A colleague's runs get no notes.
    """
    experiment, load_error = try_load_experiment(name, run_store.experiment)
    if experiment is None:
        if load_error and owner == OURS:
            return None, [f"Shown as it was run, since its file cannot be used now: {load_error}"]
        return None, []

    changed_parts = _changed_parts(experiment, current_runs)
    if not changed_parts:
        return experiment, []
    if owner != OURS:
        return None, []
    note = (
        f"{experiment.path.name} has changed since these runs, in {', '.join(changed_parts)}. "
        "The conditions that it still has are shown as they were run. "
        "Run it again to bring them up to date."
    )
    shares_a_condition = any(run.condition in experiment.conditions for run in current_runs)
    return (experiment if shares_a_condition else None), [note]


def _completed_design(design: Design | None, runs: list[Run]) -> Design:
    """Fill in the control, and the `primary` conditions to test against it, for imported runs.

    A design that lists its conditions, as a full experiment's does, is returned as it is. Otherwise
    the control defaults to "standard", or failing that to the condition of the first of `runs`,
    which come oldest first. All other conditions are primary.
    """
    if design and design.conditions:
        return design
    conditions = list(dict.fromkeys(run.condition for run in runs))
    if design and design.control:
        control = design.control
    elif "standard" in conditions:
        control = "standard"
    else:
        control = conditions[0] if conditions else ""
    standard_first = sorted(conditions, key=lambda name: 0 if name == "standard" else 1)
    primary = tuple(name for name in standard_first if name != control)
    if design:
        return design.model_copy(update={"control": control, "primary": primary})
    return Design(control=control, primary=primary)


def _chosen_owner(experiment: str, owners: list[str], name_prefix: str | None) -> str:
    """Return the name of the store whose runs to show, out of `owners`.

    With --owner, it is the one that begins with that value, `name_prefix`. Without the flag, it is
    this store (`OURS`) if that has runs, and otherwise the only other store that has some.
    """
    other_owners = [owner for owner in owners if owner != OURS]
    if name_prefix is None:
        if OURS in owners:
            return OURS
        if len(other_owners) == 1:
            return other_owners[0]
        raise StudyError(
            f"You have no runs of '{experiment}'. Choose an --owner: {', '.join(other_owners)}."
        )
    matches = [owner for owner in other_owners if owner.lower().startswith(name_prefix.lower())]
    if len(matches) != 1:
        advice = (
            suggest(name_prefix, other_owners) if other_owners else "All its runs are your own."
        )
        raise StudyError(f"'{experiment}' has no single owner called '{name_prefix}'. {advice}")
    return matches[0]


def _changed_parts(experiment: Experiment, runs: list[Run]) -> list[str]:
    """Name each part of the experiment's file that has changed since any of the runs, once."""
    parts = [part for run in runs for part in changes_in_file(experiment, run)]
    return list(dict.fromkeys(parts))


def _no_runs_error(name: str, run_store: RunStore | None) -> StudyError:
    """Return the most helpful error for an experiment in which nobody has a finished run.

    Its runs may be deleted, it may not have been run yet, or its name may be misspelt. If its
    file has a mistake, the error about that is raised instead.
    """
    if has_file(name):
        load_experiment(name)  # This raises an error for any mistake in the file.
    # `deleted()` leaves out the runs that are stale, since restoring those would not help.
    if run_store and (deleted_runs := run_store.deleted()):
        mlflow_runs = [mlflow_run for _, mlflow_run in deleted_runs]
        notice = deletion_notice(run_store.tracker, mlflow_runs)
        return NoRuns(f"{notice} Or make new runs.") if has_file(name) else StudyError(notice)
    if has_file(name):
        return NoRuns(f"'{name}' has no finished run.")

    known_names = set(known_experiments())
    if run_store:
        tracker = run_store.tracker
        if any(run.is_from_cotstudy for run in tracker.runs(name, include_deleted=True)):
            return StudyError(f"'{name}' has no finished run that is not deleted in MLflow.")
        names_by_id = tracker.experiment_names()
        names_with_runs = {
            names_by_id[run.experiment_id] for run in tracker.runs() if run.is_from_cotstudy
        }
        known_names |= names_with_runs - {name}
    return StudyError(f"There is no experiment '{name}'. {suggest(name, sorted(known_names))}")
