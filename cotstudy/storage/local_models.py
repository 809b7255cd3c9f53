"""Where a study's local models are, and the fingerprints by which its store knows them.

A fingerprint is a hash of a model's files, and part of each generation's key. A store from an
earlier release *pins* the fingerprints that it had then, so that its keys stay the same.
"""

import json
from pathlib import Path

from cotstudy.engines.identity import downloaded_revision, fingerprint
from cotstudy.places import atomic_write, store_folder, study_folder


def model_folder_or_hub_id(name: str) -> str:
    """Return the path of the study's folder of this name, or else the name itself, as a Hub id."""
    folder = study_folder() / name
    return str(folder) if folder.is_dir() else name


def revision_of(name: str, revision: str | None) -> str | None:
    """Return what identifies a model's weights: a folder's fingerprint, or a Hub model's revision.

    Return None for a Hub model that is not downloaded.
    """
    if Path(name).is_dir():
        return fingerprint(Path(name), pinned_fingerprints())
    return downloaded_revision(name, revision)


def pinned_fingerprints() -> dict[str, str]:
    """Return this store's pins: by a model's present fingerprint, the one to use in its place."""
    return json.loads(_pins_path().read_bytes()) if _pins_path().exists() else {}


def pin_fingerprint(folder: Path, pinned_value: str) -> None:
    """Make this store use `pinned_value` as a local model's fingerprint, until its files change.

    The fingerprint is part of every cache key, so pinning the one that an old release computed
    keeps the model's cached generations usable.
    """
    pins = pinned_fingerprints()
    real_fingerprint = fingerprint(folder, pinned={})
    if pins.get(real_fingerprint, real_fingerprint) != pinned_value:
        with atomic_write(_pins_path()) as temporary_path:
            temporary_path.write_text(json.dumps(pins | {real_fingerprint: pinned_value}))


def _pins_path() -> Path:
    return store_folder() / "weights.json"
