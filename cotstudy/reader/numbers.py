"""Reads numbers exactly, as people write them in digits or in words, and writes them back."""

import re
from decimal import Decimal, localcontext
from fractions import Fraction
from functools import lru_cache

from cotstudy import limits
from cotstudy.reader.markup import plain_text
from cotstudy.reader.words import WORD_START
from cotstudy.records import Answer

_DIGITS = rf"[0-9]{{1,{limits.DIGITS}}}+"
_FIRST_GROUP = "[1-9][0-9]{0,2}+"  # the 12 of 12,500
# Before these words, "2 500" is a count and a size, and not one number.
_SIZE_AFTER = (
    r"(?<!000)(?:-[^\W\d]"  # "2 500-gram bags"
    r"| ?[a-z]++(?<!s) (?!plus|minus|times)[a-z]{3,}s\b)"  # "2 500 ml cans"
)
_NO_LIST = r"(?<![0-9],)(?!(?<=[(\[])[0-9]++,[0-9]++[)\]])"  # 1,2,3 and (1,2)
# Only `1,500` and `1.500` can be read two ways, and they are read as English has them.
_FORMS = [
    # 1,250.5, and India's 1,25,000
    rf"{_FIRST_GROUP}(?:,[0-9]{{2}}){{0,5}}(?:,[0-9]{{3}}){{1,30}}(?:\.{_DIGITS})?",
    # 1 250,5 and 1'250.5
    rf"{_FIRST_GROUP}(?:[ '’][0-9]{{3}}(?![0-9])){{1,30}}+(?:[.,]{_DIGITS})?+(?!{_SIZE_AFTER})",
    # 1.250,5 and 1.250.000
    rf"{_FIRST_GROUP}(?:\.[0-9]{{3}}){{1,30}}(?:,{_DIGITS}|\.[0-9]{{3}})",
    # 2,5
    rf"{_NO_LIST}{_DIGITS},{_DIGITS}(?![.,][0-9])",
    # 25 and 2.5
    rf"{_DIGITS}(?:\.{_DIGITS})?",
    # .5
    rf"(?<![\w.])\.{_DIGITS}",
]
_EXPONENT = r"[eE][-+]?[0-9]{1,2}\b"  # 2.5e+15
UNSIGNED = rf"(?=[0-9.])(?<![0-9])(?:{'|'.join(_FORMS)})(?:{_EXPONENT})?(?![0-9])"
# This is a whole number whose commas or points only part its thousands: 1,250 or 1.250.000
_GROUPED = re.compile(rf"{_FIRST_GROUP}(?:(?:,[0-9]{{2}})*(?:,[0-9]{{3}})+|(?:\.[0-9]{{3}}){{2,}})")
CURRENCY = "$€£¥₹"
_DEGREES = re.compile(r" ?(?:[°º˚] ?[CF]?|\^?\\(?:circ|degree|textdegree)|degrees?)\Z")
MINUS = "-−–"

NUMBER = re.compile(
    rf"(?=[{MINUS}0-9.])"  # this only makes the search quicker
    # A dash is a sign only where it cannot be a subtraction or a hyphen.
    rf"(?P<sign>{WORD_START}(?<![)%])(?<![0-9] )[{MINUS}][{CURRENCY}]?)?"
    r"(?:(?P<whole>(?<![0-9.,])[0-9]{1,9}) (?=[0-9]{1,2}/[0-9]))?"  # the 2 of "2 1/2"
    rf"(?P<top>{UNSIGNED})"  # the number, or a fraction's numerator
    rf"(?:/(?P<bottom>{UNSIGNED}))?"
)

_BELOW_TWENTY = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_COUNTING = {word: value for value, word in enumerate(_BELOW_TWENTY.split())}
_COUNTING |= {word: 10 * value for value, word in enumerate(_TENS.split(), start=2)}
SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
NUMBER_WORDS = _COUNTING | {"hundred": 100, "dozen": 12}
NUMBER_WORDS |= {"twice": 2, "double": 2, "half": 2, "thrice": 3, "triple": 3}
PARTS = {"half": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "sixth": 6, "tenth": 10}

_COUNT = rf"(?:{'|'.join(_COUNTING)})\b"
_SCALE = rf"(?:{'|'.join(SCALES)})\b"
_FURTHER_WORD = (
    rf"(?<=ty)[ -]{_COUNT}"  # the "-one" of "twenty-one"
    rf"| {_SCALE}(?: (?:and )?{_COUNT})?"  # " hundred and five"
)
IN_WORDS = re.compile(
    r"\b(?:negative )?"
    rf"(?:{_COUNT}|a(?= {_SCALE}))"  # "two", or the "a" of "a hundred"
    rf"(?:{_FURTHER_WORD}){{0,12}}"
    r"(?: and a half|[ -](?:half|third|fourth|fifth)s?\b)?",
    re.IGNORECASE,
)


