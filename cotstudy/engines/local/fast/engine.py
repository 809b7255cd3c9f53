"""The default engine: the prefix read once, sequences packed without padding, loops drafted."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from time import perf_counter
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from cotstudy.engines.base import Failure, Outcome
from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.engines.local.fast.cache import Cache
from cotstudy.engines.local.fast.packed import Feed, PackedModel
from cotstudy.engines.local.fast.scheduler import Scheduler, Sequence, Step, common_length
from cotstudy.engines.local.machine import describe_hardware
from cotstudy.engines.transcript import TokenTranscript
from cotstudy.records import Request

CPU_STEP_TOKENS = 256  # enough for the full matrix rate; more only overflows the processor's caches
GPU_STEP_TOKENS = 1024


class FastEngine:
    def __init__(
        self,
        checkpoint: Checkpoint,
        model: Any,
        slots: int,
        device: str,
        dtype: str,
        make_room: Callable[[], None],
    ) -> None:
        self.checkpoint, self.hardware = checkpoint, describe_hardware(device)
        self.cache = Cache(model.config, slots, device, getattr(torch, dtype))
        self.model = PackedModel(model, self.cache)
        self.step_tokens = CPU_STEP_TOKENS if device == "cpu" else GPU_STEP_TOKENS
        self.make_room = make_room
        self.prefix: list[int] = []  # kept between calls, for methods that ask in rounds

    def generate(self, requests: Iterable[Request]) -> Iterator[Outcome]:
        started = perf_counter()
        prompts = {}
        for request in sorted(requests, key=lambda request: request.prompt):  # to share prefixes
            prompt = np.array(self.checkpoint.encode(request.prompt), dtype=np.int32)
            if len(prompt) + request.max_new_tokens <= self.cache.capacity:
                prompts[request] = prompt
            else:
                yield request, Failure("the prompt does not fit in memory: raise --memory")
        if not prompts:
            return
        self._read_prefix(list(prompts.values()))
        prefix_share = (perf_counter() - started) / len(prompts)
        waiting = (self._start(*each, prefix_share) for each in prompts.items())
        yield from self._steps(Scheduler(self.cache, waiting, self.step_tokens))

    def _steps(self, scheduler: Scheduler) -> Iterator[Outcome]:
        started = perf_counter()
        while step := scheduler.schedule():
            made = self._collect(scheduler, step, self._run(step))
            _charge(step, made, perf_counter() - started)
            for transcript in (seq.transcript for seq, _ in step if seq.transcript.stop_reason):
                yield transcript.request, transcript.finish(self.hardware)
            started = perf_counter()  # the caller's time between results is not charged

    def _run(self, step: Step) -> Iterator[NDArray[np.float32]]:
        self.make_room()
        return iter(self.model.forward(len(self.prefix), [feed for _, feed in step]))

    def _collect(self, scheduler: Scheduler, step: Step, logits: Iterator[Any]) -> list[int]:
        """Returns how many tokens each sequence gained."""
        made = [seq.extend(feed, list(islice(logits, feed.choices))) for seq, feed in step]
        for (seq, feed), count in zip(step, made, strict=True):
            if seq.transcript.stop_reason:
                scheduler.remove(seq)
            else:
                scheduler.discard(seq, feed.choices - count)
        return made

    def _read_prefix(self, prompts: list[NDArray[np.int32]]) -> None:
        """Put the tokens that all prompts begin with into the cache's first slots."""
        prefix = prompts[0].tolist()
        for prompt in prompts:  # each must feed its last token itself, to get logits
            del prefix[common_length(prefix, prompt[:-1].tolist()) :]
        del self.prefix[common_length(self.prefix, prefix) :]
        self.cache.reset(keep=len(self.prefix))
        while chunk := prefix[len(self.prefix) :][: self.step_tokens]:
            self.model.forward(len(self.prefix), [Feed(chunk, self.cache.take(len(chunk)), 0)])
            self.prefix += chunk

    def _start(self, request: Request, prompt: NDArray[np.int32], seconds: float) -> Sequence:
        transcript = TokenTranscript(request, self.checkpoint, prompt[-16:].tolist())
        transcript.charge(seconds, tokens=0)
        return Sequence(transcript, prompt[len(self.prefix) :].tolist())


def _charge(step: Step, made: list[int], seconds: float) -> None:
    """Share a step's time among its sequences, by the tokens that they fed."""
    per_token = seconds / sum(len(feed.tokens) for _, feed in step)
    for (seq, feed), count in zip(step, made, strict=True):
        read_prompt = count == len(seq.generated)
        seq.transcript.charge(per_token * len(feed.tokens), 0 if read_prompt else count)
