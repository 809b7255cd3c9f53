"""Drives many dialogues at once, so that each round's requests reach the engine as one batch."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from time import perf_counter

from cotstudy.engines.base import Engine, Failure, Outcome
from cotstudy.records import Generation, Reply, Request

ANSWER_TOKENS = 16  # for a pass that asks only for the answer

# A method yields a request, is sent its generation, and so on until it returns the reply.
Dialogue = Generator[Request, Generation, Reply]


class Rounds:
    def __init__(
        self, dialogues: Sequence[Dialogue], stored: Callable[[Request], Generation | None]
    ) -> None:
        """Goes as far as stored generations allow."""
        self._dialogues, self._stored = dialogues, stored
        self.replies: dict[int, Reply] = {}
        self.pending: dict[Request, list[int]] = defaultdict(list)
        self.failures: list[str] = []
        self.reused = 0  # generations that came from the store
        self.engine_seconds = 0.0  # by a clock of our own, to check the engine's against
        for index in range(len(dialogues)):
            self._advance(index, None)

    def catch_up(self) -> None:
        """Uses what an earlier run has stored since these dialogues began."""
        for request in list(self.pending):
            if generation := self._stored(request):
                for index in self.pending.pop(request):
                    self.reused += 1
                    self._advance(index, generation)

    def generate(self, engine: Engine) -> Iterator[tuple[Request, Generation]]:
        """Yields each new generation, for the caller to store."""
        while self.pending:
            waiting, self.pending = self.pending, defaultdict(list)
            for request, outcome in self._timed(engine.generate(list(waiting))):
                if isinstance(outcome, Failure):
                    self.failures.append(outcome.reason)
                    continue
                for index in waiting[request]:
                    self._advance(index, outcome)
                yield request, outcome

    def _timed(self, outcomes: Iterator[Outcome]) -> Iterator[Outcome]:
        started = perf_counter()
        for outcome in outcomes:
            self.engine_seconds += perf_counter() - started
            yield outcome
            started = perf_counter()

    def _advance(self, index: int, generation: Generation | None) -> None:
        dialogue = self._dialogues[index]
        try:
            request = dialogue.send(generation) if generation else next(dialogue)
            while generation := self._stored(request):
                self.reused += 1
                request = dialogue.send(generation)
        except StopIteration as finished:
            self.replies[index] = finished.value
        else:
            self.pending[request].append(index)
