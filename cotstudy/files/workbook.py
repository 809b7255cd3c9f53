"""The sheets of an Excel workbook, with each cell as the text that a CSV file would hold."""

import warnings
from collections.abc import Iterator
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl

from cotstudy.files.row import Unreadable

EXCEL_ROWS = 2**20


def read_sheets(path: Path) -> dict[str, Iterator[list[Any]]]:
    """The visible ones. openpyxl gives either a formula or its last result, so both are read."""
    with warnings.catch_warnings(action="ignore"):  # about styles and drawings
        results, formulas = (
            openpyxl.load_workbook(BytesIO(path.read_bytes()), read_only=True, data_only=is_result)
            for is_result in (True, False)
        )
    visible = [sheet for sheet in results.worksheets if sheet.sheet_state == "visible"]
    return {sheet.title: _lines(sheet, formulas[sheet.title]) for sheet in visible}


def _lines(*sheets: Any) -> Iterator[list[Any]]:
    for sheet in sheets:
        sheet.reset_dimensions()  # some programs state too small a size
    for results, formulas in islice(zip(*sheets, strict=True), EXCEL_ROWS):
        yield [_cell(*pair) for pair in zip(results, formulas, strict=True)]


def _cell(cell: Any, formula: Any) -> str | Unreadable:
    if cell.value is None:
        if formula.data_type == "f" and cell.data_type != "str":
            return Unreadable(
                "a formula with no result. Open the file in a spreadsheet and save it"
            )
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
        return f"{cell.value * 100:.15g}%" if is_percentage else f"{cell.value:.15g}"
    return str(cell.value)
