"""Decides which sequences feed what in each step, within the cache's capacity."""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from cotstudy.engines.base import LONG_LIMIT
from cotstudy.engines.local.decoding import Decoder
from cotstudy.engines.local.fast.cache import Cache, Slots
from cotstudy.engines.local.fast.packed import Feed
from cotstudy.engines.sampling import Logits

LEAST_GROWTH = 6  # slots that are kept free for any running sequence
RECENT = 256  # finished replies, whose lengths say what to expect


@dataclass(eq=False)
class Sequence:
    decoder: Decoder
    prompt: NDArray[np.int32]  # after the shared prefix
    limit: int  # the most tokens that it may have here
    slots: Slots = field(default_factory=lambda: np.empty(0, dtype=np.int64))

    @property
    def tokens(self) -> NDArray[np.int32]:
        return np.append(self.prompt, np.array(self.decoder.tokens, dtype=np.int32))

    @property
    def is_over(self) -> bool:
        return self.decoder.is_done or len(self.decoder.tokens) >= self.limit

    @property
    def unread(self) -> list[int]:
        read = len(self.slots)
        return self.prompt[read:].tolist() + self.decoder.tokens[max(0, read - len(self.prompt)) :]

    def extend(self, feed: Feed, logits: Iterable[Logits]) -> int:
        """Take tokens for as long as they confirm the draft. Returns how many."""
        before = len(self.decoder.tokens)
        drafted = feed.tokens[len(feed.tokens) - feed.choices + 1 :]
        for scores, guess in zip(logits, [*drafted, None], strict=False):
            if self.decoder.take(scores) != guess or self.is_over:
                break
        return len(self.decoder.tokens) - before


Batch = list[tuple[Sequence, Feed]]


def common_length(first: NDArray[np.int32], second: NDArray[np.int32]) -> int:
    shorter = min(len(first), len(second))
    return int(np.append(first[:shorter] != second[:shorter], True).argmax())


class Scheduler:
    """Takes sequences in sorted order, so each can share the slots of the one before it."""

    def __init__(
        self, cache: Cache, waiting: deque[Sequence], step_tokens: int, free_tokens: int
    ) -> None:
        self.cache, self.waiting, self.step_tokens = cache, waiting, step_tokens
        self.free_tokens = min(free_tokens, step_tokens)  # a step with fewer is no faster
        self.running: list[Sequence] = []  # oldest first
        # That replies reached, by their limit's magnitude.
        self.lengths: dict[int, deque[int]] = defaultdict(lambda: deque(maxlen=RECENT))

    def schedule(self) -> Batch:
        """The next step; empty when all sequences are done."""
        if self.waiting and not self.running:
            self.running.append(self.waiting.popleft())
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
        self.running.remove(seq)
        self.lengths[seq.limit.bit_length()].append(len(seq.decoder.tokens))
        self.truncate(seq, 0)

    def put_next(self, heirs: list[Sequence], donor: Sequence) -> None:
        """They go before all that waits, and need not read again what the donor has read."""
        for heir in reversed(heirs):
            self._inherit(heir, donor)
            self.waiting.appendleft(heir)

    def _inherit(self, heir: Sequence, donor: Sequence) -> None:
        """The heir must feed its last token itself, to get logits."""
        length = common_length(donor.tokens[: len(donor.slots)], heir.tokens[:-1])
        if length > len(heir.slots):
            self.truncate(heir, 0)
            heir.slots = self.cache.share(donor.slots[:length])

    def _feed(self, seq: Sequence, tokens: list[int]) -> Feed:
        reads_prompt = len(seq.slots) < len(seq.prompt)
        seq.slots = np.append(seq.slots, self.cache.take(len(tokens)))
        if reads_prompt and self.waiting:
            self._inherit(self.waiting[0], seq)
        return Feed(tokens, seq.slots, 0 if seq.unread else 1, seq.decoder.is_greedy)

    def _fill(self, step: Batch, spare: int) -> None:
        """Tokens that cost nothing go to less certain drafts, the best matches first."""
        if spare > 0:
            idle = [(seq.decoder.look_up(), seq, feed) for seq, feed in step if feed.choices == 1]
            for (_, guess), seq, feed in sorted(idle, key=lambda each: -each[0][0]):
                spare -= self._add_draft(seq, feed, guess[:spare])

    def _add_draft(self, seq: Sequence, feed: Feed, guess: list[int]) -> int:
        left = seq.limit - len(seq.decoder.tokens) - 1
        if guess := guess[: min(left, self.cache.free)]:
            feed.slots = seq.slots = np.append(seq.slots, self.cache.take(len(guess)))
            feed.tokens += guess
            feed.choices += len(guess)
        return len(guess)

    def _admit(self) -> Sequence | None:
        """Starts the next sequence, if there is room for all to grow for as long as it will."""
        if not self.waiting:
            return None
        seq, usual = self.waiting[0], {size: fmean(own) for size, own in self.lengths.items()}
        own = _growth(seq, usual)
        others = sum(min(own, _growth(each, usual)) for each in self.running)
        if self.cache.free < len(seq.unread) + own + others:
            return None
        self.running.append(self.waiting.popleft())
        return seq

    def _preempt(self) -> None:
        """Frees the youngest sequence's slots, and it waits to be read again. A lone one fits."""
        if len(self.running) > 1:
            self.truncate(youngest := self.running.pop(), 0)
            self.put_next([youngest], self.running[-1])
        else:
            self.truncate(next(seq for seq in reversed(self.waiting) if len(seq.slots)), 0)


def _growth(seq: Sequence, usual: dict[int, float]) -> float:
    """How many more tokens to expect. A limit of thousands says little: few replies reach it."""
    made = len(seq.decoder.tokens)
    expected = usual.get(seq.limit.bit_length()) or min(seq.limit / 3, LONG_LIMIT)
    return min(max(expected - made, made / 4, LEAST_GROWTH), seq.limit - made)
