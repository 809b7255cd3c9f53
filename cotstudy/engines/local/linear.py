"""Matrix products, where nearly all the time goes. The only user of torch's oneDNN operators."""

import os
import platform

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# Both layers of oneDNN keep code for each batch size: by default 1,024 entries, or 0.6 GiB.
for _cache in "LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY":  # read on first use
    os.environ.setdefault(_cache, "64")


def can_pack() -> bool:
    """The operators are private to torch, and only known to be faster on x86."""
    return (
        platform.machine().lower() in ("x86_64", "amd64")
        and torch.backends.mkldnn.is_available()
        and hasattr(torch.ops.mkldnn, "_reorder_linear_weight")
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    )


class PackedLinear(nn.Module):
    """Weights laid out once for oneDNN, which is far faster than the default on few rows."""

    TYPICAL_ROWS = 64

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(weight.float(), self.TYPICAL_ROWS)
        self.bias = None if bias is None else bias.float().clone()
        self.then_gelu = False  # GPT-2's activation is nearly free inside the product

    def forward(self, inputs: Tensor) -> Tensor:
        then, variant = ("gelu", "tanh") if self.then_gelu else ("none", "")
        return torch.ops.mkldnn._linear_pointwise(inputs, self.packed, self.bias, then, [], variant)


class NarrowLinear(nn.Module):
    """16-bit storage with float32 arithmetic: widens the weights a block at a time."""

    BLOCK_WEIGHTS = 2**19

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.weight = weight
        self.bias = None if bias is None else bias.float()
        # On AMD, oneDNN is two to three times as fast as the default, even on unpacked weights.
        self.has_onednn = weight.is_cpu and can_pack()

    def forward(self, inputs: Tensor) -> Tensor:
        blocks = self.weight.split(max(1, self.BLOCK_WEIGHTS // self.weight.shape[1]))
        wide = inputs.new_empty(blocks[0].shape)  # reused: fresh pages cost more than the widening
        product = _onednn_product if self.has_onednn and inputs.dtype == torch.float32 else F.linear
        outputs = torch.cat([product(inputs, wide[: len(b)].copy_(b)) for b in blocks], dim=-1)
        return outputs if self.bias is None else outputs.add_(self.bias)


def _onednn_product(inputs: Tensor, weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, None, "none", [], "")
