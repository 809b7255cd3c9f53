"""Picks the number that a reply's final part gives as its answer.

A stated answer comes first. Without one, the last sentence with a number answers, unless the reply
opens with its answer and adds only background.
"""

import math
import re
from dataclasses import replace
from fractions import Fraction
from functools import cached_property

from cotstudy.reader.afterthoughts import without_afterthoughts
from cotstudy.reader.alternatives import is_list, offers_alternative
from cotstudy.reader.answers import (
    NO_ANSWER,
    SEVERAL_ANSWERS,
    AnswerClues,
    AnswerKind,
    AnswerSpan,
    answer_statements,
    bold_parts,
    last_first,
)
from cotstudy.reader.arithmetic.equations import Equation, read_equations
from cotstudy.reader.arithmetic.expressions import operands
from cotstudy.reader.arithmetic.lexer import tokenize
from cotstudy.reader.arithmetic.tokens import codes_of
from cotstudy.reader.candidates import (
    calculation_value,
    is_preceded_by,
    numbers_in_digits,
    remainders,
)
from cotstudy.reader.fields import RESULT_NAMES, fields
from cotstudy.reader.markup.plain import PlainText
from cotstudy.reader.numbers import (
    IN_WORDS,
    NUMBER,
    number_value,
    numbers_in,
    parse_number,
    spelled_value,
    unrounded,
)
from cotstudy.reader.topic import (
    CONCLUDES,
    asking_sentence,
    continues_reasoning,
    opening_index,
    question_overlap,
    stems,
    topic_of,
)
from cotstudy.records import Answer

EARLY_SENTENCES = 3  # among which a recalled fact is looked for
TERSE_FACT_WORDS = 6  # "It has 8." answers without repeating the question
SHORT_REPLY = 30  # characters, within which a number in words can only be the answer

# A number that only says when or of what: "after 42 days", "(for 3 boxes)".
_CIRCUMSTANCE = re.compile(r"(?:\b(?:after|in|over|within|during|for)(?: the| all)? |\([^()]*)\W?$")
_HAS_VERB = re.compile(
    r"^[^,;(]*\b(?:is|are|costs?|takes?|needs?|makes?|gives?|ha(?:s|ve)|will|can|would) "
)
_MENTIONS_CHECK = re.compile("check|verif|confirm|indeed", re.IGNORECASE)
_BEFORE_RESULT = re.compile(r"[=≈] ?\W?(?=-?\.?[0-9])")  # the "= $" of "= $5"
_OPERATION_AFTER = re.compile(r"[^=\n.,;]{0,20}?[-+*×x/÷] ?\W?[0-9]")  # " hens + 4"
_DIGIT = re.compile("[0-9]")
_ENDS_A_SENTENCE = re.compile(r"[.!?)]\W*\Z")
# This is a number that is a sentence or a line by itself, and not the "1. " of a list.
_OPENS_WITH_NUMBER = re.compile(r"\s*\W?(?!1\. )[0-9][0-9,./]*?%?(?:\. |\.?\n)")
_SIDE_CLAUSE = re.compile(r";|,? (?:while|whereas|although|though|but|which|including)\b|, and\b")
_OPENS_WITH_CONCESSION = re.compile(r"\W*(?:while|whereas|although|though)\b.*?, ", re.IGNORECASE)
_OPENS_WITH_REASON = re.compile(r"\W*(?:with|since|as|because|if|at)\b", re.IGNORECASE)
_TELLS_STORY = re.compile(r"\W*(?:he|she|they|his|her|their|after|later|but|and)\b", re.IGNORECASE)
_HOW_MANY = re.compile(r"\bhow many (?P<noun>\w+)", re.IGNORECASE)
_INFERS = re.compile(r"\b(?:so|is|are|makes?|gives?|equals?|total)\b|[=:]")
_ASKS_YEAR = re.compile(r"\b(?:what|which) year\b|^when\b", re.IGNORECASE)
# This matches the codes of tokens, which arithmetic/tokens.py lists, and not text.
_ALGEBRA_CODES = re.compile(
    r"[nomr()]*"  # any arithmetic, and then
    r"(?:nv"  # "2x"
    r"|[om]\(?v"  # "+ x"
    r"|v[om][nv(])"  # "x + 2"
)


