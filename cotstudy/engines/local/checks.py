"""Refuses checkpoints that transformers would load as another model than the one that was saved."""

import json
import logging
from pathlib import Path
from typing import Any

import transformers
from transformers.quantizers import AutoHfQuantizer

from cotstudy.engines.settings import EngineSettings
from cotstudy.errors import StudyError

log = logging.getLogger(__name__)

# Older checkpoints saved their attention masks and rotary tables, which the model now computes.
OLD_BUFFERS = ("masked_bias", "attn.bias", "attention.bias", "causal_mask", "inv_freq")


def check_files(name: str, folder: Path, settings: EngineSettings) -> None:
    """Refuse a model that has an unmerged adapter, or that needs code which is not trusted."""
    if (folder / "adapter_config.json").exists():
        raise StudyError(
            f"Model {name} has an adapter (adapter_config.json), which cotstudy does not apply. "
            "Merge it with peft's merge_and_unload(), and save the result in a folder of its own."
        )
    config = json.loads((folder / "config.json").read_bytes())
    is_built_in = config.get("model_type") in transformers.CONFIG_MAPPING
    if "auto_map" in config and not is_built_in and not settings.trust_remote_code:
        raise StudyError(
            f"Model {name} needs its own code to run. "
            f"If you trust that code, pass {settings.names.trust_remote_code}."
        )


def check_config(name: str, config: Any) -> None:
    """Refuse a model whose quantization is unknown, or that is not a causal language model."""
    for section in config, config.get_text_config():
        quantization = getattr(section, "quantization_config", None)
        if quantization and not AutoHfQuantizer.supports_quant_method(quantization):
            raise StudyError(
                f"Model {name} is quantized with quant_method '{quantization['quant_method']}', "
                "which transformers does not know. Use its unquantized weights, or a model server."
            )
    # transformers would also load BERT as a causal model, and it would write nonsense.
    architectures = config.architectures or []
    if any(architecture.endswith("ForCausalLM") for architecture in architectures):
        return
    has_causal_class = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    is_encoder = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
    if is_encoder or not has_causal_class:
        model_class = architectures[0] if architectures else config.model_type
        raise StudyError(f"Model {name} is a {model_class}, not a causal language model.")


def check_keys(name: str, model: Any, missing: set[str], unexpected: set[str]) -> None:
    """Refuse a checkpoint that lacks weights, or has extra ones that its layers would ignore.

    `missing` and `unexpected` are tensor names from transformers' loading report. An unused tensor
    inside one of the model's layers, such as a quantization scale or an adapter, would change the
    text, so it raises `StudyError`. An unused bias, or a tensor outside those layers such as a
    classification head, gets only a warning.
    """
    if missing:
        raise StudyError(f"Model {name} lacks weights that it needs, such as {min(missing)}.")
    unused = sorted(key for key in unexpected if not _is_old_buffer(key))
    # A prefix looks like "model.layers.0.mlp.up_proj.". Some checkpoints omit the "model.", so the
    # base model's names are listed too.
    layer_prefixes = tuple(
        key.removesuffix("weight")
        for module in (model, model.base_model)
        for key, _ in module.named_parameters(remove_duplicate=False)
        if key.endswith(".weight")
    )
    for key in unused:
        is_layer_bias = key.removesuffix("bias") in layer_prefixes
        if key.startswith(layer_prefixes) and not is_layer_bias:
            raise StudyError(
                f"Model {name} has weights that its layers would ignore, such as {key}. "
                "It may be quantized or have an adapter that its config.json does not name."
            )
    if unused:
        log.warning(
            f"Model {name}: {len(unused)} of the checkpoint's tensors are not used, because its "
            f"config.json has no place for them. They begin with {', '.join(unused[:3])}."
        )


def _is_old_buffer(key: str) -> bool:
    return key.endswith(tuple(f".{ending}" for ending in OLD_BUFFERS))
