"""`{column}` in an instruction. Other braces, as in JSON or LaTeX, stay as they are."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from cotstudy.errors import StudyError
from cotstudy.files.row import column_name
from cotstudy.records import Problem

# Only the last alternative is a place. The others are a LaTeX command and doubled braces.
BRACES = re.compile(r"\\[A-Za-z]{2,}(?:\{[^{}]*\})+|\{\{[^{}]*\}\}|\{(?P<name>[^{}\n]+)\}")

Columns = Mapping[str, Any]


def filled(instruction: str, columns: Columns) -> str:
    def value(braces: re.Match[str]) -> str:
        cell = columns.get(column_name(braces["name"]), braces[0]) if braces["name"] else braces[0]
        return cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)

    return BRACES.sub(value, instruction)


def without_columns(instruction: str, columns: Columns) -> str:
    """For the exemplars, which have none: the lines that name one are left out."""
    lines = instruction.split("\n")
    return "\n".join(line for line in lines if places_in(line).isdisjoint(columns))


def check_columns(instruction: str, problems: Sequence[Problem]) -> Iterator[str]:
    """Refuses what must be a mistake, and yields a warning about what may be one."""
    known = {name for problem in problems for name in problem.columns}
    for name in sorted(places_in(instruction) & known):
        if lacking := [each for each in problems if each.columns.get(name) in (None, "")]:
            raise StudyError(
                f"{len(lacking)} of the {len(problems)} problems have nothing for {{{name}}}, "
                f"such as '{lacking[0].question[:50]}' in {lacking[0].problem_set}."
            )
    for name in sorted(places_in(instruction) - known - {"answer"}):  # as in "Answer: {answer}"
        if near := get_close_matches(name, known, n=1, cutoff=0.8):
            raise StudyError(f"{{{name}}} is not a column. Did you mean {{{near[0]}}}?")
        if name.isidentifier():
            yield f"{{{name}}} is none of the problems' further columns, so it is sent as it is."


def places_in(text: str) -> set[str]:
    return {column_name(name) for name in BRACES.findall(text) if name}
