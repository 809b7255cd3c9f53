"""Settings that make MLflow's UI open on a table of runs with our metrics as its columns.

Without them it opens on a page about tracing, and its table of runs shows no metric.
"""

import json
from collections.abc import Mapping

TAG_PREFIX = "cotstudy."
STALE = f"tags.`{TAG_PREFIX}stale`"
OWNER = f"tags.`{TAG_PREFIX}owner`"
DESCRIPTION = "attributes.`Description`"
VIEW = "cotstudy"
VIEWS = {  # by key: a name and a search
    VIEW: ("All runs", ""),
    f"{VIEW}-current": ("Without stale runs", f"{STALE} IS NULL"),
}
# These are the table's columns in order, in pixels. Those up to the owner fit a window of 1440.
WIDTHS = {
    "attributes.`Run Name`": 290,
    "runDateAndNestInfo": 133,
    STALE: 113,
    "metrics.`accuracy`": 85,
    "metrics.`time/useful_seconds`": 150,
    "metrics.`time/loop_seconds`": 135,
    "metrics.`progress`": 80,
    OWNER: 120,
    "metrics.`measure/calculator_accuracy`": 200,
    "duration": 80,
    DESCRIPTION: 900,
}
TABLE = {
    # The UI shows its own columns, such as the run's name, without their being selected.
    "selectedColumns": [
        STALE,
        *(column for column in WIDTHS if column.startswith("metrics.")),
        OWNER,
        DESCRIPTION,
    ],
    "columnOrder": list(WIDTHS),
    "columnWidths": WIDTHS,
}


def with_view_tags(experiment_tags: Mapping[str, str], created: int) -> dict[str, str]:
    """Return an experiment's tags, with one added for each of our saved views of the run table.

    A view that the user has edited stays as it is. We also set MLflow's own "kind" of experiment,
    which its UI would otherwise ask for. `created` is when the experiment was created, in
    milliseconds since 1970.
    """
    tags = {"mlflow.experimentKind": "custom_model_development", **experiment_tags}
    for key, (name, search) in VIEWS.items():
        tag_name = f"mlflow.sharedViewState.{key}"
        heading = {"name": name, "createdAt": created, "updatedAt": created}
        # A view is a JSON object that begins with the fields of `heading`. Editing the view in the
        # UI changes `updatedAt`, so a view that still begins as we wrote it is unedited.
        our_json_prefix = json.dumps(heading).removesuffix("}")
        if tag_name not in tags or tags[tag_name].startswith(our_json_prefix):
            state = json.dumps(TABLE | {"searchFilter": search})
            tags[tag_name] = json.dumps(heading | {"state": state})
    return tags


def browser_defaults(experiment_ids: list[str]) -> dict[str, str]:
    """Return entries for the browser's local storage, which set the UI's mode and its columns."""
    defaults = {}
    for experiment_id in experiment_ids:
        key = f'MLflowLocalStorage-1.1-ExperimentPage-["{experiment_id}"]-ReactComponentState'
        defaults[key] = json.dumps(TABLE)
    return defaults | {
        "mlflow.workflowType_v1": json.dumps("machine_learning"),
        # Without this, the assistant's panel opens and covers the metrics.
        "mlflow.assistant.fab.autoOpenedOnFirstLoad_v1": "true",
    }
