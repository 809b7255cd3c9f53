"""LaTeX as MathML. The page gets a tree and builds the elements, so a formula cannot be markup."""

import html
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element

from cotstudy.printable import printable

# Links, styles, colours and sizes are left out: they could fetch something, or hide text.
ATTRIBUTES = {"display", "displaystyle", "mathvariant", "stretchy", "linethickness", "accent"}
ATTRIBUTES |= {"fence", "form", "columnalign", "movablelimits"}
DEFINES = re.compile(r"\\(?:def|let|(?:re)?new|Declare)(?!line)")  # a macro may expand without end


@lru_cache(maxsize=4096)
def typeset(latex: str, is_display: bool = False) -> list[Any] | str:
    """A tag, its attributes and its children. What cannot be typeset stays as it was written."""
    if not DEFINES.search(latex):
        with suppress(Exception):  # the library has many errors, with no base of their own
            return _tree(convert_to_element(latex, display="block" if is_display else "inline"))
    return printable(latex)


def _tree(element: Element) -> list[Any]:
    attributes = {name: value for name, value in element.attrib.items() if name in ATTRIBUTES}
    text = [printable(html.unescape(element.text))] if element.text else []
    return [element.tag, attributes, *text, *map(_tree, element)]
