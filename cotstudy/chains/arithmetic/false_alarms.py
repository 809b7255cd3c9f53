"""Reasons why an equation that does not add up may still be no slip of the writer's."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from cotstudy.chains.arithmetic.expressions import (
    FUNCTIONS,
    Expression,
    Operand,
    evaluate,
    operands,
)
from cotstudy.chains.numbers import CURRENCY, SCALES, readable

_MEASURES = {
    "time": "second|sec|minute|min|hour|hr|day|week|month|year|decade",
    "money": "dollar|cent|penny|pennie|nickel|dime|quarter",
    "length": "inch|inche|foot|feet|ft|yard|mile|mm|cm|m|km|(?:milli|centi|kilo)?met(?:er|re)",
    "weight": "ounce|oz|pound|lb|ton|mg|g|kg|(?:milli|kilo)?gram",
    "volume": "teaspoon|tablespoon|cup|pint|quart|gallon|ml|l|(?:milli)?lit(?:er|re)",
    "count": "|".join(["dozen", "pair", "k", *SCALES]),
}
ANY_MEASURE = f"(?:{'|'.join(_MEASURES.values())})s?"
MEASURE = re.compile(
    rf"(?<![a-z'’])(?:{'|'.join(f'(?P<{k}>{v})' for k, v in _MEASURES.items())})s?\b", re.IGNORECASE
)
CONVERSIONS = {12, 16, 24, 36, 52, 60, 100, 365, 1000, 1440, 2000, 3600, 5280, 10**6, 10**9}
SMALL_CONVERSIONS = {2, 3, 4, 7, 8, 10, 30}
_RATE = re.compile(r"(?:/ ?|\b(?:per|an?|each|every|in|for|on) (?:\w+ )?)[a-z]+")
_NAME = re.compile(
    r"\b(?!So|Then|And|But|Now|Thus|Hence|Therefore|Since|Finally)[A-ZА-ЯÉ][a-zа-я]+ $"
)
_DESCRIBED = re.compile(r"\b(?:(?:cost|price|value|weight) (?:of|for)|age in) $", re.IGNORECASE)
_ROUNDING = r"round|approx|about|roughly|nearest|whole|full|complete|at least|integer"

# Signs, before an equation, within it and after it, that it does not say what we read.
_BEFORE = [
    r"(?:%|percent|[0-9]/[0-9]+\)?|half|thirds?|quarters?|average|mean|root|square) of(?: \w+)?",
    r"than|twice|double|triple|times|plus|minus|[+*×/] ?[a-z' ]+|[=-] [A-Z]\w*",  # it began earlier
    rf"[0-9)](?: ?…| ?\.\.\.)?|[0-9] {ANY_MEASURE}(?: and|,)?",  # "2 hours and 30 + 15"
    r"[0-9] \w+ of|\b(?:off|as many as|as much as)",  # "3 packs of 4 + 2"
    r"\b(?:not|if|whether|mod\w*\b.*|base\b.*|ratio\b.*)",
]
_WITHIN = [
    r"[0-9](?!x ?[0-9$]|(?:st|nd|rd|th)\b)(?!" + ANY_MEASURE + r"\b(?<![0-9].))[a-z]",  # 3ab, 2m
    r"[0-9] (?![amghslx])[a-z]\b|[0-9]x ?\(",  # a letter that may be an unknown
    r" [*/] [0-9]+x[0-9]",  # a size, as in "200 / 2x4"
    r"[0-9a-wyz] \(\W?[0-9]",  # a bracket that may be a factor, not a label
    r"[+*×/] (?:[^\W\d]|['’])+ [^=+*×/]*[0-9]",  # words between an operator and its number
    r"[0-9]/[0-9]+/[0-9]|\b[ap]\.?m\b",  # a date, a fraction as divisor, a time of day
    r"≈|→|->|totall?ing|for a total of",
    r"\b(?:about|approximately|roughly|gives|makes|leaves|yields|results?|comes|get|be|was)\b",
    r", (?:plus|minus|times|divided)|\b(?:and|from|to) \W?[0-9].*\bis\b",
    r"[a-z]+ [a-z]+,? (?:which )?(?:is|equals)\b|^√[0-9]+ =",  # it may be something else that is
    rf"^[^{CURRENCY}*×/]+[a-z] \+ [^{CURRENCY}*×/]+[a-z] = [{CURRENCY}]",  # "2 pens + 1 cap = $9"
    r"^[^%]* (?:[-+]|plus|minus) [0-9.]+ ?(?:%|percent) ?(?:=|is|equals)[^%]*$",  # "50 + 10% = 55"
]
_AFTER = [
    r" ?[-+*×/(^√] ?[a-z(√]?$| [-+*×] | ?[0-9]|\.\.\.|…|! [a-z]|\?",  # it goes on, or only asks
    rf" {ANY_MEASURE}(?: and|,)? [0-9]+ {ANY_MEASURE}",
    rf"(?!{ANY_MEASURE}\b(?<=[a-z]{{2}})|st\b|nd\b|rd\b|th\b)[a-z]{{1,3}}\b",  # a coefficient: 2S
    r" ?(?:[ap]\.?m\b|o'clock|(?![amghslI])[a-z]\b|and (?:a half|[0-9]/))",
    r"[^.\n]*(?:\bmod\b|\bbase\b|contradict|impossible|(?:is|'s) (?:false|not true))",
]
_UNCLEAR_BEFORE = re.compile(rf"(?:{'|'.join(_BEFORE)}) [^\w\n]?$|[-+*×]\s*\n\s*$", re.IGNORECASE)
_UNCLEAR_WITHIN = re.compile("|".join(_WITHIN), re.IGNORECASE)
_UNCLEAR_AFTER = re.compile(f"^(?:{'|'.join(_AFTER)})", re.IGNORECASE)


@dataclass(frozen=True)
class Excerpt:
    """An equation's text, and a little of the text on each side."""

    before: str
    text: str
    after: str


