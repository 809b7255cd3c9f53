"""Evidence against an answer. Each function gives it in a sentence, or nothing if it is unsure."""

import math
import re
from collections.abc import Sequence
from fractions import Fraction

from cotstudy.chains.answers import Found, breaks_off, last_correction, sentences_of
from cotstudy.chains.arithmetic.equations import Equation
from cotstudy.chains.arithmetic.expressions import as_step, operands
from cotstudy.chains.arithmetic.false_alarms import CONVERSIONS
from cotstudy.chains.leaks import Leak
from cotstudy.chains.markup.plain import Plain
from cotstudy.chains.numbers import UNSIGNED, numbers_in, readable, unsigned_value

BORROWED_WORDS = 4  # fewer, such as "4 days", may match an exemplar by chance
_COUNTED = re.compile(rf"({UNSIGNED})(?![.,]?[0-9]| ?%| percent)")
# The rest of an equation's sentence, and then nothing but the words that state an answer.
_STRAIGHT_ON = re.compile(r"[^0-9.\n]{0,40}[.\s]+[^0-9.\n]{0,30}\s*")


def trails_off(final: Plain, found: Found, loops: bool, is_cut_off: bool | None) -> str | None:
    """A stated answer ends the work, unless the writer has gone back to it."""
    is_cut_off = breaks_off(final) if is_cut_off is None else is_cut_off
    if found.source == "stated":
        is_reopened = is_cut_off and last_correction(final.text) >= final.index(found.end)
        return "It doubts its answer, and breaks off." if is_reopened else None
    if loops:
        return "It loops, and states no answer."
    if is_cut_off:
        return "It breaks off, and states no answer."
    asks = sentences_of(final)[-1].text.rstrip().endswith(("?", "？"))
    return "It ends on a question." if asks else None


def standing_slips(own: Plain, equations: Sequence[Equation]) -> list[Equation]:
    """The false equations that the writer neither takes back nor works out again."""
    redone = {as_step(equation.left): equation.start for equation in equations if equation.true}
    corrected = own.starts[at] if (at := last_correction(own.text)) >= 0 else 0
    return [
        each
        for each in equations
        if not each.true and max(corrected, redone.get(as_step(each.left), 0)) <= each.start
    ]


def why_false(equation: Equation) -> str:
    value = equation.true_value
    outcome = "has no value" if value is None else f"makes {readable(value)}"
    return f"{equation.text} is false: it {outcome}."


def ignored_chain(
    own: Plain, equations: Sequence[Equation], found: Found, question: str
) -> str | None:
    """The working leaves nothing unused, and the answer comes straight after, but not from it."""
    assert isinstance(found.value, Fraction)
    answer, last, used = abs(found.value), equations[-1], _operands(equations)
    results = {abs(each.result.written) for each in equations}
    if (
        found.source != "stated"
        or found.start < last.end
        or not _STRAIGHT_ON.fullmatch(own.between(last.end, found.start).text)
        or not uses_every_number(equations, question)
        or not results <= used | {abs(last.result.written)}
        or answer in numbers_in(own.between(0, last.end).text) - used
    ):
        return None
    result = abs(last.result.written)
    factors = {Fraction(n) for n in (*range(1, 13), *CONVERSIONS)}
    near = _one_step_from(result, used | results | {Fraction(1)}) | results
    near |= {each for n in factors for each in (result * n, result / n)}
    near |= {Fraction(math.floor(result)), Fraction(math.ceil(result))}
    if answer in near or abs(answer - result) <= result / 20:
        return None
    return f"Its working ends on {readable(last.result.written)}, not {readable(found.value)}."


def invented_number(
    own: Plain, equations: Sequence[Equation], leaks: Sequence[Leak], problem: str
) -> str | None:
    """A number out of an exemplar's sentence, or working that has no part in the problem."""
    used, first = _operands(equations), equations[0]
    for leak in leaks:
        if len(leak.text.split()) >= BORROWED_WORDS and numbers_in(leak.phrase) & used:
            return f'It takes "{leak.phrase}" from an exemplar.'
    given = numbers_in(problem)
    # Factors, shares and times of day bring numbers that no problem spells out.
    if (
        first.operation not in "+-"
        or used & given
        or re.search(r"%|percent|[0-9][:/][0-9]", problem)
    ):
        return None
    known = given | numbers_in(own.between(0, first.start).text)
    strangers = _operands([first])
    if not 1 < len(given) <= len(known) < 10 or any(
        strangers & {each, *_one_step_from(each, known)} for each in known
    ):
        return None
    return f"Nothing gives the numbers in {first.text}."


def uses_every_number(equations: Sequence[Equation], question: str) -> bool:
    return _operands(equations).issuperset(map(unsigned_value, _COUNTED.findall(question)))


def _operands(equations: Sequence[Equation]) -> set[Fraction]:
    return {abs(number.written) for each in equations for number in operands(each.left)}


def _one_step_from(start: Fraction, others: set[Fraction]) -> set[Fraction]:
    return {
        value
        for other in others
        if other
        for value in (start + other, abs(start - other), start * other, start / other)
    }
