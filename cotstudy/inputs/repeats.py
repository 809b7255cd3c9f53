"""Joins the rows of an import that ask the same problem, and numbers their replies as repeats."""

import logging
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

from cotstudy import limits
from cotstudy.digest import digest
from cotstudy.inputs.bad_rows import TOLERATED_SHARE
from cotstudy.inputs.harnesses.table import HarnessLog
from cotstudy.inputs.layout import Layout
from cotstudy.inputs.scored_problems import USUAL_ID_COLUMNS
from cotstudy.records import Problem, Reply
from cotstudy.table_row import InputRow

log = logging.getLogger(__name__)

MAX_LABEL_CHARACTERS = 30  # A label is a yes or a no. A warning may quote any other text.
# The last word of the name of a column that holds part of what the model was shown.
INPUT_NAME = re.compile(
    r"""
    (^|[\W_])
    (context|passage|document|table|code|prompt|messages|system|choices|options  # gold_passage
    |image|audio|video|file)
    s?([ _](id|name|path|url))?$                                                 # image_path
    """,
    re.VERBOSE,
)
# Part of the name of a column that describes a reply or its grading, such as judge_explanation.
OUTCOME_NAME = re.compile(
    "answer|respons|reply|output|complet|predict|extract|pars|reason|think|rationale|explan|solution"
    "|judg|grad|scor|verdict|feedback|critique|error|note|time|date|created|sample|run|seed"
)
# The name of a column that may say how a row was asked, such as reasoning_effort.
SETTING_NAME = re.compile(
    r"(.*[ _])?(effort|thinking|reasoning|budget|temperature|setting|variant|method)"
)


@dataclass(frozen=True)
class RowGroup:
    """A problem, with the indexes of the rows that hold its replies."""

    problem: Problem
    indexes: list[int]


def with_harness_ids_if_needed(table: HarnessLog) -> HarnessLog:
    """Identify the problems of an lm-eval or Inspect log by its ids, if their questions recur.

    Problems are normally matched across runs by their questions, since a harness that shuffles may
    number them afresh. But an agent's task, for example, may give every problem the same
    instruction and different files.
    """
    layout = table.layout
    if layout.id or table.id_column is None:
        return table
    columns = [*layout.columns("question"), "choices"]
    questions = {repr([row.find(name) for name in columns]) for row in table.rows}
    ids = {repr(row.cells.get(table.id_column)) for row in table.rows}
    # A data set may repeat a few questions. That is tolerated, so that the log still matches our
    # own runs by question. A log that is imported with --score gets no such allowance.
    tolerated_count = 0 if layout.score else TOLERATED_SHARE * len(ids)
    if len(ids) - len(questions) <= tolerated_count:
        return table
    return replace(table, layout=replace(layout, id=table.id_column))


def group_rows(problems: dict[int, Problem], table: HarnessLog) -> list[RowGroup]:
    """Group a table's rows by problem. `problems` has each usable row's problem, by its index.

    Rows with the same id hold replies to one problem. Without a column of ids, the question serves
    as the id. But if only a few questions recur, we assume that the data set itself has duplicates.
    Each row then stays a problem of its own, as it does in published scores.
    """
    indexes_by_id = defaultdict(list)
    for index, problem in problems.items():
        indexes_by_id[problem.id].append(index)
    groups = [RowGroup(problems[indexes[0]], indexes) for indexes in indexes_by_id.values()]
    if table.layout.id and not table.is_from_harness:
        _warn_of_ids_that_ask_the_same(groups, table.rows, table.layout)
    extra_row_count = len(problems) - len(groups)
    if not extra_row_count:
        return groups

    are_few = extra_row_count <= TOLERATED_SHARE * len(table.rows)
    if not table.layout.id and are_few:
        return _with_a_problem_for_each_row(groups, problems, table.rows)
    if not table.layout.id:
        _warn_of_unnamed_ids(groups, table.rows)
    # With --vote, the majority of a problem's rows gives its answer.
    role_of_rows = "vote" if table.layout.vote else "are its repeats"
    log.info(f"{len(problems)} rows hold {len(groups)} problems. A problem's rows {role_of_rows}.")
    return groups


