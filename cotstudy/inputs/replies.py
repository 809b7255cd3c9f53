"""Reads a file of replies that were generated elsewhere, for `import` and `analyze`.

`rows.py` reads each row's problem, and `responses.py` its replies.
"""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

from cotstudy.errors import StudyError
from cotstudy.inputs.bad_rows import TOLERATED_SHARE
from cotstudy.inputs.files.tables import read_rows
from cotstudy.inputs.harnesses import plain_table
from cotstudy.inputs.harnesses.lm_eval import shared_exemplars
from cotstudy.inputs.harnesses.table import HarnessLog, HarnessResult
from cotstudy.inputs.layout import NO_COLUMN, Layout
from cotstudy.inputs.repeats import (
    check_rows_are_one_run,
    group_rows,
    numbered_replies,
    with_harness_ids_if_needed,
    with_row_cells,
)
from cotstudy.inputs.responses import REPLY_METADATA_COLUMNS, Sample, field_name, read_samples
from cotstudy.inputs.rows import usable_problems
from cotstudy.inputs.scored_problems import scored_problems, with_id_if_no_question
from cotstudy.inputs.scores import written_currency
from cotstudy.records import Problem, Record, Reply
from cotstudy.table_row import InputRow, column_name
from cotstudy.unopened import restore_opening_tags_in_file

log = logging.getLogger(__name__)

SCORE_ADVICE = "If the file has its own grades, name their column or scorer with --score."


@dataclass(frozen=True)
class ImportedFile:
    """A file's problems and replies, with what `import` tells the user about them."""

    record: Record
    places: list[str]  # the file and row of each problem
    harness_result: HarnessResult | None


def read_generations(path: Path, layout: Layout) -> Record:
    """Read a file's problems and replies as a run's record."""
    return read_import(path, layout).record


def read_import(path: Path, layout: Layout) -> ImportedFile:
    """Read all of a file's problems and replies as one run."""
    return read_run(read_table(path, layout), layout)


def read_run(file_rows: list[InputRow], layout: Layout) -> ImportedFile:
    """Read one run's problems and replies from the rows of an imported file.

    Bad rows are left out, and rows that ask the same problem are joined.
    """
    table, replies = read_replies(file_rows, layout)
    table = with_harness_ids_if_needed(table)
    if layout.score:  # A file that brings its own scores may have ids in place of questions.
        table = replace(table, layout=with_id_if_no_question(table.layout, table.rows[0]))
    problem_rows = table.rows  # Unlike `file_rows`, these lack the columns that describe replies.
    problems = _read_problems(table)
    _check_cells_are_filled([(problem_rows[index], replies[index]) for index in problems], layout)
    currency_in_cells = (
        written_currency(file_rows, column_name(layout.cost)) if layout.cost else None
    )

    groups = group_rows(problems, table)
    if not table.is_from_harness:  # `groups` indexes `file_rows` too, unless a log was converted.
        check_rows_are_one_run(groups, file_rows)
        replies = with_row_cells(groups, problems, replies)
    record = Record(
        exemplars=shared_exemplars(file_rows),
        problems=[replace(group.problem, problem_set="imported") for group in groups],
        replies=[numbered_replies(group, problem_rows, replies, layout.vote) for group in groups],
        score_name=layout.score or None,
        currency=layout.currency or currency_in_cells,
    )
    places = [problem_rows[group.indexes[0]].place for group in groups]
    return ImportedFile(record, places, harness_result=table.result)


def _read_problems(table: HarnessLog) -> dict[int, Problem]:
    """Return the table's usable problems, by the index of their rows.

    If the user gave no --score, and reading fails on a file that seems to have its own scores, the
    error suggests that flag.
    """
    if table.layout.score:
        return scored_problems(table.rows, table.layout)
    try:
        return usable_problems(table.rows, table.layout)
    except StudyError as error:
        if table.is_from_harness or table.rows[0].has_column("score"):
            raise StudyError(f"{error} {SCORE_ADVICE}") from error
        raise


def read_table(path: Path, layout: Layout) -> list[InputRow]:
    """Return the rows of a file of replies.

    The file's header is recognized by a column of questions or of replies, or by the column that
    the user named with --score.
    """
    reply_names = [*layout.columns("text"), "prediction"]  # Some tools call a reply a prediction.
    header_names = [*layout.columns("question"), *reply_names]
    if layout.score:
        return read_rows(path, [*layout.columns("score"), *header_names])
    advice = f"{layout.missing_column_advice('text')} {SCORE_ADVICE}"
    return read_rows(path, header_names, advice)


