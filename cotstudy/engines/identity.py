"""Which weights a local model's name stands for. It needs no torch, so it answers at once."""

import hashlib
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from cotstudy.digest import digest

WEIGHT_FILES = ["model*.safetensors", "pytorch_model*.bin"]  # in order of preference
# What transformers reads. Results or notes that are saved beside the model change no text.
FINGERPRINTED_FILES = [
    *("config.json", "generation_config.json", "*.index.json", *WEIGHT_FILES),
    *("tokenizer*.json", "special_tokens_map.json", "added_tokens.json", "chat_template.*"),
    *("vocab.json", "vocab.txt", "merges.txt", "*.model", "*.tiktoken"),
]


def downloaded_revision(name: str, revision: str | None) -> str | None:
    """Return the commit of a Hub model, or None if its config.json is not downloaded."""
    from huggingface_hub import errors, try_to_load_from_cache

    try:
        config = try_to_load_from_cache(name, "config.json", revision=revision)
    except errors.HFValidationError:
        return None
    return Path(config).parent.name if isinstance(config, str) else None


def fingerprint(folder: Path, pinned: Mapping[str, str]) -> str:
    """Return a hash of a model's files, which changes whenever its weights or tokenizer do.

    The model's own code is included, if it has any. An older release may have cached this model's
    generations under another hash. `pinned` then maps the new hash to the old one, and the old one
    is returned, so that the cache stays usable.
    """
    configs = (path.read_bytes() for path in folder.glob("*config.json"))
    has_own_code = any(b'"auto_map"' in config for config in configs)
    patterns = [*FINGERPRINTED_FILES, "*.py"] if has_own_code else FINGERPRINTED_FILES
    content_hash = files_digest(folder, patterns)
    return pinned.get(content_hash, content_hash)


def files_digest(folder: Path, patterns: Iterable[str]) -> str:
    """Return one hash of the names and the contents of a folder's files that match a pattern."""
    paths = [path for pattern in patterns for path in folder.glob(pattern)]
    # `_file_hash` caches its result by path and time of change, so an edited file is read again.
    hashes = {path.name: _file_hash(path.resolve(), path.stat().st_ctime_ns) for path in paths}
    return digest(hashes, 40)  # as long as a commit's hash


@cache
def _file_hash(path: Path, _change_time: int) -> str:
    """Return a file's SHA-256. The time is only part of the cache's key, so an edit is noticed."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
