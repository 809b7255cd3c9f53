"""Saved views of the UI's run table, which by default shows no metric."""

import json

VIEW = "cotstudy"
COLUMNS = ("accuracy", "chance/shuffled", "measure/loop", "time/total_seconds", "progress")
VIEWS = {
    f"mlflow.sharedViewState.{VIEW}": json.dumps(
        {"selectedColumns": ["attributes.`Dataset`", *(f"metrics.`{name}`" for name in COLUMNS)]}
    ),
}
