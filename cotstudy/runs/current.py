"""Finds one owner's runs of an experiment. Its file need not be there, or still be the same."""

from dataclasses import dataclass

from cotstudy.errors import StudyError, suggest
from cotstudy.experiment.load import load_experiment
from cotstudy.experiment.locate import has_file, known_experiments
from cotstudy.experiment.resolved import Design, Experiment
from cotstudy.runs.file import Run
from cotstudy.runs.ledger import OURS, Ledger, name_in_store, todays_file
from cotstudy.runs.logbook import open_tracker
from cotstudy.tracking.location import has_store
from cotstudy.tracking.tracker import Tracker


class NoRuns(StudyError):
    pass


@dataclass(frozen=True)
class Found:
    ledger: Ledger
    owner: str
    runs: list[Run]  # the stale ones too
    design: Design
    file: Experiment | None  # if the design is that of today's file
    notes: list[str]


def find_runs(name: str, owner: str | None = None) -> Found:
    """By default ours, or if we have none, those of the only other owner."""
    tracker = open_tracker() if has_store() else None
    ledger = Ledger(tracker, name_in_store(name, tracker)) if tracker else None
    if ledger is None or not (owners := ledger.owners()):
        raise _no_runs(name, tracker)
    owner = _chosen_owner(name, owners, owner)
    runs, notes = ledger.runs(owner), []
    if owner != OURS:
        notes.append(f"These runs were made by {owner}, and not in this store.")
    elif others := ", ".join(owners[1:]):
        notes.append(f"Not shown: the runs of {others}. To see them, use --owner.")
    file, fault = todays_file(name, ledger.experiment)
    if fault and owner == OURS:
        notes.append(f"Shown as it was run, since its file cannot be used now: {fault}")
    current = [run for run in runs if not run.stale]
    if file and (changed := ", ".join(_differences(file, current))):
        if owner == OURS:
            notes.append(
                f"{file.path.name} has changed since these runs, in {changed}. The conditions that "
                "it still has are shown as they were run. Run it again to bring them up to date."
            )
        is_unrelated = not any(run.condition in file.conditions for run in current)
        file = None if owner != OURS or is_unrelated else file
    design = file.design if file else ledger.design(owner, runs)
    return Found(ledger, owner, runs, _completed(design, current), file, notes)


def _completed(design: Design | None, runs: list[Run]) -> Design:
    """Where no file has conditions, the control is `standard`, or else the first import."""
    if design and design.conditions:
        return design
    names = [*dict.fromkeys(run.condition for run in runs)]
    names.sort(key=lambda name: name != "standard")
    control = (design and design.control) or next(iter(names), "")
    roles = {"control": control, "primary": tuple(name for name in names if name != control)}
    return design.model_copy(update=roles) if design else Design.model_validate(roles)


def _chosen_owner(name: str, owners: list[str], wanted: str | None) -> str:
    others = [each for each in owners if each != OURS]
    if wanted is None and (OURS in owners or len(others) == 1):
        return owners[0]
    if wanted is None:
        raise StudyError(f"You have no runs of '{name}'. Choose an --owner: {', '.join(others)}.")
    fitting = [each for each in others if each.lower().startswith(wanted.lower())]
    if len(fitting) != 1:
        advice = suggest(wanted, others) if others else "All its runs are your own."
        raise StudyError(f"'{name}' has no single owner called '{wanted}'. {advice}")
    return fitting[0]


def _differences(file: Experiment, runs: list[Run]) -> list[str]:
    found = (file.differences(run.model, run.asked) for run in runs if run.asked)
    return list(dict.fromkeys(each for own in found for each in own))


def _no_runs(name: str, tracker: Tracker | None) -> StudyError:
    if has_file(name):
        load_experiment(name)  # a mistake in it says more
        return NoRuns(f"'{name}' has no finished run.")
    names = set(known_experiments())
    if tracker:
        ours = tracker.experiment_names()
        names |= {ours[run.experiment_id] for run in tracker.runs() if run.kind} - {name}
        if any(run.kind for run in tracker.runs(name, deleted=True)):
            return StudyError(f"'{name}' has no finished run that is not deleted in MLflow.")
    return StudyError(f"There is no experiment '{name}'. {suggest(name, sorted(names))}")
