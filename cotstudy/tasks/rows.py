"""Problems from rows of questions and gold answers."""

import logging
import re
from collections.abc import Iterable, Sequence
from fractions import Fraction

from cotstudy.chains.numbers import exact
from cotstudy.files.row import Row
from cotstudy.records import Problem

log = logging.getLogger(__name__)

QUESTION_COLUMNS = ("question", "input", "problem")
GOLD_COLUMNS = ("answer", "target", "gold")
TEXT_COLUMNS = ("text", "generation", "completion", "response", "output")


def read_problem(
    row: Row, question: Sequence[str] = QUESTION_COLUMNS, gold: Sequence[str] = GOLD_COLUMNS
) -> Problem:
    row.required(question)
    written = row.required(gold)
    solution = re.sub("<<[^<>]*>>", "", written.rpartition("####")[0]).strip()
    return Problem(read_question(row, question), *read_gold(row, written), solution=solution)


def read_question(row: Row, columns: Sequence[str] = QUESTION_COLUMNS) -> str:
    body = "" if "body" in columns else row.text(["body"]).strip()  # SVAMP's story
    return f"{body} {row.text(columns).strip()}".strip()


def read_gold(row: Row, written: str) -> tuple[Fraction, tuple[str, ...]]:
    """A number, or a GSM8K solution: its steps in `<<...>>`, its answer after `####`."""
    steps = re.findall(r"<<([^<>=]+)=[^<>]*>>", written)
    return row.number(written.rpartition("####")[2].strip()), tuple(steps)


def without_repeats(rows: Iterable[tuple[Row, Problem]]) -> list[tuple[Row, Problem]]:
    """A repeated question counts once, provided that its answers agree."""
    first: dict[str, tuple[Row, Problem]] = {}
    repeats = []
    for row, problem in rows:
        earlier_row, earlier = first.setdefault(problem.question, (row, problem))
        if earlier.gold != problem.gold:
            here, there = (exact(gold or Fraction(0)) for gold in (problem.gold, earlier.gold))  # type: ignore[arg-type]
            raise row.error(f"the answer is {here}, but {earlier_row.place} gives {there} for it.")
        if earlier_row is not row:
            repeats.append(row.place)
    if repeats:
        log.warning(f"{len(repeats)} repeated question(s) count once; the first is {repeats[0]}.")
    return list(first.values())
