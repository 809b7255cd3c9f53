"""Compiles the folder c/ for this machine. Without a compiler, torch's operators are used."""

import ctypes
import hashlib
import logging
import os
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from cotstudy.digest import digest

log = logging.getLogger(__name__)

SOURCE = Path(__file__).with_name("c") / "kernels.c"  # which includes the others
FLAGS = "-O3 -fopenmp -fno-trapping-math -fno-strict-aliasing -shared -fPIC"
WIDEST_PANEL = 64  # rows of weights that are packed together
INT8_GROUP = 128  # weights of a row that share a float32 scale
ARENA_BYTES = 2**28
SPARE_SLOTS = 16  # attention reads a few slots past those in use, and ignores them
# After the number of threads: pointers, integers and floats.
SIGNATURES = {"pack": "ppii", "linear": "ppiippiiii", "attend": "ppppppiiiiiff"}
SIGNATURES |= {"normalize": "pppiif", "rotate": "pppii", "refine": "pppppiiii"}
SIGNATURES |= {"quantize": "ppiii", "linear_int8": "ppiippii"}
C_TYPES = {"p": ctypes.c_void_p, "i": ctypes.c_int64, "f": ctypes.c_float}


class Kernels:
    """The C files describe each function. Tensors must be contiguous, and outlive the call."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self.library = library
        self.multiplies_bfloat16 = bool(ctypes.c_int.in_dll(library, "multiplies_bfloat16").value)
        self.lanes = ctypes.c_int.in_dll(library, "lanes").value  # floats in a vector
        self._spare = torch.empty(0, dtype=torch.uint8)
        for name, signature in SIGNATURES.items():
            getattr(library, name).argtypes = [C_TYPES[each] for each in f"i{signature}"]

    def call(self, name: str, tensors: Sequence[Tensor], *numbers: float) -> None:
        pointers = map(Tensor.data_ptr, tensors)
        getattr(self.library, name)(torch.get_num_threads(), *pointers, *numbers)

    def pack(self, weight: Tensor) -> Tensor:
        packed = self._allocate(len(weight), weight[0].nbytes)
        self.call("pack", (packed, weight.contiguous()), len(weight), weight[0].nbytes // 4)
        return packed

    def quantize(self, weight: Tensor, kind: int) -> Tensor:
        blocks = self._allocate(len(weight), -(-weight.shape[1] // INT8_GROUP) * (INT8_GROUP + 4))
        self.call("quantize", (blocks, weight.contiguous()), *weight.shape, kind)
        return blocks

    def _allocate(self, height: int, row_bytes: int) -> Tensor:
        size = (height + -height % WIDEST_PANEL) * row_bytes
        if len(self._spare) < size:
            self._spare = huge_pages(size * max(1, ARENA_BYTES // size))
        taken, self._spare = self._spare[:size], self._spare[size:]
        return taken


def huge_pages(size: int) -> Tensor:
    """Aligned bytes. On Linux, NumPy's large arrays get huge pages, which are faster to read."""
    fresh = torch.from_numpy(np.empty(size + 64, np.uint8))
    return fresh[-fresh.data_ptr() % 64 :][:size]


def load_kernels(
    head_size: int, cached: torch.dtype = torch.float32, target: str = "-march=native"
) -> Kernels | None:
    """`cached` is the type of the keys and values."""
    flags = f"{FLAGS} {target} -DHEAD={head_size} -DHALF_CACHE={int(cached == torch.float16)}"
    library = _compile(os.environ.get("CC") or "cc", flags)
    return Kernels(library) if library else None


@cache
def _compile(compiler: str, flags: str) -> ctypes.CDLL | None:
    def run(*more: str) -> str:
        command = [*shlex.split(compiler), *flags.split(), str(SOURCE), *more]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    try:
        # The macros name the compiler's version and this CPU's instructions.
        sources = [path.read_text() for path in sorted(SOURCE.parent.glob("*.c"))]
        name = digest([sources, flags, sorted(run("-E", "-dM").splitlines())], 32)
        library = Path(torch.hub.get_dir()).with_name("cotstudy") / f"{name}.so"
        checksum = library.with_suffix(".sha256")  # loading a damaged library kills the process
        if not (library.exists() and checksum.exists() and checksum.read_bytes() == _hash(library)):
            library.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=library.parent) as folder:
                run("-o", f"{folder}/new.so")
                Path(folder, "new.so").replace(library)
            checksum.write_bytes(_hash(library))
        return ctypes.CDLL(str(library))
    except (OSError, subprocess.CalledProcessError) as error:
        reason = getattr(error, "stderr", "").strip().partition("\n")[0] or error
        log.info(f"Generation is slower without a C compiler that has OpenMP. ({reason})")
        return None


def _hash(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()
