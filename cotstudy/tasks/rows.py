"""Problems from rows of questions and gold answers."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from cotstudy.chains.numbers import parse_number
from cotstudy.errors import StudyError, suggest
from cotstudy.files.row import BadRow, Row
from cotstudy.records import Problem
from cotstudy.tasks.choices import (
    as_letters,
    by_label,
    choice_columns,
    holds_choices,
    read_choices,
    with_choices,
)
from cotstudy.tasks.kinds import KINDS, options_in, recognise_kind
from cotstudy.tasks.layout import Layout as Layout
from cotstudy.tasks.layout import other_columns

log = logging.getLogger(__name__)

FEW = 0.05  # of a file's rows. Published sets have a few that are bad or repeated
MOST_NAMED = 20  # bad rows
EXPECTED = {
    "number": "a number such as 18, 1,250 or 0.5",
    "choice": "one of the choices, or its letter",
    "yes-no": "yes or no",
}
YES_NO = {"y": "yes", "t": "yes", "1": "yes", "n": "no", "f": "no", "0": "no"}
# A comma that cannot separate thousands.
DECIMAL_COMMA = re.compile(r"\D*((0\d*|\d{4,}),\d+|\d+([.\s]\d{3})*,(\d\d?|\d{4,}))\D*")
WIDE_DIGITS = str.maketrans("０１２３４５６７８９．，－", "0123456789.,-")

Faults = dict[int, BadRow]  # by the row's index


def read_problems(rows: list[Row], layout: Layout) -> list[Problem]:
    """One for each row, none of which may be bad."""
    problems, faults = _read(rows, layout)
    for fault in faults.values():
        raise fault
    return problems


def usable_problems(rows: list[Row], layout: Layout) -> dict[int, Problem]:
    """By the index of their rows. A few bad ones are left out, and named."""
    problems, faults = _read(rows, layout)
    faults |= _conflicts(rows, {i: each for i, each in enumerate(problems) if i not in faults})
    _name_if_few(faults, rows, "left out")
    return {index: problem for index, problem in enumerate(problems) if index not in faults}


def problems_to_analyze(rows: list[Row], layout: Layout) -> list[Problem]:
    """One for each row. It needs no question or gold, and a bad row's has no gold."""
    problems, faults = _read(rows, layout, may_be_empty=True)
    _name_if_few(faults, rows, "not scored")
    golds = layout.fitted_to(rows[0], "gold").columns("gold")
    others = [name for name in rows[0].cells if name not in layout.columns("question")]
    if others and not any(row.find(name) for row in rows for name in golds):
        log.warning(
            f"No column is named {' or '.join(golds)}, so `correct` is null. "
            f"If the right answer is in {' or '.join(others[:10])}, name it with --gold."
        )
    return problems


def _name_if_few(faults: Faults, rows: list[Row], outcome: str) -> None:
    if len(faults) > FEW * len(rows):
        count = f" {len(faults)} of the {len(rows)} rows cannot be used." if len(faults) > 1 else ""
        raise StudyError(f"{next(iter(faults.values()))}{count}")
    for index in sorted(faults)[:MOST_NAMED]:
        log.warning(f"A row is {outcome}. {faults[index]}")
    if len(faults) > MOST_NAMED:
        log.warning(f"{len(faults) - MOST_NAMED} more rows are {outcome}.")


@contextmanager
def _noting(faults: Faults, index: int) -> Iterator[None]:
    try:
        yield
    except BadRow as fault:
        faults.setdefault(index, fault)


def _read(
    rows: list[Row], layout: Layout, may_be_empty: bool = False
) -> tuple[list[Problem], Faults]:
    """The rows are read together, since one can show what another means."""
    layout = layout.fitted_to(rows[0], "gold")
    for part in "question", "gold":  # a column that the user named must be there
        if getattr(layout, part) or not may_be_empty:
            rows[0].require_column(layout.columns(part), layout.advice(part))
    faults: Faults = {}
    questions, solutions, golds = ([""] * len(rows) for _ in range(3))
    for index, row in enumerate(rows):
        with _noting(faults, index):
            questions[index] = read_question(row, layout.columns("question"))
            solutions[index], golds[index] = _solution_and_gold(row, layout, may_be_empty)
    kind = _kind(rows, questions[0], golds, layout)
    columns = layout.columns("choices") or (choice_columns(rows[0]) if kind == "choice" else ())
    choices: list[tuple[str, ...]] = [()] * len(rows)
    for index, row in enumerate(rows):
        with _noting(faults, index):
            choices[index] = read_choices(row, columns)
    if kind == "number":
        golds = _with_decimal_points(rows, golds)
    elif kind == "yes-no":
        golds = [YES_NO.get(gold.lower(), gold) for gold in golds]
    elif kind == "choice":
        offered = [own or options_in(text) for own, text in zip(choices, questions, strict=True)]
        golds = [by_label(row, columns, gold) for row, gold in zip(rows, golds, strict=True)]
        golds = as_letters(rows, golds, offered)
    others = other_columns(rows, {*layout.columns("question"), *layout.columns("gold"), *columns})
    problems = []
    for index, row in enumerate(rows):
        written, own, worked = golds[index], choices[index], solutions[index]
        gold = KINDS[kind].read_gold(written, own) if written and index not in faults else None
        if written and gold is None:
            faults.setdefault(index, row.bad(_misfit(written, kind, layout)))
        problems.append(
            Problem(
                with_choices(questions[index], own),
                gold,
                steps=tuple(re.findall(r"<<([^<>=]+)=[^<>]*>>", worked)),  # as GSM8K marks them
                kind=kind,
                choices=own,
                solution=without_annotations(worked),
                paired_by=_id(row, layout) if layout.id and index not in faults else None,
                columns=others[index],
            )
        )
    return problems, faults


