"""Cuts plain text into the tokens of `tokens.py`, which `grammar.py` groups into equations."""

import re
from collections.abc import Iterator
from fractions import Fraction

from cotstudy.reader.arithmetic.expressions import Operand
from cotstudy.reader.arithmetic.tokens import Code, Token, codes_of
from cotstudy.reader.numbers import (
    CURRENCY,
    MINUS,
    NUMBER_WORDS,
    PARTS,
    UNSIGNED,
    digits_and_decimals,
    unsigned_value,
)
from cotstudy.reader.words import UNSPACED

_BEFORE_OPERAND = rf"(?= {{0,3}}[{CURRENCY}(]? ?-?[{CURRENCY}]?\.?[0-9(])"  # " 5", " -$5", " (2"
_LETTER = r"[^\W\d_]"
# These are tried in order, and the first that matches is taken.
_TOKEN_PATTERNS = {
    "skipped": (
        rf"[{CURRENCY}]"
        r"|\n\s{0,40}(?=[=≈])"  # a line break before an equals sign
        r"|\bUS(?=\$)|\bRs\."  # "US$5", "Rs. 5"
        r"|(?<== )a total of "  # "= a total of 7"
        # The full stop of an abbreviated unit: "3 lb. + 4"
        r"|(?:(?<=\b(?:lb|oz|ft|sq|hr|in))|(?<=\b(?:lbs|hrs|min)))\.(?= [-+*×/=]| ft)"
        r"|,(?= (?:plus|minus|times|divided by) \S+ (?:is|=) )"  # the comma of "60, plus 8 is 68"
    ),
    "algebra": (
        r"[0-9]{1,2}:[0-9]:?[0-9](?::?[0-9])*+"  # a time of day, or a ratio of three: "9:30"
        r"|\\[a-z]+"  # a LaTeX command that has no plain form
        r"|[_±∑∠⌊⌋⌈⌉α-ω]"
        r"|(?:log|ln|sin|cos|tan)\b"
    ),
    # A fraction is one number after a whole one, or where spacing shows it is the divisor.
    "fraction": (
        r"(?:(?<!\^)[0-9]{1,9} (?:and )?"  # "2 1/2", "2 and 1/2"
        r"|(?<=[/÷] )|(?<=by ))"  # "6 / 1/2", "divided by 1/2"
        r"[0-9]{1,2}/[0-9]{1,2}(?![.,]?[0-9])"
    ),
    "ordinal": r"(?<!/)[0-9]{1,3}(?:st|nd|rd|th)\b",
    "number": (
        r"(?P<point>(?=[0-9]{0,9}\.[0-9]))?"  # notes whether a decimal point is coming
        rf"(?P<digits>{UNSIGNED})"
        r"(?(point)(?:\.\.\.|…)?)"  # if so, dots may follow: "0.33..."
        r"(?P<percent> ?(?:%|percent\b))?"
    ),
    "share": (
        r"(?:(?P<numerator>a|one|two|three|four)[ -])?"
        # The flag `a` keeps IGNORECASE from taking a Turkish "İ" for "i", as `lower` does not.
        rf"(?P<denominator>(?a:{'|'.join(PARTS)}))s?(?= of{_BEFORE_OPERAND})"  # "two thirds" of 12
        rf"|twice{_BEFORE_OPERAND}"
    ),
    "link": (
        r"(?:≈"
        r"|(?:, )?(?:(?:which|that|this) )?"  # ", which", and then one of these verbs
        r"(?:is equal to|is|was|equals?|(?:would|will|should) be|gives(?: us| me| you)?"
        r"|makes|leaves|yields|results? in|comes to)"
        r"|, (?:so )?that's"
        r"|(?:, )?(?:(?:to|we) get|totall?ing|for a total of)"
        r"|→|->)"
        r"(?: about| approximately| roughly| indeed| just| a total of)?"
        rf"{_BEFORE_OPERAND}"
    ),
    "caret": r"\^|\*\*",
    "power": r"[²³]|(?:squared|cubed)\b",
    "times": rf"[*×·⋅∗✕]|(?:[xх](?! ?-)|times|multiplied by){_BEFORE_OPERAND}",
    "unit": (
        r"/?(?:[ck]?m|ft|in)(?:\^[23]|[²³])"  # "cm^2", "/m³"
        rf"|(?:/ ?|(?<=\w)-){_LETTER}{{2,}}"  # "/hour", or the "-inch" of "5-inch"
        r"|/[hslm]\b"  # "/h"
        r"|°[CF]?|¢"
    ),
    "divided": (
        r"[/÷]"
        # A colon divides if it is spaced alike on both sides: "6 : 2" or "6:2".
        rf"|(?:divided by|(?<=[0-9)] ):(?= )|(?<=[0-9)]):(?! )){_BEFORE_OPERAND}"
    ),
    "plus": rf"\+|plus{_BEFORE_OPERAND}",
    "minus": rf"[{MINUS}]|minus{_BEFORE_OPERAND}",
    "choose": rf"(?<=[0-9] )choose{_BEFORE_OPERAND}",
    "factorial": r"(?<=[0-9])!(?=[0-9(]| ?[-+*×·/=)])|(?<=\))!",  # "5! =", but not "It is 5!"
    "word": rf"{_LETTER}+(?:['’]{_LETTER}*)?",
    "too_long": r"[0-9]+",  # more digits than a number may have
    "other": r".",
}
_ANY_TOKEN = "|".join(f"(?P<{name}>{pattern})" for name, pattern in _TOKEN_PATTERNS.items())
_TOKEN = re.compile(rf"[^\S\n]*+(?:{_ANY_TOKEN})", re.IGNORECASE | re.DOTALL)
_OPERATOR_BY_PATTERN = {
    "plus": "+",
    "minus": "-",
    "times": "*",
    "divided": "/",
    "caret": "^",
    "choose": "choose",
    "factorial": "!",
}
_CODE_BY_PATTERN = {
    "algebra": Code.ALGEBRA,
    "too_long": Code.ALGEBRA,
    "unit": Code.UNIT,
    "ordinal": Code.UNIT,
    "link": Code.LINK,
    "minus": Code.MINUS,
    "factorial": Code.FACTORIAL,
}
_CODE_BY_SIGN = {
    "(": Code.OPEN,
    "[": Code.OPEN,
    ")": Code.CLOSE,
    "]": Code.CLOSE,
    "=": Code.EQUALS,
    "√": Code.ROOT,
}
_TWO = Operand(Fraction(2))
_THREE = Operand(Fraction(3))
# These words start a new clause, which no unit does.
_CLAUSE_WORDS = re.compile(
    "is|was|were|are|be|has|had|have|so|then|and|or|but|because|since|if|which|he|she|it|they|we"
    "|you|i|equals?|get|gets|gives?|makes?|leaves"
)
# This is a remark such as "(the red ones)". It may hold one more level of brackets.
_BRACKETED_REMARK = re.compile(r"\((?:[^()=\n]|\([^()=\n]{0,40}+\)){1,80}+\)")
_WORD_IN_BRACKET = re.compile(rf"\({_LETTER}{{3}}")
_NUMBERED_NAME = re.compile(
    r"(?:day|week|month|year|step|case|part|round|level|option|game|grade|stage|equation)"
    r" [0-9]{1,2}\b(?![.,]?[0-9]|[*/+x%])",  # "Day 2", but not "day 2.5" or "day 2*3"
    re.IGNORECASE,
)
# After one of these, "day 2" is no name.
_DETERMINER_BEFORE = re.compile(
    r"\b(?:a|one|per|each|every|the|that|this|last|next|first|\w+(?:nd|rd|th)) $"
)
_OF_OPERAND = re.compile(rf"of(?: the| his| her| their| those| these)?{_BEFORE_OPERAND}")
# A verb makes an operator of the word between its two numbers: "multiply 3 by 4".
_OPERATOR_BY_VERB = {
    "multipl by": "*",
    "multipl and": "*",
    "product and": "*",
    "divid by": "/",
    "subtract from": "from",  # the grammar swaps the operands
    "add to": "+",
    "add and": "+",
    "sum and": "+",
}
_VERB_BEFORE = re.compile(
    r"\b(?P<stem>multipl|divid|subtract|add|sum|product)(?:y|e|ing| of)? "  # "adding "
    rf"(?:the )?[{CURRENCY}]?[0-9][0-9.,/%]*+"  # "the 3"
    rf"(?: {_LETTER}+){{0,2}} $",  # " red hens "
    re.IGNORECASE,
)
# "Total = 3 + 4" on one line and "Total = 7" on the next are one equation.
_REPEATED_NAME = re.compile(
    r"^[ •]*+(?P<name>[^=\n]{1,80}=)"  # "Total ="
    r"[^\n:;⇒→]*+"  # " 3 + 4"
    r"(?=(?P<repeat>\s{1,40}+[ •]*+(?P=name)))",  # the line break, and "Total =" again
    re.MULTILINE,
)
_PASSAGE_END = re.compile(
    r"\. (?=[A-Z])|。"  # the end of a sentence
    r"|\n(?!\s{0,40}[=≈])"  # the end of a line, unless the next begins with an equals sign
    r"|\Z"
)
_DIGIT = re.compile("[0-9]")
_EQUALS_OR_LINK = re.compile(rf"=|{_TOKEN_PATTERNS['link']}", re.IGNORECASE)
LEAD_IN = 25  # characters before its first digit that an equation may begin: "two thirds of the"
_CONTEXT_TOKENS = 6  # how many earlier tokens can bear on the next one
_CONTEXT_LENGTH = 60  # how many earlier characters can bear on a word
_LONGEST_UNSPACED_UNIT = 3  # characters
_UNIT_LETTERS = "mghsl"  # metres, grams, hours, seconds and litres
_UNKNOWN_LETTERS = "xyzn"  # the usual unknowns of algebra


