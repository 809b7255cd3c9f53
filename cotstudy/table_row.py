"""One row of a user's table, whatever file it came from.

The readers in `inputs/files/` and the tasks both give these rows, and `inputs/` turns them into
problems and replies. A row knows its place in the file, so that every error can name it.
"""

import ast
import json
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from typing import Any

from cotstudy import limits
from cotstudy.errors import StudyError

SPREADSHEET_ERROR = re.compile(r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)")
THOUSANDS_OR_DECIMALS = re.compile(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*")  # 1,250 or 1.250
NUMBER_WITH_DECIMAL_COMMA = re.compile(r"\D*(\d+|\d{1,3}([.\s]\d{3})+),\d+\D*")  # 1,5 or 1.250,5
MAX_LISTED_KEYS = 10  # of one nested mapping, in a message that lists a row's columns
MAX_LISTING_CHARACTERS = 400


def column_name(written: str) -> str:
    """Normalize a column's name, so that letter case and outer spaces do not matter."""
    return repair_unicode(written).strip().casefold()


def repair_unicode(text: str) -> str:
    """Return the text in NFC form, with each lone surrogate replaced by U+FFFD.

    A cut in UTF-16 can leave half an emoji, which can be neither stored nor printed.
    """
    if not text.isascii():
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return unicodedata.normalize("NFC", text)


def parse_nested_cell(cell: Any) -> Any:
    """Parse a cell that holds a list or mapping as text, in JSON or as pandas writes it.

    Any other cell is returned unparsed.
    """
    if not (isinstance(cell, str) and cell.lstrip().startswith(("[", "{"))):
        return cell
    has_comma_after_quote = re.search(r"['\"],", cell)
    if not has_comma_after_quote:  # NumPy writes an array of texts as ['a' 'b']
        cell = re.sub(r"(?<=\S')\s+(?=')", ", ", cell)
    for parse in json.loads, ast.literal_eval:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            parsed = parse(cell.strip())
            if isinstance(parsed, list | dict):
                return parsed
    return cell


class BadRow(StudyError):
    """An error in one row only, so that a caller may skip the row and use the others."""


class Numeral(str):
    """A file's number, with the digits that it was written in."""


class Unquoted(str):
    """A number, `true` or `false` that a YAML file has without quotes, as it was written."""


@dataclass(frozen=True)
class Unreadable:
    """A spreadsheet's cell that is an error only if its column is used."""

    description: str  # such as "the error #N/A"


@dataclass(frozen=True)
class InputRow:
    """A row's cells by normalized column name, with what is known about the file that held it."""

    place: str  # the file and row, for messages
    cells: dict[str, Any]
    # Why 1,5 may mean 1.5 here, such as "in a file with semicolons". It is empty if it may not.
    decimal_comma_reason: str = ""
    is_csv_or_excel: bool = False  # Their cells can hold a list only as text.
    classes: Sequence[Sequence[str]] = ()  # the class names of each `ClassLabel` column
    # What a task returned besides columns: steps, a solution, and the functions of its variants.
    task_extras: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, place: str, cells: Iterable[tuple[str, Any]], **other_fields: Any) -> "InputRow":
        """Build a row from (name, value) pairs. A name may repeat only with the same value."""
        cells_by_name: dict[str, Any] = {}
        for name, value in cells:
            first_value = cells_by_name.setdefault(column_name(name), value)
            # `is not` comes first, since a NaN is unequal even to itself.
            if first_value is not value and first_value != value:
                raise StudyError(f"{place}: two columns are named '{name.strip()}'.")
        return cls(place, cells_by_name, **other_fields)

    def error(self, cause: str) -> StudyError:
        """Return an error that names this row, and that stops the reading of the whole file."""
        return StudyError(f"{self.place}: {cause}")

    def skippable_error(self, cause: str) -> BadRow:
        """Return an error that names this row, after which the other rows can still be used."""
        return BadRow(f"{self.place}: {cause}")

    def find(self, name: str) -> list[Any]:
        """Return `[cell]` if the row has this column, and `[]` if not.

        The list tells an absent column from a cell that holds None. Dots in the name lead into
        nested values, as in `reply.choices.0.text`.
        """
        return _find_cell(self.cells, name)

    def text(self, names: Sequence[str]) -> str:
        """Return the text under any of these column names, or "" if all are blank or absent.

        The names are alternatives for one thing, so it is an error if their texts differ.
        """
        texts = {name: self.as_text(name, cell) for name in names for cell in self.find(name)}
        filled_texts = {name: text for name, text in texts.items() if text.strip()}
        if len(set(filled_texts.values())) > 1:
            columns = " and ".join(filled_texts)
            raise self.error(f"the columns {columns} disagree. Name or keep just one.")
        return next(iter(filled_texts.values()), "")

    def has_column(self, name: str) -> bool:
        return bool(self.find(name))

    def present_columns(self, names: Iterable[str]) -> list[str]:
        """Return those of the names for which the row has a column, in the order given."""
        return [name for name in names if self.has_column(name)]

    def require_column(self, names: Sequence[str], advice: str = "") -> None:
        """Raise an error, which ends with `advice`, unless the row has one of these columns."""
        if not self.present_columns(names):
            row_columns = _describe_columns(self.cells)
            raise self.error(f"no column named {' or '.join(names)} in {row_columns}.{advice}")

    def required_text(self, names: Sequence[str]) -> str:
        """Return the stripped text under one of these names, and raise if there is none."""
        self.require_column(names)
        name = self.present_columns(names)[0]
        text = self.text(names).strip()
        if not text:
            raise self.skippable_error(f"the {name} is empty.")
        if SPREADSHEET_ERROR.fullmatch(text):
            raise self.skippable_error(f"the {name} is the error {text}.")
        return text

    def with_decimal_point(self, written: str) -> str:
        """Rewrite a number such as 1.250,5 as 1250.5, if this row's file may have decimal commas.

        In such a file, a number such as 1,250, which could have either thousands or decimals, is an
        error.
        """
        may_have_decimal_commas = bool(self.decimal_comma_reason)  # as "in a file with semicolons"
        if not may_have_decimal_commas:
            return written
        if THOUSANDS_OR_DECIMALS.fullmatch(written):
            raise self.error(
                f"'{written}' may be thousands or decimals {self.decimal_comma_reason}. "
                "Write it without a thousands separator, or add a zero to the decimals."
            )
        if NUMBER_WITH_DECIMAL_COMMA.fullmatch(written):
            without_thousands_separators = re.sub(r"(?<=\d)[.\s](?=\d)", "", written)
            return without_thousands_separators.replace(",", ".")
        return written

    def as_text(self, name: str, value: Any) -> str:
        """Convert a cell's value to text, or raise an error that calls the cell `name`."""
        # One damaged cell lets its row be skipped. The other errors reject the whole file.
        if isinstance(value, Unreadable):
            raise self.skippable_error(f"the {name} is {value.description}.")
        if isinstance(value, dict) and value:
            nested_columns = _describe_columns({name: value})
            raise self.error(f"the {name} has parts. Name one of {nested_columns}.")
        if not isinstance(value, str | Real | Decimal | None):
            raise self.error(f"the {name} must be text or a number, not {type(value).__name__}.")
        text = "" if value is None else str(value)
        if len(text) > limits.TEXT_CHARACTERS:
            raise self.error(f"{name} is over the limit of {limits.TEXT_CHARACTERS:,} characters.")
        return repair_unicode(text.replace("\r\n", "\n"))


