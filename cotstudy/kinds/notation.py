"""Handles what is written around a value of the kind `math`: its spacing, its unit and its base.

Math-Verify drops all that looks like a unit or a base, so to it 5 cm is 5 km, and 2t is 2.
They are taken off here instead, and compared apart from the value.
"""

import re
from dataclasses import dataclass

from cotstudy.kinds.units import DEGREE, RADIAN, SCALES, TEMPERATURES, unit_name

_TEXT_COMMAND = r"\\(?:text(?:rm|bf|it|normal)?|math(?:rm|bf|it)|mbox)"
_TEXT = re.compile(rf"{_TEXT_COMMAND} ?\{{(?P<words>[^{{}}]*)\}}")
_ORDINAL = "(?:st|nd|rd|th)"
# Any of LaTeX's spaces, such as \, or \quad. A line break, \\, is matched only to skip it.
_SPACE = re.compile(r"\\\\|(?P<space>\\[,;:! ]|\\q?quad(?![A-Za-z])|~|\s|\{\}(?![_^]))")
_GROUPED_DIGITS = re.compile(
    r"""
    (?<![0-9.]) [0-9]{1,3}
    (?: (?: \\, | ,\\!\ ? | \{,\} | [ \u2009\u202f] ) [0-9]{3} )+   # 1\,000, 1,\!000 or 1{,}000
    (?![0-9/])
    """,
    re.VERBOSE,
)
_TOKEN = re.compile(r"\\[A-Za-z]+|\\.|[0-9]+|\S")  # a command, a number or a character
_BRACED_TOKEN = re.compile(r"(?<!\S)\{ (\\[A-Za-z]+|\S) \}")  # "{ x }", whose braces are needless
_SYNONYMS = {
    r"\left": "", r"\right": "", r"\displaystyle": "", r"\dfrac": r"\frac", r"\tfrac": r"\frac",
    r"\leq": r"\le", r"\geq": r"\ge", r"\neq": r"\ne", r"\lt": "<", r"\gt": ">",
    "≤": r"\le", "≥": r"\ge", "≠": r"\ne", "≡": r"\equiv", "−": "-", "π": r"\pi",
}  # fmt: skip
_MODULUS = re.compile(
    r"""
    \(\ ? (?: \\b?mod | \\text\{\ ?mod\ ?\} | mod ) \ ? (?P<bracketed>\w+) \ ?\)    # (mod 3)
    | (?: \\[bp]?mod | \\text\{\ ?mod\ ?\} | \bmod ) \ ? (?P<bare>\w+)              # \mod 3
    | \\b?mod\ ? \{ (?P<braced>\w+) \}                                              # \bmod{3}
    """,
    re.VERBOSE,
)
# Each rewrite gives one spelling to what has several.
_RESPELLINGS = [
    # The sign for degrees: ^\circ, ^{\circ} or \degree.
    (r" ?(?:\^ ?\\circ|\^ ?\{ ?\\circ ?\}|\\(?:text)?degree(?![a-z])|[°º])", "°"),
    # In \sin 30°, the sign belongs to the argument, and is no unit of the answer.
    (
        r"((?:sin|cos|tan|cot|sec|csc)(?:\^2)?(?:\\left|[ ({])*)([0-9.]+)°",
        r"\1{\\frac{\2\\pi}{180}}",
    ),
    # A whole answer as text: \text{5 cm}.
    (rf"^{_TEXT_COMMAND}\{{([0-9][^{{}}]*)\}}$", r"\1"),
    # An upright constant: \mathrm{i}.
    (rf"{_TEXT_COMMAND}\{{([ei])\}}", r" \1"),
    # An ordinal's ending: 5th or 5^{\text{th}}.
    (rf"(?<=[0-9])\^?(\{{)?(?:{_TEXT_COMMAND}\{{ ?{_ORDINAL}\}}|{_ORDINAL})(?(1)\}})$", ""),
    (rf" ?(?:{_TEXT_COMMAND}\{{ ?percent\}}|percent\b)", r"\\%"),
    # Words between two values, which Math-Verify would drop with the first: \text{ or maybe }.
    (rf",? ?{_TEXT_COMMAND}\{{ ?(?:or|and)\b[a-z, ]*\}}(?=.)", ", "),
]
_SUBSCRIPT_DIGITS = str.maketrans("₀₁₂₃₄₅₆₇₈₉", "0123456789")
_BASE_NAMES = {
    "two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "seven": 7, "eight": 8, "nine": 9,
    "ten": 10, "eleven": 11, "twelve": 12, "sixteen": 16,
}  # fmt: skip
_BASE = rf"[0-9]{{1,2}}|{'|'.join(_BASE_NAMES)}"
_NUMERAL_IN_BASE = re.compile(
    rf"""
    (?<![\w.\\^])
    (?P<bracket>\()? (?P<digits>[0-9][0-9A-F.]*|[A-F][0-9A-F]+) (?(bracket)\))   # 123 or (1A)
    \ ?
    (?: _\ ?\{{\ ?\(? (?P<braced>{_BASE}) \)?\ ?\}}                              # _{{five}}
      | _\ ?(?P<bare>{_BASE})                                                    # _5
      | (?P<small>[₀-₉]{{1,2}})                                                  # ₅
      | \(?(?:in\ )?base[ -](?P<worded>{_BASE})\)?                               # (base 5)
    )
    """,
    re.VERBOSE,
)
# The end of the answer, or of one value in a list: a comma, a closing bracket, "or" or "and".
_ITEM_END = r"(?=\ ?(?:[,;)\]]|\\right|(?:\\text\{\ ?)?(?:or|and)\b|$))"
# A unit follows a value, and ends the answer or an item of a list.
_UNIT = re.compile(
    rf"""
    (?: (?<=[0-9)}}°]) | (?<=\\pi)\b )
    (?P<unit>
        (?: \ ?[/·]?\ ?
            (?: {_TEXT_COMMAND}\ ?\{{ (?: [A-Za-z ./°$()-] | \^-?[23] )++ \}}  # \text{{ sq ft}}
              | (?:\\cdot\ ?)? (?<![\\A-Za-z]) (?!(?:or|and)\b) [A-Za-z]++\.?   # cm
            )
            (?: \^\ ?-?[1-3] | \^\{{-?[1-3]\}} | [²³] )?                    # ^2
        ){{1,5}}?
    )
    {_ITEM_END}
    """,
    re.VERBOSE,
)
_CURRENCY = re.compile(r"\\?([$€£]) ?(?=-?[0-9.\\])")
# With these, the words after a value change it, as in "12 or more" and "2 pi".
_NOT_A_UNIT = re.compile(
    r"\b(?:or|and|not|at|plus|minus|factorial|pi|e|i|inf|infinity)\b|^(?:squared|cubed|times \w)"
)
_FUNCTION = re.compile(r"(?:arc)?(?:sin|cos|tan|cot|sec|csc|log|ln|exp|sqrt)h?[a-z]?")
_USUAL_VARIABLES = set("abcdxyzABCD")
# Letters that may be a unit or variables: the "m" of "2m", or the "mg" of "2 mg".
_SHORT_SUFFIX = re.compile(r" ?(?!mm)(?P<letters>[A-Za-z]{1,2})(?:\^\S+|[²³])?")
_PLAIN_NUMBER = re.compile(r"(?:\w ?= ?)?-?[0-9.,/]+")  # "2.5" or "x = 2.5"
# Braces that hold a name, which is no value: x_{n} or \text{area}.
_ENDS_ON_SUBSCRIPT_OR_TEXT = re.compile(
    r"(?:_|\\(?:text\w*|math\w+|begin|end|operatorname))\{[^{}]*\}$"
)


