"""Problems from rows of questions and gold answers."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from cotstudy.chains.numbers import parse_number
from cotstudy.errors import StudyError, suggest
from cotstudy.files.row import Row, column_name
from cotstudy.records import Problem
from cotstudy.tasks.choices import as_letters, by_label, choice_columns, read_choices, with_choices
from cotstudy.tasks.kinds import KINDS, options_in, recognise_kind

log = logging.getLogger(__name__)

USUAL_COLUMNS = {
    "question": ("question", "input", "problem"),
    "gold": ("answer", "target", "gold"),
    "text": ("text", "generation", "completion", "response", "output"),
}
EXPECTED = {
    "number": "a number such as 18, 1,250 or 0.5",
    "choice": "one of the choices, or its letter",
    "yes-no": "yes or no",
}
NAME_THE_KIND = (
    " Letters and yes or no are recognised when every answer is one. For other answers, name the "
    "kind text or math: with `kind` in the problem set, or with --kind for import and analyze."
)
YES_NO = {"y": "yes", "t": "yes", "1": "yes", "n": "no", "f": "no", "0": "no"}
# A comma that cannot separate thousands.
DECIMAL_COMMA = re.compile(r"\D*((0\d*|\d{4,}),\d+|\d+([.\s]\d{3})*,(\d\d?|\d{4,}))\D*")
WIDE_DIGITS = str.maketrans("０１２３４５６７８９．，－", "0123456789.,-")


@dataclass(frozen=True)
class Layout:
    """What the user says of a table: the names of its columns, and the kind of its answers."""

    question: str | None = None
    gold: str | None = None
    text: str | None = None
    choices: str | None = None
    id: str | None = None
    kind: str | None = None

    def columns(self, part: str) -> Sequence[str]:
        if named := getattr(self, part):
            return [column_name(named)]
        taken = {column_name(each) for each in (self.question, self.gold, self.text) if each}
        return [name for name in USUAL_COLUMNS.get(part, ()) if name not in taken]


def read_problems(rows: list[Row], layout: Layout, may_be_empty: bool = False) -> list[Problem]:
    """One for each row. They are read together, since one row can show what another means."""
    _check_columns(rows, layout, may_be_empty)
    questions = [read_question(row, layout.columns("question")) for row in rows]
    written = [split_solution(row.text(layout.columns("gold"))) for row in rows]
    golds = [gold.strip() for _, _, gold in written]
    kind = _kind(rows[0], questions[0], golds, layout)
    columns = layout.columns("choices") or (choice_columns(rows[0]) if kind == "choice" else ())
    choices = [read_choices(row, columns) for row in rows]
    if kind == "number":
        golds = _with_decimal_points(rows, golds)
    elif kind == "yes-no":
        golds = [YES_NO.get(gold.lower(), gold) for gold in golds]
    elif kind == "choice":
        offered = [own or options_in(text) for own, text in zip(choices, questions, strict=True)]
        golds = [by_label(row, columns, gold) for row, gold in zip(rows, golds, strict=True)]
        golds = as_letters(rows, golds, offered)
    problems = []
    for row, question, (worked, marker, _), text, own in zip(
        rows, questions, written, golds, choices, strict=True
    ):
        gold = KINDS[kind].read_gold(text, own) if text else None
        if gold is None and (text or marker):
            advice = "" if layout.kind else NAME_THE_KIND
            raise row.error(f"'{text[:60]}' is not {EXPECTED.get(kind, 'an answer')}.{advice}")
        problems.append(
            Problem(
                with_choices(question, own),
                gold,
                steps=tuple(re.findall(r"<<([^<>=]+)=[^<>]*>>", worked)),  # as GSM8K marks them
                kind=kind,
                choices=own,
                solution=without_annotations(worked),
                paired_by=_id(row, layout) if layout.id else None,
            )
        )
    return problems


def _check_columns(rows: list[Row], layout: Layout, may_be_empty: bool) -> None:
    """A column that the user named must be there, even if it may be empty."""
    for part, key in ("question", "question"), ("gold", "answer"):
        names = layout.columns(part)
        if getattr(layout, part) or not may_be_empty:
            rows[0].require_column(names, f" Name it with --{part}, or `{key}` in a problem set.")
        if not may_be_empty:
            for row in rows:
                row.required(names)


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


def _kind(first: Row, question: str, golds: list[str], layout: Layout) -> str:
    if layout.kind and layout.kind.lower() not in KINDS:
        raise StudyError(f"The kind '{layout.kind}' is unknown. {suggest(layout.kind, KINDS)}")
    if layout.kind or layout.choices:
        return (layout.kind or "choice").lower()
    if {gold.lower() for gold in golds} in ({"y", "n"}, {"t", "f"}):
        return "yes-no"
    # By majority, so that an error names the odd row.
    kinds = Counter(recognise_kind(gold) for gold in golds if gold)
    kind = max(kinds, key=kinds.__getitem__, default="number")
    return "choice" if kind == "number" and _are_choices(first, question, golds) else kind


def _are_choices(first: Row, question: str, golds: list[str]) -> bool:
    """Whether golds that are no letters are the texts of choices. Numbers stay numbers."""
    columns = choice_columns(first)
    words = (gold for gold in golds if gold and parse_number(gold.replace(",", "")) is None)
    if not columns:
        options = options_in(question)
        return bool(options and KINDS["choice"].read_gold(golds[0], options)) and any(words)
    if any(words):
        return True
    if all(parse_number(str(first.cells[name])) is not None for name in columns):
        return False  # such as the operands a and b
    if any(golds):
        log.warning(
            f"{first.place}: the answers are numbers, so the choices in {', '.join(columns)} "
            "are not used. To use them, name the kind choice or write the answers as letters."
        )
    return not any(golds)


def _with_decimal_points(rows: list[Row], golds: list[str]) -> list[str]:
    """One answer such as 0,125 shows that a file's commas may be decimal."""
    pairs = [(row, gold.translate(WIDE_DIGITS)) for row, gold in zip(rows, golds, strict=True)]
    signs = (f"where {r.place} has {gold}" for r, gold in pairs if DECIMAL_COMMA.fullmatch(gold))
    why = rows[0].decimal_comma or next(signs, "")
    golds = [replace(row, decimal_comma=why).with_decimal_point(gold) for row, gold in pairs]
    if why and not rows[0].decimal_comma:
        log.warning(f"A comma in an answer is read as a decimal point {why}.")
    return golds


def repeats(read: Iterable[tuple[Row, Problem]]) -> dict[int, int]:
    """The index of each row that repeats a problem, and of the first. Their answers must agree."""
    first: dict[str, tuple[int, Row, Problem]] = {}
    found = {}
    for index, (row, problem) in enumerate(read):
        original, earlier_row, earlier = first.setdefault(problem.id, (index, row, problem))
        if earlier.question != problem.question:
            raise row.error(f"{earlier_row.place} has the same id, but another question.")
        if earlier.gold != problem.gold:
            here, there = (KINDS[each.kind].show(each.gold or "0") for each in (problem, earlier))
            raise row.error(f"the answer is {here}, but {earlier_row.place} gives {there} for it.")
        if original != index:
            found[index] = original
    return found


def without_repeats(read: list[tuple[Row, Problem]]) -> list[tuple[Row, Problem]]:
    if again := repeats(read):
        place = read[min(again)][0].place
        log.warning(f"{len(again)} repeated question(s) count once; the first is {place}.")
    return [pair for index, pair in enumerate(read) if index not in again]
