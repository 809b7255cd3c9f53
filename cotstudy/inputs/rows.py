"""Turns rows of questions and gold answers into problems.

A file's rows are read together, since one row can show what another means: which kind of answer
the file has, or whether its choices are counted from 0 or from 1.
"""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

from cotstudy.inputs.bad_rows import RowErrors, read_each_row, report_bad_rows
from cotstudy.inputs.choices import choice_columns, options_in, read_choices, with_choices
from cotstudy.inputs.conversations import split_conversations
from cotstudy.inputs.gold_cells import (
    GoldCell,
    nonempty_answer_texts,
    read_gold_cell,
    split_list_of_golds,
    steps_and_solution,
)
from cotstudy.inputs.golds import (
    ParsedAnswers,
    answers_in_context,
    parse_answers,
    unambiguous_texts,
    warn_of_split_golds,
)
from cotstudy.inputs.identity import conflict_errors, with_distinct_ids
from cotstudy.inputs.kind_inference import infer_kind
from cotstudy.inputs.layout import Layout, other_cells_by_row
from cotstudy.kinds import KINDS
from cotstudy.records import Problem
from cotstudy.table_row import InputRow

log = logging.getLogger(__name__)

NO_CHOICES: tuple[str, ...] = ()


@dataclass(frozen=True)
class RowTexts:
    """The texts in one row, before any is parsed as an answer. A bad cell's is empty."""

    question: str
    gold_cell: GoldCell
    hints: list[str]  # none or one
    id: str | None  # None unless the user named a column of ids


def read_problems(rows: list[InputRow], layout: Layout) -> list[Problem]:
    """Return a problem for each row, or raise the first error if any row is bad."""
    problems, errors = _problems_and_errors(rows, layout)
    if errors:
        raise next(iter(errors.values()))
    return problems


def usable_problems(rows: list[InputRow], layout: Layout) -> dict[int, Problem]:
    """Return the problems by the index of their rows, leaving out bad rows with a warning.

    It is an error if more than `TOLERATED_SHARE` of the rows are bad.
    """
    problems, errors = _problems_and_errors(rows, layout)
    readable = {index: problem for index, problem in enumerate(problems) if index not in errors}
    readable = with_distinct_ids(readable, layout)
    errors |= conflict_errors(rows, readable, layout)
    report_bad_rows(errors, rows, outcome="left out")
    return {index: problem for index, problem in readable.items() if index not in errors}


def problems_to_analyze(rows: list[InputRow], layout: Layout) -> list[Problem]:
    """Return a problem for every row of a file whose replies are to be analyzed.

    A row needs neither a question nor a gold. A bad row gets a warning and no gold, so its reply is
    read but not scored. It is an error if more than `TOLERATED_SHARE` of the rows are bad.
    """
    layout = replace(layout, optional_roles=("question", "gold"))
    problems, errors = _problems_and_errors(rows, layout)
    report_bad_rows(errors, rows, outcome="not scored")
    _warn_if_no_gold_column(rows, layout)
    return problems


def _warn_if_no_gold_column(rows: list[InputRow], layout: Layout) -> None:
    """Warn that nothing is scored if no row has a column of gold answers.

    The warning lists the file's other columns, since one may hold the golds under an unusual name.
    """
    # `columns` gives the names to look for, whether or not the file has them.
    gold_columns = layout.with_fallback_column(rows[0], "gold").columns("gold")
    candidate_columns = [name for name in rows[0].cells if name not in layout.columns("question")]
    if candidate_columns and not any(row.present_columns(gold_columns) for row in rows):
        log.warning(
            f"No column is named {' or '.join(gold_columns)}, so `correct` is null. "
            f"If the right answer is in {' or '.join(candidate_columns[:10])}, name it with --gold."
        )


def _problems_and_errors(rows: list[InputRow], layout: Layout) -> tuple[list[Problem], RowErrors]:
    """Return a problem for every row, and the first error of each bad row by the row's index.

    A bad row still gets a problem, but without a gold. Each function that is passed `errors` adds
    the errors that it finds.
    """
    errors: RowErrors = {}
    layout = layout.with_fallback_column(rows[0], "gold")
    rows, earlier_turns = split_conversations(rows, layout, errors)
    layout = _with_gold_optional_for_grader(rows[0], layout)
    _require_question_and_gold(rows[0], layout)

    texts = _read_texts(rows, layout, errors)
    first_golds = [gold for row_texts in texts for gold in row_texts.gold_cell.answers[:1]]
    questions_with_gold = [row_texts.question for row_texts in texts if row_texts.gold_cell.answers]
    kind_name = infer_kind(rows, questions_with_gold, first_golds, layout)
    choice_column_names = _columns_of_choices(rows[0], layout, kind_name)
    choices = read_each_row(
        rows, lambda row: read_choices(row, choice_column_names), NO_CHOICES, errors
    )
    labels, answers = _parse_all_answers(rows, texts, choices, kind_name, layout)
    used_columns = {*layout.columns("question"), *layout.columns("gold"), *choice_column_names}
    extra_cells = other_cells_by_row(rows, used_columns, layout.needs.quoted_columns)

    problems = []
    for index, row in enumerate(rows):
        if answers[index].error:
            errors.setdefault(index, row.skippable_error(answers[index].error))
        golds = [] if index in errors else answers[index].golds
        steps, solution = steps_and_solution(row, texts[index].gold_cell)
        problem = Problem(
            question=with_choices(texts[index].question, choices[index]),
            gold=golds[0] if golds else None,
            steps=steps,
            kind=kind_name,
            choices=choices[index],
            solution=solution,
            paired_by=texts[index].id,  # the id that matches this problem across runs
            columns=extra_cells[index],
            also=tuple(golds[1:]),  # the other accepted answers
            labels=labels,
            hint=answers[index].hint,
            messages=earlier_turns[index],
        )
        problems.append(problem)
    return problems, errors


