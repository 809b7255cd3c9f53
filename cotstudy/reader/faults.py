"""Evidence against an answer, for `diagnosis.py`.

Each `why_` function gives its evidence in a sentence for the user, or None if it is unsure.
"""

import math
import re
from bisect import bisect
from collections.abc import Sequence
from fractions import Fraction

from cotstudy.reader.answers import AnswerSpan, breaks_off, last_correction_index, sentences_of
from cotstudy.reader.arithmetic.equations import Equation
from cotstudy.reader.arithmetic.expressions import OPERATIONS, operands, operators, step_key
from cotstudy.reader.arithmetic.units import CONVERSIONS
from cotstudy.reader.leaks import Leak
from cotstudy.reader.markup.plain import SENTENCE, PlainText
from cotstudy.reader.numbers import UNSIGNED, numbers_in, readable, unsigned_value

BORROWED_WORDS = 4  # fewer, such as "4 days", may match an exemplar by chance
LONGEST_PREAMBLE = 300  # characters before the working; a longer one may derive numbers in words
MOST_KNOWN_NUMBERS = 9  # with more, one step reaches almost anything
_NUMBER_BUT_NO_PERCENTAGE = re.compile(rf"({UNSIGNED})(?![.,]?[0-9]| ?%| percent)")
# The rest of an equation's sentence, and then nothing but the words that state an answer.
_GAP_WITHOUT_A_STEP = re.compile(r"[^0-9.\n]{0,40}[.\s]+[^0-9.\n]{0,30}\s*")
_END_OF_PROOF = re.compile(r"(?:\\(?:blacksquare|square|checkmark|qed|Box)|[∎□■✓✔✅])\s*\Z")
_ASKS_THE_READER = re.compile(r"\b(?:you|your|I|me|make sense|help|clear|okay|right)\b", re.I)
# What a word problem about the four operations does not have.
_BEYOND_ARITHMETIC = re.compile(
    r"""
        [\\^_=<>≤≥≡√∑∠π{}|]                     # notation
      | (?<![\w'’.]) [b-z] (?![\w'’.])           # an unknown
      | \b (?: remainder | modulo | mod | digits? | integers? | primes? | divisors? | divisible
             | factors? | roots? | probability | ways | base | sequence | polynomial ) \b
    """,
    re.VERBOSE,
)


def why_unfinished(
    final_part: PlainText,
    answer: AnswerSpan,
    is_correct: bool,
    has_loop: bool,
    is_cut_off: bool | None,
) -> str | None:
    """Say how the reply fails to finish, or return None if it does finish.

    A stated answer finishes it, unless it then doubts that answer and breaks off.
    `is_cut_off` is None where nothing records whether a limit ended the reply.
    """
    if is_cut_off is None:
        is_cut_off = _looks_cut_off(final_part, answer, is_correct)
    if answer.source == "stated":
        if not is_cut_off:
            return None
        last_doubt_index = last_correction_index(final_part.text)  # of "wait" or the like
        doubts_after_answer = last_doubt_index >= final_part.index_of_offset(answer.end)
        return "It doubts its answer, and breaks off." if doubts_after_answer else None
    if has_loop:
        return "It loops, and states no answer."
    if is_cut_off:
        return "It breaks off, and states no answer."
    return "It ends on a question." if _ends_on_question(final_part, answer) else None


def _looks_cut_off(final_part: PlainText, answer: AnswerSpan, is_correct: bool) -> bool:
    """Guess from its text whether a token limit ended the reply.

    Many finished replies end on a formula with no full stop. So if the answer is right, or the last
    sentence calculates it, only a plainly unfinished ending such as "and then" counts.
    """
    if _END_OF_PROOF.search(final_part.text[-20:]) or not breaks_off(final_part):
        return False
    last_sentence = sentences_of(final_part)[-1]
    before_answer = last_sentence.between_offsets(0, answer.start).text
    is_in_last_sentence = answer.start >= last_sentence.start_offsets[0]
    is_worked_out = is_in_last_sentence and before_answer.rstrip().endswith("=")
    if is_correct or is_worked_out:
        # `breaks_off` counts a missing full stop only if earlier sentences have one. Passing it
        # the last sentence alone turns that rule off.
        return breaks_off(last_sentence)
    return True


