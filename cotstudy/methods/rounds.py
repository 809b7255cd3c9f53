"""Drives many dialogues at once, so that each round's requests reach the engine as one batch."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from time import perf_counter
from typing import Any

from cotstudy.engines.base import Engine, Failure, Outcome
from cotstudy.records import Generation, Reply, Request

# It yields requests and is sent their generations, and so on until it returns the reply.
Dialogue = Generator[list[Request], list[Generation], Reply]


class Rounds:
    def __init__(
        self, dialogues: Sequence[Dialogue], stored: Callable[[Request], Generation | None]
    ) -> None:
        """Goes as far as stored generations allow."""
        self._dialogues, self._stored = dialogues, stored
        self._asked: dict[int, list[Request]] = {}  # by each dialogue that is waiting
        self._answers: dict[int, dict[Request, Generation | None]] = {}
        self.replies: dict[int, Reply] = {}
        self.pending: dict[Request, list[int]] = defaultdict(list)
        self.failures: list[str] = []
        self.generations: list[Generation] = []  # all that the dialogues were sent
        self.reused: list[Request] = []  # those that the store answered
        self.engine_seconds = 0.0  # by a clock of our own, to check the engine's against
        for index in range(len(dialogues)):
            self._advance(index, None)

    def catch_up(self) -> None:
        """Uses what an earlier run has stored since these dialogues began."""
        for request in list(self.pending):
            if generation := self._stored(request):
                self.reused.append(request)
                self._deliver(self.pending.pop(request), request, generation)

    def generate(self, engine: Engine) -> Iterator[tuple[Request, Generation]]:
        """Yields each new generation, for the caller to store."""
        while self.pending:
            waiting, self.pending = self.pending, defaultdict(list)
            for request, outcome in self._timed(engine.generate(list(waiting))):
                if isinstance(outcome, Failure):
                    self.failures.append(outcome.reason)
                else:
                    self._deliver(waiting[request], request, outcome)
                    yield request, outcome

    def _timed(self, outcomes: Iterator[Outcome]) -> Iterator[Outcome]:
        started = perf_counter()
        for outcome in outcomes:
            self.engine_seconds += perf_counter() - started
            yield outcome
            started = perf_counter()

    def _deliver(self, indices: list[int], request: Request, generation: Generation) -> None:
        for index in indices:
            self._answers[index][request] = generation
            if all(self._answers[index].values()):
                self._advance(index, self._take_answers(index))

    def _advance(self, index: int, sent: Any) -> None:
        try:
            while self._ask(index, self._dialogues[index].send(sent)):
                sent = self._take_answers(index)
        except StopIteration as finished:
            self.replies[index] = finished.value

    def _ask(self, index: int, requests: list[Request]) -> bool:
        """Whether the store answers it all. The rest is left pending."""
        self._asked[index] = requests
        answers = self._answers[index] = {request: self._stored(request) for request in requests}
        for request, generation in answers.items():
            if generation:
                self.reused.append(request)
            else:
                self.pending[request].append(index)
        return all(answers.values())

    def _take_answers(self, index: int) -> list[Generation | None]:
        asked, answers = self._asked.pop(index), self._answers.pop(index)
        self.generations += filter(None, answers.values())
        return [answers[each] for each in asked]
