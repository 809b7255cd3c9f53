"""What a measure is given: one reply to one problem. docs/extending.md lists its public names."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from cotstudy.kinds import KINDS, Kind
from cotstudy.reader import Chain, Context
from cotstudy.records import Answer, Mark, Problem, Record, Reply
from cotstudy.scoring.cost import Cost, cost_of
from cotstudy.scoring.votes import Loss, ballots, why_no_answer, winner


class CachedParse(NamedTuple):
    """What most measures want of a reply. A stored reading has it, so no text need be parsed."""

    answer: Answer | None
    thinking_span: tuple[int, int]
    is_cut_off_unstated: bool


@dataclass(frozen=True, eq=False)
class Attempt:
    """One sample of a problem. Its text is parsed only when a measure asks for the chain."""

    problem: Problem
    replies: Sequence[Reply]  # of all the problem's samples
    context: Context
    sample: int = 0  # the index of this one among `replies`
    cached_parses: Sequence[CachedParse] = ()  # of all the samples, if they were read before
    _chains: dict[int, Chain] = field(default_factory=dict, repr=False)  # shared by the samples

    @staticmethod
    def of(problem: Problem, replies: Sequence[Reply], exemplars: Sequence[str] = ()) -> "Attempt":
        """Return the sample that wins the vote, for replies that belong to no run."""
        record = Record(tuple(exemplars), [problem], [list(replies)])
        return vote_winners_in(record)[0]

    @property
    def question(self) -> str:
        return self.problem.question

    @property
    def gold(self) -> Answer | None:
        return self.problem.gold

    @property
    def columns(self) -> dict[str, Any]:
        return self.problem.columns

    @property
    def kind(self) -> Kind:
        return kind_of(self.problem)

    @property
    def reply(self) -> Reply:
        return self.replies[self.sample]

    @property
    def text(self) -> str:
        return self.reply.text

    @property
    def findings(self) -> dict[str, Any]:
        return self.reply.findings

    @property
    def marks(self) -> list[Mark]:
        return self.reply.marks

    @property
    def samples(self) -> list["Attempt"]:
        """An attempt for each of the problem's samples, including this one."""
        return [replace(self, sample=sample) for sample in range(len(self.replies))]

    @property
    def chain(self) -> Chain:
        """Our parse of this sample's text, with its answer, equations and loops. It is cached."""
        if self.sample not in self._chains:
            reply = self.reply
            self._chains[self.sample] = Chain(
                reply.text,
                self.context,
                reply.prefill_length,
                self._ends_cut_off,
                reply.budget_end,
                reply.recorded_thinking,
            )
        return self._chains[self.sample]

    @property
    def answer(self) -> Answer | None:
        """The sample's answer. A stored reading has it, which saves parsing the text."""
        return self.cached_parses[self.sample].answer if self.cached_parses else self.chain.answer

    @property
    def correct(self) -> bool | None:
        """Whether the problem's kind grades it as right. An experiment's grader has no say here."""
        return self.chain.correct

    @property
    def thinking(self) -> str:
        start, end = self.thinking_span
        return self.text[start:end]

    @property
    def thinking_span(self) -> tuple[int, int]:
        """The offsets of the thinking's start and end in the text, or (0, 0) if it has none."""
        if self.cached_parses:
            return self.cached_parses[self.sample].thinking_span
        return self.chain.thinking or (0, 0)

    @property
    def is_cut_off(self) -> bool | None:
        """Whether our limit on tokens ended any segment of its text, or None if that is unknown."""
        reasons = [segment.stop_reason for segment in self.reply.segments if segment.generated]
        return None if None in reasons else "length" in reasons

    @property
    def is_cut_off_unstated(self) -> bool:
        """Whether a limit on tokens ended the reply before it stated an answer."""
        if self.cached_parses:  # An earlier parse saves us from parsing the text again.
            return self.cached_parses[self.sample].is_cut_off_unstated
        return self.chain.is_cut_off_unstated

    @property
    def no_answer_cause(self) -> Loss | None:
        """The mishap that kept it from answering, such as "cut off", or None. A loop is not one."""
        return why_no_answer(self.reply, self.chain)

    @property
    def has_concluded(self) -> bool:
        """Whether its answer is one that it settled on, and not where it happened to be stopped."""
        return not self.chain.is_cut_off_unstated and self.no_answer_cause is None

    @cached_property
    def cost(self) -> Cost:
        return cost_of(self.reply, self.chain)

    @property
    def _ends_cut_off(self) -> bool | None:
        """Whether any limit on tokens ended the last segment, or None if that is unknown."""
        reason = self.reply.segments[-1].stop_reason if self.reply.segments else None
        return None if reason is None else reason in ("length", "method_limit")


def kind_of(problem: Problem) -> Kind:
    """Return a problem's kind of answer, or the kind `text` if its own is not installed.

    That happens with an export, since a kind from the sender's plug-in does not travel with it.
    """
    return KINDS.get(problem.kind) or KINDS["text"]


def attempt_at(record: Record, problem_index: int) -> Attempt:
    """Return the first sample of one of the record's problems. Its `samples` has them all."""
    problem = record.problems[problem_index]
    context = Context(
        question=problem.question,
        gold=problem.gold,
        also=problem.also,
        labels=problem.labels,
        steps=problem.steps,
        exemplars=record.exemplars,
        next_question=record.next_question,
        kind=kind_of(problem),
        choices=problem.choices,
        answer_phrase=record.answer_phrase,
    )
    return Attempt(problem, record.replies[problem_index], context)


def vote_winners_in(record: Record) -> list[Attempt]:
    """Return one attempt for each problem: the sample that wins a majority vote.

    All of a problem's samples take part in that one vote, whichever repeats they belong to.
    """
    attempts = []
    for problem_index in range(len(record.problems)):
        # An attempt is one sample. Its `samples` lists all those of its problem, itself included.
        samples = attempt_at(record, problem_index).samples
        if len(samples) == 1:
            attempts.append(samples[0])
        else:
            sample_ballots = ballots([sample.chain for sample in samples])
            attempts.append(samples[winner(sample_ballots)])
    return attempts
