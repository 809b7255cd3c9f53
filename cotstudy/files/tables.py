"""Rows from CSV, TSV, JSON, JSON Lines, YAML and Parquet files.

Text formats are read here and not by `datasets`, which guesses types (`007` becomes 7), fails on
a column of both `18` and `"1,250"`, and cannot say which row was wrong.
"""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from cotstudy import limits
from cotstudy.errors import StudyError
from cotstudy.files.row import Row, column_name
from cotstudy.files.text import check_file, read_text
from cotstudy.files.yamlfile import read_yaml
from cotstudy.settings import FILE_SUFFIXES

TITLE_ROWS = 50  # how far down a header may be


def read_rows(path: Path, header_names: Sequence[str]) -> list[Row]:
    """`header_names` tell a CSV file's header from a title above it: it has one of them."""
    check_file(path, limits.FILE_BYTES)
    match path.suffix.lower():
        case ".csv" | ".tsv" | ".txt":
            rows = _delimited_rows(path, header_names)
        case ".json" | ".jsonl" | ".ndjson" | "":
            rows = _json_rows(path)
        case ".yaml" | ".yml":
            rows = _listed_rows(path, read_yaml(path))
        case ".parquet":
            rows = _parquet_rows(path)
        case _:
            raise StudyError(f"{path}: save it as one of {', '.join(FILE_SUFFIXES)}.")
    kept = list(islice(filter(_is_filled, rows), limits.ROWS + 1))
    if len(kept) > limits.ROWS:
        raise StudyError(f"{path} is over the limit of {limits.ROWS:,} rows.")
    if not kept:
        raise StudyError(f"{path} has no rows.")
    return kept


def _is_filled(row: Row) -> bool:
    return any(value is not None and str(value).strip() for value in row.cells.values())


def _delimited_rows(path: Path, header_names: Sequence[str]) -> Iterator[Row]:
    text = read_text(path, limits.FILE_BYTES)
    csv.field_size_limit(limits.FILE_BYTES)
    lines = io.StringIO(text)
    header, delimiter, header_row = _find_header(path, lines, header_names)
    number = header_row
    try:
        for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True):
            number += 1
            place = f"{path}, row {number}"
            if any(cell.strip() for cell in cells[len(header) :]):
                raise StudyError(
                    f"{place}: more cells than the header has. Quote text with {delimiter!r} in it."
                )
            if [column_name(cell) for cell in cells] != header:  # joined files repeat it
                padded = zip(header, cells + [""] * len(header), strict=False)
                yield Row.of(place, (cell for cell in padded if cell[0]), delimiter == ";")
    except csv.Error as error:
        raise StudyError(f"{path}, row {number + 1}: a stray or unclosed quote.") from error


def _find_header(
    path: Path, lines: io.StringIO, names: Sequence[str]
) -> tuple[list[str], str, int]:
    for number, line in enumerate(islice(lines, TITLE_ROWS), start=1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            header = [column_name(cell) for cell in cells]
            if set(header) & set(names) and sum(map(bool, header)) > 1:
                return header, delimiter, number
    raise StudyError(
        f"{path}: found no header row with a column named {' or '.join(names)} and one more."
    )


def _json_rows(path: Path) -> Iterator[Row]:
    """A list of objects, or objects one after another, whatever the suffix says."""
    text = read_text(path, limits.FILE_BYTES)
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


def _listed_rows(path: Path, items: Any) -> Iterator[Row]:
    if not isinstance(items, list):
        raise StudyError(f"{path} must hold a list of rows, each with named fields.")
    for number, item in enumerate(items, start=1):
        if not isinstance(item, dict | None):
            raise StudyError(f"{path}, row {number}: a row must have named fields.")
        yield Row.of(f"{path}, row {number}", (item or {}).items())


def _parquet_rows(path: Path) -> Iterator[Row]:
    from pyarrow.parquet import ParquetFile  # slow to import

    try:
        rows = (row for batch in ParquetFile(path).iter_batches(1000) for row in batch.to_pylist())
        for number, row in enumerate(rows, start=1):
            yield Row.of(f"{path}, row {number}", row.items())
    except (ValueError, OSError) as error:
        raise StudyError(f"{path} is not a readable Parquet file ({error}).") from error
