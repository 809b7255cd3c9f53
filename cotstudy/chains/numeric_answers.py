"""The number that a reply's final part gives as its answer."""

import re
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from cotstudy.chains.answers import Found, bold_parts, statements
from cotstudy.chains.arithmetic.equations import parse_expression, read_equations
from cotstudy.chains.arithmetic.expressions import evaluate
from cotstudy.chains.loops import SENTENCE
from cotstudy.chains.markup.plain import Plain
from cotstudy.chains.numbers import (
    IN_WORDS,
    NUMBER,
    SCALES,
    number_value,
    numbers_in,
    spelled_value,
    unrounded,
)
from cotstudy.records import Answer

_CONCLUDES = re.compile(r"\W*(?:therefore|thus|hence|so|in total|in all|in conclusion)\b", re.I)
_AFTERTHOUGHT = re.compile(
    r"\W*(?:note\b|explanation|here's (?:why|how)"
    r"|(?:(?:let's|let me|let us|we can|to|as a|quick) )?(?:double.)?(?:check|verif))",
    re.IGNORECASE,
)
# A number that only says when or of what: "after 42 days", "(for 3 boxes)".
_CIRCUMSTANCE = re.compile(r"(?:\b(?:after|in|over|within|during|for)(?: the| all)? |\([^()]*)\W?$")
_SCALED = re.compile(rf" ({'|'.join(SCALES)})\b|(?: ?[×*x·] ?10)?\^\(?-?[0-9]+\)?")


class NumberReader:
    is_arithmetic = True

    def find(self, final: Plain, question: str = "", choices: Sequence[str] = ()) -> Found:
        picker = _Picker(question)
        for statement in statements(final):
            if answer := picker.stated(statement):
                return replace(answer, source="stated")
        return picker.concluding(final) or Found()

    def same(self, answer: Answer, gold: Answer) -> bool:
        return isinstance(gold, Fraction) and answer == unrounded(gold)


class _Picker:
    """Picks among a text's numbers. It knows the question, and never the gold answer."""

    def __init__(self, question: str) -> None:
        self.question, self.given = question, numbers_in(question)

    def stated(self, statement: Plain) -> Found | None:
        numbers = self._numbers(statement, in_words=True)
        if not numbers:
            return None
        if worked_out := _worked_out(statement, numbers[0]):
            return worked_out
        if not re.search(r"\w \w", statement.text[: statement.index(numbers[0].start)]):
            return numbers[0]
        return self._bold(statement) or self._sought(statement, numbers)[0]

    def concluding(self, final: Plain) -> Found | None:
        """From the last sentence that has a number."""
        sentences = _without_afterthought(final)
        for sentence in reversed(sentences):
            is_last = sentence is sentences[-1]
            concludes = is_last and _CONCLUDES.match(sentence.text) and sentence.text[-1] == "."
            in_words = (concludes or len(final.text) < 30) and not re.search("[0-9]", sentence.text)
            if numbers := self._numbers(sentence, in_words):
                break
        else:
            return None
        if bold := self._bold(sentence):
            return bold
        results = {equation.result.written for equation, _ in read_equations(final)}
        sought = self._sought(sentence, numbers)
        answer = ([each for each in sought if each.value in results] or sought)[-1]
        if is_last and len(sentences) > 1 and sentence.text[-1].isalnum():
            answer = numbers[-1] if "=" not in sentence.text else answer  # it may be cut off
        if answer.value in self.given - results and (earlier := self._answer_first(final)):
            return earlier
        is_followed = re.search("[0-9]", final.text[final.index(answer.end) :])
        return replace(answer, source="concluded" if is_followed else "last_number")

    def _answer_first(self, final: Plain) -> Found | None:
        """In bold, or alone at the start, with an explanation after it."""
        opening = re.match(r"\s*\W?(?!1\. )[0-9][0-9,./]*?%?(?:\. |\.?\n)", final.text)
        numbers = self._numbers(final[: opening.end()]) if opening else []
        return self._bold(final) or next((replace(n, source="concluded") for n in numbers), None)

    def _bold(self, plain: Plain) -> Found | None:
        for part in reversed(bold_parts(plain)):
            if numbers := self._numbers(part, in_words=True):
                return replace(self._sought(part, numbers)[-1], source="stated")
        return None

    def _sought(self, sentence: Plain, numbers: list[Found]) -> list[Found]:
        """Those that may answer: the 8 of "8 minutes to move the 96 litres"."""
        equals = sentence.text.rfind("=")
        if results := [each for each in numbers if 0 <= equals < sentence.index(each.start)]:
            return results[:1]
        new = [each for each in numbers if each.value not in self.given]
        places = ((each, sentence.index(each.start)) for each in new)
        central = [n for n, at in places if not _CIRCUMSTANCE.search(sentence.text, at - 60, at)]
        return central or new or numbers

    def _numbers(self, plain: Plain, in_words: bool = False) -> list[Found]:
        text, found, done = plain.text, [], 0
        for match in NUMBER.finditer(text):
            value, end = number_value(match), match.end()
            scaled = _SCALED.match(text, end)
            if scaled and not scaled[1]:
                value, end = _value_of(text[match.start() : scaled.end()]) or value, scaled.end()
            elif scaled and not re.search(rf"(?:in|many) {scaled[1]}", self.question):
                value, end = value * SCALES[scaled[1]], scaled.end()
            if match.start() >= done:
                found.append(Found(value, "none", *plain.offsets(match.start(), end)))
                done = end
        spelled = IN_WORDS.search(text) if in_words else None
        is_pronoun = spelled and spelled[0].lower() == "one" and len(text.split()) > 3
        if spelled and not is_pronoun and (not found or spelled.start() == 0):
            found.insert(0, Found(spelled_value(spelled), "none", *plain.offsets(*spelled.span())))
        return found


def _worked_out(statement: Plain, first: Found) -> Found | None:
    """The result of a statement that begins with an equation, or of a boxed expression."""
    last = None
    for equation, _ in read_equations(statement):
        if equation.start <= (last or first).end and not equation.approximate:
            last = equation  # a running total goes on from the equation before
    if last:
        return Found(last.result.written, "stated", last.result_start, last.end)
    start, end = statement.offsets(0, len(statement.text))
    is_boxed = any(left <= start and end <= right for left, right in statement.boxes)
    value = _value_of(statement.text) if is_boxed else None
    return None if value is None else Found(value, "stated", start, end)


def _value_of(written: str) -> Fraction | None:
    expression = parse_expression(written)
    return evaluate(expression) if expression else None


def _without_afterthought(final: Plain) -> list[Plain]:
    """The sentences, without a check or a note that follows the conclusion."""
    sentences = [final[slice(*match.span())] for match in SENTENCE.finditer(final.text)]
    for at in range(len(sentences) - 1, 0, -1):
        text, before = sentences[at].text, sentences[at - 1].text
        if _CONCLUDES.match(text) and re.search("[0-9]", text):
            break
        is_answer = _CONCLUDES.match(before) or "=" not in before
        if _AFTERTHOUGHT.match(text) and is_answer and re.search("[0-9]", before):
            return sentences[:at]
    return sentences
