"""Fuses a stock model's small operations. On a CPU, each costs more to start than to compute."""

from functools import partial
from typing import Any

from torch import Tensor, nn
from transformers.activations import NewGELUActivation, SiLUActivation

from cotstudy.engines.local.fast.attention import packed_attention
from cotstudy.engines.local.fast.llama_layer import replace_llama_layers
from cotstudy.engines.local.kernels import Kernels

# These families have Llama's RMSNorm and rotary attention, for which there are C kernels.
LIKE_LLAMA = {"granite", "llama", "mistral", "qwen2", "qwen3", "smollm3"}


def fuse_operations(model: Any, kernels: Kernels | None) -> None:
    """Replace a model's activations, norms and rotary attention with fused forms, in place.

    Where it can, it then replaces whole decoder layers. The fused operations still serve in the
    other layers, such as one whose weights are read from disk.
    """
    has_llama_kernels = kernels is not None and model.config.model_type in LIKE_LLAMA
    for name, layer in list(model.named_modules()):
        if isinstance(getattr(layer, "act", None), NewGELUActivation):  # as in GPT-2's MLP
            is_fused = _fuse_activation(getattr(layer, "c_fc", None), "gelu")
            layer.act = nn.Identity() if is_fused else nn.GELU("tanh")
        elif isinstance(getattr(layer, "act_fn", None), SiLUActivation):  # as in Llama's MLP
            if _fuse_activation(layer.gate_proj, "swish"):
                layer.act_fn = nn.Identity()
        elif has_llama_kernels and name.endswith("norm"):
            layer.forward = partial(_rms_norm, kernels, layer.weight.data, layer.variance_epsilon)
        elif has_llama_kernels and name.endswith(".self_attn"):
            layer.forward = partial(_rotary_attention, kernels, layer)
    if kernels:
        replace_llama_layers(model, kernels)


def _fuse_activation(linear: Any, activation: str) -> bool:
    """Have a linear layer apply an activation itself, if it can. Tell whether it now does."""
    if not hasattr(linear, "activation"):  # only a KernelLinear has one
        return False
    linear.activation = activation
    return True


def _rms_norm(kernels: Any, weight: Tensor, epsilon: float, hidden: Tensor) -> Tensor:
    """Compute RMSNorm over the last dimension, in one call of a C kernel."""
    outputs = hidden.new_empty(hidden.shape)
    width = weight.numel()
    row_count = hidden.numel() // width
    kernels.call("normalize", (outputs, hidden.contiguous(), weight), row_count, width, epsilon)
    return outputs


def _rotary_attention(
    kernels: Any, layer: Any, hidden_states: Tensor, position_embeddings: Any, step: Any, **_: Any
) -> tuple[Tensor, None]:
    """Stand in for the `forward` of Llama's attention, with a C kernel for the rotary embedding."""
    token_count = hidden_states.shape[1]
    shape = (1, token_count, -1, layer.head_dim)  # [1, tokens, heads, head size]
    query = layer.q_proj(hidden_states).view(shape)
    key = layer.k_proj(hidden_states).view(shape)
    value = layer.v_proj(hidden_states).view(shape)
    if hasattr(layer, "q_norm"):  # as in Qwen3
        query = layer.q_norm(query)
        key = layer.k_norm(key)
    cosines, sines = map(Tensor.contiguous, position_embeddings)
    if getattr(layer, "use_rope", True):  # some of SmolLM3's layers have no position embedding
        for states in query, key:
            head_count = states.shape[2]
            kernels.call("rotate", (states, cosines, sines), token_count, head_count)  # in place
    output, _weights = packed_attention(
        layer,
        query.transpose(1, 2),
        key.transpose(1, 2),
        value.transpose(1, 2),
        None,  # no mask: `step` knows what each token attends to
        step=step,
        scaling=layer.scaling,
    )
    return layer.o_proj(output.flatten(2)), None