@dataclass(frozen=True)
class Quantity:
    """A value in LaTeX, and the units or bases that it was written with."""

    value: str
    units: tuple[str, ...] = ()  # by their usual names, such as "cm^2" or "base 5"
    needs_same_unit: bool = False  # the "m" of "5m" is a unit only if the other value has it too
    has_letter_digits: bool = False  # as 1AB in base 16, which is no product of variables

    def is_comparable_to(self, other: "Quantity") -> bool:
        """Tell whether the units of two quantities are compatible, so that their values can decide.

        A missing unit fits any unit, since "5" is a fair answer to "how many cm?". The exception is
        `needs_same_unit`, which is set where a unit may really be a variable, as in "5m".
        """
        if self.needs_same_unit or other.needs_same_unit:
            return self.units == other.units
        all_units = {*self.units, *other.units}
        if any(all_units == {DEGREE, scale} for scale in TEMPERATURES):  # 20° may be 20°C
            return True
        return not self.units or not other.units or self.units == other.units


def look_alike(first: str, second: str) -> bool:
    """Tell whether two formulas are the same but for spacing and notation, as "x^{2}" and "x^2"."""
    return _canonical_tokens(first) == _canonical_tokens(second)


def interpretations(written: str) -> list[Quantity]:
    """Return the quantities that an answer may mean.

    There are two where the letters after a number may be variables or a unit, as in "2m".
    """
    latex = _with_normal_spacing(written)
    for pattern, spelling in _RESPELLINGS:
        latex = re.sub(pattern, spelling, latex)
    if numerals := _numerals_in_base(latex):
        return [numerals]
    quantities = [_split_off_units(latex), _split_off_units(latex, short_suffix_is_unit=True)]
    return list(dict.fromkeys(quantities))