def read_replies(file_rows: list[InputRow], layout: Layout) -> tuple[HarnessLog, list[list[Reply]]]:
    """Split a file's rows into a table of problems, and a list of replies for each of its rows.

    `layout` has the user's names for the columns. The table keeps only the columns that describe a
    problem, and not a reply's text or tokens. It is a `HarnessLog` even if the file is not a log of
    Inspect or lm-eval.
    """
    table = plain_table(file_rows, layout)
    rows = table.rows
    reply_layout = _with_text_column(table.layout, rows)
    _check_optional_columns(rows, reply_layout)
    samples_by_row = _with_opening_tags_restored(
        [read_samples(row, reply_layout) for row in rows], rows
    )
    _check_score_and_cost_columns(rows, samples_by_row, layout)
    # Some APIs leave thinking out of their count of output tokens. `as_reply` then adds it.
    output_excludes_thinking = _output_counts_exclude_thinking(samples_by_row)
    replies = [
        [sample.as_reply(output_excludes_thinking) for sample in samples]
        for samples in samples_by_row
    ]
    # The problems keep the user's layout, but a harness's log may reveal the kind of answer.
    problem_layout = replace(layout, kind=table.layout.kind)
    problem_rows = _without_reply_columns(rows, reply_layout)
    return replace(table, rows=problem_rows, layout=problem_layout), replies


def _with_text_column(layout: Layout, rows: list[InputRow]) -> Layout:
    """Return the layout with `text` set to the column that holds the replies, where needed.

    That is needed if the column has an unusual name, such as `prediction`. A file that is imported
    with --score may have no replies at all, and then `text` is set to `NO_COLUMN`.
    """
    if layout.score and layout.text == NO_COLUMN:  # The user asked us to read no text.
        return layout
    layout = layout.with_fallback_column(rows[0], "text")
    has_texts = any(row.present_columns(layout.columns("text")) for row in rows)
    # `layout.score` and `layout.text` are names of columns, and not their contents.
    if layout.score and not (has_texts or layout.text):
        return replace(layout, text=NO_COLUMN)
    return layout


def _check_optional_columns(rows: list[InputRow], layout: Layout) -> None:
    """Raise an error if the user named a column of texts, tokens or the like that no row has."""
    for role in "text", "thinking", "tokens", "hint":
        names = layout.columns(role)
        is_named_by_user = layout.name_from_user(role)
        if is_named_by_user and not any(row.present_columns(names) for row in rows):
            rows[0].require_column(names)  # This raises, and lists the columns that there are.


def _check_score_and_cost_columns(
    rows: list[InputRow], samples_by_row: list[list[Sample]], layout: Layout
) -> None:
    """Raise an error if the user named a column of scores or costs that is nowhere in the file.

    This comes after the replies are read, since the column may lie within each reply.
    """
    samples = [sample for samples in samples_by_row for sample in samples]
    if layout.score and all(sample.score is None for sample in samples):
        rows[0].require_column(layout.columns("score"))
    if layout.cost and all(sample.money is None for sample in samples):
        rows[0].require_column(layout.columns("cost"))


def _without_reply_columns(rows: list[InputRow], layout: Layout) -> list[InputRow]:
    """Return the rows with only the problem's columns, and not a reply's text, tokens and so on."""
    all_columns = {name for row in rows for name in row.cells}
    reply_roles = ["text", "thinking", "tokens", "score", "cost"]
    reply_columns = layout.candidate_columns_and_parents(reply_roles) | REPLY_METADATA_COLUMNS
    columns = {
        name
        for name in all_columns
        if name not in reply_columns and field_name(name) not in reply_columns
    }
    # A nested column, such as `log`, may hold a part of the problem as well as the reply.
    columns |= layout.candidate_columns_and_parents(["question", "gold", "choices", "id", "hint"])
    return [
        replace(row, cells={name: cell for name, cell in row.cells.items() if name in columns})
        for row in rows
    ]


