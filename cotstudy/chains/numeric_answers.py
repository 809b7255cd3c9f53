"""The number that a reply's final part gives as its answer."""

import math
import re
from dataclasses import replace
from fractions import Fraction
from functools import cached_property

from cotstudy.chains.answers import AnswerKind, Asked, Found, bold_parts, sentences_of, statements
from cotstudy.chains.arithmetic.equations import Equation, read_equations
from cotstudy.chains.arithmetic.expressions import evaluate, operands
from cotstudy.chains.arithmetic.grammar import parse_expression
from cotstudy.chains.arithmetic.lexer import tokenize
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
_HAS_VERB = re.compile(
    r"^[^,;(]*\b(?:is|are|costs?|takes?|needs?|makes?|gives?|ha(?:s|ve)|will|can|would) "
)
_CHECKS = re.compile("check|verif|confirm|indeed", re.IGNORECASE)
_DENIED_BEFORE = re.compile(r"(?:\b(?:not|rather than|instead of)|n['’]t|≠) \W?$")
_DENIED_AFTER = re.compile(
    r"\S?(?: \w+){0,4} (?:is|seems|appears|be)(?: to be| \w+ly)? "
    r"(?:incorrect|wrong|mistaken|not (?:correct|right)|an? (?:error|mistake|typo))"
)
_RESULT = re.compile(r"[=≈] ?\W?(?=-?\.?[0-9])")
_GOES_ON = re.compile(r"[^=\n.,;]{0,20}?[-+*×x/÷] ?\W?[0-9]")
_SCALED = re.compile(rf" ({'|'.join(SCALES)})\b|(?: ?[×*x·] ?10)?\^\(?-?[0-9]+\)?")


class NumberKind(AnswerKind):
    is_arithmetic = True

    def find(self, final: Plain, asked: Asked) -> Found:
        picker = _Picker(asked.question, final)
        is_told = any(final.index(start) < final.index(end) for start, end in final.boxes)
        for statement in statements(final, asked.phrase):
            if _is_algebra(statement):
                is_told = True
            elif answer := picker.stated(statement):
                return replace(answer, source="stated")
        # After an answer that is no number, any number from the working would be a stray one.
        return Found() if is_told else picker.concluding() or Found()

    def same(self, answer: Answer, gold: Answer) -> bool:
        return isinstance(gold, Fraction) and answer == unrounded(gold)


