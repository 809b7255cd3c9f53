"""Decides which rows of a file are the same problem, and gives each problem its id.

A problem is known by the id in a column that the user names. Without one, it is known by all that
the model is shown: its question, its earlier turns, and the columns that a prompt quotes.
"""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from cotstudy.digest import digest
from cotstudy.inputs.bad_rows import RowErrors
from cotstudy.inputs.layout import Layout
from cotstudy.kinds import KINDS
from cotstudy.records import Problem
from cotstudy.table_row import InputRow

# An import does not record its prompt. It is taken to have shown the columns with such names.
CONTEXT_COLUMN = re.compile(
    r"""
    (^|[\W_])
    (context|passage|document|table|code|image|audio|video|file)s?  # "retrieved_passages"
    ([ _](id|name|path|url))?$                                      # "image_path"
    """,
    re.VERBOSE,
)
# These end as a context's name does, but describe a reply or where it is kept.
OUTCOME_COLUMN = re.compile(r"status|exit|error|generat|predict|extract|output|respons|log|result")
MAX_QUOTED_GOLD_CHARACTERS = 60

Problems = dict[int, Problem]  # by the index of their rows


def shown_digest(problem: Problem, shown_columns: Collection[str]) -> str:
    """Return a digest of a problem's question, its earlier turns and its cells in these columns."""
    return digest([problem.question, problem.messages, _cells(problem, shown_columns)])


def with_distinct_ids(problems: Problems, layout: Layout) -> Problems:
    """Give separate ids to problems that have the same question but a different context.

    By default, a problem's id is a digest of its question. Two rows that ask "Who wrote it?" about
    different passages would then share an id, so each gets a digest of all that the model is shown.
    Other problems keep the default id, so that they still match stored runs.
    """
    if layout.id:  # The user named a column of ids.
        return problems
    indexes_by_question = defaultdict(list)
    for index, problem in problems.items():
        indexes_by_question[problem.question].append(index)

    shown_columns = _shown_columns(problems, layout)
    distinct_problems = dict(problems)
    for indexes in indexes_by_question.values():
        if len(indexes) == 1:
            continue
        ids = {index: shown_digest(problems[index], shown_columns) for index in indexes}
        if len(set(ids.values())) > 1:
            for index, problem_id in ids.items():  # `paired_by` overrides the default id.
                distinct_problems[index] = replace(problems[index], paired_by=problem_id)
    return distinct_problems


def _shown_columns(problems: Problems, layout: Layout) -> Collection[str]:
    """Return the columns that the model is shown beside the question.

    For an experiment, these are the columns that its prompts quote. A file of imported replies does
    not record its prompt, so we guess from column names such as `context` or `passage`.
    """
    if layout.is_for_experiment:
        return layout.needs.shown_columns
    names = {name for problem in problems.values() for name in problem.columns}
    return {
        name for name in names if CONTEXT_COLUMN.search(name) and not OUTCOME_COLUMN.search(name)
    }


def _cells(problem: Problem, column_names: Collection[str]) -> dict[str, Any]:
    """Return a problem's cells in those of the named columns that it has."""
    return {name: cell for name, cell in problem.columns.items() if name in column_names}


def first_index_by_repeat(problems: dict[int, Problem]) -> dict[int, int]:
    """Map the index of each row that repeats a problem id to the index of the first such row."""
    first_index_by_id: dict[str, int] = {}
    repeats = {}
    for index, problem in problems.items():
        first_index = first_index_by_id.setdefault(problem.id, index)
        if index != first_index:
            repeats[index] = first_index
    return repeats


def conflict_errors(rows: list[InputRow], problems: Problems, layout: Layout) -> RowErrors:
    """Return an error for every row of a problem whose rows disagree on the gold answer.

    All of those rows count as bad, since nothing says which is right. A worse conflict is raised
    and not returned: rows that share an id but show the model different things, such as different
    questions.
    """
    errors = {}
    for index, first_index in first_index_by_repeat(problems).items():
        problem = problems[index]
        first_problem = problems[first_index]
        first_place = rows[first_index].place
        if difference := _shown_difference(problem, first_problem, layout):
            raise rows[index].error(f"{first_place} has the same id, but {difference}.")
        if _gold_texts(problem) != _gold_texts(first_problem):
            errors[index] = rows[index].skippable_error(
                f"the answer is {_describe_golds(problem)}, but {first_place} gives "
                f"{_describe_golds(first_problem)}."
                + unshown_context_advice(problem, first_problem, layout)
            )
    disputed_ids = {problems[index].id for index in errors}
    for index, problem in problems.items():
        if problem.id in disputed_ids and index not in errors:
            errors[index] = rows[index].skippable_error("another row gives another answer for it.")
    return errors


def _shown_difference(first: Problem, second: Problem, layout: Layout) -> str:
    """Describe how two problems differ in what the model is shown, as in "another question".

    Return "" if the model is shown the same for both.
    """
    if first.question != second.question:
        return "another question"
    if first.messages != second.messages:
        return "other earlier turns"
    for name in sorted(layout.needs.shown_columns):
        if first.columns.get(name) != second.columns.get(name):
            return f"another {name}"
    return ""


def unshown_context_advice(first: Problem, second: Problem, layout: Layout) -> str:
    """Advise the user to show the model a column, such as `passage`, in which two problems differ.

    The caller has found that the prompts make these problems look the same. Return a sentence to
    append to its message, or "" if no such column differs.
    """
    if not layout.is_for_experiment:  # Imported replies have no prompt to change.
        return ""
    for name, cell in first.columns.items():
        if CONTEXT_COLUMN.search(name) and cell != second.columns.get(name):
            return (
                f" The rows differ in `{name}`, which the model is not shown. "
                f"To show it, put {{{name}}} in a condition's `system` or `instruction`."
            )
    return ""


def _gold_texts(problem: Problem) -> list[str]:
    """Return the answers that count as right, as their kind writes them, in sorted order."""
    golds = [gold for gold in (problem.gold, *problem.also) if gold is not None]
    return sorted(KINDS[problem.kind].show(gold) for gold in golds)


def _describe_golds(problem: Problem) -> str:
    """Write the accepted answers for a message, as in "4 or 5"."""
    return " or ".join(_gold_texts(problem))[:MAX_QUOTED_GOLD_CHARACTERS]
