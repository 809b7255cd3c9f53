"""`Chain`, which gathers all that the reader finds in one reply, and calls its other modules.

All positions are offsets in the reply's text as it was written.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

from cotstudy.reader.answers import (
    ANSWER_MARKER,
    NO_ANSWER,
    AnswerClues,
    AnswerKind,
    AnswerSpan,
    last_correction_index,
    sentences_of,
)
from cotstudy.reader.arithmetic.equations import Equation, find_equations, recalculate
from cotstudy.reader.arithmetic.expressions import Expression, step_key
from cotstudy.reader.arithmetic.grammar import parse_expression
from cotstudy.reader.contains import contains_gold
from cotstudy.reader.diagnosis import Diagnosis, diagnose
from cotstudy.reader.first_answer import first_answer
from cotstudy.reader.leaks import Leak, find_leaks
from cotstudy.reader.loops import find_loops
from cotstudy.reader.markup import plain_text
from cotstudy.reader.markup.plain import SENTENCE, PlainText, Positions, Span
from cotstudy.reader.numbers import exact_text, json_number, numbers_in
from cotstudy.reader.numeric_answers import NumberKind
from cotstudy.reader.parts import split_reply
from cotstudy.reader.quotes import has_objection, without_quoted_answers
from cotstudy.records import Answer
from cotstudy.thinking import ThinkingBlock

# Raise this with any change to what reader/ or scoring/ computes: `run` then logs runs anew.
SCORER_VERSION = 7
CLOSING_LENGTH = 3000  # the characters at the end of thinking in which its answer must stand
_FULL_STOP = re.compile(r"(?<!\n[0-9])[.!。।]\W*\Z")  # and not that of a list's number
_BARE_ANSWER_WORDS = 3  # a reply this short may be an answer and no more

ERROR_KINDS = {
    "unfinished": "no answer, or it breaks off, loops or asks a question before it states one",
    "copied": "no equation and few words, and the answer is a number from the question",
    "guessed": "no equation and few words, and the answer is some other number",
    "arithmetic": "a false equation, and the calculator reaches the right answer",
    "ignored chain": "the answer comes straight after the working, and not from it",
    "invented number": "an equation uses a number from an exemplar, or none from the question",
    "other": "it shows working or reasoning, and no other kind applies",
}


@dataclass(frozen=True)
class Context:
    """The problem and the prompt against which a reply is read and judged."""

    question: str = ""
    gold: Answer | None = None
    steps: Sequence[str] = ()
    exemplars: tuple[str, ...] = ()  # each as the prompt showed it
    next_question: tuple[str, ...] = ()  # markers that end a reply, as an invented `Q:` does
    kind: AnswerKind = field(default_factory=NumberKind)
    choices: tuple[str, ...] = ()
    answer_phrase: str = ""  # the prompt's format for an answer, such as "Ответ: {answer}."
    also: tuple[Answer, ...] = ()  # further answers that count as right
    labels: tuple[str, ...] = ()  # all that the golds of a classification can be


class Chain:
    """One reply, read: its parts, its answer, its equations and its loops."""

    def __init__(
        self,
        text: str,
        context: Context,
        prefill_length: int = 0,
        cut_off: bool | None = None,
        budget_end: int | None = None,
        recorded_thinking: ThinkingBlock | None = None,
    ) -> None:
        """Read a reply's answer, equations and loops. All else is read when it is first needed.

        The first `prefill_length` characters of the text were written by us, and not by the model.
        `cut_off` says whether a token limit ended the text, and is None if that was not recorded.
        `budget_end` is the offset at which a thinking budget cut the chain, if one did.
        `recorded_thinking` locates the thinking. Without it, the text is searched for think tags.
        """
        self.text = text
        self.context = context
        self.prefill_length = prefill_length
        self.question = plain_text(context.question).text

        parts = split_reply(text, context.question, context.next_question, recorded_thinking)
        self.parts = parts
        self.plain = parts.whole
        self.thinking = parts.thinking_span  # its offsets, or None
        # A reply that runs on to an invented next question had finished, whatever ended the text.
        runs_past_end = len(parts.thinking_and_final.text) < len(parts.whole.text)
        self.cut_off = False if runs_past_end else cut_off

        if context.kind.as_written:  # an answer such as JSON or code is read with its markup
            self.answer_span = self._answer_as_written()
        else:
            self.answer_span = self._answer_in(parts.final_part)
            if self.thinking and not parts.never_closed and self._final_part_lacks_answer():
                self.answer_span = self._answer_of_thinking() or self.answer_span
        self.answer = self.answer_span.value
        self.answer_source = self.answer_span.source

        # `find_equations` leaves out the false equations that we may have misread.
        equations = find_equations(parts.thinking_and_final) if context.kind.is_arithmetic else []
        self.equations = [
            equation
            for equation in equations
            if equation.true or not _is_cut_by_budget(equation, budget_end, text)
        ]

        after_thinking = self.plain[len(parts.thinking.text) :]
        self.loops = find_loops(parts.thinking, is_closed=not parts.never_closed)
        # Finished JSON or code repeats its structure by design.
        is_finished_structure = context.kind.as_written and self.answer and not self.cut_off
        if not is_finished_structure:
            self.loops += find_loops(after_thinking)
        self.loop_offsets = Positions((loop.start, loop.end) for loop in self.loops)
        self.corrections, self.calculator_answer = recalculate(
            self.equations, self.answer, self.loop_offsets
        )

    def _answer_as_written(self) -> AnswerSpan:
        """Return an answer such as a JSON object, read from the final part with its markup intact.

        A program that uses the reply would get only the final part, so an answer within the
        thinking never counts. Nor does one within the prefill.
        """
        kind = self.context.kind
        final_part = self.parts.final_part_as_written()
        if not final_part.between_offsets(self.prefill_length, len(self.text)).text:
            return NO_ANSWER
        answer = kind.find_as_written(final_part, self.context.labels or self.context.choices)
        if answer.value is not None and answer.end > self.prefill_length:
            return answer
        # The gold may be the kind's `blank_answer`, such as the empty list of tool calls. A
        # finished reply in which no answer was found is then right.
        is_blank_right = kind.blank_answer is not None and kind.blank_answer == self.context.gold
        if is_blank_right and not self.cut_off:
            return AnswerSpan(kind.blank_answer, "stated", *final_part.source_span)
        return NO_ANSWER

    def _answer_in(self, part: PlainText) -> AnswerSpan:
        """Return the answer in one part of the reply: its thinking, or the text after that.

        Answers that the model only quotes ("The user says the answer is 5") are ignored, unless it
        gives none of its own and raises no objection. An answer within the prefill is not the
        model's, so in that case only the text after the prefill is read.
        """
        kind = self.context.kind
        options = self.context.labels or self.context.choices
        clues = AnswerClues(self.question, options, self.context.answer_phrase)
        unquoted = without_quoted_answers(part)
        answer = kind.find(unquoted, clues)
        has_no_own_answer = answer == NO_ANSWER
        quotes_an_answer = unquoted is not part  # with no quote, the same object comes back
        if has_no_own_answer and quotes_an_answer and not has_objection(part):
            answer = kind.find(part, clues)
            if answer.value is not None:
                answer = replace(answer, source="concluded")  # inferred: the model did not state it
        is_in_prefill = 0 < answer.end <= self.prefill_length
        if is_in_prefill:
            return kind.find(unquoted.between_offsets(self.prefill_length, len(self.text)), clues)
        return answer

    def _final_part_lacks_answer(self) -> bool:
        """Tell whether the text after the thinking lacks an answer that can be relied on.

        It lacks one if none was found. It also lacks one if it was cut off before a statement such
        as "The answer is 5", since the answer found may then be a mere step. A text that offers
        several answers ("12 or 13") does not count as lacking one.
        """
        if self.answer_span.value is None:
            return not self.answer_span.offers_several
        final_part = without_quoted_answers(self.parts.final_part)
        phrase = self.context.answer_phrase
        is_classification = bool(self.context.labels)  # its answer needs no "the answer is"
        is_stated = is_classification or any(
            self.context.kind.answer_statements(final_part, phrase)
        )
        has_unclosed_box = "\\boxed{" in final_part.text  # plain text keeps no box that was closed
        if is_stated and not has_unclosed_box:
            return False
        if self.cut_off is not None:
            return self.cut_off
        return self._looks_unfinished(final_part)

    def _looks_unfinished(self, final_part: PlainText) -> bool:
        """Guess from its text whether a token limit cut off the final part before its answer."""
        opens_with_answer = not final_part.between_offsets(0, self.answer_span.start).text.strip()
        if opens_with_answer and len(final_part.text.split()) <= _BARE_ANSWER_WORDS:
            return False  # a bare answer such as "18 eggs" needs no full stop
        # A text that has only restated the question, or has no final full stop, looks cut off.
        is_from_question = self.answer_span.value in numbers_in(self.question)
        return is_from_question or not _FULL_STOP.search(final_part.text[-20:])

    def _answer_of_thinking(self) -> AnswerSpan | None:
        """Return the last answer that is stated near the thinking's end, unless it is taken back.

        Only the last `CLOSING_LENGTH` characters are read, since earlier answers are tentative.
        """
        ending = self.parts.thinking[-CLOSING_LENGTH:]
        answer = self._answer_in(ending)
        # A word such as "wait" or "oops" after the answer takes it back.
        is_taken_back = last_correction_index(ending.text) >= ending.index_of_offset(answer.end)
        return answer if answer.source == "stated" and not is_taken_back else None

    def is_gold(self, answer: Answer | None) -> bool:
        """Tell whether an answer equals the gold, or another answer that counts as right."""
        if answer is None or self.context.gold is None:
            return False
        golds = self.context.gold, *self.context.also
        return any(self.context.kind.same(answer, gold) for gold in golds)

    @cached_property
    def correct(self) -> bool | None:
        """Whether the answer equals the gold answer, or another that is accepted as right.

        It is None if there is no gold, or if nothing matches and a comparison was undecided:
        `kind.same` returns None where it cannot tell whether two answers are equal.
        """
        if self.context.gold is None:
            return None
        if self.answer is None:
            return False
        golds = self.context.gold, *self.context.also
        matches = [self.context.kind.same(self.answer, gold) for gold in golds]
        if any(matches):
            return True
        return None if None in matches else False

    def contains_gold(self, match_case: bool = False) -> bool:
        """Tell whether the gold appears anywhere in the final part, even if not as its answer."""
        return contains_gold(self, match_case)

    @cached_property
    def first_answer(self) -> Span | None:
        """The offsets at which the thinking first arrives at the answer, if it does.

        It is always None for a kind that is read `as_written`, such as JSON.
        """
        return None if self.context.kind.as_written else first_answer(self)

    @cached_property
    def is_guess(self) -> bool:
        """Whether we picked the answer out of prose that does not present it as one.

        An answer is sure if it is stated, or stands alone as the first or last sentence.
        """
        if self.answer is None or self.answer_source == "stated":
            return False
        sentences = sentences_of(
            self.parts.final_part.between_offsets(self.prefill_length, len(self.text))
        )
        outer_sentences = sentences[:1]
        if not self.cut_off:  # if it was, its last sentence is only where the limit fell
            outer_sentences += sentences[-1:]
        for sentence in outer_sentences:
            has_answer = (
                sentence.start_offsets[0] < self.answer_span.end
                and self.answer_span.start < sentence.end_offsets[-1]
            )
            if has_answer and self.context.kind.stands_alone(sentence, self.answer_span):
                return False
        return True

    @property
    def is_cut_off_unstated(self) -> bool:
        """Whether a limit ended the reply before it stated an answer."""
        return bool(self.cut_off) and self.answer_source != "stated"

    def is_thinking(self, offset: int) -> bool:
        """Tell whether an offset lies within the thinking, which always opens the reply."""
        if self.thinking is None:
            return False
        _, thinking_end = self.thinking
        return offset < thinking_end

    @cached_property
    def sentences(self) -> list[Span]:
        """The offsets of each sentence of the thinking and the final part."""
        reply = self.parts.thinking_and_final
        return [reply.offsets(*sentence.span()) for sentence in SENTENCE.finditer(reply.text)]

    @property
    def statement_start(self) -> int | None:
        """The offset in the reply of the sentence that states the answer, or None if none does.

        If a marker such as "Answer:" comes shortly before the answer, even on the line above, the
        marker's sentence is taken.
        """
        if self.answer_source != "stated":
            return None
        part = (
            self.parts.thinking
            if self.is_thinking(self.answer_span.start)
            else self.parts.final_part
        )
        text_before_answer = part.between_offsets(0, self.answer_span.start)[-200:]
        marker_offsets = [
            text_before_answer.start_offsets[marker.start()]
            for marker in ANSWER_MARKER.finditer(text_before_answer.text)
        ]
        offset = marker_offsets[-1] if marker_offsets else self.answer_span.start
        # Widen that offset to the start of its sentence.
        return next((start for start, end in self.sentences if end > offset), offset)

    @cached_property
    def own_unlooped_equations(self) -> list[Equation]:
        """The equations, except those whose result is in the prefill, which we wrote ourselves.

        If the reply loops, the equations in the first copy are kept, and those in its repeats are
        left out.
        """
        return [
            equation
            for equation in self.equations
            if equation.result_start >= self.prefill_length
            and equation.start not in self.loop_offsets
        ]

    @cached_property
    def leaks(self) -> list[Leak]:
        """The names, things and numbers that the reply copied from a few-shot exemplar.

        Those that the question has too do not count.
        """
        return find_leaks(
            self.parts.thinking_and_final, self.question, self.context.exemplars, self.equations
        )

    @property
    def has_reference_steps(self) -> bool:
        """Whether the problem comes with the calculations that solve it, to compare with."""
        return self.context.kind.is_arithmetic and bool(self._reference_calculations)

    @cached_property
    def _reference_calculations(self) -> list[Expression]:
        """The problem's steps that are calculations. A puzzle's steps may be sentences instead."""
        expressions = map(parse_expression, self.context.steps)
        return [expression for expression in expressions if expression]

    @cached_property
    def right_expressions(self) -> list[Equation]:
        """The equations whose left side is a step of the problem's reference solution.

        Their result may be wrong: if "3 + 4" is a step, both "3 + 4 = 7" and "4 + 3 = 8" count.
        """
        step_keys = set(map(step_key, self._reference_calculations))
        return [
            equation
            for equation in self.own_unlooped_equations
            if step_key(equation.left) in step_keys
        ]

    @property
    def right_steps(self) -> list[Equation]:
        """The equations that both set up one of the problem's steps and have the true result."""
        return [equation for equation in self.right_expressions if equation.true]

    @property
    def copied(self) -> bool:
        """Whether the answer is one of the question's own numbers."""
        return self.answer in numbers_in(self.question)

    @property
    def follows_chain(self) -> bool:
        """Whether the answer is the result that the last equation gives."""
        return bool(self.equations) and self.answer == self.equations[-1].result.written

    @property
    def error_kind(self) -> str | None:
        """The key of `ERROR_KINDS` that explains a wrong answer, and None for any other answer.

        It may also be None for a wrong answer that is not a number.
        """
        return self._diagnosis.error_kind if self.correct is False else None

    @property
    def wrong_reason(self) -> bool:
        """Whether the answer is right although the reply's own working speaks against it."""
        return bool(self.correct and self.reason)

    @property
    def reason(self) -> str | None:
        """A sentence that says why `error_kind` or `wrong_reason` is set.

        For a wrong answer without an error kind, the sentence may instead say how that answer
        differs from the gold answer.
        """
        return self._diagnosis.reason

    @cached_property
    def _diagnosis(self) -> Diagnosis:
        return diagnose(self)

    def as_dict(self) -> dict[str, Any]:
        """Return what was found in the reply (answer, equations, loops, errors) as JSON data."""
        return {
            **_answer_fields("answer", self.answer),
            "answer_source": self.answer_source,
            "is_guess": self.is_guess,
            **_answer_fields("gold", self.context.gold),
            "correct": self.correct,
            "equations": [
                {
                    "text": self.text[equation.start : equation.end],
                    "true": equation.true,
                    "value": json_number(equation.true_value),
                }
                for equation in self.equations
            ],
            **_answer_fields("calculator_answer", self.calculator_answer),
            "looped": bool(self.loops),
            "loops": [[loop.start, loop.end] for loop in self.loops],
            "leaks": [
                {"phrase": leak.phrase, "text": leak.text, "sources": list(leak.sources)}
                for leak in self.leaks
            ],
            "right_expressions": len(self.right_expressions) if self.has_reference_steps else None,
            "right_steps": len(self.right_steps) if self.has_reference_steps else None,
            "error_kind": self.error_kind,
            "wrong_reason": self.wrong_reason,
            "reason": self.reason,
            "thought": self.thinking is not None,
            "thinking": list(self.thinking) if self.thinking else None,
        }


def _is_cut_by_budget(equation: Equation, budget_end: int | None, text: str) -> bool:
    """Tell whether a token budget cut the chain within one character of an equation's end.

    The equation may then only look false: "17 + 9 = 26" may have been cut at "= 2", and
    "17 + 9 = 20 + 6" at "= 20 +".
    """
    if budget_end is None or equation.end > budget_end:
        return False
    return len(text[equation.end : budget_end].strip()) <= 1


def _answer_fields(name: str, answer: Answer | None) -> dict[str, Any]:
    """Return an answer as two JSON fields: `name`, and `name_exact`, which rounds no number."""
    if isinstance(answer, Fraction):
        return {name: json_number(answer), f"{name}_exact": exact_text(answer)}
    return {name: answer, f"{name}_exact": answer}
