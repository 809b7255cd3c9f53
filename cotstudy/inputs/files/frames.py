"""Rows from a pandas DataFrame."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas

from cotstudy import limits
from cotstudy.digest import digest
from cotstudy.errors import StudyError
from cotstudy.inputs.files.tables import filled_rows
from cotstudy.places import atomic_write, store_folder
from cotstudy.table_row import InputRow

FRAME_NAME = "DataFrame"  # This stands for a file's name, in messages and in a run's params.


def frame_rows(frame: pandas.DataFrame) -> list[InputRow]:
    """Return a DataFrame's rows that hold data. Errors number them from 1, as for a file."""
    rows = (
        InputRow.of(f"{FRAME_NAME}, row {number}", cells)
        for number, cells in enumerate(_named_cells(frame), start=1)
    )
    return filled_rows(rows, FRAME_NAME)


def save_frame(frame: pandas.DataFrame) -> Path:
    """Save a frame of problems in the store as JSON Lines, and return the file's path.

    A run records the file that its problems came from. The path has a digest of the content, so an
    equal frame finds the same runs again.
    """
    lines = [json.dumps(dict(cells), default=str) for cells in _named_cells(frame)]
    path = store_folder() / "problems" / digest(lines) / f"{FRAME_NAME}.jsonl"
    if not path.exists():
        with atomic_write(path) as temporary_path:
            temporary_path.write_text("\n".join(lines), encoding="utf-8")
    return path


def _named_cells(frame: pandas.DataFrame) -> list[list[tuple[str, Any]]]:
    """Return each row's (column, value) pairs. A named index, such as `id`, counts as a column."""
    if not isinstance(frame, pandas.DataFrame):
        raise StudyError(f"Pass a DataFrame or a file's path, not a {type(frame).__name__}.")
    if not 0 < len(frame) <= limits.ROWS:
        raise StudyError(f"The DataFrame has {len(frame):,} rows, and needs 1 to {limits.ROWS:,}.")
    index_names = [name for name in frame.index.names if name and name not in frame.columns]
    if index_names:
        frame = frame.reset_index(index_names)
    names = [str(name) for name in frame.columns]
    return [
        list(zip(names, map(_plain_value, values), strict=True))
        for values in frame.itertuples(index=False, name=None)
    ]


def _plain_value(value: Any) -> Any:
    """Convert NumPy's arrays and numbers to Python's, and each kind of missing value to None."""
    match value:
        case np.ndarray() | np.number() | np.bool_():
            return _plain_value(value.tolist())
        case list() | tuple():
            return [_plain_value(element) for element in value]
        case dict():
            return {str(key): _plain_value(element) for key, element in value.items()}
        case float() if value.is_integer():  # One missing value makes floats of a column of ints.
            return int(value)
    return None if pandas.isna(value) is True else value
