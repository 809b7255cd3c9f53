"""Keys and values, one slot per token. Sequences with a common prefix share its slots."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from cotstudy.engines.local.kernels import SPARE_SLOTS, huge_pages

Slots = NDArray[np.int64]


def slot_shape(config: Any) -> tuple[int, int, int]:
    """Layers, key-value heads and head size."""
    config = config.get_text_config()
    heads = config.num_attention_heads
    head_size = getattr(config, "head_dim", None) or config.hidden_size // heads
    return config.num_hidden_layers, getattr(config, "num_key_value_heads", heads), head_size


class Cache:
    def __init__(self, config: Any, capacity: int, device: str, dtype: torch.dtype) -> None:
        layers, heads, head_size = slot_shape(config)
        shape = (2, layers, heads, capacity + SPARE_SLOTS, head_size)
        if device == "cpu":  # a long reply reads scattered slots. All of it may become resident
            both = huge_pages(math.prod(shape) * dtype.itemsize).view(dtype).view(shape)
        else:  # a GPU reads masked slots too, and must not find NaN there
            both = torch.zeros(shape, device=device, dtype=dtype)
        self.keys, self.values = both
        self.users = np.zeros(capacity, dtype=np.int64)
        self.capacity = self.free = capacity

    def reset(self, keep: int) -> None:
        """Free all but the first slots."""
        self.users[:keep], self.users[keep:] = 1, 0
        self.free = self.capacity - keep

    def take(self, count: int) -> Slots:
        slots = np.flatnonzero(self.users == 0)[:count]
        self.users[slots] = 1
        self.free -= count
        return slots

    def share(self, slots: Slots) -> Slots:
        self.users[slots] += 1
        return slots

    def release(self, slots: Slots) -> None:
        self.users[slots] -= 1
        self.free += int((self.users[slots] == 0).sum())
