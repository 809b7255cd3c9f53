"""Joins a stock model's small operations. On a CPU, each costs more to start than to compute."""

from functools import partial
from typing import Any

from torch import Tensor, nn
from transformers.activations import NewGELUActivation, SiLUActivation

from cotstudy.engines.local.fast.attention import packed_attention
from cotstudy.engines.local.kernels import Kernels

LIKE_LLAMA = {"granite", "llama", "mistral", "qwen2", "qwen3", "smollm3"}


def fuse(model: Any, kernels: Kernels | None) -> None:
    is_like_llama = kernels and model.config.model_type in LIKE_LLAMA
    for name, layer in list(model.named_modules()):
        if isinstance(getattr(layer, "act", None), NewGELUActivation):
            layer.act = _inside(getattr(layer, "c_fc", None), "gelu") or nn.GELU("tanh")
        elif isinstance(getattr(layer, "act_fn", None), SiLUActivation):
            layer.act_fn = _inside(layer.gate_proj, "swish") or layer.act_fn
        elif is_like_llama and name.endswith("norm"):
            layer.forward = partial(_normalize, kernels, layer.weight.data, layer.variance_epsilon)
        elif is_like_llama and name.endswith(".self_attn"):
            layer.forward = partial(_rotary_attention, kernels, layer)


def _inside(linear: Any, activation: str) -> nn.Module | None:
    """Moves the activation into the product before it, if that can take one."""
    if not hasattr(linear, "activation"):
        return None
    linear.activation = activation
    return nn.Identity()


def _normalize(kernels: Any, weight: Tensor, epsilon: float, hidden: Tensor) -> Tensor:
    outputs, width = hidden.new_empty(hidden.shape), weight.numel()
    tensors = outputs, hidden.contiguous(), weight
    kernels.call("normalize", tensors, hidden.numel() // width, width, epsilon)
    return outputs


def _rotary_attention(
    kernels: Any, layer: Any, hidden_states: Tensor, position_embeddings: Any, step: Any, **_: Any
) -> tuple[Tensor, None]:
    shape = 1, hidden_states.shape[1], -1, layer.head_dim  # [1, T, H, D]
    projections = layer.q_proj, layer.k_proj, layer.v_proj
    query, key, value = (each(hidden_states).view(shape) for each in projections)
    if hasattr(layer, "q_norm"):
        query, key = layer.q_norm(query), layer.k_norm(key)
    angles = [each.contiguous() for each in position_embeddings]
    if getattr(layer, "use_rope", True):
        for each in query, key:
            kernels.call("rotate", (each, *angles), *each.shape[1:3])
    query, key, value = (each.transpose(1, 2) for each in (query, key, value))
    output = packed_attention(layer, query, key, value, None, step=step, scaling=layer.scaling)[0]
    return layer.o_proj(output.flatten(2)), None