def may_be_false_alarm(
    excerpt: Excerpt, sides: Sequence[Expression], result: Operand, value: Fraction | None
) -> bool:
    if _is_unclear(excerpt) or _names_something(excerpt, result):
        return True
    if value is None:
        return any(function in side for function in FUNCTIONS for side in sides)
    return (
        _is_cut_off(excerpt, result, value)
        or _is_rounded(excerpt, sides, result, value)
        or _changes_unit(excerpt, result, value)
        or _means_other_quantity(excerpt, result, value)
        or any(evaluate(each) == result.written for each in _loose_readings(excerpt, sides[0]))
    )


def _is_unclear(excerpt: Excerpt) -> bool:
    return bool(
        _UNCLEAR_BEFORE.search(excerpt.before)
        or _UNCLEAR_WITHIN.search(excerpt.text)
        or _UNCLEAR_AFTER.search(excerpt.after)
    )


def _is_cut_off(excerpt: Excerpt, result: Operand, value: Fraction) -> bool:
    return excerpt.after in ("", ",") and readable(value).startswith(readable(result.written))


def _is_rounded(
    excerpt: Excerpt, sides: Sequence[Expression], result: Operand, value: Fraction
) -> bool:
    """The result was cut short, or left a remainder, or an operand was rounded before."""
    error = abs(value - result.written)
    cue = rf"{_ROUNDING}|remain|left ?over|extra|\bR ?[0-9]|\bwith [0-9]"
    is_announced = re.search(cue, f"{excerpt.before} {excerpt.text} {excerpt.after}", re.IGNORECASE)
    if error < Fraction(1, 10**result.decimals) and (result.decimals or is_announced):
        return True
    if result.written == round(value) and error < abs(value) / 50:
        return True
    rounded = [each for side in sides for each in operands(side) if _looks_rounded(each)]
    return error <= abs(value) * sum(1 / abs(o.written) / 10**o.decimals for o in rounded)


