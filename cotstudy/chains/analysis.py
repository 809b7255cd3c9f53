"""Everything that can be read from one reply. All positions are offsets in its text."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Any

from cotstudy.chains.answers import STATEMENT, Reader
from cotstudy.chains.arithmetic.calculator import recalculate
from cotstudy.chains.arithmetic.equations import Equation, find_equations, parse_expression
from cotstudy.chains.arithmetic.expressions import as_step
from cotstudy.chains.faults import ERROR_KINDS as ERROR_KINDS
from cotstudy.chains.faults import Fault, find_fault
from cotstudy.chains.leaks import Leak, find_leaks
from cotstudy.chains.loops import find_loops
from cotstudy.chains.markup import plain_text
from cotstudy.chains.markup.plain import SENTENCE, Span
from cotstudy.chains.numbers import exact, json_number, numbers_in
from cotstudy.chains.numeric_answers import NumberReader
from cotstudy.chains.parts import split_reply
from cotstudy.records import Answer

# Raise this with any change to what chains/ or scoring/ computes: `run` then logs runs anew.
SCORER_VERSION = 4


@dataclass(frozen=True)
class Context:
    """What a text is judged against."""

    question: str = ""
    gold: Answer | None = None
    steps: Sequence[str] = ()
    exemplars: tuple[str, ...] = ()  # each as the prompt showed it
    next_question: tuple[str, ...] = ()  # markers that end a reply, as an invented `Q:` does
    kind: Reader = field(default_factory=NumberReader)
    choices: tuple[str, ...] = ()
    answer_phrase: str = ""  # the prompt's own, such as "Ответ: {answer}."


class Chain:
    def __init__(self, text: str, context: Context, given: int = 0) -> None:
        """The first `given` characters are not the model's, and never count as its own."""
        self.text, self.context, self.given = text, context, given
        self.parts = parts = split_reply(text, context.question, context.next_question)
        self.plain, self.thinking = parts.whole, parts.thinking_span
        self.question = plain_text(context.question).text
        self.found = context.kind.find(parts.final, self.question, context.choices)
        if 0 < self.found.end <= given:
            written = parts.final.between(given, len(text))
            self.found = context.kind.find(written, self.question, context.choices)
        self.answer, self.answer_source = self.found.value, self.found.source
        self.equations = find_equations(parts.own) if context.kind.is_arithmetic else []
        self.loops = find_loops(parts.thinking, is_closed=not parts.never_closed)
        self.loops += find_loops(self.plain[len(parts.thinking.text) :])
        self.corrections, self.calculator_answer = recalculate(self.equations, self.answer)

    def is_gold(self, answer: Answer | None) -> bool:
        gold = self.context.gold
        return answer is not None and gold is not None and self.context.kind.same(answer, gold)

    @cached_property
    def correct(self) -> bool | None:
        return None if self.context.gold is None else self.is_gold(self.answer)

    def is_thinking(self, offset: int) -> bool:
        return self.thinking is not None and offset < self.thinking[1]

    @cached_property
    def sentences(self) -> list[Span]:
        """Of the thinking and the final part."""
        own = self.parts.own
        return [own.offsets(*sentence.span()) for sentence in SENTENCE.finditer(own.text)]

    @property
    def statement_start(self) -> int | None:
        """Where the sentence that states the answer starts, with a heading such as "Answer:"."""
        if self.answer_source != "stated":
            return None
        before = self.parts.final.between(0, self.found.start)[-200:]
        markers = [before.starts[marker.start()] for marker in STATEMENT.finditer(before.text)]
        begins = markers[-1] if markers else self.found.start
        return next((start for start, end in self.sentences if end > begins), begins)

    @cached_property
    def looping(self) -> frozenset[int]:
        """The positions in the text that are part of a loop."""
        return frozenset(at for loop in self.loops for at in range(loop.start, loop.end))

    @cached_property
    def distinct_equations(self) -> list[Equation]:
        """Those whose result the model wrote, without a loop's repeats."""
        own = (each for each in self.equations if each.result_start >= self.given)
        return [equation for equation in own if equation.start not in self.looping]

    @cached_property
    def leaks(self) -> list[Leak]:
        return find_leaks(self.parts.own, self.question, self.context.exemplars, self.equations)

    @property
    def knows_steps(self) -> bool:
        return self.context.kind.is_arithmetic and bool(self.context.steps)

    @cached_property
    def right_expressions(self) -> list[Equation]:
        steps = {as_step(step) for step in map(parse_expression, self.context.steps) if step}
        return [each for each in self.distinct_equations if as_step(each.left) in steps]

    @property
    def right_steps(self) -> list[Equation]:
        return [equation for equation in self.right_expressions if equation.true]

    @property
    def copied(self) -> bool:
        return self.answer in numbers_in(self.question)

    @property
    def follows_chain(self) -> bool:
        return bool(self.equations) and self.answer == self.equations[-1].result.written

    @property
    def error_kind(self) -> str | None:
        """The first of `ERROR_KINDS` that applies to a wrong answer."""
        return self._fault.kind if self.correct is False and self._fault else None

    @property
    def wrong_reason(self) -> bool:
        """Right, though what was written speaks against it."""
        return bool(self.correct and self._fault)

    @property
    def reason(self) -> str | None:
        """A sentence that says why `error_kind` or `wrong_reason` is set."""
        return self._fault.reason if self._fault else None

    @cached_property
    def _fault(self) -> Fault | None:
        return None if self.correct is None else find_fault(self)

    def as_dict(self) -> dict[str, Any]:
        return {
            **_value("answer", self.answer),
            "answer_source": self.answer_source,
            **_value("gold", self.context.gold),
            "correct": self.correct,
            "equations": [
                {
                    "text": self.text[equation.start : equation.end],
                    "true": equation.true,
                    "value": json_number(equation.true_value),
                }
                for equation in self.equations
            ],
            **_value("calculator_answer", self.calculator_answer),
            "looped": bool(self.loops),
            "loops": [[loop.start, loop.end] for loop in self.loops],
            "leaks": [
                {"phrase": leak.phrase, "text": leak.text, "sources": list(leak.sources)}
                for leak in self.leaks
            ],
            "right_expressions": len(self.right_expressions) if self.knows_steps else None,
            "right_steps": len(self.right_steps) if self.knows_steps else None,
            "error_kind": self.error_kind,
            "wrong_reason": self.wrong_reason,
            "reason": self.reason,
            "thought": self.thinking is not None,
            "thinking": list(self.thinking) if self.thinking else None,
        }


def _value(name: str, value: Answer | None) -> dict[str, Any]:
    if isinstance(value, Fraction):
        return {name: json_number(value), f"{name}_exact": exact(value)}
    return {name: value, f"{name}_exact": value}
