"""Which weights a local model's name stands for. It needs no torch, so it answers at once."""

import hashlib
import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from cotstudy.digest import digest
from cotstudy.places import store_folder, study_folder

WEIGHT_FILES = ["model*.safetensors", "pytorch_model*.bin"]  # in order of preference
# What transformers reads. Results or notes that are saved beside the model change no text.
TEXT_FILES = [
    *("config.json", "generation_config.json", "*.index.json", *WEIGHT_FILES),
    *("tokenizer*.json", "special_tokens_map.json", "added_tokens.json", "chat_template.*"),
    *("vocab.json", "vocab.txt", "merges.txt", "*.model", "*.tiktoken"),
]


def where_is(name: str) -> str:
    """A model's folder is named from the study's. Any other name is a Hub id."""
    return str(folder) if (folder := study_folder() / name).is_dir() else name


def revision_of(name: str, revision: str | None) -> str | None:
    """None for a Hub model that is not downloaded."""
    if Path(name).is_dir():
        return fingerprint(Path(name))
    from huggingface_hub import errors, try_to_load_from_cache

    try:
        config = try_to_load_from_cache(name, "config.json", revision=revision)
    except errors.HFValidationError:
        return None
    return Path(config).parent.name if isinstance(config, str) else None


def fingerprint(folder: Path) -> str:
    """Changes whenever the weights or the tokenizer do."""
    configs = (path.read_bytes() for path in folder.glob("*config.json"))
    code = ["*.py"] if any(b'"auto_map"' in each for each in configs) else []
    found = files_digest(folder, [*TEXT_FILES, *code])
    return known_weights().get(found, found)


def known_weights() -> dict[str, str]:
    """The fingerprints that this store's keys have under another name, as a migration found."""
    path = store_folder() / "weights.json"
    return json.loads(path.read_bytes()) if path.exists() else {}


def files_digest(folder: Path, patterns: Iterable[str]) -> str:
    paths = [path for pattern in patterns for path in folder.glob(pattern)]
    return digest({path.name: _hash(path.resolve(), path.stat().st_ctime_ns) for path in paths}, 40)


@cache
def _hash(path: Path, _changed: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
