"""Arithmetic expressions, evaluated exactly. Model text is never passed to `eval`."""

import operator
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass
from fractions import Fraction

from cotstudy import limits

OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
LARGEST = 10 ** (2 * limits.DIGITS)


@dataclass(frozen=True)
class Operand:
    written: Fraction  # 20 for `20%`, whose value is 0.2
    percent: bool = False
    decimals: int = 0

    @property
    def value(self) -> Fraction:
        return self.written / 100 if self.percent else self.written


Expression = tuple[Operand | str, ...]  # operands, operators and brackets, in reading order


def operands(expression: Expression) -> list[Operand]:
    return [item for item in expression if isinstance(item, Operand)]


def operators(expression: Expression) -> list[str]:
    return [item for item in expression if item in OPERATIONS and isinstance(item, str)]


def is_well_formed(expression: Expression) -> bool:
    """Brackets balance, and it is within the limits on size."""
    depth = 0
    for item in expression:
        depth += (item == "(") - (item == ")")
        if not 0 <= depth <= limits.EXPRESSION_DEPTH:
            return False
    return depth == 0 and len(expression) <= limits.EXPRESSION_ITEMS


def evaluate(expression: Expression) -> Fraction | None:
    """None for a division by zero, or a value of absurd size."""
    try:
        value = _sum(deque(expression))
    except ZeroDivisionError:
        return None
    return value if max(abs(value.numerator), value.denominator) < LARGEST else None


def as_step(expression: Expression) -> Hashable:
    """Equal for expressions that differ only in the order of a plain sum or product."""
    values, signs = [operand.value for operand in operands(expression)], operators(expression)
    if set(signs) in ({"+"}, {"*"}):
        values.sort()
    return *values, *signs, evaluate(expression)


def _sum(items: deque[Operand | str]) -> Fraction:
    value = _product(items)
    while items and items[0] in ("+", "-"):
        value = OPERATIONS[str(items.popleft())](value, _product(items))
    return value


def _product(items: deque[Operand | str]) -> Fraction:
    value = _factor(items)
    while items and items[0] in ("*", "/"):
        value = OPERATIONS[str(items.popleft())](value, _factor(items))
    return value


def _factor(items: deque[Operand | str]) -> Fraction:
    item = items.popleft()
    if isinstance(item, Operand):
        return item.value
    if item == "-":
        return -_factor(items)
    value = _sum(items)
    items.popleft()  # the closing bracket
    return value
