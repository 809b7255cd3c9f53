"""Linear layers, where most of the time goes. The only user of torch's oneDNN operators."""

import math
import os
import platform

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cotstudy.engines.local.kernels import Kernels

# Both layers of oneDNN keep code for each batch size: by default 1,024 entries, or 0.6 GiB.
for _cache in "LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY":  # read on first use
    os.environ.setdefault(_cache, "64")

# In the order of c/. A type is that of the weights, and that of the products.
ACTIVATIONS = ["none", "gelu", "swish"]
KERNEL_TYPES = [(each, torch.float32) for each in (torch.float32, torch.bfloat16, torch.float16)]
KERNEL_TYPES.append((torch.bfloat16, torch.bfloat16))
PACKED, BY_ROW, BY_COLUMN = range(3)


def can_pack() -> bool:
    """The operators are private to torch, and only known to be faster on x86."""
    return (
        platform.machine().lower() in ("x86_64", "amd64")
        and torch.backends.mkldnn.is_available()
        and hasattr(torch.ops.mkldnn, "_reorder_linear_weight")
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    )


def has_instructions_for(dtype: torch.dtype) -> bool:
    """Whether this CPU multiplies that 16-bit type faster than float32."""
    return dtype == torch.bfloat16 and can_pack() and torch.cpu._is_avx512_bf16_supported()


def fastest_linear(
    weight: Tensor, bias: Tensor | None, products: torch.dtype, kernels: Kernels | None, keep: bool
) -> nn.Module:
    """A CPU layer from float32 to float32. With `keep`, it makes its own copy of the weights."""
    if kernels and products == torch.int8:
        return KernelLinear(weight, bias, products, kernels, pack=True)
    if weight.shape[1] % 2:  # the kernels read 16-bit weights in pairs
        kernels = None
    if products != torch.float32:
        weight = weight.to(products)
        if not has_instructions_for(products):  # rounded operands give the same result
            layer = fastest_linear(weight, bias, torch.float32, kernels, keep)
            layer.register_forward_pre_hook(lambda _, inputs: inputs[0].to(products).float())
            return layer
        if kernels and (not kernels.multiplies_bfloat16 or torch.cpu._is_amx_tile_supported()):
            kernels = None
    if kernels:
        return KernelLinear(weight, bias, products, kernels, pack=keep)
    return TorchLinear(weight, bias, products, pack=keep)


class KernelLinear(nn.Module):
    """Our own product. It reads 16-bit weights as they are, and packs a file's as it goes."""

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor | None,
        products: torch.dtype,
        kernels: Kernels,
        pack: bool,
    ) -> None:
        super().__init__()
        self.bias = torch.zeros(len(weight)) if bias is None else bias.float().clone()
        self.function, kind = "linear", KERNEL_TYPES.index((weight.dtype, torch.float32))
        if products == torch.bfloat16:
            kind = KERNEL_TYPES.index((weight.dtype, products))
        if products == torch.int8:
            self.function, self.weight, form = "linear_int8", kernels.quantize(weight, kind), []
        elif pack:
            self.weight, form = kernels.pack(weight), [kind, PACKED]
        elif weight.dtype == torch.float32 and weight.T.is_contiguous():
            self.weight, form = weight, [kind, BY_COLUMN]
        else:
            self.weight, form = weight.contiguous(), [kind, BY_ROW]
        self.operands = self.weight.data_ptr(), self.bias.data_ptr(), *weight.shape, *form
        self.kernels, self.activation = kernels, "none"

    def forward(self, inputs: Tensor, reuse: Tensor | None = None) -> Tensor:
        shape = (*inputs.shape[:-1], self.bias.numel())
        outputs = (
            inputs.new_empty(shape) if reuse is None else reuse[: math.prod(shape)].view(shape)
        )
        tokens, activation = inputs.numel() // inputs.shape[-1], ACTIVATIONS.index(self.activation)
        self.kernels.call(
            self.function, (outputs, inputs.contiguous()), tokens, activation, *self.operands
        )
        return outputs


class ScreenedHead(nn.Module):
    """For greedy decoding: all logits in bfloat16, and again in float32 those that could win."""

    def __init__(self, weight: Tensor, bias: Tensor | None, kernels: Kernels) -> None:
        super().__init__()
        self.exact = KernelLinear(weight, bias, torch.float32, kernels, pack=False)
        self.rough = KernelLinear(weight.bfloat16(), bias, torch.bfloat16, kernels, pack=True)
        # Rounding moves each term of a logit by at most 2^-7, and the moves are independent.
        # This gives a margin of over eight standard deviations of two logits' difference.
        self.reach = torch.maximum(weight.amax(0), -weight.amin(0)).float() * 2**-5
        self.is_greedy = False
        self.logits = torch.empty(0)  # overwritten by each call, since fresh pages are slow

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.is_greedy:
            return self.exact(inputs)
        margins, exact = (inputs * self.reach).norm(dim=-1), self.exact
        if len(self.logits) < (size := margins.numel() * len(exact.bias)):
            self.logits = torch.empty(size)
        logits = self.rough(inputs, reuse=self.logits)
        tensors = logits, inputs.contiguous(), exact.weight, exact.bias, margins
        kind = KERNEL_TYPES.index((exact.weight.dtype, torch.float32))
        exact.kernels.call("refine", tensors, margins.numel(), *exact.weight.shape, kind)
        return logits


class TorchLinear(nn.Module):
    """Torch's product, on any device. Narrower weights are widened a block at a time."""

    BLOCK_WEIGHTS = 2**19
    TYPICAL_ROWS = 64

    def __init__(
        self, weight: Tensor, bias: Tensor | None, computed: torch.dtype, pack: bool = False
    ) -> None:
        super().__init__()
        self.computed, self.bias = computed, None if bias is None else bias.to(computed, copy=True)
        # On AMD, oneDNN is two to three times as fast as the default, even on unpacked weights.
        is_fast = (computed == torch.float32 and can_pack()) or has_instructions_for(computed)
        self.product = _onednn_product if weight.is_cpu and is_fast else F.linear
        if pack and self.product is _onednn_product and weight.dtype == computed:
            # Its own layout is far faster on few rows.
            self.weight = torch.ops.mkldnn._reorder_linear_weight(weight, self.TYPICAL_ROWS)
        else:
            self.weight = weight.clone() if pack else weight
        self.block_rows = max(
            1, self.BLOCK_WEIGHTS * (1 if weight.is_cpu else 32) // weight.shape[1]
        )

    def forward(self, inputs: Tensor) -> Tensor:
        given, inputs = inputs.dtype, inputs.to(self.computed)
        if self.weight.dtype == self.computed:
            outputs = self.product(inputs, self.weight)
        else:
            blocks = self.weight.split(self.block_rows)
            wide = inputs.new_empty(blocks[0].shape)  # reused: fresh pages cost more than widening
            outputs = torch.cat([self.product(inputs, wide[: len(b)].copy_(b)) for b in blocks], -1)
        outputs = outputs.to(torch.promote_types(given, self.computed))
        return outputs if self.bias is None else outputs.add_(self.bias)


def _onednn_product(inputs: Tensor, weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, None, "none", [], "")
