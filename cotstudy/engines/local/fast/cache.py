"""The fast engine's KV cache. A slot holds one token's keys and values, for all layers.

A sequence's slots need not be adjacent, and sequences with a common prefix share its slots.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from cotstudy.engines.local.kernels import SPARE_SLOTS, allocate_huge_pages

Slots = NDArray[np.int64]  # indices into the cache
SCALE_BYTES = 4  # of the float32 scale that an int8 head has (c/cache.c)


class SlotShape(NamedTuple):
    """The shape of one token's keys, which is also that of its values."""

    layers: int
    key_heads: int
    head_size: int


def slot_shape(config: Any) -> SlotShape:
    """Read the shape of one token's keys from a transformers config."""
    config = config.get_text_config()
    query_heads = config.num_attention_heads
    head_size = getattr(config, "head_dim", None) or config.hidden_size // query_heads
    key_heads = getattr(config, "num_key_value_heads", query_heads)
    return SlotShape(config.num_hidden_layers, key_heads, head_size)


def head_elements(head_size: int, dtype: torch.dtype) -> int:
    """Return how many elements of `dtype` the cache needs for one attention head's key or value.

    In int8, the key or value is followed by its float32 scale, which takes four more elements.
    """
    return head_size + SCALE_BYTES if dtype == torch.int8 else head_size


class KVCache:
    """A pool of reference-counted slots.

    `keys` and `values` are each [layers, key heads, slots, `head_elements`].
    """

    def __init__(self, config: Any, capacity: int, device: str, dtype: torch.dtype) -> None:
        """Allocate `capacity` free slots. A slot holds one token's keys and values."""
        self.slot_shape = slot_shape(config)
        layers, key_heads, head_size = self.slot_shape
        # The 2 is for keys and values. The C kernel reads a few spare slots past the last.
        shape = (2, layers, key_heads, capacity + SPARE_SLOTS, head_elements(head_size, dtype))
        if device == "cpu":
            # Huge pages speed up the reads of scattered slots.
            memory = allocate_huge_pages(math.prod(shape) * dtype.itemsize)
            keys_and_values = memory.view(dtype).view(shape)
        else:
            # A GPU's attention also reads unused slots before it masks them, so none may hold NaN.
            keys_and_values = torch.zeros(shape, device=device, dtype=dtype)
        self.keys, self.values = keys_and_values
        self.layers = list(zip(self.keys, self.values, strict=True))  # (keys, values) by layer
        self.reference_counts = np.zeros(capacity, dtype=np.int64)  # sequences using each slot
        self.capacity = capacity
        self.free_slot_count = capacity

    def reset(self, keep: int) -> None:
        """Free all slots but the first `keep`, which hold the shared prefix."""
        self.reference_counts[:keep] = 1
        self.reference_counts[keep:] = 0
        self.free_slot_count = self.capacity - keep

    def allocate(self, count: int) -> Slots:
        """Reserve and return the lowest free slots. The caller checks that there are enough."""
        slots = np.flatnonzero(self.reference_counts == 0)[:count]
        self.reference_counts[slots] = 1
        self.free_slot_count -= count
        return slots

    def share(self, slots: Slots) -> Slots:
        """Add a reference to slots that are in use, and return them."""
        self.reference_counts[slots] += 1
        return slots

    def release(self, slots: Slots) -> None:
        """Drop a reference to each of the slots, which frees those that have no other."""
        self.reference_counts[slots] -= 1
        self.free_slot_count += int((self.reference_counts[slots] == 0).sum())
