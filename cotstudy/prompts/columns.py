"""Fills `{column}` in the texts of a prompt. Braces of JSON or LaTeX stay as they are."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from cotstudy.errors import StudyError
from cotstudy.records import Problem
from cotstudy.table_row import column_name

BRACES = re.compile(
    r"""
      \\[A-Za-z]{2,}(?:\{[^{}]*\})+   # a LaTeX command, such as \frac{1}{size}
    | \{\{[^{}]*\}\}                  # doubled braces, such as {{size}}
    | \{(?P<name>[^{}\n]+)\}          # a placeholder, such as {size}
    """,
    re.VERBOSE,
)

Columns = Mapping[str, Any]


def cell_text(cell: Any) -> str:
    """Write a cell for a prompt: a text as it is, and any other value as JSON."""
    return cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)


def fill_columns(text: str, columns: Columns, show: Callable[[Any], str] = cell_text) -> str:
    """Replace each placeholder that names a column with that column's cell, as `show` writes it."""

    def replacement(braces: re.Match[str]) -> str:
        """Return the cell for a `{column}` placeholder, and any other braces as they are."""
        if braces["name"]:
            name = column_name(braces["name"])
            if name in columns:
                return show(columns[name])
        return braces.group()

    return BRACES.sub(replacement, text)


def without_column_lines(text: str, column_names: Collection[str]) -> str:
    """Leave out the lines that name a column, because an exemplar has no columns."""
    lines = text.split("\n")
    return "\n".join(line for line in lines if placeholders_in(line).isdisjoint(column_names))


def before_first_column(text: str, column_names: Collection[str]) -> str:
    """Return a text up to its first `{column}` placeholder: the part that all problems share."""
    for braces in BRACES.finditer(text):
        if braces["name"] and column_name(braces["name"]) in column_names:
            return text[: braces.start()]
    return text


def check_columns(
    text: str, problems: Sequence[Problem], reserved: Collection[str] = ()
) -> Iterator[str]:
    """Check a prompt's `{column}` placeholders against the columns of the problems' file.

    Raise a `StudyError` if a column is empty for some problem, or if a name looks like a misspelt
    column. Any other unknown name of one word may be meant literally, so it only yields a warning.
    An `{answer}` that names no column is accepted silently. The `reserved` placeholders have
    another meaning in this text, so they are not checked.
    """
    placeholders = placeholders_in(text) - set(reserved)
    column_names = {name for problem in problems for name in problem.columns}
    for name in sorted(placeholders & column_names):
        problems_without_value = [
            problem for problem in problems if problem.columns.get(name) in (None, "")
        ]
        if problems_without_value:
            example = problems_without_value[0]
            raise StudyError(
                f"{len(problems_without_value)} of the {len(problems)} problems have nothing for "
                f"{{{name}}}, such as '{example.question[:50]}' in {example.problem_set}."
            )
    # A prompt often shows the form that it wants, as in "Answer: {answer}".
    for name in sorted(placeholders - column_names - {"answer"}):
        if close_names := get_close_matches(name, column_names, n=1, cutoff=0.8):
            raise StudyError(f"{{{name}}} is not a column. Did you mean {{{close_names[0]}}}?")
        if name.isidentifier():
            yield f"{{{name}}} is none of the problems' further columns, so it is sent as it is."


def placeholders_in(text: str) -> set[str]:
    """Return the names in a text's placeholders, spelt as the names of columns are."""
    return {column_name(name) for name in BRACES.findall(text) if name}
