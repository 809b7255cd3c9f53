"""Puts a run in another's place, and keeps in view what the user wrote on the old one."""

import logging

from cotstudy.tracking.run import DESCRIPTION, TAG_PREFIX, Run, fingerprint, not_ours
from cotstudy.tracking.tracker import Tracker

log = logging.getLogger(__name__)

LONGEST_TAG = 8000  # MLflow's limit


def replace_runs(tracker: Tracker, old_runs: list[Run], new_id: str) -> None:
    """The old ones move to MLflow's deleted runs. One that the user restored from there stays."""
    for old in old_runs:
        new = tracker.run(new_id)
        if not old.superseded or old.id == new.replacing:
            _replace(tracker, old, new)


def _replace(tracker: Tracker, old: Run, new: Run) -> None:
    edits, tags = _edits(old, new), new.user_tags
    said = f"{new.name}: run {new.id[:8]} replaces {old.id[:8]}, which"
    if any(len(text) > LONGEST_TAG or tags.get(key, text) != text for key, text in edits.items()):
        tracker.set_tags(old.id, {f"{TAG_PREFIX}superseded": "true"})
        log.info(f"{said} stays in view: your notes and tags do not fit on one run.")
        return
    tracker.set_tags(new.id, edits | {f"{TAG_PREFIX}replacing": old.id})  # in case we are killed
    tracker.set_tags(old.id, {f"{TAG_PREFIX}superseded": "true"})
    tracker.delete(old.id)
    tracker.set_tags(new.id, {f"{TAG_PREFIX}replacing": None})
    carried = " Your notes and tags are on the new one." if edits else ""
    if edits or old.status == "FINISHED":
        log.info(f"{said} moves to MLflow's deleted runs.{carried}")


def _edits(old: Run, new: Run) -> dict[str, str]:
    """The tags that give the new run the user's note, name and tags."""
    edits = dict(old.user_tags)
    if note := not_ours(old.description, old.wrote or fingerprint(new.description)):
        is_there = not not_ours(note, fingerprint(new.description))
        edits |= {} if is_there else {DESCRIPTION: f"{new.description}\n\n{note}"}
    if not_ours(old.name, old.wrote or fingerprint(new.name)) and not not_ours(new.name, new.wrote):
        edits["mlflow.runName"] = old.name
    return edits
