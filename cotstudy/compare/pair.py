"""Builds a study of any two runs that the user names, for `compare --runs A B`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cotstudy.compare.pull import apply_measure_and_by, pull_study, read_arm
from cotstudy.compare.study import Arm, Study
from cotstudy.errors import StudyError, suggest
from cotstudy.experiment.resolved import Design
from cotstudy.settings import Selection
from cotstudy.storage.deleted import how_to_restore
from cotstudy.storage.file import Run, run_name
from cotstudy.storage.owners import OURS
from cotstudy.storage.run_store import RunStore, name_in_store, try_load_experiment
from cotstudy.storage.run_tracker import RunTracker
from cotstudy.storage.run_writer import open_run_store, open_tracker
from cotstudy.storage.tracking.location import has_store
from cotstudy.storage.tracking.tracker import MlflowRun

MOST_RUNS_LISTED = 20  # in the error for an ambiguous name


@dataclass(frozen=True)
class LocatedRun:
    """A run, with its experiment's `RunStore` and the name of the store that made it."""

    run_store: RunStore
    owner: str  # `OURS`, or the name of another store, such as "ana-3f9a1c"
    run: Run


def pull_experiment_or_runs(
    experiment: str | None, runs: Sequence[str] | None, selection: Selection
) -> Study:
    """Return the study of a whole experiment or, if `runs` is given, of those two runs."""
    if experiment and runs is None:
        return pull_study(experiment, selection)
    if runs is None or isinstance(runs, str) or len(runs) != 2:
        raise StudyError("Name an experiment, or two runs: --runs A B, or in Python runs=(A, B).")
    # --measure and --by only say how to compare. Every other flag would choose among runs.
    flags_that_choose_runs = replace(selection, measure=None, by=None)
    if flags_that_choose_runs != Selection():
        raise StudyError("--runs names both runs, so no other flag can choose them.")
    control, other = runs
    return apply_measure_and_by(pull_pair(control, other, experiment or None), selection)


def pull_pair(control: str, other: str, experiment: str | None = None) -> Study:
    """Return a study that tests the run `other` against the run `control`.

    Each is given by its name in MLflow's UI, as `[EXPERIMENT/]MODEL/CONDITION`, or by the start of
    its id. With `experiment`, only that experiment's runs are searched.
    """
    if not has_store():
        raise StudyError("There are no runs in this folder yet.")
    tracker = open_tracker()
    if experiment:
        experiment = name_in_store(experiment, tracker)
    located_control = _find_run(control, tracker, experiment)
    located_other = _find_run(other, tracker, experiment)
    if located_control.run.id == located_other.run.id:
        raise StudyError(f"'{control}' and '{other}' are the same run.")

    control_name = _display_name(located_control, located_other)
    other_name = _display_name(located_other, located_control)
    control_arm, control_grader = _read_arm_and_grader(located_control, control_name)
    other_arm, other_grader = _read_arm_and_grader(located_other, other_name)
    notes = _notes_on_origin([located_control, located_other])
    if control_grader != other_grader:
        notes.append("The two runs have different graders.")
    arms = [control_arm, other_arm]
    return Study(
        name="two runs",
        arms=arms,
        control=control_name,
        primary=(other_name,),
        grader=other_grader or control_grader,
        conditions={arm.condition: arm.run.settings.condition for arm in arms if arm.run.settings},
        notes=notes,
        control_model=located_control.run.model,
    )


def _notes_on_origin(located_runs: list[LocatedRun]) -> list[str]:
    """Return a note for each run that another store made, and for each that no longer counts."""
    notes = [
        f"{located.run.name} was made by {located.owner}."
        for located in located_runs
        if located.owner != OURS
    ]
    stale_runs = [located.run for located in located_runs if located.run.stale]
    return notes + [f"Run {run.id[:8]} is stale: {run.stale}." for run in stale_runs]


def _read_arm_and_grader(located: LocatedRun, display_name: str) -> tuple[Arm, str | None]:
    """Score a run as its own experiment does, and return its arm and that experiment's grader.

    The arm has `display_name` in place of its condition's name, which both runs may share.
    """
    run_store = located.run_store
    file, _ = try_load_experiment(
        name_or_path=run_store.experiment, experiment=run_store.experiment
    )
    # A design is an experiment's plan of analysis, with its grader and prices. Our own run takes it
    # from today's experiment file, if there is one. Any other run takes the design stored with it.
    design: Design | None
    if file and located.owner == OURS:
        design = file.design
    else:
        design = run_store.design(located.owner, [located.run])
    grader = design.grader if design else None
    arm = read_arm(run_store, located.run, design)
    return replace(arm, condition=display_name), grader