class NumberKind(AnswerKind):
    """The kind of answer that is a number. Its subclass in `kinds/number.py` also reads a gold."""

    is_arithmetic = True

    def find(self, final_part: PlainText, clues: AnswerClues) -> AnswerSpan:
        """Return the last stated number, or that of a field such as "result", or else infer one.

        If the reply boxes something or states algebra (`2x + 2`), but states no number, then it has
        no answer.
        """
        picker = _AnswerPicker(clues.question, final_part)
        has_box = any(
            final_part.index_of_offset(start) < final_part.index_of_offset(end)
            for start, end in final_part.boxes
        )
        states_algebra = False
        for statement in answer_statements(final_part, clues.phrase):
            if _is_algebra(statement):
                states_algebra = True
            elif answer := picker.stated_answer(statement):
                return answer
        if has_box or states_algebra:
            return NO_ANSWER  # any number from the working would be a stray one
        for field in last_first(fields(final_part, RESULT_NAMES)):
            if parse_number(field.text) is not None and (answer := picker.stated_answer(field)):
                return answer
        return picker.unstated_answer()

    def same(self, answer: Answer, gold: Answer) -> bool:
        """Compare exactly, but take a gold such as 2.3333333333333335 for the fraction 7/3."""
        return isinstance(gold, Fraction) and answer == unrounded(gold)

    def stands_alone(self, sentence: PlainText, answer: AnswerSpan) -> bool:
        """Tell whether a sentence is only the number, with perhaps "about" and a unit."""
        return _stands_alone(sentence, answer)