def tokenized_passages(text: str) -> Iterator[list[Token]]:
    """Yield the tokens of each sentence or line that may hold an equation.

    Such a passage has a digit, and later "=" or a word such as "equals". Most sentences of a long
    reply have no equation, and skipping them saves most of the time.
    """
    # The lines "Total = 3 + 4" and "Total = 7" are one equation, and so one passage. This maps the
    # index of each such line break to the index after the second "Total =".
    repeated_names = dict(match.span("repeat") for match in _REPEATED_NAME.finditer(text))
    start = 0
    repeated_name_end = 0  # the end of the latest repeated name; no passage ends before it
    for boundary in _PASSAGE_END.finditer(text):
        if boundary.start() in repeated_names:
            repeated_name_end = repeated_names[boundary.start()]
        elif boundary.start() >= repeated_name_end:
            digit = _DIGIT.search(text, start, boundary.end())
            if digit and _EQUALS_OR_LINK.search(text, digit.end(), boundary.end()):
                # Only a short lead-in before the first digit is tokenized, from a word's start.
                space_before = text.rfind(" ", start, max(start, digit.start() - LEAD_IN))
                # The `+ 1` includes the full stop or line break that ends the passage.
                yield tokenize(text, max(start, space_before), boundary.start() + 1, repeated_names)
            start = boundary.end()


