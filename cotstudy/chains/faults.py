"""Why an answer is wrong, or right for the wrong reason: a kind of error, and its evidence."""

import re
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

from cotstudy.chains.answers import sentences_of
from cotstudy.chains.arithmetic.equations import Equation
from cotstudy.chains.arithmetic.expressions import as_step, operands
from cotstudy.chains.markup.plain import Plain
from cotstudy.chains.numbers import UNSIGNED, numbers_in, readable, unsigned_value
from cotstudy.chains.origins import Origins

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
_CORRECTION = re.compile(
    r"\b(?:wait|oops|actually|mistake|error|correction|incorrect|wrong|re-?calculat\w+"
    r"|not (?:right|correct)|no,)",
    re.IGNORECASE,
)


class Fault(NamedTuple):
    kind: str
    reason: str


def find_fault(chain: "Chain") -> Fault | None:
    """The first that applies. A wrong number always has one."""
    if isinstance(chain.answer, str):
        return None  # only arithmetic can be checked
    if chain.answer is None:
        if chain.parts.never_closed:
            return Fault("unfinished", "Its thinking never ends.")
        return Fault("unfinished", "It gives no answer.")
    if chain.answer_source != "stated" and (reason := _how_it_trails_off(chain)):
        return Fault("unfinished", reason)
    fault = (
        next(_faults_of_working(chain, chain.answer), None) if chain.distinct_equations else None
    )
    if fault or chain.correct:
        return fault
    if chain.equations or "=" in chain.parts.own.text:
        return Fault("wrong steps", "Its steps lead to another answer than the gold one.")
    answer = readable(chain.answer)
    if chain.copied:
        return Fault("copied", f"It has no equation, and {answer} is in the question.")
    return Fault("guessed", f"No equation leads to {answer}.")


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
        slips = [each for each in _standing_slips(own, equations) if each in shown]
    if slips and (chain.correct or chain.is_gold(chain.calculator_answer)):
        yield Fault("arithmetic", _why_false(slips[0]))
    if any(each.result_start < chain.given for each in chain.equations):
        return  # it goes on from working that we gave it, and may have falsified
    origins = Origins(own, equations, " ".join([chain.question, *chain.context.steps]))
    if not chain.follows_chain and not origins.lead_to(answer):
        last = readable(chain.equations[-1].result.written)
        yield Fault(
            "ignored chain", f"Its last result is {last}, and no step gives {readable(answer)}."
        )
    if chain.correct and _uses_every_number(equations, chain.question):
        return  # true steps from all that was given to the gold answer: any other number is a fact
    for equation, number in origins.invented:
        if equation in shown:
            reason = f"Nothing gives the {readable(number)} in {equation.text}."
            yield Fault("invented number", reason)
    if not chain.correct:
        yield from _borrowed_numbers(chain)


def _standing_slips(plain: Plain, equations: Sequence[Equation]) -> list[Equation]:
    """The false equations that the writer neither takes back nor works out again."""
    corrected = max((plain.starts[m.start()] for m in _CORRECTION.finditer(plain.text)), default=0)
    redone = {as_step(equation.left): equation.start for equation in equations if equation.true}
    return [
        each
        for each in equations
        if not each.true and max(corrected, redone.get(as_step(each.left), 0)) <= each.start
    ]


def _uses_every_number(equations: Sequence[Equation], question: str) -> bool:
    used = {abs(number.written) for each in equations for number in operands(each.left)}
    given = re.findall(rf"({UNSIGNED})(?![.,]?[0-9]| ?%| percent)", question)
    return used.issuperset(map(unsigned_value, given))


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