def _with_a_problem_for_each_row(
    groups: list[RowGroup], problems: dict[int, Problem], rows: list[InputRow]
) -> list[RowGroup]:
    """Split the groups so that each row is a problem of its own, and warn of the repeated ones."""
    single_rows = []
    repeated_indexes = []
    for group in groups:
        first_index, *later_indexes = group.indexes
        single_rows.append(RowGroup(group.problem, [first_index]))
        repeated_indexes += later_indexes
        for occurrence, index in enumerate(later_indexes, start=1):
            # Runs are compared by `paired_by`, so a question's nth occurrence gets its own key.
            paired_by = digest([group.problem.id, occurrence])
            single_rows.append(RowGroup(replace(problems[index], paired_by=paired_by), [index]))
    log.warning(
        f"{len(repeated_indexes)} repeated question(s) count each time; the first is "
        f"{rows[min(repeated_indexes)].place}."
    )
    return sorted(single_rows, key=lambda group: group.indexes[0])


def check_rows_are_one_run(groups: list[RowGroup], rows: list[InputRow]) -> None:
    """Raise an error if rows of the same problem name different models or conditions.

    Each model and condition needs a run of its own. If the rows differ in a column that only looks
    like a condition, such as `effort`, log a warning instead.
    """
    for column in "model", "condition":
        if row := _first_row_that_differs(groups, rows, column):
            raise row.error(
                f"an earlier row has this problem under another {column}. To make a run for each "
                f"{column}, leave out --{column}; or import only the rows of one."
            )
    for column in filter(SETTING_NAME.fullmatch, rows[0].cells):
        if any(_is_prose(row.cells.get(column)) for row in rows):
            continue  # A column named `thinking` may hold the model's text, and not a setting.
        if row := _first_row_that_differs(groups, rows, column):
            log.warning(
                f"{row.place}: an earlier row has this problem with another {column}, and the two "
                "count as one run. If that column is the condition, name it with "
                "--condition-column."
            )


def _warn_of_unnamed_ids(groups: list[RowGroup], rows: list[InputRow]) -> None:
    """Warn if rows count as one problem for having the same question, yet differ in their ids.

    The ids are in a column such as `id`, which the user did not name with --id.
    """
    for column in rows[0].present_columns(USUAL_ID_COLUMNS):
        if row := _first_row_that_differs(groups, rows, column):
            log.warning(
                f"{row.place}: an earlier row has this question under another {column}, and the "
                f"two count as one problem. If they are different problems, add --id {column}."
            )


def _first_row_that_differs(
    groups: list[RowGroup], rows: list[InputRow], column: str
) -> InputRow | None:
    """Return the first row whose cell in a column is not that of its problem's first row."""
    for group in groups:
        first_row, *later_rows = (rows[index] for index in group.indexes)
        first_text = str(first_row.cells.get(column)).strip()
        for row in later_rows:
            if str(row.cells.get(column)).strip() != first_text:
                return row
    return None


def with_row_cells(
    groups: list[RowGroup], problems: dict[int, Problem], replies_by_row: list[list[Reply]]
) -> list[list[Reply]]:
    """Give each reply the cells of its own row, wherever a problem has several rows.

    A problem keeps only its first row's columns. But a column such as `is_faithful` may hold the
    user's yes-or-no label of each reply, which differs from row to row. The user may name any
    column for that purpose later, so the cells are kept. `problems` has each row's problem, by the
    row's index.
    """
    replies_by_row = list(replies_by_row)
    groups_of_several_rows = [group for group in groups if len(group.indexes) > 1]
    joined_indexes = [index for group in groups_of_several_rows for index in group.indexes]
    for index in joined_indexes:
        replies = replies_by_row[index]
        cells_by_reply = _cells_by_reply(problems[index].columns, len(replies))
        replies_by_row[index] = [
            replace(reply, row_cells=cells)
            for reply, cells in zip(replies, cells_by_reply, strict=True)
        ]
    return replies_by_row