def _with_gold_optional_for_grader(row: InputRow, layout: Layout) -> Layout:
    """Make the gold answer optional if the row has no such column and none is needed.

    No gold is needed if a grader, such as a judge model, decides which replies are right. The
    exception is an experiment in which a judge's prompt quotes "{gold}".
    """
    can_do_without_gold = layout.needs.has_grader and "gold" not in layout.needs.judged_columns
    if can_do_without_gold and not row.present_columns(layout.columns("gold")):
        return replace(layout, optional_roles=(*layout.optional_roles, "gold"))
    return layout


def _require_question_and_gold(row: InputRow, layout: Layout) -> None:
    """Raise an error if the row lacks a column for the question or for the gold answer.

    A column in `layout.optional_roles` may be absent, unless the user named it.
    """
    for role in "question", "gold":
        if layout.name_from_user(role) or role not in layout.optional_roles:
            row.require_column(layout.columns(role), layout.missing_column_advice(role))


def _read_texts(rows: list[InputRow], layout: Layout, errors: RowErrors) -> list[RowTexts]:
    """Read each row's question, gold answer, hinted answer and id as texts.

    A bad cell gets an empty default, and its error is added to `errors`.
    """
    question_columns = layout.columns("question")
    may_lack_question = "question" in layout.optional_roles
    no_hints: list[str] = []
    questions = read_each_row(
        rows,
        lambda row: read_question(row, question_columns, allow_missing=may_lack_question),
        default="",
        errors=errors,
    )
    gold_cells = read_each_row(
        rows, lambda row: read_gold_cell(row, layout), default=GoldCell(), errors=errors
    )
    hints = read_each_row(
        rows,
        # A hint has no usual column, so there is none unless the user named one.
        lambda row: nonempty_answer_texts(row, [row.text(layout.columns("hint"))]),
        default=no_hints,
        errors=errors,
    )
    ids = read_each_row(rows, lambda row: _read_id(row, layout), default=None, errors=errors)
    return list(map(RowTexts, questions, gold_cells, hints, ids))


def read_question(row: InputRow, columns: Sequence[str], allow_missing: bool = False) -> str:
    """Return the row's question, preceded by the text of its `body` column if it has one.

    The SVAMP data set splits each problem into a story, in `body`, and a closing question.
    """
    is_body_the_question = "body" in columns
    body = "" if is_body_the_question else row.text(["body"]).strip()
    question = row.text(columns) if allow_missing else row.required_text(columns)
    return f"{body} {question.strip()}".strip()


def _read_id(row: InputRow, layout: Layout) -> str | None:
    """Return the row's id, or None if the user named no column of ids.

    A final ".0" is dropped, since some programs save the id 7 as 7.0.
    """
    if not layout.id:
        return None
    return re.sub(r"^(\d+)\.0$", r"\1", row.required_text(layout.columns("id")))


def _columns_of_choices(row: InputRow, layout: Layout, kind_name: str) -> Sequence[str]:
    """Return the columns that hold a row's choices, or none if it is not multiple choice.

    A column that the user named always counts. Usual columns, such as A, B and C, are looked for
    only if the kind of answer is multiple choice.
    """
    if layout.choices or kind_name not in ("choice", "choice-set"):
        # This is empty unless the user named the column.
        return layout.columns("choices")
    return choice_columns(row)


def _parse_all_answers(
    rows: list[InputRow],
    texts: list[RowTexts],
    choices: Sequence[tuple[str, ...]],
    kind_name: str,
    layout: Layout,
) -> tuple[tuple[str, ...], list[ParsedAnswers]]:
    """Parse every row's golds and hint. Return the file's class labels, if any, and the answers.

    `choices` has the choices in each row's columns, and is empty for a row without any. The rows
    are parsed together, since one may show whether another's gold 2 counts from 0 or from 1.
    """
    kind = KINDS[kind_name]
    choice_column_names = _columns_of_choices(rows[0], layout, kind_name)
    golds = []
    hints = []
    for row, row_texts, row_choices in zip(rows, texts, choices, strict=True):
        options = row_choices or options_in(row_texts.question)  # The question may list them.
        gold_texts = split_list_of_golds(row_texts.gold_cell.answers, row, kind, options)
        golds.append(answers_in_context(gold_texts, row, choice_column_names, options))
        hints.append(answers_in_context(row_texts.hints, row, choice_column_names, options))
    warn_of_split_golds(rows, golds)

    # In a classification, the file's labels are every row's possible answers.
    labels = kind.labels(list(chain.from_iterable(golds)))
    # Settle what only the whole file can show, such as whether the gold 2 means B or C.
    golds_by_row, hints_by_row = unambiguous_texts(kind, golds, hints)
    answers = [
        parse_answers(row_golds, row_hints, kind_name, options=labels or row_choices, layout=layout)
        for row_golds, row_hints, row_choices in zip(
            golds_by_row, hints_by_row, choices, strict=True
        )
    ]
    return labels, answers
