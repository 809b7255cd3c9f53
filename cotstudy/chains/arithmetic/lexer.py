"""Cuts plain text into the tokens that equations are made of.

Each token's kind is one character, so the grammar can be a regular expression over the kinds:

    n number    o operator    m minus    r root    ! factorial    ( ) brackets    = equals
    i words for equals    u a unit or a label    w any other word    v algebra    . punctuation
"""

import re
from dataclasses import dataclass, replace
from fractions import Fraction

from cotstudy.chains.arithmetic.expressions import Operand
from cotstudy.chains.numbers import CURRENCY, MINUS, NUMBER_WORDS, PARTS, UNSIGNED, unsigned_value

_OPERAND = rf"(?= {{0,3}}[{CURRENCY}(]? ?-?[{CURRENCY}]?\.?[0-9(])"
_LETTER = r"[^\W\d_]"
# The first that matches is taken.
_TOKENS = {
    "skipped": rf"[{CURRENCY}]|[^\S\n]+|\n\s{{0,40}}(?=[=≈])"
    r"|\bUS(?=\$)|\bRs\.|(?<== )a total of "
    r"|(?:(?<=\b(?:lb|oz|ft|sq|hr|in))|(?<=\b(?:lbs|hrs|min)))\.(?= [-+*×/=]| ft)"
    rf"|,(?= (?:plus|minus|times|divided by) \S+ (?:is|=) )",  # "is 60, plus 8 is 68"
    "algebra": r"[0-9]{1,2}(?::[0-9]{1,2})+|\\[a-z]+|[_±∑∠⌊⌋⌈⌉α-ω]|(?:log|ln|sin|cos|tan)\b",
    # A fraction is one number after a whole one, or where spacing shows it is the divisor.
    "fraction": r"(?:(?<!\^)[0-9]{1,9} (?:and )?|(?<=[/÷] )|(?<=by ))"
    r"[0-9]{1,2}/[0-9]{1,2}(?![.,]?[0-9])",
    "ordinal": r"(?<!/)[0-9]{1,3}(?:st|nd|rd|th)\b",
    "number": rf"(?P<point>(?=[0-9]{{0,9}}\.[0-9]))?(?P<digits>{UNSIGNED})(?(point)(?:\.\.\.|…)?)"
    r"(?P<percent> ?(?:%|percent\b))?",
    "share": rf"(?:(?P<parts>a|one|two|three|four)[ -])?(?P<part>{'|'.join(PARTS)})s?"
    rf"(?= of{_OPERAND})|twice{_OPERAND}",
    "link": r"(?:≈|(?:, )?(?:(?:which|that|this) )?(?:is equal to|is|was|equals?"
    r"|(?:would|will|should) be|gives(?: us| me| you)?|makes|leaves|yields|results? in|comes to)"
    r"|, (?:so )?that's|(?:, )?(?:(?:to|we) get|totall?ing|for a total of)|→|->)"
    r"(?: about| approximately| roughly| indeed| just| a total of)?" + _OPERAND,
    "caret": r"\^|\*\*",
    "power": r"[²³]|(?:squared|cubed)\b",
    "times": rf"[*×·⋅∗✕]|(?:x(?! ?-)|times|multiplied by){_OPERAND}",
    "unit": r"/?(?:[ck]?m|ft|in)(?:\^[23]|[²³])"
    rf"|(?:/ ?|(?<=\w)-){_LETTER}{{2,}}|/[hslm]\b|°[CF]?|¢",
    "divided": rf"[/÷]|divided by{_OPERAND}",
    "plus": rf"\+|plus{_OPERAND}",
    "minus": rf"[{MINUS}]|minus{_OPERAND}",
    "choose": rf"(?<=[0-9] )choose{_OPERAND}",
    "factorial": r"(?<=[0-9])!(?=[0-9(]| ?[-+*×·/=)])|(?<=\))!",
    "word": rf"{_LETTER}+(?:['’]{_LETTER}*)?",
    "too_long": r"[0-9]+",
    "other": r".",
}
_TOKEN = re.compile(
    "|".join(f"(?P<{name}>{pattern})" for name, pattern in _TOKENS.items()),
    re.IGNORECASE | re.DOTALL,
)
_OPERATORS = {
    "plus": "+", "minus": "-", "times": "*", "divided": "/", "caret": "^",
    "choose": "choose", "factorial": "!",
}  # fmt: skip
_KINDS_BY_NAME = {
    "algebra": "v", "too_long": "v", "unit": "u", "ordinal": "u", "link": "i",
    "minus": "m", "factorial": "!",
}  # fmt: skip
_KINDS_BY_SIGN = {"(": "(", "[": "(", ")": ")", "]": ")", "=": "=", "√": "r"}
_TWO = Operand(Fraction(2))
# Words that start a new clause, which no unit does.
_CLAUSE_WORDS = re.compile(
    "is|was|were|are|be|has|had|have|so|then|and|or|but|because|since|if|which|he|she|it|they|we"
    "|you|i|equals?|get|gets|gives?|makes?|leaves"
)
_LABEL = re.compile(r"\((?:[^()=\n]|\([^()=\n]{0,40}+\)){1,80}+\)")
_NUMBERED = re.compile(
    r"(?:day|week|month|year|step|case|part|round|level|option|game|grade|stage|equation)"
    r" [0-9]{1,2}\b(?![.,]?[0-9]|[*/+x%])",
    re.IGNORECASE,
)
_COUNTS = re.compile(r"\b(?:a|one|per|each|every|the|that|this|last|next|first|\w+(?:nd|rd|th)) $")
_OF = re.compile(rf"of(?: the| his| her| their| those| these)?{_OPERAND}")
# A verb makes an operator of the word between its two numbers.
_VERBS = {"multipl by": "*", "divid by": "/", "subtract from": "from", "add to": "+"}
_VERBS |= {"add and": "+", "sum and": "+", "product and": "*", "multipl and": "*"}
_VERB = re.compile(
    rf"\b(multipl|divid|subtract|add|sum|product)(?:y|e|ing| of)? (?:the )?[{CURRENCY}]?"
    rf"[0-9][0-9.,/%]*+(?: {_LETTER}+){{0,2}} $",
    re.IGNORECASE,
)
# "Total = 3 + 4" on one line and "Total = 7" on the next are one equation.
_SAME_NAME = re.compile(r"^[ •]*+([^=\n]{1,80}=)[^\n:;⇒→]*+(?=(\s{1,40}+[ •]*+\1))", re.MULTILINE)


