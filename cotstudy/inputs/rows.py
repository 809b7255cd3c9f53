"""Turns rows of questions and gold answers into problems.

A file's rows are read together, since one row can show what another means: which kind of answer
the file has, or whether its choices are counted from 0 or from 1.
"""

import logging
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, TypeVar

from cotstudy.errors import StudyError
from cotstudy.inputs.choices import (
    choice_columns,
    holds_choices,
    label_as_letter,
    options_in,
    read_choices,
    with_choices,
)
from cotstudy.inputs.layout import Layout, other_columns
from cotstudy.kinds import KINDS, Gold, Kind
from cotstudy.reader import parse_number
from cotstudy.records import Answer, Hint, Problem
from cotstudy.table_row import BadRow, InputRow, parse_nested_cell

log = logging.getLogger(__name__)

# Published sets have a few bad or repeated rows, so this share of a file's rows is tolerated.
TOLERATED_SHARE = 0.05
MAX_NAMED_BAD_ROWS = 20
MAX_INFERRED_LABELS = 20  # a file with more distinct golds is not taken to be a classification
CALCULATOR_NOTE = re.compile(r"<<(?P<expression>[^<>=]+)=[^<>]*>>")  # GSM8K's <<9*2=18>>
# Some copies of GSM8K have one of these in place of the "####" before the answer.
RARER_ANSWER_MARKER = re.compile(
    r"\nA: (?=.*+\s*+\Z)"  # "A: 18" as the last line
    r"|\A# (?=-?\d)"  # "# 18" as the whole cell
)

RowErrors = dict[int, BadRow]  # the first error of each bad row, by the row's index
Value = TypeVar("Value")


@dataclass(frozen=True)
class GoldCell:
    """What a row's gold column holds: the accepted answers, perhaps after a worked solution."""

    solution: str = ""
    answers: list[str] = field(default_factory=list)


def read_problems(
    rows: list[InputRow], layout: Layout, allow_missing: bool = False
) -> list[Problem]:
    """Return a problem for each row, or raise the first error if any row is bad.

    With `allow_missing`, a row needs neither a question nor a gold.
    """
    problems, errors = _problems_and_errors(rows, layout, allow_missing)
    if errors:
        raise next(iter(errors.values()))
    return problems


def usable_problems(
    rows: list[InputRow], layout: Layout, allow_missing: bool = False
) -> dict[int, Problem]:
    """Return the problems by the index of their rows, leaving out bad rows with a warning.

    It is an error if more than `TOLERATED_SHARE` of the rows are bad. With `allow_missing`, a row
    needs neither a question nor a gold.
    """
    problems, errors = _problems_and_errors(rows, layout, allow_missing)
    readable = {index: problem for index, problem in enumerate(problems) if index not in errors}
    errors |= _conflicting_gold_errors(rows, readable)
    _report_bad_rows(errors, rows, outcome="left out")
    return {index: problem for index, problem in readable.items() if index not in errors}


def problems_to_analyze(rows: list[InputRow], layout: Layout) -> list[Problem]:
    """Return a problem for every row of a file whose replies are to be analyzed.

    A row needs neither a question nor a gold. A bad row gets a warning and no gold, so its reply is
    read but not scored. It is an error if more than `TOLERATED_SHARE` of the rows are bad.
    """
    problems, errors = _problems_and_errors(rows, layout, allow_missing=True)
    _report_bad_rows(errors, rows, outcome="not scored")
    _warn_if_no_gold_column(rows, layout)
    return problems


def _warn_if_no_gold_column(rows: list[InputRow], layout: Layout) -> None:
    """Warn that nothing is scored if no row has a gold column, and list those that might be it."""
    gold_columns = layout.with_fallback_column(rows[0], "gold").columns("gold")
    candidate_columns = [name for name in rows[0].cells if name not in layout.columns("question")]
    if candidate_columns and not any(row.present_columns(gold_columns) for row in rows):
        log.warning(
            f"No column is named {' or '.join(gold_columns)}, so `correct` is null. "
            f"If the right answer is in {' or '.join(candidate_columns[:10])}, name it with --gold."
        )


