"""Faster replacements for `nn.Linear`, where most of a model's time goes.

weights.py puts them into a model. `KernelLinear` calls our C kernels, and `TorchLinear` serves
where those cannot. No other module uses torch's private oneDNN operators.
"""

import math
import os
import platform

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cotstudy.engines.local.kernels import Kernels

# Both layers of oneDNN keep code for each batch size: by default 1,024 entries, or 0.6 GiB.
for _variable in "LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY":  # read on first use
    os.environ.setdefault(_variable, "64")

# These four follow the order of the enums in c/, which receives an index into each.
ACTIVATIONS = ["none", "gelu", "swish"]
WRITE_MODES = ["overwrite", "add", "multiply"]
KERNEL_TYPES = [  # the weights' dtype, and the dtype in which they are multiplied
    (torch.float32, torch.float32),
    (torch.bfloat16, torch.float32),
    (torch.float16, torch.float32),
    (torch.bfloat16, torch.bfloat16),
]
PACKED, BY_ROW, BY_COLUMN = range(3)


def can_use_onednn() -> bool:
    """Tell whether torch has its private oneDNN operators, on x86, where they are known to help."""
    return (
        platform.machine().lower() in ("x86_64", "amd64")
        and torch.backends.mkldnn.is_available()
        and hasattr(torch.ops.mkldnn, "_reorder_linear_weight")
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    )


def has_instructions_for(dtype: torch.dtype) -> bool:
    """Tell whether we can multiply a 16-bit type faster than float32 on this CPU.

    That holds only for bfloat16, on an x86 CPU with AVX-512 BF16 and with oneDNN.
    """
    return dtype == torch.bfloat16 and can_use_onednn() and torch.cpu._is_avx512_bf16_supported()


def fastest_linear(
    weight: Tensor,
    bias: Tensor | None,
    matmul_dtype: torch.dtype,
    kernels: Kernels | None,
    pack: bool,
) -> nn.Module:
    """Return the fastest linear layer for this CPU, with float32 inputs and outputs.

    It multiplies in `matmul_dtype`, which may be int8 only if `kernels` are given. With `pack`, it
    copies the weights into a faster layout. int8 weights are always such a copy.
    """
    if kernels and matmul_dtype == torch.int8:
        return KernelLinear(weight, bias, matmul_dtype, kernels, pack=True)
    if matmul_dtype != torch.float32:
        weight = weight.to(matmul_dtype)
        if not has_instructions_for(matmul_dtype):
            # Rounding both operands, and multiplying them in float32, gives the same result.
            layer = fastest_linear(weight, bias, torch.float32, kernels, pack)
            layer.register_forward_pre_hook(lambda _, inputs: inputs[0].to(matmul_dtype).float())
            return layer
    if kernels and _suits_our_kernels(weight, matmul_dtype, kernels):
        return KernelLinear(weight, bias, matmul_dtype, kernels, pack)
    return TorchLinear(weight, bias, matmul_dtype, pack)


def _suits_our_kernels(weight: Tensor, matmul_dtype: torch.dtype, kernels: Kernels) -> bool:
    """Tell whether our C kernels, and not torch, should multiply by this floating-point matrix."""
    input_width = weight.shape[1]
    # The kernels read 16-bit weights in pairs, which needs an even width. The same rule is
    # applied to float32 weights.
    if input_width % 2:
        return False
    if matmul_dtype == torch.float32:
        return True
    # In 16 bits, torch's oneDNN is faster if it can use Intel's AMX instructions.
    return kernels.multiplies_bfloat16 and not torch.cpu._is_amx_tile_supported()


