"""Groups tokens into the sides of equations. What can be read only in part is left out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

from cotstudy.reader.arithmetic.expressions import (
    FUNCTIONS,
    Expression,
    Operand,
    evaluate,
    is_calculation,
    is_well_formed,
    operands,
)
from cotstudy.reader.arithmetic.lexer import tokenize, tokenized_passages
from cotstudy.reader.arithmetic.tokens import Code, Token, codes_of
from cotstudy.reader.markup import plain_text
from cotstudy.reader.numbers import numbers_in

# These patterns match the codes of tokens, and not text: n is a number, o an operator, m a minus,
# r a root, u a unit, i a word for "equals" and v algebra.
# Nothing backtracks far, so the search takes linear time.
_UNITS = "u{0,7}+"
_TERM = (
    r"(?:m?r?\(){0,30}+"  # opening brackets: "-("
    r"m?r?n!?"  # a number: "-√4", "5!"
    rf"(?:{_UNITS}\)!?)*+"  # closing brackets: " hens)"
)
_OPERATOR = r"(?:ou{0,3}+|m)"  # "+", "+ another" or "-"
_SIDE = re.compile(rf"{_TERM}(?:{_UNITS}{_OPERATOR}{_TERM})*+")  # "3 hens + (4 - 1)"
_LINK = re.compile(rf"{_UNITS}=|u{{0,3}}+i")  # "hens =" or "hens is"
_RESULT = re.compile(
    r"m?n(?:[om]n)?+"  # "-7" or "3/4"
    rf"(?!{_UNITS}[om]r?\(*n"  # with no further operation
    rf"|(?<=n[om]n){_UNITS}=)"  # and no result of its own, as "2 * 5 =" has
)
# After a side, this shows that its expression goes on in a way that we cannot read.
_UNREAD_CONTINUATION = re.compile(rf"v|{_UNITS}[om]\(?v|o")  # "x", "+ x", or a stray operator

# These two match text.
_WORD_BEFORE_EQUALS = re.compile(r"[^=\n]*?[A-Za-z]{2}")
_PREPOSITION_BEFORE = re.compile(r"\b(?:of|for|in|after) $")

# A minus after one of these is a negative sign, and no subtraction.
_BEFORE_NEGATIVE_SIGN = ("(", "+", "-", "*", "/", "^")
_MOST_OUTER_BRACKETS = 20


@dataclass(frozen=True)
class EquationSide:
    """An expression on one side of an equals sign."""

    tokens: list[Token]
    link: Sequence[Token] = ()  # what joins it to the side before: any units, then `=` or "is"
    is_running_total: bool = False  # it is a result with which the next equation begins

    @property
    def start(self) -> int:
        return self.tokens[0].start

    @property
    def end(self) -> int:
        return self.tokens[-1].end

    @cached_property
    def expression(self) -> Expression:
        """The side's operands, operators and brackets, without units.

        It is empty where "from" is part of a longer calculation, as in "subtract 5 from 9 + 1".
        """
        elements: list[Operand | str] = []
        next_tokens = [*self.tokens[1:], self.tokens[-1]]  # the last stands in for its own next
        for token, next_token in zip(self.tokens, next_tokens, strict=True):
            # A negative sign joins its number, except before a power: -2^2 is -(2^2).
            if (
                isinstance(token.element, Operand)
                and _ends_with_negative_sign(elements)
                and next_token.element != "^"
            ):
                elements[-1] = replace(token.element, written=-token.element.written)
            elif token.code in (Code.OPEN, Code.CLOSE):
                elements.append(token.code)  # a square bracket becomes a round one
            elif token.code != Code.UNIT:
                elements.append(token.element)
        match elements:
            case [subtrahend, "from", minuend]:  # "subtracting 5 from 9"
                return minuend, "-", subtrahend
        return () if "from" in elements else tuple(elements)


def _ends_with_negative_sign(elements: list[Operand | str]) -> bool:
    """Tell whether an unfinished expression ends with a minus that is no subtraction."""
    if not elements or elements[-1] != "-":
        return False
    return len(elements) == 1 or elements[-2] in _BEFORE_NEGATIVE_SIGN


def linked_sides(text: str) -> Iterator[list[EquationSide]]:
    """Yield the sides of each equation in a text, with its result as the last side."""
    for tokens in tokenized_passages(text):
        for linked in _linked_expressions(tokens):
            yield from _split_into_equations(text, linked)


def _split_into_equations(text: str, linked: list[EquationSide]) -> Iterator[list[EquationSide]]:
    """Split sides that are joined by equals signs into equations, each with its result last.

    A plain number ends an equation. So does a running total: `14 + 6 = 20 - 3 = 17` gives
    `14 + 6 = 20` and `20 - 3 = 17`.
    """
    pending: list[EquationSide] = []  # the calculations that still wait for a result
    for side in linked:
        is_last = side is linked[-1]
        if not is_well_formed(side.expression):
            pending = []
        elif not is_calculation(side.expression):
            if pending:
                yield [*pending, side]
            pending = []
        elif pending and not is_last and _only_introduces(text, pending[-1], side):
            pending = [side]
        elif pending and _starts_with_running_total(
            pending[-1].expression, side.expression, is_last
        ):
            total_length = 2 if side.tokens[0].code == Code.MINUS else 1  # with any negative sign
            running_total = EquationSide(
                side.tokens[:total_length], side.link, is_running_total=True
            )
            yield [*pending, running_total]
            pending = [side]
        else:
            pending.append(side)

    # A last side of the form `a / b` parses as a calculation, but may be the result.
    ends_with_fraction = len(pending) > 1 and pending[-1].expression[1:-1] == ("/",)
    all_but_one_pending = bool(pending) and len(pending) == len(linked) - 1
    if ends_with_fraction:  # "1/2 + 1/4 = 3/4"
        yield pending
    elif all_but_one_pending and len(linked[0].expression) == 1:
        yield [*pending, linked[0]]  # the result came first: "48 = 12 * 4"


def parse_expression(written: str) -> Expression | None:
    """Parse a text that is one calculation, such as `9 - 5`. Return None for any other text."""
    text = plain_text(written).text
    tokens = tokenize(text, 0, len(text), repeated_names={})
    # "9 - 5 hens" has the codes "nmnu", a letter a token. The unit at its end is ignored.
    codes = codes_of(tokens).rstrip(Code.UNIT)
    if not _SIDE.fullmatch(codes):
        return None
    expression = EquationSide(tokens).expression
    return expression if is_well_formed(expression) and is_calculation(expression) else None


def _linked_expressions(tokens: list[Token]) -> Iterator[list[EquationSide]]:
    """Yield each series of expressions that are joined by "=" or by words for it.

    An expression that can be read only in part, as `x + 3 + 4` can, is left out of its series.
    """
    codes = codes_of(tokens)  # a character a token, so a match's positions are indices of tokens
    position = 0
    while side_match := _SIDE.search(codes, position):
        series: list[EquationSide] = []
        link_tokens: list[Token] = []
        has_unread_start = _follows_unread_part(tokens, side_match.start())
        while side_match:
            position = side_match.end()
            link = _LINK.match(codes, position)  # the "=" or "is" after this expression, if any
            # Keep the expression only if no unparsed mathematics precedes or follows it.
            if not has_unread_start and not _UNREAD_CONTINUATION.match(codes, position):
                start, end = _span_without_outer_brackets(
                    side_match[0], is_first=not series, is_last=not link
                )
                side_tokens = tokens[side_match.start() + start : side_match.start() + end]
                series.append(EquationSide(side_tokens, link_tokens))
            if not link:
                break
            # Words such as "is" equate only if a plain result follows them.
            is_linked_by_words = Code.LINK in link[0]
            if is_linked_by_words and not _RESULT.match(codes, link.end()):
                break  # "2/3 of it is 2 * 5 = 10" names a quantity, then works it out
            link_tokens = tokens[position : link.end()]
            side_match = _SIDE.match(codes, link.end())
            has_unread_start = False
        yield series


def _follows_unread_part(tokens: list[Token], start: int) -> bool:
    """Tell whether the expression at a token's index is only the end of one, as in `x + 3 + 4`."""
    if start == 0:
        return False
    token = tokens[start]
    previous = tokens[start - 1]
    if previous.code in (Code.OPERATOR, Code.MINUS, Code.ALGEBRA, Code.ROOT, Code.FACTORIAL):
        return True
    if previous.code not in (Code.UNIT, Code.WORD, Code.CLOSE):
        return False
    # A minus with a space after it subtracts from the words before it: "the total - 3 + 4".
    is_subtraction = token.code == Code.MINUS and tokens[start + 1].start > token.end
    is_attached = previous.end == token.start
    return is_subtraction or is_attached