def _report_bad_rows(errors: RowErrors, rows: list[InputRow], outcome: str) -> None:
    """Raise an error if over `TOLERATED_SHARE` of the rows are bad, and otherwise warn of them.

    `outcome` tells the user what happens to a bad row: "left out" or "not scored".
    """
    if len(errors) > TOLERATED_SHARE * len(rows):
        message = str(next(iter(errors.values())))
        if len(errors) > 1:
            message += f" {len(errors)} of the {len(rows)} rows cannot be used."
        raise StudyError(message)
    for index in sorted(errors)[:MAX_NAMED_BAD_ROWS]:
        log.warning(f"A row is {outcome}. {errors[index]}")
    if len(errors) > MAX_NAMED_BAD_ROWS:
        log.warning(f"{len(errors) - MAX_NAMED_BAD_ROWS} more rows are {outcome}.")


def _problems_and_errors(
    rows: list[InputRow], layout: Layout, allow_missing: bool = False
) -> tuple[list[Problem], RowErrors]:
    """Return a problem for every row, and the first error of each bad row by the row's index.

    The problem of a bad row has no gold. A hint is an answer that the question suggested to the
    model. With `allow_missing`, a row needs neither a question nor a gold.
    """
    errors: RowErrors = {}

    def read_every_row(read: Callable[[InputRow], Value], default: Any) -> list[Value]:
        """Return `read(row)` for each row, or `default` where that raises `BadRow`.

        The error goes into the enclosing `errors`, unless the row has an earlier one there.
        """
        values = [default] * len(rows)
        for index, row in enumerate(rows):
            try:
                values[index] = read(row)
            except BadRow as error:
                errors.setdefault(index, error)
        return values

    # Read the cells as text.
    layout = layout.with_fallback_column(rows[0], "gold")
    _require_question_and_gold(rows[0], layout, allow_missing)
    question_columns = layout.columns("question")
    gold_columns = layout.columns("gold")
    hint_columns = layout.columns("hint")
    questions = read_every_row(
        lambda row: read_question(row, question_columns, allow_missing), default=""
    )
    gold_cells = read_every_row(
        lambda row: _read_gold_cell(row, gold_columns, allow_missing), default=GoldCell()
    )
    ids = read_every_row(lambda row: _read_id(row, layout) if layout.id else None, default=None)
    first_golds = [cell.answers[0] for cell in gold_cells if cell.answers]
    kind_name = _infer_kind(rows, questions[0], first_golds, layout)
    kind = KINDS[kind_name]
    option_columns = layout.columns("choices")
    if not option_columns and kind_name in ("choice", "choice-set"):
        option_columns = choice_columns(rows[0])
    choices = read_every_row(lambda row: read_choices(row, option_columns), default=())
    hint_texts = read_every_row(
        lambda row: _answer_texts(row, [row.text(hint_columns)]), default=[]
    )

    # Interpret all golds and hints together, as one row may show what another's 2 or B means.
    golds = []
    hints = []
    for index, row in enumerate(rows):
        options = choices[index] or options_in(questions[index])
        gold_texts = _split_list_of_golds(gold_cells[index].answers, row, kind, options)
        golds.append(_answers_in_context(gold_texts, row, option_columns, options))
        hints.append(_answers_in_context(hint_texts[index], row, option_columns, options))
    _warn_of_split_golds(rows, golds)
    labels = kind.labels(list(chain.from_iterable(golds)))
    gold_texts_by_row, hint_texts_by_row = _unambiguous_texts(kind, golds, hints)
    user_columns = other_columns(rows, {*question_columns, *gold_columns, *option_columns})

    # Parse each row's answers, and build its problem.
    problems = []
    for index, row in enumerate(rows):
        options = labels or choices[index]
        answers, gold_error = _parse_golds(gold_texts_by_row[index], kind_name, options, layout)
        hint, hint_error = _parse_hint(hint_texts_by_row[index], kind, options, layout)
        if cause := gold_error or hint_error:
            errors.setdefault(index, row.skippable_error(cause))
        is_usable = index not in errors
        if not is_usable:
            answers = []
        if kind_name == "choice-set" and answers:  # its list is one answer, and not several
            answers = [kind.read_gold(", ".join(map(str, answers)), options) or ""]
        steps, solution = _steps_and_solution(row, gold_cells[index])
        problem = Problem(
            question=with_choices(questions[index], choices[index]),
            gold=answers[0] if answers else None,
            steps=steps,
            kind=kind_name,
            choices=choices[index],
            solution=solution,
            paired_by=ids[index],
            columns=user_columns[index],
            also=tuple(answers[1:]),
            labels=labels,
            hint=hint,
        )
        problems.append(problem)
    return problems, errors


