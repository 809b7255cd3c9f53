"""One problem of a run, with its replies."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

from cotstudy.chains.analysis import Chain, Context
from cotstudy.records import Problem, Record, Reply, Segment
from cotstudy.scoring.cache import cached
from cotstudy.scoring.reading import Reading, read
from cotstudy.scoring.votes import vote
from cotstudy.tasks.kinds import KINDS


class Attempt:
    """Cheap to make and to hold. Its `reading` is small and is kept; its chains are not."""

    def __init__(
        self,
        problem: Problem,
        replies: list[Reply],
        exemplars: tuple[str, ...],
        next_question: tuple[str, ...] = (),
        answer_phrase: str = "",
    ) -> None:
        self.problem, self.replies, self.kind = problem, replies, KINDS[problem.kind]
        self.id = problem.id  # a digest, which every test would otherwise take again
        self.context = Context(
            question=problem.question,
            gold=problem.gold,
            steps=problem.steps,
            exemplars=exemplars,
            next_question=next_question,
            kind=self.kind,
            choices=problem.choices,
            answer_phrase=answer_phrase,
        )

    @cached_property
    def reading(self) -> Reading:
        return read(self)

    @property
    def samples(self) -> list[Chain]:
        return _chains(self)

    @cached_property
    def chosen(self) -> int:
        """The sample that stands for all of them."""
        return vote(self.samples) if len(self.replies) > 1 else 0

    @property
    def reply(self) -> Reply:
        return self.replies[self.chosen]

    @property
    def chain(self) -> Chain:
        return self.samples[self.chosen]

    @property
    def segments(self) -> Iterator[Segment]:
        return (segment for reply in self.replies for segment in reply.segments)

    def as_dict(self) -> dict[str, Any]:
        """A row of `generations.json`. MLflow lines runs up by its first column."""
        reading = self.reading
        reply, analysis = self.replies[reading.chosen], json.loads(reading.analysis)
        return {
            "question": self.problem.question,
            "text": reply.text,
            **{column: analysis.pop(column) for column in ("answer", "gold", "correct")},
            "id": self.id,
            "problem_set": self.problem.problem_set,
            **analysis,
            "thought": bool(reading.values["thought"]),
            "cut_off": bool(reading.values["cut_off"]) if "cut_off" in reading.values else None,
            "trace": reply.trace and list(map(vars, reply.trace)),
            "guided": reply.guided and list(map(vars, reply.guided)),
            **reading.cost,
        }


@lru_cache(maxsize=1)  # a chain is many times the size of its text, so only the latest stay
def _chains(attempt: Attempt) -> list[Chain]:
    return [
        Chain(reply.text, attempt.context, reply.given_length, _ends_at_the_limit(reply))
        for reply in attempt.replies
    ]


def _ends_at_the_limit(reply: Reply) -> bool | None:
    reason = reply.segments[-1].stop_reason if reply.segments else None
    return None if reason is None else reason == "length"


def attempts_in(record: Record) -> list[Attempt]:
    """Without reading a reply yet."""
    pairs = zip(record.problems, record.replies, strict=True)
    return [
        Attempt(problem, replies, record.exemplars, record.next_question, record.answer_phrase)
        for problem, replies in pairs
    ]


def score(record: Record) -> list[Attempt]:
    """With their readings, which the store keeps for the next time."""
    attempts = attempts_in(record)
    readings = cached(record, lambda: [attempt.reading for attempt in attempts])
    for attempt, reading in zip(attempts, readings, strict=True):
        attempt.reading, attempt.replies = reading, list(map(_untimed, attempt.replies))
    return attempts


def _untimed(reply: Reply) -> Reply:
    """Its tokens' ends and times far outweigh its text, and the reading has their sums."""
    segments = [replace(each, token_ends=None, token_seconds=None) for each in reply.segments]
    return replace(reply, segments=segments)
