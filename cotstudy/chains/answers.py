"""The answer that a text gives."""

import re
from collections import deque
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from cotstudy.chains.equations import find_equations
from cotstudy.chains.numbers import NUMBER, number_value

STATEMENT = re.compile(r"\banswer(?: \(arabic numerals\))? is\b|####|\\boxed\{", re.IGNORECASE)
STATEMENT_LENGTH = 400
_SENTENCE = re.compile(r"[\s:]*(.*?)(?:[.!?](?:\s|$)|\n|$)")
_BOX = re.compile(r"((?:[^{}]|\{[^{}]*\})*+)")

Source = Literal["stated", "last_number", "none"]


@dataclass(frozen=True)
class Answer:
    value: Fraction | None
    source: Source


def own_part(text: str) -> str:
    """The text before a next question that the model made up."""
    return re.split(r"\bQ:", text, maxsplit=1)[0]


def find_answer(text: str) -> Answer:
    text = own_part(text)
    end = len(text)
    for marker in reversed(list(STATEMENT.finditer(text))):
        rest = text[marker.end() : min(end, marker.end() + STATEMENT_LENGTH)]
        statement = (_BOX if marker[0].endswith("{") else _SENTENCE).match(rest)
        if statement and (value := _stated_value(statement[1])) is not None:
            return Answer(value, "stated")
        end = marker.start()
    if last := deque(NUMBER.finditer(text), maxlen=1):
        return Answer(number_value(last[0]), "last_number")
    return Answer(None, "none")


def _stated_value(statement: str) -> Fraction | None:
    first = NUMBER.search(statement)
    if first is None:
        return None
    equations = find_equations(statement)
    if equations and equations[0].start <= first.end():
        return equations[0].result.written
    return number_value(first)
