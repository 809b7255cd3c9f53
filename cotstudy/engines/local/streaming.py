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
    """Tell whether a checkpoint's weights will stay mapped from its files, as streaming needs.

    Streaming reads a layer's weights from disk in every step, and works only on Linux. torch cannot
    map its oldest format, which is not a zip file. Weights of mixed dtypes are copied on loading.
    """
    files = checkpoint.weight_files
    is_mappable = all(path.suffix != ".bin" or zipfile.is_zipfile(path) for path in files)
    return sys.platform == "linux" and is_mappable and len(checkpoint.saved_dtypes) <= 1


class ReadAhead:
    """Reads the next streamed layers in other threads, in the order that the first step showed."""

    def __init__(self) -> None:
        self.layers: list[StreamedLinear] = []  # in the order of their use
        self.pending_reads: dict[StreamedLinear, Future[None]] = {}
        self.threads = ThreadPoolExecutor(1 + LOOKAHEAD)  # a disk is faster with several reads

    def wait_for(self, layer: "StreamedLinear") -> None:
        """Block until a layer's weights are in memory, and start reading those of the next ones.

        The order of the layers is learned during the first forward pass, which therefore reads
        nothing ahead. MADV_POPULATE_READ makes Linux read mapped pages from the disk.
        """
        if layer not in self.layers:  # in the first step, the next layers are not yet known
            self.layers.append(layer)
            _madvise(layer.pages, MADV_POPULATE_READ)
            return
        position = self.layers.index(layer)
        for offset in range(1 + LOOKAHEAD):  # this layer, and the LOOKAHEAD layers after it
            upcoming = self.layers[(position + offset) % len(self.layers)]  # wraps to the first
            if upcoming not in self.pending_reads:
                read = self.threads.submit(_madvise, upcoming.pages, MADV_POPULATE_READ)
                self.pending_reads[upcoming] = read
        self.pending_reads.pop(layer).result()


class StreamedLinear(nn.Module):
    """A linear layer whose weights are read from the checkpoint for each call, and then freed."""

    advice_after_use = MADV_DONTNEED  # leaves the pages in the page cache, if Linux has room

    def __init__(
        self, pages: range, build_layer: Callable[[], nn.Module], read_ahead: ReadAhead
    ) -> None:
        super().__init__()
        self.pages = pages  # the addresses at which the weights are mapped
        self.build_layer = build_layer
        self.read_ahead = read_ahead
        _madvise(pages, MADV_HUGEPAGE)  # Linux then reads 2 MB at a time

    def forward(self, inputs: Tensor) -> Tensor:
        """Apply the layer, holding its weights in memory only for the length of this call."""
        self.read_ahead.wait_for(self)
        outputs = self.build_layer()(inputs)
        _madvise(self.pages, self.advice_after_use)  # lets Linux drop the weights' pages
        return outputs


def pages_in_file(weight: Tensor, checkpoint: Checkpoint) -> range | None:
    """Return a tensor's addresses, from its first page on, if it is mapped from the checkpoint.

    Return None if transformers made a copy, whose pages could not be read again once freed.
    """
    address = weight.data_ptr()
    if not any(address in mapping for mapping in _mapped_addresses(checkpoint)):
        return None
    first_page = address - address % mmap.PAGESIZE
    return range(first_page, address + weight.nbytes)


def release_unused_pages(checkpoint: Checkpoint) -> None:
    """Give Linux back freed memory and the checkpoint's mapped pages, which it can read again."""
    for mapping in _mapped_addresses(checkpoint):
        _madvise(mapping, MADV_DONTNEED)
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)


def _mapped_addresses(checkpoint: Checkpoint) -> list[range]:
    """Return the ranges of addresses at which this process has mapped the weight files."""
    maps = Path("/proc/self/maps")
    lines = maps.read_bytes().splitlines() if maps.exists() else []
    weight_paths = tuple(bytes(path.resolve()) for path in checkpoint.files(WEIGHT_FILES))
    mappings = []
    for line in lines:  # such as "7f3a0000-7f3b0000 rw-p 00000000 08:01 42 /model.safetensors"
        if line.endswith(weight_paths):
            addresses, *_ = line.split()
            start, end = addresses.split(b"-")
            mappings.append(range(int(start, 16), int(end, 16)))
    return mappings


def _madvise(pages: range, advice: int) -> None:
    """Call Linux's `madvise` on a range of addresses, and ignore a refusal."""
    ctypes.CDLL(None).madvise(ctypes.c_void_p(pages.start), ctypes.c_size_t(len(pages)), advice)