def _find_cell(cells: dict[str, Any], name: str) -> list[Any]:
    """Return `[cell]` for a name or a dotted path such as `choices.0.text`, or `[]` if absent.

    The list tells an absent column from a cell that holds None.
    """
    if name in cells:
        return [cells[name]]
    for dot in re.finditer(r"\.", name):  # try every dot, since a key may have dots of its own
        outer_name = name[: dot.start()]
        inner_name = name[dot.end() :]
        match cells.get(outer_name):
            case dict(fields):
                inner_cells = {column_name(key): value for key, value in fields.items()}
            case [*elements]:
                inner_cells = {str(index): element for index, element in enumerate(elements)}
            case _:
                continue
        return _find_cell(inner_cells, inner_name)
    return []


def _describe_columns(cells: dict[str, Any]) -> str:
    """List the columns' names for an error message.

    A column that holds a mapping is listed by its keys: {"reply": {"text": "7"}} gives
    "reply.text".
    """
    names: list[str] = []
    for name, cell in cells.items():
        if isinstance(cell, dict) and cell:
            names += [f"{name}.{key}" for key in list(cell)[:MAX_LISTED_KEYS]]
        else:
            names.append(name)
    return textwrap.shorten(", ".join(names), MAX_LISTING_CHARACTERS, placeholder=" and more")
