"""A whole decoder layer of the Llama family, as a dozen calls of our C kernels.

A stock layer makes some sixty calls of torch. Each costs little alone, but a layer's weights push
Python out of the processor's caches, so together they take a tenth of a step. This layer computes
the same numbers, in buffers that it reuses.
"""

from typing import Any

import torch
from torch import Tensor

from cotstudy.engines.local.fast.attention import KernelStep
from cotstudy.engines.local.kernels import Kernels
from cotstudy.engines.local.linear import KernelLinear

# The layers of these families have just the parts that `LlamaLayer` computes.
FAMILIES = {"llama", "mistral", "qwen2", "qwen3", "smollm3"}


def replace_llama_layers(model: Any, kernels: Kernels) -> None:
    """Replace the `forward` of each decoder layer that `LlamaLayer` can stand in for, in place."""
    if model.config.model_type not in FAMILIES or model.config.hidden_act != "silu":
        return
    workspace = Workspace(model.config)
    # The last layer stays, because packed.py runs its MLP on only some of the tokens.
    for layer in model.get_decoder().layers[:-1]:
        if all(map(_is_plain_kernel_linear, _linear_layers(layer))):
            layer.forward = LlamaLayer(layer, kernels, workspace)


def _linear_layers(layer: Any) -> list[Any]:
    attention = layer.self_attn
    projections = [attention.q_proj, attention.k_proj, attention.v_proj, attention.o_proj]
    return [*projections, layer.mlp.gate_proj, layer.mlp.up_proj, layer.mlp.down_proj]


def _is_plain_kernel_linear(linear: Any) -> bool:
    """Tell whether a linear layer is just one call of a C kernel.

    It is not if it has a hook that rounds its inputs first, as in float16 (see `fastest_linear`).
    """
    return isinstance(linear, KernelLinear) and not linear._forward_pre_hooks


class Workspace:
    """Buffers for a layer's intermediate results, one row a token. All layers share them."""

    def __init__(self, config: Any) -> None:
        self.config = config
        self.token_capacity = 0

    def reserve(self, token_count: int, head_size: int) -> None:
        """Allocate larger buffers, if the present ones have fewer than `token_count` rows."""
        if token_count <= self.token_capacity:
            return
        config = self.config
        self.token_capacity = token_count
        self.normed = torch.empty(token_count, config.hidden_size)
        self.query = torch.empty(token_count, config.num_attention_heads, head_size)
        self.key = torch.empty(token_count, config.num_key_value_heads, head_size)
        self.value = torch.empty_like(self.key)
        self.attended = torch.empty_like(self.query)
        self.intermediate = torch.empty(token_count, config.intermediate_size)


class LlamaLayer:
    """The `forward` of one decoder layer whose linear layers are all `KernelLinear`."""

    def __init__(self, layer: Any, kernels: Kernels, workspace: Workspace) -> None:
        self.layer = layer
        self.kernels = kernels
        self.workspace = workspace

    def __call__(
        self, hidden: Tensor, position_embeddings: Any, step: KernelStep, **_: Any
    ) -> Tensor:
        """Add the outputs of attention and MLP to the [1, tokens, width] `hidden`, in place."""
        self.workspace.reserve(hidden.shape[1], self.layer.self_attn.head_dim)
        self._add_attention(hidden, position_embeddings, step)
        self._add_mlp(hidden)
        return hidden

    def _add_attention(self, hidden: Tensor, position_embeddings: Any, step: KernelStep) -> None:
        """Cache the tokens' keys and values, and add the attention's output to `hidden`."""
        attention = self.layer.self_attn
        buffers = self.workspace
        token_count = hidden.shape[1]
        self._normalize(self.layer.input_layernorm, buffers.normed, hidden, token_count)
        attention.q_proj.write(buffers.query, buffers.normed, token_count)
        attention.k_proj.write(buffers.key, buffers.normed, token_count)
        attention.v_proj.write(buffers.value, buffers.normed, token_count)

        cosines, sines = map(Tensor.contiguous, position_embeddings)
        # The queries and the keys are changed in place. Each is [tokens, heads, head size].
        for heads, norm_name in (buffers.query, "q_norm"), (buffers.key, "k_norm"):
            head_count = heads.shape[1]
            if norm := getattr(attention, norm_name, None):  # Qwen3 normalizes each head.
                self._normalize(norm, heads, heads, row_count=token_count * head_count)
            if getattr(attention, "use_rope", True):  # Some of SmolLM3's layers do not.
                self.kernels.call("rotate", (heads, cosines, sines), token_count, head_count)

        cached_keys, cached_values = step.cache.layers[attention.layer_idx]
        step.store_by_token(buffers.key, cached_keys)
        step.store_by_token(buffers.value, cached_values)
        step.for_layer(attention.layer_idx).attend_by_token(
            buffers.attended, buffers.query, cached_keys, cached_values, attention.scaling
        )
        attention.o_proj.write(hidden, buffers.attended, token_count, mode="add")

    def _add_mlp(self, hidden: Tensor) -> None:
        """Add down(activation(gate(x)) * up(x)) to `hidden`, where x is `hidden` normalized."""
        mlp = self.layer.mlp
        buffers = self.workspace
        token_count = hidden.shape[1]
        self._normalize(self.layer.post_attention_layernorm, buffers.normed, hidden, token_count)
        # fused.py has given the activation to `gate_proj`.
        mlp.gate_proj.write(buffers.intermediate, buffers.normed, token_count)
        mlp.up_proj.write(buffers.intermediate, buffers.normed, token_count, mode="multiply")
        mlp.down_proj.write(hidden, buffers.intermediate, token_count, mode="add")

    def _normalize(self, norm: Any, outputs: Tensor, inputs: Tensor, row_count: int) -> None:
        """Write the RMSNorm of the first `row_count` rows of `inputs` into `outputs`."""
        weight = norm.weight
        tensors = (outputs, inputs, weight)
        self.kernels.call("normalize", tensors, row_count, weight.numel(), norm.variance_epsilon)
