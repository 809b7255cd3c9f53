"""Compiles kernels.c for this machine. Without a C compiler, the engine uses torch's operators."""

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

SOURCE = Path(__file__).with_suffix(".c")
FLAGS = "-O3 -fopenmp -fno-trapping-math -fno-strict-aliasing -shared -fPIC"
WIDEST_PANEL = 64  # rows of weights that are packed together
ARENA_BYTES = 2**28
SPARE_SLOTS = 16  # attention reads a few slots past those in use, and ignores them
# After the number of threads: pointers, integers and floats.
SIGNATURES = {"pack": "ppii", "linear": "ppiippiiii", "attend": "ppppppiiiiif"}
SIGNATURES |= {"normalize": "pppiif", "rotate": "pppii", "refine": "pppppiiii"}
C_TYPES = {"p": ctypes.c_void_p, "i": ctypes.c_int64, "f": ctypes.c_float}


class Kernels:
    """kernels.c describes each function. Tensors must be contiguous, and outlive the call."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self.library = library
        self.multiplies_bfloat16 = bool(ctypes.c_int.in_dll(library, "multiplies_bfloat16").value)
        self._spare = torch.empty(0, dtype=torch.uint8)
        for name, signature in SIGNATURES.items():
            getattr(library, name).argtypes = [C_TYPES[each] for each in f"i{signature}"]

    def call(self, name: str, tensors: Sequence[Tensor], *numbers: float) -> None:
        pointers = map(Tensor.data_ptr, tensors)
        getattr(self.library, name)(torch.get_num_threads(), *pointers, *numbers)

    def pack(self, weight: Tensor) -> Tensor:
        height, row_bytes = len(weight), weight[0].nbytes
        size = (height + -height % WIDEST_PANEL) * row_bytes
        if len(self._spare) < size:  # on Linux, NumPy's large arrays get huge pages, which are fast
            fresh = torch.from_numpy(np.empty(size * max(1, ARENA_BYTES // size) + 64, np.uint8))
            self._spare = fresh[-fresh.data_ptr() % 64 :]
        packed, self._spare = self._spare[:size], self._spare[size:]
        self.call("pack", (packed, weight.contiguous()), height, row_bytes // 4)
        return packed


def load_kernels(head_size: int, target: str = "-march=native") -> Kernels | None:
    library = _compile(os.environ.get("CC") or "cc", f"{FLAGS} {target} -DHEAD={head_size}")
    return Kernels(library) if library else None


@cache
def _compile(compiler: str, flags: str) -> ctypes.CDLL | None:
    def run(*more: str) -> str:
        command = [*shlex.split(compiler), *flags.split(), str(SOURCE), *more]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    try:
        # The macros name the compiler's version and this CPU's instructions.
        name = digest([SOURCE.read_text(), flags, sorted(run("-E", "-dM").splitlines())], 32)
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
