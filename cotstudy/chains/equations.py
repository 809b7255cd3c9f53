"""Finds the equations in a text and judges them. What can be read only in part is left out."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

from cotstudy.chains.expressions import (
    Expression,
    Operand,
    evaluate,
    is_well_formed,
    operands,
    operators,
)
from cotstudy.chains.lexer import Token, tokenize
from cotstudy.chains.numbers import CURRENCY

# Over the lexer's kinds. Nothing backtracks, so the search is linear.
_UNITS = "u{0,5}+"
_TERM = rf"(?:m?\(){{0,30}}+m?n(?:{_UNITS}\))*+"
_SIDE = re.compile(rf"{_TERM}(?:{_UNITS}[om]{_TERM})*+")
_LINK = re.compile(rf"{_UNITS}=|u?i")
_CONTINUES = re.compile(rf"v|n|{_UNITS}[om]\(?v|o")
# What, just before an expression, shows that it is only the tail of a longer one.
_UNREAD_HEAD = re.compile(
    r"((%|percent|[0-9]/[0-9]+|half|thirds?|quarters?) of|twice|[0-9]/[0-9]+\)|[+*] \w+)"
    r" [^\w\n]{0,2}$"
)


@dataclass(frozen=True)
class Equation:
    text: str
    start: int
    result_start: int
    end: int
    sides: tuple[Expression, ...]  # all but the result: `a = b = c` has two
    result: Operand

    @property
    def left(self) -> Expression:
        return self.sides[0]

    @cached_property
    def true(self) -> bool:
        values = [evaluate(side) for side in self.sides]
        return all(value is not None and self._agrees(value) for value in values)

    @property
    def true_value(self) -> Fraction | None:
        return self.as_result(evaluate(self.left))

    @property
    def operation(self) -> str:
        """`+`, `-`, `*`, `/` or `mixed`."""
        kinds = set(operators(self.left))
        return kinds.pop() if len(kinds) == 1 else "mixed"

    @property
    def is_plain(self) -> bool:
        """Of the form `a - b = c`, with any one operator."""
        return len(self.sides) == 1 and len(self.left) == 3 and "=" in self.text

    def as_result(self, value: Fraction | None) -> Fraction | None:
        """In the result's own scale: `1/4 = 25%` and `1/4 * 100 = 25%` both mean 25."""
        if value is None or not self.result.percent:
            return value
        return min(value, 100 * value, key=lambda scaled: abs(scaled - self.result.written))

    def _agrees(self, value: Fraction) -> bool:
        error = abs((self.as_result(value) or 0) - self.result.written)
        return error <= (Fraction(1, 2 * 10**self.result.decimals) if self.result.decimals else 0)


def find_equations(text: str) -> list[Equation]:
    tokens = tokenize(text)
    kinds = "".join(token.kind for token in tokens)
    found = (_equation(text, tokens, kinds, sides) for sides in _linked_sides(kinds))
    return [equation for equation in found if equation]


def parse_expression(text: str) -> Expression | None:
    """The expression that a text consists of, such as a problem's step `9 - 5`."""
    equations = find_equations(f"{text} = 0")
    return equations[0].left if equations and equations[0].start == 0 else None


def _linked_sides(kinds: str) -> Iterator[list[range]]:
    """Each run of expressions joined by `=` or `is`, as ranges of tokens."""
    position = 0
    while side := _SIDE.search(kinds, position):
        sides: list[range] = []
        while side:
            is_number = side[0].count("n") == 1
            if sides or not is_number:  # "day 2 = 3 + 4 = 7" begins at the 3
                sides.append(range(*side.span()))
            position = side.end()
            link = _LINK.match(kinds, position)
            # After a result, words lead elsewhere: "2 * 60 = 120 minutes = 2 hours".
            if not link or (link[0] != "=" and (is_number or ("i" in link[0] and sides[1:]))):
                break
            side = _SIDE.match(kinds, link.end())
            if side and "i" in link[0] and _is_calculation(side[0]):
                break  # "2/3 of it is 2 * 5 = 10" names a quantity, then works it out
        if len(sides) > 1:
            yield sides


def _is_calculation(kinds: str) -> bool:
    return kinds.count("n") > 1 and kinds != "non"


def _equation(text: str, tokens: list[Token], kinds: str, spans: list[range]) -> Equation | None:
    spans = [_without_outer_brackets(kinds, span) for span in spans]
    start = _start_of_whole_expression(text, tokens, spans[0].start)
    if start is None or _CONTINUES.match(kinds, spans[-1].stop):
        return None
    spans[0] = range(start, spans[0].stop)
    *sides, last = (_expression(tokens[span.start : span.stop]) for span in spans)
    result = _as_result(last)
    if result is None or not all(map(is_well_formed, sides)) or len(operands(sides[0])) < 2:
        return None
    begin, end = _with_currency(text, tokens[start].start), tokens[spans[-1][-1]].end
    if _is_a_name(text[begin:end]):
        return None
    return Equation(text[begin:end], begin, tokens[spans[-1].start].start, end, (*sides,), result)


def _without_outer_brackets(kinds: str, span: range) -> range:
    """Leave out the brackets of a remark that the side only begins or ends: `(3 + 4 = 7)`."""
    side = kinds[span.start : span.stop]
    surplus = side.count("(") - side.count(")")
    opening = min(max(surplus, 0), len(side) - len(side.lstrip("(")))
    for _ in range(-surplus):
        if len(side) < 50:
            side = side.removesuffix(")").rstrip("u")
    return range(span.start + opening, span.start + len(side))


def _start_of_whole_expression(text: str, tokens: list[Token], first: int) -> int | None:
    """None if the expression is only the tail of something that cannot be read."""
    token, before = tokens[first], tokens[first - 1] if first else None
    if token.kind == "m" and text[token.end].isspace():  # a bullet, or "the total - 3 + 4"
        return first + 1 if before is None or before.kind == "." else None
    if before is None:
        return first
    touches = before.end == token.start
    if before.kind in "omvn" or (touches and before.kind in "uw)"):
        return None
    return None if _UNREAD_HEAD.search(text[max(0, token.start - 20) : token.start]) else first


def _expression(tokens: list[Token]) -> Expression:
    items: list[Operand | str] = []
    for token in tokens:
        is_signed = items[-1:] == ["-"] and (len(items) == 1 or items[-2] in ("(", *"+-*/"))
        if isinstance(token.item, Operand) and is_signed:
            items[-1] = replace(token.item, written=-token.item.written)
        elif token.kind != "u":
            items.append(token.kind if token.kind in "()" else token.item)
    return tuple(items)


def _as_result(expression: Expression) -> Operand | None:
    """A result is a number or a fraction."""
    match expression:
        case (Operand() as number,) | ("(", Operand() as number, ")"):
            return number
        case (Operand() as top, "/", Operand() as bottom) if bottom.value:
            return Operand(top.value / bottom.value)
    return None


def _with_currency(text: str, start: int) -> int:
    return start - 1 if start and text[start - 1] in CURRENCY else start


def _is_a_name(equation: str) -> bool:
    """In "the other 1/3 is 20" a fraction names a share, and nothing is calculated."""
    return bool(re.match(r"[0-9]/[0-9]+ (\w+ )?is|[0-9]+/[0-9]+ of [^0-9]*=", equation))
