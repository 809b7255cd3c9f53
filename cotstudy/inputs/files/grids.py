"""Rows from formats in which a header names the columns: CSV, TSV and Excel."""

import csv
import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from cotstudy import limits
from cotstudy.errors import StudyError
from cotstudy.inputs.files.text import read_text
from cotstudy.table_row import InputRow, Numeral, Unreadable, column_name

MAX_HEADER_ROW = 50  # a title or notes may come before the header
MAX_SPREADSHEET_ROWS = 2**20  # the most that a sheet can have


class NoHeader(StudyError):
    """The error for a file in which no row looks like the header of the table that is wanted."""

    def __init__(self, path: Path, header_names: Sequence[str]) -> None:
        names = " or ".join(header_names)
        super().__init__(f"{path}: found no header row with a column named {names} and one more.")


def delimited_rows(path: Path, header_names: Sequence[str]) -> Iterator[InputRow]:
    """Return the rows below the header of a CSV or TSV file, or raise `NoHeader`.

    Each of the first `MAX_HEADER_ROW` lines is tried with each delimiter. The header is the first
    line that splits into one of `header_names` and at least one more filled cell.
    """
    lines = io.StringIO(read_text(path, limits.FILE_BYTES))
    csv.field_size_limit(limits.FILE_BYTES)  # The default is too small for a long reply.
    for line_number, line in enumerate(islice(lines, MAX_HEADER_ROW), start=1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if _is_header(cells, header_names):
                body = _split_into_cells(
                    path, lines.read(), delimiter, header_line_number=line_number
                )
                numbered_body = enumerate(body, start=line_number + 1)
                return _rows_under_header(str(path), cells, numbered_body, delimiter)
    raise NoHeader(path, header_names)


def _split_into_cells(
    path: Path, text: str, delimiter: str, header_line_number: int
) -> Iterable[list[str]]:
    """Split the text below a CSV or TSV file's header into each row's cells.

    `header_line_number` serves only to number the row in an error.
    """
    options: dict[str, Any] = {"delimiter": delimiter, "skipinitialspace": True}
    rows: list[list[str]] = []
    try:
        reader = csv.reader(io.StringIO(text), strict=True, **options)
        # With `extend`, the rows before an error stay in `rows`, so the bad row is the next one.
        # Reading one row past the limit is enough to show that there are too many.
        rows.extend(islice(reader, MAX_SPREADSHEET_ROWS + 1))
    except csv.Error as error:
        if delimiter == "\t":  # many programs write tabs with no quoting at all
            return csv.reader(io.StringIO(text), quoting=csv.QUOTE_NONE, **options)
        raise StudyError(
            f"{path}, row {header_line_number + len(rows) + 1}: a stray or unclosed quote. "
            'Quote a cell that begins with a quote, and double its own: """Go"" he said".'
        ) from error
    # A spreadsheet may save many empty rows, so this early check is far looser than `limits.ROWS`.
    # The message names `limits.ROWS`, the user's real limit, which applies to the filled rows.
    if len(rows) > MAX_SPREADSHEET_ROWS:
        raise StudyError(f"{path} is over the limit of {limits.ROWS:,} rows.")
    return rows


def workbook_rows(path: Path, header_names: Sequence[str]) -> Iterator[InputRow]:
    """Return the rows below the header of an Excel workbook's table.

    A header is a line among a sheet's first `MAX_HEADER_ROW` that has one of `header_names` and
    another filled cell. It is an error unless exactly one visible sheet has a header.
    """
    tables = {}
    for title, sheet in _visible_sheets(path).items():
        numbered_lines = enumerate(sheet, start=1)
        for _, cells in islice(numbered_lines, MAX_HEADER_ROW):
            if _is_header(cells, header_names):  # `numbered_lines` now goes on below the header
                tables[title] = _rows_under_header(f"{path}, sheet {title}", cells, numbered_lines)
                break
    if not tables:
        raise NoHeader(path, header_names)
    if len(tables) > 1:
        raise StudyError(
            f"{path}: the sheets {' and '.join(tables)} each hold a table. Hide all but one."
        )
    (rows,) = tables.values()
    return rows


def _visible_sheets(path: Path) -> dict[str, Iterator[list[Any]]]:
    """Return the lines of cells of each visible sheet, by its title.

    openpyxl gives either a cell's formula or its last result, so the workbook is loaded both ways.
    """
    from openpyxl import load_workbook  # slow to import

    content = path.read_bytes()
    with warnings.catch_warnings(action="ignore"):  # about styles and drawings
        results = load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        formulas = load_workbook(io.BytesIO(content), read_only=True, data_only=False)
    visible_sheets = [sheet for sheet in results.worksheets if sheet.sheet_state == "visible"]
    return {sheet.title: _sheet_lines(sheet, formulas[sheet.title]) for sheet in visible_sheets}


def _sheet_lines(result_sheet: Any, formula_sheet: Any) -> Iterator[list[Any]]:
    """Yield the cells of each line of a sheet, given the sheet as results and as formulas."""
    result_sheet.reset_dimensions()  # some programs state too small a size
    formula_sheet.reset_dimensions()
    line_pairs = zip(result_sheet, formula_sheet, strict=True)
    for results, formulas in islice(line_pairs, MAX_SPREADSHEET_ROWS):
        yield [_cell_text(cell, formula) for cell, formula in zip(results, formulas, strict=True)]


def _cell_text(cell: Any, formula: Any) -> str | Unreadable:
    """Return the text that a CSV file would hold for a cell, or why the cell cannot be used.

    `formula` is the same cell, loaded with its formula in place of its result. The data types are
    f (formula), str (a formula's text result), e (error), d (date) and n (number).
    """
    # A formula that gives an empty text, such as ="", also has no value, but has the type str.
    if cell.value is None and formula.data_type == "f" and cell.data_type != "str":
        return Unreadable("a formula with no result. Open the file in a spreadsheet and save it")
    if cell.value is None:
        return ""
    if cell.data_type == "e":
        return Unreadable(f"the error {cell.value}")
    if cell.data_type == "d":
        return Unreadable(
            f"a date or time ({cell.value}), which is what a spreadsheet makes of 3/4 or 1:30. "
            "Format the column as text and type it again"
        )
    if cell.data_type == "n":  # 15 digits, as Excel shows, so that 0.1 + 0.2 is 0.3
        is_percentage = cell.number_format.endswith("0%")
        return f"{cell.value * 100:.15g}%" if is_percentage else Numeral(f"{cell.value:.15g}")
    return str(cell.value)


def _is_header(cells: list[Any], header_names: Sequence[str]) -> bool:
    """Tell whether a line has one of `header_names`, and at least one more filled cell."""
    names = _as_column_names(cells)
    filled_names = [name for name in names if name]
    return any(name in header_names for name in names) and len(filled_names) > 1


def _as_column_names(cells: list[Any]) -> list[str]:
    return [column_name(str(cell)) for cell in cells]


def _rows_under_header(
    table_place: str,
    header: list[Any],
    numbered_lines: Iterable[tuple[int, list[Any]]],
    delimiter: str = "",
) -> Iterator[InputRow]:
    """Yield a row for each line, naming its cells by the header. A workbook has no `delimiter`."""
    names = _as_column_names(header)
    # Spreadsheets separate cells with semicolons in countries that write 1,5 for 1.5. A row with
    # this phrase accepts decimal commas, and quotes the phrase if a number is ambiguous.
    decimal_comma_reason = "in a file with semicolons" if delimiter == ";" else ""
    for number, cells in numbered_lines:
        place = f"{table_place}, row {number}"
        surplus_cells = cells[len(names) :]
        if delimiter and any(cell.strip() for cell in surplus_cells):
            raise StudyError(
                f"{place}: more cells than the header has. Quote text with {delimiter!r} in it."
            )
        repeats_header = _as_column_names(cells) == names  # as where two files were concatenated
        if not cells or repeats_header:
            continue
        padded_cells = cells + [""] * len(names)
        named_cells = [
            (name, cell) for name, cell in zip(names, padded_cells, strict=False) if name
        ]
        yield InputRow.of(
            place, named_cells, decimal_comma_reason=decimal_comma_reason, is_csv_or_excel=True
        )
