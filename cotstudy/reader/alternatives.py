"""Numbers that are offered side by side, as in "12 or 13", and so answer nothing."""

import re
from fractions import Fraction
from itertools import pairwise

from cotstudy.reader.numbers import CURRENCY, IN_WORDS, NUMBER, number_value

REACH = 80  # characters on each side of an answer in which its rival may stand

_UNIT = r"(?P<unit>[%°]?(?: (?!or\b|and\b|to\b)[^\W\d]+){0,2})"  # "%", " red hens"
_HEDGE = r"(?:(?:maybe|perhaps|possibly|probably|else|even|about|it|is|could|might|may|be),? ){0,4}"
_PREFIX = rf"(?:[a-z] ?= ?)?[{CURRENCY}]?"  # "x = ", "$"
# What may stand between the two numbers.
_OR = re.compile(
    rf"""(?-x:{_UNIT})
    (?: [,.]?\s+\(?or,?\s+                                      # 12 or 13
      | ,\ (?=maybe|perhaps|possibly)                           # 12, maybe 13
      | ,?\ (?:but|though)\ it\ (?:could|might|may)\ also\ )    # 12, but it could also be 13
    (?-x:{_HEDGE}{_PREFIX})""",
    re.IGNORECASE | re.VERBOSE,
)
_SPELLED_OR = re.compile(rf"(?:either )?{IN_WORDS.pattern},? or {IN_WORDS.pattern}", re.IGNORECASE)
_AND = re.compile(rf"{_UNIT} and {_PREFIX}")
_RANGE = re.compile(rf"(?: to |[-–]){_PREFIX}")
_BETWEEN = re.compile(rf"(?<!difference )(?<!distance )\bbetween [{CURRENCY}]?\Z", re.IGNORECASE)
_UNIT_AFTER = re.compile(r"[%°]?(?: (?!depending|in\b|but|because|since|as\b)[^\W\d]+)?")
# This is one number, though it may be too long to read or cut off: 1,000,000,00
_THOUSANDS = re.compile(rf"[{CURRENCY}]?[0-9]{{1,3}}(?:,[0-9]{{3}})++(?:,[0-9]{{0,2}})?")
_LIST_ENTRY = rf"[{CURRENCY}]?-?[0-9][0-9./]*+(?:[,;] ?|,? and )?"  # "12, " or "$13 and "
_LIST = re.compile(rf"[\[{{]?(?:{_LIST_ENTRY}){{2,}}+[\]}}]*")
_SCALE_BY_UNIT = {"%": 100, "percent": 100, "dozen": 12, "thousand": 1000, "million": 10**6}


def offers_alternative(text: str, start: int, end: int, opens_statement: bool = False) -> bool:
    """Tell whether the answer `text[start:end]` is offered beside another, as in "12 or 13".

    `opens_statement` says that the answer comes straight after a marker such as "The answer is".
    Only there is "3 to 5" a range of answers: elsewhere it may be a change or a ratio.
    """
    nearby_numbers = NUMBER.finditer(text, max(0, start - REACH), end + REACH)
    for first, second in pairwise(nearby_numbers):
        answer_is_first = first.start() < end and start < first.end()
        answer_is_second = second.start() < end and start < second.end()
        if not (answer_is_first or answer_is_second):
            continue
        gap = text[first.end() : second.start()]
        if answer_is_first and gap == ", ":
            start, end = second.span()  # follow the list, which may go on: "11, 12 or 13"
        elif or_gap := _OR.fullmatch(gap):
            if not _is_single_answer(first, second, or_gap["unit"]):
                return True
        elif _AND.fullmatch(gap):
            if _BETWEEN.search(text, max(0, first.start() - 10), first.start()):
                return True  # "between 3 and 5"
        elif opens_statement and answer_is_first and _RANGE.fullmatch(gap):
            is_calculation = re.match(r" ?[-+*/=×]", text[second.end() : second.end() + 2])
            if number_value(first) < number_value(second) and not is_calculation:
                return True  # "3-5", but not "3-5 + 9"
    return False


def is_list(statement: str) -> bool:
    """Tell whether a stated answer is only a list of numbers: "12, 13" or "two or three"."""
    if _SPELLED_OR.fullmatch(statement):
        return True
    if _THOUSANDS.fullmatch(statement):
        return False  # the commas of "1,250,000" part no list
    values = {number_value(number) for number in NUMBER.finditer(statement)}
    has_separator = re.search("[,;]| and ", statement)
    is_mixed_number = re.fullmatch("[0-9]+ and [0-9]/[0-9]+", statement)  # 2 and 1/2
    if len(values) < 2 or not has_separator or is_mixed_number:
        return False
    return bool(_LIST.fullmatch(statement.strip()))


def is_special_case(text: str, start: int, end: int) -> bool:
    """Tell whether the number `text[start:end]` is an alternative for a special case only.

    An example is the 366 of "365, or 366 in a leap year".
    """
    follows_or = re.search(rf"(?:, |\()or {_HEDGE}{_PREFIX}\Z", text[max(0, start - 40) : start])
    condition = r"%?(?: \w+)? (?:if|when|with|for|during|including|counting|in (?!total|all))"
    return bool(follows_or and re.match(condition, text[end : end + 40]))


def _is_single_answer(first: re.Match[str], second: re.Match[str], first_unit: str) -> bool:
    """Tell whether two numbers that are joined by "or" amount to only one answer.

    The second may restate the first ("1/2 or 50%"), or hold only in a special case ("365, or 366 in
    a leap year"). Numbers with different units are taken to restate each other, whatever their
    values. `first_unit` is any unit between the first number and the "or".
    """
    text = first.string
    if is_special_case(text, *second.span()):
        return True
    unit_after = _UNIT_AFTER.match(text, second.end())
    assert unit_after  # the pattern also matches the empty string
    second_unit = unit_after[0].strip().removesuffix("s")
    first_unit = first_unit.strip().partition(" ")[0].removesuffix("s")
    first_is_money = text.endswith(tuple(CURRENCY), 0, first.start())
    second_is_money = text.endswith(tuple(CURRENCY), 0, second.start())
    if first_is_money != second_is_money and (first_unit or second_unit):
        return True  # $1.50 or 150 cents
    if first_unit and second_unit and first_unit != second_unit:
        return True  # 120 minutes or 2 hours
    smaller, larger = sorted([number_value(first), number_value(second)])
    if smaller.denominator > 1 and 100 * smaller == larger:
        return True  # a share and its percentage
    if first_unit != second_unit:
        smaller *= _SCALE_BY_UNIT.get(first_unit or second_unit, 1)  # 2 dozen or 24
    return _is_rounding(smaller, larger)


def _is_rounding(first: Fraction, second: Fraction) -> bool:
    """Tell whether two values are equal, or one may be the other rounded."""
    first_is_whole = first.denominator == 1
    second_is_whole = second.denominator == 1
    if first_is_whole and second_is_whole:
        return first == second
    if first_is_whole or second_is_whole:
        return abs(first - second) < 1  # 3.4 may be rounded to 3, or up to 4
    return abs(first - second) <= max(abs(first), abs(second)) / 50  # within 2%
