"""Cuts a chain's plain text into marked pieces, for the terminal and the report to dress."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from cotstudy.chains.analysis import Chain
from cotstudy.chains.arithmetic.expressions import Expression, Operand
from cotstudy.chains.numbers import NUMBER, number_value, readable


class _Mark(NamedTuple):
    start: int
    end: int
    kind: str
    note: str


@dataclass(frozen=True)
class Piece:
    text: str
    kind: str = "plain"  # or "true", "false", "leak", "loop", "corrected"
    note: str = ""
    thinking: bool = False  # such pieces come first


def marked(chain: Chain) -> list[Piece]:
    """Where marks overlap, a loop hides an equation and an equation hides a leak."""
    marks = [
        _Mark(leak.start, leak.end, "leak", "exemplar " + " or ".join(map(str, leak.sources)))
        for leak in chain.leaks
    ]
    for equation in reversed(chain.equations):  # a running total belongs to the link that gives it
        value = "undefined" if equation.true_value is None else readable(equation.true_value)
        kind, note = ("true", "") if equation.true else ("false", value)
        marks.append(_Mark(equation.start, equation.end, kind, note))
    for loop in chain.loops:
        times = "once" if loop.repeats == 1 else f"{loop.repeats} times"
        marks.append(_Mark(loop.start, loop.end, "loop", f"repeated {times}"))
    return _pieces(chain, marks)


def recalculated(chain: Chain) -> list[Piece]:
    """The text with the calculator's equations and answer in place of those that it changed."""
    if not any(chain.corrections):
        return []
    marks = [*_changed_answers(chain)]
    before = 0
    for equation, correction in zip(chain.equations, chain.corrections, strict=True):
        if correction:
            rewritten = f"{_written(correction[0])} = {readable(correction[1])}"
            if before and equation.start <= before:  # it goes on from a running total
                marks.append(_Mark(before, equation.end, "corrected", f", {rewritten}"))
            else:
                marks.append(_Mark(equation.start, equation.end, "corrected", rewritten))
        before = equation.end
    pieces = _pieces(chain, marks)
    return [replace(each, text=each.note, note="") if each.note else each for each in pieces]


def _changed_answers(chain: Chain) -> Iterator[_Mark]:
    """The answer, and each mention of it since the equation that gave it."""
    if chain.calculator_answer is None or chain.calculator_answer == chain.answer:
        return
    new = readable(chain.calculator_answer)
    since = max(each.end for each in chain.equations if each.result.written == chain.answer)
    rest = chain.parts.own.between(since, len(chain.text))
    for match in NUMBER.finditer(rest.text):
        if number_value(match) == chain.answer:
            yield _Mark(*rest.offsets(*match.span()), "corrected", new)
    yield _Mark(chain.found.start, chain.found.end, "corrected", new)


def _pieces(chain: Chain, marks: list[_Mark]) -> list[Piece]:
    """A later mark hides an earlier one."""
    plain = chain.plain
    owners: list[_Mark | None] = [None] * len(plain.text)
    for mark in marks:
        start, end = plain.index(mark.start), plain.index(mark.end)
        owners[start:end] = [mark] * (end - start)
    pieces, start = [], 0
    characters = zip(owners, map(chain.is_thinking, plain.starts), strict=True)
    for (owner, thinking), run in groupby(characters):
        end = start + len(list(run))
        kind, note = (owner.kind, owner.note) if owner else ("plain", "")
        pieces.append(Piece(plain.text[start:end], kind, note, thinking))
        start = end
    return pieces


def _written(expression: Expression) -> str:
    return " ".join(
        readable(item.written) + ("%" if item.percent else "")
        if isinstance(item, Operand)
        else item
        for item in expression
    )