@dataclass(frozen=True)
class Token:
    kind: str
    start: int
    end: int
    item: Operand | str = ""


def tokenize(text: str) -> list[Token]:
    same_names = dict(match.span(2) for match in _SAME_NAME.finditer(text))
    tokens: list[Token] = []
    position = 0
    while match := _TOKEN.match(text, position):
        if position in same_names:
            new = [Token("=", position, same_names[position])]
        elif match.lastgroup == "skipped":
            new = []
        else:
            new = _tokens(match, tokens[-6:])
        tokens += new
        position = new[-1].end if new else match.end()
    return tokens


def _tokens(match: re.Match[str], before: list[Token]) -> list[Token]:
    """Usually one. `2(3)`, `twice` and `²` also bring the operator that they imply."""
    name, written = str(match.lastgroup), match[0].lower()
    token, kinds = Token(".", *match.span(), written), "".join(each.kind for each in before)
    touches = bool(before) and before[-1].end == token.start
    times = Token("o", token.start, token.start, "*")
    if name in ("number", "fraction", "share"):
        if written == "twice":
            return [replace(token, kind="n", item=_TWO), Token("o", token.end, token.end, "*")]
        number = replace(token, kind="n", item=_operand(match))
        return [times, number] if touches and kinds[-1] in ")!" else [number]
    if name == "power":
        exponent = _TWO if written in ("²", "squared") else Operand(Fraction(3))
        return [replace(times, item="^"), replace(token, kind="n", item=exponent)]
    if name in _OPERATORS:
        return [replace(token, kind=_KINDS_BY_NAME.get(name, "o"), item=_OPERATORS[name])]
    if name == "word":
        return [_word(match, before, touches)]
    if written in ("(", "√") and touches and kinds[-1] in "n)!" and not _is_label(match):
        return [times, replace(token, kind=_KINDS_BY_SIGN[written])]
    if written == "(" and kinds.rstrip("u")[-1:] in ("n", ")"):
        label = _LABEL.match(match.string, token.start)
        if label and not (touches and kinds[-1] == "u"):
            return [replace(token, kind="u", end=label.end())]
    return [replace(token, kind=_KINDS_BY_NAME.get(name) or _KINDS_BY_SIGN.get(written, "."))]


def _is_label(match: re.Match[str]) -> bool:
    return bool(re.match(rf"\({_LETTER}{{3}}", match.string[match.start() : match.start() + 4]))


def _operand(match: re.Match[str]) -> Operand:
    if digits := match["digits"]:
        decimals = len(digits.partition(".")[2])
        return Operand(unsigned_value(digits), bool(match["percent"]), decimals)
    if match["part"]:
        parts = NUMBER_WORDS.get((match["parts"] or "").lower(), 1)
        return Operand(Fraction(parts, PARTS[match["part"].lower()]))
    *whole, top, bottom = map(int, re.findall("[0-9]+", match[0]))
    return Operand(sum(whole) + Fraction(top, bottom or 1))


def _word(match: re.Match[str], before: list[Token], touches: bool) -> Token:
    text, word, (start, end) = match.string, match[0].lower(), match.span()
    head = text[max(0, start - 60) : start]
    follows_number = bool(before) and before[-1].kind == "n"
    if word == "of" and (of := _OF.match(text, start)) and before and _is_share(before[-1], head):
        return Token("o", start, of.end(), "*")
    if word in ("by", "to", "and", "from") and (verb := _VERB.search(head)):
        operator = _VERBS.get(f"{verb[1].lower()} {word}")
        return Token("o", start, end, operator) if operator else Token("w", start, end)
    if (label := _NUMBERED.match(text, start)) and not _COUNTS.search(head.lower()):
        return Token("u", start, label.end())
    if len(word) == 1 and (match[0] not in "aI" or touches):
        is_unit = follows_number and (word in "mghsl" if touches else word not in "xyzn")
        return Token("u" if is_unit else "v", start, end)
    return Token("w" if _CLAUSE_WORDS.fullmatch(word) else "u", start, end)


def _is_share(token: Token, head: str) -> bool:
    """As before the "of" in "20% of 50" and "2/3 of 12", but not in "3 boxes of 6"."""
    is_small = isinstance(token.item, Operand) and (token.item.percent or token.item.value < 1)
    return is_small or bool(re.search(r"[0-9]/[0-9]+\)? $", head))
