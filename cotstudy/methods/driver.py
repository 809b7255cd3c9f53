"""Drives many dialogues at once, so that their requests reach the engine in batches.

A *dialogue* is one method at work on one sample of one problem: a generator that yields requests,
is sent their generations, and returns the finished reply. dialogue.py starts them.
"""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

from cotstudy.engines.base import Engine, Failure, ResumableEngine, Unfinished
from cotstudy.errors import StudyError
from cotstudy.reader import find_loops
from cotstudy.records import Generation, Reply, Request

# A dialogue yields requests and is sent their generations, until it returns the finished reply.
Dialogue = Generator[list[Request], list[Generation], Reply]

# This stands for the generation of a request that a server fails every time. It is not cached.
NO_REPLY = Generation("", "failed", [], [], 0.0, "", tokens=0, prompt_tokens=0)


class DialogueDriver:
    """Advances dialogues with cached generations, and collects the requests that need the engine.

    A dialogue, which makes one reply, is known by its index. It waits until all the requests that
    it last yielded have their generations, and is then resumed.
    """

    def __init__(
        self, dialogues: Sequence[Dialogue], find_cached: Callable[[Request], Generation | None]
    ) -> None:
        """Start every dialogue, and advance it as far as cached generations allow."""
        self._dialogues = dialogues
        self._find_cached = find_cached
        # Every int below is a dialogue's index. These two hold each waiting dialogue's last
        # requests, and their generations, which are None until they arrive.
        self._requests: dict[int, list[Request]] = {}
        self._received: dict[int, dict[Request, Generation | None]] = {}

        self.replies: dict[int, Reply] = {}  # each finished dialogue's reply
        # This maps each unanswered request to the dialogues that await it.
        self.pending: dict[Request, list[int]] = defaultdict(list)
        self.retryable_failures: list[str] = []  # the reason for each failure that a retry may mend
        # A failure that would only recur has its reason here once for each dialogue that waited.
        self.permanent_failures: list[str] = []
        self.generations: list[Generation] = []  # every generation that a dialogue was sent
        self.reused: list[Request] = []  # the requests that the cache answered
        self.generated_count = 0  # the number of finished replies that needed the engine
        self.cut_off_count = 0  # how many of those a higher limit on tokens might have finished
        for index in range(len(dialogues)):
            self._advance(index, generations=None)

    def answer_pending_from_cache(self) -> None:
        """Answer the pending requests that another run has cached since this driver was made."""
        for request in list(self.pending):
            if generation := self._find_cached(request):
                self.reused.append(request)
                self._deliver(request, generation)

    def generate(self, engine: Engine) -> Iterator[tuple[Request, Generation | Unfinished]]:
        """Run the engine until no request is pending, and yield its output for caching."""
        return generate_together([self], engine)

    def receive_outcome(self, request: Request, outcome: Generation | Failure) -> list[Request]:
        """Give the engine's outcome to the dialogues that await it, and return their next requests.

        After a temporary failure, the waiting dialogues stay unfinished, for a later retry. After a
        permanent failure, they are sent the empty generation `NO_REPLY`, so that the run can be
        completed.
        """
        if isinstance(outcome, Failure):
            if not outcome.is_hopeless:  # A retry may mend it.
                if self.pending.pop(request, None):
                    self.retryable_failures.append(outcome.reason)
                return []
            waiting_count = len(self.pending.get(request, ()))
            self.permanent_failures += [outcome.reason] * waiting_count
            outcome = NO_REPLY

        waiting_indices = self.pending.get(request, [])
        self._deliver(request, outcome)
        # Count the replies that this outcome has finished, for the report of progress.
        new_replies = [self.replies[index] for index in waiting_indices if index in self.replies]
        self.generated_count += len(new_replies)
        self.cut_off_count += sum(map(_needs_a_higher_limit, new_replies))
        return [
            next_request for index in waiting_indices for next_request in self._awaited_by(index)
        ]

    def _awaited_by(self, index: int) -> list[Request]:
        """Return the requests for which the dialogue at `index` is still waiting."""
        generation_by_request = self._received.get(index, {})  # A finished dialogue has no entry.
        return [
            request for request, generation in generation_by_request.items() if generation is None
        ]

    def _deliver(self, request: Request, generation: Generation) -> None:
        """Give a request's generation to each dialogue that awaits it.

        A dialogue may await several requests at once, and is resumed when the last of their
        generations arrives.
        """
        for index in self.pending.pop(request, ()):
            self._received[index][request] = generation
            if all(self._received[index].values()):
                self._advance(index, self._pop_generations(index))

    def _advance(self, index: int, generations: Any) -> None:
        """Resume a dialogue's generator until it returns its reply, or yields an uncached request.

        `generations` answers the requests that it last yielded, and is None at its start.
        """
        try:
            while True:
                requests = self._dialogues[index].send(generations)
                are_all_cached = self._register_requests(index, requests)
                if not are_all_cached:
                    return
                generations = self._pop_generations(index)
        except StopIteration as dialogue_end:
            self.replies[index] = dialogue_end.value

    def _register_requests(self, index: int, requests: list[Request]) -> bool:
        """Look a dialogue's requests up in the cache, and tell whether all of them are there.

        Each request that is not cached goes into `pending`, with the dialogues that await it.
        """
        self._requests[index] = requests
        cached_generations = {request: self._find_cached(request) for request in requests}
        self._received[index] = cached_generations
        for request, generation in cached_generations.items():
            if generation:
                self.reused.append(request)
            else:
                self.pending[request].append(index)
        return all(cached_generations.values())

    def _pop_generations(self, index: int) -> list[Generation | None]:
        """End a dialogue's wait, and return its generations in the order of its requests.

        They are also added to `self.generations`.
        """
        requests = self._requests.pop(index)
        generation_by_request = self._received.pop(index)
        self.generations += filter(None, generation_by_request.values())
        return [generation_by_request[request] for request in requests]


