"""Collects the errors of a file's bad rows, so that the other rows can still be used."""

import logging
from collections.abc import Callable
from typing import TypeVar

from cotstudy.errors import StudyError
from cotstudy.table_row import BadRow, InputRow

log = logging.getLogger(__name__)

# Published sets have a few bad or repeated rows, so this share of a file's rows is tolerated.
TOLERATED_SHARE = 0.05
MAX_NAMED_BAD_ROWS = 20

RowErrors = dict[int, BadRow]  # the first error of each bad row, by the row's index
Value = TypeVar("Value")


def read_each_row(
    rows: list[InputRow], read: Callable[[InputRow], Value], default: Value, errors: RowErrors
) -> list[Value]:
    """Return `read(row)` for each row, or `default` where that raises `BadRow`.

    The error is added to `errors`, unless the row has an earlier one there.
    """
    values = []
    for index, row in enumerate(rows):
        try:
            values.append(read(row))
        except BadRow as error:
            errors.setdefault(index, error)
            values.append(default)
    return values


def report_bad_rows(errors: RowErrors, rows: list[InputRow], outcome: str) -> None:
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
