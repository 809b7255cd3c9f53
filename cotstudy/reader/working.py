"""The working of a reply, as a text whose results can be changed and carried through."""

from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise

from cotstudy.reader.answers import ANSWER_MARKER
from cotstudy.reader.arithmetic.equations import Equation, find_equations
from cotstudy.reader.arithmetic.expressions import (
    Expression,
    Operand,
    evaluate,
    operands,
    substituted,
)
from cotstudy.reader.markup.plain import SENTENCE, Span
from cotstudy.reader.numbers import numbers_in, readable


@dataclass(frozen=True)
class Working:
    """What a reply wrote before it stated its answer."""

    question: str
    text: str
    equations: list[Equation]

    @staticmethod
    def of(question: str, reply: str, custom_marker: str = "") -> "Working":
        """Return a reply's working: the text and the equations before it states its answer.

        The working ends before the first sentence with a marker such as "The answer is", or with
        the prompt's `custom_marker`, such as "Result:". If there is none, the working is empty.
        """
        statement_starts = (
            sentence.start()
            for sentence in SENTENCE.finditer(reply)
            if ANSWER_MARKER.search(sentence[0]) or (custom_marker and custom_marker in sentence[0])
        )
        working_end = next(statement_starts, 0)
        text = reply[:working_end].rstrip()
        return Working(question, text, find_equations(text))

    def before(self, equation: Equation) -> str:
        """Return the text up to the sentence that has this equation."""
        start, _ = self._sentence_of(equation)
        return self.text[:start].rstrip()

    def text_up_to_new_result(self, equation: Equation, number: Fraction) -> str:
        """Return the text to the end of this equation's sentence, with `number` as its result."""
        _, end = self._sentence_of(equation)
        return self.text[: equation.result_start] + readable(number) + self.text[equation.end : end]

    def last_result_given_first(self, first_result: Fraction) -> Fraction | None:
        """Return what the last equation would give, had the first equation given `first_result`.

        For "3 + 4 = 7. 7 * 2 = 14", a `first_result` of 8 gives 16. Each equation must use the
        result of the one before. Return None if one does not, or if it is unclear which of its
        numbers are earlier results and which are the question's.
        """
        question_numbers = numbers_in(self.question)
        unused_question_numbers = set(question_numbers)
        new_by_old: dict[Fraction, Fraction] = {}  # what each earlier result has become
        new_result = first_result
        for previous, equation in pairwise(self.equations):
            old_result = previous.result.written
            unused_question_numbers -= {operand.written for operand in operands(previous.left)}
            numbers = [operand.written for operand in operands(equation.left)]
            uses = numbers.count(old_result)
            # After a result of 3, "3 + 3" may add that result to a 3 that the question gives.
            other_is_from_question = uses == 2 and old_result in unused_question_numbers
            uses_result_once = uses == 1 or other_is_from_question
            # The equation may also use results from further back, which have changed too.
            earlier_changes = {
                number: new_by_old[number]
                for number in numbers
                if number != old_result and number in new_by_old
            }
            is_ambiguous = not question_numbers.isdisjoint(earlier_changes)
            if not uses_result_once or is_ambiguous:
                return None

            value = _value_with_one_replaced(equation.left, old_result, new_result, earlier_changes)
            if value is None:
                return None
            new_by_old[old_result] = new_result
            new_result = value
        return new_result

    def _sentence_of(self, equation: Equation) -> Span:
        """Return the span of the sentence in which an equation ends."""
        sentences = SENTENCE.finditer(self.text)
        return next(sentence.span() for sentence in sentences if sentence.end() >= equation.end)


def _value_with_one_replaced(
    expression: Expression, old: Fraction, new: Fraction, other_changes: dict[Fraction, Fraction]
) -> Fraction | None:
    """Evaluate an expression with `new` for one occurrence of `old`, and with the other changes.

    Return None if it has no value, or if it matters which occurrence is replaced, as in "3 - 3".
    """
    values = set()
    for position, element in enumerate(expression):
        if isinstance(element, Operand) and element.written == old:
            elements = list(substituted(expression, other_changes))
            elements[position] = replace(element, written=new)
            values.add(evaluate(tuple(elements)))
    return values.pop() if len(values) == 1 else None