def tokenize(text: str, start: int, end: int, repeated_names: dict[int, int]) -> list[Token]:
    """Return the tokens of `text[start:end]`.

    A calculation may go on in a new line that repeats its name: "Total = 3 + 4", then "Total = 7".
    The line break and the second "Total =" then become one equals sign. `repeated_names` maps the
    start index of each such span to its end index.
    """
    tokens: list[Token] = []
    position = start
    while position < end and (match := _TOKEN.match(text, position)):
        pattern_name = str(match.lastgroup)
        token_start = match.start(pattern_name)
        if token_start in repeated_names:
            tokens.append(Token(Code.EQUALS, token_start, repeated_names[token_start]))
        elif pattern_name == "skipped":
            position = match.end()
            continue
        else:
            tokens += _tokens_of_match(match, pattern_name, tokens[-_CONTEXT_TOKENS:])
        position = tokens[-1].end
    return tokens


def _tokens_of_match(match: re.Match[str], pattern_name: str, earlier: list[Token]) -> list[Token]:
    """Turn a match of `_TOKEN` into its token, and any operator that it implies.

    "twice" gives `2 *`, "²" gives `^ 2`, and the bracket of "2(3)" gives `* (`.
    `pattern_name` is the regex group that matched, and `earlier` has the tokens just before. An
    implied operator has no text of its own, so its start equals its end.
    """
    written = match[pattern_name].lower()
    start, end = match.span(pattern_name)
    is_attached = bool(earlier) and earlier[-1].end == start  # no space comes before it
    attached_to = earlier[-1].code if is_attached else None

    if pattern_name == "word":
        return [_word_token(match, earlier, is_attached)]
    if pattern_name in _OPERATOR_BY_PATTERN:
        code = _CODE_BY_PATTERN.get(pattern_name, Code.OPERATOR)
        return [Token(code, start, end, _OPERATOR_BY_PATTERN[pattern_name])]
    if written == "twice":
        return [Token(Code.NUMBER, start, end, _TWO), Token(Code.OPERATOR, end, end, "*")]
    if pattern_name in ("number", "fraction", "share"):
        number = Token(Code.NUMBER, start, end, _operand_of_match(match))
        if attached_to in (Code.CLOSE, Code.FACTORIAL):  # "(2)3" is a product
            return [Token(Code.OPERATOR, start, start, "*"), number]
        return [number]
    if pattern_name == "power":
        exponent = _TWO if written in ("²", "squared") else _THREE
        return [Token(Code.OPERATOR, start, start, "^"), Token(Code.NUMBER, start, end, exponent)]

    code = _CODE_BY_PATTERN.get(pattern_name) or _CODE_BY_SIGN.get(written, Code.PUNCTUATION)
    token = Token(code, start, end, written)
    may_be_factor = written in ("(", "√") and attached_to in (
        Code.NUMBER,
        Code.CLOSE,
        Code.FACTORIAL,
    )
    if may_be_factor and not _WORD_IN_BRACKET.match(match.string, start):  # "2(3)", not "2(hens)"
        return [Token(Code.OPERATOR, start, start, "*"), token]
    # A bracket that touches a word may hold a function's argument, as in "2 sqrt(9)".
    if written == "(" and attached_to != Code.UNIT and _ends_with_quantity(earlier):
        remark = _BRACKETED_REMARK.match(match.string, start)  # "3 hens (the red ones)"
        if remark:
            return [Token(Code.UNIT, start, remark.end())]
    return [token]


