"""Decides which rows feed what in each step, within the cache's capacity."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from cotstudy.engines.local.fast.cache import Cache, Slots
from cotstudy.engines.local.fast.drafting import draft
from cotstudy.engines.local.fast.packed import Feed
from cotstudy.engines.transcript import TokenTranscript

GROWTH_SLOTS = 6  # kept free for each running row, so that evictions are rare


@dataclass
class Row:
    transcript: TokenTranscript
    prompt: list[int]  # after the shared prefix
    generated: list[int] = field(default_factory=list)
    slots: Slots = field(default_factory=lambda: np.empty(0, dtype=np.int64))

    @property
    def unread(self) -> list[int]:
        return (self.prompt + self.generated)[len(self.slots) :]


def common_length(first: list[int], second: list[int]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))


class Batch:
    def __init__(self, cache: Cache, rows: Iterator[Row], step_tokens: int) -> None:
        self.cache, self.step_tokens = cache, step_tokens
        self.unstarted = rows
        self.waiting: deque[Row] = deque()
        self.running: list[Row] = []  # oldest first

    def schedule(self) -> list[tuple[Row, Feed]]:
        """The next step; empty when all rows are done."""
        while self.cache.free < sum(len(row.unread) for row in self.running):
            self._evict()
        feeds = [(row, self._feed(row, row.unread[: self.step_tokens])) for row in self.running]
        room = self.step_tokens - sum(len(feed.tokens) for _, feed in feeds)
        for row, feed in feeds:
            if feed.choices and not row.transcript.request.temperature:
                room -= self._add_draft(row, feed, room)
        while room > 0 and (row := self._admit()):  # type: ignore[assignment]
            feeds.append((row, self._feed(row, row.unread[:room])))
            room -= len(feeds[-1][1].tokens)
        return feeds

    def discard(self, row: Row, tokens: int) -> None:
        """Forget the row's last positions: a draft that the model did not confirm."""
        kept = len(row.slots) - tokens
        self.cache.release(row.slots[kept:])
        row.slots = row.slots[:kept]

    def remove(self, row: Row) -> None:
        self.discard(row, len(row.slots))
        self.running = [other for other in self.running if other is not row]

    def _feed(self, row: Row, tokens: list[int]) -> Feed:
        row.slots = np.append(row.slots, self.cache.take(len(tokens)))
        return Feed(tokens, row.slots, choices=0 if row.unread else 1)

    def _add_draft(self, row: Row, feed: Feed, room: int) -> int:
        left = row.transcript.request.max_new_tokens - len(row.generated) - 1
        guess = draft(row.generated, limit=max(0, min(left, room, self.cache.free)))
        if guess:
            feed.slots = row.slots = np.append(row.slots, self.cache.take(len(guess)))
            feed.tokens += guess
            feed.choices += len(guess)
        return len(guess)

    def _admit(self) -> Row | None:
        """Start the next row if it fits. It shares what its neighbour has read of its prompt."""
        row = self.waiting.popleft() if self.waiting else next(self.unstarted, None)
        if row is None:
            return None
        if self.running:
            neighbour = self.running[-1]
            shared = neighbour.slots[: common_length(neighbour.prompt, row.prompt[:-1])]
            if self.cache.free < len(row.unread) - len(shared) + GROWTH_SLOTS * len(self.running):
                self.waiting.appendleft(row)
                return None
            row.slots = self.cache.share(shared)
        self.running.append(row)
        return row

    def _evict(self) -> None:
        """Send the youngest row back to wait. It keeps its tokens, and will read them again."""
        row = self.running[-1]
        self.remove(row)
        self.waiting.appendleft(row)
