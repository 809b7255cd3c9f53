"""The models whose attention the fast engine reproduces. Each is tested against `generate`."""

from collections.abc import Callable
from typing import Any


def _no_window(_config: Any, _layer: int) -> None:
    return None


def _one_window(config: Any, _layer: int) -> int | None:
    return config.sliding_window


def _window_by_type(config: Any, layer: int) -> int | None:
    return config.sliding_window if config.layer_types[layer] == "sliding_attention" else None


def _local_window(config: Any, layer: int) -> int | None:
    return config.window_size if config.attention_layers[layer] == "local" else None


# How many tokens a layer looks back, its own included. All else is a causal softmax.
FAMILIES: dict[str, Callable[[Any, int], int | None]] = {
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
FIXED_ROTATIONS = {"default", "linear", "llama3", "yarn"}  # others vary with the batch's length


def is_reproducible(config: Any) -> bool:
    text = config.get_text_config()
    is_whole = text is config or config.model_type == "gemma3"  # which can also see images
    rope = getattr(text, "rope_parameters", None) or {}
    by_layer_type = [each for each in rope.values() if isinstance(each, dict)]
    rotations = {each.get("rope_type", "default") for each in by_layer_type or [rope]}
    return (
        is_whole
        and text.model_type in FAMILIES
        and (rotations <= FIXED_ROTATIONS or rotation_switch(text) is not None)
        and not getattr(text, "use_bidirectional_attention", False)
    )


def rotation_switch(config: Any) -> int | None:
    """Past so many tokens, Phi reads the whole text again with other rotary frequencies."""
    if config.model_type != "phi3" or config.rope_parameters["rope_type"] != "longrope":
        return None
    return config.rope_parameters["original_max_position_embeddings"]
