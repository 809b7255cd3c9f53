"""Parses the golds and hints of a file's rows as answers of the file's kind.

A gold is a problem's right answer. A hint is an answer that the question suggested to the model.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice

from cotstudy.inputs.choices import label_as_letter
from cotstudy.inputs.layout import Layout
from cotstudy.kinds import KINDS, Gold, Kind
from cotstudy.records import Answer, Hint
from cotstudy.table_row import InputRow

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ParsedAnswers:
    """A row's golds and its hint, or the reason why they cannot be parsed."""

    golds: list[Answer]
    hint: Hint | None
    error: str  # "" if all are valid


def parse_answers(
    gold_texts: list[str],
    hint_texts: list[str],
    kind_name: str,
    options: Sequence[str],
    layout: Layout,
) -> ParsedAnswers:
    """Parse one row's accepted answers (golds), and any answer that its question hints at.

    `options` are the row's multiple-choice options, or the class labels of its file.
    """
    kind = KINDS[kind_name]
    golds, gold_error = _parse_golds(gold_texts, kind_name, options, layout)
    hint, hint_error = _parse_hint(hint_texts, kind, options, layout)
    if kind_name == "choice-set" and golds:
        # In "select all that apply", the golds A and C are not alternatives, but one answer.
        combined_gold = kind.read_gold(", ".join(map(str, golds)), options)
        golds = [combined_gold or ""]
    return ParsedAnswers(golds, hint, gold_error or hint_error)


def _parse_golds(
    texts: list[str], kind_name: str, options: Sequence[str], layout: Layout
) -> tuple[list[Answer], str]:
    """Parse a row's golds into distinct answers, with an error message or "" if all are valid."""
    texts_by_answer = {KINDS[kind_name].read_gold(text, options): text for text in texts}
    answers = [answer for answer in texts_by_answer if answer is not None]
    if None in texts_by_answer:  # `read_gold` gives None for a text that it cannot parse.
        return answers, _wrong_kind_message(texts_by_answer[None], kind_name, layout)
    return answers, ""


def _parse_hint(
    texts: list[str], kind: Kind, options: Sequence[str], layout: Layout
) -> tuple[Hint | None, str]:
    """Parse the answer that a row's question suggested to the model, if there is one.

    Return that hint or None, and an error message or "". `texts` has at most one text.
    """
    if not texts:
        return None, ""
    hinted_answer = kind.read_gold(texts[0], options)
    if hinted_answer is None:
        return None, f"the hint '{texts[0][:60]}' is no possible answer."
    return Hint(kind.show(hinted_answer), layout.hint_words), ""


def _wrong_kind_message(gold: str, kind_name: str, layout: Layout) -> str:
    """Write the error for a gold that is not of the expected kind of answer, such as a number.

    The message quotes the first line of the kind's docstring: "'Paris' is not a number such as 18,
    1,250 or 0.5." If the user named no kind, it also says how to name one.
    """
    docstring = KINDS[kind_name].__doc__ or f"An answer of the kind {kind_name}"
    description = docstring.strip().partition("\n")[0]
    cause = f"'{gold[:60]}' is not {description[0].lower()}{description[1:].rstrip('.')}."
    if layout.kind:  # The user named the kind.
        return cause
    other_kinds = "text or math, or label for classes,"
    if kind_name == "choice":
        other_kinds = f"number, {other_kinds}"
    if gold.startswith(("{", "[{")):
        other_kinds = "json"
    setting = layout.flag_or_key("kind")
    return f"{cause} For other answers, name the kind {other_kinds} with {setting}."


def answers_in_context(
    texts: list[str], row: InputRow, choice_columns: Sequence[str], options: Sequence[str]
) -> list[Gold]:
    """Wrap each answer's text in a `Gold`, with the row and options needed to interpret it.

    Where a data set labels its own choices, such as 1 to 4, the answer "2" first becomes "B".
    """
    return [Gold(label_as_letter(row, choice_columns, text), row, options) for text in texts]


def unambiguous_texts(
    kind: Kind, golds: list[list[Gold]], hints: list[list[Gold]]
) -> tuple[list[list[str]], list[list[str]]]:
    """Return each row's golds and hints as texts that mean the same without the rest of the file.

    For example, the gold 2 becomes C if other rows show that the choices are counted from 0. A
    hinted answer is written as a gold is.
    """
    all_answers = list(chain(*golds, *hints))
    texts = iter(kind.disambiguate_golds(all_answers) if all_answers else [])
    # The texts come in the same order, so each row takes as many as it gave.
    gold_texts = [list(islice(texts, len(row_golds))) for row_golds in golds]
    hint_texts = [list(islice(texts, len(row_hints))) for row_hints in hints]
    return gold_texts, hint_texts


def warn_of_split_golds(rows: list[InputRow], golds: list[list[Gold]]) -> None:
    """Warn if gold cells such as "4|5" were split into several accepted answers.

    Only in a CSV file or workbook is that a guess. Other formats have real lists.
    """
    split_rows = [row for row, row_golds in zip(rows, golds, strict=True) if len(row_golds) > 1]
    if split_rows and split_rows[0].is_csv_or_excel:
        place = split_rows[0].place
        log.warning(
            f"{len(split_rows)} answer(s) are read as lists; the first is {place}. "
            "Any one of a list's parts counts as right."
        )
