"""Reads the choices of a multiple-choice problem from a row, and writes them into its question."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from random import Random
from typing import Any

from cotstudy.errors import StudyError
from cotstudy.inputs.layout import Layout
from cotstudy.kinds.options import LETTERS, labelled_items, lettered, options_in
from cotstudy.table_row import InputRow, parse_nested_cell

LIST_COLUMNS = ("choices", "options")
# These may separate the choices in one cell, and are tried in this order.
# A comma before three digits belongs to a number.
SEPARATORS = (r"\n", r"\|", ";", r",(?!\d{3}\b)", " / ")
RIGHT_COLUMN = re.compile("correct[ _]answer")
WRONG_COLUMN = re.compile(r"((incorrect|wrong)[ _]answer|distractor)[ _]?\d+")


def choice_columns(row: InputRow) -> list[str]:
    """Return the names of the columns that hold the row's choices, if any.

    There is either a column for each choice (A, B, C or option_1, option_2) or one that lists all.
    """
    # The columns `option_a`, `choice a` and `a` all have the label "a".
    names_by_label = {re.sub(r"^(option|choice)[ _]?(?=.$)", "", name): name for name in row.cells}
    for alphabet in LETTERS.lower(), "123456789":
        # Take a, b, c and so on, up to the first that has no column.
        labels = list(takewhile(lambda label: label in names_by_label, alphabet))
        if len(labels) > 1:
            return [names_by_label[label] for label in labels]
    for name in LIST_COLUMNS:
        if name in row.cells:
            return [name]
    return []


def with_shuffled_choices(row: InputRow, layout: Layout, seed: int) -> InputRow:
    """Turn columns of one right and some wrong answers, as in GPQA, into choices and a gold letter.

    Any other row is returned as it is. The order of the choices depends only on the seed and the
    question, so that every run asks the same problem.
    """
    right_columns = [name for name in row.cells if RIGHT_COLUMN.fullmatch(name)]
    wrong_columns = [name for name in row.cells if WRONG_COLUMN.fullmatch(name)]
    if not right_columns or not wrong_columns:
        return row
    gold_columns = row.present_columns(layout.columns("gold"))
    has_other_gold = bool(gold_columns) and gold_columns != right_columns
    # `layout.choices` is the name of a column, and is set only if the user gave one.
    if has_other_gold or layout.choices or choice_columns(row):
        return row

    right_column = right_columns[0]
    # Each choice needs a letter, and the right answer takes one of them.
    filled_wrong_columns = [name for name in wrong_columns[: len(LETTERS) - 1] if row.cells[name]]
    shuffled_columns = [right_column, *filled_wrong_columns]
    question = row.text(layout.columns("question")).strip()
    Random(f"{seed}/{question}").shuffle(shuffled_columns)

    cells = {name: cell for name, cell in row.cells.items() if name not in wrong_columns}
    cells["choices"] = [row.cells[name] for name in shuffled_columns]
    has_right_answer = row.cells[right_column] not in ("", None)
    # The right answer's column becomes the gold column, and holds that choice's letter.
    cells[right_column] = LETTERS[shuffled_columns.index(right_column)] if has_right_answer else ""
    return replace(row, cells=cells)


def read_choices(row: InputRow, columns: Sequence[str]) -> tuple[str, ...]:
    """Return the texts of the row's choices, from a column each or from one that lists them."""
    if not columns:
        return ()
    row.require_column(columns)
    cells = [next(iter(row.find(name)), None) for name in columns]  # None for an absent column
    choices = cells if len(cells) > 1 else _choices_in_cell(parse_nested_cell(cells[0]))
    texts = [" ".join(row.as_text("choice", choice).split()) for choice in choices]
    while texts and not texts[-1]:  # a row may have fewer choices than there are columns
        texts.pop()
    if not 2 <= len(texts) <= len(LETTERS) or not all(texts):
        raise row.skippable_error(
            f"{', '.join(columns)} must hold 2 to {len(LETTERS)} choices, with no gap among them. "
            "In one cell, separate them with | or put each on a line."
        )
    return _without_letters(texts)


def _without_letters(choices: list[str]) -> tuple[str, ...]:
    """Remove the "(A)", "b." or "C:" before each choice, but only if every choice has its own."""
    bare_choices = []
    for letter, choice in lettered(choices):
        prefix = re.match(rf"(?i)\(?{letter}(\)|[.:] ) ?", choice)
        if prefix is None:
            return tuple(choices)
        bare_choices.append(choice[prefix.end() :])
    return tuple(bare_choices)


def holds_choices(row: InputRow, columns: Sequence[str]) -> bool:
    """Tell whether these columns of a row really hold the choices of a multiple-choice question.

    Their names do not prove it: a column named `options` may hold a server's settings.
    """
    try:
        return bool(read_choices(row, columns))
    except StudyError:
        return False


def _choices_in_cell(cell: Any) -> list[Any]:
    """Split one cell into its choices. It may be a list, a mapping by letter, or a text."""
    match cell:
        case [*choices] | {"text": [*choices]}:  # the second is ARC's form
            return [
                choice.get("text", choice) if isinstance(choice, dict) else choice
                for choice in choices
            ]
        case dict():
            choices_by_letter = {str(key).upper(): value for key, value in cell.items()}
            return [choices_by_letter.get(letter) for letter in LETTERS[: len(cell)]]
        case str():
            return _choices_in_text(cell)
    return [cell]


def _choices_in_text(text: str) -> list[str]:
    """Split a text such as "(A) red (B) blue" at its letters, or "red | blue" at its separator."""
    begins_with_letter_a = re.match(r"\s*\(?[Aa][).:] ", text)
    if begins_with_letter_a and (choices := labelled_items(text)):
        return [choice.rstrip(" ,;|") for choice in choices]
    for separator in SEPARATORS:
        choices = re.split(separator, text.strip())
        if len(choices) > 1:
            return choices
    return []


def with_choices(question: str, choices: Sequence[str]) -> str:
    """Append the choices to the question as lettered lines, unless it lists them already."""
    if not choices or options_in(question) == list(choices):
        return question
    return question + "".join(f"\n({letter}) {text}" for letter, text in lettered(choices))


def label_as_letter(row: InputRow, columns: Sequence[str], gold: str) -> str:
    """Convert a gold that is one of the choices' own labels to our letter for that choice.

    In the ARC data set, `choices.label` is 1 to 4 in some rows, so the gold 2 becomes B. Any other
    gold is returned as it is.
    """
    if not columns:
        return gold
    match row.find(f"{columns[0]}.label"):
        case [[*labels]]:  # `find` wraps the cell in a list, and the cell is a list too.
            letters_by_label = dict(zip(map(str, labels), LETTERS, strict=False))
            return letters_by_label.get(gold, gold)
    return gold
