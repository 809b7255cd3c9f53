"""Decides whether we understand the whole statement around an equation.

The grammar finds equations generously, which is safe for a true one. To call one false, we must
know how it opens, every token in it, and how it closes. This module lists what we know, so a
notation that nobody foresaw leaves an equation unread. A *unit* is any word that says what a number
counts, such as "kg" or "hens".
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from cotstudy.reader.arithmetic.tokens import Code, Token
from cotstudy.reader.arithmetic.units import ANY_UNIT
from cotstudy.reader.numbers import CURRENCY
from cotstudy.reader.words import UNSPACED

BEFORE_LENGTH = 400  # characters, enough to reach "Working modulo 7:" a few lines up
AFTER_LENGTH = 80
_OPENING_LENGTH = 60

_WORD = r"[^\W\d_]+(?:['’][^\W\d_]*)?"
_UNIT_WORD = re.compile(rf"(?<!°){_WORD}")  # the C of "°C" is no unknown
# An equation that we understand stands directly after one of these.
_OPENING = re.compile(
    rf"""(?:
        (?:\A|\n) [ ]* (?: (?:•|\||\(?[0-9a-z]{{1,2}}\)) [ ]+ )?  # a line, a bullet, or "b)"
      | (?<=[,;:?]) [ ]+                         # a clause: "So far, "
      | (?<=\.) (?<!\.\.) (?<!\.[ ]\.) [ ]+      # a sentence, where dots would leave terms out
      | (?<=[^\W\d_]{{2}}!) [ ]+                  # an exclamation, and no factorial
      | (?<=[^\W\d_]:)                           # a heading: "Total:"
      | (?<=[。，、；：{UNSPACED}]) [ ]*           # the same in a script without spaces
      | (?<![<>!:=]) [=⇒∴] [ ]*                  # what it is equal to, or follows from: "x = "
      | [ ] [|→—] [ ]                            # a table's cell, or an aside
      | (?<![\\\w]) (?P<word>{_WORD}) [ ]+       # prose: "she has "
    ) ["“(]? (?: US | Rs\.[ ]? | [{CURRENCY}][ ]? )? \Z""",
    re.VERBOSE,
)
# One of these follows its result.
_CLOSING = re.compile(
    rf"""(?: [ ]?[{CURRENCY}¢] | °[CF]? | (?:[ ]?/[ ]?|-)[^\W\d_]{{2,}} )?  # "°C", "/hour"
    (?:
        [ ]* (?:\n|\Z)                           # the end of a line
      | [ ]? [.,;:] (?! [ ]?(?:\.|…) ) (?: [\s"”)] | [A-Z] | \Z )  # of a sentence or a clause
      | [。，、；] | [ ]?[{UNSPACED}]              # the same in a script without spaces
      | [)"”] (?: [\s.,;:] | \Z )                # of a remark
      | [ ]? [=≈≠<>≤≥⇒→✓] (?![<>])               # a further claim
      | [ ] [|—] (?!\S)                          # a table's next cell, or an aside
      | [ ] an? [ ] (?!and|or|so|is) [a-z]{{2}}   # a rate: " a day"
      | [ ]+ \(? (?!an\b) (?P<word>(?>{_WORD})) (?![(_])  # prose: " hens", " (too high)"
      | (?:{ANY_UNIT}|st|nd|rd|th) \b (?<=[a-z]{{2}})  # "kg"
    )""",
    re.VERBOSE,
)
# A calculation that goes on across a line break: "1 + 2 +" above it, or "+ 5" below it.
_ENDS_ON_OPERATOR = re.compile(r"[-+*×·/(]\s*\n\s*\Z")
_SUM_ABOVE = re.compile(r"[0-9)] ?[-+] ?[^\s=]*[0-9)] *\n\s*(?:•|(?=-))")
_OPERATOR_BELOW = re.compile(r" *\n\s*[+×·/]")

