"""Compiles the C kernels in c/ for this machine, and calls them through ctypes.

The library is cached on disk. Without a compiler, the fast engine uses torch's operators instead.
"""

import ctypes
import hashlib
import logging
import math
import os
import platform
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
FLAGS = "-O3 -ffp-contract=fast -fno-trapping-math -fno-strict-aliasing -shared -fPIC"
# c/threads.c uses OpenMP's threads with GCC, and its own with clang, as Apple's has no OpenMP.
GCC_THREAD_FLAGS = "-fopenmp"
CLANG_THREAD_FLAGS = "-fopenmp-simd -pthread"
IS_ARM = platform.machine().lower() in ("arm64", "aarch64")
NATIVE_TARGET = "-mcpu=native" if IS_ARM else "-march=native"
WIDEST_PANEL = 64  # rows of weights that are packed together
INT8_GROUP = 128  # weights of a row that share a float32 scale
WORD_BYTES = 4  # the kernels move weights in words: one float32, or two 16-bit numbers
CACHE_LINE_BYTES = 64
ARENA_BYTES = 2**28  # packed weights are cut from allocations of about this size
SPARE_SLOTS = 16  # attention reads a few slots past those in use, and ignores them

# Each kernel's arguments after the first, which is the number of threads.
C_TYPES = {"p": ctypes.c_void_p, "i": ctypes.c_int64, "f": ctypes.c_float}
SIGNATURES = {
    "pack": "ppii",
    "linear": "ppiiippiiii",
    "refine": "pppppiiii",
    "quantize": "ppiii",
    "linear_int8": "ppiiippii",
    "store": "pppiii",
    "attend": "ppppppiiiiiff",
    "normalize": "pppiif",
    "rotate": "pppii",
}


class Kernels:
    """The compiled C kernels. The files in c/ describe each one and its data layout."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self.library = library
        self.multiplies_bfloat16 = bool(ctypes.c_int.in_dll(library, "multiplies_bfloat16").value)
        self.lanes = ctypes.c_int.in_dll(library, "lanes").value  # floats in a vector
        # Packed matrices are cut from large allocations. This is what is left of the latest one.
        self._arena = torch.empty(0, dtype=torch.uint8)
        for name, signature in SIGNATURES.items():
            argument_letters = f"i{signature}"  # every kernel first takes an integer: the threads
            getattr(library, name).argtypes = [C_TYPES[letter] for letter in argument_letters]

    def call(self, name: str, tensors: Sequence[Tensor], *numbers: float) -> None:
        """Call a kernel with torch's thread count, the tensors' addresses, and then the numbers.

        The tensors must be contiguous.
        """
        pointers = map(Tensor.data_ptr, tensors)
        getattr(self.library, name)(torch.get_num_threads(), *pointers, *numbers)

    def pack(self, weight: Tensor) -> Tensor:
        """Return a copy of a weight matrix, as bytes, in the layout that c/linear.c reads best.

        The layout groups the rows into panels, which the kernel multiplies one at a time.
        """
        height = len(weight)
        row_bytes = weight[0].nbytes
        packed = self._allocate(height, row_bytes)
        self.call("pack", (packed, weight.contiguous()), height, row_bytes // WORD_BYTES)
        return packed

    def quantize(self, weight: Tensor, type_code: int) -> Tensor:
        """Quantize a weight matrix to int8, and return it as bytes in the layout of c/int8.c.

        Each group of INT8_GROUP weights in a row shares one float32 scale. `type_code` tells the C
        code the dtype of `weight`, as an index into KERNEL_TYPES.
        """
        height, width = weight.shape
        group_bytes = INT8_GROUP + WORD_BYTES  # a byte for each weight, and the scale
        blocks = self._allocate(height, row_bytes=math.ceil(width / INT8_GROUP) * group_bytes)
        self.call("quantize", (blocks, weight.contiguous()), height, width, type_code)
        return blocks

    def _allocate(self, height: int, row_bytes: int) -> Tensor:
        """Return uninitialized bytes for a matrix of `height` rows.

        They are cut from the arena, a large allocation on huge pages that is renewed when it runs
        out. The kernels read rows in groups, called panels, so the height is padded to whole ones.
        """
        padded_height = math.ceil(height / WIDEST_PANEL) * WIDEST_PANEL
        size = padded_height * row_bytes
        if len(self._arena) < size:
            matrix_count = max(1, ARENA_BYTES // size)
            self._arena = allocate_huge_pages(size * matrix_count)
        memory = self._arena[:size]
        self._arena = self._arena[size:]
        return memory


def allocate_huge_pages(size: int) -> Tensor:
    """Return uninitialized bytes that begin on a cache line.

    They come from NumPy, whose large arrays get huge pages on Linux, which are faster to read.
    """
    memory = torch.from_numpy(np.empty(size + CACHE_LINE_BYTES, np.uint8))
    padding = -memory.data_ptr() % CACHE_LINE_BYTES
    return memory[padding : padding + size]


def load_kernels(
    head_size: int, cache_dtype: torch.dtype = torch.float32, target: str = NATIVE_TARGET
) -> Kernels | None:
    """Return the kernels for a head size and a KV cache's dtype, or None if they do not compile."""
    flags = f"{FLAGS} {target} -DHEAD={head_size} -DCACHE_BITS={8 * cache_dtype.itemsize}"
    library = _load_library(os.environ.get("CC") or "cc", flags)
    return Kernels(library) if library else None


