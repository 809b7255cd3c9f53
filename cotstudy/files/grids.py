"""Rows from formats in which a header names the columns: CSV, TSV and Excel."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from cotstudy import limits
from cotstudy.errors import StudyError
from cotstudy.files.row import Row, column_name
from cotstudy.files.text import read_text

TITLE_ROWS = 50  # how far down a header may be
# Spreadsheets quote cells in TSV as in CSV. In a file that breaks that rule, quotes are text.
QUOTED_TSV = re.compile(r'(?: *+(?:"(?:[^"]++|"")*+"|[^"\t\n][^\t\n]*+)?+(?:[\t\n]|\Z))*+')


def delimited_rows(path: Path, names: Sequence[str]) -> Iterator[Row]:
    lines = io.StringIO(read_text(path, limits.FILE_BYTES))
    csv.field_size_limit(limits.FILE_BYTES)
    for number, line in enumerate(islice(lines, TITLE_ROWS), start=1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if _is_header(cells, names):
                below = _split(path, lines.read(), delimiter, number)
                return _rows(str(path), cells, enumerate(below, number + 1), delimiter)
    raise _no_header(path, names)


def _split(path: Path, text: str, delimiter: str, number: int) -> Iterator[list[str]]:
    options: dict[str, Any] = {"delimiter": delimiter, "skipinitialspace": True, "strict": True}
    if delimiter == "\t" and not QUOTED_TSV.fullmatch(text):
        options["quoting"] = csv.QUOTE_NONE
    try:
        for cells in csv.reader(io.StringIO(text), **options):
            number += 1
            yield cells
    except csv.Error as error:
        raise StudyError(
            f"{path}, row {number + 1}: a stray or unclosed quote. "
            'Quote a cell that begins with a quote, and double its own: """Go"" he said".'
        ) from error


def workbook_rows(path: Path, names: Sequence[str]) -> Iterator[Row]:
    from cotstudy.files.workbook import read_sheets  # slow to import

    tables = {}
    for title, sheet in read_sheets(path).items():
        lines = enumerate(sheet, start=1)
        headers = (cells for _, cells in islice(lines, TITLE_ROWS) if _is_header(cells, names))
        if header := next(headers, None):
            tables[title] = _rows(f"{path}, sheet {title}", header, lines)
    if not tables:
        raise _no_header(path, names)
    if len(tables) > 1:
        raise StudyError(
            f"{path}: the sheets {' and '.join(tables)} each hold a table. Hide all but one."
        )
    return tables.popitem()[1]


def _is_header(cells: list[Any], names: Sequence[str]) -> bool:
    header = _names(cells)
    return bool(set(header) & set(names)) and sum(map(bool, header)) > 1


def _no_header(path: Path, names: Sequence[str]) -> StudyError:
    return StudyError(
        f"{path}: found no header row with a column named {' or '.join(names)} and one more. "
        "Rename a column, or give its name with --question (`question` in a problem set)."
    )


def _names(cells: list[Any]) -> list[str]:
    return [column_name(str(cell)) for cell in cells]


def _rows(
    table: str, header: list[Any], lines: Iterable[tuple[int, list[Any]]], delimiter: str = ""
) -> Iterator[Row]:
    names = _names(header)
    decimal_comma = "in a file with semicolons" if delimiter == ";" else ""
    for number, cells in lines:
        place = f"{table}, row {number}"
        if delimiter and any(_names(cells[len(names) :])):
            raise StudyError(
                f"{place}: more cells than the header has. Quote text with {delimiter!r} in it."
            )
        if cells and _names(cells) != names:  # joined files repeat the header
            padded = zip(names, cells + [""] * len(names), strict=False)
            yield Row.of(place, (cell for cell in padded if cell[0]), decimal_comma)