class _Picker:
    """Picks among a text's numbers. It knows the question, and never the gold answer."""

    def __init__(self, question: str, final: Plain) -> None:
        self.question, self.given, self.final = question, numbers_in(question), final

    @cached_property
    def equations(self) -> list[Equation]:
        return [each for each in read_equations(self.final) if not each.is_backwards]

    @cached_property
    def results(self) -> dict[Answer | None, int]:
        """Each worked-out value, also of algebra, and the offset where it last appears."""
        final = self.final
        found = [(each.result_start, each.result.written) for each in self.equations]
        for sign in _RESULT.finditer(final.text):
            number = NUMBER.match(final.text, sign.end())
            if number and not _GOES_ON.match(final.text, number.end()):
                found.append((final.starts[sign.end()], number_value(number)))
        return {value: at for at, value in sorted(found)}

    @cached_property
    def last_result(self) -> Answer | None:
        return max(self.results, key=self.results.__getitem__, default=None)

    @cached_property
    def steps_to_a_given(self) -> set[Fraction]:
        """The numbers of a last equation that ends on one of the question's, and is no check."""
        steps = [
            {each.result.written, *(number.written for number in operands(each.left))}
            for each in self.equations
        ]
        if not steps or self.last_result not in self.given:
            return set()
        return set() if steps[-1] in steps[:-1] or _CHECKS.search(self.final.text) else steps[-1]

    @cached_property
    def outcomes(self) -> set[Fraction]:
        """The last result, and what it rounds to."""
        last = self.last_result
        if not isinstance(last, Fraction):
            return set()
        return {last, Fraction(math.floor(last)), Fraction(math.ceil(last))}

    def stated(self, statement: Plain) -> Found | None:
        numbers = self._numbers(statement, in_words=True)
        if not numbers:
            return None
        if worked_out := _worked_out(statement, numbers[0]):
            return worked_out
        before = statement.text[: statement.index(numbers[0].start)]
        # As the 9 of "9 tickets cost $81" and of "For 9 tickets, $81" is.
        is_premise = numbers[0].value in self.given and (
            re.search(r"\w", before) or _HAS_VERB.search(statement.text) or bold_parts(statement)
        )
        if not is_premise and not re.search(r"\w \w", before):
            return numbers[0]
        return self._bold(statement) or self._sought(statement, numbers)[0]

    def concluding(self) -> Found | None:
        """From the last sentence that has a number."""
        sentences = _without_afterthought(self.final)
        for sentence in reversed(sentences):
            is_last = sentence is sentences[-1]
            concludes = is_last and _CONCLUDES.match(sentence.text) and sentence.text[-1] == "."
            is_short = len(self.final.text) < 30
            in_words = (concludes or is_short) and not re.search("[0-9]", sentence.text)
            numbers = self._numbers(sentence, in_words)
            are_given = all(number.value in self.given for number in numbers)
            is_echo = in_words and are_given and len(sentences) > 1  # "...he saves in six weeks."
            if numbers and not is_echo:
                may_be_cut = is_last and len(sentences) > 1 and sentence.text[-1].isalnum()
                return self._bold(sentence) or self._conclusion(sentence, numbers, may_be_cut)
        return None

    def _conclusion(self, sentence: Plain, numbers: list[Found], may_be_cut: bool) -> Found:
        if may_be_cut and "=" not in sentence.text:
            answer = numbers[-1]
        else:
            sought = self._sought(sentence, numbers)
            answer = max(reversed(sought), key=lambda each: self.results.get(each.value, -1))
        is_only_given = answer.value in self.given and answer.value not in self.results
        if is_only_given and (earlier := self._answer_first()):
            return earlier
        is_followed = re.search("[0-9]", self.final.text[self.final.index(answer.end) :])
        return replace(answer, source="concluded" if is_followed else "last_number")

    def _answer_first(self) -> Found | None:
        """In bold, or alone at the start, with an explanation after it."""
        final = self.final
        opening = re.match(r"\s*\W?(?!1\. )[0-9][0-9,./]*?%?(?:\. |\.?\n)", final.text)
        numbers = self._numbers(final[: opening.end()]) if opening else []
        return self._bold(final) or next((replace(n, source="concluded") for n in numbers), None)

    def _bold(self, plain: Plain) -> Found | None:
        parts = ((part, self._numbers(part, in_words=True)) for part in bold_parts(plain))
        picks = [self._sought(part, numbers)[-1] for part, numbers in parts if numbers]
        return replace(self._likeliest(plain, picks)[-1], source="stated") if picks else None

    def _sought(self, sentence: Plain, numbers: list[Found]) -> list[Found]:
        """Those that may answer: the 8 of "8 minutes to move the 96 litres"."""
        result = re.search(r"=[^=+*×x]*$", sentence.text[-200:])
        equals = len(sentence.text) - len(result[0]) if result else len(sentence.text)
        if results := [each for each in numbers if equals < sentence.index(each.start)]:
            return results[:1]
        return self._likeliest(sentence, numbers)

    def _likeliest(self, sentence: Plain, numbers: list[Found]) -> list[Found]:
        if len(numbers) == 1:
            return numbers
        new = [each for each in numbers if each.value not in self.given]
        places = ((each, sentence.index(each.start)) for each in new)
        central = [n for n, at in places if not _CIRCUMSTANCE.search(sentence.text, at - 60, at)]
        last = [each for each in central or numbers if each.value in self.outcomes]
        if not last and all(each.value in self.steps_to_a_given for each in central):
            last = [each for each in numbers if each.value == self.last_result]
        return last or central or new or numbers

    def _numbers(self, plain: Plain, in_words: bool = False) -> list[Found]:
        text, found, done = plain.text, [], 0
        for match in NUMBER.finditer(text):
            value, end = number_value(match), match.end()
            scaled = _SCALED.match(text, end)
            if scaled and not scaled[1]:
                value, end = _value_of(text[match.start() : scaled.end()]) or value, scaled.end()
            elif scaled and not re.search(rf"(?:in|many) {scaled[1]}", self.question):
                value, end = value * SCALES[scaled[1]], scaled.end()
            if match.start() >= done and not (value in self.given and _is_denied(match)):
                found.append(Found(value, "none", *plain.offsets(match.start(), end)))
                done = end
        for at, spelled in enumerate(IN_WORDS.finditer(text)):
            value = spelled_value(spelled)
            is_pronoun = spelled[0].lower() == "one" and len(text.split()) > 3
            is_first = in_words and at == 0 and (not found or spelled.start() == 0)
            is_outcome = (in_words or found) and value in self.outcomes and value in self.results
            if (is_first and not is_pronoun) or is_outcome:
                found.append(Found(value, "none", *plain.offsets(*spelled.span())))
        return sorted(found, key=lambda each: each.start)


def _is_denied(number: re.Match[str]) -> bool:
    """As the 16 is in "15 buttons, not 16" and in "16 seems incorrect"."""
    text, (start, end) = number.string, number.span()
    before = _DENIED_BEFORE.search(text, max(0, start - 20), start)
    return bool(before or _DENIED_AFTER.match(text, end))


def _is_algebra(statement: Plain) -> bool:
    """As `2x + 2`, `C/2 + 5` and `3π` are, and `x = 5` and `5 m/s` are not."""
    value = re.sub("^[^=,]{0,20}=", "", statement.text)[:40]
    kinds = "".join(token.kind for token in tokenize(value, 0, len(value), {}))
    return bool(re.match(r"[nomr()]*(?:nv|[om]\(?v|v[om][nv(])", kinds))


def _worked_out(statement: Plain, first: Found) -> Found | None:
    """The result of a statement that begins with an equation, or of an expression."""
    last = None
    for equation in read_equations(statement):
        goes_on = equation.start <= (last or first).end  # as a running total does
        if goes_on and not equation.approximate and not equation.is_backwards:
            last = equation
    if last:
        return Found(last.result.written, "stated", last.result_start, last.end)
    is_expression = statement.is_boxed or re.search("[√^]", statement.text)  # 3√4 is not 3
    if is_expression and (value := _value_of(statement.text)) is not None:
        return Found(value, "stated", *statement.offsets(0, len(statement.text)))
    return None


def _value_of(written: str) -> Fraction | None:
    expression = parse_expression(written)
    return evaluate(expression) if expression else None


def _without_afterthought(final: Plain) -> list[Plain]:
    """The sentences, without a check or a note that follows the conclusion."""
    sentences = sentences_of(final)
    for at in range(len(sentences) - 1, 0, -1):
        text, before = sentences[at].text, sentences[at - 1].text
        if _CONCLUDES.match(text) and re.search("[0-9]", text):
            break
        is_answer = _CONCLUDES.match(before) or "=" not in before
        if _AFTERTHOUGHT.match(text) and is_answer and re.search("[0-9]", before):
            return sentences[:at]
    return sentences