def _ends_on_question(final_part: PlainText, answer: AnswerSpan) -> bool:
    """Tell whether a reply ends by posing a problem, and not by asking "Does that help?"."""
    sentences = sentences_of(final_part)
    if not sentences or not sentences[-1].text.rstrip().endswith(("?", "？")):
        return False
    question = sentences[-1]
    # If the answer was picked out of this very question, the reply has not really given one.
    holds_answer = answer.start >= question.start_offsets[0]
    return holds_answer or not _ASKS_THE_READER.search(question.text)


def uncorrected_false_equations(reply: PlainText, equations: Sequence[Equation]) -> list[Equation]:
    """Return the false equations that the writer neither takes back nor works out again.

    A word such as "wait" is taken to withdraw every equation before it.
    """
    last_true_at = {
        step_key(equation.left): equation.start for equation in equations if equation.true
    }
    correction_index = last_correction_index(reply.text)
    last_correction_at = reply.start_offsets[correction_index] if correction_index >= 0 else 0
    return [
        equation
        for equation in equations
        if not equation.true
        and equation.start >= last_correction_at
        and equation.start >= last_true_at.get(step_key(equation.left), 0)
    ]


def why_false(equation: Equation) -> str:
    """Write a message that gives a false equation's true value: "3 + 4 = 8 is false: it makes 7."

    If the equation has several sides, the value is that of the first side that differs from the
    written result.
    """
    value = equation.true_value
    outcome = "has no value" if value is None else f"makes {readable(value)}"
    return f"{equation.text} is false: it {outcome}."


def why_chain_ignored(
    reply: PlainText, equations: Sequence[Equation], answer: AnswerSpan, question: str
) -> str | None:
    """Return a message if the stated answer does not follow from the equations just before it.

    An example is "3 + 4 = 7. The answer is 19." Return None unless that is certain: the equations
    must be simple arithmetic that uses all the question's numbers, and no unwritten step may lead
    from them to the answer.
    """
    assert isinstance(answer.value, Fraction)
    last_equation = equations[-1]
    last_result = last_equation.result.written
    gap = reply.between_offsets(last_equation.end, answer.start).text
    is_straight_after = answer.start >= last_equation.end and _GAP_WITHOUT_A_STEP.fullmatch(gap)
    if answer.source != "stated" or not is_straight_after:
        return None
    if not _is_plain_arithmetic(reply, equations, question):
        return None
    # An equation that works back to a number of the question may only be verifying the answer.
    is_verification = last_equation.true and last_result in numbers_in(question)
    if is_verification or not _leaves_no_number_unused(equations, question):
        return None
    absolute_answer = abs(answer.value)
    working_text = reply.between_offsets(0, last_equation.end).text
    # A number that the working mentions but never calculates with may have been derived in words.
    numbers_in_prose = numbers_in(working_text) - _absolute_operands(equations)
    if absolute_answer in numbers_in_prose or _may_follow(absolute_answer, equations):
        return None
    return f"Its working ends on {readable(last_result)}, not {readable(answer.value)}."


def _is_plain_arithmetic(reply: PlainText, equations: Sequence[Equation], question: str) -> bool:
    """Tell whether we can follow the working: a word problem, solved by the four operations.

    In other mathematics a step may be algebra, a theorem or a remainder, which we do not read.
    """
    if _BEYOND_ARITHMETIC.search(question) or _has_unread_working(reply, equations):
        return False
    return all(
        not equation.is_backwards and set(operators(equation.left)) <= set(OPERATIONS)
        for equation in equations
    )


def _has_unread_working(reply: PlainText, equations: Sequence[Equation]) -> bool:
    """Tell whether the reply has a sentence with an equals sign in which we parsed no equation.

    Such a sentence, for example "2x = 10", holds a step that we cannot check.
    """
    result_indices = sorted(reply.index_of_offset(equation.result_start) for equation in equations)
    for sentence in SENTENCE.finditer(reply.text):
        # `bisect` counts the results up to an index. If the count grows, the sentence has one.
        count_at_start = bisect(result_indices, sentence.start())
        count_at_end = bisect(result_indices, sentence.end())
        has_parsed_equation = count_at_end > count_at_start
        if "=" in sentence[0] and not has_parsed_equation:
            return True
    return False


def _leaves_no_number_unused(equations: Sequence[Equation], question: str) -> bool:
    """Tell whether the working uses every number of the question, and each earlier result."""
    unused_results = _absolute_results(equations) - _absolute_operands(equations)
    final_result = abs(equations[-1].result.written)
    return uses_every_number(equations, question) and unused_results <= {final_result}


