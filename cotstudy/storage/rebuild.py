"""Rebuilds a lost local database from the runs' folders, in steps that can all be repeated."""

import logging
from collections.abc import Callable
from pathlib import Path

from cotstudy.storage.file import RUN_FILE_NAME, UNREADABLE, digest_of
from cotstudy.storage.judgements import JUDGEMENTS, JUDGES_FILE
from cotstudy.storage.tracking.deletions import recorded_deletions
from cotstudy.storage.tracking.location import artifacts_folder, database_path
from cotstudy.storage.tracking.recovery import delete_again
from cotstudy.storage.tracking.tracker import Tracker

log = logging.getLogger(__name__)


def rebuild(tracker: Tracker, log_again: Callable[[str, bytes], None]) -> None:
    """Log the runs again from their folders into a new database, and repeat the user's deletions.

    `log_again` logs one run, given its id and the content of its file. A damaged run is skipped
    with a warning, and a file that is in two folders is logged once.
    """
    paths_by_run_id = _run_files()
    deletions = recorded_deletions(database_path())
    deleted_run_ids = deletions.keys()
    # A run that was deleted alone, and not with its whole experiment, has None for the experiment.
    deleted_experiment_by_run_id = {
        run_id: experiment_id
        for run_id, experiment_id in deletions.items()
        if experiment_id is not None
    }
    # A rebuild that was interrupted has logged these already.
    finished_ids = {
        run.id for run in tracker.runs(include_deleted=True) if run.status == "FINISHED"
    }

    def log_runs(run_ids: list[str]) -> None:
        """Log each of these runs from its file, unless it is logged already or is damaged."""
        for run_id in run_ids:
            if run_id not in finished_ids:
                try:
                    log_again(run_id, paths_by_run_id[run_id].read_bytes())
                except UNREADABLE:
                    log.warning(f"Run {run_id[:8]} is damaged, so it is not logged again.")

    # Each deleted experiment is rebuilt and deleted first. Experiments are found by name, so its
    # runs would otherwise be mixed with those of a later experiment of the same name.
    for experiment_id in sorted(set(deleted_experiment_by_run_id.values())):
        run_ids = [
            run_id
            for run_id in paths_by_run_id
            if deleted_experiment_by_run_id.get(run_id) == experiment_id
        ]
        log_runs(run_ids)
        delete_again(tracker, run_ids, with_experiment=True)

    ids_in_active_experiments = [
        run_id for run_id in paths_by_run_id if run_id not in deleted_experiment_by_run_id
    ]
    log_runs(ids_in_active_experiments)
    delete_again(tracker, deleted_run_ids, with_experiment=False)


def judges_digest(run_id: str) -> str:
    """Return the digest of the judges' answers in a run's folder, or "" if none can be read."""
    try:
        content = (artifacts_folder() / run_id / "artifacts" / JUDGES_FILE).read_bytes()
        JUDGEMENTS.validate_json(content)
    except (FileNotFoundError, ValueError):
        return ""
    return digest_of(content)


def _run_files() -> dict[str, Path]:
    """Return the path of each run's `run.json` on disk, by the run's id, oldest run first.

    A run that was logged twice has identical files in two folders. It is listed once, with the id
    and path of its newer folder, at the place in the order that its older folder would have.
    """
    paths = sorted(
        artifacts_folder().glob(f"*/artifacts/{RUN_FILE_NAME}"),
        key=lambda path: path.stat().st_mtime,
    )
    latest_by_digest = {digest_of(path.read_bytes()): path for path in paths}
    # A path ends in RUN_ID/artifacts/run.json.
    return {path.parent.parent.name: path for path in latest_by_digest.values()}
