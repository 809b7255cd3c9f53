"""LaTeX as one would type it: `\\frac{84}{4} = \\boxed{21}` becomes `84/4 = 21`."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace

from cotstudy.chains.markup.plain import Edit, Plain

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
_COMMAND = re.compile(r"\\([a-zA-Z]+|.)")
_GROUP = re.compile(r"\\[{}]|(\\[a-zA-Z]+ ?|[\^_])?\{|\}")
_STYLE = re.compile(
    r"text\w*|math\w+|mbox|operatorname|boxed|fbox|boldsymbol|under\w+|overbrace|cancel"
)
_ATOM = re.compile(r"(?:\\?\$)?[0-9][0-9.,]{0,30}|\\?[a-zA-Z]")
_UNIT = re.compile(r"\\text\{[a-z ]{1,20}\}")
_DIVIDES = re.compile(r"(?:/|÷|\\div|\^) ?$")
# A dollar sign opens a formula only if a later one closes it as no price would: Pandoc's rule.
_DOLLARS = re.compile(r"(?<![\\\w$])\$(?=[^\s$])(?:\\.|[^$\n\\]){1,500}+(?<![\s(=+*/-])\$(?![0-9])")
_DISPLAY = r"(?<!\\)\\[\[\]]|\$\$|\\(?:begin|end)\{(?:align|equation|gather|split)\w*\*?\}"
_LAYOUT = [
    (re.compile(rf"\s{{0,12}}+(?:{_DISPLAY})\s{{0,12}}+"), "\n"),
    (re.compile(r"\\\( ?| ?\\\)|&(?= ?(?:=|\\approx))|(?<==)&"), ""),
    (re.compile(r"(?<=[0-9])(?:\{,\}|,\\! ?|,?\\[, ]|[\xa0\u2009\u202f])(?=[0-9]{3}\b)"), ","),
    (re.compile(r"(?<=[0-9]) (?=\\left\((?! ?\\text))"), ""),  # a factor, where 3 (cats) is a label
    (re.compile(r"~(?=\\)"), " "),
    (re.compile(r"\\(?:text)?color\{\w{1,20}\}(?=\{)"), "\\text"),
    (re.compile(r"\\not ?\\equiv"), "≢"),
    (re.compile(r"\^(?:\\circ|\{\\circ\})"), "°"),
]
_BRACE_LABEL = re.compile(r"(?<=\})[_^]\{\\text\{([^{}]{1,60})\}\}")
_SHORT_FRACTION = re.compile(r"\\[dt]?frac ?([0-9]) ?([0-9])")
_RECURRING = re.compile(r"(?<=[0-9.])\\(?:overline|bar)\{([0-9]{1,9})\}")


def without_latex(plain: Plain) -> Plain:
    formulas = (match.span() for match in _DOLLARS.finditer(plain.text))
    plain = plain.edited((at, at + 1, "") for start, end in formulas for at in (start, end - 1))
    for pattern, new in _LAYOUT:
        plain = plain.sub(pattern, new)
    plain = plain.sub(_BRACE_LABEL, lambda match: f" ({match[1]})")
    plain = plain.sub(_SHORT_FRACTION, lambda match: f"\\frac{{{match[1]}}}{{{match[2]}}}")
    plain = plain.sub(_RECURRING, lambda match: match[1] * 3 + "…")
    groups = brace_groups(plain.text)
    boxes = [
        plain.offsets(first, last)
        for _, (command, first, last) in sorted(groups.items())
        if command in ("boxed", "fbox") and first < last
    ]
    plain = replace(plain, boxes=boxes).edited(sorted(_without_braces(plain.text, groups)))
    return plain.sub(_COMMAND, lambda match: _SYMBOLS.get(match[1], match[0]))


def brace_groups(text: str) -> dict[int, tuple[str, int, int]]:
    """By where each closed group starts: its command, and where its content starts and ends."""
    groups = {}
    opened: list[re.Match[str]] = []
    for match in _GROUP.finditer(text):
        if match[0] == "}" and opened:
            opening = opened.pop()
            groups[opening.start()] = (opening[1] or "").strip("\\ "), opening.end(), match.start()
        elif match[0] == "{" or match[1]:
            opened.append(match)
    return groups


def _without_braces(text: str, groups: dict[int, tuple[str, int, int]]) -> Iterator[Edit]:
    for start, (command, first, last) in groups.items():
        gap = " " * text[start - 1 : start].isdigit()
        is_atom = bool(_ATOM.fullmatch(text, first, last))
        below = groups.get(last + 1) if text.startswith("{", last + 1) else None
        if below and command.endswith("binom"):
            yield from [(start, first, "("), (last, last + 2, " choose ")]
            yield below[2], below[2] + 1, ")"
        elif below and command.endswith("frac") and _UNIT.fullmatch(text, *below[1:]):
            yield from [(start, first, gap), (last, last + 2, "/"), (below[2], below[2] + 1, "")]
        elif below and command.endswith("frac"):
            end = below[2]
            is_bound = _DIVIDES.search(text[max(0, start - 5) : start]) or text.startswith(
                "^", end + 1
            )
            left, right = "()" if is_bound else ("", "")
            # An atom is rewritten with the command, so that its offsets take the command in.
            if is_atom:
                yield start, last + 1, f"{gap}{left}{text[first:last]}/"
            else:
                yield from [(start, first, f"{left}("), (last, last + 1, ")/")]
            if _ATOM.fullmatch(text, last + 2, end):
                yield last + 1, end + 1, text[last + 2 : end] + right
            else:
                yield from [(last + 1, last + 2, "("), (end, end + 1, f"){right}")]
        elif _STYLE.fullmatch(command):
            yield from [(start, first, gap * text[first].isalpha()), (last, last + 1, "")]
        elif command in ("^", "_", "sqrt", "pmod"):
            left, right = ("", "") if is_atom else "()"
            yield from [(first - 1, first, left), (last, last + 1, right)]