def _may_follow(answer: Fraction, equations: Sequence[Equation]) -> bool:
    """Tell whether a step that was not written could lead from the working to the answer.

    The answer may be any of the results, or within 5% of the last one. Or it may be the last result
    after one more operation, a change of unit, rounding, or a cut to its last digits.
    """
    result = abs(equations[-1].result.written)
    results = _absolute_results(equations)
    factors = [*range(1, 13), *CONVERSIONS]  # a small count, or a change of unit
    reachable = {
        *results,
        *_one_step_from(result, _absolute_operands(equations) | results | {Fraction(1)}),
        *(result * factor for factor in factors),
        *(result / factor for factor in factors),
        math.floor(result),
        math.ceil(result),
        result % 100,  # its last digits
        result % 1000,
    }
    is_within_five_percent = abs(answer - result) <= result / 20
    return answer in reachable or is_within_five_percent


def why_number_invented(
    reply: PlainText, equations: Sequence[Equation], leaks: Sequence[Leak], problem: str
) -> str | None:
    """Return a message if the equations use a number that does not come from the problem.

    The number is either copied from a few-shot exemplar, or comes from nowhere. Return None if
    neither is certain. `leaks` are the phrases that the reply copied from the exemplars. `problem`
    is the question, with the steps of its reference solution if they are known.
    """
    used_numbers = _absolute_operands(equations)
    for leak in leaks:
        if len(leak.text.split()) >= BORROWED_WORDS and numbers_in(leak.phrase) & used_numbers:
            return f'It takes "{leak.phrase}" from an exemplar.'
    if _starts_from_unexplained_numbers(reply, equations, problem):
        return f"Nothing gives the numbers in {equations[0].text}."
    return None


def _starts_from_unexplained_numbers(
    reply: PlainText, equations: Sequence[Equation], problem: str
) -> bool:
    """Tell whether the first equation certainly calculates with numbers that come from nowhere.

    Return False if any equation uses a number of the problem. Also return False if an operand of
    the first equation was mentioned earlier, by the problem or the reply, or is one operation away
    from the numbers that were mentioned.
    """
    problem_numbers = numbers_in(problem)
    uses_problem_number = bool(_absolute_operands(equations) & problem_numbers)
    if uses_problem_number or not _is_plain_arithmetic(reply, equations, problem):
        return False
    # Factors, shares and times of day bring numbers that no problem spells out.
    first_equation = equations[0]
    has_share_or_time = re.search(r"%|percent|[0-9][:/][0-9]", problem)
    if first_equation.operation not in ("+", "-") or has_share_or_time:
        return False
    # A long preamble, or too few or too many numbers, leave room for steps that we cannot follow.
    preamble = reply.between_offsets(0, first_equation.start).text
    known_numbers = problem_numbers | numbers_in(preamble)
    if len(preamble) > LONGEST_PREAMBLE or len(problem_numbers) < 2:
        return False
    if len(known_numbers) > MOST_KNOWN_NUMBERS:
        return False
    derivable_numbers = set(known_numbers)
    for number in known_numbers:
        derivable_numbers |= _one_step_from(number, known_numbers)
    return derivable_numbers.isdisjoint(_absolute_operands([first_equation]))


def uses_every_number(equations: Sequence[Equation], question: str) -> bool:
    """Tell whether the equations calculate with each number that the question has in digits.

    Percentages are exempt, since the question's "20%" may be 0.2 in an equation.
    """
    question_numbers = map(unsigned_value, _NUMBER_BUT_NO_PERCENTAGE.findall(question))
    return _absolute_operands(equations).issuperset(question_numbers)


def _absolute_operands(equations: Sequence[Equation]) -> set[Fraction]:
    """Return the absolute values of the numbers on the equations' left sides."""
    return {abs(number.written) for equation in equations for number in operands(equation.left)}


def _absolute_results(equations: Sequence[Equation]) -> set[Fraction]:
    """Return the absolute values of the results that the equations claim."""
    return {abs(equation.result.written) for equation in equations}


def _one_step_from(start: Fraction, others: set[Fraction]) -> set[Fraction]:
    """Return each sum, absolute difference, product and quotient of `start` with another number.

    A zero among `others` is skipped.
    """
    return {
        value
        for other in others
        if other != 0
        for value in (start + other, abs(start - other), start * other, start / other)
    }