def _ends_with_quantity(tokens: list[Token]) -> bool:
    """Tell whether the last token, not counting units, is a number or a closing bracket."""
    return codes_of(tokens).rstrip(Code.UNIT).endswith((Code.NUMBER, Code.CLOSE))


def _operand_of_match(match: re.Match[str]) -> Operand:
    """Return the operand for a number ("2.5%"), a share ("two thirds") or a fraction ("2 1/2")."""
    if digits := match["digits"]:
        decimals = 0
        if not digits.isdigit():
            _, decimals = digits_and_decimals(digits)
        is_percentage = bool(match["percent"])
        # An exponent, as in "1.25e3", can make the count of decimals negative.
        return Operand(unsigned_value(digits), percent=is_percentage, decimals=max(0, decimals))
    if match["denominator"]:
        numerator_word = (match["numerator"] or "").lower()
        numerator = NUMBER_WORDS.get(numerator_word, 1)
        return Operand(Fraction(numerator, PARTS[match["denominator"].lower()]))
    *whole_parts, numerator, denominator = map(int, re.findall("[0-9]+", match["fraction"]))
    whole_part = sum(whole_parts)  # 2 for "2 1/2", and 0 for "1/2"
    return Operand(whole_part + Fraction(numerator, denominator or 1))  # "/0" is ignored


