"""Weights that stay in the checkpoint's files, and are in memory only around their use.

transformers maps the files, so reading and freeing a matrix is advice to Linux about its pages.
"""

import ctypes
import mmap
import sys
import zipfile
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from torch import Tensor, nn

from cotstudy.engines.local.checkpoint import WEIGHT_FILES, Checkpoint

LOOKAHEAD = 2  # matrices that are read while one computes
MADV_DONTNEED, MADV_HUGEPAGE = 4, 14
MADV_POPULATE_READ = 22  # Linux before 5.14 refuses it, and then reads pages as they are touched


def can_stream(checkpoint: Checkpoint) -> bool:
    """torch cannot map its oldest format, which is not a zip file, and mixed types are copied."""
    files = checkpoint.weight_files
    is_mappable = all(path.suffix != ".bin" or zipfile.is_zipfile(path) for path in files)
    return sys.platform == "linux" and is_mappable and len(checkpoint.saved_types) <= 1


class ReadAhead:
    """Reads ahead in other threads, in the order in which the first step used the matrices."""

    def __init__(self) -> None:
        self.order: list[StreamedLinear] = []
        self.reads: dict[StreamedLinear, Future[None]] = {}
        self.threads = ThreadPoolExecutor(1 + LOOKAHEAD)  # a disk is faster with several reads

    def wait_for(self, layer: "StreamedLinear") -> None:
        if layer not in self.order:
            self.order.append(layer)
            return _advise(layer.pages, MADV_POPULATE_READ)
        at = self.order.index(layer)
        for each in (self.order * 2)[at : at + 1 + LOOKAHEAD]:
            if each not in self.reads:
                self.reads[each] = self.threads.submit(_advise, each.pages, MADV_POPULATE_READ)
        return self.reads.pop(layer).result()


class StreamedLinear(nn.Module):
    afterwards = MADV_DONTNEED  # leaves the pages in the page cache, if Linux has room for them

    def __init__(self, pages: range, build: Callable[[], nn.Module], reader: ReadAhead) -> None:
        super().__init__()
        self.pages, self.build, self.reader = pages, build, reader
        _advise(pages, MADV_HUGEPAGE)  # Linux then reads 2 MB at a time

    def forward(self, inputs: Tensor) -> Tensor:
        self.reader.wait_for(self)
        outputs = self.build()(inputs)
        _advise(self.pages, self.afterwards)
        return outputs


def pages_in_file(weight: Tensor, checkpoint: Checkpoint) -> range | None:
    """None if transformers made a copy, whose pages could not be read again once freed."""
    start = weight.data_ptr()
    if any(start in mapping for mapping in _mappings(checkpoint)):
        return range(start - start % mmap.PAGESIZE, start + weight.nbytes)
    return None


def release_unused_pages(checkpoint: Checkpoint) -> None:
    """Give Linux back freed memory and the checkpoint's mapped pages, which it can read again."""
    for mapping in _mappings(checkpoint):
        _advise(mapping, MADV_DONTNEED)
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)


def _mappings(checkpoint: Checkpoint) -> list[range]:
    maps = Path("/proc/self/maps")
    lines = maps.read_bytes().splitlines() if maps.exists() else []
    files = tuple(bytes(path.resolve()) for path in checkpoint.files(WEIGHT_FILES))
    addresses = (line.split()[0].split(b"-") for line in lines if line.endswith(files))
    return [range(int(start, 16), int(end, 16)) for start, end in addresses]


def _advise(pages: range, advice: int) -> None:
    ctypes.CDLL(None).madvise(ctypes.c_void_p(pages.start), ctypes.c_size_t(len(pages)), advice)
