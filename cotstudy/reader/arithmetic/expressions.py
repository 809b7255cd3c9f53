"""Arithmetic expressions, evaluated exactly. Model text is never passed to `eval`."""

import math
import operator
from collections import deque
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

from cotstudy import limits

OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
FUNCTIONS = ("^", "√", "!", "choose")
_OPERATORS_BY_PRECEDENCE = (("choose",), ("+", "-"), ("*", "/"))  # from the loosest
LARGEST = 10 ** (2 * limits.DIGITS)
_MOST_POWER_BITS = 4000  # a larger power is not computed
_LARGEST_FACTORIAL = 200  # it also limits the operands of "choose"
_ROOT_DECIMALS = 20


@dataclass(frozen=True)
class Operand:
    """A number in an expression, with the way in which it was written."""

    written: Fraction  # 20 for `20%`, whose value is 0.2
    percent: bool = False
    decimals: int = 0

    @property
    def value(self) -> Fraction:
        """The number to calculate with: for a percentage, a hundredth of what is written."""
        return self.written / 100 if self.percent else self.written


Expression = tuple[Operand | str, ...]  # operands, operators and brackets, in reading order


def operands(expression: Expression) -> list[Operand]:
    """Return an expression's numbers, in reading order."""
    return [element for element in expression if isinstance(element, Operand)]


def operators(expression: Expression) -> list[str]:
    """Return an expression's operators in reading order, without its brackets."""
    return [element for element in expression if isinstance(element, str) and element not in "()"]


def substituted(expression: Expression, replacements: Mapping[Fraction, Fraction]) -> Expression:
    """Return the expression with each number that is a key of `replacements` replaced."""
    return tuple(
        replace(element, written=replacements[element.written])
        if isinstance(element, Operand) and element.written in replacements
        else element
        for element in expression
    )


def is_calculation(expression: Expression) -> bool:
    """Tell whether an expression has something to work out, and is not a bare number."""
    return len(operands(expression)) > 1 or "√" in expression or "!" in expression


def is_well_formed(expression: Expression) -> bool:
    """Tell whether the brackets balance, and the expression is neither empty nor too large."""
    depth = 0
    for element in expression:
        if element == "(":
            depth += 1
        elif element == ")":
            depth -= 1
        if not 0 <= depth <= limits.EXPRESSION_DEPTH:
            return False
    return depth == 0 and 0 < len(expression) <= limits.EXPRESSION_ITEMS


def evaluate(expression: Expression) -> Fraction | None:
    """Return the value, which is exact unless it needs an irrational root.

    Return None for a division by zero, a huge value, the root of a negative number, an exponent
    that is not whole, or a factorial or "choose" of anything but small natural numbers.
    """
    try:
        value = _consume_operations(deque(expression))
    except (ZeroDivisionError, ValueError):
        return None
    return value if max(abs(value.numerator), value.denominator) < LARGEST else None


def step_key(expression: Expression) -> Hashable:
    """Return a key that is equal for expressions that are the same step, as 3 + 4 and 4 + 3 are."""
    values = [operand.value for operand in operands(expression)]
    signs = operators(expression)
    is_commutative = set(signs) in ({"+"}, {"*"})
    if is_commutative:
        values.sort()
    # The value tells apart expressions that differ only in brackets: (1 + 2) * 3 and 1 + 2 * 3.
    return *values, *signs, evaluate(expression)


# What follows is a recursive-descent evaluator. Each `_consume_` function takes one construct off
# the front of `remaining`, and returns its value.


def _consume_operations(remaining: deque[Operand | str], precedence: int = 0) -> Fraction:
    """Evaluate the leading binary operations that have at least this precedence, left to right."""
    if precedence == len(_OPERATORS_BY_PRECEDENCE):
        return _consume_factor(remaining)
    value = _consume_operations(remaining, precedence + 1)
    while remaining and remaining[0] in _OPERATORS_BY_PRECEDENCE[precedence]:
        sign = str(remaining.popleft())
        right_value = _consume_operations(remaining, precedence + 1)
        operation = _choose if sign == "choose" else OPERATIONS[sign]
        value = operation(value, right_value)
    return value


def _choose(total: Fraction, taken: Fraction) -> Fraction:
    """Return the binomial coefficient "`total` choose `taken`"."""
    return Fraction(math.comb(_as_small_integer(total), _as_small_integer(taken)))


def _consume_factor(remaining: deque[Operand | str]) -> Fraction:
    """Evaluate the leading atom with its negative sign, factorials and powers, such as `-2^3`."""
    if remaining[0] == "-":
        remaining.popleft()
        return -_consume_factor(remaining)
    value = _consume_atom(remaining)
    while remaining and remaining[0] in ("!", "^"):
        if remaining.popleft() == "!":
            value = Fraction(math.factorial(_as_small_integer(value)))
        else:
            # The power has about `base_bits * exponent` bits, so a limit keeps it computable.
            base_bits = max(abs(value.numerator), value.denominator).bit_length()
            exponent = _consume_factor(remaining)
            value **= _as_small_integer(exponent, limit=_MOST_POWER_BITS // base_bits)
    return value


def _consume_atom(remaining: deque[Operand | str]) -> Fraction:
    """Evaluate the leading number, square root or bracketed expression, which may be negated."""
    element = remaining.popleft()
    if isinstance(element, Operand):
        return element.value
    if element == "-":
        return -_consume_atom(remaining)
    if element == "√":
        return _square_root(_consume_atom(remaining))
    value = _consume_operations(remaining)  # `element` was an opening bracket
    remaining.popleft()  # the closing bracket
    return value


def _square_root(value: Fraction) -> Fraction:
    """Return the exact root if it is a fraction, and otherwise the root to 20 decimal places."""
    numerator, denominator = value.as_integer_ratio()
    scale = 10**_ROOT_DECIMALS
    # √(a/b) = √(ab)/b, so only an integer's root is needed.
    return Fraction(math.isqrt(numerator * denominator * scale**2), denominator * scale)


def _as_small_integer(value: Fraction, limit: int = _LARGEST_FACTORIAL) -> int:
    """Convert a value to an integer. Raise ValueError if it is not whole, or is beyond ±`limit`."""
    if value.denominator != 1 or abs(value) > limit:
        raise ValueError(value)
    return int(value)