def in_radians(angle: Quantity) -> Quantity:
    """Convert an angle from degrees to radians. Any other quantity is returned as it is."""
    if angle.units != (DEGREE,):
        return angle
    sizes = (entry.split("=")[-1] for entry in angle.value.split(","))  # the 30 of "x = 30"
    radians = ", ".join(rf"\frac{{({size})\pi}}{{180}}" for size in sizes)
    return Quantity(radians, (RADIAN,))


def _with_normal_spacing(latex: str) -> str:
    """Remove the separators of thousands, and reduce all of LaTeX's spacing to single spaces."""
    latex = _GROUPED_DIGITS.sub(lambda number: re.sub(r"\D", "", number[0]), latex)
    # `_SPACE` also matches LaTeX's line break, a double backslash, which must stay as it is.
    latex = _SPACE.sub(lambda match: " " if match["space"] else match[0], latex)
    return " ".join(latex.split())


def _canonical_tokens(latex: str) -> str:
    """Rewrite a LaTeX formula in one standard form, so that formulas can be compared as strings.

    Synonyms such as "≤" get one spelling, needless braces go, and one space separates the tokens.
    For example, both "x^{2}" and "x ^2" become "x ^ 2".
    """
    latex = _with_normal_spacing(latex)
    # "(mod 3)" and its variants become \pmod{3}. Whichever group matched last holds the 3.
    latex = _MODULUS.sub(lambda match: rf"\pmod{{{match[match.lastgroup or 0]}}}", latex)
    latex = _TEXT.sub(r" \g<words> ", latex)
    tokens = (_SYNONYMS.get(token, token) for token in _TOKEN.findall(latex))
    return _BRACED_TOKEN.sub(r"\1", " ".join(filter(None, tokens)))


def _numerals_in_base(latex: str) -> Quantity | None:
    """Read a number in another base: "123_5" gives the value "123" with the unit "base 5".

    Return None if the formula has no such number.
    """
    latex = " ".join(_TEXT.sub(r"\g<words>", latex).split())
    numerals = list(_NUMERAL_IN_BASE.finditer(latex))
    if not numerals:
        return None
    return Quantity(
        value=_NUMERAL_IN_BASE.sub(r"\g<digits>", latex),
        units=tuple(dict.fromkeys(map(_base_of, numerals))),
        has_letter_digits=any(re.search("[A-F]", numeral["digits"]) for numeral in numerals),
    )


def _base_of(numeral: re.Match[str]) -> str:
    """Return the base of a matched numeral as a unit's name: "base 5" for _5, ₅ or _{five}."""
    base = numeral["braced"] or numeral["bare"] or numeral["small"] or numeral["worded"]
    return f"base {_BASE_NAMES.get(base, base.translate(_SUBSCRIPT_DIGITS))}"