def _output_counts_exclude_thinking(samples_by_row: list[list[Sample]]) -> bool:
    """Tell whether the file's counts of output tokens leave out the thinking tokens, and log if so.

    The evidence is replies with more thinking tokens than output tokens. A few of them are ignored,
    as they may be a server's miscounts.
    """
    usages = [sample.usage for samples in samples_by_row for sample in samples]
    with_thinking = [usage for usage in usages if usage.thinking]
    exceeding_count = sum(usage.thinking_exceeds_output for usage in with_thinking)
    if exceeding_count <= TOLERATED_SHARE * len(with_thinking):
        return False
    log.info(
        f"{exceeding_count} of {len(with_thinking)} replies have more thinking tokens than output "
        "tokens, so the two are taken as separate counts, and added."
    )
    return True


def _with_opening_tags_restored(
    samples_by_row: list[list[Sample]], rows: list[InputRow]
) -> list[list[Sample]]:
    """Add `<think>` to the samples that were cut off while thinking, and warn of them.

    Some chat templates put `<think>` in the prompt, so a reply has only `</think>`, and a reply
    that was cut off has neither tag. If many of the file's samples have only the closing tag, those
    without any tag are taken to be unfinished thinking.
    """
    segments_by_row = restore_opening_tags_in_file(
        [[sample.segment for sample in samples] for samples in samples_by_row]
    )
    mended_by_row = []
    cut_off_places = []
    for row, samples, segments in zip(rows, samples_by_row, segments_by_row, strict=True):
        pairs = list(zip(samples, segments, strict=True))
        mended_by_row.append([replace(sample, segment=segment) for sample, segment in pairs])
        cut_off_places += [row.place for sample, segment in pairs if sample.segment != segment]
    if cut_off_places:
        log.warning(
            f"Many texts close thinking that they never open, so {len(cut_off_places)} that do not "
            f"close it are unfinished; the first is {cut_off_places[0]}. "
            "A finish_reason of stop overrules that."
        )
    return mended_by_row


def _check_cells_are_filled(
    rows_with_replies: list[tuple[InputRow, list[Reply]]], layout: Layout
) -> None:
    """Warn if some replies lack a value that the import needs, and raise if all of them do.

    With --score, a reply needs a score, and otherwise it needs a text. With --cost, it also needs a
    cost.
    """
    replies = [(row, reply) for row, samples in rows_with_replies for reply in samples]
    if layout.score:
        _check_for_blanks([(row, reply.score) for row, reply in replies], layout.score)
    else:
        _check_replies_not_empty(rows_with_replies)
    if layout.cost:
        _check_for_blanks([(row, reply.money) for row, reply in replies], layout.cost)


def _check_for_blanks(values: list[tuple[InputRow, float | None]], column: str) -> None:
    """Warn of replies whose score or cost is blank, and raise an error if all of them are.

    `column` is the column that the user named with --score or --cost. `values` has each reply's
    row, and its value in that column or None.
    """
    blank_rows = [row for row, value in values if value is None]
    if len(blank_rows) == len(values):
        raise blank_rows[0].error(f"the {column} is empty, here and in every other row.")
    if blank_rows:
        log.warning(
            f"{len(blank_rows)} of {len(values)} replies have no {column}, which counts as unknown "
            f"and not as 0; the first is {blank_rows[0].place}."
        )


def _check_replies_not_empty(rows_with_replies: list[tuple[InputRow, list[Reply]]]) -> None:
    """Warn of rows whose replies are all empty, and raise an error if that is true of every row.

    An empty text usually means that a request failed. It counts as wrong in the accuracy, but a
    comparison of runs treats its outcome as unknown.
    """
    empty_rows = [
        row for row, replies in rows_with_replies if all(map(_is_unexpectedly_empty, replies))
    ]
    if len(empty_rows) == len(rows_with_replies):
        raise empty_rows[0].error("the text is empty, here and in every other row.")
    if empty_rows:
        log.warning(
            f"{len(empty_rows)} text(s) are empty; the first is {empty_rows[0].place}. They lower "
            "the accuracy, but a verdict allows that they might have been right."
        )


def _is_unexpectedly_empty(reply: Reply) -> bool:
    """Tell whether a reply has no text, although it was neither cut off nor refused."""
    has_reason = reply.segments[-1].stop_reason in ("length", "refusal")
    return not reply.text.strip() and not has_reason