# These look like unknowns, but are units or ordinary words such as "as", "he", "to" and "of".
_SHORT_WORDS = re.compile(
    rf"{ANY_UNIT}|mph|kph|[kmg]b|sq|by|my|a[mnst]|[bhmw]e|[dgnst]o|i[fnst]|o[fnr]|u[ps]"
    r"|d[aeiu]|e[lnst]|l[aeo]|un|y[ae]|zu"  # of Spanish, French, German and Swahili
)
# These letters may be a product of unknowns, or the name of a segment.
_UNKNOWNS = re.compile(
    r"[a-zA-Zα-ωΑ-Ω]{1,2}"  # "s", "ab"
    r"|[A-Z]+"  # "ABC"
    r"|[b-df-hj-np-tv-xz]+"  # no vowel: "pqr"
    r"|a?bcd?|ab[a-dx-z]|[a-dw]?xyz?"  # neighbours in the alphabet: "abc", "xyz"
)
_MATHEMATICAL_WORDS = re.compile(
    r"(?:arc)?(?:sin|cos|tan|cot|csc)h?|log|exp|sqrt|cbrt|root|gcd|lcm|det|abs|ceil|pi|phi"
    r"|theta|mod|modulo|choose|factorial|plus|minus|divided|multiplied|xor|negative"
)
# A unit does not end on one of these, which expect a number after them.
_CONNECTIVES = re.compile(r"to|from|than|by|at|of|over|with|through|until|versus|vs|not")
_PLAIN_LINK = re.compile(
    r"(?:, )?(?:(?:which|that|this) )?(?:is equal to|is|equals?)(?: indeed| just)?"
)
# Notation that we can parse, but that writers use in two ways.
_AMBIGUOUS = re.compile(
    r"""
        / [ ]? [0-9.]+ [(\[√]               # "6/2√3" may divide by the whole product
      | [0-9] / [0-9]+ / [0-9]              # a date, or a fraction as the divisor
      | [0-9] [eE] [-+]? [0-9]              # "1.2e9" may be exact or rounded
      | \[ [^\]()]* [/.] [^\]()]* \]        # "[7/2]" may round down
      | [0-9] x [ ]? \(                     # "2x(3 + 1)" may have an unknown
      | [ ] [*/] [ ] [0-9]+ x [0-9]         # "200 / 2x4" has a size
    """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class Statement:
    """An equation within its text. Its tokens are in reading order, even if the result is first."""

    source: str
    start: int
    end: int
    tokens: Sequence[Token]
    ends_on_running_total: bool  # if so, the text after it belongs to the next equation

    @property
    def text(self) -> str:
        return self.source[self.start : self.end]

    @property
    def before(self) -> str:
        """The text just before the equation."""
        return self.source[max(0, self.start - BEFORE_LENGTH) : self.start]

    @property
    def after(self) -> str:
        """The text just after the equation, or "." if its result is a running total.

        In "14 + 6 = 20 - 3 = 17", the 20 is a running total, and "- 3" is part of the next step.
        """
        if self.ends_on_running_total:
            return "."
        return self.source[self.end : self.end + AFTER_LENGTH]

    def text_of(self, token: Token) -> str:
        return self.source[token.start : token.end]


def is_understood(statement: Statement) -> bool:
    """Tell whether we parsed all of an equation's text, so that it is safe to call it false.

    It must be plain arithmetic with only prose around it. Each of its parts must be of a form that
    we know: what precedes it, the "=" or words that link its sides, and the units of its numbers.
    """
    closing = _CLOSING.match(statement.after)
    if closing is None or _spans_lines(statement) or _AMBIGUOUS.search(statement.text):
        return False
    return (
        _has_known_opening(statement)
        and _has_known_links(statement)
        and _has_known_units(statement, result_unit=closing["word"])
    )


def _is_ordinary_word(word: str) -> bool:
    """Tell whether a word is like "hens", and no unknown ("ab") or mathematical term ("sqrt")."""
    has_subscript = not re.sub("['’]", "", word).isalpha()  # as "x₂" has
    if has_subscript or _MATHEMATICAL_WORDS.fullmatch(word.lower()):
        return False
    if len(word) > 1 and not word.isupper() and _SHORT_WORDS.fullmatch(word.lower()):
        return True
    return not _UNKNOWNS.fullmatch(word)


def _has_known_opening(statement: Statement) -> bool:
    """Tell whether the equation surely starts where we think, and is no tail of a longer formula.

    It must follow a break, such as a new line or a comma, or an ordinary word.
    """
    text_before = statement.before[-_OPENING_LENGTH - 1 :]
    # Where text was cut away, the search skips a character, so that `\A` cannot match at the cut.
    search_start = 1 if statement.start > _OPENING_LENGTH else 0
    opening = _OPENING.search(text_before, pos=search_start)
    if opening is None:
        return False
    word = opening["word"]  # None after a break
    # `_is_ordinary_word` would take the article "a" for an unknown.
    return word is None or word == "a" or _is_ordinary_word(word)


def _spans_lines(statement: Statement) -> bool:
    """Tell whether the calculation may begin on the line above, or go on in the line below."""
    above = statement.before[-_OPENING_LENGTH:]
    if _ENDS_ON_OPERATOR.search(above) or _OPERATOR_BELOW.match(statement.after):
        return True
    # After a line "10 - 2", the line "- 3 + 4 = 9" may continue that sum, though it looks like a
    # bullet. `_SUM_ABOVE` looks ahead for the minus, so the equation's first character is appended.
    for sum_above in _SUM_ABOVE.finditer(above + statement.text[:1]):
        text_in_between = above[sum_above.end() :]
        if not text_in_between.strip():
            return True
    return False


def _has_known_links(statement: Statement) -> bool:
    """Tell whether the sides are said to be equal. "Gives" and "is about" claim less."""
    links = [token for token in statement.tokens if token.code == Code.LINK]
    return all(_PLAIN_LINK.fullmatch(statement.text_of(link).lower()) for link in links)


def _has_known_units(statement: Statement, result_unit: str | None) -> bool:
    """Tell whether all that the parser skipped as a unit really is one, as "hens" and "kg" are.

    It may instead change the value, as in "3 factorial" or "3ab". `result_unit` is what follows the
    result, if that is a word.
    """
    operand_units = []
    for previous, token in pairwise(statement.tokens):
        if token.code == Code.UNIT:
            if not _is_placed_as_unit(statement, previous, token):
                return False
            # Only its first word counts: "hens" for "(hens in all)". A sign such as "¢" has none.
            operand_units += _UNIT_WORD.findall(statement.text_of(token))[:1]
        elif previous.code == Code.UNIT and _starts_another_calculation(statement, previous, token):
            return False
    all_units = [*operand_units, result_unit] if result_unit else operand_units
    if any(_MATHEMATICAL_WORDS.fullmatch(unit.lower()) for unit in all_units):
        return False
    if all(map(_is_ordinary_word, all_units)):
        return True
    # A letter such as the m of "4 m" may be an unknown.
    return _letters_can_be_ignored(statement, operand_units, result_unit)


def _starts_another_calculation(statement: Statement, word: Token, operator: Token) -> bool:
    """Tell whether a word separates two calculations, and is not a unit within one.

    For example, "to" separates the two calculations in "from 3 * 5 = 15 to -3 * 5 = -15".
    `operator` is the token after the word.
    """
    after_word = statement.source[word.end : word.end + 3]
    # A negative sign has a space before it, and none after it.
    is_negative_sign = operator.code == Code.MINUS and re.match(r" .\S", after_word)
    return bool(is_negative_sign or _CONNECTIVES.fullmatch(statement.text_of(word)))


def _is_placed_as_unit(statement: Statement, previous: Token, unit: Token) -> bool:
    """Tell whether a word follows its number as a unit does: "3kg", "3 hens" or "3 (hens)".

    Other letters that touch a number, as in "3ab", may be unknowns that multiply it.
    """
    written = statement.text_of(unit)
    if previous.code not in (Code.NUMBER, Code.UNIT, Code.CLOSE):
        return False
    if written.startswith("("):
        return bool(re.match(rf"\({_WORD}[ ),/-]", written))
    touches_number = previous.code == Code.NUMBER and previous.end == unit.start
    if touches_number and written[0].isalpha():
        return len(written) > 1 and bool(re.fullmatch(ANY_UNIT, written, re.IGNORECASE))
    return True


def _letters_can_be_ignored(
    statement: Statement, operand_units: list[str], result_unit: str | None
) -> bool:
    """Tell whether it is safe to skip the letters after an equation's numbers.

    The `m` of "4 m" may be metres, or an unknown to solve for.
    """
    if any(map(_is_ordinary_word, operand_units)) or re.search(f"[{CURRENCY}]", statement.text):
        return True  # algebra has no hens or dollars in it
    # Even an unknown can be ignored if it cancels out. For that, the result must have the same
    # letter, and so must every term of a sum: "3 m + 4 m = 7 m", or "3 m * 4 = 12 m".
    if set(operand_units) != {result_unit}:
        return False
    number_count = sum(token.code == Code.NUMBER for token in statement.tokens)
    operand_count = number_count - 1  # one of the numbers is the result
    is_sum = any(token.element in ("+", "-") for token in statement.tokens)
    return len(operand_units) == operand_count or not is_sum
