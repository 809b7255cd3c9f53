"""Compiles kernels.c for this machine. Without a C compiler, the engine uses torch's operators."""

import ctypes
import logging
import os
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cotstudy.digest import digest

log = logging.getLogger(__name__)

SOURCE = Path(__file__).with_suffix(".c")
FLAGS = "-O3 -fopenmp -fno-trapping-math -fno-strict-aliasing -shared -fPIC"
WEIGHT_TYPES = [torch.float32, torch.bfloat16, torch.float16]
WIDEST_PANEL, MOST_TOKENS = 64, 256  # as in kernels.c
ARENA_BYTES = 2**28
SPARE_SLOTS = 16  # attention reads a few slots past those in use, and ignores them


class Kernels:
    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        self.multiplies_bfloat16 = bool(ctypes.c_int.in_dll(library, "multiplies_bfloat16").value)
        self._spare = torch.empty(0, dtype=torch.uint8)

    def pack(self, weight: Tensor) -> Tensor:
        height, width = weight.shape
        size = (height + -height % WIDEST_PANEL) * width * weight.itemsize
        if (
            len(self._spare) < size
        ):  # on Linux, NumPy's large arrays get huge pages, which are faster
            fresh = torch.from_numpy(np.empty(size * max(1, ARENA_BYTES // size) + 64, np.uint8))
            self._spare = fresh[-fresh.data_ptr() % 64 :]
        packed, self._spare = self._spare[:size].view(weight.dtype), self._spare[size:]
        packed = packed.view(-1, width)
        self._call("pack", packed, weight.contiguous(), width * weight.itemsize // 4, height)
        return packed

    def linear(
        self, inputs: Tensor, weight: Tensor, bias: Tensor, is_packed: bool, then_gelu: bool
    ) -> Tensor:
        """The inputs are float32, or bfloat16 like the weights. The outputs are float32."""
        height, width = len(bias), weight.shape[1]
        rows = inputs.reshape(-1, width).contiguous()
        if len(rows) > MOST_TOKENS:
            rest = weight, bias, is_packed, then_gelu
            parts = [self.linear(part, *rest) for part in rows.split(MOST_TOKENS)]
            return torch.cat(parts).view(*inputs.shape[:-1], height)
        outputs = bias.new_empty(*inputs.shape[:-1], height)
        kind = 3 if rows.dtype == torch.bfloat16 else WEIGHT_TYPES.index(weight.dtype)
        layout, weight = (1 - is_packed, weight) if weight.is_contiguous() else (2, weight.T)
        sizes = rows.shape[0], width, height
        self._call("linear", outputs, rows, weight, bias, *sizes, kind, layout, then_gelu)
        return outputs

    def attend(
        self, queries: Tensor, cache: Sequence[Tensor], seen: Sequence[Any], scale: float
    ) -> Tensor:
        """Of queries [tokens, heads, head size]. `seen` holds the prefix, starts and slots."""
        (tokens, heads, _), (key_heads, capacity, _) = queries.shape, cache[0].shape
        outputs, (prefix, *slots) = torch.empty_like(queries), seen
        sizes = tokens, key_heads, heads // key_heads, capacity, prefix
        self._call("attend", outputs, queries, *cache, *slots, float(scale), *sizes)
        return outputs

    def _call(self, name: str, *arguments: Tensor | int | float) -> None:
        getattr(self._library, name)(*map(_for_c, (*arguments, torch.get_num_threads())))


def _for_c(argument: Tensor | int | float) -> Any:
    if isinstance(argument, int):
        return ctypes.c_int64(argument)
    if isinstance(argument, float):
        return ctypes.c_float(argument)
    assert argument.is_contiguous()
    return ctypes.c_void_p(argument.data_ptr())


def load_kernels(head_size: int, target: str = "-march=native") -> Kernels | None:
    library = _compile(os.environ.get("CC") or "cc", f"{FLAGS} {target} -DHEAD={head_size}")
    return library and Kernels(library)


@cache
def _compile(compiler: str, flags: str) -> ctypes.CDLL | None:
    def run(*more: str) -> str:
        command = [*shlex.split(compiler), *flags.split(), str(SOURCE), *more]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    try:
        # The macros name the compiler's version and this CPU's instructions.
        name = digest([SOURCE.read_text(), flags, sorted(run("-E", "-dM").splitlines())], 32)
        library = Path(torch.hub.get_dir()).with_name("cotstudy") / f"{name}.so"
        if not library.exists():
            library.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=library.parent) as folder:
                run("-o", f"{folder}/new.so")
                Path(folder, "new.so").replace(library)
        return ctypes.CDLL(str(library))
    except (OSError, subprocess.CalledProcessError) as error:
        reason = getattr(error, "stderr", "").strip().partition("\n")[0] or error
        log.info(f"Generation is slower without a C compiler that has OpenMP. ({reason})")
        return None
