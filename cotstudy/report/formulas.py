"""Converts LaTeX to a tree of MathML, but only where a browser will show what the LaTeX means.

The converter accepts nearly anything, and drops or misplaces what it does not know. So a formula is
typeset only if it keeps to markup that is known to come out right, and if the result passes some
checks. Any other formula is shown as its source.

The page gets the tree as JSON and builds the elements itself, so a formula cannot inject markup.
"""

import html
import re
import unicodedata
from functools import lru_cache
from itertools import pairwise
from typing import Any
from xml.etree.ElementTree import Element

from latex2mathml.commands import FUNCTIONS
from latex2mathml.converter import convert_to_element
from latex2mathml.symbols_parser import convert_symbol

from cotstudy.printable import printable

# These are supported besides the plain symbols, such as \alpha, and the functions, such as \sin.
SUPPORTED_COMMANDS = frozenset(
    """begin end frac dfrac tfrac cfrac binom dbinom tbinom sqrt boxed left right big Big bigg Bigg
    bigl bigr Bigl Bigr text textbf textit textrm mbox mathrm mathbf mathit mathbb mathcal
    boldsymbol operatorname overline underline bar hat vec dot tilde widehat overrightarrow
    underbrace overbrace displaystyle limits lim max min sup inf gcd det Pr mod bmod pmod quad qquad
    dots implies iff""".split()  # noqa: SIM905
)
# This maps each supported environment to the one that the converter is given in its place. The
# converter fuses the rows of `aligned`, and numbers those of `align` afresh in every formula.
ENVIRONMENTS = {
    **{name: name for name in ("matrix", "pmatrix", "bmatrix", "vmatrix", "cases", "array")},
    **dict.fromkeys(("aligned", "align", "align*", "split"), "align*"),
    **dict.fromkeys(("gathered", "gather", "gather*", "equation", "equation*"), "matrix"),
}
COMMAND = re.compile(r"\\(?:(?P<name>[a-zA-Z]+)|.)", re.DOTALL)  # \frac, or an escape such as \\
ENVIRONMENT_EDGE = re.compile(r"\\(?P<edge>begin|end)\s*\{(?P<name>[^{}]*)\}")
MISREAD_MARKUP = re.compile(
    r"""
    (?<!\\)%                          # a percent sign, which would hide the rest of its line
    | \\\\\s*\[                       # a row's extra height, as in \\[2pt]
    | \{array\}(?!\s*\{[lcr ]+\})     # an array with rules, which browsers do not draw
    | \\(?:sqrt|[dt]?binom)\s*\d\d    # arguments without braces, as in \binom52
    """,
    re.VERBOSE,
)
CHILD_COUNTS = {
    **dict.fromkeys(("mfrac", "mroot", "msub", "msup", "munder", "mover"), 2),
    **dict.fromkeys(("msubsup", "munderover"), 3),
}
# Links, styles, colours and sizes are left out: they could fetch something, or hide text.
ALLOWED_ATTRIBUTES = {
    "accent",
    "columnalign",
    "display",
    "displaystyle",
    "fence",
    "form",
    "linethickness",
    "mathvariant",
    "movablelimits",
    "stretchy",
}
SPACE_WIDTH = re.compile(r"\d(?:\.\d+)?em")  # A negative width could lay one sign over another.


@lru_cache(maxsize=4096)
def typeset(latex: str, is_display: bool = False) -> list[Any] | str:
    """Convert LaTeX to a MathML tree `[tag, attributes, *children]`, or else return it as text."""
    if not has_supported_markup(latex):
        return printable(latex)
    convertible_latex = ENVIRONMENT_EDGE.sub(_convertible_edge, latex)
    try:
        math = convert_to_element(convertible_latex, display="block" if is_display else "inline")
        # Very deep nesting raises a RecursionError in these steps too.
        return _as_tree(math) if _is_faithful(math, latex) else printable(latex)
    except Exception:  # The library's many errors have no base class of their own.
        return printable(latex)


def has_supported_markup(latex: str) -> bool:
    """Tell whether a formula has only commands and environments known to come out right."""
    command_names = {command["name"] for command in COMMAND.finditer(latex) if command["name"]}
    environment_names = {edge["name"] for edge in ENVIRONMENT_EDGE.finditer(latex)}
    return (
        all(map(_is_supported_command, command_names))
        and environment_names <= ENVIRONMENTS.keys()
        and not MISREAD_MARKUP.search(latex)
    )


def _is_supported_command(name: str) -> bool:
    """Tell whether a command, named without its backslash, is known to come out right."""
    if name in SUPPORTED_COMMANDS or f"\\{name}" in FUNCTIONS:
        return True
    code_point = convert_symbol(f"\\{name}")  # in hexadecimal
    if code_point is None:
        return False
    # The table of symbols also has accents and \not, which must be placed over another sign.
    return not unicodedata.combining(chr(int(code_point, 16)))


def _convertible_edge(edge: re.Match[str]) -> str:
    r"""Rewrite a `\begin{...}` or an `\end{...}` with the name that the converter handles well.

    `edge` is the match of either command. For example, `\begin{aligned}` becomes `{\begin{align*}`.
    The environment gets braces around it, so that an exponent after it applies to all of it.
    """
    name = ENVIRONMENTS[edge["name"]]
    if edge["edge"] == "begin":
        return "{\\begin{" + name + "}"
    return "\\end{" + name + "}}"


def _is_faithful(math: Element, latex: str) -> bool:
    """Tell whether converted MathML has every digit of its LaTeX, and no element that misleads."""
    shown_text = "".join(html.unescape(text) for text in math.itertext())
    has_same_digits = sorted(re.findall("[0-9]", shown_text)) == sorted(re.findall("[0-9]", latex))
    # A remaining backslash means an unconverted command, and an extra & an unconverted table.
    has_stray_markup = "\\" in shown_text or shown_text.count("&") > latex.count("\\&")
    return has_same_digits and not has_stray_markup and not any(map(_is_misleading, math.iter()))


def _is_misleading(element: Element) -> bool:
    """Tell whether a browser would show one MathML element with another meaning than its LaTeX."""
    # Some tags need a fixed number of children. With any other number, a browser draws the children
    # side by side, so that an exponent looks like a factor.
    if element.tag in CHILD_COUNTS:
        return len(element) != CHILD_COUNTS[element.tag]
    if "linebreak" in element.attrib:  # Browsers ignore it, and so join the two lines.
        return True
    # Two neighbouring numbers (the tag "mn") would fuse, so that "2 1/2" reads as 21/2.
    return any(left.tag == right.tag == "mn" for left, right in pairwise(element))


def _as_tree(element: Element) -> list[Any]:
    """Return an XML element as `[tag, attributes, *children]`, with its text as the first child.

    Attributes that could fetch something or hide text, such as links and styles, are dropped.
    """
    attributes = {
        name: value for name, value in element.attrib.items() if name in ALLOWED_ATTRIBUTES
    }
    if element.tag == "mspace" and SPACE_WIDTH.fullmatch(element.get("width", "")):
        attributes["width"] = element.attrib["width"]
    children: list[Any] = [_as_tree(child) for child in element]
    if element.text:
        text = html.unescape(element.text)
        children.insert(0, printable(text))
        # An identifier (the tag "mi") of several letters is taken for the name of a function.
        if element.tag == "mi" and len(text) > 1 and text.isalpha():
            attributes["class"] = "function"  # The page spaces it, or "sin x" would read "sinx".
    return [element.tag, attributes, *children]