class _AnswerPicker:
    """Picks the answer among a reply's numbers. It knows the question, and never the gold."""

    def __init__(self, question: str, final_part: PlainText) -> None:
        self.question = question
        self.question_numbers = numbers_in(question)
        self.final_part = final_part

    # What the working shows

    @cached_property
    def equations(self) -> list[Equation]:
        """The final part's equations, true or false, that end on their result."""
        return [
            equation for equation in read_equations(self.final_part) if not equation.is_backwards
        ]

    @cached_property
    def offset_by_result(self) -> dict[Answer | None, int]:
        """A map from each value that the reply works out to the offset of its last such occurrence.

        Such values are the 7 of "3 + 4 = 7", and also the 5 of "x = 5", which is no arithmetic.
        """
        text = self.final_part.text
        results: list[tuple[int, Fraction]] = []
        for equation in self.equations:
            claimed_value = equation.result.written
            results.append((equation.result_start, claimed_value))
        for equals_sign in _BEFORE_RESULT.finditer(text):
            number = NUMBER.match(text, equals_sign.end())
            if number and not _OPERATION_AFTER.match(text, number.end()):
                number_offset = self.final_part.start_offsets[equals_sign.end()]
                results.append((number_offset, number_value(number)))
        return {value: offset for offset, value in sorted(results)}  # a later offset overwrites

    @cached_property
    def last_result(self) -> Answer | None:
        """The value that the reply works out last, or None if it works out none."""
        return max(
            self.offset_by_result, key=lambda value: self.offset_by_result[value], default=None
        )

    @cached_property
    def last_step_if_result_in_question(self) -> set[Fraction]:
        """The last equation's operands and result, if its result is by chance in the question too.

        For the question "He has 8 and gives away 4" and the reply "8 - 4 = 4", this is {8, 4}. It
        is empty if the question lacks the last result. It is also empty if the equation is a check
        of the answer, since a check works back to the question's numbers on purpose.
        """
        numbers_by_step = [
            {equation.result.written, *(number.written for number in operands(equation.left))}
            for equation in self.equations
        ]
        if not numbers_by_step or self.last_result not in self.question_numbers:
            return set()
        *earlier_steps, last_step = numbers_by_step
        rearranges_earlier_step = last_step in earlier_steps  # "3 + 4 = 7", and then "7 - 4 = 3"
        is_check = rearranges_earlier_step or _MENTIONS_CHECK.search(self.final_part.text)
        return set() if is_check else last_step

    @cached_property
    def last_result_and_roundings(self) -> set[Fraction]:
        """The last result, and the whole numbers just below and above it."""
        result = self.last_result
        if not isinstance(result, Fraction):
            return set()
        return {result, Fraction(math.floor(result)), Fraction(math.ceil(result))}

    @cached_property
    def recalls_a_fact(self) -> bool:
        """Whether this is a factual question ("How many legs has a spider?"), and no calculation.

        The question then has a topic and at most one number, and the reply works out no result.
        """
        return (
            len(self.question_numbers) < 2
            and bool(topic_of(self.question))
            and not self.offset_by_result
        )

    # An answer that is stated

    def stated_answer(self, statement: PlainText) -> AnswerSpan | None:
        """Return the answer in the text after a marker such as "Answer:".

        Return None if that text has no number, and `SEVERAL_ANSWERS` for a hedge: "12 or 13".
        """
        numbers = self._numbers_of(statement, expects_spelled=True)
        if not numbers:
            return None
        if is_list(statement.text):
            return SEVERAL_ANSWERS
        answer = self._answer_in_statement(statement, numbers)
        answer = self._conclusion_of_section(statement, answer, numbers) or answer
        opens_statement = not re.search(r"\w", statement.between_offsets(0, answer.start).text)
        if self._offers_alternative(answer, opens_statement):
            return SEVERAL_ANSWERS
        return replace(answer, source="stated")

    def _answer_in_statement(self, statement: PlainText, numbers: list[AnswerSpan]) -> AnswerSpan:
        """Pick the answer among the numbers that follow a marker such as "The answer is".

        It is usually the first. It may be a later one if the text is a calculation ("3 + 4 = 7"),
        gives a remainder, or is a whole sentence ("9 tickets cost $81").
        """
        first = numbers[0]
        if calculated_answer := _calculated_answer(statement, first):
            return calculated_answer
        if possible_remainders := remainders(statement, numbers, asking_sentence(self.question)):
            return first if first in possible_remainders else possible_remainders[-1]
        before = statement.between_offsets(0, first.start).text
        # A bare "9 tickets" is an answer even if the question has a 9 too. The 9 only restates the
        # question where more is said: "For 9 tickets, $81", "9 tickets cost $81", "9 for **$81**".
        first_restates_question = first.value in self.question_numbers and (
            re.search(r"\w", before) or _HAS_VERB.search(statement.text) or bold_parts(statement)
        )
        follows_several_words = re.search(r"\w \w", before)  # so the statement is a sentence
        if not first_restates_question and not follows_several_words:
            return first
        return self._bold_answer(statement) or self._likely_answers(statement, numbers)[0]

    def _conclusion_of_section(
        self, statement: PlainText, answer: AnswerSpan, numbers: list[AnswerSpan]
    ) -> AnswerSpan | None:
        """Return the real answer where a heading "Final answer" is followed by several steps.

        Under such a heading, "Each box holds 12 eggs. So she has 36 eggs in all." answers 36, and
        not 12. `statement` is the first sentence under the heading, `numbers` are its numbers, and
        `answer` is the one picked among them. Return None if `answer` should stand.
        """
        start = self.final_part.index_of_offset(statement.start_offsets[0])
        is_prose = len(statement.text.split()) > 3 and not statement.is_boxed
        opens_line = self.final_part.text.endswith("\n", 0, start)
        if not is_prose or not opens_line:
            return None  # a bare answer, or one on the marker's own line, opens no section
        section = without_afterthoughts(self.final_part[start:], self.question)
        with_digits = (sentence for sentence in reversed(section) if _DIGIT.search(sentence.text))
        closing = next(with_digits, None)
        if closing is None or closing.start_offsets[0] <= answer.start:
            return None  # no later sentence has a number
        closing_overlap = question_overlap(closing.text, self.question)
        if closing_overlap.issubset(question_overlap(statement.text, self.question)):
            return None  # the last sentence is no closer to the question than the first

        # In "She has 36 eggs. 3 * 12 = 36.", the later sentences only justify the answer.
        is_justified_later = (
            answer.value in self.offset_by_result
            and self.offset_by_result[answer.value] >= statement.end_offsets[-1]
        )
        if is_justified_later:
            return None

        opens_with_working = len(numbers) > 2  # as "3 boxes of 12 make 36" does
        concludes = "=" in closing.text or CONCLUDES.match(closing.text) or opens_with_working
        closing_numbers = self._numbers_of(closing)
        if not concludes or not closing_numbers:
            return None
        conclusion = self._likely_answers(closing, closing_numbers)[-1]
        return None if conclusion.value in self.question_numbers else conclusion

    # An answer that is not stated

    def unstated_answer(self) -> AnswerSpan:
        """Infer the answer of a reply that has no marker such as "The answer is" before a number.

        The answer is usually in the last sentence that has a number. It is the opening number if
        the rest is only background, as in "A spider has 8 legs. Insects have 6."
        """
        sentences = without_afterthoughts(self.final_part, self.question)
        conclusion = self._conclusion(sentences)
        answer = self._opening_answer(sentences, conclusion) or conclusion
        if answer is None:
            return NO_ANSWER
        return SEVERAL_ANSWERS if self._offers_alternative(answer) else answer

    def _conclusion(self, sentences: list[PlainText]) -> AnswerSpan | None:
        """Return the answer in the last sentence that has a number which counts, or else None.

        In a sentence without digits, a spelled number ("six") counts only if the reply is very
        short or the sentence is a final "So...". Even then, it does not count if it only repeats
        the question and there are other sentences. In a sentence that also has digits, a spelled
        number counts only if it is the result of the reply's working.
        """
        is_short_reply = len(self.final_part.text) < SHORT_REPLY
        has_several_sentences = len(sentences) > 1
        for sentence in reversed(sentences):
            is_last = sentence is sentences[-1]
            concludes = is_last and CONCLUDES.match(sentence.text) and sentence.text.endswith(".")
            expects_spelled = (concludes or is_short_reply) and not _DIGIT.search(sentence.text)
            numbers = self._numbers_of(sentence, expects_spelled=expects_spelled)
            if not numbers:
                continue
            are_all_in_question = all(number.value in self.question_numbers for number in numbers)
            if expects_spelled and are_all_in_question and has_several_sentences:
                continue  # it only repeats the question: "So that is his pay in six weeks."
            # A last sentence without a full stop may have been cut off by the token limit.
            may_be_cut_off = is_last and has_several_sentences and sentence.text[-1].isalnum()
            return self._bold_answer(sentence) or self._answer_in_sentence(
                sentence, numbers, may_be_cut_off
            )
        return None

    def _answer_in_sentence(
        self, sentence: PlainText, numbers: list[AnswerSpan], may_be_cut_off: bool
    ) -> AnswerSpan:
        """Pick the answer among the numbers of the reply's concluding sentence.

        If the picked number only repeats the question, the answer was probably given earlier. A
        bold number, or a number that opens the reply, is then returned instead, if there is one.
        """
        if possible_remainders := remainders(sentence, numbers, asking_sentence(self.question)):
            answer = possible_remainders[-1]
        elif may_be_cut_off and "=" not in sentence.text:
            answer = numbers[-1]  # the wording of an unfinished sentence is no guide
        elif self.recalls_a_fact:
            answer = self._number_giving_fact(sentence, numbers)
        else:
            answer = self._latest_worked_out(self._likely_answers(sentence, numbers))
        only_repeats_question = (
            answer.value in self.question_numbers and answer.value not in self.offset_by_result
        )
        if only_repeats_question:
            earlier_answer = self._bold_answer(self.final_part) or self._opening_number()
            if earlier_answer:
                return earlier_answer
        return self._with_source(answer)

    def _latest_worked_out(self, numbers: list[AnswerSpan]) -> AnswerSpan:
        """Return the one of `numbers` that the reply calculates last.

        If the reply calculates none of them, return the last in the list.
        """
        results = [number for number in numbers if number.value in self.offset_by_result]
        if not results:
            return numbers[-1]
        results.sort(key=lambda number: self.offset_by_result[number.value])
        return results[-1]

    def _with_source(self, answer: AnswerSpan) -> AnswerSpan:
        """Return an unstated answer with its `source` field set to how we found it.

        That is "last_number" if no digit follows it in the reply, and otherwise "concluded".
        """
        later_digit = _DIGIT.search(
            self.final_part.text, self.final_part.index_of_offset(answer.end)
        )
        return replace(answer, source="concluded" if later_digit else "last_number")

    def _opening_number(self) -> AnswerSpan | None:
        """Return a number that stands alone at the start of the reply."""
        opening = _OPENS_WITH_NUMBER.match(self.final_part.text)
        numbers = self._numbers_of(self.final_part[: opening.end()]) if opening else []
        return replace(numbers[0], source="concluded") if numbers else None

    def _opening_answer(
        self, sentences: list[PlainText], conclusion: AnswerSpan | None
    ) -> AnswerSpan | None:
        """Return the number in the reply's opening sentence, if that is the answer, or else None.

        In "A spider has 8 legs. Insects have 6.", it is the 8, and the 6 is only background.
        `conclusion` is the number picked in the last sentence that has one, here the 6. The caller
        falls back on it.
        """
        position = opening_index(sentences)
        if position is None:
            return None
        if _has_duplicate_sentence(sentences):
            return None  # the reply rambles, so what follows its opening is not background
        if self.recalls_a_fact and not _OPENS_WITH_NUMBER.match(self.final_part.text):
            position = self._most_relevant_index(sentences, position)
        opening = sentences[position]
        if conclusion and conclusion.start < opening.end_offsets[-1]:
            return None  # no later sentence has a number

        numbers = self._numbers_of(opening, expects_spelled=self.recalls_a_fact)
        if not numbers:
            return None
        answer = self._bold_answer(opening)
        if answer is None:
            answer = self._with_source(self._number_giving_fact(opening, numbers))
        if answer.value in self.question_numbers:
            return None  # the opening only restates the problem
        if conclusion is None:
            return answer if self._is_on_topic(opening) else None
        if conclusion.value == answer.value:
            return None  # the two agree, so the conclusion will do
        later_sentences = sentences[position + 1 :]
        opening_wins = self._outranks_conclusion(opening, answer, later_sentences, conclusion)
        return answer if opening_wins else None

    def _outranks_conclusion(
        self,
        opening: PlainText,
        opening_answer: AnswerSpan,
        later_sentences: list[PlainText],
        conclusion: AnswerSpan,
    ) -> bool:
        """Tell whether the opening sentence's number is the answer, and not a later `conclusion`.

        The conclusion always wins if the reply reasons or calculates from the opening number to it.
        """
        up_to_conclusion = [
            sentence
            for sentence in later_sentences
            if sentence.start_offsets[0] <= conclusion.start
        ]
        if not up_to_conclusion or any(
            continues_reasoning(sentence) for sentence in up_to_conclusion
        ):
            return False
        is_bare = _stands_alone(opening, opening_answer)
        if not is_bare and self._is_step_towards(opening_answer, conclusion):
            return False
        closing = up_to_conclusion[-1]
        if self.recalls_a_fact:
            return self._opening_gives_fact(opening, opening_answer, closing, conclusion)
        return self._opening_gives_solution(opening, opening_answer, closing, conclusion)

    def _most_relevant_index(self, sentences: list[PlainText], first_index: int) -> int:
        """Return the index of the early sentence that shares the most words with the question.

        The candidates are the one at `first_index`, and those just after it that have a digit.
        """
        later_indices = range(first_index + 1, min(first_index + EARLY_SENTENCES, len(sentences)))
        indices = [first_index]
        indices += [later for later in later_indices if _DIGIT.search(sentences[later].text)]

        def shared_word_count(sentence_index: int) -> int:
            return len(question_overlap(sentences[sentence_index].text, self.question))

        return max(indices, key=shared_word_count)

    def _opening_gives_fact(
        self,
        opening: PlainText,
        opening_answer: AnswerSpan,
        closing: PlainText,
        closing_answer: AnswerSpan,
    ) -> bool:
        """Tell whether a factual question is answered by the opening sentence, not the closing one.

        A fact usually comes first, as in "A spider has 8 legs. Insects have 6.", so the opening
        wins a tie.
        """
        if _stands_alone(opening, opening_answer) and not _stands_alone(closing, closing_answer):
            return True
        opening_fits = self._has_requested_form(opening, opening_answer)
        if self._has_requested_form(closing, closing_answer) and not opening_fits:
            return False

        is_terse = len(opening.text.split()) <= TERSE_FACT_WORDS
        looks_like_answer = (
            _is_bold(opening_answer) or opening_fits or is_terse or self._is_on_topic(opening)
        )
        if not looks_like_answer:
            return False
        if _is_bold(opening_answer) and not _is_bold(closing_answer):
            return True
        # The sentence that shares more words with the question wins.
        opening_overlap = question_overlap(opening.text, self.question)
        closing_overlap = question_overlap(closing.text, self.question)
        return len(opening_overlap) >= len(closing_overlap)

    def _opening_gives_solution(
        self,
        opening: PlainText,
        opening_answer: AnswerSpan,
        closing: PlainText,
        closing_answer: AnswerSpan,
    ) -> bool:
        """Tell whether a maths problem is answered by the opening sentence, not the closing one.

        A solution usually comes last, so the opening wins only on clear evidence. Its number must
        be bold or stand alone, or it must share more words with the question than the closing
        sentence does.
        """
        opening_overlap = question_overlap(opening.text, self.question)
        closing_overlap = question_overlap(closing.text, self.question)
        if _is_bold(opening_answer) and not _is_bold(closing_answer):
            return closing_overlap.issubset(opening_overlap)
        if self.offset_by_result and opening_answer.value != self.last_result:
            return False  # the working arrives at another number
        if not _ENDS_A_SENTENCE.search(self.final_part.text[-20:]):
            return False  # the reply may have been cut off on the way to its answer
        if _stands_alone(opening, opening_answer) and not _stands_alone(closing, closing_answer):
            return True
        if _TELLS_STORY.match(closing.text):
            return False  # "She has 5 left" goes on with the problem, and is not background
        closing_shares_less = closing_overlap < opening_overlap  # a proper subset
        return self._is_on_topic(opening) and closing_shares_less

    def _is_on_topic(self, sentence: PlainText) -> bool:
        """Tell whether a sentence has half or more of the question's topic words."""
        topic = topic_of(self.question)
        return bool(topic) and 2 * len(topic & stems(sentence.text)) >= len(topic)

    def _is_step_towards(self, number: AnswerSpan, conclusion: AnswerSpan) -> bool:
        """Tell whether the reply goes on to calculate with a number, so that it is only a step.

        It does if an equation uses the number, or if one operation with a number of the question
        turns it into the conclusion.
        """
        value = number.value
        assert isinstance(value, Fraction)
        for equation in self.equations:
            if any(operand.written == value for operand in operands(equation.left)):
                return True
        if conclusion.value in self.question_numbers:
            return False  # it may only repeat the question, so a match below would be chance
        return any(
            conclusion.value
            in (
                value + question_number,
                abs(value - question_number),
                value * question_number,
                value / question_number,
            )
            for question_number in self.question_numbers
            if question_number != 0
        )

    # Which of a sentence's numbers answers

    def _number_giving_fact(self, sentence: PlainText, numbers: list[AnswerSpan]) -> AnswerSpan:
        """Pick the answer among the numbers of a sentence that replies to a factual question.

        A number of the form asked for wins: a year for "When...?", or "8 legs" for
        "How many legs?". Otherwise the first likely number wins, since details follow the fact. But
        if the sentence reasons towards its answer, the last wins:
        "With 4 on each side, that makes 8".
        """
        numbers = self._numbers_in_main_clause(sentence, numbers)
        fitting_numbers = [
            number
            for number in numbers
            if number.value not in self.question_numbers
            and self._has_requested_form(sentence, number)
        ]
        if fitting_numbers:
            if _ASKS_YEAR.search(asking_sentence(self.question)):
                return fitting_numbers[0]
            return self._best_ranked_numbers(sentence, fitting_numbers)[-1]
        candidates = self._likely_answers(sentence, numbers)
        first = candidates[0]
        last = candidates[-1]
        if _OPENS_WITH_REASON.match(sentence.text):
            return last
        text_in_between = sentence.between_offsets(first.end, last.start).text
        return last if _INFERS.search(text_in_between) else first

    def _numbers_in_main_clause(
        self, sentence: PlainText, numbers: list[AnswerSpan]
    ) -> list[AnswerSpan]:
        """Return the numbers in a sentence's main clause, if that clause may hold the answer.

        Otherwise return all of `numbers`. "Spiders have 8 legs, whereas insects have 6" gives only
        the 8. A main clause that comes first must have a number that the question lacks, and share
        at least as many words with the question as the side clause does.
        """
        # The side clause may come first: "While insects have 6, spiders have 8".
        if concession := _OPENS_WITH_CONCESSION.match(sentence.text):
            main_numbers = [
                number
                for number in numbers
                if sentence.index_of_offset(number.start) >= concession.end()
            ]
            return main_numbers or numbers
        side_clause = _SIDE_CLAUSE.search(sentence.text, sentence.index_of_offset(numbers[0].end))
        if side_clause is None:
            return numbers
        main_end = side_clause.start()
        main_numbers = [
            number for number in numbers if sentence.index_of_offset(number.end) <= main_end
        ]
        main_overlap = question_overlap(sentence.text[:main_end], self.question)
        side_overlap = question_overlap(sentence.text[main_end:], self.question)
        has_new_number = any(number.value not in self.question_numbers for number in main_numbers)
        main_clause_answers = (
            has_new_number and main_overlap and len(main_overlap) >= len(side_overlap)
        )
        return main_numbers if main_clause_answers else numbers

    def _has_requested_form(self, sentence: PlainText, number: AnswerSpan) -> bool:
        """Tell whether a number is a year for "When...?", or counts legs for "How many legs?"."""
        asked = asking_sentence(self.question)
        if _ASKS_YEAR.search(asked):
            written = sentence.between_offsets(number.start, number.end).text
            return bool(re.fullmatch("[0-9]{4}", written))
        how_many = _HOW_MANY.search(asked)
        if how_many is None:
            return False
        end = sentence.index_of_offset(number.end)
        next_two_words = " ".join(sentence.text[end : end + 40].split()[:2])
        return bool(stems(how_many["noun"]) & stems(next_two_words))

    def _bold_answer(self, plain: PlainText) -> AnswerSpan | None:
        """Return the likeliest of a text's bold numbers, which counts as stated, or else None."""
        bold_numbers = []
        for part in bold_parts(plain):
            if numbers := self._numbers_of(part, expects_spelled=True):
                bold_numbers.append(self._likely_answers(part, numbers)[-1])
        if not bold_numbers:
            return None
        return replace(self._best_ranked_numbers(plain, bold_numbers)[-1], source="stated")

    def _likely_answers(self, sentence: PlainText, numbers: list[AnswerSpan]) -> list[AnswerSpan]:
        """Return the numbers of a sentence that may be its answer.

        If the sentence ends on a result, as in "3 + 4 = 7 apples", that is the only one. Otherwise
        they are its best ranked numbers.
        """
        right_side = re.search(r"=[^=+*×x]*$", sentence.text[-200:])  # with no further operation
        if right_side:
            equals_index = len(sentence.text) - len(right_side[0])
            for number in numbers:
                if sentence.index_of_offset(number.start) > equals_index:
                    return [number]
        return self._best_ranked_numbers(sentence, numbers)

    def _best_ranked_numbers(
        self, sentence: PlainText, numbers: list[AnswerSpan]
    ) -> list[AnswerSpan]:
        """Return the numbers of a sentence that are likeliest to be the answer.

        They are the first of these groups that is not empty:
        1. The last result of the reply's working, perhaps rounded.
        2. Numbers that the question lacks, unless they give a circumstance ("after 42 days").
        3. Any numbers that the question lacks.
        4. All of them.
        """
        if len(numbers) == 1:
            return numbers
        new_numbers = [number for number in numbers if number.value not in self.question_numbers]
        central_numbers = [
            number for number in new_numbers if not is_preceded_by(_CIRCUMSTANCE, sentence, number)
        ]
        last_results = [
            number
            for number in central_numbers or numbers
            if number.value in self.last_result_and_roundings
        ]
        # A last result that is by chance in the question too is missing from `central_numbers`.
        # It still wins if each central number is only an operand of the equation that gave it.
        if not last_results and all(
            number.value in self.last_step_if_result_in_question for number in central_numbers
        ):
            last_results = [number for number in numbers if number.value == self.last_result]
        return last_results or central_numbers or new_numbers or numbers

    def _numbers_of(self, plain: PlainText, expects_spelled: bool = False) -> list[AnswerSpan]:
        """Return the numbers of a text that may be the answer, in order.

        Numbers in digits count. A spelled number is usually only prose ("the two boys"), so it
        needs a reason to count. `expects_spelled` says that the answer may well be spelled in this
        text, as it may after "The answer is".
        """
        numbers = list(numbers_in_digits(plain, self.question, self.question_numbers))
        for position, spelled_match in enumerate(IN_WORDS.finditer(plain.text)):
            value = spelled_value(spelled_match)
            # In a sentence, "one" is usually a pronoun: "He takes the red one".
            is_pronoun = spelled_match[0].lower() == "one" and len(plain.text.split()) > 3
            # The first spelled number counts if it opens the text, or no other number competes.
            is_leading = (
                expects_spelled and position == 0 and (not numbers or spelled_match.start() == 0)
            )
            # The working's result counts too: the "seven" of "3 + 4 = 7. The 2 boys have seven."
            is_last_result = (
                (expects_spelled or bool(numbers))
                and value in self.last_result_and_roundings
                and value in self.offset_by_result
            )
            if (is_leading and not is_pronoun) or is_last_result:
                start, end = plain.offsets(*spelled_match.span())
                numbers.append(AnswerSpan(value, start=start, end=end))
        return sorted(numbers, key=lambda number: number.start)

    def _offers_alternative(self, answer: AnswerSpan, opens_statement: bool = False) -> bool:
        """Tell whether the reply offers another number beside this answer, as in "12 or 13".

        `opens_statement` says that the answer comes straight after a marker such as "The answer
        is". There, a range such as "3 to 5" also counts as several answers.
        """
        start = self.final_part.index_of_offset(answer.start)
        end = self.final_part.index_of_offset(answer.end)
        return offers_alternative(self.final_part.text, start, end, opens_statement)