class KernelLinear(nn.Module):
    """A linear layer that runs on the C kernels, which read 16-bit weights without a wider copy.

    Without `pack`, the weights stay where they are, and every call packs them block by block.
    """

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor | None,
        matmul_dtype: torch.dtype,
        kernels: Kernels,
        pack: bool,
    ) -> None:
        """Choose the C kernel for a linear layer, and put the weights in the form that it reads.

        int8 weights are quantized. With `pack`, others are copied into a faster layout.
        """
        super().__init__()
        self.kernels = kernels
        self.activation = "none"  # fused.py may set another of ACTIVATIONS
        self.bias = torch.zeros(len(weight)) if bias is None else bias.detach().float().clone()
        operand_dtype = torch.bfloat16 if matmul_dtype == torch.bfloat16 else torch.float32
        # The C code knows each pair of a stored dtype and a multiplied dtype by its number.
        type_code = KERNEL_TYPES.index((weight.dtype, operand_dtype))
        if matmul_dtype == torch.int8:
            self.kernel_name = "linear_int8"
            self.weight = kernels.quantize(weight, type_code)
            format_codes = []
        else:
            self.kernel_name = "linear"
            self.weight, layout = _lay_out_weight(weight, kernels, pack)
            format_codes = [type_code, layout]
        # These last arguments of the kernel are the same in every call.
        pointers = (self.weight.data_ptr(), self.bias.data_ptr())
        self.fixed_arguments = (*pointers, *weight.shape, *format_codes)

    def forward(self, inputs: Tensor, buffer: Tensor | None = None) -> Tensor:
        """Apply the layer and its activation. The outputs go into the flat `buffer`, if given."""
        shape = (*inputs.shape[:-1], self.bias.numel())  # the bias has one entry for each output
        if buffer is None:
            outputs = inputs.new_empty(shape)
        else:
            outputs = buffer[: math.prod(shape)].view(shape)
        token_count = inputs.numel() // inputs.shape[-1]
        self.write(outputs, inputs.contiguous(), token_count)
        return outputs

    def write(
        self, outputs: Tensor, inputs: Tensor, token_count: int, mode: str = "overwrite"
    ) -> None:
        """Apply the layer to the first `token_count` rows of `inputs`, and write into `outputs`.

        With the mode "add" or "multiply", each result is added to the number that `outputs` holds,
        or multiplies it. Both tensors must be contiguous.
        """
        codes = (ACTIVATIONS.index(self.activation), WRITE_MODES.index(mode))
        tensors = (outputs, inputs)
        self.kernels.call(self.kernel_name, tensors, token_count, *codes, *self.fixed_arguments)


def _lay_out_weight(weight: Tensor, kernels: Kernels, pack: bool) -> tuple[Tensor, int]:
    """Return the weights in a layout that the C kernel `linear` reads, and that layout's code."""
    if pack:
        return kernels.pack(weight), PACKED
    if weight.dtype == torch.float32 and weight.T.is_contiguous():  # as GPT-2 saves them
        return weight, BY_COLUMN
    return weight.contiguous(), BY_ROW


class ScreenedHead(nn.Module):
    """An output head that is faster in greedy decoding, and still chooses float32's token.

    It computes all logits in bfloat16, and then again in float32 those that could be the highest.
    """

    # A logit is a sum of terms input * weight, and bfloat16 changes each term by at most 2^-7 of
    # its size. The errors are independent, so they add up as a norm. With this factor, the margin
    # is over eight standard deviations of the error in the difference of two logits.
    RELATIVE_MARGIN = 2**-5

    def __init__(self, weight: Tensor, bias: Tensor | None, kernels: Kernels) -> None:
        """Keep an output head's exact weights, and make a fast, rough copy of them in bfloat16."""
        super().__init__()
        self.exact = KernelLinear(weight, bias, torch.float32, kernels, pack=False)
        self.rough = KernelLinear(weight.bfloat16(), bias, torch.bfloat16, kernels, pack=True)
        # The margin bounds a rough logit's error. Each input adds to it in proportion to the
        # largest weight that multiplies that input.
        largest_weight_per_input = torch.maximum(weight.amax(0), -weight.amin(0)).float()
        self.margin_per_input = largest_weight_per_input * self.RELATIVE_MARGIN
        self.is_greedy = False  # the engine sets it before each step
        self.logits_buffer = torch.empty(0)  # reused by every call, since allocating is slow

    def forward(self, inputs: Tensor) -> Tensor:
        """Return the output head's logits. With greedy decoding, only the top ones are exact.

        In that case all logits are first computed in bfloat16. For each token, the C kernel
        `refine` then recomputes, in place, those within the rounding margin of the highest logit.
        """
        exact = self.exact
        if not self.is_greedy:
            return exact(inputs)
        margins = (inputs * self.margin_per_input).norm(dim=-1)  # one for each token
        token_count = margins.numel()
        logit_count = token_count * len(exact.bias)
        if len(self.logits_buffer) < logit_count:
            self.logits_buffer = torch.empty(logit_count)
        logits = self.rough(inputs, buffer=self.logits_buffer)
        _refine_highest(logits, inputs, exact, margins)
        return logits


