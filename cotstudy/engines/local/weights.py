"""Loads a stock transformers model so that each weight is in memory once, or not at all.

The model is first mapped from its files. Each layer is then converted, or replaced with one from
linear.py or streaming.py, as the memory plan says.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook
from transformers.pytorch_utils import Conv1D

from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.engines.local.fast.families import suits_int8_cache
from cotstudy.engines.local.kernels import Kernels
from cotstudy.engines.local.linear import Int8Head, ScreenedHead, TorchLinear, fastest_linear
from cotstudy.engines.local.streaming import (
    ReadAhead,
    StreamedLinear,
    pages_in_file,
    release_unused_pages,
)
from cotstudy.engines.settings import EngineSettings

LINEAR_TYPES = (nn.Linear, Conv1D)  # not their subclasses, which may compute something else


@dataclass(frozen=True)
class Precision:
    """Where a model computes, and in which types."""

    settings: EngineSettings
    device: str
    kernels: Kernels | None = None

    @property
    def is_fast_cpu(self) -> bool:
        """Whether this is the fast engine on a CPU, which replaces every linear layer."""
        return self.settings.engine == "fast" and self.device == "cpu"

    @property
    def activation_dtype(self) -> torch.dtype:
        """The type of the hidden states. The fast engine on a CPU rounds only within a matmul."""
        return torch.float32 if self.is_fast_cpu else getattr(torch, self.settings.dtype)

    @property
    def is_int8(self) -> bool:
        return self.settings.dtype == "int8"

    def cache_dtype(self, config: Any) -> torch.dtype:
        """Return the type of the keys and values of the model that has this config."""
        if not self.is_int8:
            return self.activation_dtype
        return torch.int8 if suits_int8_cache(config) else torch.float16


def load_model(
    checkpoint: Checkpoint,
    precision: Precision,
    storage: str,
    streamed: tuple[str, ...] = (),
    with_rough_head: bool = False,
) -> Any:
    """Load a model with its matrices in the dtype `storage`, ready to compute on its device.

    The layers that `streamed` names stay on disk. With `with_rough_head`, the output head becomes a
    `ScreenedHead`, and in int8 an `Int8Head`. Both compute the likeliest tokens' logits exactly.
    """
    # In their saved type the weights are only mapped from the file, and take no memory until read.
    model = checkpoint.load_model(checkpoint.saved_dtype)
    converter = _LayerConverter(checkpoint, precision, storage)
    head = model.get_output_embeddings()
    if precision.activation_dtype == torch.float32:
        _recompute_buffers_in_float32(model, checkpoint)
    # Only the names are listed, since a list of the layers would keep replaced ones in memory.
    layer_names = [name for name, _ in model.named_modules()]
    for name in layer_names:
        layer = model.get_submodule(name)
        if layer is head and with_rough_head and precision.kernels:
            screened_head = ScreenedHead(*converter.weight_and_bias(layer), precision.kernels)
            model.set_submodule(name, screened_head)
        elif layer is head and precision.is_int8 and precision.kernels:
            # It keeps the mapped weights themselves, since a rounded copy would take memory.
            int8_head = Int8Head(layer.weight.data, layer.bias, precision.kernels)
            model.set_submodule(name, int8_head)
            release_unused_pages(checkpoint)
        elif type(layer) in LINEAR_TYPES:
            linear = converter.convert_linear(layer, layer is head, is_streamed=name in streamed)
            model.set_submodule(name, linear)
            release_unused_pages(checkpoint)
        elif isinstance(layer, nn.Embedding):
            converter.convert_embedding(layer)
        else:
            converter.convert_parameters(layer, precision.activation_dtype)
    return model.to(precision.device)  # only the buffers are not there yet


class _LayerConverter:
    """Brings a mapped model's layers, one at a time, to their device, type and implementation."""

    def __init__(self, checkpoint: Checkpoint, precision: Precision, storage: str) -> None:
        """Choose the two dtypes that each weight goes through as it is loaded.

        A weight is first rounded to `rounding_dtype`, and then kept in `storage_dtype`. Both are
        normally the dtype that `storage` names. The user's `weights` setting overrides the first.
        """
        self.checkpoint = checkpoint
        self.precision = precision
        self.read_ahead = ReadAhead()
        # On a CPU, the fast engine's linear layers convert their own matrices to 16 or 8 bits.
        # Nothing is converted here in that case, so that norms and biases stay unrounded.
        layers_convert_themselves = precision.is_fast_cpu and precision.settings.dtype != "float32"
        dtype_name = checkpoint.saved_dtype if layers_convert_themselves else storage
        self.storage_dtype = getattr(torch, dtype_name)
        self.rounding_dtype = getattr(torch, precision.settings.weights or dtype_name)

    def round_for_storage(self, weights: Tensor) -> Tensor:
        """Return weights on the device and in the storage dtype, rounded as the settings ask."""
        return weights.to(self.precision.device, self.rounding_dtype).to(self.storage_dtype)

    def convert_parameters(self, layer: nn.Module, dtype: torch.dtype) -> None:
        """Move a layer's own parameters to the device, and cast them to `dtype`, in place.

        They are first rounded to the precision that the weights are stored in. Quantized
        parameters, which are integers or 8-bit floats, are left as they are.
        """
        for parameter in layer.parameters(recurse=False):
            if parameter.is_floating_point() and parameter.itemsize > 1:
                parameter.data = self.round_for_storage(parameter.data).to(dtype)

    def convert_embedding(self, layer: Any) -> None:
        """Patch an embedding layer so that its output has the activations' dtype.

        Converting the whole table to that dtype could double its memory, so only the rows that are
        looked up are converted.

        On the fast CPU engine, the rows of a scaled embedding such as Gemma's are not rounded to
        the `weights` setting. Rounding them would change texts that are cached under the same keys.
        """
        activation_dtype = self.precision.activation_dtype
        # The fast engine on a CPU never loads the table, since a run looks up few of its rows.
        table_stays_in_file = self.precision.is_fast_cpu
        if not table_stays_in_file:
            self.convert_parameters(layer, self.storage_dtype)

        def convert_rows(_layer: Any, _tokens: Any, rows: Tensor) -> Tensor:
            """Round looked-up embeddings like all other weights, and cast them to activations."""
            return self.round_for_storage(rows).to(activation_dtype)

        if not hasattr(layer, "embed_scale"):
            layer.register_forward_hook(convert_rows)
        elif activation_dtype != layer.weight.dtype:
            # Gemma's embedding multiplies its rows by a scale. A hook would come too late, after
            # the product was rounded to the table's dtype, so `forward` is replaced.
            layer.forward = lambda ids: layer.weight[ids].to(activation_dtype) * layer.embed_scale

    def convert_linear(self, layer: Any, is_head: bool, is_streamed: bool) -> nn.Module:
        """Return the module to use for a linear layer: a streamed one, a faster one, or itself.

        A streamed layer reads its weights from disk in every step. It stays in memory after all if
        its weights are not mapped from the checkpoint's file.
        """
        matmul_dtype = getattr(torch, self.precision.settings.dtype)
        # Tokens are chosen from float32 logits: in 16 bits, the best ones often tie.
        if is_head:
            matmul_dtype = torch.float32
        if is_streamed and (pages := pages_in_file(layer.weight, self.checkpoint)):
            build_layer = partial(self._build_linear, layer, matmul_dtype, is_resident=False)
            return StreamedLinear(pages, build_layer, self.read_ahead)
        if not self.precision.is_fast_cpu:
            # This converts in place, since the head may share its weights with the embedding.
            self.convert_parameters(layer, self.storage_dtype)
            if self.storage_dtype == matmul_dtype == self.precision.activation_dtype:
                return layer
        return self._build_linear(layer, matmul_dtype, is_resident=True)

    def weight_and_bias(self, layer: Any) -> tuple[Tensor, Tensor | None]:
        """Return a linear layer's [outputs, inputs] weight and its bias, in the storage dtype."""
        is_transposed = isinstance(layer, Conv1D)  # GPT-2's kind of linear layer
        weight = self.round_for_storage(layer.weight.data.T if is_transposed else layer.weight.data)
        bias = None if layer.bias is None else self.round_for_storage(layer.bias.data)
        return weight, bias

    def _build_linear(self, layer: Any, matmul_dtype: torch.dtype, is_resident: bool) -> nn.Module:
        """Build our replacement for a linear layer.

        A resident layer stays in memory, so its weights are worth copying into a faster layout
        (`pack`). Any other is read from disk and built again in every step.
        """
        weight, bias = self.weight_and_bias(layer)
        if self.precision.is_fast_cpu:
            kernels = self.precision.kernels
            return fastest_linear(weight, bias, matmul_dtype, kernels, pack=is_resident)
        return TorchLinear(weight, bias, matmul_dtype)


