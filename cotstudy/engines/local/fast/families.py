"""The models whose attention the fast engine reproduces. Each is tested against `generate`."""

from collections.abc import Callable
from typing import Any

from cotstudy.engines.local.fast.cache import slot_shape


def _no_window(_config: Any, _layer: int) -> None:
    return None


def _one_window(config: Any, _layer: int) -> int | None:
    return config.sliding_window


def _window_by_type(config: Any, layer: int) -> int | None:
    return config.sliding_window if config.layer_types[layer] == "sliding_attention" else None


def _local_window(config: Any, layer: int) -> int | None:
    return config.window_size if config.attention_layers[layer] == "local" else None


# For each `model_type`, a function gives a layer's sliding window: how many tokens a token sees,
# itself included, or None for all. Apart from that, these families use a plain causal softmax.
WINDOW_FINDERS: dict[str, Callable[[Any, int], int | None]] = {
    "gemma2": _window_by_type,
    "gemma3_text": _window_by_type,
    "gpt2": _no_window,
    "gpt_neo": _local_window,
    "gpt_neox": _no_window,
    "gptj": _no_window,
    "granite": _no_window,
    "llama": _no_window,
    "mistral": _one_window,
    "olmo2": _no_window,
    "opt": _no_window,
    "phi3": _one_window,  # Phi-4 too
    "qwen2": _window_by_type,
    "qwen3": _window_by_type,
    "smollm3": _window_by_type,
}
FIXED_ROPE_TYPES = {"default", "linear", "llama3", "yarn"}  # others vary with the batch's length

# Keys in 8 bits were measured only on models of these families. Some others add a bias or a learned
# scale to their keys, which can dwarf the part that tells tokens apart.
INT8_CACHE_FAMILIES = {"llama", "smollm3"}
INT8_CACHE_HEAD_SIZES = (16, 32, 64, 128, 256)  # the Hadamard transform needs a power of two


def is_reproducible(config: Any) -> bool:
    """Tell whether the fast engine computes the same attention as this model's own code."""
    text_config = config.get_text_config()
    is_multimodal = text_config is not config
    rope = getattr(text_config, "rope_parameters", None) or {}
    # A config has either one set of rotary parameters, or a set for each type of layer.
    ropes = [value for value in rope.values() if isinstance(value, dict)] or [rope]
    rope_types = {parameters.get("rope_type", "default") for parameters in ropes}
    if is_multimodal and config.model_type != "gemma3":  # the only one that is supported
        return False
    if text_config.model_type not in WINDOW_FINDERS:  # which lists every supported model type
        return False
    # Rotary frequencies that vary with the text's length are supported only for Phi.
    if not rope_types <= FIXED_ROPE_TYPES and rope_switch_length(text_config) is None:
        return False
    return not getattr(text_config, "use_bidirectional_attention", False)


def suits_int8_cache(config: Any) -> bool:
    """Tell whether a model that runs in int8 may cache its keys and values in int8 too."""
    if config.model_type not in INT8_CACHE_FAMILIES or config.attention_bias:
        return False
    return slot_shape(config).head_size in INT8_CACHE_HEAD_SIZES


def rope_switch_length(config: Any) -> int | None:
    """Return the text length past which Phi's LongRoPE changes frequencies, or None for others.

    At that length, the model computes the whole text again with its long frequencies.
    """
    if config.model_type != "phi3" or config.rope_parameters["rope_type"] != "longrope":
        return None
    return config.rope_parameters["original_max_position_embeddings"]