def _split_off_units(latex: str, short_suffix_is_unit: bool = False) -> Quantity:
    """Separate a formula's units from its value: "5 million km" is 5 * 10^6 with the unit km.

    The "m" of "2m" may be a unit or a variable, and counts as a unit only with
    `short_suffix_is_unit`. The result then has `needs_same_unit`, so that "2m" does not equal "2".
    """
    units = [unit_name(sign) or sign for sign in _CURRENCY.findall(latex)]
    latex = _CURRENCY.sub("", latex)
    value = ""  # the formula, copied piece by piece without its units
    copied_until = 0
    needs_same_unit = False
    for match in _UNIT.finditer(latex):
        suffix = _read_suffix(match["unit"], latex[: match.start()], short_suffix_is_unit)
        if suffix is None:
            continue  # These letters are part of the formula.
        value += latex[copied_until : match.start()] + suffix.factor  # 10^6 for "million"
        copied_until = match.end()
        if suffix.unit:
            units.append(suffix.unit)
        if suffix.may_be_variable:
            needs_same_unit = True
    value += latex[copied_until:]
    if "°" in value and not units:  # A bare 20° is an angle. 20°C has its unit already.
        units.append(DEGREE)
    return Quantity(
        value=value.replace("°", "").strip(),
        units=tuple(dict.fromkeys(units)),
        needs_same_unit=needs_same_unit,
    )


@dataclass(frozen=True)
class _Suffix:
    """What the words after a value mean."""

    factor: str  # the LaTeX that a word such as "million" stands for, or ""
    unit: str | None  # None for a noun such as "ways"
    may_be_variable: bool = False


def _read_suffix(suffix: str, before: str, short_suffix_is_unit: bool) -> _Suffix | None:
    """Read a value's suffix as a scale and a unit, as in the " million km" after "5".

    `before` is the formula up to the suffix. Return None if the suffix belongs to that formula, as
    the x of "5x" does. A suffix of one or two letters, such as the m of "5m", is read as a unit
    only with `short_suffix_is_unit`.
    """
    factor, words = _split_scale(_as_words(suffix))  # `factor` is 10^6 in LaTeX for "million".
    unit = unit_name(words)
    if _NOT_A_UNIT.search(words) or _ENDS_ON_SUBSCRIPT_OR_TEXT.search(before):
        return None
    short_suffix = _SHORT_SUFFIX.fullmatch(suffix)
    if short_suffix and not before.endswith("°"):  # The C of "20°C" is surely a unit.
        if not (short_suffix_is_unit and unit):
            return None
        # "5m" may still mean 5 times m, whereas "5 m" and "5cm" are taken to have a unit.
        is_spaced_from_number = suffix.startswith(" ") and _PLAIN_NUMBER.fullmatch(before)
        is_one_letter = len(short_suffix["letters"]) == 1
        return _Suffix(factor, unit, may_be_variable=is_one_letter and not is_spaced_from_number)
    if factor or unit or _names_counted_things(suffix):
        return _Suffix(factor, unit)
    return None


def _as_words(suffix: str) -> str:
    """Return what follows a value without its LaTeX and punctuation, as in "m/s^2"."""
    suffix = re.sub(rf"{_TEXT_COMMAND}|\\cdot", " ", suffix)
    suffix = re.sub(r"[{}°.$()]", "", suffix).replace("²", "^2").replace("³", "^3")
    return " ".join(suffix.split())


def _split_scale(words: str) -> tuple[str, str]:
    """Split "million km" into a factor in LaTeX (10^6) and the remaining words ("km").

    The factor is "" if the first word is not a scale such as "million".
    """
    first, _, rest = words.partition(" ")
    if first in SCALES:
        return rf" \cdot 10^{{{SCALES[first]}}}", rest
    return "", words


def _names_counted_things(suffix: str) -> bool:
    """Tell whether a value's suffix names what it counts, as in "12 ways".

    It does if it is in \\text{}, or if it follows a space and has a word of three or more letters
    with a vowel. "abc" is a product of variables, and "sin" is a function.
    """
    if re.search(_TEXT_COMMAND, suffix):
        return True
    words = re.findall("[A-Za-z]{3,}", suffix)
    if not suffix.startswith(" ") or any(map(_FUNCTION.fullmatch, words)):
        return False
    # A real word also has a letter that is no usual variable, which rules out "abc" and "axy".
    return any(re.search("[aeiou]", word) and set(word) - _USUAL_VARIABLES for word in words)