def _span_without_outer_brackets(codes: str, is_first: bool, is_last: bool) -> tuple[int, int]:
    """Return the start and end of a side's tokens, without brackets around the whole equation.

    In `(3 + 4 = 7)`, the first side has an unmatched "(" and the last an unmatched ")", which are
    left out. `codes` has a character for each token: "(non" for `(3 + 4`.
    """
    unclosed_count = codes.count(Code.OPEN) - codes.count(Code.CLOSE)
    start = 0
    if is_first and unclosed_count > 0:
        leading_count = len(codes) - len(codes.lstrip(Code.OPEN))
        start = min(unclosed_count, leading_count)
    if is_last:
        unopened_count = -unclosed_count
        for _ in range(min(unopened_count, _MOST_OUTER_BRACKETS)):
            # Drop one closing bracket, and any unit words before it: the "hens)" of "7 hens)".
            codes = codes.removesuffix(Code.CLOSE).rstrip(Code.UNIT)
    return start, len(codes)


def _only_introduces(text: str, left: EquationSide, right: EquationSide) -> bool:
    """Tell whether `left` only introduces `right`, so the equals sign between them claims nothing.

    It may name a quantity ("cost of 2 x 4 boards = 9 * 3"), or be a sum that is then worked out
    part by part ("2 + 3 + 4 = 2 + 3 = 5, 5 + 4 = 9").
    """
    if not _may_name_a_quantity(text, left, right) and not _is_part_of(text, right, whole=left):
        return False
    # It is a claim after all if `right` has the same value, or begins with that value.
    first_operand = operands(right.expression)[0]
    return evaluate(left.expression) not in (evaluate(right.expression), first_operand.value)


