"""Loads a stock transformers model so that its weights are in memory once."""

import ctypes
import mmap
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn.modules.module import register_module_parameter_registration_hook
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from cotstudy.engines.local.checkpoint import WEIGHT_FILES, Checkpoint
from cotstudy.engines.local.linear import NarrowLinear, PackedLinear

LINEAR = (nn.Linear, Conv1D)  # not their subclasses, which may compute something else


def load_model(checkpoint: Checkpoint, device: str, dtype: str, storage: str, pack: bool) -> Any:
    """A model that keeps its weights as `storage` and computes in `dtype`."""
    checkpoint.download()
    # In their saved type the weights are only mapped from the file, and take no memory until read.
    model = checkpoint.load_model(checkpoint.saved_dtype)
    stored, computed = getattr(torch, storage), getattr(torch, dtype)
    if dtype == "float32":
        _restore_buffers(model, checkpoint)
    for name in [name for name, _ in model.named_modules()]:
        layer = model.get_submodule(name)
        is_linear = type(layer) in LINEAR
        is_table = isinstance(layer, nn.Embedding)
        if pack and is_table:  # left in the file: a run looks up few of its rows
            _widen_rows(layer, computed)
            continue
        for parameter in layer.parameters(recurse=False):
            if (
                parameter.itemsize > 1
                and parameter.is_floating_point()
                and not (pack and is_linear)
            ):
                kept = parameter.data.to(device, stored)
                parameter.data = kept if is_linear or is_table else kept.to(computed)
        if is_table and stored != computed:
            _widen_rows(layer, computed)
        if is_linear and (pack or stored != computed):
            weight = layer.weight.data.T if isinstance(layer, Conv1D) else layer.weight.data
            bias = None if layer.bias is None else layer.bias.data
            model.set_submodule(name, (PackedLinear if pack else NarrowLinear)(weight, bias))
        if is_linear or is_table:
            release_unused_pages(checkpoint)
    for block in model.transformer.h if pack and model.config.model_type == "gpt2" else []:
        if isinstance(block.mlp.act, NewGELUActivation):
            block.mlp.c_fc.then_gelu, block.mlp.act = True, nn.Identity()
    return model.to(device)  # the buffers


def always_widened(model: Any) -> int:
    """How many parameters `load_model` keeps in the arithmetic's type, whatever the storage."""
    return sum(
        parameter.numel()
        for layer in model.modules()
        if type(layer) not in LINEAR and not isinstance(layer, nn.Embedding)
        for parameter in layer.parameters(recurse=False)
    )


def has_typed_constants(model: Any) -> bool:
    """Whether 16-bit weights would round more than themselves, such as Gemma's embedding scale."""
    scales = (getattr(layer, "embed_scale", 1) for layer in model.modules())
    return bool(_rounded_buffers(model)) or any(torch.is_tensor(s) or s != 1 for s in scales)


def _rounded_buffers(model: Any) -> list[str]:
    saved = model.state_dict()
    narrow = (torch.float16, torch.bfloat16)
    return [name for name, b in model.named_buffers() if b.dtype in narrow and name not in saved]


def _restore_buffers(model: Any, checkpoint: Checkpoint) -> None:
    """transformers computes some constants in the weights' type. Compute them in float32."""
    if names := _rounded_buffers(model):
        with register_module_parameter_registration_hook(_without_data):
            exact = checkpoint.build("float32")
        for name in names:
            model.get_buffer(name).data = exact.get_buffer(name)


def _without_data(_layer: Any, _name: str, parameter: Any) -> Any:
    return nn.Parameter(parameter.to("meta"))


def _widen_rows(table: Any, computed: torch.dtype) -> None:
    if hasattr(table, "embed_scale"):  # its own forward would multiply in the weights' type
        table.forward = lambda tokens: table.weight[tokens].to(computed) * table.embed_scale
    table.register_forward_hook(lambda _table, _tokens, rows: rows.to(computed))


def release_unused_pages(checkpoint: Checkpoint) -> None:
    """Give Linux back freed memory and the checkpoint's mapped pages, which it can read again."""
    maps = Path("/proc/self/maps")
    if not maps.exists():
        return
    libc = ctypes.CDLL(None)
    files = tuple(str(path.resolve()) for path in checkpoint.files(WEIGHT_FILES))
    for line in maps.read_text().splitlines():
        if line.endswith(files):
            start, end = (int(address, 16) for address in line.split()[0].split("-"))
            libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)
    if hasattr(libc, "malloc_trim"):
        libc.malloc_trim(0)