def _looks_rounded(number: Operand) -> bool:
    """As 0.67, 33.3 and 2.857 do, and 0.12 and 1.25 do not."""
    digits = abs(number.written) * 10**number.decimals
    if digits % 5 == 0 or not number.decimals:
        return False
    is_long = number.decimals > (1 if digits > 100 else 2)
    return is_long or digits % 100 in (33, 66, 67, 17, 83)


def _changes_unit(excerpt: Excerpt, result: Operand, value: Fraction) -> bool:
    text = excerpt.text + re.split(r"[.,;(\n]|(?<=\w) ", excerpt.after)[0]
    text = re.sub(f"[{CURRENCY}]", " dollar ", text.replace("¢", " cent")).lower()
    units = {match[str(match.lastgroup)] for match in MEASURE.finditer(text)}
    factors = {100} if "%" in text or "dollar" in units else set()
    factors |= CONVERSIONS if units - {"dollar"} else set()
    factors |= SMALL_CONVERSIONS if len(units - {"dollar"}) > 1 or "pair" in units else set()
    if value and result.written and {value / result.written, result.written / value} & factors:
        return True
    added = {(m.lastgroup, m[str(m.lastgroup)]) for m in MEASURE.finditer(_RATE.sub("", text))}
    kinds = [kind for kind, _ in added]
    is_sum = re.search(r"[-−–+]|plus|minus", text[1:])
    return bool(is_sum) and (len(set(kinds)) < len(kinds) or "count" in kinds)


def _means_other_quantity(excerpt: Excerpt, result: Operand, value: Fraction) -> bool:
    """As in "2 cows + 3 hens = 14 legs", "1 - 1/4 = 45 pupils" and "7 - 10 = 3 short"."""
    if re.match(r"[0-9]+ ([a-z]+?)s? \+ [0-9]+ (?!\1)[a-z]", excerpt.text):
        return result.written >= 2 * value
    if result.written == -value:
        return bool(re.match(r"\)|.{0,12}\b(?:loss|short|debt|absolute|less|fewer)", excerpt.after))
    is_sum_of_shares = re.match(r"(?:1|[0-9]+/[0-9]+|[0-9]+%) [-+] [0-9]+[/%][^*×]*$", excerpt.text)
    return bool(is_sum_of_shares) and value <= 1 < result.value and result.value.denominator == 1


def _names_something(excerpt: Excerpt, result: Operand) -> bool:
    """A share, a range or a label: "1/3 is 20", "days 1-5 is 5", "Train 2 - 10 = 40"."""
    pair = re.match(r"([0-9]+)([-–/:])([0-9]+)(?![0-9])[^0-9]*[0-9.,]+$", excerpt.text)
    if pair and (int(pair[1]) < int(pair[3]) or "=" not in excerpt.text) and result.value >= 1:
        return True
    if _NAME.search(excerpt.before) and re.match("[0-9] [-+]", excerpt.text):
        return True
    if _DESCRIBED.search(excerpt.before) and re.match(r"[0-9][^=]*[a-z]{2}[^=]*=", excerpt.text):
        return True
    # In "the reciprocal of 5/2 is 2/5" and "10% of 50 is 2 more than 3", "is" equates nothing.
    is_object = re.search(r"(?:\b(?:of|in|to|from)|[0-9],) $", excerpt.before)
    is_compared = re.match(r"(?: \w+)? (?:more|less|fewer|times|of|off)\b", excerpt.after)
    return "=" not in excerpt.text and bool(is_object or is_compared)


def _loose_readings(excerpt: Excerpt, left: Expression) -> Iterator[Expression]:
    if "%" in excerpt.text:  # "55% - 21 = 34%"
        yield tuple(replace(n, percent=False) if isinstance(n, Operand) else n for n in left)
    if "(" not in left and left[-2] in ("*", "/") and ("=" not in excerpt.text or left[-2] == "/"):
        yield "(", *left[:-2], ")", *left[-2:]  # "8 plus 2 divided by 2 is 5"
    if "=" in excerpt.before[-3:] and "+" in left[1:2]:  # "3 * 4 = 12 + 2 * 5 = 10" lists two
        yield left[2:]
