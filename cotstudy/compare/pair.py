"""Any two runs, as a study."""

from cotstudy.compare.pull import read_arm
from cotstudy.compare.study import Study
from cotstudy.errors import StudyError
from cotstudy.tracking.tracker import Tracker


def pull_pair(control_id: str, other_id: str) -> Study:
    """Any two runs, as control and condition. Each is named by its id's first characters."""
    tracker = Tracker()
    runs = [run for run in tracker.runs(deleted=True) if run.kind != "comparison"]
    pair = []
    for wanted in control_id, other_id:
        found = [run for run in runs if run.id.startswith(wanted) and run.status == "FINISHED"]
        if len(found) != 1:
            raise StudyError(f"'{wanted}' must begin the id of one finished run, not {len(found)}.")
        pair += found
    if pair[0] is pair[1]:
        raise StudyError("Both ids name the same run.")
    model = " vs ".join(dict.fromkeys(run.model.rpartition("/")[2] for run in pair))
    arms = [
        read_arm(tracker, run, model, f"{run.params['condition']} ({run.id[:8]})") for run in pair
    ]
    return Study("two runs", arms, arms[0].condition, (arms[1].condition,))
