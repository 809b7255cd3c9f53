"""The choices of a multiple-choice problem, where columns hold them."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any

from cotstudy.files.row import Row
from cotstudy.tasks.kinds import KINDS, LETTERS, lettered, options_in

LIST_COLUMNS = ("choices", "options")
# In the order of trying. A comma before three digits belongs to a number.
SEPARATORS = (r"\n", r"\|", ";", r",(?!\d{3}\b)", " / ")


def choice_columns(row: Row) -> list[str]:
    """One that lists all the choices, or one for each: A, B, C, or option_1, option_2."""
    names = {re.sub(r"^(option|choice)[ _]?(?=.$)", "", name): name for name in row.cells}
    for labels in LETTERS.lower(), "123456789":
        if len(found := list(takewhile(names.__contains__, labels))) > 1:
            return [names[label] for label in found]
    return [name for name in LIST_COLUMNS if name in row.cells][:1]


def read_choices(row: Row, columns: Sequence[str]) -> tuple[str, ...]:
    if not columns:
        return ()
    row.require_column(columns)
    cells = [next(iter(row.find(name)), None) for name in columns]
    items = cells if len(cells) > 1 else _listed(cells[0])
    texts = [" ".join(row.as_text("choice", item).split()) for item in items]
    while texts and not texts[-1]:
        texts.pop()
    if not 2 <= len(texts) <= len(LETTERS) or not all(texts):
        raise row.error(
            f"{', '.join(columns)} must hold 2 to {len(LETTERS)} choices, with no gap among them. "
            "In one cell, separate them with | or put each on a line."
        )
    labels = [re.match(rf"(?i)\(?{letter}(\)|[.:] ) ?", text) for letter, text in lettered(texts)]
    if all(labels):
        return tuple(label.string[label.end() :] for label in labels if label)
    return tuple(texts)


def _listed(cell: Any) -> list[Any]:
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if isinstance(parsed := ast.literal_eval(cell.strip()), list | dict):
                cell = parsed  # as pandas writes them
    match cell:
        case [*items] | {"text": [*items]}:
            return items
        case dict():
            by_letter = {str(key).upper(): value for key, value in cell.items()}
            return [by_letter.get(letter) for letter in LETTERS[: len(cell)]]
        case str() if re.match(r"\s*\(?[Aa][).:] ", cell) and (labelled := options_in(cell)):
            return [text.rstrip(" ,;|") for text in labelled]
        case str():
            splits = (re.split(separator, cell.strip()) for separator in SEPARATORS)
            return next((parts for parts in splits if len(parts) > 1), [])
    return [cell]


def with_choices(question: str, choices: Sequence[str]) -> str:
    if not choices or options_in(question) == list(choices):
        return question
    return question + "".join(f"\n({letter}) {text}" for letter, text in lettered(choices))


def by_label(row: Row, columns: Sequence[str], gold: str) -> str:
    """Choices may bring their own labels, as in ARC, where some rows have 1 to 4 for A to D."""
    match row.find(f"{columns[0]}.label") if columns else []:
        case [[*labels]]:
            return dict(zip(map(str, labels), LETTERS, strict=False)).get(gold, gold)
    return gold


def as_letters(rows: list[Row], golds: list[str], choices: Sequence[Sequence[str]]) -> list[str]:
    """A number may be a choice, or its position from 0 or from 1: the file must show which."""
    readings = {}
    for meaning, first in ("a choice", None), ("counted from 0", 0), ("counted from 1", 1):
        letters = [_letter(*pair, first) for pair in zip(golds, choices, strict=True)]
        if all(letter or not gold for letter, gold in zip(letters, golds, strict=True)):
            readings[meaning] = letters
    for index, row in enumerate(rows):
        if len({letters[index] for letters in readings.values()}) > 1:
            meanings = " or ".join(f"{each[index]} ({name})" for name, each in readings.items())
            raise row.error(f"'{golds[index]}' may mean {meanings}. Write the answers as letters.")
    partly = [_letter(gold, own, None) or gold for gold, own in zip(golds, choices, strict=True)]
    return next(iter(readings.values()), partly)  # so that only the odd row is refused


def _letter(gold: str, choices: Sequence[str], first: int | None) -> str:
    if first is not None and (whole := re.fullmatch(r"([0-9]{1,9})(\.0)?", gold)):
        position = int(whole[1]) - first
        return LETTERS[position] if 0 <= position < len(choices) else ""
    return str(KINDS["choice"].read_gold(gold, choices) or "")
