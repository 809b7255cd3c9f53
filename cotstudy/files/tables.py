"""Rows from a user's file, in any of the formats that we read.

Text formats are read here and not by `datasets`, which guesses types (`007` becomes 7), fails on
a column of both `18` and `"1,250"`, and cannot say which row was wrong.
"""

import json
import logging
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from cotstudy import limits
from cotstudy.chains.numbers import parse_number
from cotstudy.errors import StudyError, first_line
from cotstudy.files.grids import delimited_rows, workbook_rows
from cotstudy.files.row import Row, Unreadable, column_name
from cotstudy.files.text import check_file, read_text
from cotstudy.files.yamlfile import read_yaml

if sys.version_info >= (3, 14):
    from zipfile import ZipFile
else:
    from backports.zstd.zipfile import ZipFile  # Inspect compresses its logs with Zstandard

log = logging.getLogger(__name__)

TOTAL = re.compile(r"((grand |sub-? ?)?totals?|sum|average|mean)( \(.*\))? ?:?", re.IGNORECASE)


def read_rows(path: Path, names: Sequence[str]) -> list[Row]:
    """The table is the part of the file that has a column with one of these names."""
    check_file(path, limits.FILE_BYTES)
    match path.suffix.lower():
        case ".csv" | ".tsv" | ".txt":
            rows = delimited_rows(path, names)
        case ".json" | ".jsonl" | ".ndjson" | "":
            rows = _json_rows(path, names)
        case ".yaml" | ".yml":
            rows = _listed_rows(path, _unwrapped(path, read_yaml(path, holds_rows=True), names))
        case ".parquet":
            rows = _binary(path, "Parquet file", lambda: _parquet_rows(path))
        case ".xlsx":
            rows = _binary(path, "Excel workbook", lambda: _excel_rows(path, names))
        case ".eval":
            rows = _binary(path, "Inspect log", lambda: _inspect_rows(path))
        case _:
            raise StudyError(f"{path}: save it as CSV, TSV, JSON, YAML, Parquet or .xlsx.")
    kept = list(islice(filter(_holds_data, rows), limits.ROWS + 1))
    if len(kept) > limits.ROWS:
        raise StudyError(f"{path} is over the limit of {limits.ROWS:,} rows.")
    if not kept:
        raise StudyError(f"{path} has no rows.")
    return kept


def _holds_data(row: Row) -> bool:
    """Not if it is empty, or has only numbers and a word such as "Total"."""
    values = [value for value in row.cells.values() if not isinstance(value, Unreadable | None)]
    filled = [cell for value in values if (cell := str(value).strip())]
    label = next(filter(TOTAL.fullmatch, filled), None)
    if label and all(cell == label or parse_number(cell) is not None for cell in filled):
        log.warning(f"{row.place} is left out: '{label}' marks a row of totals.")
        return False
    return bool(filled) or any(isinstance(value, Unreadable) for value in row.cells.values())


def _json_rows(path: Path, names: Sequence[str]) -> Iterator[Row]:
    """A list of objects, or objects one after another, whatever the suffix says."""
    text = read_text(path, limits.FILE_BYTES).rstrip()
    decoder = json.JSONDecoder(
        parse_int=str, parse_float=str, parse_constant=str, object_pairs_hook=_without_repeats
    )
    position, line, counted = 0, 1, 0
    while (position := json.decoder.WHITESPACE.match(text, position).end()) < len(text):  # type: ignore[attr-defined]
        line, counted = line + text.count("\n", counted, position), position
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise StudyError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}") from error
        except (ValueError, RecursionError) as error:
            raise StudyError(f"{path}, line {line}: cannot be read ({error}).") from error
        if position == len(text) and not text[:counted].strip():  # the file's only value
            value = _unwrapped(path, value, names)
        if isinstance(value, dict):
            yield Row.of(f"{path}, line {line}", value.items())
        else:
            yield from _listed_rows(path, value)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    for name, value in pairs:
        if mapping[name] != value:
            raise ValueError(f"the key '{name}' is repeated")
    return mapping


def _unwrapped(path: Path, whole: Any, names: Sequence[str]) -> Any:
    """The rows, if the file's one mapping holds them: under a key, by their ids or as columns."""
    outermost = {*names, *(name.partition(".")[0] for name in names)}

    def is_row(value: Any) -> bool:
        return isinstance(value, dict) and any(column_name(key) in outermost for key in value)

    if not isinstance(whole, dict) or not whole:
        return whole
    if is_row(whole):
        return _transposed(whole) or whole
    if all(map(is_row, whole.values())):
        return [{"id": key} | row for key, row in whole.items()]
    lists = {k: v for k, v in whole.items() if isinstance(v, list) and v and isinstance(v[0], dict)}
    keys = [key for key, items in lists.items() if is_row(items[0])] or list(lists)
    if len(keys) > 1:
        raise StudyError(f"{path} has rows under each of {', '.join(keys)}. Keep just one of them.")
    return lists[keys[0]] if keys else whole


def _transposed(table: dict[str, Any]) -> list[dict[str, Any]]:
    """As pandas writes a table by default, or as lists of one length. Otherwise nothing."""
    columns = [dict(enumerate(v)) if isinstance(v, list) else v for v in table.values()]
    are_alike = all(isinstance(each, dict) and each.keys() == columns[0].keys() for each in columns)
    if not (are_alike and len(columns) > 1 and all(str(key).isdigit() for key in columns[0])):
        return []
    return [dict(zip(table, (each[key] for each in columns), strict=True)) for key in columns[0]]


def _listed_rows(path: Path, items: Any) -> Iterator[Row]:
    if not isinstance(items, list):
        raise StudyError(f"{path} must hold a list of rows, each with named fields.")
    for number, item in enumerate(items, start=1):
        if not isinstance(item, dict | None):
            raise StudyError(f"{path}, row {number}: a row must have named fields.")
        yield Row.of(f"{path}, row {number}", (item or {}).items())


def _binary(path: Path, what: str, read: Callable[[], Iterator[Row]]) -> Iterator[Row]:
    try:
        yield from read()
    except StudyError:
        raise
    except Exception as error:  # each library fails in its own ways on a damaged file
        raise StudyError(f"{path} is not a readable {what} ({first_line(error)}).") from error


def _parquet_rows(path: Path) -> Iterator[Row]:
    from pyarrow.parquet import ParquetFile  # slow to import

    rows = (row for batch in ParquetFile(path).iter_batches(1000) for row in batch.to_pylist())
    for number, row in enumerate(rows, start=1):
        yield Row.of(f"{path}, row {number}", row.items())


def _excel_rows(path: Path, names: Sequence[str]) -> Iterator[Row]:
    _archive(path).close()
    return workbook_rows(path, names)


def _inspect_rows(path: Path) -> Iterator[Row]:
    with _archive(path) as archive:
        for name in dict.fromkeys(archive.namelist()):  # a sample that was retried occurs twice
            if re.fullmatch(r"samples/.+\.json", name):
                yield Row.of(f"{path}, {name}", json.loads(archive.read(name)).items())


def _archive(path: Path) -> ZipFile:
    archive = ZipFile(path)
    if sum(member.file_size for member in archive.infolist()) > limits.FILE_BYTES:
        archive.close()
        raise StudyError(f"{path} unpacks to over the limit of {limits.FILE_BYTES / 2**20:g} MiB.")
    return archive
