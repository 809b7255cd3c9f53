"""Decides which sequences feed what in each step, within the cache's capacity."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from cotstudy.engines.local.decoding import Decoder
from cotstudy.engines.local.fast.cache import Cache, Slots
from cotstudy.engines.local.fast.packed import Feed
from cotstudy.engines.sampling import Logits

GROWTH_SLOTS = 6  # kept free for each running sequence, so that preemption is rare


@dataclass(eq=False)
class Sequence:
    decoder: Decoder
    prompt: NDArray[np.int32]  # after the shared prefix
    slots: Slots = field(default_factory=lambda: np.empty(0, dtype=np.int64))

    @property
    def unread(self) -> list[int]:
        read = len(self.slots)
        return self.prompt[read:].tolist() + self.decoder.tokens[max(0, read - len(self.prompt)) :]

    def extend(self, feed: Feed, logits: Iterable[Logits]) -> int:
        """Take tokens for as long as they confirm the draft. Returns how many."""
        before = len(self.decoder.tokens)
        drafted = feed.tokens[len(feed.tokens) - feed.choices + 1 :]
        for scores, guess in zip(logits, [*drafted, None], strict=False):
            if self.decoder.take(scores) != guess or self.decoder.is_done:
                break
        return len(self.decoder.tokens) - before


Batch = list[tuple[Sequence, Feed]]


def common_length(first: NDArray[np.int32], second: NDArray[np.int32]) -> int:
    shorter = min(len(first), len(second))
    return int(np.append(first[:shorter] != second[:shorter], True).argmax())


class Scheduler:
    """Takes sequences in sorted order, so each shares most with the one admitted before it."""

    def __init__(
        self, cache: Cache, waiting: deque[Sequence], step_tokens: int, free_tokens: int
    ) -> None:
        self.cache, self.waiting, self.step_tokens = cache, waiting, step_tokens
        self.free_tokens = min(free_tokens, step_tokens)  # a step with fewer is no faster
        self.running: list[Sequence] = []  # oldest first
        self.previous: Sequence | None = None  # the last one admitted

    def schedule(self) -> Batch:
        """The next step; empty when all sequences are done."""
        while self.cache.free < sum(len(seq.unread) for seq in self.running):
            self._preempt()
        step = [(seq, self._feed(seq, seq.unread[: self.step_tokens])) for seq in self.running]
        room = self.step_tokens - sum(len(feed.tokens) for _, feed in step)
        for seq, feed in step:
            if feed.choices:
                room -= self._add_draft(seq, feed, seq.decoder.guess()[: max(0, room)])
        while room > 0 and (admitted := self._admit()):
            step.append((admitted, self._feed(admitted, admitted.unread[:room])))
            room -= len(step[-1][1].tokens)
        self._fill(step, spare=self.free_tokens - (self.step_tokens - room))
        return step

    def truncate(self, seq: Sequence, length: int) -> None:
        self.cache.release(seq.slots[length:])
        seq.slots = seq.slots[:length]

    def finish(self, seq: Sequence) -> None:
        """Free its slots, except those that the next waiting sequence will share."""
        self.running.remove(seq)
        is_needed = seq is self.previous and self.waiting
        self.truncate(seq, self._shared_length(seq) if is_needed else 0)

    def _feed(self, seq: Sequence, tokens: list[int]) -> Feed:
        seq.slots = np.append(seq.slots, self.cache.take(len(tokens)))
        return Feed(tokens, seq.slots, 0 if seq.unread else 1, seq.decoder.is_greedy)

    def _fill(self, step: Batch, spare: int) -> None:
        """Tokens that cost nothing go to less certain drafts, the best matches first."""
        if spare > 0:
            idle = [(seq.decoder.look_up(), seq, feed) for seq, feed in step if feed.choices == 1]
            for (_, guess), seq, feed in sorted(idle, key=lambda each: -each[0][0]):
                spare -= self._add_draft(seq, feed, guess[:spare])

    def _add_draft(self, seq: Sequence, feed: Feed, guess: list[int]) -> int:
        left = seq.decoder.limit - len(seq.decoder.tokens) - 1
        if guess := guess[: min(left, self.cache.free)]:
            feed.slots = seq.slots = np.append(seq.slots, self.cache.take(len(guess)))
            feed.tokens += guess
            feed.choices += len(guess)
        return len(guess)

    def _admit(self) -> Sequence | None:
        """Start the next sequence, if it fits."""
        if not self.waiting:
            return None
        seq, previous = self.waiting[0], self.previous
        shared = previous.slots[: self._shared_length(previous)] if previous else seq.slots
        needed = len(seq.unread) - len(shared) + GROWTH_SLOTS * len(self.running)
        if self.running and self.cache.free < needed:
            return None
        seq.slots = self.cache.share(shared)
        if previous and previous.decoder.is_done:
            self.truncate(previous, 0)
        self.previous = self.waiting.popleft()
        self.running.append(seq)
        return seq

    def _shared_length(self, previous: Sequence) -> int:
        """The next sequence must feed its last token itself, to get logits."""
        return common_length(previous.prompt, self.waiting[0].prompt[:-1])

    def _preempt(self) -> None:
        """Free the last admitted sequence's slots. Unless it is done, it waits to be read again."""
        seq = self.previous
        assert seq, "a lone sequence always fits"
        self.truncate(seq, 0)
        if not seq.decoder.is_done:
            self.waiting.appendleft(self.running.pop())
        self.previous = self.running[-1] if self.running else None
