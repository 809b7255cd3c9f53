"""Rows from a user's file, in any of the formats that we read.

Text formats are read here and not by `datasets`, which guesses types (`007` becomes 7), fails on
a column of both `18` and `"1,250"`, and cannot say which row was wrong.
"""

import json
import logging
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from cotstudy import limits
from cotstudy.errors import StudyError, first_line
from cotstudy.inputs.files.grids import NoHeader, delimited_rows, workbook_rows
from cotstudy.inputs.files.objects import json_rows, yaml_rows
from cotstudy.inputs.files.text import check_file
from cotstudy.reader import parse_number
from cotstudy.table_row import InputRow, Unreadable

if sys.version_info >= (3, 14):
    from zipfile import ZipFile
else:
    from backports.zstd.zipfile import ZipFile  # Inspect compresses its logs with Zstandard

log = logging.getLogger(__name__)

# This labels a spreadsheet's summary row: "Total", "Grand total:" or "Average (all)".
TOTAL_LABEL = re.compile(
    r"((grand |sub-? ?)?totals?|sum|average|mean)( \(.*\))? ?:?", re.IGNORECASE
)


def read_rows(path: Path, header_names: Sequence[str], advice: str = "") -> list[InputRow]:
    """Return the rows of the table in a file, without empty rows and rows of totals.

    `header_names` are column names to look for, such as "question". They locate the table in a file
    that also has titles or several sheets. If none is found, `advice` ends the error.
    """
    check_file(path, limits.FILE_BYTES)
    try:
        return filled_rows(_rows_by_suffix(path, header_names), str(path))
    except NoHeader as error:
        raise StudyError(f"{error}{advice}") from error


def filled_rows(all_rows: Iterable[InputRow], source: str) -> list[InputRow]:
    """Return the rows that hold data, and raise an error if there are none or too many.

    `source` is the name of the file or table, for that error.
    """
    # Reading one row past the limit is enough to show that there are too many.
    rows = list(islice(filter(_holds_data, all_rows), limits.ROWS + 1))
    if len(rows) > limits.ROWS:
        raise StudyError(f"{source} is over the limit of {limits.ROWS:,} rows.")
    if not rows:
        raise StudyError(f"{source} has no rows.")
    return rows


def _rows_by_suffix(path: Path, header_names: Sequence[str]) -> Iterator[InputRow]:
    """Read a file's rows in the format that its suffix names."""
    match path.suffix.lower():
        case ".csv" | ".tsv" | ".txt":
            return delimited_rows(path, header_names)
        case ".json" | ".jsonl" | ".ndjson" | "":
            return json_rows(path, header_names)
        case ".yaml" | ".yml":
            return yaml_rows(path, header_names)
        case ".parquet":
            return _with_clear_errors(path, "Parquet file", _parquet_rows(path))
        case ".xlsx":
            return _with_clear_errors(path, "Excel workbook", _excel_rows(path, header_names))
        case ".eval":
            return _with_clear_errors(path, "Inspect log", _inspect_rows(path))
    raise StudyError(f"{path}: save it as CSV, TSV, JSON, YAML, Parquet or .xlsx.")


def _holds_data(row: InputRow) -> bool:
    """Tell whether a row is worth keeping: it is neither empty nor a spreadsheet's row of totals.

    A row of totals has only numbers and a label such as "Total". Finding one logs a warning.
    """
    values = [value for value in row.cells.values() if not isinstance(value, Unreadable | None)]
    texts = [text for value in values if (text := str(value).strip())]
    label = next((text for text in texts if TOTAL_LABEL.fullmatch(text)), None)
    if label and all(text == label or parse_number(text) is not None for text in texts):
        log.warning(f"{row.place} is left out: '{label}' marks a row of totals.")
        return False
    # A row with an unreadable cell, such as a spreadsheet's #DIV/0!, is not empty.
    return bool(texts) or any(isinstance(value, Unreadable) for value in row.cells.values())


def _with_clear_errors(
    path: Path, format_name: str, rows: Iterator[InputRow]
) -> Iterator[InputRow]:
    """Yield the rows of a binary file, turning a library's failure into an error for the user."""
    try:
        yield from rows
    except StudyError:
        raise
    except Exception as error:  # each library fails in its own ways on a damaged file
        raise StudyError(
            f"{path} is not a readable {format_name} ({first_line(error)})."
        ) from error


def _parquet_rows(path: Path) -> Iterator[InputRow]:
    """Yield the rows of a Parquet file.

    Hugging Face's `datasets` saves a class label as an index, and puts the labels' names in the
    file's metadata. Such an index is replaced by its name, such as "positive".
    """
    from pyarrow.parquet import ParquetFile  # slow to import

    file = ParquetFile(path)
    metadata = file.schema_arrow.metadata or {}
    data_set_info = json.loads(metadata.get(b"huggingface", "{}")).get("info", {})
    rows = (row for batch in file.iter_batches(batch_size=1000) for row in batch.to_pylist())
    yield from data_set_rows(str(path), rows, data_set_info.get("features") or {})


def data_set_rows(
    source: str, rows: Iterable[dict[str, Any]], features: dict[str, Any]
) -> Iterator[InputRow]:
    """Yield the rows of a Hugging Face data set, with each class index replaced by its name.

    The index -1, which means that a row has no label, becomes None.
    """
    class_names_by_column = {
        column: dict(enumerate(feature["names"]))
        for column, feature in features.items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
    }
    # Every row carries all the class names, since a class may be the answer of no row.
    classes = [list(class_names.values()) for class_names in class_names_by_column.values()]
    for number, row in enumerate(rows, start=1):
        class_cells = {
            column: class_names.get(row[column])
            for column, class_names in class_names_by_column.items()
            if column in row
        }
        yield InputRow.of(f"{source}, row {number}", (row | class_cells).items(), classes=classes)


def _excel_rows(path: Path, header_names: Sequence[str]) -> Iterator[InputRow]:
    _open_archive(path).close()  # opened only to check its size
    yield from workbook_rows(path, header_names)


def _inspect_rows(path: Path) -> Iterator[InputRow]:
    """Yield a row for each sample of an Inspect log, which is a zip archive of JSON files."""
    with _open_archive(path) as archive:
        for name in dict.fromkeys(archive.namelist()):  # a sample that was retried occurs twice
            if re.fullmatch(r"samples/.+\.json", name):
                yield InputRow.of(f"{path}, {name}", json.loads(archive.read(name)).items())


def _open_archive(path: Path) -> ZipFile:
    """Open a zip archive, unless it would unpack to more than the limit on a file's size."""
    archive = ZipFile(path)
    if sum(member.file_size for member in archive.infolist()) > limits.FILE_BYTES:
        archive.close()
        raise StudyError(f"{path} unpacks to over the limit of {limits.FILE_BYTES / 2**20:g} MiB.")
    return archive