def _parse_golds(
    texts: list[str], kind_name: str, options: Sequence[str], layout: Layout
) -> tuple[list[Answer], str]:
    """Parse a row's golds into distinct answers, with an error message or "" if all are valid."""
    texts_by_answer = {KINDS[kind_name].read_gold(text, options): text for text in texts}
    answers = [answer for answer in texts_by_answer if answer is not None]
    if None in texts_by_answer:  # `read_gold` gives None for a text that it cannot parse.
        return answers, _wrong_kind_message(texts_by_answer[None], kind_name, layout)
    return answers, ""


def _parse_hint(
    texts: list[str], kind: Kind, options: Sequence[str], layout: Layout
) -> tuple[Hint | None, str]:
    """Parse the answer that a row's question suggested to the model, if there is one.

    Return that hint or None, and an error message or "". `texts` has at most one text.
    """
    if not texts:
        return None, ""
    hinted_answer = kind.read_gold(texts[0], options)
    if hinted_answer is None:
        return None, f"the hint '{texts[0][:60]}' is no possible answer."
    return Hint(kind.show(hinted_answer), layout.hint_words), ""


def _require_question_and_gold(row: InputRow, layout: Layout, allow_missing: bool) -> None:
    """Raise an error if the row lacks a question column or a gold column.

    With `allow_missing`, only a column that the user named is required.
    """
    for role in "question", "gold":
        is_named_by_user = layout.name_from_user(role)
        if is_named_by_user or not allow_missing:
            row.require_column(layout.columns(role), layout.missing_column_advice(role))


def _warn_of_split_golds(rows: list[InputRow], golds: list[list[Gold]]) -> None:
    """Warn if gold cells such as "4|5" were split into several accepted answers.

    Only in a CSV file or workbook is that a guess. Other formats have real lists.
    """
    split_rows = [row for row, row_golds in zip(rows, golds, strict=True) if len(row_golds) > 1]
    if split_rows and split_rows[0].is_csv_or_excel:
        place = split_rows[0].place
        log.warning(f"{len(split_rows)} answer(s) are read as lists; the first is {place}.")


def _steps_and_solution(row: InputRow, gold_cell: GoldCell) -> tuple[tuple[str, ...], str]:
    """Return a problem's steps and worked solution: its task's, or else those in its gold cell."""
    # In a GSM8K solution, each note such as <<9*2=18>> is one step.
    steps = row.task_extras.get("steps", CALCULATOR_NOTE.findall(gold_cell.solution))
    solution = row.task_extras.get("solution", without_annotations(gold_cell.solution))
    return tuple(map(str, steps)), str(solution)


def _answers_in_context(
    texts: list[str], row: InputRow, option_columns: Sequence[str], options: Sequence[str]
) -> list[Gold]:
    """Wrap each answer's text in a `Gold`, with the row and options needed to interpret it.

    Where a data set labels its own choices, such as 1 to 4, the answer "2" first becomes "B".
    """
    return [Gold(label_as_letter(row, option_columns, text), row, options) for text in texts]


def _unambiguous_texts(
    kind: Kind, golds: list[list[Gold]], hints: list[list[Gold]]
) -> tuple[list[list[str]], list[list[str]]]:
    """Return each row's golds and hints as texts that mean the same without the rest of the file.

    For example, the gold 2 becomes C if other rows show that the choices are counted from 0. A hint
    is an answer that the question suggested to the model, and is written as a gold is.
    """
    all_answers = list(chain(*golds, *hints))
    texts = iter(kind.disambiguate_golds(all_answers) if all_answers else [])
    # The texts come in the same order, so each row takes as many as it gave.
    gold_texts = [list(islice(texts, len(row_golds))) for row_golds in golds]
    hint_texts = [list(islice(texts, len(row_hints))) for row_hints in hints]
    return gold_texts, hint_texts


