"""Keeps MLflow's stale tags, which are only a view, in agreement with the `RunStore`."""

from cotstudy.storage.run_store import RunStore
from cotstudy.storage.tracking.tracker import MlflowRun

UNFINISHED = "it did not finish"
COMPARES_STALE_RUN = "a run that it compares is stale or gone"
SHORT_RUN_ID_LENGTH = 8


def update_stale_tags(run_store: RunStore) -> None:
    """Correct the stale tag of each run and report that this store logged."""
    for run_id, reason in stale_tag_corrections(run_store).items():
        run_store.tracker.set_tags(run_store.undeleted_mlflow_runs[run_id], {"stale": reason})


def stale_tag_corrections(run_store: RunStore) -> dict[str, str]:
    """Return the right value of each "stale" tag in MLflow that is now wrong, by run id.

    The tag holds the reason why a run no longer counts, and "" means that it should be removed.
    """
    return {
        run_id: reason
        for run_id, reason in _stale_reasons(run_store).items()
        if reason != run_store.undeleted_mlflow_runs[run_id].tags.get("stale", "")
    }


def _stale_reasons(run_store: RunStore) -> dict[str, str]:
    """Return, by id, why each run and report that we logged no longer counts, or "" if it does."""
    reasons = {run.id: run.stale for run in run_store.our_runs_marked_stale_or_current()}

    # A report names the runs that it compares by their short ids, and they may be a colleague's.
    current_ids = [run_id for run_id, reason in reasons.items() if not reason]
    current_ids += [
        run.id for run in run_store.colleagues_finished_mlflow_runs() if "stale" not in run.tags
    ]
    current_short_ids = {run_id[:SHORT_RUN_ID_LENGTH] for run_id in current_ids}

    for mlflow_run in run_store.undeleted_mlflow_runs.values():
        if not run_store.is_logged_by_us(mlflow_run):
            continue
        if mlflow_run.kind == "comparison":
            reasons[mlflow_run.id] = _report_reason(mlflow_run, current_short_ids)
        elif mlflow_run.is_from_cotstudy and mlflow_run.status in ("KILLED", "FAILED"):
            reasons[mlflow_run.id] = UNFINISHED
    return reasons


def _report_reason(report: MlflowRun, current_short_ids: set[str]) -> str:
    """Return why a comparison report is stale, or "" if it is current.

    A report is stale while any run that it compares is not current. If that run is restored, the
    report becomes current again. Any other reason in the report's "stale" tag, such as that a later
    report replaced it, is kept.
    """
    tagged_reason = report.tags.get("stale", "")
    if tagged_reason and tagged_reason != COMPARES_STALE_RUN:
        return tagged_reason
    compared_short_ids = report.tags.get("compared", "").split()
    return "" if current_short_ids.issuperset(compared_short_ids) else COMPARES_STALE_RUN
