"""Things about exemplars that are allowed, but seldom meant."""

import re
from collections.abc import Iterator, Sequence

from cotstudy.chains.equations import find_equations
from cotstudy.chains.numbers import numbers_in
from cotstudy.settings import Exemplar

# A rewording has this share of the exemplar's words, and its numbers. Two numbers match by chance.
SHARED_WORDS, TELLING_NUMBERS = 0.6, 3


def exemplar_warnings(exemplars: Sequence[Exemplar], questions: Sequence[str]) -> Iterator[str]:
    asked = [(question, _words(question)) for question in questions]
    for number, exemplar in enumerate(exemplars, start=1):
        for equation in find_equations(exemplar.chain):
            if not equation.true:
                yield f"exemplar {number} has false arithmetic: {equation.text}"
        own, own_numbers = _words(exemplar.question), numbers_in(exemplar.question)
        for question, words in asked:
            shares_words = len(own & words) >= SHARED_WORDS * len(own)
            is_alike = shares_words and len(own_numbers) >= TELLING_NUMBERS
            if (is_alike or words == own) and numbers_in(question) == own_numbers:
                relation = "is also" if words == own else "has the numbers and most words of"
                yield f"exemplar {number} {relation} a test problem: {question}"
                break


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))
