"""Decides which sequences feed what in each step, within the cache's capacity."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from cotstudy.engines.local.fast.cache import Cache, Slots
from cotstudy.engines.local.fast.packed import Feed
from cotstudy.engines.sampling import choose_token
from cotstudy.engines.transcript import TokenTranscript

GROWTH_SLOTS = 6  # kept free for each running sequence, so that preemption is rare
LONGEST_DRAFT = 24
MATCHED_TOKENS = 4  # a shorter repeat is often no loop, and a wrong draft costs time


@dataclass
class Sequence:
    transcript: TokenTranscript
    prompt: list[int]  # after the shared prefix
    generated: list[int] = field(default_factory=list)
    slots: Slots = field(default_factory=lambda: np.empty(0, dtype=np.int64))

    @property
    def unread(self) -> list[int]:
        return (self.prompt + self.generated)[len(self.slots) :]

    def extend(self, feed: Feed, logits: list[NDArray[np.float32]]) -> int:
        """Take tokens for as long as they confirm the draft. Returns how many."""
        before = len(self.generated)
        drafted = feed.tokens[len(feed.tokens) - feed.choices + 1 :]
        for scores, guess in zip(logits, [*drafted, None], strict=False):
            token = choose_token(scores, self.transcript.request, len(self.generated))
            self.generated.append(token)
            self.transcript.add_token(token)
            if token != guess or self.transcript.stop_reason:
                break
        return len(self.generated) - before


Step = list[tuple[Sequence, Feed]]


def common_length(first: list[int], second: list[int]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))


def draft(generated: list[int], limit: int) -> list[int]:
    """Guess a loop's next tokens, for the model to confirm in one step."""
    end, repeated, period = len(generated), 0, 0
    for shift in range(1, end - MATCHED_TOKENS + 1):
        length = 0
        while length < end - shift and generated[-1 - length] == generated[-1 - length - shift]:
            length += 1
        if length > repeated:
            repeated, period = length, shift
        if repeated > LONGEST_DRAFT + 1:
            break
    count = min(repeated - 2, LONGEST_DRAFT, limit) if repeated >= MATCHED_TOKENS else 0
    return [generated[end - period + index % period] for index in range(count)]


class Scheduler:
    def __init__(self, cache: Cache, sequences: Iterator[Sequence], step_tokens: int) -> None:
        self.cache, self.step_tokens = cache, step_tokens
        self.unstarted = sequences
        self.waiting: deque[Sequence] = deque()
        self.running: list[Sequence] = []  # oldest first

    def schedule(self) -> Step:
        """The next step; empty when all sequences are done."""
        while self.cache.free < sum(len(seq.unread) for seq in self.running):
            self._preempt()
        feeds = [(seq, self._feed(seq, seq.unread[: self.step_tokens])) for seq in self.running]
        room = self.step_tokens - sum(len(feed.tokens) for _, feed in feeds)
        for seq, feed in feeds:
            if feed.choices and not seq.transcript.request.temperature:
                room -= self._add_draft(seq, feed, room)
        while room > 0 and (seq := self._admit()):  # type: ignore[assignment]
            feeds.append((seq, self._feed(seq, seq.unread[:room])))
            room -= len(feeds[-1][1].tokens)
        return feeds

    def discard(self, seq: Sequence, tokens: int) -> None:
        """Forget the sequence's last positions: a draft that the model did not confirm."""
        kept = len(seq.slots) - tokens
        self.cache.release(seq.slots[kept:])
        seq.slots = seq.slots[:kept]

    def remove(self, seq: Sequence) -> None:
        self.discard(seq, len(seq.slots))
        self.running = [other for other in self.running if other is not seq]

    def _feed(self, seq: Sequence, tokens: list[int]) -> Feed:
        seq.slots = np.append(seq.slots, self.cache.take(len(tokens)))
        return Feed(tokens, seq.slots, choices=0 if seq.unread else 1)

    def _add_draft(self, seq: Sequence, feed: Feed, room: int) -> int:
        left = seq.transcript.request.max_new_tokens - len(seq.generated) - 1
        guess = draft(seq.generated, limit=max(0, min(left, room, self.cache.free)))
        feed.slots = seq.slots = np.append(seq.slots, self.cache.take(len(guess)))
        feed.tokens += guess
        feed.choices += len(guess)
        return len(guess)

    def _admit(self) -> Sequence | None:
        """Start the next sequence if it fits, sharing its common prefix with the last one."""
        seq = self.waiting.popleft() if self.waiting else next(self.unstarted, None)
        if seq is None:
            return None
        if self.running:
            neighbour = self.running[-1]
            shared = neighbour.slots[: common_length(neighbour.prompt, seq.prompt[:-1])]
            if self.cache.free < len(seq.unread) - len(shared) + GROWTH_SLOTS * len(self.running):
                self.waiting.appendleft(seq)
                return None
            seq.slots = self.cache.share(shared)
        self.running.append(seq)
        return seq

    def _preempt(self) -> None:
        """Send the youngest sequence back to wait. It will read its tokens again."""
        seq = self.running[-1]
        self.remove(seq)
        self.waiting.appendleft(seq)
