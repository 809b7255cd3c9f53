"""What MLflow's UI opens on. Left alone, that is a tracing page, and then no metric."""

import json
import sqlite3
from contextlib import closing, suppress
from typing import Any

from cotstudy.tracking.location import DATABASE, is_read_only, remote_uri
from cotstudy.tracking.run import TAG_PREFIX

VIEW = "cotstudy"
VIEWS = {  # by key: a name and a search
    VIEW: ("All runs", ""),
    f"{VIEW}-current": ("Without stale runs", f"tags.`{TAG_PREFIX}stale` IS NULL"),
}
METRICS = {  # with widths that fit a window of 1440 pixels
    "accuracy": 95,
    "measure/calculator_accuracy": 200,
    "time/useful_seconds": 150,
    "time/loop_seconds": 135,
    "progress": 80,
}
WIDTHS = {
    "attributes.`Run Name`": 320,
    "runDateAndNestInfo": 133,
    **{f"metrics.`{name}`": width for name, width in METRICS.items()},
    "duration": 80,
    "attributes.`Description`": 900,
}
TABLE = {
    "selectedColumns": [*(f"metrics.`{name}`" for name in METRICS), "attributes.`Description`"],
    "columnOrder": list(WIDTHS),
    "columnWidths": WIDTHS,
}


def view_tags(experiment: Any) -> dict[str, str]:
    """Our saved views, as the UI writes its own. One that the user has saved over is left out."""
    tags, created = {}, experiment.creation_time or 0
    for key, (name, search) in VIEWS.items():
        tag, state = f"mlflow.sharedViewState.{key}", json.dumps(TABLE | {"searchFilter": search})
        if json.loads(experiment.tags.get(tag, "{}")).get("updatedAt", created) == created:
            view = {"name": name, "createdAt": created, "updatedAt": created, "state": state}
            tags[tag] = json.dumps(view)
    return tags


def browser_defaults(experiment_ids: list[str]) -> dict[str, str]:
    """For the browser's local storage, where the UI remembers its mode and each table's columns."""
    tables = {
        f'MLflowLocalStorage-1.1-ExperimentPage-["{each}"]-ReactComponentState': json.dumps(TABLE)
        for each in experiment_ids
    }
    return tables | {
        "mlflow.workflowType_v1": json.dumps("machine_learning"),
        "mlflow.assistant.fab.autoOpenedOnFirstLoad_v1": "true",  # or it covers the metrics
    }


def put_progress_last() -> None:
    """The Compare chart opens on a run's first metric, and no call of MLflow's reorders them."""
    if remote_uri() or is_read_only():
        return
    with suppress(sqlite3.Error), closing(sqlite3.connect(DATABASE)) as database, database:
        database.execute(
            "REPLACE INTO latest_metrics SELECT * FROM latest_metrics WHERE key = 'progress' "
            "AND run_uuid IN (SELECT run_uuid FROM tags WHERE key = ?)",
            (f"{TAG_PREFIX}kind",),
        )
