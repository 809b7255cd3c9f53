"""The default engine: the prefix read once, rows packed without padding, loops drafted."""

from collections.abc import Callable, Iterator, Sequence
from time import perf_counter
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from cotstudy.engines.base import Failure, Outcome
from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.engines.local.fast.cache import Cache
from cotstudy.engines.local.fast.packed import Feed, PackedModel
from cotstudy.engines.local.fast.scheduler import Batch, Row, common_length
from cotstudy.engines.local.machine import describe_hardware
from cotstudy.engines.sampling import choose_token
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

    def generate(self, requests: Sequence[Request]) -> Iterator[Outcome]:
        started = perf_counter()
        prompts = {}
        for request in sorted(requests, key=lambda request: request.prompt):  # alike, side by side
            prompt = np.array(self.checkpoint.encode(request.prompt), dtype=np.int32)
            if len(prompt) + request.max_new_tokens <= self.cache.capacity:
                prompts[request] = prompt
            else:
                yield request, Failure("the prompt does not fit in memory: raise --memory")
        if not prompts:
            return
        self._read_prefix(list(prompts.values()))
        prefix_share = (perf_counter() - started) / len(prompts)
        rows = (self._start(request, prompt, prefix_share) for request, prompt in prompts.items())
        batch = Batch(self.cache, rows, self.step_tokens)
        while finished := self._run_until_rows_finish(batch):
            for row in finished:
                yield row.transcript.request, row.transcript.finish(self.hardware)

    def _read_prefix(self, prompts: list[NDArray[np.int32]]) -> None:
        """Put the tokens that all prompts begin with into the cache's first slots."""
        prefix = prompts[0].tolist()
        for prompt in prompts:  # a row must feed its last token itself, to get logits
            del prefix[common_length(prefix, prompt[:-1].tolist()) :]
        del self.prefix[common_length(self.prefix, prefix) :]
        self.cache.reset(keep=len(self.prefix))
        while chunk := prefix[len(self.prefix) :][: self.step_tokens]:
            self.model.forward(len(self.prefix), [Feed(chunk, self.cache.take(len(chunk)), 0)])
            self.prefix += chunk

    def _start(self, request: Request, prompt: NDArray[np.int32], prefix_share: float) -> Row:
        transcript = TokenTranscript(request, self.checkpoint, prompt[-16:].tolist())
        transcript.charge(prefix_share, tokens=0)
        return Row(transcript, prompt[len(self.prefix) :].tolist())

    def _run_until_rows_finish(self, batch: Batch) -> list[Row]:
        started = perf_counter()
        while step := batch.schedule():
            self.make_room()
            logits = iter(self.model.forward(len(self.prefix), [feed for _, feed in step]))
            made = [
                self._collect(batch, row, feed, [next(logits) for _ in range(feed.choices)])
                for row, feed in step
            ]
            del logits  # or two steps' logits would be in memory at once
            now = perf_counter()
            per_position = (now - started) / sum(len(feed.tokens) for _, feed in step)
            for (row, feed), tokens in zip(step, made, strict=True):
                row.transcript.charge(per_position * len(feed.tokens), tokens)
            if finished := [row for row, _ in step if row.transcript.stop_reason]:
                return finished
            started = now
        return []

    def _collect(self, batch: Batch, row: Row, feed: Feed, logits: list[Any]) -> int:
        """Take tokens while the draft holds. Returns how many this step's time is charged to."""
        before = len(row.generated)
        drafted = feed.tokens[len(feed.tokens) - feed.choices + 1 :]
        for scores, guess in zip(logits, [*drafted, None], strict=False):
            token = choose_token(scores, row.transcript.request, len(row.generated))
            row.generated.append(token)
            row.transcript.add_token(token)
            if token != guess or row.transcript.stop_reason:
                break
        made = len(row.generated) - before
        if row.transcript.stop_reason:
            batch.remove(row)
        else:
            batch.discard(row, feed.choices - made)
        return made if before else 0
