"""Any two runs, as a study."""

from cotstudy.compare.pull import read_arm
from cotstudy.compare.study import Study
from cotstudy.errors import StudyError, suggest
from cotstudy.experiment.locate import experiment_name
from cotstudy.tracking.location import has_store
from cotstudy.tracking.run import Run
from cotstudy.tracking.tracker import Tracker


def pull_pair(control: str, other: str, experiment: str | None = None) -> Study:
    """Each is a run's name, `[EXPERIMENT/]MODEL/CONDITION`, or the first characters of its id."""
    if not has_store():
        raise StudyError("There are no runs in this folder yet.")
    tracker = Tracker()
    experiments = tracker.experiment_names()
    runs = [
        r
        for r in tracker.runs(experiment and experiment_name(experiment), deleted=True)
        if r.kind != "comparison" and r.status == "FINISHED"
    ]
    first, second = pair = [_find(wanted, runs, experiments) for wanted in (control, other)]
    if first is second:
        raise StudyError(f"'{control}' and '{other}' are the same run.")
    names = [run.condition for run in pair]
    if first.experiment_id != second.experiment_id:
        names = [f"{run.condition} ({experiments[run.experiment_id]})" for run in pair]
    elif (first.model, first.condition) == (second.model, second.condition):
        names = [f"{run.condition} ({run.id[:8]})" for run in pair]
    arms = [read_arm(tracker, run, run.model, name) for run, name in zip(pair, names, strict=True)]
    return Study("two runs", arms, names[0], (names[1],), control_model=first.model)


def _find(wanted: str, runs: list[Run], experiments: dict[str, str]) -> Run:
    paths = {run.id: f"{experiments[run.experiment_id]}/{_short(run)}" for run in runs}
    found = [
        run
        for run in runs
        if not run.superseded and _plain(wanted) in _names(run, experiments[run.experiment_id])
    ] or [run for run in runs if wanted and run.id.startswith(wanted.lower())]
    if not found:
        names = sorted(set(map(_short, runs)))
        raise StudyError(f"No finished run has the name or id '{wanted}'. {suggest(wanted, names)}")
    if len(found) > 1:
        listed = [f"\n  {run.id[:8]}  {paths[run.id]}, {run.problems} problems" for run in found]
        raise StudyError(f"'{wanted}' is {len(found)} runs. Choose one:{''.join(listed[-20:])}")
    return found[0]


def _names(run: Run, experiment: str) -> set[str]:
    own = _short(run), f"{run.model}/{run.condition}", run.condition
    return {_plain(start + name) for name in own for start in ("", f"{experiment}/")}


def _short(run: Run) -> str:
    return f"{run.model.rpartition('/')[2]}/{run.condition}"


def _plain(name: str) -> str:
    """A slash may stand for the dot in a run's name, which is hard to type."""
    return name.strip().lower().replace(" · ", "/")
