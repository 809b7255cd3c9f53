"""Reads the rows of a data set on the Hugging Face Hub, from the local cache where it can."""

import logging
from typing import Any

import datasets
from datasets.utils.metadata import MetadataConfigs
from huggingface_hub import DatasetCard, dataset_info, try_to_load_from_cache

from cotstudy import limits
from cotstudy.errors import StudyError, Unreachable, first_line
from cotstudy.inputs.files.tables import data_set_rows
from cotstudy.table_row import InputRow

log = logging.getLogger(__name__)

CONNECTION_TIMEOUT_SECONDS = 5


def hub_rows(name: str, config: str | None, split: str) -> list[InputRow]:
    """Return the rows of a data set's split, downloading it only if it is not cached.

    The cache is tried first, so that a missing network costs no time-outs.
    """
    datasets.logging.set_verbosity_error()
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # counting a download is an extra request
    try:
        cached_config = config or _default_config(name)
        data_set = _load_cached(name, cached_config, split) if cached_config else None
        if not data_set:
            data_set = _download(name, config, split)
    except Exception as error:  # the network, the Hub and the data each fail in their own way
        raise Unreachable(f"Cannot download {name} ({first_line(error)}).") from error
    if len(data_set) > limits.ROWS:
        raise StudyError(f"{name} is over the limit of {limits.ROWS:,} rows: try split[:10000].")
    return list(data_set_rows(name, data_set, data_set.features.to_dict()))


def _default_config(name: str) -> str | None:
    """Return the name of a data set's default config, as its cached README declares it.

    We need the name because the cache would otherwise load whichever config it holds. If no configs
    are declared, `datasets` calls the only one "default". That is also assumed if no README is
    cached. Return None if the README declares several configs and marks none as the default.
    """
    card = try_to_load_from_cache(name, "README.md", repo_type="dataset")
    if not isinstance(card, str):  # Only a cached file gives a path.
        return "default"
    configs = MetadataConfigs.from_dataset_card_data(DatasetCard.load(card).data)
    return configs.get_default_config_name() if configs else "default"


def _load_cached(name: str, config: str, split: str) -> Any:
    """Load a data set without using the network, or return None if it is not cached."""
    was_offline = datasets.config.HF_HUB_OFFLINE
    datasets.config.HF_HUB_OFFLINE = True
    try:
        return datasets.load_dataset(name, config, split=split)
    except (ConnectionError, FileNotFoundError, ValueError):
        return None
    finally:
        datasets.config.HF_HUB_OFFLINE = was_offline


def _download(name: str, config: str | None, split: str) -> Any:
    """Download a split of a data set from the Hub, failing at once if that is out of reach."""
    if datasets.config.HF_HUB_OFFLINE:
        raise ConnectionError("offline mode is on, and this config and split are not cached")
    # This call only probes the network. It fails quickly, where `load_dataset` retries for minutes.
    dataset_info(name, timeout=CONNECTION_TIMEOUT_SECONDS)
    log.info(f"Downloading the data set {name}.")
    return datasets.load_dataset(name, config, split=split)
