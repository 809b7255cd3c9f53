"""What MLflow's tables show of a run: its digits, its first metrics, its owner and its duration."""

import json
from pathlib import Path

import pytest
from mlflow import MlflowClient

from cotstudy.stats.percent import format_percent
from cotstudy.storage.export import import_export
from cotstudy.storage.run_writer import open_tracker
from cotstudy.storage.summary_metrics import summary_metrics
from cotstudy.storage.tracking.location import tracking_uri
from cotstudy.storage.tracking.tracker import rounded_metric
from cotstudy.storage.tracking.views import with_view_tags

EXPORT = Path(__file__).parents[1] / "fixtures" / "export-2-probes.cotstudy"
VIEW_TAG = "mlflow.sharedViewState.cotstudy"


@pytest.mark.parametrize(
    ("value", "shown"),
    [(1 / 24, "0.04167"), (1234567, "1234567.0"), (0.99999, "0.99999"), (1 / 3e9, "3.333e-10")],
)
def test_a_metric_has_few_digits(value, shown):
    assert str(rounded_metric(value)) == shown


def test_the_metrics_that_matter_sort_first():
    metrics = {"accuracy": 0.5, "chance/p": 0.1, "measure/loop": 0.2, "measure/tokens": 9}
    summary = summary_metrics(metrics, tested_measure="loop")
    assert summary == {"_summary/accuracy": 0.5, "_summary/loop": 0.2, "_summary/tokens": 9}
    assert max(summary) < min(metrics)


def test_an_earlier_releases_view_gains_the_owner_unless_the_user_edited_it():
    def view_after_upgrade(updated):
        view = json.dumps({"name": "All runs", "createdAt": 5, "updatedAt": updated, "state": "{}"})
        return with_view_tags({VIEW_TAG: view}, created=5)[VIEW_TAG]

    assert "cotstudy.owner" in view_after_upgrade(updated=5)
    assert "cotstudy.owner" not in view_after_upgrade(updated=6)


@pytest.mark.slow
def test_a_received_run_has_its_makers_name_and_its_own_duration(store):
    run_id = import_export(EXPORT)[-1]
    tracker = open_tracker()
    run = tracker.run(run_id)
    assert run.tags["owner"] == run.tags["received"] != tracker.owner.name
    assert tracker.who_logged(run) == tracker.owner.name
    info = MlflowClient(tracking_uri()).get_run(run_id).info
    seconds = run.metrics.get("time/elapsed_seconds") or run.metrics["time/total_seconds"]
    assert info.end_time - info.start_time == pytest.approx(1000 * seconds, rel=1e-3, abs=1)
    assert run.metrics["_summary/accuracy"] == run.metrics["accuracy"]


def test_a_rounded_accuracy_is_printed_as_the_exact_one_is():
    for total in 198, 500, 1319:
        shares = [right / total for right in range(total + 1)]
        printed = [format_percent(rounded_metric(share)) for share in shares]
        assert printed == [format_percent(share) for share in shares]
