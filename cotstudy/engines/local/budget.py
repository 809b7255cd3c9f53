"""A plan that fits a model's weights and its cache into the memory budget."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch

from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.engines.local.fast.cache import slot_shape
from cotstudy.engines.local.fast.engine import CPU_STEP_TOKENS, GPU_STEP_TOKENS
from cotstudy.engines.local.machine import GIB
from cotstudy.engines.local.weights import always_widened
from cotstudy.settings import Options

FEWEST_SLOTS = 1024  # one few-shot prompt and its reply
CPU_SLOTS, GPU_SLOTS = 8192, 32768  # in addition to the context; more would not speed a step up
# A step's activations and indices, what the allocator holds back, and scoring's libraries.
SLACK_BYTES = 448 * 2**20


@dataclass(frozen=True)
class Budget:
    checkpoint: Checkpoint
    options: Options
    device: str
    total: int  # bytes that the process may hold
    in_use: int  # bytes that it holds before the weights load

    @cached_property
    def storage(self) -> str:
        """The fastest type for the weights that fits. It rounds them only if the user chose to."""
        wanted = self.options.weights or self.options.dtype
        may_narrow = self.options.weights is None and wanted == "float32"
        too_large = self._needed(wanted) > self.total
        return self.checkpoint.saved_dtype if may_narrow and too_large else wanted

    @property
    def refusal(self) -> str | None:
        """Why the model does not fit, if it does not."""
        if (needed := self._needed(self.storage)) <= self.total:
            return None
        larger, narrower = "a larger --memory", "--weights float16 (which rounds them)"
        if self.device == "cuda":
            larger, narrower = "--device cpu", "--dtype bfloat16"
        remedies = [larger, narrower] if self.storage == "float32" else [larger]
        return (
            f"Model {self.checkpoint.name} needs {needed / GIB:.1f} GiB with {self.storage} "
            f"weights, and may use {self.total / GIB:.1f} GiB. "
            f"Try {', '.join(remedies)}, a smaller model or a model server."
        )

    @property
    def peak_bytes(self) -> int:
        """The most that the process will hold, if the cache fills."""
        extra_slots = self.slots(0) - FEWEST_SLOTS if self.options.engine == "fast" else 0
        return self._needed(self.storage) + extra_slots * self._slot_bytes

    def slots(self, in_use_after_loading: int) -> int:
        """How many tokens the cache may hold."""
        # Weights that are still mapped from their file become resident only when they are read.
        held = max(in_use_after_loading, self.in_use + self._weight_bytes(self.storage))
        fitting = (self.total - held - self._step_bytes) // self._slot_bytes
        useful = CPU_SLOTS if self.device == "cpu" else GPU_SLOTS
        return min(max(FEWEST_SLOTS, fitting), useful + min(self.checkpoint.context or 0, 32768))

    def _needed(self, storage: str) -> int:
        cache = FEWEST_SLOTS * self._slot_bytes if self.options.engine == "fast" else 0
        return self.in_use + self._weight_bytes(storage) + self._step_bytes + cache

    def _weight_bytes(self, storage: str) -> int:
        stored, computed = (getattr(torch, each).itemsize for each in (storage, self.options.dtype))
        wide = always_widened(self.checkpoint.skeleton)
        return (self.checkpoint.parameters - wide) * stored + wide * computed

    @property
    def _slot_bytes(self) -> int:
        itemsize = getattr(torch, self.options.dtype).itemsize
        return 2 * math.prod(slot_shape(self.checkpoint.config)) * itemsize

    @property
    def _step_bytes(self) -> int:
        logits = 4 * self.checkpoint.config.get_text_config().vocab_size
        if self.device == "cpu":
            return SLACK_BYTES + CPU_STEP_TOKENS * logits
        return 4 * SLACK_BYTES + GPU_STEP_TOKENS * logits
