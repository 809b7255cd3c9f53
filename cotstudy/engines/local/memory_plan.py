"""Divides the memory that a process may use between a model's weights and its KV cache.

The plan is made from the model's shapes alone, before any weights load. If the weights do not
fit, some matrices are *streamed*: read from disk in every step (streaming.py). The rest are
*resident*. A *slot* is the cache's room for one token.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import nn

from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.engines.local.fast.cache import head_elements, slot_shape
from cotstudy.engines.local.fast.engine import CPU_STEP_TOKENS, GPU_STEP_TOKENS
from cotstudy.engines.local.kernels import INT8_GROUP
from cotstudy.engines.local.machine import GIB
from cotstudy.engines.local.streaming import LOOKAHEAD, can_stream
from cotstudy.engines.local.weights import LINEAR_TYPES, Precision

MIN_SEQUENCE_TOKENS = 1024  # one few-shot prompt and its reply
LONG_REPLY_TOKENS = 1024  # tokens that a batch is planned for, however high the limit
UNSHARED_PROMPT_TOKENS = 48  # of a typical prompt, after the prefix that all share
FOLLOW_UP_TOKENS = 100  # that a method's later pass may add to a reply
CPU_SLOTS, GPU_SLOTS = 8192, 32768  # in addition to the context; more would not speed a step up
LONGEST_CONTEXT = 32768  # tokens of a model's context that the cache makes room for unasked
# A step's activations and indices, what the allocator holds back, and scoring's libraries.
SLACK_BYTES = 448 * 2**20
LARGEST_BATCH = 64  # more sequences are not worth streaming more weights for
FLOAT32_BYTES = 4
AVX512_LANES = 16
# Tokens that a CPU computes while it reads the weights from memory, by its vectors' width.
MEMORY_BOUND_TOKENS_NARROW = 8
MEMORY_BOUND_TOKENS_WIDE = 12
# Rough speeds of a small machine. They steer the plan, and never the text.
DISK_BYTES_PER_SECOND = 1e9
MEMORY_BYTES_PER_SECOND = 2e10
MULTIPLICATIONS_PER_SECOND = 1e11  # each of one weight by one token's activation
STREAMING_SLOWDOWN = 1.2  # of the computation, when some weights are streamed


@dataclass(frozen=True)
class Workload:
    """The number and the size of the requests that a model is about to answer."""

    request_count: int = LARGEST_BATCH
    prompt_tokens: int = 0  # of the longest prompt
    reply_limit: int = 160  # the highest limit on a reply's tokens

    @property
    def long_reply_tokens(self) -> int:
        """The length in tokens that is planned for a long reply, since few reach a high limit."""
        return min(self.reply_limit, LONG_REPLY_TOKENS)

    def slots_needed(self, batch: int) -> int:
        """Estimate how many tokens the KV cache must hold for `batch` sequences at once."""
        # The first sequence is assumed to have the longest prompt and a long reply.
        first_sequence = max(MIN_SEQUENCE_TOKENS, self.prompt_tokens + self.long_reply_tokens)
        # The others share most of its prompt, and their replies are shorter on average.
        further_sequence = UNSHARED_PROMPT_TOKENS + self.long_reply_tokens // 3
        whole_batch = first_sequence + (batch - 1) * further_sequence
        # A reply that runs to its limit must fit too, if need be alone, with room for a follow-up
        # request that continues it.
        longest_alone = self.prompt_tokens + self.reply_limit + FOLLOW_UP_TOKENS
        return max(whole_batch, longest_alone)


@dataclass(frozen=True)
class MemoryPlan:
    """How one model fits in memory: its weights' type, its streamed layers and its cache's size."""

    checkpoint: Checkpoint
    precision: Precision
    workload: Workload
    allowed_bytes: int  # bytes that the process may hold
    bytes_in_use: int  # bytes that it holds before the weights load

    @cached_property
    def storage_dtype(self) -> str:
        """The name of the dtype to keep the weights in, while the model runs.

        The user's settings come first: `dtype` unless it is float32, or else `weights`. Otherwise
        both float32 and the checkpoint's own dtype hold the weights exactly, so the faster one that
        fits in memory is taken.
        """
        settings = self.precision.settings
        if settings.dtype != "float32":
            return settings.dtype
        if settings.weights:
            return settings.weights
        fits_in_float32 = (
            self._needed_bytes(self._weight_bytes("float32"), batch=1) <= self.allowed_bytes
        )
        # torch is faster on float32 weights, and our kernels on 16-bit ones.
        if fits_in_float32 and not self.precision.kernels:
            return "float32"
        return self.checkpoint.saved_dtype

    @cached_property
    def batch_size(self) -> int:
        """The number of concurrent sequences that is estimated to give the most tokens a second.

        A larger batch makes more tokens in each pass over the weights. But its KV cache takes more
        memory, which can force more of the weights to be read from disk in every step.
        """
        if self.precision.settings.engine != "fast":  # the other takes one request at a time
            return 1
        largest = max(1, min(self.workload.request_count, LARGEST_BATCH))
        return min(range(1, largest + 1), key=self._seconds_per_token)

    def _seconds_per_token(self, batch: int) -> float:
        """Estimate the time per generated token at a batch size, or infinity if it cannot fit.

        A step takes as long as its slowest part: reading memory, computing, or reading the disk.
        The result only serves to rank batch sizes, so the model's size is left out: every time here
        is per weight of the model.
        """
        streamed_share = self._streamed_share(batch)
        if streamed_share > 1:
            return math.inf
        # A step computes one token for each sequence, about half as many again for new prompts, and
        # has a fixed overhead that is worth about five tokens.
        step_tokens = 1.5 * batch + 5
        memory_seconds = _dtype_bytes(self.storage_dtype) / MEMORY_BYTES_PER_SECOND
        compute_seconds = step_tokens / MULTIPLICATIONS_PER_SECOND
        step_seconds = max(memory_seconds, compute_seconds)
        if streamed_share:
            disk_seconds = streamed_share * self._saved_dtype_bytes / DISK_BYTES_PER_SECOND
            step_seconds = max(STREAMING_SLOWDOWN * step_seconds, disk_seconds)
        return step_seconds / batch

    @cached_property
    def streamed_layers(self) -> tuple[str, ...]:
        """The names of the layers whose weights stay on disk.

        They are spread evenly over the model, so that the disk reads while other layers compute.
        """
        streamed_share = self._streamed_share(self.batch_size)
        names = []
        shortfall = 0.0  # how many more of the weights so far should be streamed
        for name, weight_count in self._streamable_layers.items():
            shortfall += streamed_share * weight_count
            # Stream a layer whenever we are behind the share. Under half a weight is float error.
            if shortfall > 0.5:
                names.append(name)
                shortfall -= weight_count
        return tuple(names)

    @cached_property
    def rough_head_bytes(self) -> int:
        """The size of a bfloat16 copy of the output head, or 0 if none is to be made.

        A `ScreenedHead` uses the copy to find the likeliest tokens quickly, and computes exact
        logits only for those. The copy needs our C kernels with bfloat16. It is made only if the
        head has over 5% of the model's weights, and the largest batch still fits beside it.
        """
        kernels = self.precision.kernels
        head = self.checkpoint.skeleton.get_output_embeddings()
        if not kernels or not kernels.multiplies_bfloat16 or self.precision.is_int8:
            return 0
        if head.weight.shape[1] % 2:  # the kernels read 16-bit weights in pairs
            return 0
        copy_bytes = head.weight.nbytes  # the skeleton is in bfloat16
        is_large = head.weight.numel() > self.checkpoint.parameters / 20  # a count of weights
        weight_bytes = self._weight_bytes(self.storage_dtype) + copy_bytes
        fits = self._needed_bytes(weight_bytes, LARGEST_BATCH) <= self.allowed_bytes
        return copy_bytes if is_large and fits else 0

    @property
    def memory_bound_tokens(self) -> int:
        """How many tokens a forward pass can have before it gets slower than with one token.

        A small pass spends its time waiting for the weights to arrive from memory or disk. Up to
        this size, extra tokens are computed during that wait, so speculating on them is free.
        """
        kernels = self.precision.kernels
        lacks_avx512 = kernels is not None and kernels.lanes < AVX512_LANES
        tokens_during_memory_wait = (
            MEMORY_BOUND_TOKENS_NARROW if lacks_avx512 else MEMORY_BOUND_TOKENS_WIDE
        )
        share_on_disk = min(1, self._streamed_share(self.batch_size))
        disk_bytes_per_weight = share_on_disk * self._saved_dtype_bytes
        # A token takes one multiplication for each weight, so this counts the multiplications that
        # fit into the time of reading one weight. To be safe, only half of them are used.
        tokens_during_disk_wait = (
            disk_bytes_per_weight * MULTIPLICATIONS_PER_SECOND / DISK_BYTES_PER_SECOND
        )
        return max(tokens_during_memory_wait, int(tokens_during_disk_wait / 2))

    @property
    def refusal(self) -> str | None:
        """The error message if the model cannot fit even with weights on disk, or else None."""
        fits_when_streamed = self._streamed_share(batch=1) <= 1
        if fits_when_streamed:
            return None
        greatest_saving = self._bytes_saved_by_streaming(tuple(self._streamable_layers))
        least_weight_bytes = self._weight_bytes(self.storage_dtype) - greatest_saving
        least_bytes = self._needed_bytes(least_weight_bytes, batch=1)
        names = self.precision.settings.names
        is_on_cpu = self.precision.device == "cpu"
        remedies = [f"a larger {names.memory}" if is_on_cpu else f"{names.device} cpu"]
        if self.storage_dtype == "float32" and not is_on_cpu:
            remedies.append(f"{names.dtype} bfloat16")
        if self.precision.is_int8:
            remedies.append("float32, which reads weights from disk")
        return (
            f"Model {self.checkpoint.name} needs at least {least_bytes / GIB:.1f} GiB "
            f"with {self.storage_dtype} weights, and may use {self.allowed_bytes / GIB:.1f} GiB. "
            f"Try {', '.join(remedies)}, a smaller model or a model server."
        )

    @property
    def streaming_note(self) -> str | None:
        """A message on the time that reading weights from disk will take, or None if all fit."""
        if not self.streamed_layers:
            return None
        step_bytes = self._count_weights(self.streamed_layers) * self._saved_dtype_bytes
        step_seconds = step_bytes / DISK_BYTES_PER_SECOND
        requests = self.workload.request_count
        steps = math.ceil(requests / self.batch_size) * self.workload.long_reply_tokens
        allowed_gib = self.allowed_bytes / GIB
        return (
            f"{self.checkpoint.name} and its cache do not fit in {allowed_gib:.1f} GiB, so "
            f"each step reads {step_bytes / 1e9:.1f} GB of its weights from disk. "
            "The text is the same. "
            f"At {DISK_BYTES_PER_SECOND / 1e9:.0f} GB/s, that takes {step_seconds:.1f} s a step: "
            f"{steps * step_seconds / 60:,.0f} minutes if all {requests:,} replies take "
            f"{self.workload.long_reply_tokens:,} tokens.{self._int8_advice}"
        )

    @property
    def _int8_advice(self) -> str:
        """A sentence that recommends int8 if the whole model would then fit, or else "".

        It ends the message that tells the user that weights must be read from disk in every step.
        """
        settings = replace(self.precision.settings, dtype="int8")
        int8_plan = replace(self, precision=replace(self.precision, settings=settings))
        if not self.precision.kernels or int8_plan.refusal:
            return ""
        return (
            f" {settings.names.dtype} int8 would save all that reading: the weights then take "
            f"{int8_plan._resident_bytes / GIB:.1f} GiB and compute about twice as fast, but some "
            "texts differ."
        )

    @property
    def peak_bytes(self) -> int:
        """The most memory that the process will hold, if the cache fills."""
        cache_bytes = self.cache_slots(in_use_after_loading=0) * self._slot_bytes
        return self._needed_bytes(self._resident_bytes, batch=0) + cache_bytes

    def cache_slots(self, in_use_after_loading: int) -> int:
        """Return how many tokens the KV cache should hold.

        That is as many as fit in memory, up to the number that still speeds generation up, but
        always enough for one sequence. `in_use_after_loading` is the process's measured memory in
        bytes, with the weights loaded.
        """
        # The measurement misses mapped weights that are not yet read, so the estimate is a floor.
        estimated_bytes = self.bytes_in_use + self._resident_bytes
        held_bytes = max(in_use_after_loading, estimated_bytes)
        spare_bytes = self.allowed_bytes - held_bytes - self._step_bytes
        fitting_slots = spare_bytes // max(1, self._slot_bytes)
        useful_slots = CPU_SLOTS if self.precision.device == "cpu" else GPU_SLOTS
        # One text that fills the model's context gets room as well.
        useful_slots += min(self.checkpoint.context or 0, LONGEST_CONTEXT)
        return max(self.workload.slots_needed(batch=1), min(fitting_slots, useful_slots))

    def _needed_bytes(self, weight_bytes: int, batch: int) -> int:
        """Return the process's total memory with these weights and a cache for `batch` replies.

        A `batch` of 0 leaves the cache out.
        """
        cache_bytes = self.workload.slots_needed(batch) * self._slot_bytes if batch else 0
        return self.bytes_in_use + weight_bytes + self._step_bytes + cache_bytes

    def _streamed_share(self, batch: int) -> float:
        """Return the share of the streamable weights that must stay on disk for a batch to fit.

        A share above 1 means that the batch cannot fit at all.
        """
        excess_bytes = (
            self._needed_bytes(self._weight_bytes(self.storage_dtype), batch) - self.allowed_bytes
        )
        if excess_bytes <= 0:
            return 0
        streamable_bytes = sum(self._streamable_layers.values()) * _dtype_bytes(self.storage_dtype)
        if not streamable_bytes:
            return math.inf
        return (excess_bytes + self._streaming_buffer_bytes) / streamable_bytes

    @property
    def _resident_bytes(self) -> int:
        """The memory that the weights take under this plan."""
        saving = self._bytes_saved_by_streaming(self.streamed_layers)
        return self._weight_bytes(self.storage_dtype) + self.rough_head_bytes - saving

    def _bytes_saved_by_streaming(self, layer_names: tuple[str, ...]) -> int:
        layer_bytes = self._count_weights(layer_names) * _dtype_bytes(self.storage_dtype)
        return max(0, layer_bytes - self._streaming_buffer_bytes)

    def _count_weights(self, layer_names: tuple[str, ...]) -> int:
        return sum(self._streamable_layers[name] for name in layer_names)

    @cached_property
    def _streaming_buffer_bytes(self) -> int:
        """The memory that reading weights from disk in every step needs.

        It holds the matrix in use, and the LOOKAHEAD matrices that are read ahead.
        """
        bytes_per_weight = (1 + LOOKAHEAD) * self._saved_dtype_bytes
        if self.storage_dtype != self.checkpoint.saved_dtype:
            # The matrix in use is also converted, which makes a copy of it.
            bytes_per_weight += _dtype_bytes(self.storage_dtype)
        largest_matrix = max(self._streamable_layers.values(), default=0)
        return bytes_per_weight * largest_matrix

    @cached_property
    def _streamable_layers(self) -> dict[str, int]:
        """The names of the layers whose weights could stay on disk, with their weight counts."""
        if self.precision.device != "cpu" or self.precision.is_int8:
            return {}
        if not can_stream(self.checkpoint):
            return {}
        model = self.checkpoint.skeleton
        return {
            name: layer.weight.numel()
            for name, layer in model.named_modules()
            if type(layer) in LINEAR_TYPES and layer is not model.get_output_embeddings()
        }

    def _weight_bytes(self, storage: str) -> int:
        """Return the memory that all weights take, if the matrices are kept in this dtype."""
        in_storage_dtype, in_activation_dtype = self._parameter_counts
        weight_bytes = in_storage_dtype * _dtype_bytes(storage)
        weight_bytes += in_activation_dtype * self.precision.activation_dtype.itemsize
        if storage == "int8":  # each group of weights has a float32 scale
            weight_bytes += in_storage_dtype * FLOAT32_BYTES // INT8_GROUP
        return weight_bytes

    @cached_property
    def _parameter_counts(self) -> tuple[int, int]:
        """A pair of parameter counts: (held in the storage dtype, held in the activation dtype).

        Matrices are held in the storage dtype. Small parameters, such as norms, are held in the
        dtype of the activations. These rules mirror those of `load_model`.
        """
        model = self.checkpoint.skeleton
        is_fast_cpu = self.precision.is_fast_cpu
        multiplies_in_16_bits = self.precision.settings.dtype in ("float16", "bfloat16")
        # The output head is an exception if it is saved in float32. It is then not rounded like
        # the other matrices, because logits are computed in float32.
        float32_head = None
        if is_fast_cpu and multiplies_in_16_bits and self._saved_dtype_bytes == FLOAT32_BYTES:
            float32_head = model.get_output_embeddings()

        # The sizes are keyed by the parameter's id, so that tied weights count once.
        storage_sizes: dict[int, int] = {}
        activation_sizes: dict[int, int] = {}
        for layer in model.modules():
            is_embedding = isinstance(layer, nn.Embedding)
            if is_embedding and is_fast_cpu:  # it is read from the file, and takes no memory
                continue
            sizes = {id(tensor): tensor.numel() for tensor in layer.parameters(recurse=False)}
            is_matrix = is_embedding or type(layer) in LINEAR_TYPES
            if is_matrix and layer is not float32_head:
                storage_sizes |= sizes
            else:
                activation_sizes |= sizes
        return sum(storage_sizes.values()), sum(activation_sizes.values())

    @cached_property
    def _saved_dtype_bytes(self) -> int:
        return _dtype_bytes(self.checkpoint.saved_dtype)

    @cached_property
    def _slot_bytes(self) -> int:
        """The size of a cache slot, or 0 for the reference engine, whose cache is not planned."""
        is_fast = self.precision.settings.engine == "fast"
        return slot_bytes(self.checkpoint, self.precision) if is_fast else 0

    @cached_property
    def _step_bytes(self) -> int:
        """The working memory of one forward pass: the logits of a full step, and some slack."""
        logit_row_bytes = FLOAT32_BYTES * self.checkpoint.config.get_text_config().vocab_size
        if self.precision.device == "cpu":
            return SLACK_BYTES + CPU_STEP_TOKENS * logit_row_bytes
        gpu_slack_bytes = 4 * SLACK_BYTES  # a GPU's step has four times as many tokens
        return gpu_slack_bytes + GPU_STEP_TOKENS * logit_row_bytes


def slot_bytes(checkpoint: Checkpoint, precision: Precision) -> int:
    """Return the size of one token's keys and values in the KV cache."""
    layers, key_heads, head_size = slot_shape(checkpoint.config)
    dtype = precision.cache_dtype(checkpoint.config)
    return 2 * layers * key_heads * head_elements(head_size, dtype) * dtype.itemsize


def _dtype_bytes(dtype: str) -> int:
    return getattr(torch, dtype).itemsize
