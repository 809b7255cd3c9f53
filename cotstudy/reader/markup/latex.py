"""Rewrites LaTeX as one would type it: `\\frac{84}{4} = \\boxed{21}` becomes `84/4 = 21`."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from cotstudy.reader.markup.plain import PlainText, Rewrite

_SYMBOLS = {
    "times": "×", "cdot": "·", "ast": "*", "div": "÷", "pm": "±", "approx": "≈", "equiv": "≡",
    "le": "≤", "leq": "≤", "ge": "≥", "geq": "≥", "ne": "≠", "neq": "≠", "lt": "<", "gt": ">",
    "dots": "…", "ldots": "…", "cdots": "…", "infty": "∞", "sqrt": "√", "sum": "∑", "angle": "∠",
    "to": "→", "rightarrow": "→", "Rightarrow": "⇒", "implies": "⇒", "therefore": "∴", "in": "∈",
    "lfloor": "⌊", "rfloor": "⌋", "lceil": "⌈", "rceil": "⌉", "pmod": "mod ", "bmod": "mod",
    "euro": "€", "pounds": "£", "\\": "\n", "quad": " ", "qquad": " ", "!": "",
    **dict.fromkeys(["left", "right", "big", "Big", "displaystyle", "hline"], ""),
    **dict.fromkeys(",;: ", " "),
    **{sign: sign for sign in "$%&#{}_*"},
    **{
        name: unicodedata.lookup(f"GREEK SMALL LETTER {name}")
        for name in ("alpha", "beta", "gamma", "delta", "theta", "pi", "phi", "omega")
    },
}  # fmt: skip
_COMMAND = re.compile(r"\\(?P<name>[a-zA-Z]+|.)")  # \times, \$
# This is a command that no brace follows. A line break, \\, is matched only to be passed over.
_BARE_COMMAND = re.compile(r"\\(?:\\|(?P<name>[a-zA-Z]++)(?! ?\{))")
# Each alternative begins with a sign of its own, which makes the search far quicker.
_BRACE = re.compile(
    r"""
    \\[{}]                  # an escaped brace, which is only text: \{
    | \\[a-zA-Z]+\ ?\{      # a command's: \frac{
    | \^\{ | _\{            # an exponent's or a subscript's
    | \{ | \}
    """,
    re.VERBOSE,
)
# These commands change only how their content looks.
_STYLE = re.compile(
    r"text\w*|math\w+|mbox|operatorname|boxed|fbox|boldsymbol|under\w+|overbrace|cancel"
)
_ATOM = re.compile(r"(?:\\?\$)?[0-9][0-9.,]{0,30}|\\?[a-zA-Z]")  # one number or one letter
_UNIT = re.compile(r"\\text\{[a-z ]{1,20}\}")  # \text{ hour}
_DIVISION_OR_POWER_BEFORE = re.compile(r"(?:/|÷|\\div|\^) ?$")
# A dollar sign opens a formula only if a later one closes it as no price would: Pandoc's rule.
_DOLLAR_FORMULA = re.compile(
    r"\$(?<![\\\w$]\$)(?=[^\s$])"  # an opening $, with no space after it
    r"(?:\\.|[^$\n\\]){1,500}+"
    r"(?<![\s(=+*/-])\$(?![0-9])"  # a closing $, unlike the second of "$5 + $3"
)
_INSIDE = r"(?:(?!\\[(\[]|\$\$|\n\n)(?:\\[\s\S]|[^\\])){1,2000}?"  # no other formula begins there
FORMULA = re.compile(
    rf"(?<!\\)(?:(?:\\\[|\$\$)(?P<display>{_INSIDE})(?:\\\]|\$\$)"  # \[ x \] or $$ x $$
    rf"|\\\((?P<inline>{_INSIDE})\\\))"  # \( x \)
    # \begin{align} x \end{align}
    rf"|(?P<environment>\\begin\{{(?P<name>\w+\*?)\}}{_INSIDE}\\end\{{(?P=name)\}})"
    rf"|{_DOLLAR_FORMULA.pattern}"  # $x$
)
_DISPLAY_DELIMITER = (
    r"(?<!\\)\\[\[\]]|\$\$"  # \[, \] or $$
    r"|\\(?:begin|end)\{(?:align|equation|gather|split)\w*\*?\}"
)
_LAYOUT_REPLACEMENTS = [
    # A displayed formula gets a line of its own.
    (re.compile(rf"\s{{0,12}}+(?:{_DISPLAY_DELIMITER})\s{{0,12}}+"), "\n"),
    # Inline delimiters go, and so does the & that aligns an equals sign.
    (re.compile(r"\\\( ?|\\\)| \\\)|&(?= ?(?:=|\\approx))|&(?<==&)"), ""),
    # "1{,}000" and "1,\!000" become "1,000".
    (re.compile(r"\{,\}|,\\[!, ] ?(?=[0-9]{3}\b)"), ","),
    # "3 \left(" loses its space and so reads as a product, whereas "3 (cats)" has a label.
    (re.compile(r" (?=\\left\((?! ?\\text))(?<=[0-9] )"), ""),
    (re.compile(r"~(?=\\)"), " "),
    (re.compile(r"\\(?:text)?color\{\w{1,20}\}(?=\{)"), "\\text"),
    (re.compile(r"\\not ?\\equiv"), "≢"),
    (re.compile(r"\^(?:\\circ|\{\\circ\})"), "°"),
]
# This is the caption of a brace, as in \underbrace{3}_{\text{hens}}.
_BRACE_CAPTION = re.compile(r"[_^](?<=\}.)\{\\text\{(?P<caption>[^{}]{1,60})\}\}")
_SHORT_FRACTION = re.compile(r"\\[dt]?frac ?([0-9]) ?([0-9])")  # \frac12
# These are the recurring digits of 0.\overline{3}.
_RECURRING = re.compile(r"\\(?<=[0-9.]\\)(?:overline|bar)\{(?P<digits>[0-9]{1,9})\}")


class _Group(NamedTuple):
    """A pair of braces and any command before them, such as `\\frac{84}`, at its indices."""

    command: str  # without its backslash; empty for bare braces
    start: int
    content_start: int
    content_end: int  # the index of the closing brace


def without_latex(plain: PlainText) -> PlainText:
    """Rewrite a text's LaTeX in plain signs, and record in `boxes` what was boxed."""
    plain = plain.edited(_dollar_deletions(plain.text))
    may_have_latex = re.search(r"[\\{&]|\$\$", plain.text)
    if not may_have_latex:
        return plain
    for pattern, replacement in _LAYOUT_REPLACEMENTS:
        plain = plain.sub(pattern, replacement)
    plain = plain.sub(_BRACE_CAPTION, lambda match: f" ({match['caption']})")
    plain = plain.sub(_SHORT_FRACTION, lambda match: match.expand(r"\\frac{\1}{\2}"))
    # A recurring decimal is written out: 0.\overline{3} becomes 0.333…
    plain = plain.sub(_RECURRING, lambda match: match["digits"] * 3 + "…")
    # Symbols come first, since removing braces could join a symbol's name to the next letter.
    plain = plain.sub(_BARE_COMMAND, _symbol_for)

    groups = _brace_groups(plain.text)
    boxes = [
        plain.offsets(group.content_start, group.content_end)
        for _, group in sorted(groups.items())
        if group.command in ("boxed", "fbox") and group.content_start < group.content_end
    ]
    plain = replace(plain, boxes=boxes)
    plain = plain.edited(sorted(_group_rewrites(plain.text, groups)))
    return plain.sub(_COMMAND, _symbol_for)


def _dollar_deletions(text: str) -> Iterator[Rewrite]:
    """Yield a deletion for each dollar sign that opens or closes a formula."""
    for formula in _DOLLAR_FORMULA.finditer(text):
        start, end = formula.span()
        yield start, start + 1, ""
        yield end - 1, end, ""


def _symbol_for(command: re.Match[str]) -> str:
    """Return the plain sign for a LaTeX command, or the command itself if we know none."""
    return _SYMBOLS.get(command["name"], command[0])


def _brace_groups(text: str) -> dict[int, _Group]:
    """Return each pair of matching braces with its command, by the index at which that starts."""
    groups = {}
    openings: list[re.Match[str]] = []
    for brace in _BRACE.finditer(text):
        if brace[0] == "}" and openings:
            opening = openings.pop()
            command = opening[0].strip("\\ {")
            groups[opening.start()] = _Group(command, opening.start(), opening.end(), brace.start())
        elif brace[0].endswith("{") and brace[0] != r"\{":
            openings.append(brace)
    return groups


def _group_rewrites(text: str, groups: dict[int, _Group]) -> Iterator[Rewrite]:
    """Yield the rewrites, in any order, that turn known commands and their braces into plain text.

    For example, `\\binom{5}{2}` becomes `(5 choose 2)`, and `2^{n+1}` becomes `2^(n+1)`.
    """
    for group in groups.values():
        command, start, content_start, content_end = group
        end = content_end + 1  # after the closing brace
        second_argument = groups.get(end) if text.startswith("{", end) else None
        if second_argument and command.endswith("binom"):
            yield start, content_start, "("
            yield content_end, second_argument.content_start, " choose "
            yield second_argument.content_end, second_argument.content_end + 1, ")"
        elif second_argument and command.endswith("frac"):
            yield from _fraction_rewrites(text, group, second_argument)
        elif _STYLE.fullmatch(command):  # "5\text{cm}" becomes "5 cm"
            space = _space_after_digit(text, start) if text[content_start].isalpha() else ""
            yield start, content_start, space
            yield content_end, end, ""
        elif command in ("^", "_", "sqrt", "pmod"):
            opening, closing = ("(", ")") if _needs_brackets(text, group) else ("", "")
            yield start, content_start, _SYMBOLS.get(command, command) + opening
            yield content_end, end, closing


def _fraction_rewrites(text: str, numerator: _Group, denominator: _Group) -> Iterator[Rewrite]:
    """Yield the rewrites that turn `\\frac{a}{b}` into `a/b`, with brackets where it needs them.

    An atom, which is one number or letter, needs no brackets. The numerator's group starts at the
    command, and the denominator's at its brace.
    """
    space = _space_after_digit(text, numerator.start)
    end = denominator.content_end + 1  # after the closing brace
    is_rate = _UNIT.fullmatch(text, denominator.content_start, denominator.content_end)
    if is_rate:  # "5 miles/hour"
        yield numerator.start, numerator.content_start, space
        yield numerator.content_end, denominator.content_start, "/"
        yield denominator.content_end, end, ""
        return

    # The whole fraction is bracketed if it is a divisor, an exponent or the base of a power.
    text_before = text[max(0, numerator.start - 5) : numerator.start]
    is_bracketed = _DIVISION_OR_POWER_BEFORE.search(text_before) or text.startswith("^", end)
    opening, closing = ("(", ")") if is_bracketed else ("", "")

    if _ATOM.fullmatch(text, numerator.content_start, numerator.content_end):
        # One rewrite covers the command and the atom, so that the atom maps back to both.
        atom = text[numerator.content_start : numerator.content_end]
        yield numerator.start, denominator.start, f"{space}{opening}{atom}/"
    else:
        yield numerator.start, numerator.content_start, f"{opening}("
        yield numerator.content_end, denominator.start, ")/"

    if _needs_brackets(text, denominator):
        yield denominator.start, denominator.content_start, "("
        yield denominator.content_end, end, f"){closing}"
    else:
        atom = text[denominator.content_start : denominator.content_end]
        yield denominator.start, end, atom + closing


def _needs_brackets(text: str, group: _Group) -> bool:
    """Tell whether a group's content needs brackets once its braces are gone.

    One number or letter needs none, unless it would run into what follows, as in `2^{3}5`.
    """
    next_character = text[group.content_end + 1 : group.content_end + 2]
    # A group with no command is a denominator. It needs no brackets before a letter: 1/2x is clear.
    would_run_on = next_character.isalnum() if group.command else next_character.isdigit()
    return would_run_on or not _ATOM.fullmatch(text, group.content_start, group.content_end)


def _space_after_digit(text: str, index: int) -> str:
    """Return a space if a digit stands just before an index, so `2\\frac{1}{2}` is not `21/2`."""
    return " " if text[index - 1 : index].isdigit() else ""
