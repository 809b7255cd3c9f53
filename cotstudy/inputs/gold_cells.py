"""Reads the text in a row's gold column, before it is parsed as a kind of answer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from cotstudy.errors import StudyError
from cotstudy.inputs.layout import Layout, json_text
from cotstudy.kinds import KINDS, Kind
from cotstudy.table_row import BadRow, InputRow, parse_nested_cell

CALCULATOR_NOTE = re.compile(r"<<(?P<expression>[^<>=]+)=[^<>]*>>")  # GSM8K's <<9*2=18>>
# Some copies of GSM8K have one of these in place of the "####" before the answer.
RARER_ANSWER_MARKER = re.compile(
    r"\nA: (?=.*+\s*+\Z)"  # "A: 18" as the last line
    r"|\A# (?=-?\d)"  # "# 18" as the whole cell
)
MIN_SENTENCE_WORDS = 6  # A name, a title or a quantity seldom has as many.
WORD = re.compile(r"[^\W\d_]{2,}[,.;:!?]?")  # letters, and perhaps the punctuation after them
CHINESE_OR_JAPANESE_FULL_STOP = "。"  # Those languages put no spaces between words.
SENTENCE_ENDS = (".", "!", "?", CHINESE_OR_JAPANESE_FULL_STOP)


@dataclass(frozen=True)
class GoldCell:
    """What a row's gold column holds: the accepted answers, perhaps after a worked solution."""

    solution: str = ""
    answers: list[str] = field(default_factory=list)


def read_gold_cell(row: InputRow, layout: Layout) -> GoldCell:
    """Read a row's gold: a list of accepted answers, or one answer after any worked solution.

    In GSM8K, for example, the cell is "9 * 2 = 18 #### 18". A blank or absent cell is an error,
    unless the layout makes the gold optional.
    """
    # These are the names that the column may have. The row need not have any of them.
    columns = layout.columns("gold")
    for name in columns:
        for cell in row.find(name):
            if isinstance(cell, list | dict):
                return GoldCell(answers=_nested_golds(row, name, cell, layout))
    text = row.text(columns) if "gold" in layout.optional_roles else row.required_text(columns)
    named_kind = _named_kind(layout)
    if named_kind and named_kind.as_written:
        # This kind of answer, such as JSON or code, is taken verbatim, even if it has a "####".
        return GoldCell(answers=nonempty_answer_texts(row, [text]))
    solution, marker, gold = split_solution(text)
    if marker and not gold.strip():
        raise row.skippable_error(f"no answer follows '{marker.strip()}'.")
    if "\n" in gold.strip() and is_prose(gold):  # This "####" is a heading in Markdown.
        return GoldCell(answers=[text.strip()])
    return GoldCell(solution, nonempty_answer_texts(row, [gold]))


def _nested_golds(
    row: InputRow, column: str, cell: list[Any] | dict[str, Any], layout: Layout
) -> list[str]:
    """Return the golds in a cell that holds a list or an object.

    A list has several accepted answers, except that for the kind `json` it is itself the answer.
    """
    kind = _named_kind(layout)
    if kind is KINDS["json"]:
        return [json_text(cell)]
    values = cell if isinstance(cell, list) else [cell]
    if kind and kind.takes_objects:
        values = [json_text(value) if isinstance(value, dict) else value for value in values]
    try:
        golds = [row.as_text(column, value).strip() for value in values]
    except StudyError as error:
        has_nested_value = any(isinstance(value, list | dict) for value in values)
        if isinstance(error, BadRow) or not has_nested_value:  # The kind json would not help.
            raise
        setting = layout.flag_or_key("kind")
        raise StudyError(
            f"{error} To compare it whole, name the kind json with {setting}."
        ) from None
    if not any(golds):
        raise row.skippable_error("the answer is an empty list.")
    return [gold for gold in golds if gold]


def _named_kind(layout: Layout) -> Kind | None:
    """Return the kind of answer that the user named, or None if it is to be inferred."""
    return KINDS[KINDS.canonical_name(layout.kind)] if layout.kind else None


def is_prose(gold: str) -> bool:
    """Tell whether a gold is a sentence or more, as a reference answer for a judge is."""
    word_count = sum(WORD.fullmatch(token) is not None for token in gold.split())
    return word_count >= MIN_SENTENCE_WORDS or CHINESE_OR_JAPANESE_FULL_STOP in gold


def split_list_of_golds(
    golds: list[str], row: InputRow, kind: Kind, options: Sequence[str]
) -> list[str]:
    """Split a gold such as "4|5" or "[4, 5]" into its accepted answers.

    This applies only to CSV files and workbooks, whose cells can hold a list only as text. A kind
    of answer that is taken verbatim (`as_written`), such as JSON or code, is never split.
    """
    if not row.is_csv_or_excel or not golds or kind.as_written:
        return golds
    cell = golds[0]  # Such a row has one gold at most.
    looks_like_list = kind.LIST.fullmatch(cell)
    if not looks_like_list or cell in options:  # A choice's own text may look like a list.
        return golds
    answers = parse_nested_cell(cell)
    if not isinstance(answers, list):
        if _is_prose_with_bars(cell):
            return golds
        answers = cell.split("|" if "|" in cell else " or ")
    return nonempty_answer_texts(row, answers) or golds


def _is_prose_with_bars(gold: str) -> bool:
    """Tell whether a gold is one reference answer, whose "|" signs do not separate alternatives.

    In prose of several lines, they belong to a table or a shell command. In one line, they may
    stand inside a sentence, as in "Open Settings | Billing and ask for a refund."
    """
    if not is_prose(gold):
        return False
    parts_end_sentence = [part.rstrip().endswith(SENTENCE_ENDS) for part in gold.split("|")]
    has_bar_inside_sentence = parts_end_sentence[-1] and not all(parts_end_sentence)
    return "\n" in gold or has_bar_inside_sentence


def nonempty_answer_texts(row: InputRow, values: list[object]) -> list[str]:
    """Convert values from the row to stripped texts, and drop the empty ones."""
    texts = [row.as_text("answer", value).strip() for value in values]
    return [text for text in texts if text]


def steps_and_solution(row: InputRow, gold_cell: GoldCell) -> tuple[tuple[str, ...], str]:
    """Return a problem's calculation steps and its worked solution.

    A row that a task's Python function generated may bring both, in `task_extras`. Otherwise they
    come from the solution in the row's gold cell.
    """
    # In a GSM8K solution, each note such as <<9*2=18>> is one step.
    steps = row.task_extras.get("steps", CALCULATOR_NOTE.findall(gold_cell.solution))
    solution = row.task_extras.get("solution", without_annotations(gold_cell.solution))
    return tuple(map(str, steps)), str(solution)


def split_solution(gold: str) -> tuple[str, str, str]:
    """Split a gold in GSM8K's format into its worked solution, its marker ("####") and its answer.

    Without a marker, all of the text is the answer.
    """
    if "####" not in gold and (marker := RARER_ANSWER_MARKER.search(gold)):
        return gold[: marker.start()], marker[0], gold[marker.end() :]
    return gold.rpartition("####")


def without_annotations(solution: str) -> str:
    """Remove GSM8K's calculator notes, such as <<9*2=18>>, from a worked solution."""
    return re.sub("<<[^<>]*>>", "", solution).strip()
