"""Rows of a data set on the Hugging Face Hub."""

import logging
from typing import Any

import datasets
from huggingface_hub import dataset_info

from cotstudy import limits
from cotstudy.errors import StudyError, Unreachable, first_line
from cotstudy.files.row import Row

log = logging.getLogger(__name__)

PROBE_SECONDS = 5


def hub_rows(name: str, config: str | None, split: str) -> list[Row]:
    datasets.logging.set_verbosity_error()
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # a request of its own, only to be counted
    try:
        rows = _cached(name, config, split) or _downloaded(name, config, split)
    except Exception as error:  # the network, the Hub and the data each fail in their own way
        raise Unreachable(f"Cannot download {name} ({first_line(error)}).") from error
    if len(rows) > limits.ROWS:
        raise StudyError(f"{name} is over the limit of {limits.ROWS:,} rows: try split[:10000].")
    return [Row.of(f"{name}, row {number}", row.items()) for number, row in enumerate(rows, 1)]


def _cached(name: str, config: str | None, split: str) -> Any:
    """Asked first, so that a missing network costs no time-outs."""
    was_offline, datasets.config.HF_HUB_OFFLINE = datasets.config.HF_HUB_OFFLINE, True
    try:
        return datasets.load_dataset(name, config, split=split)
    except (ConnectionError, FileNotFoundError, ValueError):
        return None
    finally:
        datasets.config.HF_HUB_OFFLINE = was_offline


def _downloaded(name: str, config: str | None, split: str) -> Any:
    dataset_info(name, timeout=PROBE_SECONDS)  # `load_dataset` would retry for minutes
    log.info(f"Downloading the data set {name}.")
    return datasets.load_dataset(name, config, split=split)