def has_constants_in_weight_dtype(model: Any) -> bool:
    """Tell whether a model has constants that transformers rounds to the weights' dtype.

    Such a constant is a buffer that is computed and not loaded, or an embedding scale such as
    Gemma's. `model` must be in 16 bits, since such buffers are recognized by their 16-bit dtype.
    """
    if _rounded_buffer_names(model):
        return True
    scales = (getattr(layer, "embed_scale", 1) for layer in model.modules())
    return any(torch.is_tensor(scale) or scale != 1 for scale in scales)


def _rounded_buffer_names(model: Any) -> list[str]:
    """Return the names of the 16-bit buffers that a model computes instead of loading them."""
    saved_tensors = model.state_dict()
    return [
        name
        for name, buffer in model.named_buffers()
        if buffer.dtype in (torch.float16, torch.bfloat16) and name not in saved_tensors
    ]


def _recompute_buffers_in_float32(model: Any, checkpoint: Checkpoint) -> None:
    """Replace the constants that transformers computed in the weights' 16-bit type."""
    names = _rounded_buffer_names(model)
    if not names:
        return
    # Only the second model's buffers are needed, so its parameters get no memory.
    with register_module_parameter_registration_hook(_move_to_meta_device):
        float32_model = checkpoint.build_untrained("float32")
    for name in names:
        model.get_buffer(name).data = float32_model.get_buffer(name)


def _move_to_meta_device(_layer: Any, _name: str, parameter: Any) -> Any:
    return nn.Parameter(parameter.to("meta"))
