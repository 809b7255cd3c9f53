"""The default engine: the prefix read once, sequences packed without padding, loops drafted."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cotstudy.engines.base import Failure, Outcome
from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.engines.local.decoding import start_decoding
from cotstudy.engines.local.fast.cache import Cache
from cotstudy.engines.local.fast.packed import Feed, PackedModel
from cotstudy.engines.local.fast.scheduler import Batch, Scheduler, Sequence, common_length
from cotstudy.engines.local.machine import describe_hardware
from cotstudy.engines.local.weights import Arithmetic
from cotstudy.records import Request

CPU_STEP_TOKENS = 256  # enough for the full matrix rate; more only overflows the processor's caches
GPU_STEP_TOKENS = 1024


class FastEngine:
    def __init__(
        self,
        checkpoint: Checkpoint,
        model: Any,
        slots: int,
        arithmetic: Arithmetic,
        free_tokens: int,
        make_room: Callable[[], None],
    ) -> None:
        self.checkpoint, self.hardware = checkpoint, describe_hardware(arithmetic.device)
        self.cache = Cache(model.config, slots, arithmetic.device, arithmetic.activations)
        self.model = PackedModel(model, self.cache, arithmetic.kernels)
        self.step_tokens = CPU_STEP_TOKENS if arithmetic.device == "cpu" else GPU_STEP_TOKENS
        self.free_tokens, self.make_room = free_tokens, make_room
        self.prefix = np.empty(0, dtype=np.int32)  # kept between calls, which often share it

    def generate(self, requests: Iterable[Request]) -> Iterator[Outcome]:
        started = perf_counter()
        decoders = []
        for request in requests:
            decoder = start_decoding(request, self.checkpoint)
            if len(decoder.prompt) + decoder.limit <= self.cache.capacity:
                decoders.append(decoder)
            else:
                yield request, Failure("the prompt does not fit in memory: raise --memory")
        if not decoders:
            return
        decoders.sort(key=lambda decoder: decoder.prompt.tobytes())
        self._read_prefix([decoder.prompt for decoder in decoders])
        seconds = perf_counter() - started
        for decoder in decoders:
            decoder.transcript.charge(seconds / len(decoders), tokens=0)
        waiting = deque(Sequence(each, each.prompt[len(self.prefix) :]) for each in decoders)
        decoders.clear()  # so that each is freed as it finishes
        yield from self._steps(Scheduler(self.cache, waiting, self.step_tokens, self.free_tokens))

    def _steps(self, scheduler: Scheduler) -> Iterator[Outcome]:
        started = perf_counter()
        while step := scheduler.schedule():
            made = self._collect(scheduler, step, self._run(step))
            _charge(step, made, perf_counter() - started)
            for decoder in (seq.decoder for seq, _ in step if seq.decoder.is_done):
                yield decoder.request, decoder.finish(self.hardware)
            started = perf_counter()  # the caller's time between results is not charged

    def _run(self, step: Batch) -> Iterator[NDArray[np.float32]]:
        self.make_room()
        return iter(self.model.forward(len(self.prefix), [feed for _, feed in step]))

    def _collect(self, scheduler: Scheduler, step: Batch, logits: Iterator[Any]) -> list[int]:
        """Returns how many tokens each sequence gained."""
        made = [seq.extend(feed, list(islice(logits, feed.choices))) for seq, feed in step]
        for (seq, feed), count in zip(step, made, strict=True):
            if seq.decoder.is_done:
                scheduler.finish(seq)
            else:  # forget the part of a draft that the model did not confirm
                scheduler.truncate(seq, len(seq.slots) - feed.choices + count)
        return made

    def _read_prefix(self, prompts: list[NDArray[np.int32]]) -> None:
        """Put the tokens that all prompts begin with into the cache's first slots."""
        prefix = prompts[0][: min(common_length(prompts[0], each[:-1]) for each in prompts)]
        self.prefix = prefix[: common_length(self.prefix, prefix)]
        self.cache.reset(keep=len(self.prefix))
        while chunk := prefix[len(self.prefix) :][: self.step_tokens].tolist():
            self.model.forward(len(self.prefix), [Feed(chunk, self.cache.take(len(chunk)), 0)])
            self.prefix = prefix[: len(self.prefix) + len(chunk)]


def _charge(step: Batch, made: list[int], seconds: float) -> None:
    """Share a step's time among its sequences, by the tokens that they fed."""
    per_token = seconds / sum(len(feed.tokens) for _, feed in step)
    for (seq, feed), count in zip(step, made, strict=True):
        read_prompt = count == len(seq.decoder.tokens)
        seq.decoder.transcript.charge(per_token * len(feed.tokens), 0 if read_prompt else count)
