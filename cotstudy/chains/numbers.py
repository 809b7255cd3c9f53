"""Numbers as people write them, read exactly."""

import re
from decimal import Decimal, localcontext
from fractions import Fraction

from cotstudy import limits
from cotstudy.chains.markup import plain_text
from cotstudy.records import Answer

_WHOLE = rf"[0-9]{{1,3}}(?:,[0-9]{{3}}){{1,30}}(?![0-9])|[0-9]{{1,{limits.DIGITS}}}"
_DECIMALS = rf"\.[0-9]{{1,{limits.DIGITS}}}"
UNSIGNED = rf"(?<![0-9])(?:(?:{_WHOLE})(?:{_DECIMALS})?|(?<![\w.]){_DECIMALS})(?![0-9])"
CURRENCY = "$€£¥₹"
MINUS = "-−–"

# A dash is a sign only where it cannot be a subtraction or a hyphen.
NUMBER = re.compile(
    rf"(?P<sign>(?<![\w)%])(?<![0-9] )[{MINUS}][{CURRENCY}]?)?"
    r"(?:(?P<whole>(?<![0-9.,])[0-9]{1,9}) (?=[0-9]{1,2}/[0-9]))?"
    rf"(?P<top>{UNSIGNED})(?:/(?P<bottom>{UNSIGNED}))?"
)

_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen"
_TEENS = "fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_COUNTING = {word: value for value, word in enumerate(f"{_SMALL} {_TEENS}".split())}
_COUNTING |= {word: 10 * value for value, word in enumerate(_TENS.split(), start=2)}
SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
NUMBER_WORDS = _COUNTING | {"hundred": 100, "dozen": 12}
NUMBER_WORDS |= {"twice": 2, "double": 2, "half": 2, "thrice": 3, "triple": 3}
PARTS = {"half": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "sixth": 6, "tenth": 10}

_COUNT, _SCALE = (rf"(?:{'|'.join(words)})\b" for words in (_COUNTING, SCALES))
_SPELLED = rf"(?:(?<=ty)[ -]{_COUNT}| {_SCALE}(?: (?:and )?{_COUNT})?){{0,12}}"
IN_WORDS = re.compile(
    rf"\b(?:negative )?(?:{_COUNT}|a(?= {_SCALE})){_SPELLED}"
    rf"(?: and a half|[ -](?:half|third|fourth|fifth)s?\b)?",
    re.IGNORECASE,
)


def unsigned_value(written: str) -> Fraction:
    return unrounded(Fraction(written.replace(",", "")))


def unrounded(value: Fraction) -> Fraction:
    """The fraction that a float was printed for: 7/3 for 2.3333333333333335."""
    if value.denominator < 10**10:
        return value
    simple = value.limit_denominator(10**4)
    return simple if abs(simple - value) <= abs(value) / 10**15 else value


def number_value(match: re.Match[str]) -> Fraction:
    """The value of a match of `NUMBER`. Over zero, only the top counts."""
    top, bottom = unsigned_value(match["top"]), unsigned_value(match["bottom"] or "1") or 1
    return (int(match["whole"] or 0) + top / bottom) * (-1 if match["sign"] else 1)


def spelled_value(match: re.Match[str]) -> Fraction:
    """The value of a match of `IN_WORDS`."""
    written = match[0].lower()
    total, group = Fraction(0), Fraction(0)
    for word in re.findall(r"and a half|\w+", written):
        if word == "hundred":
            group = (group or Fraction(1)) * 100
        elif word in SCALES:
            total, group = total + (group or 1) * SCALES[word], Fraction(0)
        else:
            group += Fraction(1, 2) if word == "and a half" else _COUNTING.get(word, 0)
            group /= PARTS.get(word.removesuffix("s"), 1)
    return (total + group) * (-1 if written.startswith("negative") else 1)


def parse_number(written: str) -> Fraction | None:
    """The value of a text that is one number and nothing else, such as `$1,250`."""
    bare = re.sub(rf"[{CURRENCY}]\s?", "", plain_text(written).text)
    bare = bare.strip().removeprefix("+").rstrip("%. ")
    if re.fullmatch(r"-?[0-9]{1,20}(\.[0-9]{1,20})?[eE][-+]?[0-9]{1,2}", bare):
        return unrounded(Fraction(bare))
    match = NUMBER.fullmatch(bare)
    if match is None or re.search(r"/[0.]+$", bare):
        return None
    return number_value(match)


def numbers_in(text: str) -> set[Fraction]:
    """Every quantity that a text mentions, in digits or in words."""
    digits = {unsigned_value(written) for written in re.findall(UNSIGNED, text)}
    words = re.findall("[a-z]+", text.lower())
    return digits | {Fraction(NUMBER_WORDS[word]) for word in words if word in NUMBER_WORDS}


def exact(value: Fraction) -> str:
    """A decimal if one is exact, else a fraction."""
    with localcontext(prec=4 * limits.DIGITS):
        decimal = Decimal(value.numerator) / value.denominator
    return f"{decimal:f}" if Fraction(decimal) == value else str(value)


def readable(value: Answer) -> str:
    """As a writer would put it: to four decimals at most. An answer of another kind is as it is."""
    return value if isinstance(value, str) else exact(round(value, 4))


def json_number(value: Fraction | None) -> int | float | None:
    if value is None:
        return None
    return int(value) if value.denominator == 1 else float(value)