def _solution_and_gold(row: Row, layout: Layout, may_be_empty: bool) -> tuple[str, str]:
    if not may_be_empty:
        row.required(layout.columns("question"))
        row.required(layout.columns("gold"))
    solution, marker, gold = split_solution(row.text(layout.columns("gold")))
    if marker and not gold.strip():
        raise row.bad(f"no answer follows '{marker.strip()}'.")
    return solution, gold.strip()


def _misfit(gold: str, kind: str, layout: Layout) -> str:
    cause = f"'{gold[:60]}' is not {EXPECTED.get(kind, 'an answer')}."
    if layout.kind:
        return cause
    others = "number, text or math" if kind == "choice" else "text or math"
    return f"{cause} For other answers, name the kind {others} with {layout.way_to_name('kind')}."


def split_solution(gold: str) -> tuple[str, str, str]:
    """The working, a marker and the answer. GSM8K's files have "#### 18", "A: 18" or "# 18"."""
    if "####" not in gold and (marker := re.search(r"\nA: (?=.*+\s*+\Z)|\A# (?=-?\d)", gold)):
        return gold[: marker.start()], marker[0], gold[marker.end() :]
    return gold.rpartition("####")


def without_annotations(solution: str) -> str:
    return re.sub("<<[^<>]*>>", "", solution).strip()


def read_question(row: Row, columns: Sequence[str]) -> str:
    body = "" if "body" in columns else row.text(["body"]).strip()  # SVAMP's story
    return f"{body} {row.text(columns).strip()}".strip()


def _id(row: Row, layout: Layout) -> str:
    """One program saves the id 7 as 7, and another as 7.0."""
    return re.sub(r"^(\d+)\.0$", r"\1", row.required(layout.columns("id")))


def _kind(rows: list[Row], question: str, golds: list[str], layout: Layout) -> str:
    if layout.kind and layout.kind.lower() not in KINDS:
        raise StudyError(f"The kind '{layout.kind}' is unknown. {suggest(layout.kind, KINDS)}")
    if layout.kind or layout.choices:
        return (layout.kind or "choice").lower()
    if {gold.lower() for gold in golds} in ({"y", "n"}, {"t", "f"}):
        return "yes-no"
    # By majority, so that an error names the odd row.
    kinds = Counter(recognise_kind(gold) for gold in golds if gold)
    kind = max(kinds, key=kinds.__getitem__, default="number")
    return "choice" if kind == "number" and _are_choices(rows, question, golds) else kind


def _are_choices(rows: list[Row], question: str, golds: list[str]) -> bool:
    """Whether golds that are no letters are choices all the same: their texts or positions."""
    if columns := choice_columns(rows[0]):
        cells = (str(row.cells.get(name)) for row in rows for name in columns)
        may_be_operands = set(columns) <= {"a", "b", "c"}
        if may_be_operands and all(parse_number(cell) is not None for cell in cells):
            return False
        return any(holds_choices(row, columns) for row in rows)
    options = options_in(question)
    words = (gold for gold in golds if gold and parse_number(gold.replace(",", "")) is None)
    return bool(options and KINDS["choice"].read_gold(golds[0], options)) and any(words)


def _with_decimal_points(rows: list[Row], golds: list[str]) -> list[str]:
    """One answer such as 0,125 shows that a file's commas may be decimal."""
    pairs = [(row, gold.translate(WIDE_DIGITS)) for row, gold in zip(rows, golds, strict=True)]
    signs = (f"where {r.place} has {gold}" for r, gold in pairs if DECIMAL_COMMA.fullmatch(gold))
    why = rows[0].decimal_comma or next(signs, "")
    golds = [replace(row, decimal_comma=why).with_decimal_point(gold) for row, gold in pairs]
    if why and not rows[0].decimal_comma:
        log.warning(f"A comma in an answer is read as a decimal point {why}.")
    return golds


def repeats(problems: dict[int, Problem]) -> dict[int, int]:
    """The index of each row that repeats a problem, and of the first."""
    first: dict[str, int] = {}
    originals = {index: first.setdefault(each.id, index) for index, each in problems.items()}
    return {index: original for index, original in originals.items() if index != original}


def _conflicts(rows: list[Row], problems: dict[int, Problem]) -> Faults:
    """All rows of a question that has two answers, since nothing says which is right."""
    faults, again = {}, repeats(problems)
    for index, original in again.items():
        problem, earlier, place = problems[index], problems[original], rows[original].place
        if earlier.question != problem.question:
            raise rows[index].error(f"{place} has the same id, but another question.")
        if earlier.gold != problem.gold:
            here, there = (KINDS[each.kind].show(each.gold or "0") for each in (problem, earlier))
            faults[index] = rows[index].bad(
                f"the answer is {here}, but {place} gives {there} for it."
            )
    disputed = {problems[index].id for index in faults}
    for index, problem in problems.items():
        if problem.id in disputed:
            faults.setdefault(index, rows[index].bad("another row gives another answer for it."))
    return faults
