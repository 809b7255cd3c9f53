"""Lists the numbers of a text that may be its answer, for `numeric_answers.py` to pick among."""

import re
from collections.abc import Iterator
from fractions import Fraction

from cotstudy.reader.alternatives import is_special_case
from cotstudy.reader.answers import AnswerSpan
from cotstudy.reader.arithmetic.expressions import evaluate
from cotstudy.reader.arithmetic.grammar import parse_expression
from cotstudy.reader.markup.plain import PlainText
from cotstudy.reader.numbers import NUMBER, SCALES, number_value

_SCALED = re.compile(
    rf"""\ (?P<word>{"|".join(SCALES)})\b           # 1.2 million
       | (?:\ ?[×*x·]\ ?10)?\^\(?-?[0-9]+\)?        # 2^10, or 3 × 10^8""",
    re.VERBOSE,
)
# What stands before a digit that belongs to a unit or a name.
_IN_SYMBOL = re.compile(
    r"""(?: [A-Za-z]\)?\^[({]?                                   # cm^2, s^-2
          | [A-Za-z]_\(?                                         # q_2
          | (?<![A-Za-z])(?:[mcdk]?m|ft|yd|s)(?=-?[123]\b)-?     # m3, s-1
          | \b(?:mol|kg|[LKJNgh])-(?=[123]\b)                    # L-1
          | (?<=[0-9]\ )in(?=[23]\b)                             # in2
          | \b(?:CO|NO|SO|CH|NH|H|O)(?=[2-4](?![0-9])) )         # CO2
        (?=-?[0-9])""",
    re.VERBOSE,
)
# What stands before the number of a heading such as "Step 3:", which may be cut off at its number.
_IN_STEP_HEADING = re.compile(r"^[\W_]{0,4}Step (?=[0-9]{1,4}(?::|\Z))", re.MULTILINE)
_ASKS_FOR_STEP = re.compile(r"\b(?:which|what|first) (?:\w+ )?step\b", re.IGNORECASE)
_DENIED_BEFORE = re.compile(r"(?:\bnot|n['’]t|≠) \W?\Z")
_CONTRAST_BEFORE = re.compile(
    r"""\b(?: (?:rather\ than|instead\ of|as\ opposed\ to|compared\ (?:to|with)|unlike|versus
                |(?:up|down)\ from|than\ the(?=\ (?:usual|normal)))
                \ (?:[a-z']+\ ){0,3}                # rather than the usual 24
            | (?:(?<=,\ )|(?<=and\ )|(?<=\())not\ (?:the\ (?:[a-z]+\ )?)? )
        \W?\Z""",
    re.IGNORECASE | re.VERBOSE,
)
_DENIED_AFTER = re.compile(  # " apples seems to be wrong"
    r"\S?(?: \w+){0,4} (?:is|seems|appears|be)(?: to be| \w+ly)? "
    r"(?:incorrect|wrong|mistaken|not (?:correct|right)|an? (?:error|mistake|typo))"
)
_DIVISOR = re.compile(
    r"(?:\bmod(?:ulo)?"  # "mod 7"
    r"|\bremainder\b[^.?]{0,200}?\bby"  # "the remainder when it is divided by 7"
    r"|\bby(?= [0-9,]+[^.?]{0,80}\bremainder))"  # "divided by 7 leaves a remainder"
    r" \(?(?P<divisor>[0-9]{1,3}(?:,[0-9]{3})+|[0-9]{1,18})(?![0-9^])",
    re.IGNORECASE,
)
# "The remainder of the cake" and "of her money" are no remainders of a division.
_ASKS_REMAINDER = re.compile(r"\b(?:the|what) remainder\b(?! of (?:the|h))|\bmod(?:ulo)?\b", re.I)
_IS_CONGRUENCE = re.compile(r"≡|\bmod(?:ulo)?\b|\bremainder when\b")
_NAMED_REMAINDER = re.compile(r"remainder(?: is| of|:| =)? \Z")


