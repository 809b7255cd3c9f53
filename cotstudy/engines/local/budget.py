"""Fits a model's weights and its cache into the memory budget."""

import gc
import math

import torch

from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.engines.local.fast.cache import slot_shape
from cotstudy.engines.local.fast.engine import CPU_STEP_TOKENS, GPU_STEP_TOKENS
from cotstudy.engines.local.machine import GIB, memory_allowed, memory_in_use
from cotstudy.engines.local.weights import always_widened, release_unused_pages
from cotstudy.errors import StudyError
from cotstudy.settings import Options

FEWEST_SLOTS = 1024  # one few-shot prompt and its reply
CPU_SLOTS, GPU_SLOTS = 8192, 32768  # beyond the context; more makes no step faster
# A step's activations and indices, what the allocator holds back, and scoring's libraries.
SLACK_BYTES = 448 * 2**20
HEADROOM_BYTES = 224 * 2**20  # the part of it that one step may add


class Budget:
    """Made before the weights load."""

    def __init__(self, checkpoint: Checkpoint, options: Options, device: str) -> None:
        gc.collect()  # an earlier model
        release_unused_pages(checkpoint)
        self.checkpoint, self.options, self.device = checkpoint, options, device
        self.total = options.memory or memory_allowed(device)
        if device == "cuda":  # it cannot swap
            self.total = min(self.total, memory_allowed(device))
        self.before = memory_in_use(device)
        self.storage = self._choose_storage()

    def slots(self) -> int:
        """How many tokens the cache may hold, now that the model is loaded."""
        # Weights that are still mapped from their file become resident only when they are read.
        held = max(memory_in_use(self.device), self.before + self._weight_bytes(self.storage))
        fitting = (self.total - held - self._step_bytes) // self._slot_bytes
        useful = CPU_SLOTS if self.device == "cpu" else GPU_SLOTS
        return min(max(FEWEST_SLOTS, fitting), useful + min(self.checkpoint.context or 0, 32768))

    def make_room(self) -> None:
        """Before a step. Freed memory and looked-up embeddings stay resident, and add up."""
        if memory_in_use(self.device) > self.total - HEADROOM_BYTES:
            release_unused_pages(self.checkpoint)

    def _choose_storage(self) -> str:
        """The fastest type for the weights that fits. It rounds them only if the user chose to."""
        choices = [self.options.weights or self.options.dtype]
        if self.options.weights is None and self.options.dtype == "float32":
            choices.append(self.checkpoint.saved_dtype)
        cache = FEWEST_SLOTS * self._slot_bytes if self.options.engine == "fast" else 0
        for storage in choices:
            needed = self.before + self._weight_bytes(storage) + self._step_bytes + cache
            if needed <= self.total:
                return storage
        larger, narrower = "a larger --memory", "--weights float16 (which rounds them)"
        if self.device == "cuda":
            larger, narrower = "--device cpu", "--dtype bfloat16"
        remedies = [larger, narrower] if storage == "float32" else [larger]
        raise StudyError(
            f"Model {self.checkpoint.name} needs {needed / GIB:.1f} GiB with {storage} weights, "
            f"and may use {self.total / GIB:.1f} GiB. "
            f"Try {', '.join(remedies)}, a smaller model or a model server."
        )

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
