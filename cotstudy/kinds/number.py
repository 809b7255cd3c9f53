"""The kind `number`. The search for a number in a reply is in `reader/numeric_answers.py`."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from cotstudy.kinds import Gold, Kind
from cotstudy.kinds.declare import kind
from cotstudy.reader.numbers import numbers_in, parse_number
from cotstudy.reader.numeric_answers import NumberKind
from cotstudy.records import Problem

log = logging.getLogger(__name__)

# This is a number whose comma cannot separate thousands: 0,125 or 1250,5 or 1.250,75.
DECIMAL_COMMA = re.compile(r"\D*((0\d*|\d{4,}),\d+|\d+([.\s]\d{3})*,(\d\d?|\d{4,}))\D*")
WIDE_DIGITS = str.maketrans("０１２３４５６７８９．，－", "0123456789.,-")


@kind
class Number(NumberKind, Kind):
    """A number such as 18, 1,250 or 0.5."""

    LIST = re.compile(r"\[.*\]|.+(\|| or ).+")  # [4, 5], 4|5 or "4 or 5"

    def read_gold(self, written: str, options: Sequence[str] = ()) -> Fraction | None:
        return parse_number(written)

    def disambiguate_golds(self, golds: list[Gold]) -> list[str]:
        """Return the golds' texts, with decimal commas rewritten as points if the file uses them.

        A file uses them if its format suggests so, as a CSV file with semicolons does, or if a gold
        such as 0,125 can mean nothing else. The second case gets a warning.
        """
        golds = [gold._replace(text=gold.text.translate(WIDE_DIGITS)) for gold in golds]
        # A reason is a phrase for messages, such as "in a file with semicolons", or "" for none.
        reason_from_format = golds[0].row.decimal_comma_reason
        reason = reason_from_format or _decimal_comma_evidence(golds)
        if not reason:
            return [gold.text for gold in golds]
        texts = []
        for gold in golds:
            # A row converts commas only if it has a reason, which it quotes in any error.
            row = replace(gold.row, decimal_comma_reason=reason)
            texts.append(row.with_decimal_point(gold.text))
        if not reason_from_format:
            log.warning(f"A comma in an answer is read as a decimal point {reason}.")
        return texts

    def chance(self, problem: Problem) -> float:
        """Return the chance of being right by giving one of the question's numbers."""
        numbers = numbers_in(problem.question)
        return 1 / len(numbers) if problem.gold in numbers else 0.0


def _decimal_comma_evidence(golds: list[Gold]) -> str:
    """Return a message's phrase that cites the first gold whose comma must be a decimal point.

    For example, 0,125 can only mean 0.125, whereas 1,250 is ambiguous. Return "" if there is no
    such gold.
    """
    for gold in golds:
        if DECIMAL_COMMA.fullmatch(gold.text):
            return f"where {gold.row.place} has {gold.text}"
    return ""
