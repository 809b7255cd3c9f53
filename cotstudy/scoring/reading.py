"""Boils a parsed reply down to a `Reading`: small, cacheable, and all that a comparison needs."""

import json
from collections import Counter
from dataclasses import dataclass, replace
from fractions import Fraction

from pydantic import TypeAdapter

from cotstudy.digest import digest
from cotstudy.reader import Chain
from cotstudy.records import Answer, Problem, Reply
from cotstudy.scoring.attempt import Attempt, CachedParse
from cotstudy.scoring.cost import Cost
from cotstudy.scoring.measures import MEASURES
from cotstudy.scoring.votes import Loss, ballots

CHAIN_WORDS = 30  # An answer in a full sentence or two has fewer.
CONTENT = TypeAdapter(tuple[Problem, list[Reply]])


@dataclass(frozen=True)
class Reading:
    """One sample, as the reader and our own measures see it."""

    content_id: str  # a digest of all that a measure can see of it
    values: dict[str, bool | float]  # of our own measures, where they apply
    answer: str | None  # as its kind shows it: "(B)"
    bare_answer: str | None  # as a gold is kept: "B"
    ballot: int | None  # the first sample of its problem that gave the same answer
    thinking: tuple[int, int]  # the offsets of its start and end in the text
    blind_accuracy: float | None  # of picking a number or an option from the question
    error_kind: str | None
    reason: str | None  # why it is wrong, or right for a wrong reason
    stated_answer_start: int | None  # its offset in the text, or None if no answer is stated
    has_chain: bool
    has_concluded: bool
    is_cut_off_unstated: bool
    loss: Loss | None  # the mishap that kept it from answering, such as "cut off"
    equations: dict[str, tuple[int, int]]  # by operation: the true ones, and all
    leaks: dict[str, tuple[int, ...]]  # each phrase's source exemplars
    cost: Cost
    analysis: str  # as `analyze` gives it. Only a table of rows needs it, so it stays JSON.

    def cached_parse(self, problem: Problem) -> CachedParse:
        """Return the facts that most measures need, so that they need not parse the text again.

        The answer is stored as text, so a numeric one is turned back into a Fraction.
        """
        answer: Answer | None = self.bare_answer
        if self.bare_answer and problem.kind == "number":
            answer = Fraction(self.bare_answer)
        return CachedParse(answer, self.thinking, self.is_cut_off_unstated)


def read_samples(samples: list[Attempt]) -> list[Reading]:
    """Parse and measure all the samples of one problem.

    A reading is the summary of one parsed sample. Each reading gets a cache key, from the problem's
    digest and the sample's index, and a ballot for the majority vote.
    """
    content_id = _content_id(samples[0])
    sample_ballots = ballots([sample.chain for sample in samples])
    return [
        _read(attempt, f"{content_id}-{attempt.sample}", ballot)
        for attempt, ballot in zip(samples, sample_ballots, strict=True)
    ]


def our_values(attempt: Attempt) -> dict[str, bool | float]:
    """Return the value of each built-in measure that applies to a sample, by name."""
    values = {
        name: measure.value(attempt) for name, measure in MEASURES.items() if measure.is_built_in
    }
    return {name: value for name, value in values.items() if value is not None}


def _read(attempt: Attempt, content_id: str, ballot: int | None) -> Reading:
    """Parse one sample, take the built-in measures, and keep what a comparison will need."""
    chain = attempt.chain
    values = our_values(attempt)
    equations = chain.own_unlooped_equations
    written_counts = Counter(equation.operation for equation in equations)
    true_counts = Counter(equation.operation for equation in equations if equation.true)
    return Reading(
        content_id=content_id,
        values=values,
        answer=None if chain.answer is None else attempt.kind.show(chain.answer),
        bare_answer=None if chain.answer is None else str(chain.answer),
        ballot=ballot,  # Samples with equal answers have equal ballots.
        thinking=attempt.thinking_span,
        blind_accuracy=attempt.kind.chance(attempt.problem),  # the accuracy of a random guess
        error_kind=chain.error_kind,
        reason=chain.reason,
        stated_answer_start=chain.answer_span.start if chain.answer_source == "stated" else None,
        has_chain=bool(values["thought"]) or _works_before_answering(chain),
        has_concluded=attempt.has_concluded,
        is_cut_off_unstated=chain.is_cut_off_unstated,
        loss=attempt.no_answer_cause,
        equations={
            operation: (true_counts[operation], count)
            for operation, count in written_counts.items()
        },
        # A leak is a phrase that the reply copied from the few-shot exemplars.
        leaks={leak.phrase: leak.sources for leak in chain.leaks},
        cost=attempt.cost,
        analysis=json.dumps(chain.as_dict()),
    )


def _content_id(attempt: Attempt) -> str:
    """Return a digest of a problem, all its replies and their prompt, as a key for the caches.

    It leaves out the judges' answers, which come later and which no measure sees.
    """
    replies = [replace(reply, judged=None) for reply in attempt.replies]
    content = CONTENT.dump_python((attempt.problem, replies), mode="json", exclude_defaults=True)
    context = attempt.context
    prompt = [context.exemplars, context.next_question, context.answer_phrase, context.labels]
    return digest([content, prompt], 24)


def _works_before_answering(chain: Chain) -> bool:
    """Tell whether a reply shows working before its answer: an equation, or `CHAIN_WORDS` words.

    The words count only if they are outside loops, and if the reply states or concludes an answer.
    Text that never comes to an answer is rambling, and not working.
    """
    answer_start = len(chain.text) if chain.statement_start is None else chain.statement_start
    if any(equation.start < answer_start for equation in chain.equations):
        return True
    # A sentence counts as part of a loop if its last character, at `end - 1`, lies in the loop.
    sentences = [
        chain.text[start:end]
        for start, end in chain.sentences
        if start < answer_start and end - 1 not in chain.loop_offsets
    ]
    has_conclusion = chain.answer_source in ("stated", "concluded")
    return has_conclusion and len(" ".join(sentences).split()) >= CHAIN_WORDS
