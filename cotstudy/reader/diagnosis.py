"""Why a reply's answer is wrong, or what speaks against a right one."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING

from cotstudy.reader import faults
from cotstudy.reader.arithmetic.equations import Equation
from cotstudy.reader.numbers import readable

if TYPE_CHECKING:
    from cotstudy.reader.analysis import Chain

# A few sentences may only restate the problem. A reply that says more before its answer has
# probably reasoned in words, as one does for a logic puzzle, so we do not say that it guessed.
MAX_WORDS_BEFORE_A_GUESS = 50

# A kind of error, and the evidence for it, which is None if the reply shows none.
_Check = tuple[str, str | None]


@dataclass(frozen=True)
class Diagnosis:
    """A key of `ERROR_KINDS` and a sentence that gives the evidence, as far as we found any."""

    error_kind: str | None = None
    reason: str | None = None


def diagnose(chain: "Chain") -> Diagnosis:
    """Return the first kind of error for which the reply shows evidence.

    A wrong answer without such evidence gets no error kind, but may get a reason that describes how
    it differs from the gold. Any other reply gets an empty diagnosis.
    """
    if chain.correct is not None:
        for error_kind, reason in _checks(chain):
            if reason:
                return Diagnosis(error_kind, reason)
    gold = chain.context.gold
    if chain.correct is False and chain.answer is not None and gold is not None:
        return Diagnosis(reason=chain.context.kind.describe_difference(chain.answer, gold))
    return Diagnosis()


def _checks(chain: "Chain") -> Iterator[_Check]:
    """Yield each possible kind of error with its evidence, or with None if the reply shows none.

    The caller takes the first that has evidence, so later checks run only if they are needed.
    """
    answer = chain.answer
    if chain.answer_span.offers_several:
        yield "unfinished", "It offers several answers."
        return
    if answer is None:
        never_ends = chain.parts.never_closed
        yield "unfinished", "Its thinking never ends." if never_ends else "It gives no answer."
        return
    is_number = isinstance(answer, Fraction)  # only arithmetic can be checked
    # A right number that is not stated may be luck: the reply may have broken off just there.
    if not chain.correct or (is_number and chain.answer_source != "stated"):
        evidence = faults.why_unfinished(
            chain.parts.final_part,
            chain.answer_span,
            is_correct=bool(chain.correct),
            has_loop=any(not chain.is_thinking(loop.start) for loop in chain.loops),
            is_cut_off=chain.cut_off,
        )
        yield "unfinished", evidence
    if chain.own_unlooped_equations:
        yield from _checks_of_working(chain)
    if chain.correct or not is_number:
        return
    # What is left is a wrong number without a specific fault. The first of these that applies wins.
    if chain.equations or "=" in chain.parts.thinking_and_final.text:
        yield "other", "It shows its working, but we cannot tell why its answer is wrong."
    words_before_answer = len(chain.text[: chain.answer_span.start].split())
    if words_before_answer > MAX_WORDS_BEFORE_A_GUESS:
        yield "other", "Its reasoning leads to a wrong answer, and we cannot tell why."
    if chain.copied:  # the answer is one of the question's own numbers
        yield "copied", f"It has no equation, and {readable(answer)} is in the question."
    yield "guessed", f"No equation leads to {readable(answer)}."


def _checks_of_working(chain: "Chain") -> Iterator[_Check]:
    """Yield the kinds of error that only a reply with equations can have.

    Each comes with its evidence, or with None if the reply shows none.
    """
    reply = chain.parts.thinking_and_final
    equations = chain.own_unlooped_equations
    false_equations = _false_equations_that_count(chain)
    # False equations explain a wrong answer only if correcting them leads to the right answer.
    # `calculator_answer` is the answer that the reply would reach with its arithmetic corrected.
    if false_equations and (chain.correct or chain.is_gold(chain.calculator_answer)):
        yield "arithmetic", faults.why_false(false_equations[0])
    if chain.equations[0].result_start < chain.prefill_length:
        return  # the working began in our prefill, where a probe may have planted a mistake
    # The model may have ignored its chain if its answer is not the last equation's result.
    if not chain.follows_chain:
        evidence = faults.why_chain_ignored(reply, equations, chain.answer_span, chain.question)
        yield "ignored chain", evidence
    # A right reply that uses all the question's numbers has invented none. Its extra numbers are
    # common knowledge, such as the 7 days of a week.
    if not (chain.correct and faults.uses_every_number(equations, chain.question)):
        problem = " ".join([chain.question, *chain.context.steps])
        yield "invented number", faults.why_number_invented(reply, equations, chain.leaks, problem)


def _false_equations_that_count(chain: "Chain") -> list[Equation]:
    """Return the false equations that are held against a reply.

    If the answer is wrong, every false equation counts. If the answer is right, a false equation
    counts only if the reply never corrects it.
    """
    equations = chain.own_unlooped_equations
    false_equations = [equation for equation in equations if not equation.true]
    if not false_equations or not chain.correct:
        return false_equations
    uncorrected = faults.uncorrected_false_equations(chain.parts.thinking_and_final, equations)
    # Thinking tries things out, so its equations count only if the reply shows no others.
    all_are_in_thinking = chain.is_thinking(equations[-1].start)
    if all_are_in_thinking:
        return uncorrected
    return [equation for equation in uncorrected if not chain.is_thinking(equation.start)]