def _needs_a_higher_limit(reply: Reply) -> bool:
    """Tell whether the token limit cut off a reply that a higher limit might let finish.

    A reply that repeats itself in a loop does not count, since it would reach any limit.
    """
    # A method may have added words after the model's last output, as the calculator adds a result.
    last_output = next((segment for segment in reversed(reply.segments) if segment.generated), None)
    if last_output is None:
        return False
    return last_output.stop_reason == "length" and not find_loops(last_output.text)


def generate_together(
    drivers: Sequence[DialogueDriver], engine: Engine
) -> Iterator[tuple[Request, Generation | Unfinished]]:
    """Run one engine for several drivers until none has a pending request.

    Yield each request with its whole or unfinished generation, for the caller to cache. A failure
    goes only to the drivers, since it must not be cached. A request that several drivers await is
    sent once.
    """
    # `batch` is a dict so as to be an ordered set.
    while batch := dict.fromkeys(request for driver in drivers for request in driver.pending):
        for request, outcome in engine.generate(list(batch)):
            if isinstance(outcome, Unfinished):
                yield request, outcome
                continue

            next_requests: list[Request] = []
            try:
                for driver in drivers:
                    next_requests += driver.receive_outcome(request, outcome)
            except StudyError:
                # The generation is paid for, so an error in a method must not lose it.
                if isinstance(outcome, Generation):
                    yield request, outcome
                raise

            new_requests = dict.fromkeys(
                next_request for next_request in next_requests if next_request not in batch
            )
            batch |= new_requests
            # `follow` offers the new requests to the `generate` call that is still running. Any
            # that the engine does not take stay pending, and go into the next batch.
            if isinstance(engine, ResumableEngine):
                engine.follow(list(new_requests))
            if not isinstance(outcome, Failure):
                yield request, outcome