def _may_name_a_quantity(text: str, side: EquationSide, next_side: EquationSide) -> bool:
    """Tell whether a side may only name a quantity, as in "cost of 2 x 4 boards = 9 * 3".

    It may if it has a word in it or after it, or if it follows a preposition such as "of".
    """
    if _WORD_BEFORE_EQUALS.match(text, side.start, next_side.start):
        return True
    return bool(_PREPOSITION_BEFORE.search(text[max(0, side.start - 20) : side.start]))


def _is_part_of(text: str, part: EquationSide, whole: EquationSide) -> bool:
    """Tell whether `part`, the side after an equals sign, redoes only a piece of `whole` before it.

    In "2 + 3 + 4 = 2 + 3 = 5, 5 + 4 = 9", the "2 + 3" is the beginning of `whole`, whose other
    numbers come soon after. A side also counts as a piece if it starts a new line and has only
    numbers of `whole`.
    """
    part_length = len(part.expression)
    if whole.expression[:part_length] == part.expression:
        remaining_numbers = {
            operand.written for operand in operands(whole.expression[part_length:])
        }
        text_after = text[part.end : part.end + 100]
        if remaining_numbers <= numbers_in(text_after):
            return True
    is_on_new_line = "\n" in text[whole.end : part.start]
    return is_on_new_line and set(operands(part.expression)) <= set(operands(whole.expression))


def _starts_with_running_total(left: Expression, right: Expression, is_last: bool) -> bool:
    """Tell whether an equals sign chains two steps, and does not claim that its sides are equal.

    In `14 + 6 = 20 - 3 = 17`, `right` is `20 - 3`. It begins with the result of `left`, a running
    total, and calculates on from there. `is_last` says that no side follows `right`.
    """
    total = right[0]
    left_value = evaluate(left)
    if not isinstance(total, Operand) or left_value is None or left_value == evaluate(right):
        return False
    tolerance = Fraction(1, 10**total.decimals) if total.decimals else 0
    if abs(total.value - left_value) <= tolerance:
        return True

    # A miscalculated total, as in `14 + 6 = 21 - 3 = 18`, is a new number, and a result follows.
    if total in left or is_last:
        return False
    return _looks_like_further_step(left, right)


def _looks_like_further_step(left: Expression, right: Expression) -> bool:
    """Tell whether `right`, the side after an equals sign, is a new step and not `left` simplified.

    `14 + 6 = 21 - 3` takes a new step, whereas `2 * 3 + 4 = 6 + 4` only simplifies.
    """
    has_brackets_or_functions = bool({"(", *FUNCTIONS} & {*left, *right})
    if has_brackets_or_functions:
        return False  # such formulas are usually simplified in stages
    next_operator = right[1]
    if next_operator not in left:
        return True
    # A single operation simplifies to one number, so an operator after that number is a new step.
    # The exception is a reduced fraction: `6 / 8 = 3 / 4`.
    is_single_operation = len(left) == 3  # two operands and their operator
    return is_single_operation and next_operator != "/"
