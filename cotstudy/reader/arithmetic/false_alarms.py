"""What a writer may mean by arithmetic that we can read in full, and that does not add up.

Notation is the business of statement.py. These are matters of meaning: the prose around an
equation, rounding, units, and counting in another system.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction

from cotstudy.reader.arithmetic.expressions import (
    FUNCTIONS,
    Expression,
    Operand,
    evaluate,
    operands,
)
from cotstudy.reader.arithmetic.statement import Statement
from cotstudy.reader.arithmetic.units import ANY_UNIT, CONVERSIONS, SMALL_CONVERSIONS, units_in
from cotstudy.reader.numbers import CURRENCY, readable

NEARBY = 40  # characters before an equation, in which words can bear on it
_FLAGS = re.IGNORECASE | re.VERBOSE

# Words that begin the calculation before its first number, or that do not assert it.
_QUALIFIED_BEFORE = re.compile(
    rf"""(?:
        (?: % | percent | [0-9]/[0-9]+\)? | half | thirds? | quarters? | average | mean | root
          | square | cube | reciprocal | inverse | digits? ) [ ]of (?:[ ]\w+)?  # "half of"
      | than | twice | double | triple | times | \bover | \boff | as[ ](?:many|much)[ ]as
      | [+*×/][ ]?[a-z' ]+ | [=-][ ][A-Z]\w*     # "4 + his other", "= Monday"
      | [0-9][ ]{ANY_UNIT} (?:[ ]and|,)?         # "2 hours and"
      | [0-9][ ]\w+[ ]of                         # "3 packs of"
      | \b (?: not | if | whether | ratio\b.* )
    ) [ ] [^\w\n]? \Z""",
    _FLAGS,
)
# Words that go on with the result, or that deny the equation.
_QUALIFIED_AFTER = re.compile(
    rf"""
        [ ]{ANY_UNIT} (?:[ ]and|,)? [ ][0-9]+[ ]{ANY_UNIT}  # "1 hour and 30 minutes"
      | [ ]and[ ] (?: a[ ]half | [0-9]/ )
      | [ ] (?: out[ ]of | over ) [ ][0-9(]
      | [ ] (?:raised[ ])? to[ ]the[ ] (?:power|[0-9])
      | [ ] times [ ] (?:the|that|[a-z]) \b      # "2 times the radius"
      | [ ]? (?: [ap]\.?m\b | o'clock )
      | [^.\n]* (?: contradict | impossible | absurd | (?:is|'s|[,(])[ ]?(?:false|not[ ]true) )
      | ,[ ] (?: no | which[ ]fails ) \b
    """,
    _FLAGS,
)
# Words within an equation that make it a sentence about something else.
_IS_NO_CALCULATION = re.compile(
    rf"""
        \b [ap]\.?m \b                           # "9 am + 5 = 2"
      | ,[ ] (?: plus | minus | times | divided )  # "5, plus 3 times 2" may go step by step
      | \b (?:and|from|to) [ ] \W?[0-9] .* \bis\b  # "the sum of 3 and 4 is"
      | [a-z]+ [ ] [a-z]+ ,? [ ] (?:which[ ])? (?:is|equals) \b  # "3 + 4 more pens is 2"
      | ^ [^{CURRENCY}*×/]+ [a-z] [ ]\+[ ] [^{CURRENCY}*×/]+ [a-z] [ ]=[ ] [{CURRENCY}]
                                                 # "2 pens + 1 cap = $9"
      | ^ [^%]* [ ] (?:[-+]|plus|minus) [ ] [0-9.]+ [ ]? (?:%|percent) [ ]? (?:=|is|equals) [^%]* $
                                                 # "50 + 10% = 55"
    """,
    _FLAGS,
)
_OTHER_SYSTEM = re.compile(r"\b(?:mod|modulo|modulus|base|binary|octal|hexadecimal)\b|≡", re.I)
_BASE = re.compile(r"\bbase[- ](?!10\b|ten\b)(?:[0-9]|two|three|four|five|six|seven|eight|nine)")
_MODULUS = re.compile(r"\b(?:mod|modulo|Mod|Modulo) ?\(?([1-9][0-9]{0,8})\b")
# A puzzle's own operator: "a * b = 2a + b".
_DEFINED_STAR = re.compile(r"\b([a-z]) ?\* ?([a-z]) = (?=[^=\n]{0,30}\1)(?=[^=\n]{0,30}\2)[^=\n]")
_ANNOUNCES_ROUNDING = re.compile(
    r"round|approx|about|roughly|nearest|whole|full|complete|at least|integer|floor|quotient"
    r"|remain|left ?over|extra|\bR ?[0-9]|\bwith [0-9]",
    re.IGNORECASE,
)
_MONEY = re.compile(f"[{CURRENCY}¢]")
_RATE = re.compile(r"(?:/ ?|\b(?:per|an?|each|every|in|for|on) (?:\w+ )?)[a-z]+")  # "per day"
_NAME_BEFORE = re.compile(
    r"\b(?!So|Then|And|But|Now|Thus|Hence|Therefore|Since|Finally)[A-ZА-ЯÉ][a-zа-я]+ $"
)
_PRICE_OF_BEFORE = re.compile(
    r"\b(?:(?:cost|price|value|weight) (?:of|for)|age in) $", re.IGNORECASE
)


def may_mean_something_else(
    statement: Statement, sides: Sequence[Expression], result: Operand, computed: Fraction | None
) -> bool:
    """Tell whether an equation that does not add up may have an innocent explanation.

    `result` is what the writer put, and `computed` is what we get, or None if we get no value.
    """
    if _is_qualified(statement) or _left_side_is_no_calculation(statement, result):
        return True
    if computed is None:
        # A division by zero is a real error. But a side with one of the `FUNCTIONS`, such as a
        # power or a factorial, may only be too large for us to compute.
        return any(function in side for function in FUNCTIONS for side in sides)
    loose_values = map(evaluate, _loose_readings(statement, sides[0]))
    return (
        _is_result_cut_off(statement, result, computed)
        or _is_rounded(statement, sides, result, computed)
        or _changes_unit(statement, result, computed)
        or _means_other_quantity(statement, result, computed)
        or _counts_in_other_system(statement, result, computed)
        or result.written in loose_values
    )


def _is_qualified(statement: Statement) -> bool:
    """Tell whether words near or within an equation change what it claims.

    Examples are "half of" before it, and "and 30 minutes" after a result of "1 hour".
    """
    return bool(
        _QUALIFIED_BEFORE.search(statement.before[-NEARBY:])
        or _IS_NO_CALCULATION.search(statement.text)
        or _QUALIFIED_AFTER.match(statement.after)
    )


def _is_result_cut_off(statement: Statement, result: Operand, computed: Fraction) -> bool:
    """Tell whether the text ends within the right result, as "17 + 9 = 2" may.

    A comma may follow, as where "1,250" is cut off at "1,".
    """
    return statement.after in ("", ",") and readable(computed).startswith(readable(result.written))


def _is_rounded(
    statement: Statement, sides: Sequence[Expression], result: Operand, computed: Fraction
) -> bool:
    """Tell whether rounding explains why the written result differs from the `computed` one.

    The writer may have rounded the result, dropped a division's remainder, or rounded an operand.
    """
    error = abs(computed - result.written)
    surroundings = f"{statement.before[-NEARBY:]} {statement.text} {statement.after}"
    is_within_last_place = error < Fraction(1, 10**result.decimals)
    if is_within_last_place and (result.decimals or _ANNOUNCES_ROUNDING.search(surroundings)):
        return True
    is_within_two_percent = error < abs(computed) / 50
    if result.written == round(computed) and is_within_two_percent:
        return True
    # Each rounded operand may be off by one in its last place, and their relative errors add up.
    rounded_operands = [
        number for side in sides for number in operands(side) if _looks_rounded(number)
    ]
    relative_error = sum(
        1 / abs(number.written) / 10**number.decimals for number in rounded_operands
    )
    return error <= abs(computed) * relative_error


def _looks_rounded(number: Operand) -> bool:
    """Tell whether a decimal looks rounded, as 0.67, 33.3 and 2.857 do, but not 0.12 or 1.25."""
    digits = abs(number.written) * 10**number.decimals  # 333 for 33.3
    # Halves, quarters and eighths end in 5, and are exact.
    if digits % 5 == 0 or not number.decimals:
        return False
    has_many_decimals = number.decimals > 2  # 2.857
    has_many_digits = number.decimals == 2 and digits > 100  # 1.43, but not 0.12
    ends_like_third_or_sixth = digits % 100 in (33, 66, 67, 17, 83)
    return has_many_decimals or has_many_digits or ends_like_third_or_sixth


def _changes_unit(statement: Statement, result: Operand, computed: Fraction) -> bool:
    """Tell whether a change of unit explains why the written result is not the `computed` one.

    It does in "6 x 35 cents = $2.10" and in "1 hour - 20 min = 40".
    """
    result_unit = re.split(r"[.,;(\n]|(?<=\w) ", statement.after)[0]
    text = (statement.text + result_unit).replace("¢", " cent")
    text = re.sub(f"[{CURRENCY}]", " dollar ", text).lower()
    if computed and result.written:
        ratios = {computed / result.written, result.written / computed}
        if ratios & _conversion_factors(text):
            return True
    # A sum of different units of one dimension, such as hours and minutes, needs a conversion.
    is_sum = re.search(r"[-−–+]|plus|minus", text[1:])  # a leading minus is only a sign
    dimensions = list(units_in(_RATE.sub("", text)).values())
    repeats_dimension = len(set(dimensions)) < len(dimensions)
    mixes_units = repeats_dimension or "count" in dimensions  # a dozen mixes with bare numbers
    return bool(is_sum) and mixes_units


def _conversion_factors(text: str) -> set[int]:
    """Return the factors by which a change of unit may scale the result of an equation's text.

    Percentages and dollars (to cents) give 100. Any other unit allows the usual factors, such as
    60. Small factors would excuse too many real errors, so they need the word "pair", or two units
    other than dollars.
    """
    units = set(units_in(text))
    factors = {100} if "%" in text or "dollar" in units else set()
    units.discard("dollar")
    if units:
        factors |= CONVERSIONS
    if len(units) > 1 or "pair" in units:
        factors |= SMALL_CONVERSIONS
    return factors


def _means_other_quantity(statement: Statement, result: Operand, computed: Fraction) -> bool:
    """Tell whether an equation looks false only because its two sides count different things.

    `computed` is what the left side comes to. A `result` of 20% has 20 as `written`, and 0.2 as
    `value`.
    """
    # Two different things are added, and their parts are counted: "2 cows + 3 hens = 14 legs".
    if re.match(r"[0-9]+ ([a-z]+?)s? \+ [0-9]+ (?!\1)[a-z]", statement.text):
        return result.written >= 2 * computed  # each thing has at least two parts
    # Money on the left, and things on the right: "3(10¢) = 3 coins".
    left_side, _, result_side = statement.text.rpartition("=")
    plural_noun = re.match(r" [a-z]+s\b", statement.after)
    left_is_money = _MONEY.search(left_side) and not re.search("[/÷]", left_side)
    if (
        left_is_money
        and plural_noun
        and not units_in(plural_noun[0])
        and not _MONEY.search(result_side)
    ):
        return True
    # A word or a bracket stands for the negative sign: "7 - 10 = 3 short".
    if result.written == -computed:
        shortfall = r"\)|.{0,12}\b(?:loss|short|debt|absolute|less|fewer)"
        return bool(re.match(shortfall, statement.after))
    # Shares on the left, and the count that they come to on the right: "1 - 1/4 = 45 pupils".
    adds_shares = re.match(r"(?:1|[0-9]+/[0-9]+|[0-9]+%) [-+] [0-9]+[/%][^*×]*$", statement.text)
    return bool(adds_shares) and computed <= 1 < result.value and result.value.denominator == 1


def _counts_in_other_system(statement: Statement, result: Operand, computed: Fraction) -> bool:
    """Tell whether an equation may hold in another base, modulo a number, or by a puzzle's rule."""
    line_before = statement.before.rpartition("\n")[2][-2 * NEARBY :]
    rest_of_sentence = re.split(r"[.\n]", statement.after)[0]
    if _OTHER_SYSTEM.search(f"{line_before} {rest_of_sentence}") or _BASE.search(statement.before):
        return True
    # A puzzle may define "*" as an operation of its own.
    if "*" in statement.text and _DEFINED_STAR.search(statement.before):
        return True
    if computed > 1000 and computed % 1000 == result.written > 0:
        return True  # competitions ask for the last three digits, and say so only in the question
    # The equation holds modulo a number named nearby, if that divides the two sides' difference.
    difference = (computed - result.written).numerator
    moduli = _MODULUS.findall(f"{statement.before} {statement.after}")
    return any(difference % int(modulus) == 0 for modulus in moduli)


def _left_side_is_no_calculation(statement: Statement, result: Operand) -> bool:
    """Tell whether an equation's left side is a share, a range or a name, and no calculation."""
    text = statement.text
    before = statement.before[-NEARBY:]
    # The two numbers are a share or a range in "1/3 is 20" and "days 1-5 is 5".
    pair = re.match(r"(?P<low>[0-9]+)[-–/:](?P<high>[0-9]+)(?![0-9])[^0-9]*[0-9.,]+$", text)
    if pair and result.value >= 1:  # so the result may be a count
        is_ascending = int(pair["low"]) < int(pair["high"])
        if is_ascending or "=" not in text:
            return True
    # The first number is part of a name in "Train 2 - 10 = 40".
    if _NAME_BEFORE.search(before) and re.match("[0-9] [-+]", text):
        return True
    # The numbers describe goods in "the price of 2 x 4 boards = $80".
    if _PRICE_OF_BEFORE.search(before) and re.match(r"[0-9][^=]*[a-z]{2}[^=]*=", text):
        return True
    # In "the reciprocal of 5/2 is 2/5" and "10% of 50 is 2 more than 3", "is" equates nothing.
    follows_preposition_or_list = re.search(r"(?:\b(?:of|in|to|from)|[0-9],) $", before)
    is_compared = re.match(r"(?: \w+)? (?:more|less|fewer|times|of|off)\b", statement.after)
    return "=" not in text and bool(follows_preposition_or_list or is_compared)


def _loose_readings(statement: Statement, left: Expression) -> Iterator[Expression]:
    """Yield what the left side means if it was written carelessly."""
    if "%" in statement.text:  # a percent sign may be missing, so drop all: "55% - 21 = 34%"
        yield tuple(
            replace(element, percent=False) if isinstance(element, Operand) else element
            for element in left
        )
    last_operator = left[-2]  # it stands before the last operand
    is_spoken_product = last_operator == "*" and "=" not in statement.text
    if "(" not in left and (last_operator == "/" or is_spoken_product):
        # The last operation may apply to all before it: "8 plus 2 divided by 2 is 5".
        yield "(", *left[:-2], ")", *left[-2:]
    # In "3 * 4 = 12 + 2 * 5 = 10", the "12 +" only joins two separate equations.
    follows_equals = "=" in statement.before[-3:]
    starts_with_addition = left[1:2] == ("+",)
    if follows_equals and starts_with_addition:
        yield left[2:]
