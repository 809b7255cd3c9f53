"""The tokens of arithmetic, which `lexer.py` makes and `grammar.py` groups into equations.

A token's type is coded as one character, so the grammar can be a regular expression over a string
of codes. For example, "3 hens + 4 = 7" has the codes "nuon=n".
"""

from collections.abc import Iterable
from typing import NamedTuple

from cotstudy.reader.arithmetic.expressions import Operand


class Code:
    """The one-character code of each type of token."""

    NUMBER = "n"
    OPERATOR = "o"  # any binary operator but minus
    MINUS = "m"  # a subtraction or a negative sign
    ROOT = "r"
    FACTORIAL = "!"
    OPEN = "("
    CLOSE = ")"
    EQUALS = "="
    LINK = "i"  # words that stand for an equals sign, such as "is" or "gives"
    UNIT = "u"  # a word that a calculation skips, such as "kg" or "hens"
    WORD = "w"  # a word that ends a calculation, such as "so" or "she"
    ALGEBRA = "v"  # an unknown, or notation that we do not evaluate
    PUNCTUATION = "."


class Token(NamedTuple):
    """A number, sign or word, at its indices in a plain text."""

    code: str
    start: int
    end: int
    element: Operand | str = ""  # what it adds to an `Expression`: an operand, or an operator


def codes_of(tokens: Iterable[Token]) -> str:
    """Join the tokens' codes into the string that the grammar's patterns match."""
    return "".join(token.code for token in tokens)
