"""Everything that can be read from one reply's text."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

from cotstudy.chains.answers import find_answer, own_part
from cotstudy.chains.calculator import recalculate
from cotstudy.chains.equations import Equation, find_equations, parse_expression
from cotstudy.chains.expressions import as_step, operands
from cotstudy.chains.leaks import Leak, find_leaks
from cotstudy.chains.loops import find_loops
from cotstudy.chains.numbers import exact, json_number, numbers_in

# Raise this with any change to what chains/ or scoring/ computes: `run` then logs runs anew.
SCORER_VERSION = 1

ERROR_KINDS = {
    "unfinished": "no number, or a loop or a question in place of a stated answer",
    "copied": "no equation, and the answer is a number from the question",
    "guessed": "no equation, and the answer is some other number",
    "arithmetic": "a false equation, and the calculator reaches the right answer",
    "ignored chain": "the answer is not the last equation's result",
    "invented number": "an equation uses a number that nothing gave",
    "wrong steps": "the given numbers, but a wrong, missing or extra step",
}


@dataclass(frozen=True)
class Context:
    """What a text is judged against."""

    question: str = ""
    gold: Fraction | None = None
    steps: Sequence[str] = ()
    exemplars: tuple[str, ...] = ()  # each as the prompt showed it


class Chain:
    def __init__(self, text: str, context: Context) -> None:
        self.text, self.context = text, context
        self._own = own_part(text)
        answer = find_answer(text)
        self.answer, self.answer_source = answer.value, answer.source
        self.equations = find_equations(self._own)
        self.loops = find_loops(text)
        self.corrections, self.calculator_answer = recalculate(self.equations, self.answer)

    @property
    def correct(self) -> bool | None:
        return None if self.context.gold is None else self.answer == self.context.gold

    @cached_property
    def looping(self) -> frozenset[int]:
        """The positions in the text that are part of a loop."""
        return frozenset(at for loop in self.loops for at in range(loop.start, loop.end))

    @cached_property
    def distinct_equations(self) -> list[Equation]:
        """Without a loop's repeats."""
        return [equation for equation in self.equations if equation.start not in self.looping]

    @cached_property
    def leaks(self) -> list[Leak]:
        return find_leaks(self._own, self.context.question, self.context.exemplars, self.equations)

    @cached_property
    def right_expressions(self) -> list[Equation]:
        steps = {as_step(step) for step in map(parse_expression, self.context.steps) if step}
        return [each for each in self.distinct_equations if as_step(each.left) in steps]

    @property
    def right_steps(self) -> list[Equation]:
        return [equation for equation in self.right_expressions if equation.true]

    @cached_property
    def inventing_equations(self) -> list[Equation]:
        """Those with an operand from neither the problem nor an earlier equation."""
        known = numbers_in(" ".join([self.context.question, *self.context.steps]))
        inventing = []
        for equation in self.distinct_equations:
            if any(not {abs(o.written), o.value} & known for o in operands(equation.left)):
                inventing.append(equation)
            known.add(abs(equation.result.written))
        return inventing

    @property
    def copied(self) -> bool:
        return self.answer in numbers_in(self.context.question)

    @property
    def follows_chain(self) -> bool:
        return bool(self.equations) and self.answer == self.equations[-1].result.written

    @property
    def unfinished(self) -> bool:
        trails_off = bool(self.loops) or self._own.rstrip().endswith("?")
        return self.answer is None or (trails_off and self.answer_source != "stated")

    @property
    def error_kind(self) -> str | None:
        """The first of `ERROR_KINDS` that applies to a wrong answer."""
        if self.correct is not False:
            return None
        if self.unfinished:
            return "unfinished"
        if not self.equations:
            return "copied" if self.copied else "guessed"
        if self.calculator_answer == self.context.gold:
            return "arithmetic"
        if not self.follows_chain:
            return "ignored chain"
        return "invented number" if self.inventing_equations else "wrong steps"

    @property
    def wrong_reason(self) -> bool:
        """Right, though what was written does not support it."""
        has_false = not all(equation.true for equation in self.equations)
        is_unsound = has_false or bool(self.inventing_equations) or not self.follows_chain
        return bool(self.correct) and (self.unfinished or (bool(self.equations) and is_unsound))

    def as_dict(self) -> dict[str, Any]:
        knows_steps = bool(self.context.steps)
        return {
            **_number("answer", self.answer),
            "answer_source": self.answer_source,
            **_number("gold", self.context.gold),
            "correct": self.correct,
            "equations": [
                {"text": e.text, "true": e.true, "value": json_number(e.true_value)}
                for e in self.equations
            ],
            **_number("calculator_answer", self.calculator_answer),
            "looped": bool(self.loops),
            "loops": [[loop.start, loop.end] for loop in self.loops],
            "leaks": [
                {"phrase": leak.phrase, "text": leak.text, "sources": list(leak.sources)}
                for leak in self.leaks
            ],
            "right_expressions": len(self.right_expressions) if knows_steps else None,
            "right_steps": len(self.right_steps) if knows_steps else None,
            "error_kind": self.error_kind,
            "wrong_reason": self.wrong_reason,
        }


def _number(name: str, value: Fraction | None) -> dict[str, Any]:
    return {name: json_number(value), f"{name}_exact": None if value is None else exact(value)}
