"""Turns JSON, LaTeX and markdown into plain text, once, for everything that reads a reply."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from cotstudy.reader.markup.latex import FORMULA, without_latex
from cotstudy.reader.markup.plain import PlainText, Span
from cotstudy.thinking import tag_spans

# Models write JSON that no parser accepts, so it is read by its looks.
_JSON_OPENING = re.compile(r'\{\s{0,40}+"\w[\w ]{0,30}+" ?:')  # {"answer":
_JSON_PUNCTUATION = re.compile(
    r'"?\]?\s{0,40}?[{,\n]\s{0,40}+'  # the object's start, or the end of the value before
    r'"(?P<name>\w[\w ]{0,30}+)" ?:'  # "answer":
    r'[\s\[]{0,40}+"?'  # the start of its value
    r'|"\s*+\}'  # or else the object's end
)
_JSON_ESCAPE = re.compile(
    r"\\(?P<escaped>"
    r"\\\\"
    r"|\\(?=[a-zA-Z()\[\]{}$%,!;])"  # the doubled backslash of a LaTeX command: \\frac
    r'|["/]'
    r"|u(?![dD][89a-fA-F])[0-9a-fA-F]{4}"  # \u00d7, but not half of a surrogate pair
    r"|n(?!(?:eq?|u|ot|otin|eg|mid|abla)\b)"  # \n, but not LaTeX's \neq
    r"|t(?![a-z]))"  # \t, but not LaTeX's \times
    r"|\\\\"  # any other pair of backslashes, which stays
)
_NO_DUNDER = "(?!(?!yes|no_)[a-z_]{2,30}__)"  # as __init__ is
_BOLD = re.compile(
    rf"(?P<delimiter>\*\*|__{_NO_DUNDER})"
    r"(?<![\w)]..)"  # not the power of "2**3"
    r"(?=[^\s*_])[^\n]{1,300}?(?<=\S)"  # the text, with no space at either end
    r"(?P=delimiter)"
)
_ITALIC = re.compile(
    r"(?P<delimiter>[*_])"
    r"(?<![\w)*\\].)(?<![0-9] .)"  # not the product of "2*3" or "2 *3"
    r"(?=[^\s*_])[^\n*_]{1,200}+(?<=\S)"  # the text, with no space at either end
    r"(?P=delimiter)(?![\w(*$])"
)
END_OF_TURN = re.compile(
    r"<(?:\|(?:\w*(?:end|eo[stm])\w*|return)\|"  # <|im_end|>, <|eot_id|>, <|return|>
    r"|end_of_turn|turn\||(?:seed:)?eos|/s|｜end▁of▁\w+｜)>"  # <end_of_turn>, <eos>, </s>
    r"|\[\|endofturn\|\]",
    re.IGNORECASE,
)
# `#### 18` gives an answer, where `#### Step 1` and `#### 1. Boxes` are headings.
_ANSWER_LINE = (
    r"#### +"
    r"(?:\W{0,3}[0-9][0-9,./]*+(?:(?<!\.) \w+){0,2}\W{0,3}$"  # a number and its unit: "18 eggs"
    r"|\S+\s*\Z)"  # or one word that ends the reply
)
# Where it can, a pattern begins with a sign and only then looks behind, which is far quicker.
_MARKDOWN_REPLACEMENTS = [
    # the sign that opens a heading or a quotation
    (rf"^(?: {{0,3}}(?!{_ANSWER_LINE})#{{1,6}} +|(?:> )+(?=.*\w))", ""),
    (r"`(?:``[a-z]*\n?)?", ""),  # a backtick, or a code fence
    (r"^[ |:]{0,9}+[-=_*─][-=_*─ |:+]{2,200}+$\n?", ""),  # a rule, or the line under a table's head
    (r"\*\*(?<![0-9)]\*\*)(?<![0-9)] \*\*)", ""),  # a stray ** that is no power
    (r"<<[^<>\n]{0,200}=[^<>\na-z=]{0,40}[0-9.]>>", ""),  # GSM8K's notes for a calculator
    (r"<(?:\|\w{1,20}\||pad)>|\u200b|\r", ""),  # special tokens and invisible characters
    (r"^[ \t]{1,40}+[-*](?= )", "  •"),  # an indented bullet
    (r"^[-*](?= )", "•"),
    (r"<answer>", "\nAnswer: "),
    (r"</answer>", "\n"),
    (r"[\xa0\u2002-\u200a\u202f]", " "),  # spaces of other widths
    (r"  (?<=\S  ) {0,18}+(?! )", " "),  # several spaces within a line
]
_MARKDOWN = [
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in _MARKDOWN_REPLACEMENTS
]
_FULL_WIDTH = re.compile("[＂-＋－-＞＠-～]")  # but for the punctuation that no space follows
_NON_ASCII_DIGIT = re.compile(r"[^\D0-9]")
_FRACTION_SIGN = re.compile("[¼-¾⅐-⅞]")


class Formula(NamedTuple):
    """A formula, at its offsets in a text."""

    start: int
    end: int
    latex: str  # without its delimiters
    is_display: bool


def plain_text(source: str) -> PlainText:
    """Remove a reply's tags and markup, and write its digits and fractions in ASCII.

    Most full-width signs become ASCII too, but other signs, such as "÷", stay as they are.
    """
    plain = without_latex(_without_json(without_tags(source)))
    plain = _without_emphasis(plain, _BOLD)
    plain = _without_emphasis(plain, _ITALIC)
    for pattern, replacement in _MARKDOWN:
        plain = plain.sub(pattern, replacement)
    if plain.text.isascii():
        return plain
    plain = plain.sub(_FULL_WIDTH, lambda match: unicodedata.normalize("NFKC", match[0]))
    plain = plain.sub(_NON_ASCII_DIGIT, lambda match: str(int(match[0])))
    return plain.sub(_FRACTION_SIGN, _ascii_fraction)


def without_tags(source: str) -> PlainText:
    """Replace a reply's thinking tags and end-of-turn tokens with line breaks."""
    plain = PlainText.of(source).edited((start, end, "\n") for start, end in tag_spans(source))
    return plain.sub(END_OF_TURN, "\n")


