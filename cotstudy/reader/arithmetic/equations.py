"""The equations in a text. One that does not add up counts only if we are sure of its meaning."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property

from cotstudy.reader.arithmetic.expressions import (
    OPERATIONS,
    Expression,
    Operand,
    evaluate,
    operators,
    substituted,
)
from cotstudy.reader.arithmetic.false_alarms import may_mean_something_else
from cotstudy.reader.arithmetic.grammar import EquationSide, linked_sides
from cotstudy.reader.arithmetic.statement import Statement, is_understood
from cotstudy.reader.markup import plain_text
from cotstudy.reader.markup.plain import PlainText, Positions
from cotstudy.reader.numbers import CURRENCY
from cotstudy.records import Answer

Correction = tuple[Expression, Fraction]  # an equation's left side, and its value
_FLOAT_TOLERANCE = Fraction(1, 10**15)


@dataclass(frozen=True)
class Equation:
    """A calculation and the result that the text claims for it."""

    text: str  # without markup
    start: int
    result_start: int
    end: int
    sides: tuple[Expression, ...]  # all but the result: `a = b = c` has two
    result: Operand
    # The result begins a further calculation, as the 20 of `14 + 6 = 20 - 3 = 17` does. This field
    # keeps such an equation from comparing equal to one that ends at its result.
    is_running_total: bool
    is_backwards: bool  # "48 = 12 * 4". Its number may be in a name: "Bag 2 = 3 + 4"
    statement: Statement = field(compare=False, repr=False)

    @property
    def left(self) -> Expression:
        """The first side, which is the calculation as the writer first put it."""
        return self.sides[0]

    @cached_property
    def true(self) -> bool:
        """Whether every side equals the result, allowing for the result's rounding."""
        return all(map(self._matches_result, self._side_values))

    @cached_property
    def _side_values(self) -> list[Fraction | None]:
        return [evaluate(side) for side in self.sides]

    @property
    def true_value(self) -> Fraction | None:
        """What the result should be: the value of the first side that differs from it, if any.

        If none differs, it is the first side's value. It is None if the side has no value, as a
        division by zero has none.
        """
        for value in self._side_values:
            if not self._matches_result(value):
                return self.in_result_scale(value)
        return self.in_result_scale(self._side_values[0])

    @property
    def approximate(self) -> bool:
        """Whether the writer marks the result as inexact, by "≈", "about" or trailing dots."""
        return bool(re.search(r"≈|about|approx|roughly|(?:…|\.\.\.)%?$", self.text))

    @property
    def may_be_misread(self) -> bool:
        """Whether the writer may have meant something other than what we computed."""
        if self.is_backwards or not is_understood(self.statement):
            return True
        if may_mean_something_else(self.statement, self.sides, self.result, self.true_value):
            return True
        # Its punctuation may have another reading that makes it true, as "1.500" for 1500.
        return any(
            _has_only_true_equations(text)
            for text in _other_readings(self.statement)
            if text != self.text
        )

    @property
    def operation(self) -> str:
        """The one of `+`, `-`, `*` and `/` that the left side uses throughout, or else "mixed"."""
        signs = set(operators(self.left))
        return signs.pop() if len(signs) == 1 and signs <= set(OPERATIONS) else "mixed"

    @property
    def is_plain(self) -> bool:
        """Whether the equation has the form `a - b = c`, with any one operator."""
        is_one_operation = len(self.sides) == 1 and len(self.left) == 3
        return is_one_operation and "=" in self.text and not self.is_backwards

    def in_result_scale(self, value: Fraction | None) -> Fraction | None:
        """Scale a side's value so that it can be compared with a result written as a percentage.

        Writers put both `1/4 = 25%` and `1/4 * 100 = 25%`, so the closer scale is taken.
        """
        if value is None or not self.result.percent:
            return value
        return min(value, 100 * value, key=lambda scaled: abs(scaled - self.result.written))

    def _matches_result(self, side_value: Fraction | None) -> bool:
        """Tell whether a side's value equals the result, to the decimals that the result has."""
        value = self.in_result_scale(side_value)  # perhaps times 100, if the result has a "%"
        if value is None:
            return False
        if value == self.result.written:
            return True
        error = abs(value - self.result.written)
        last_place = Fraction(1, 10**self.result.decimals)
        if self.approximate:  # as with "≈", so it may be rounded either way
            return error < last_place
        if self.result.decimals:
            return error <= last_place / 2
        return error <= _FLOAT_TOLERANCE  # a whole number is not taken to be rounded


def find_equations(text: str | PlainText) -> list[Equation]:
    """Return the equations that are true, and those that are surely false."""
    equations = read_equations(text)
    return [equation for equation in equations if equation.true or not equation.may_be_misread]