@cache
def _load_library(compiler: str, flags: str) -> ctypes.CDLL | None:
    """Load the kernels' library, compiling it unless it is cached. Log a failure, and give None."""
    try:
        flags = f"{flags} {_thread_flags(compiler)}"
        library = _library_path(compiler, flags)
        _compile_unless_intact(library, compiler, flags)
        return ctypes.CDLL(str(library))
    except (OSError, subprocess.CalledProcessError) as error:
        compiler_message, _, _ = getattr(error, "stderr", "").strip().partition("\n")
        reason = compiler_message or error
        log.info(f"Generation is slower without a C compiler. ({reason})")
        return None


def _thread_flags(compiler: str) -> str:
    """Return the compiler flags that make the C kernels multithreaded, for gcc or for clang.

    The compiler is identified by its version text, since on a Mac the command `gcc` runs clang.
    """
    command = [*shlex.split(compiler), "--version"]
    version = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return CLANG_THREAD_FLAGS if "clang" in version else GCC_THREAD_FLAGS


def _library_path(compiler: str, flags: str) -> Path:
    """Return the cached library's path, which changes with the source, the flags or the machine."""
    sources = [path.read_text() for path in sorted(SOURCE.parent.glob("*.c"))]
    # The predefined macros name the compiler's version and this CPU's instructions.
    macros = sorted(_run_compiler(compiler, flags, "-E", "-dM").splitlines())
    name = digest([sources, flags, macros], 32)
    return Path(torch.hub.get_dir()).with_name("cotstudy") / f"{name}.so"


def _compile_unless_intact(library: Path, compiler: str, flags: str) -> None:
    """Compile the library unless it matches its checksum, since loading a damaged one crashes."""
    checksum = library.with_suffix(".sha256")
    if library.exists() and checksum.exists() and checksum.read_bytes() == _sha256(library):
        return
    library.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=library.parent) as folder:
        _run_compiler(compiler, flags, "-o", f"{folder}/new.so")
        Path(folder, "new.so").replace(library)
    checksum.write_bytes(_sha256(library))


def _run_compiler(compiler: str, flags: str, *arguments: str) -> str:
    """Run the compiler on the kernels' source, and return what it prints."""
    command = [*shlex.split(compiler), *flags.split(), str(SOURCE), *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def _sha256(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()