def digits_and_decimals(written: str) -> tuple[int, int]:
    """Split a match of `UNSIGNED` into its digits, as an integer, and its count of decimals.

    The value is `digits / 10**decimals`: `1.25` gives 125 and 2, and `1.25e3` gives 125 and -1.
    """
    mantissa, _, exponent = written.lower().partition("e")
    separator_index = max(mantissa.rfind("."), mantissa.rfind(","))
    is_whole = separator_index < 0 or _GROUPED.fullmatch(mantissa)
    decimals = 0 if is_whole else len(mantissa) - separator_index - 1
    digits = int(re.sub(r"\D", "", mantissa))
    return digits, decimals - int(exponent or 0)


@lru_cache(maxsize=4096)
def unsigned_value(written: str) -> Fraction:
    """Return the value of a match of `UNSIGNED`, such as `1,250.5`.

    A printed float, such as 2.3333333333333335, gives the fraction that it stands for.
    """
    digits, decimals = digits_and_decimals(written)
    return unrounded(digits / Fraction(10) ** decimals)


def unrounded(value: Fraction) -> Fraction:
    """Return the fraction that a float was printed for, such as 7/3 for 2.3333333333333335.

    Any other value is returned as it is.
    """
    if value.denominator < 10**10:
        return value  # it has too few decimals to be a printed float
    simple_fraction = value.limit_denominator(10**4)
    is_within_float_precision = abs(simple_fraction - value) <= abs(value) / 10**15
    return simple_fraction if is_within_float_precision else value


def number_value(match: re.Match[str]) -> Fraction:
    """Return the value of a match of `NUMBER`. A denominator of zero is ignored: "5/0" gives 5."""
    value = unsigned_value(match["top"])
    if match["bottom"]:
        whole_part = int(match["whole"] or 0)  # the 2 of "2 1/2"
        denominator = unsigned_value(match["bottom"]) or 1
        value = whole_part + value / denominator
    return -value if match["sign"] else value


def spelled_value(match: re.Match[str]) -> Fraction:
    """Return the value of a number in words, such as "two hundred", that `IN_WORDS` matched."""
    written = match[0].lower()
    total = Fraction(0)
    group = Fraction(0)  # the part since the last "thousand" or "million"
    for word in re.findall(r"and a half|\w+", written):
        if word == "hundred":
            group = (group or Fraction(1)) * 100  # "a hundred" has no count before it
        elif word in SCALES:
            total += (group or 1) * SCALES[word]
            group = Fraction(0)
        elif word == "and a half":
            group += Fraction(1, 2)
        elif word in _COUNTING:
            group += _COUNTING[word]
        elif word.removesuffix("s") in PARTS:  # the "thirds" of "two thirds"
            group /= PARTS[word.removesuffix("s")]
    total += group
    return -total if written.startswith("negative") else total


def parse_number(written: str) -> Fraction | None:
    """Return the value of a text that is one number and no more, such as `$1,250` or `140°`.

    A percent sign is dropped, so `50%` gives 50. Any other text gives None.
    """
    bare = re.sub(rf"[{CURRENCY}]\s?", "", plain_text(written).text)
    bare = bare.strip().removeprefix("+").rstrip("%. ")
    bare = _DEGREES.sub("", bare)
    match = NUMBER.fullmatch(bare)
    if match is None or re.search(r"/[0.]+$", bare):  # a denominator of zero
        return None
    return number_value(match)


def numbers_in(text: str) -> set[Fraction]:
    """Return the value of every number that a text has in digits, or as one of `NUMBER_WORDS`.

    Signs are dropped, and each part counts by itself: "-3/4" gives 3 and 4, and "twenty-one" gives
    20 and 1. "Half" gives 2, and "thousand" gives nothing.
    """
    values = {unsigned_value(written) for written in re.findall(UNSIGNED, text)}
    words = re.findall("[a-z]+", text.lower())
    return values | {Fraction(NUMBER_WORDS[word]) for word in words if word in NUMBER_WORDS}


def exact_text(value: Fraction) -> str:
    """Write a value as a decimal if one is exact, and otherwise as a fraction."""
    with localcontext(prec=4 * limits.DIGITS):
        decimal = Decimal(value.numerator) / value.denominator
    return f"{decimal:f}" if Fraction(decimal) == value else str(value)


def readable(value: Answer) -> str:
    """Write a number to at most four decimals. An answer of another kind is left as it is."""
    return value if isinstance(value, str) else exact_text(round(value, 4))


def json_number(value: Fraction | None) -> int | float | None:
    """Convert a value to a number for JSON: an integer if it is whole, or else a float."""
    if value is None:
        return None
    return int(value) if value.denominator == 1 else float(value)
