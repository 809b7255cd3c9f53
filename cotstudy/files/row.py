"""One row of a user's table, whatever file it came from."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from numbers import Real
from typing import Any

from cotstudy import limits
from cotstudy.chains.numbers import parse_number
from cotstudy.errors import StudyError


def column_name(written: str) -> str:
    return unicodedata.normalize("NFC", written).strip().casefold()


@dataclass(frozen=True)
class Row:
    place: str  # the file and row, for messages
    cells: dict[str, Any]
    decimal_comma: bool = False  # semicolon files come from places that write 1,5

    @classmethod
    def of(cls, place: str, cells: Iterable[tuple[str, Any]], decimal_comma: bool = False) -> "Row":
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
        values = {name: self._as_text(name) for name in names if name in self.cells}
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

    def number(self, written: str) -> Fraction:
        if self.decimal_comma and re.fullmatch(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*", written):
            raise self.error(
                f"'{written}' may be thousands or decimals in a file with semicolons. "
                "Write it without a thousands separator, or add a zero to the decimals."
            )
        is_decimal = self.decimal_comma and re.fullmatch(r"\D*\d+,\d+\D*", written)
        value = parse_number(written.replace(",", ".") if is_decimal else written)
        if value is None:
            raise self.error(f"'{written[:60]}' is not a number such as 18, 1,250 or 0.5.")
        return value

    def _as_text(self, name: str) -> str:
        value = self.cells[name]
        if isinstance(value, bool) or not isinstance(value, str | Real | Decimal | None):
            raise self.error(f"the {name} must be text or a number, not {type(value).__name__}.")
        text = "" if value is None else str(value)
        if len(text) > limits.TEXT_CHARACTERS:
            raise self.error(f"{name} is over the limit of {limits.TEXT_CHARACTERS:,} characters.")
        if re.search("[\ud800-\udfff]", text):
            raise self.error(f"the {name} holds half of a Unicode character.")
        return unicodedata.normalize("NFC", text.replace("\r\n", "\n"))