def _read_gold_cell(row: InputRow, columns: Sequence[str], allow_missing: bool) -> GoldCell:
    """Read a row's gold: a list of accepted answers, or one answer after any worked solution.

    In GSM8K, for example, the cell is "9 * 2 = 18 #### 18". A blank or absent cell is an error,
    unless `allow_missing` is set.
    """
    list_cells = [cell for name in columns for cell in row.find(name) if isinstance(cell, list)]
    if list_cells:
        answers = _answer_texts(row, list_cells[0])
        if not answers:
            raise row.skippable_error("the answer is an empty list.")
        return GoldCell(answers=answers)
    text = row.text(columns) if allow_missing else row.required_text(columns)
    solution, marker, gold = split_solution(text)
    if marker and not gold.strip():
        raise row.skippable_error(f"no answer follows '{marker.strip()}'.")
    return GoldCell(solution, _answer_texts(row, [gold]))


def _split_list_of_golds(
    golds: list[str], row: InputRow, kind: Kind, options: Sequence[str]
) -> list[str]:
    """Split a gold such as "4|5" or "[4, 5]" into its accepted answers.

    This applies only to CSV files and workbooks, whose cells can hold a list only as text.
    """
    if not row.is_csv_or_excel or not golds:
        return golds
    cell = golds[0]  # such a row has one gold at most
    looks_like_list = kind.LIST.fullmatch(cell)
    if not looks_like_list or cell in options:  # A choice's own text may look like a list.
        return golds
    answers = parse_nested_cell(cell)
    if not isinstance(answers, list):
        answers = cell.split("|" if "|" in cell else " or ")
    return _answer_texts(row, answers) or golds


def _answer_texts(row: InputRow, values: list[object]) -> list[str]:
    """Convert values from the row to stripped texts, and drop the empty ones."""
    texts = [row.as_text("answer", value).strip() for value in values]
    return [text for text in texts if text]


def _wrong_kind_message(gold: str, kind_name: str, layout: Layout) -> str:
    """Write the error for a gold that is not of the expected kind of answer, such as a number.

    The message quotes the first line of the kind's docstring: "'Paris' is not a number such as 18,
    1,250 or 0.5." If the user named no kind, it also says how to name one.
    """
    docstring = KINDS[kind_name].__doc__ or f"An answer of the kind {kind_name}"
    description = docstring.strip().partition("\n")[0]
    cause = f"'{gold[:60]}' is not {description[0].lower()}{description[1:].rstrip('.')}."
    if layout.kind:
        return cause
    other_kinds = "text or math, or label for classes,"
    if kind_name == "choice":
        other_kinds = f"number, {other_kinds}"
    setting = layout.flag_or_key("kind")
    return f"{cause} For other answers, name the kind {other_kinds} with {setting}."


def split_solution(gold: str) -> tuple[str, str, str]:
    """Split a gold in GSM8K's format into its worked solution, its marker ("####") and its answer.

    Without a marker, all of the text is the answer.
    """
    if "####" not in gold and (marker := RARER_ANSWER_MARKER.search(gold)):
        return gold[: marker.start()], marker[0], gold[marker.end() :]
    return gold.rpartition("####")


def without_annotations(solution: str) -> str:
    """Remove GSM8K's calculator notes, such as <<9*2=18>>, from a worked solution."""
    return re.sub("<<[^<>]*>>", "", solution).strip()


def read_question(row: InputRow, columns: Sequence[str], allow_missing: bool = False) -> str:
    """Return the row's question, preceded by the text of its `body` column if it has one.

    The SVAMP data set splits each problem into a story, in `body`, and a closing question.
    """
    is_body_the_question = "body" in columns
    body = "" if is_body_the_question else row.text(["body"]).strip()
    question = row.text(columns) if allow_missing else row.required_text(columns)
    return f"{body} {question.strip()}".strip()


def _read_id(row: InputRow, layout: Layout) -> str:
    """Return the row's id without a final ".0", since some programs save the id 7 as 7.0."""
    return re.sub(r"^(\d+)\.0$", r"\1", row.required_text(layout.columns("id")))


