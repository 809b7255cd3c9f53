"""Our experiments in MLflow, whatever a user has since called them or written in them."""

import logging
from typing import Any

from cotstudy.tracking.client import Client
from cotstudy.tracking.location import artifact_root, tracking_uri
from cotstudy.tracking.run import DESCRIPTION, TAG_PREFIX, fingerprint, not_ours
from cotstudy.tracking.views import view_tags

log = logging.getLogger(__name__)

NAME, WROTE = f"{TAG_PREFIX}experiment", f"{TAG_PREFIX}wrote"
KIND = {"mlflow.experimentKind": "custom_model_development"}  # or the UI asks which it is


def own_name(experiment: Any) -> str:
    """The name that it was last run under."""
    return experiment.tags.get(NAME, experiment.name)


def find(client: Client, name: str) -> Any:
    """By our name for it, or else by the UI's. It may be a deleted one."""
    named = client.get_experiment_by_name(name)
    if named and named.tags.get(NAME) == name:
        return named
    ours = client.all_experiments(deleted=True, where=f"tags.`{NAME}` LIKE '%'")
    return next((each for each in ours if own_name(each) == name), named)


def open_experiment(client: Client, name: str, description: str) -> str:
    if (found := find(client, name)) is None:
        location = artifact_root() if tracking_uri().startswith("sqlite:") else None
        found = client.get_experiment(client.create_experiment(name, location))
    if found.lifecycle_stage == "deleted":
        _restore_without_runs(client, found)
    wanted = view_tags(found) | {NAME: name} | _description_tags(found.tags, description)
    for key, value in (KIND | found.tags | wanted).items():
        if found.tags.get(key) != value:
            client.set_experiment_tag(found.experiment_id, key, value)
    return found.experiment_id


def _restore_without_runs(client: Client, experiment: Any) -> None:
    """A deleted experiment keeps its name, so it must come back. MLflow then revives every run."""
    client.restore_experiment(experiment.experiment_id)
    for run in client.all_runs([experiment.experiment_id]):
        client.delete_run(run.info.run_id)
    log.info(f"The experiment '{experiment.name}' was deleted. It is back, without its old runs.")


def _description_tags(tags: dict[str, str], description: str) -> dict[str, str]:
    """The file's description, unless the user has edited the one in MLflow."""
    wrote = fingerprint(description)
    is_edited = not_ours(tags.get(DESCRIPTION, ""), tags.get(WROTE, wrote))
    if not description or is_edited or tags.get(WROTE) == wrote:
        return {}
    return {DESCRIPTION: description, WROTE: wrote}