class Int8Head(nn.Module):
    """An output head in 8 bits, which computes the highest logits again from unrounded weights.

    Rounding the head would otherwise decide many close choices between two tokens. The unrounded
    weights stay mapped from the checkpoint, and only the few rows that are needed are read.
    """

    MARGIN = 3.0  # Logits this close to the highest are computed again.

    def __init__(self, weight: Tensor, bias: Tensor | None, kernels: Kernels) -> None:
        super().__init__()
        self.exact = KernelLinear(weight, bias, torch.float32, kernels, pack=False)
        self.rough = KernelLinear(weight, bias, torch.int8, kernels, pack=True)

    def forward(self, inputs: Tensor) -> Tensor:
        logits = self.rough(inputs)
        margins = torch.full(inputs.shape[:-1], self.MARGIN)
        _refine_highest(logits, inputs, self.exact, margins)
        return logits


def _refine_highest(logits: Tensor, inputs: Tensor, exact: KernelLinear, margins: Tensor) -> None:
    """Replace, in place, the rough logits that are close to a token's highest with exact ones.

    `margins` says how close, for each token. `exact` is the output head with unrounded weights,
    which must not be packed, and `inputs` are its inputs.
    """
    tensors = (logits, inputs.contiguous(), exact.weight, exact.bias, margins)
    type_code = KERNEL_TYPES.index((exact.weight.dtype, torch.float32))
    exact.kernels.call("refine", tensors, margins.numel(), *exact.weight.shape, type_code)


class TorchLinear(nn.Module):
    """A linear layer on torch's operators, for any device.

    Weights of another type than `matmul_dtype` are converted a block of rows at a time, so that
    no whole second copy of them exists.
    """

    BLOCK_WEIGHTS = 2**19  # in one block, on a CPU
    GPU_BLOCK_FACTOR = 32
    TYPICAL_TOKENS = 64  # oneDNN chooses its layout for inputs of so many rows

    def __init__(
        self, weight: Tensor, bias: Tensor | None, matmul_dtype: torch.dtype, pack: bool = False
    ) -> None:
        """Choose torch's fastest matmul for these weights.

        With `pack`, the layer holds its own copy of the weights, in oneDNN's layout if it can.
        Without it, the layer uses the given tensor, which may be mapped from a file.
        """
        super().__init__()
        self.matmul_dtype = matmul_dtype
        self.bias = None if bias is None else bias.to(matmul_dtype, copy=True)
        # On AMD, oneDNN is two to three times as fast as the default, even on unpacked weights.
        if matmul_dtype == torch.float32:
            suits_onednn = can_use_onednn()
        else:
            suits_onednn = has_instructions_for(matmul_dtype)
        uses_onednn = weight.is_cpu and suits_onednn
        self.matmul = _onednn_matmul if uses_onednn else F.linear
        if pack and uses_onednn and weight.dtype == matmul_dtype:
            # oneDNN's own layout is far faster on few tokens.
            self.weight = torch.ops.mkldnn._reorder_linear_weight(weight, self.TYPICAL_TOKENS)
        else:
            self.weight = weight.clone() if pack else weight
        # `forward` converts weights of another dtype in blocks of rows, to save memory.
        block_weights = self.BLOCK_WEIGHTS * (1 if weight.is_cpu else self.GPU_BLOCK_FACTOR)
        self.block_rows = max(1, block_weights // weight.shape[1])

    def forward(self, inputs: Tensor) -> Tensor:
        """Apply the layer. The outputs have the wider of the inputs' type and `matmul_dtype`.

        Weights that are stored in another dtype are converted and multiplied one block of rows at a
        time, so that no whole second copy of them is ever in memory.
        """
        output_dtype = torch.promote_types(inputs.dtype, self.matmul_dtype)
        inputs = inputs.to(self.matmul_dtype)
        if self.weight.dtype == self.matmul_dtype:
            outputs = self.matmul(inputs, self.weight)
        else:
            blocks = self.weight.split(self.block_rows)
            # One buffer serves all blocks, since allocating takes longer than converting.
            buffer = inputs.new_empty(blocks[0].shape)
            outputs = torch.cat(
                [self.matmul(inputs, buffer[: len(block)].copy_(block)) for block in blocks], -1
            )
        outputs = outputs.to(output_dtype)
        return outputs if self.bias is None else outputs.add_(self.bias)


def _onednn_matmul(inputs: Tensor, weight: Tensor) -> Tensor:
    """Compute `inputs @ weight.T` with oneDNN, without a bias or an activation."""
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, None, "none", [], "")