def _is_bold(number: AnswerSpan) -> bool:
    """Tell whether a number was in bold type, judging by its `source`.

    Use this only for a number that follows no marker such as "The answer is". Such a number gets
    the source "stated" only if it is bold.
    """
    return number.source == "stated"


def _has_duplicate_sentence(sentences: list[PlainText]) -> bool:
    """Tell whether a sentence comes twice, as it does in rambling and not in background."""
    texts = [sentence.text for sentence in sentences if len(sentence.text.split()) > 2]
    return len(set(texts)) < len(texts)


def _stands_alone(sentence: PlainText, number: AnswerSpan) -> bool:
    """Tell whether a sentence is only a number, with perhaps "about" before it and a unit after."""
    before = sentence.between_offsets(0, number.start).text
    after = sentence[sentence.index_of_offset(number.end) :].text
    opens_sentence = re.fullmatch(r"(?i)\W*(?:(?:about|approximately|exactly) \W?)?", before)
    has_more_numbers = re.search(r"(?<![a-z^])(?<!\^-)[0-9]", after)  # not as in "m2" or "s^-1"
    if not opens_sentence or has_more_numbers or after.endswith(":"):
        return False
    return len(after.strip(".!").split()) <= 2


def _is_algebra(statement: PlainText) -> bool:
    """Tell whether a statement is like `2x + 2` or `3π`, and not like `x = 5` or `5 m/s`."""
    right_side = re.sub("^[^=,]{0,20}=", "", statement.text)[:40]  # its opening is enough
    tokens = tokenize(right_side, 0, len(right_side), repeated_names={})
    return bool(_ALGEBRA_CODES.match(codes_of(tokens)))  # a letter a token: "2x" is "nv"


def _calculated_answer(statement: PlainText, first_number: AnswerSpan) -> AnswerSpan | None:
    """Return the result of a statement that begins with an equation, or is an expression.

    "3 + 4 = 7" gives 7, "3 + 4 = 7 * 2 = 14" gives 14, and "2^10" gives 1024. An expression
    counts only if it is boxed, or has a root or a power, so a plain "3 + 4" gives None.
    """
    last_equation = None
    reached_offset = first_number.end
    for equation in read_equations(statement):
        is_connected = equation.start <= reached_offset  # to the first number, or a running total
        if is_connected and not equation.approximate and not equation.is_backwards:
            last_equation = equation
            reached_offset = equation.end
    if last_equation:
        result = last_equation.result.written
        return AnswerSpan(result, "stated", last_equation.result_start, last_equation.end)
    is_expression = statement.is_boxed or re.search("[√^]", statement.text)  # 3√4 is not 3
    if is_expression and (value := calculation_value(statement.text)) is not None:
        return AnswerSpan(value, "stated", *statement.source_span)
    return None