def _word_token(match: re.Match[str], earlier: list[Token], is_attached: bool) -> Token:
    """Return the token for a word: an operator, a unit, an unknown, or a word that ends a formula.

    `Code.UNIT` is any word that a calculation can skip, such as "hens" in "3 hens + 4". `Code.WORD`
    starts another clause, and `Code.ALGEBRA` is an unknown. `earlier` has the tokens just before.
    `is_attached` says that no space separates the word from the last of them.
    """
    text = match.string
    word = match["word"].lower()
    start, end = match.span("word")
    text_before = text[max(0, start - _CONTEXT_LENGTH) : start]
    follows_number = bool(earlier) and earlier[-1].code == Code.NUMBER

    if word == "of":
        of_operand = _OF_OPERAND.match(text, start)
        if of_operand and earlier and _is_share(earlier[-1], text_before):  # "20% of the 50"
            return Token(Code.OPERATOR, start, of_operand.end(), "*")
    if word in ("by", "to", "and", "from") and (verb := _VERB_BEFORE.search(text_before)):
        operator = _OPERATOR_BY_VERB.get(f"{verb['stem'].lower()} {word}")  # "divide 6 by 2"
        if operator:
            return Token(Code.OPERATOR, start, end, operator)
        return Token(Code.WORD, start, end)  # "subtract 3 and 4" names no operation that we know
    # The 2 of "Day 2" is part of a name, but that of "each day 2 + 3 hens hatch" is an operand.
    name = _NUMBERED_NAME.match(text, start)
    if name and not _DETERMINER_BEFORE.search(text_before.lower()):
        return Token(Code.UNIT, start, name.end())
    if re.match(f"[{UNSPACED}]", word):
        # In a script without spaces, a longer "word" is a clause that runs up to the next number.
        is_unit = follows_number and len(word) <= _LONGEST_UNSPACED_UNIT
        return Token(Code.UNIT if is_unit else Code.PUNCTUATION, start, end)
    if len(word) == 1 and not _is_one_letter_word(match, is_attached):
        # Touching a number, few letters are units ("5m"). After a space, most are ("5 k").
        may_be_unit = word in _UNIT_LETTERS if is_attached else word not in _UNKNOWN_LETTERS
        return Token(Code.UNIT if follows_number and may_be_unit else Code.ALGEBRA, start, end)
    return Token(Code.WORD if _CLAUSE_WORDS.fullmatch(word) else Code.UNIT, start, end)


def _is_one_letter_word(match: re.Match[str], is_attached: bool) -> bool:
    """Tell whether a single letter is an ordinary word, and not a variable such as "x".

    Any Russian letter is a word. So are "a" and "I", unless they seem to be in a formula.
    `is_attached` says that the letter touches the token before it, as in "3a".
    """
    letter = match["word"]
    is_cyrillic = "а" <= letter.lower() <= "я"
    if is_cyrillic:
        return True
    is_in_formula = is_attached or match.string.startswith(("^", "/", " +"), match.end("word"))
    return letter in "aI" and not is_in_formula


def _is_share(token: Token, text_before: str) -> bool:
    """Tell whether the token before an "of" ends a percentage or a fraction, so "of" multiplies.

    That holds in "20% of 50" and "2/3 of 12", but not in "3 boxes of 6".
    """
    if isinstance(token.element, Operand) and (token.element.percent or token.element.value < 1):
        return True
    return bool(re.search(r"[0-9]/[0-9]+\)? $", text_before))
