"""One problem of a run, with its replies read."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cotstudy.chains.analysis import Chain, Context
from cotstudy.records import Answer, Problem, Record, Reply
from cotstudy.tasks.kinds import KINDS


@dataclass
class Cost:
    prompt_seconds: float = 0.0
    useful_seconds: float = 0.0
    loop_seconds: float = 0.0
    useful_tokens: int = 0
    loop_tokens: int = 0
    thinking_seconds: float = 0.0  # part of the useful ones
    thinking_tokens: int = 0

    def add_token(self, seconds: float, is_looping: bool, is_thinking: bool) -> None:
        if is_looping:
            self.loop_tokens += 1
            self.loop_seconds += seconds
        else:
            self.useful_tokens += 1
            self.useful_seconds += seconds
            if is_thinking:
                self.thinking_tokens += 1
                self.thinking_seconds += seconds

    @property
    def total_seconds(self) -> float:
        return self.prompt_seconds + self.useful_seconds + self.loop_seconds


class Attempt:
    def __init__(
        self,
        problem: Problem,
        replies: list[Reply],
        exemplars: tuple[str, ...],
        next_question: tuple[str, ...] = (),
        answer_phrase: str = "",
    ) -> None:
        self.kind = KINDS[problem.kind]
        context = Context(
            question=problem.question,
            gold=problem.gold,
            steps=problem.steps,
            exemplars=exemplars,
            next_question=next_question,
            kind=self.kind,
            choices=problem.choices,
            answer_phrase=answer_phrase,
        )
        self.problem, self.replies = problem, replies
        self.samples = [Chain(reply.text, context, reply.given_length) for reply in replies]
        winner = vote(self.samples)
        self.reply, self.chain = replies[winner], self.samples[winner]

    @property
    def cut_off(self) -> bool | None:
        reasons = [segment.stop_reason for segment in self.reply.segments if segment.generated]
        return None if None in reasons else "length" in reasons

    @cached_property
    def cost(self) -> Cost | None:
        """Over all samples. A token is looping or thinking if its last character is."""
        cost = Cost()
        for reply, chain in zip(self.replies, self.samples, strict=True):
            offset = 0
            for segment in reply.segments:
                if segment.generated and segment.token_seconds is None:
                    return None
                cost.prompt_seconds += segment.prompt_seconds or 0
                timed = zip(segment.token_ends or [], segment.token_seconds or [], strict=True)
                for end, seconds in timed:
                    last = offset + end - 1
                    cost.add_token(seconds, last in chain.looping, chain.is_thinking(last))
                offset += len(segment.text)
        return cost

    def as_dict(self) -> dict[str, Any]:
        """A row of `generations.json`. MLflow lines runs up by its first column."""
        analysis = self.chain.as_dict()
        return {
            "question": self.problem.question,
            "text": self.chain.text,
            **{column: analysis.pop(column) for column in ("answer", "gold", "correct")},
            "id": self.problem.id,
            "problem_set": self.problem.problem_set,
            **analysis,
            "cut_off": self.cut_off,
            "trace": self.reply.trace and list(map(vars, self.reply.trace)),
            "guided": self.reply.guided and list(map(vars, self.reply.guided)),
            **(vars(self.cost) if self.cost else {}),
        }


def tally(samples: Sequence[Chain]) -> Counter[Answer]:
    """Each answer's votes, in the order first given. Equal answers count as the first of them."""
    answers = [sample.answer for sample in samples]
    same = samples[0].context.kind.same
    votes: Counter[Answer] = Counter()
    for answer, count in Counter(each for each in answers if each is not None).items():
        votes[next((earlier for earlier in votes if same(answer, earlier)), answer)] += count
    return votes


def vote(samples: Sequence[Chain]) -> int:
    """The first sample with the most frequent answer. A tie goes to the answer given first."""
    winners = tally(samples).most_common(1)
    return [sample.answer for sample in samples].index(winners[0][0]) if winners else 0


def score(record: Record) -> list[Attempt]:
    pairs = zip(record.problems, record.replies, strict=True)
    return [
        Attempt(problem, replies, record.exemplars, record.next_question, record.answer_phrase)
        for problem, replies in pairs
    ]
