"""Reads a reply's text: its answer, equations, loops and leaks. It needs no torch or MLflow.

Start with `Chain`, in analysis.py, which calls the rest. The other parts use only the names below,
and the linter holds them to it. The kinds of answer extend the reader, so they may use its modules.
"""

from cotstudy.reader.analysis import ERROR_KINDS, SCORER_VERSION, Chain, Context
from cotstudy.reader.arithmetic.completion import calculate
from cotstudy.reader.arithmetic.equations import find_equations
from cotstudy.reader.loops import find_loops
from cotstudy.reader.marks import Markings, highlighted_pieces
from cotstudy.reader.markup import formulas, plain_text, without_tags
from cotstudy.reader.markup.plain import PlainText
from cotstudy.reader.numbers import numbers_in, parse_number, readable
from cotstudy.reader.working import Working

__all__ = [
    "ERROR_KINDS",
    "SCORER_VERSION",
    "Chain",
    "Context",
    "Markings",
    "PlainText",
    "Working",
    "calculate",
    "find_equations",
    "find_loops",
    "formulas",
    "highlighted_pieces",
    "numbers_in",
    "parse_number",
    "plain_text",
    "readable",
    "without_tags",
]