def _cells_by_reply(row_cells: dict[str, Any], reply_count: int) -> list[dict[str, str]]:
    """Share out a row's filled cells among its replies, as shortened texts.

    A list with a value for each reply is dealt out in order. Any other cell goes to the first
    reply. The cells are kept only in case one is the user's own yes-or-no label of a reply, so each
    is cut to `MAX_LABEL_CHARACTERS`.
    """
    cells_by_reply: list[dict[str, str]] = [{} for _ in range(reply_count)]
    for name, cell in row_cells.items():
        values = cell if isinstance(cell, list) and len(cell) == reply_count else [cell]
        for reply_cells, value in zip(cells_by_reply, values, strict=False):
            if value not in (None, ""):
                reply_cells[name] = str(value).strip()[:MAX_LABEL_CHARACTERS]
    return cells_by_reply


def numbered_replies(
    group: RowGroup, rows: list[InputRow], replies_by_row: list[list[Reply]], vote: bool
) -> list[Reply]:
    """Return the replies in all of a problem's rows, with their `repeat` numbers set.

    Normally each reply is a repeat of its own, numbered 0, 1, 2 and so on. With `vote`, they form
    one repeat that is decided by majority, so they all keep the number 0.
    """
    replies = [reply for index in group.indexes for reply in replies_by_row[index]]
    if len(replies) > limits.SAMPLES:
        raise rows[group.indexes[0]].error(
            f"this problem has {len(replies)} replies, over the limit of {limits.SAMPLES}. "
            "If its rows are different problems, name their ids with --id."
        )
    if vote:
        return replies
    return [replace(reply, repeat=number) for number, reply in enumerate(replies)]


def _warn_of_ids_that_ask_the_same(
    groups: list[RowGroup], rows: list[InputRow], layout: Layout
) -> None:
    """Warn of problems with different ids, but the same question, other inputs and gold answer.

    Such ids may really number the repeats of a few problems. Counting each repeat as a separate
    problem would overstate the evidence.
    """
    input_columns = _other_input_columns(rows, layout)
    rows_by_input = defaultdict(list)
    golds_by_input = defaultdict(set)
    for group in groups:
        row = rows[group.indexes[0]]
        other_inputs = repr([row.cells.get(name) for name in input_columns])
        problem = group.problem
        whole_input = (problem.question, problem.messages, problem.hint, other_inputs)
        rows_by_input[whole_input].append(row)
        golds_by_input[whole_input].add(problem.gold)
    # Rows whose golds differ must have an input that the file does not show.
    repeated_rows = [
        row
        for whole_input, alike_rows in rows_by_input.items()
        if len(golds_by_input[whole_input]) == 1
        for row in alike_rows[1:]
    ]
    if repeated_rows:
        log.warning(
            f"{len(repeated_rows)} row(s) ask the same as an earlier row under another "
            f"{layout.id}, and count as problems of their own; the first is "
            f"{repeated_rows[0].place}. If they are samples of one problem, that overstates the "
            "evidence: leave out --id, or name a column of the problems' ids."
        )


def _other_input_columns(rows: list[InputRow], layout: Layout) -> list[str]:
    """Return the other columns that may have been part of the prompt, beside the question.

    A column counts if its name suggests an input, such as `context`, or if it holds prose and its
    name does not suggest a result. So a sample's number, seed or time does not count.
    """
    names = dict.fromkeys(name for row in rows for name in row.cells)
    used_names = layout.candidate_columns_and_parents(["question", "gold", "id"])
    columns = []
    for name in names:
        if name in used_names:
            continue
        holds_prose = any(_is_prose(row.cells.get(name)) for row in rows)
        if INPUT_NAME.search(name) or (holds_prose and not OUTCOME_NAME.search(name)):
            columns.append(name)
    return columns


def _is_prose(cell: object) -> bool:
    """Tell whether a cell is a text that has at least three words, or any non-ASCII character.

    The second test stands in for scripts that put no spaces between words.
    """
    return isinstance(cell, str) and (len(cell.split(maxsplit=2)) > 2 or not cell.isascii())