def formulas(source: str) -> Iterator[Formula]:
    """Find the LaTeX formulas in a text, which may be written in a JSON string."""
    plain = _without_json(PlainText.of(source))
    for match in FORMULA.finditer(plain.text):
        displayed_latex = match["environment"] or match["display"]
        latex = displayed_latex or match["inline"] or match[0][1:-1]  # the x of "$x$"
        start, end = plain.offsets(*match.span())
        yield Formula(start, end, latex.strip(), is_display=bool(displayed_latex))


def original_latex(part: PlainText) -> str:
    """Return the LaTeX that a part of a plain text came from, with JSON's escapes undone."""
    start, end = _latex_offsets(part)
    latex = PlainText.of(part.source[start:end])
    if _JSON_OPENING.search(part.source):
        latex = latex.sub(_JSON_ESCAPE, _unescaped)
    return latex.text


def _latex_offsets(part: PlainText) -> Span:
    """Return where the LaTeX that a part of a plain text came from starts and ends in the source.

    If the part is boxed, that is the whole content of the box. Otherwise it is the part itself,
    widened to take in the commands that open just before it and their closing braces.
    """
    start, end = part.source_span
    for box_start, box_end in reversed(part.boxes):
        if box_start <= start and end <= box_end:
            return box_start, box_end
    source = part.source
    # This matches commands and opening braces that end just where the part starts.
    commands_before = re.search(r"(?:\\+[a-z]+ ?\{?|\{)*$", source[max(0, start - 40) : start])
    if commands_before:
        start -= len(commands_before[0])
    unclosed_count = source.count("{", start, end) - source.count("}", start, end)
    return start, end + max(0, unclosed_count)


def _without_json(plain: PlainText) -> PlainText:
    """Rewrite a JSON object in the text as a line `name: value` for each of its fields."""
    opening = _JSON_OPENING.search(plain.text)
    if opening is None:
        return plain
    plain = plain.sub(_JSON_PUNCTUATION, _field_heading, opening.start())
    return plain.sub(_JSON_ESCAPE, _unescaped, opening.start())


def _field_heading(key_or_end: re.Match[str]) -> str:
    """Return the plain text that replaces a JSON key, or the closing brace of a JSON object.

    A key becomes a new line that starts with "name: ". The key "answer" becomes "Final answer: ",
    so that its value is read as a stated answer. A closing brace becomes only a line break.
    """
    name = (key_or_end["name"] or "").replace("_", " ")
    if name.lower() == "answer":
        return "\nFinal answer: "
    return f"\n{name}: " if name else "\n"


def _unescaped(escape: re.Match[str]) -> str:
    """Return the text that a match of `_JSON_ESCAPE` stands for. A tab becomes a space."""
    escaped = escape["escaped"]
    if not escaped:
        return escape[0]
    if escaped.startswith("u"):
        return chr(int(escaped.removeprefix("u"), 16))
    return {"n": "\n", "t": " "}.get(escaped, escaped)


def _without_emphasis(plain: PlainText, pattern: re.Pattern[str]) -> PlainText:
    """Remove the delimiters of markdown's bold or italics, and record in `bold` what was bold."""
    bold = list(plain.bold)
    deletions = []
    for match in pattern.finditer(plain.text):
        start, end = match.span()
        delimiter_length = len(match["delimiter"])
        if pattern is _BOLD:
            bold.append(plain.offsets(start, end))
        deletions.append((start, start + delimiter_length, ""))
        deletions.append((end - delimiter_length, end, ""))
    return replace(plain, bold=bold).edited(deletions)


def _ascii_fraction(sign: re.Match[str]) -> str:
    """Write "½" as "1/2". After a digit it gets a space, so that "2½" becomes "2 1/2"."""
    follows_digit = sign.string[sign.start() - 1 : sign.start()].isdigit()
    fraction = unicodedata.normalize("NFKC", sign[0]).replace("⁄", "/")
    return f" {fraction}" if follows_digit else fraction