def _display_name(located: LocatedRun, other: LocatedRun) -> str:
    """Return the name to show for one of two compared runs, such as "cot (bfloat16)".

    It is the run's condition, and then in brackets the store that made it, if that is not ours, and
    any experiment or setting that distinguishes it from the other run.
    """
    run = located.run
    qualifiers = [f"by {located.owner}"] if located.owner != OURS else []
    has_same_names = run.model == other.run.model and run.condition == other.run.condition
    if located.run_store.experiment != other.run_store.experiment:
        qualifiers.append(located.run_store.experiment)
    elif located.owner == other.owner and has_same_names:
        # `computed_by` has the engine, the device and the precision.
        setting_pairs = zip(run.computed_by, other.run.computed_by, strict=True)
        differing_settings = [
            setting
            for setting, other_setting in setting_pairs
            if setting and setting != other_setting
        ]
        qualifiers += differing_settings or [run.id[:8]]
    return f"{run.condition} ({', '.join(qualifiers)})" if qualifiers else run.condition


def _find_run(name_or_id: str, tracker: RunTracker, experiment: str | None) -> LocatedRun:
    """Return the one run that a name or the start of an id stands for.

    Raise a `StudyError` if no run matches, if all that do are deleted, or if several tie.
    """
    experiment_names = tracker.experiment_names()
    matches = _matching_runs(name_or_id, tracker, experiment, experiment_names)
    # A deleted experiment is not in `experiment_names`, and its runs count as deleted.
    undeleted_matches = {
        run.id: run
        for run in matches
        if not run.is_deleted and run.experiment_id in experiment_names
    }
    if not undeleted_matches:
        advice = how_to_restore(tracker, matches[-1:])  # Restoring one of them is enough.
        raise StudyError(f"The run '{name_or_id}' is deleted in MLflow. {advice}")
    matched_experiments = {
        experiment_names[run.experiment_id] for run in undeleted_matches.values()
    }
    # MLflow's entry is not enough: each run is looked up, to learn which store made it.
    candidates = [
        LocatedRun(run_store, owner, run)
        for run_store in (open_run_store(tracker, name) for name in matched_experiments)
        for owner in run_store.owners()
        for run in run_store.runs(owner)
        if run.id in undeleted_matches
    ]
    return _preferred_run(name_or_id, candidates, undeleted_matches)


def _matching_runs(
    name_or_id: str, tracker: RunTracker, experiment: str | None, experiment_names: dict[str, str]
) -> list[MlflowRun]:
    """Return the finished runs that have this name, or else those whose id starts with it.

    Deleted runs are included. Raise a `StudyError` if no run matches. `experiment_names` has each
    experiment's name by its id.
    """
    runs = [
        run
        for run in tracker.runs(experiment, include_deleted=True)
        if run.is_finished_with_replies
    ]
    name = _normalize(name_or_id)
    matches = [
        run
        for run in runs
        if name in _accepted_names(run, experiment_names.get(run.experiment_id, ""))
    ]
    if name_or_id and not matches:
        matches = [run for run in runs if run.id.startswith(name_or_id.lower())]
    if not matches:
        known_names = sorted({_normalize(run.name) for run in runs if not run.is_deleted})
        advice = suggest(name_or_id, known_names) if known_names else ""
        raise StudyError(f"No finished run has the name or id '{name_or_id}'. {advice}")
    return matches


def _preferred_run(
    name_or_id: str, candidates: list[LocatedRun], mlflow_runs: dict[str, MlflowRun]
) -> LocatedRun:
    """Choose among the runs that match a name, or raise a `StudyError` if several tie.

    A run that still counts (is not stale) comes first, then one that this store made, and then one
    that MLflow's UI shows under that very name. `mlflow_runs` has each candidate's entry in MLflow,
    by its id.
    """

    def preference(candidate: LocatedRun) -> tuple[bool, bool, bool]:
        """Return a key that is highest for the run that the user most likely means."""
        name_in_ui = _normalize(mlflow_runs[candidate.run.id].name)
        # The user may have typed "demo/gpt2/cot" for "gpt2/cot". The leading slashes keep
        # "distilgpt2/cot" from matching too.
        is_name_in_ui = f"/{_normalize(name_or_id)}".endswith(f"/{name_in_ui}")
        return not candidate.run.stale, candidate.owner == OURS, is_name_in_ui

    highest_preference = max(map(preference, candidates), default=None)
    finalists = [
        candidate for candidate in candidates if preference(candidate) == highest_preference
    ]
    if len(finalists) != 1:
        choices = ", ".join(
            f"{finalist.run.id[:8]} ({finalist.run_store.experiment}/{finalist.run.name})"
            for finalist in finalists[-MOST_RUNS_LISTED:]
        )
        raise StudyError(f"'{name_or_id}' is {len(finalists)} runs. Choose an id: {choices}.")
    return finalists[0]


def _accepted_names(run: MlflowRun, experiment: str) -> set[str]:
    """Return every name by which a user may mean this run, normalized."""
    model = run.params.get("model", "")
    condition = run.params.get("condition", "")
    names = [run.name, run_name(model, condition), f"{model}/{condition}", condition]
    return {_normalize(prefix + name) for name in names for prefix in ("", f"{experiment}/")}


def _normalize(name: str) -> str:
    """Return a run's name in lower case, with a slash for its " · ", which is hard to type."""
    return name.strip().lower().replace(" · ", "/")