def numbers_in_digits(
    plain: PlainText, question: str, question_numbers: set[Fraction]
) -> Iterator[AnswerSpan]:
    """Yield each number in digits that the text asserts.

    That leaves out the digits of a symbol ("cm^2"), the number of a heading ("Step 3:") and a
    number named for contrast ("not 16").
    """
    text = plain.text
    symbol_digits = {symbol.end() for symbol in _IN_SYMBOL.finditer(text)}
    skipped_starts = symbol_digits | step_number_starts(text, question)
    previous_end = 0  # of the last number yielded, so that the 3 of "2^3" is not read again
    for number in NUMBER.finditer(text):
        if number.start() < previous_end or number.start() in skipped_starts:
            continue
        value, end = _scaled_value_and_end(number, question)
        if not _is_set_aside(number, is_in_question=value in question_numbers):
            start_offset, end_offset = plain.offsets(number.start(), end)
            yield AnswerSpan(value, start=start_offset, end=end_offset)
            previous_end = end


def step_number_starts(text: str, question: str) -> set[int]:
    """Return the index of the number in each heading such as "Step 3:", which answers nothing.

    Return none if the question asks which step, since "Step 3" may then be the answer.
    """
    starts = {heading.end() for heading in _IN_STEP_HEADING.finditer(text)}
    if starts and _ASKS_FOR_STEP.search(question):
        return set()
    return starts


def calculation_value(written: str) -> Fraction | None:
    """Return the value of a text that is one calculation, such as "2^10".

    Return None for any other text, even a bare number, and if the value cannot be computed.
    """
    expression = parse_expression(written)
    return evaluate(expression) if expression else None


def remainders(
    sentence: PlainText, numbers: list[AnswerSpan], asking_sentence: str
) -> list[AnswerSpan]:
    """Return those of a sentence's numbers that may be the remainder of a division, if any.

    They are the numbers below the divisor, and only those that are called the remainder if some
    are. The list is empty unless the problem's `asking_sentence` or the reply's `sentence` is about
    a remainder and names the divisor.
    """
    asks_for_remainder = _ASKS_REMAINDER.search(asking_sentence)
    if not (asks_for_remainder or _IS_CONGRUENCE.search(sentence.text)):
        return []
    division = _DIVISOR.search(asking_sentence) or _DIVISOR.search(sentence.text)
    if division is None:
        return []
    divisor = int(division["divisor"].replace(",", ""))
    mentions_divisor = any(number.value == divisor for number in numbers)
    if not mentions_divisor and not re.search("remainder|≡", sentence.text):
        return []  # the problem is about a division, but this sentence is not
    below_divisor = [
        number
        for number in numbers
        if isinstance(number.value, Fraction) and 0 <= number.value < divisor
    ]
    called_remainder = [
        number for number in below_divisor if is_preceded_by(_NAMED_REMAINDER, sentence, number)
    ]
    return called_remainder or below_divisor


def is_preceded_by(pattern: re.Pattern[str], sentence: PlainText, number: AnswerSpan) -> bool:
    """Tell whether the words just before a number match a pattern that is anchored at its end."""
    start = sentence.index_of_offset(number.start)
    return bool(pattern.search(sentence.text, max(0, start - 60), start))


def _scaled_value_and_end(number: re.Match[str], question: str) -> tuple[Fraction, int]:
    """Return a number's value with any power or word such as "million", and where that ends."""
    value = number_value(number)
    scale = _SCALED.match(number.string, number.end())
    if scale is None:
        return value, number.end()
    if not scale["word"]:
        power = calculation_value(number.string[number.start() : scale.end()])
        return power or value, scale.end()  # a power that cannot be computed leaves its base
    # If the question asks "how many million", the answer to it in "3 million" is 3.
    is_unit_of_question = re.search(rf"(?:in|many) {scale['word']}", question)
    if is_unit_of_question:
        return value, number.end()
    return value * SCALES[scale["word"]], scale.end()


def _is_set_aside(number: re.Match[str], is_in_question: bool) -> bool:
    """Tell whether a number is named only for contrast, as the 16 of "15, not 16" is.

    One of the question's numbers is also set aside where the reply calls it wrong.
    """
    text = number.string
    start, end = number.span()
    search_start = max(0, start - 50)
    if _CONTRAST_BEFORE.search(text, search_start, start) or is_special_case(text, start, end):
        return True
    is_denied = _DENIED_BEFORE.search(text, search_start, start) or _DENIED_AFTER.match(text, end)
    return is_in_question and bool(is_denied)
