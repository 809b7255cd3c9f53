"""Reads the scores and costs that a file gives for its replies, as people write them."""

import re
from collections.abc import Sequence
from typing import Any

from cotstudy.table_row import InputRow, parse_nested_cell

RIGHT_WORDS = "true t yes y correct right pass passed success ok ✓ ✔ ✅"
WRONG_WORDS = "false f no incorrect wrong fail failed failure ✗ ✘ ❌"
# Inspect's grades are C (correct), P (partly correct), I (incorrect) and N (no answer).
LETTER_GRADES = {"c": 1.0, "p": 0.5, "i": 0.0, "n": 0.0}
SCORE_BY_WORD = {
    **dict.fromkeys(RIGHT_WORDS.split(), 1.0),
    **dict.fromkeys(WRONG_WORDS.split(), 0.0),
    **LETTER_GRADES,
    "partial": 0.5,
}
BLANK_WORDS = ("", "nan", "none", "null", "na", "n/a", "-")
DECIMAL = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?"  # 12, 0.5, .5 or 1e-05
PERCENTAGE = re.compile(rf"(?P<percent>{DECIMAL})\s?%")
FRACTION = re.compile(r"(?P<points>[0-9]{1,9}) ?/ ?(?P<out_of>[1-9][0-9]{0,8})")  # 3/4
CURRENCY = re.compile(r"[A-Z]{0,2}[$€£¥₹₩]|(?<![A-Za-z])[A-Z]{3}(?![A-Za-z])")  # $, US$ or EUR
MAX_NUMBER_CHARACTERS = 40


def read_score(row: InputRow, column: str, cell: Any) -> float | None:
    """Return a cell's score as a number from 0 to 1, or None if the cell is blank.

    For example, `pass` is 1, `I` is 0, and `80%` and `4/5` are 0.8. An unknown word is an error,
    and so is a number outside that range.
    """
    text = row.as_text(column, cell).strip()
    if text.casefold() in BLANK_WORDS:
        return None
    score = _parse_score(text.casefold())
    if score is None or score > 1:
        raise row.error(
            f"the {column} '{text[:60]}' is not a score. Write a yes or no, such as 1, true or "
            "pass, or a share, such as 0.8, 80% or 4/5."
        )
    return score


def _parse_score(text: str) -> float | None:
    """Return the value of a lower-case word, number, percentage or fraction, or else None."""
    if text in SCORE_BY_WORD:
        return SCORE_BY_WORD[text]
    if len(text) > MAX_NUMBER_CHARACTERS:
        return None
    text = text.replace(",", ".")  # A share has no thousands, so a comma is a decimal point.
    if percentage := PERCENTAGE.fullmatch(text):
        return float(percentage["percent"]) / 100
    if fraction := FRACTION.fullmatch(text):
        return int(fraction["points"]) / int(fraction["out_of"])
    return float(text) if re.fullmatch(DECIMAL, text) else None


def read_money(row: InputRow, column: str, cell: Any) -> float | None:
    """Return the amount in a cell such as `0.012`, `$0.012` or `0,012 EUR`, or None if blank."""
    text = row.as_text(column, cell).strip()
    if text.casefold() in BLANK_WORDS:
        return None
    amount = CURRENCY.sub("", text).strip()
    if len(amount) <= MAX_NUMBER_CHARACTERS:
        amount = row.with_decimal_point(amount)
        amount = re.sub("^0,", "0.", amount)  # After a lone zero, a comma cannot mark thousands.
        amount = re.sub(r",(?=[0-9]{3}\b)", "", amount)  # the comma of 1,250.50
        if re.fullmatch(DECIMAL, amount):
            return float(amount)
    raise row.error(f"the {column} must be an amount of money, such as 0.012, not '{text[:60]}'.")


def written_currency(rows: Sequence[InputRow], column: str) -> str | None:
    """Return the currency, such as "$", that is written in a column of costs, if any.

    Costs in two currencies cannot be added, so they are an error.
    """
    first_currency = None
    for row in rows:
        texts = [cell for cell in row.find(column) if isinstance(cell, str)]
        amounts = [text for text in texts if text.strip().casefold() not in BLANK_WORDS]
        for currency in CURRENCY.findall(" ".join(amounts)):
            first_currency = first_currency or currency
            if currency != first_currency:
                raise row.error(
                    f"this {column} is in {currency}, but an earlier one is in {first_currency}. "
                    "Convert them to one currency."
                )
    return first_currency


def listed_cells(row: InputRow, column: str) -> list[Any] | None:
    """Return the list in a row's cell, such as a score for each reply, or None if it is no list."""
    match [parse_nested_cell(cell) for cell in row.find(column)]:
        case [list(cells)]:
            return cells
    return None
