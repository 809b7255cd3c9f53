"""Why an answer is wrong, or right for the wrong reason: a kind of error, and its evidence."""

from collections.abc import Iterator
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

from cotstudy.chains.answers import sentences_of
from cotstudy.chains.arithmetic.equations import Equation
from cotstudy.chains.arithmetic.expressions import operands
from cotstudy.chains.evidence import Origins, standing_slips, uses_every_number
from cotstudy.chains.numbers import numbers_in, readable

if TYPE_CHECKING:
    from cotstudy.chains.analysis import Chain

ERROR_KINDS = {
    "unfinished": "no answer, or a loop or a question in place of a stated one",
    "copied": "no equation, and the answer is a number from the question",
    "guessed": "no equation, and the answer is some other number",
    "arithmetic": "a false equation, and the calculator reaches the right answer",
    "ignored chain": "the answer is none of the chain's results",
    "invented number": "an equation uses a number that nothing gave",
    "wrong steps": "the given numbers, but a wrong, missing or extra step",
}


class Fault(NamedTuple):
    kind: str
    reason: str


def find_fault(chain: "Chain") -> Fault | None:
    """The first that applies. A wrong number always has one."""
    if isinstance(chain.answer, str):
        return None  # only arithmetic can be checked
    if chain.answer is None:
        never_closed = chain.parts.never_closed
        return Fault(
            "unfinished", "Its thinking never ends." if never_closed else "It gives no answer."
        )
    if chain.answer_source != "stated" and (reason := _how_it_trails_off(chain)):
        return Fault("unfinished", reason)
    fault = next(_faults_of_working(chain, chain.answer), None) if chain.equations else None
    if fault or chain.correct:
        return fault
    if chain.equations or "=" in chain.parts.own.text:
        return Fault("wrong steps", "Its steps lead to another answer than the gold one.")
    if chain.copied:
        return Fault(
            "copied", f"It has no equation, and {readable(chain.answer)} is in the question."
        )
    return Fault("guessed", f"No equation leads to {readable(chain.answer)}.")


def _how_it_trails_off(chain: "Chain") -> str | None:
    if any(not chain.is_thinking(loop.start) for loop in chain.loops):
        return "It loops, and states no answer."
    asks = sentences_of(chain.parts.final)[-1].text.rstrip().endswith("?")
    return "It ends on a question." if asks else None


def _faults_of_working(chain: "Chain", answer: Fraction) -> Iterator[Fault]:
    own, equations = chain.parts.own, chain.distinct_equations
    # Thinking tries things out, so it is held against an answer only if nothing else is shown.
    shown = {each for each in equations if not chain.is_thinking(each.start)} or set(equations)
    slips = [each for each in equations if not each.true]
    if chain.correct:
        slips = [each for each in standing_slips(own, equations) if each in shown]
    if slips and (chain.correct or chain.is_gold(chain.calculator_answer)):
        yield Fault("arithmetic", _why_false(slips[0]))
    origins = Origins(own, equations, " ".join([chain.question, *chain.context.steps]))
    if not chain.follows_chain and not origins.lead_to(answer):
        last = readable(chain.equations[-1].result.written)
        yield Fault(
            "ignored chain", f"Its last result is {last}, and no step gives {readable(answer)}."
        )
    if chain.correct and uses_every_number(equations, chain.question):
        return  # true steps from all that was given to the gold answer: any other number is a fact
    for equation, number in origins.invented:
        if equation in shown:
            reason = f"Nothing gives the {readable(number)} in {equation.text}."
            yield Fault("invented number", reason)
    if not chain.correct:
        yield from _borrowed_numbers(chain)


def _borrowed_numbers(chain: "Chain") -> Iterator[Fault]:
    """A leak shows where a number came from, even if by chance one step would give it too."""
    used = {number.written for each in chain.equations for number in operands(each.left)}
    for leak in chain.leaks:
        if numbers_in(leak.phrase) & used:
            yield Fault("invented number", f'It takes "{leak.phrase}" from an exemplar.')


def _why_false(equation: Equation) -> str:
    value = equation.true_value
    outcome = "has no value" if value is None else f"makes {readable(value)}"
    return f"{equation.text} is false: it {outcome}."