def _infer_kind(rows: list[InputRow], first_question: str, golds: list[str], layout: Layout) -> str:
    """Return the name of the file's kind of answer: the user's, or else the one its golds show.

    `text` and `math` are never inferred, since almost any gold could be one.
    """
    if layout.kind:
        return KINDS.canonical_name(layout.kind)
    if layout.choices:
        return "choice"
    distinct_golds = {gold.lower().replace("_", " ") for gold in golds}
    if distinct_golds in ({"y", "n"}, {"t", "f"}):  # These would otherwise pass for choices.
        return "yes-no"
    # The majority decides, so that an error names the odd row and not all the others.
    kind_counts = Counter(map(_apparent_kind, golds))
    commonest_kind = max(kind_counts, key=lambda name: kind_counts[name], default="number")
    if commonest_kind != "number":
        return commonest_kind
    if _is_multiple_choice(rows, first_question, golds):
        return "choice"
    are_words = all(re.fullmatch(r"[^\W\d][\w /&|-]*", gold) for gold in distinct_golds)
    are_repeated = 1 < len(distinct_golds) <= min(MAX_INFERRED_LABELS, len(golds) / 2)
    # A few words that recur, such as positive and negative, are the labels of a classification.
    return "label" if are_words and are_repeated else "number"


def _apparent_kind(gold: str) -> str:
    """Return "choice" for a letter, "yes-no" for a yes or a no, and "number" for anything else."""
    for kind_name in "choice", "yes-no":
        if KINDS[kind_name].read_gold(gold):
            return kind_name
    return "number"


def _is_multiple_choice(rows: list[InputRow], first_question: str, golds: list[str]) -> bool:
    """Tell whether a file is multiple choice although its golds are not letters.

    A file with columns of choices is, unless those are only a, b and c and hold only numbers.

    Without such columns, the first question must list options, as in "(A) red (B) blue". The first
    gold must name one of them ("red"), and not every gold may be a number.
    """
    if columns := choice_columns(rows[0]):
        cells = (str(row.cells.get(name)) for row in rows for name in columns)
        may_be_operands = set(columns) <= {"a", "b", "c"}  # as in a table of sums a + b
        if may_be_operands and all(parse_number(cell) is not None for cell in cells):
            return False
        return any(holds_choices(row, columns) for row in rows)
    options = options_in(first_question)
    if not (golds and options and KINDS["choice"].read_gold(golds[0], options)):
        return False
    return any(parse_number(gold.replace(",", "")) is None for gold in golds)


def repeated_rows(problems: dict[int, Problem]) -> dict[int, int]:
    """Map the index of each row that repeats a problem id to the index of the first such row."""
    first_index_by_id: dict[str, int] = {}
    repeats = {}
    for index, problem in problems.items():
        first_index = first_index_by_id.setdefault(problem.id, index)
        if index != first_index:
            repeats[index] = first_index
    return repeats


def _conflicting_gold_errors(rows: list[InputRow], problems: dict[int, Problem]) -> RowErrors:
    """Return an error for every row of a question whose rows give different golds.

    All of them count as bad, since nothing says which is right. Two different questions under one
    id cannot be skipped like this, so that error is raised.
    """
    errors = {}
    for index, first_index in repeated_rows(problems).items():
        row = rows[index]
        first_place = rows[first_index].place
        if problems[index].question != problems[first_index].question:
            raise row.error(f"{first_place} has the same id, but another question.")
        golds = _describe_golds(problems[index])
        first_golds = _describe_golds(problems[first_index])
        if golds != first_golds:
            cause = f"the answer is {golds}, but {first_place} gives {first_golds}."
            errors[index] = row.skippable_error(cause)
    disputed_ids = {problems[index].id for index in errors}
    for index, problem in problems.items():
        if problem.id in disputed_ids and index not in errors:
            errors[index] = rows[index].skippable_error("another row gives another answer for it.")
    return errors


def _describe_golds(problem: Problem) -> str:
    """Write the accepted answers, `gold` and those in `also`, sorted, as in "4 or 5"."""
    # These problems all have a gold, so `or` only turns the number 0 into the text "0".
    gold = problem.gold or "0"
    kind = KINDS[problem.kind]
    return " or ".join(sorted(kind.show(answer) for answer in (gold, *problem.also)))