def read_equations(text: str | PlainText) -> list[Equation]:
    """Return everything in a text that looks like an equation, even if we may have misread it.

    To accuse a reply of false arithmetic, use `find_equations`, which drops doubtful false ones.
    """
    plain = plain_text(text) if isinstance(text, str) else text
    candidates = (_equation_of(plain, sides) for sides in linked_sides(plain.text))
    return [equation for equation in candidates if equation]


def recalculate(
    equations: Sequence[Equation], answer: Answer | None, loop_offsets: Positions
) -> tuple[list[Correction | None], Fraction | None]:
    """Redo the equations with a calculator, and carry each corrected result into the later ones.

    This is the external calculator of Wei et al. (2022). "3 + 4 = 8. 8 * 2 = 16" becomes
    "3 + 4 = 7. 7 * 2 = 14", and an `answer` of 16 becomes 14.
    Return a correction for each equation, and the corrected answer (None if it is no number). A
    correction is the new left side and its value. It is None if the equation needs none, cannot be
    computed, or only repeats an earlier one within `loop_offsets`, where the reply is looping.
    """
    corrected_results: dict[Fraction, Fraction] = {}  # by the written result; the latest wins
    corrections: list[Correction | None] = []
    seen_texts = set()
    for equation in equations:
        if equation.start in loop_offsets and equation.text in seen_texts:
            corrections.append(None)  # a loop's repeat is no further step
            continue
        seen_texts.add(equation.text)
        left = substituted(equation.left, corrected_results) if corrected_results else equation.left
        is_sound = equation.true and left == equation.left
        new_result = None if is_sound else equation.in_result_scale(evaluate(left))
        if new_result is not None:
            corrections.append((left, new_result))
            corrected_results[equation.result.written] = new_result
        else:
            corrections.append(None)
            if corrected_results:  # from here on, this number means this equation's result
                corrected_results.pop(equation.result.written, None)
    if not isinstance(answer, Fraction):
        return corrections, None
    return corrections, corrected_results.get(answer, answer)


def _other_readings(statement: Statement) -> Iterator[str]:
    """Yield the equation's text with the punctuation between its digits read in other ways."""
    # A comma, space or colon may separate two numbers: "7,7 + 2", "Day 1 250", "Step 1 : 5 + 3".
    yield re.sub("(?<=[0-9])(?:[, ]| ?: ?)(?=[0-9])", "; ", statement.text)
    surroundings = f"{statement.before[-40:]} {statement.after}"
    is_english = re.search(r"\b(?:[Tt]he|of|she|he|with)\b", surroundings)
    if not is_english:  # "1.500" may then be fifteen hundred
        yield statement.text.translate(str.maketrans(".,", ",."))  # swap points and commas


def _has_only_true_equations(text: str) -> bool:
    """Tell whether a plain text has at least one equation, and no false one."""
    equations = read_equations(PlainText.of(text))
    return bool(equations) and all(equation.true for equation in equations)


def _equation_of(plain: PlainText, sides: list[EquationSide]) -> Equation | None:
    """Return the equation that these sides make, or None if the last of them is no result."""
    *calculations, result_side = sides
    result = _result_operand(result_side.expression)
    if result is None:
        return None
    statement = _statement_of(plain.text, sides)
    start, end = plain.offsets(statement.start, statement.end)
    return Equation(
        text=statement.text,
        start=start,
        result_start=plain.start_offsets[result_side.start],
        end=end,
        sides=tuple(side.expression for side in calculations),
        result=result,
        is_running_total=result_side.is_running_total,
        is_backwards=result_side.start < sides[0].start,  # as in "48 = 12 * 4"
        statement=statement,
    )


def _statement_of(text: str, sides: list[EquationSide]) -> Statement:
    """Return the stretch of text that the sides cover, with any currency sign just before it."""
    first_side, *later_sides = sorted(sides, key=lambda side: side.start)
    tokens = list(first_side.tokens)
    for side in later_sides:
        tokens += side.link
        tokens += side.tokens
    has_currency = first_side.start > 0 and text[first_side.start - 1] in CURRENCY
    start = first_side.start - 1 if has_currency else first_side.start
    return Statement(
        text, start, later_sides[-1].end, tokens, ends_on_running_total=sides[-1].is_running_total
    )


def _result_operand(expression: Expression) -> Operand | None:
    """Return a number or a simple fraction as one operand. Nothing else can be a result."""
    match expression:
        case (Operand() as number,) | ("(", Operand() as number, ")"):
            return number
        case (Operand() as numerator, "/", Operand() as denominator) if denominator.value:
            return Operand(numerator.value / denominator.value)
    return None
