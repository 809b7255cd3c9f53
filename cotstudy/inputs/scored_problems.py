"""Reads the problems of a file that brings its own scores, and so needs no question and no gold."""

from dataclasses import replace

from cotstudy.errors import StudyError
from cotstudy.inputs.conversations import CONVERSATION_COLUMN
from cotstudy.inputs.layout import Layout
from cotstudy.inputs.rows import read_problems, usable_problems
from cotstudy.records import Problem
from cotstudy.table_row import InputRow

USUAL_ID_COLUMNS = ("doc_id", "id", "problem_id", "question_id", "task_id", "instance_id")


def with_id_if_no_question(layout: Layout, row: InputRow) -> Layout:
    """Choose a usual column of ids, such as `id`, for a file that has no questions.

    A problem needs a question or an id, so that it can be matched across runs. Raise an error if
    the row has neither, and no conversation from which to take the question.
    """
    if layout.id or layout.question or row.present_columns(layout.columns("question")):
        return layout
    if id_columns := row.present_columns(USUAL_ID_COLUMNS):
        return replace(layout, id=id_columns[0])
    if not row.has_column(CONVERSATION_COLUMN):
        advice = " Name the column that tells problems apart with --id."
        row.require_column(USUAL_ID_COLUMNS, advice)
    return layout


def scored_problems(rows: list[InputRow], layout: Layout) -> dict[int, Problem]:
    """Return the problems of a file that brings its own scores (--score), by their rows' indexes.

    Such a file's gold answers are not used for grading, but only shown in reports and to judges. So
    golds that we cannot parse are kept as text, and if even that fails they are dropped.
    """
    layout = layout.with_fallback_column(rows[0], "gold")
    # A problem needs an id or else a question, to be matched across runs.
    layout = replace(layout, optional_roles=("question", "gold") if layout.id else ("gold",))
    if not layout.kind and not _has_readable_golds(rows, layout):
        layout = replace(layout, kind="text")
        if not _has_readable_golds(rows, layout):
            rows = [_without_gold(row, layout) for row in rows]
    problems = usable_problems(rows, layout)
    return {
        index: replace(problem, question=problem.question or f"Problem {problem.id}")
        for index, problem in problems.items()
    }


def _has_readable_golds(rows: list[InputRow], layout: Layout) -> bool:
    """Tell whether any row has a gold answer, and all the rows can be read as problems.

    The golds are parsed as the kind of answer, such as a number, that is named or else inferred.
    """
    # A missing id or question is reported later, and says nothing of the golds.
    lenient_layout = replace(layout, id=None, optional_roles=("question", "gold"))
    try:
        problems = read_problems(rows, lenient_layout)
    except StudyError:
        return False
    return any(problem.gold is not None for problem in problems)


def _without_gold(row: InputRow, layout: Layout) -> InputRow:
    """Return the row with its gold's cell emptied, if it has one."""
    gold_columns = row.present_columns(layout.columns("gold"))
    return replace(row, cells=row.cells | dict.fromkeys(gold_columns))
