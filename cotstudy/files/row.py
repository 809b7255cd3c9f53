"""One row of a user's table, whatever file it came from."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

from cotstudy import limits
from cotstudy.errors import StudyError


def column_name(written: str) -> str:
    return unicodedata.normalize("NFC", written).strip().casefold()


@dataclass(frozen=True)
class Unreadable:
    """A spreadsheet's cell that is an error only if its column is used."""

    what: str


@dataclass(frozen=True)
class Row:
    place: str  # the file and row, for messages
    cells: dict[str, Any]
    decimal_comma: str = ""  # why 1,5 may be 1.5 here, such as "in a file with semicolons"

    @classmethod
    def of(cls, place: str, cells: Iterable[tuple[str, Any]], decimal_comma: str = "") -> "Row":
        named: dict[str, Any] = {}
        for name, value in cells:
            first = named.setdefault(column_name(name), value)
            if first is not value and first != value:  # NaN differs from itself
                raise StudyError(f"{place}: two columns are named '{name.strip()}'.")
        return cls(place, named, decimal_comma)

    def error(self, cause: str) -> StudyError:
        return StudyError(f"{self.place}: {cause}")

    def text(self, names: Sequence[str]) -> str:
        """The value under whichever of these column names the row has; empty with none."""
        values = {name: self.as_text(name, self.cells.get(name)) for name in names}
        filled = {name: value for name, value in values.items() if value.strip()}
        if len(set(filled.values())) > 1:
            raise self.error(f"the columns {' and '.join(filled)} disagree. Name or keep just one.")
        return next(iter(filled.values()), "")

    def require_column(self, names: Sequence[str]) -> None:
        if not any(name in self.cells for name in names):
            raise self.error(f"no column named {' or '.join(names)} in {', '.join(self.cells)}.")

    def required(self, names: Sequence[str]) -> str:
        self.require_column(names)
        if not (value := self.text(names).strip()):
            raise self.error(f"the {next(name for name in names if name in self.cells)} is empty.")
        return value

    def texts(self, names: Sequence[str]) -> list[str]:
        """As `text`, where a cell may also hold a list."""
        self.require_column(names)
        for name in names:
            if isinstance(items := self.cells.get(name), list):
                return [self.as_text(name, item) for item in items]
        return [self.text(names)]

    def with_decimal_point(self, written: str) -> str:
        if not self.decimal_comma:
            return written
        if re.fullmatch(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*", written):
            raise self.error(
                f"'{written}' may be thousands or decimals {self.decimal_comma}. "
                "Write it without a thousands separator, or add a zero to the decimals."
            )
        return written.replace(",", ".") if re.fullmatch(r"\D*\d+,\d+\D*", written) else written

    def as_text(self, name: str, value: Any) -> str:
        if isinstance(value, Unreadable):
            raise self.error(f"the {name} is {value.what}.")
        if not isinstance(value, str | Real | Decimal | None):
            raise self.error(f"the {name} must be text or a number, not {type(value).__name__}.")
        text = "" if value is None else str(value)
        if len(text) > limits.TEXT_CHARACTERS:
            raise self.error(f"{name} is over the limit of {limits.TEXT_CHARACTERS:,} characters.")
        if re.search("[\ud800-\udfff]", text):
            raise self.error(f"the {name} holds half of a Unicode character.")
        return unicodedata.normalize("NFC", text.replace("\r\n", "\n"))
