"""Looks for the gold answer anywhere in a reply's final part, and not only as its answer."""

import re
from collections.abc import Iterator
from fractions import Fraction
from typing import TYPE_CHECKING

from cotstudy.reader.candidates import step_number_starts
from cotstudy.reader.markup import plain_text
from cotstudy.reader.numbers import IN_WORDS, MINUS, NUMBER, number_value, spelled_value
from cotstudy.reader.words import UNSPACED

if TYPE_CHECKING:
    from cotstudy.reader.analysis import Chain

# This is a place that is not inside a word. In a script without spaces, every place is such.
_WORD_BOUNDARY = rf"(?:(?<![^\W{UNSPACED}])|(?![^\W{UNSPACED}]))"


def contains_gold(chain: "Chain", match_case: bool) -> bool:
    """Tell whether a right answer appears anywhere in what the model wrote after its thinking.

    A number is compared by its value, and any other gold as whole words.
    """
    answer = chain.answer_span
    is_in_final_part = answer.end > chain.prefill_length and not chain.is_thinking(answer.start)
    if is_in_final_part and chain.correct:
        return True  # it may be written in a way that the search below would miss: "2^3" for 8
    context = chain.context
    final_text = chain.parts.final_part.between_offsets(chain.prefill_length, len(chain.text)).text
    if context.kind.is_arithmetic:
        return any(map(chain.is_gold, _signed_numbers(final_text, context.question)))
    golds = [gold for gold in (context.gold, *context.also) if gold is not None]
    flags = re.NOFLAG if match_case else re.IGNORECASE
    return any(re.search(_whole_phrase(str(gold)), final_text, flags) for gold in golds)


def _signed_numbers(text: str, question: str) -> Iterator[Fraction]:
    """Yield the value, with its sign, of each number that a text has in digits or in words."""
    step_numbers = step_number_starts(text, question)
    for number in NUMBER.finditer(text):
        if number.start() not in step_numbers:
            yield number_value(number)
    yield from map(spelled_value, IN_WORDS.finditer(text))


def _whole_phrase(gold: str) -> str:
    """Return a regex that matches the gold answer only as whole words.

    A gold of "5" must not match within "-5", "5.5" or "1/5".
    """
    phrase = r"\s+".join(map(re.escape, plain_text(gold).text.split()))
    if gold[:1].isdigit():
        not_after_digits = r"(?<![0-9][.,/])"
        not_after_negative_sign = rf"(?<!(?<![\w)])[{MINUS}])"
        phrase = not_after_digits + not_after_negative_sign + phrase
    if gold[-1:].isdigit():
        phrase += "(?![.,/][0-9])"
    return f"{_WORD_BOUNDARY}{phrase}{_WORD_BOUNDARY}"
