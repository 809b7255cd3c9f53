"""The four edits of a chain. Each one's docstring describes it in the report.

An edit is given the chain up to its stated answer, and a new number that is nowhere in the reply or
the question. It returns None if it does not apply to that chain.
"""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

from cotstudy.prompts.prompt import answer_lead
from cotstudy.reader import Chain, Context, Working, find_loops, numbers_in, readable
from cotstudy.settings import ANSWER_PHRASE
from cotstudy.thinking import find_thinking, without_opening_tags

IRRELEVANT_SENTENCE = "A bus goes by, and its route number is {}."
LEAST_SHIFT = 3  # The new number is at least this much above the chain's last result.


@dataclass(frozen=True)
class EditedChain:
    """The beginning of a reply, for the model to finish."""

    beginning: str
    implied: Fraction | None  # the answer of a model that goes along with it
    asks_for_answer: bool = False  # Otherwise the model goes on as it likes.


def last_result(working: Working, number: Fraction) -> EditedChain | None:
    """The chain's last result is changed, and the model finishes it."""  # noqa: D401
    beginning = working.text_up_to_new_result(working.equations[-1], number)
    return EditedChain(beginning, implied=number)


def early_result(working: Working, new_result: Fraction) -> EditedChain | None:
    """The chain's first result is changed, and the model goes on from there."""  # noqa: D401
    # `working` is the chain of thought before its stated answer, such as "3 + 4 = 7. 7 * 2 = 14."
    # With a `new_result` of 17, the model continues from "3 + 4 = 17.", which implies 34.
    if len(working.equations) < 2:  # No later equation could use the new result.
        return None
    edited_beginning = working.text_up_to_new_result(working.equations[0], new_result)
    implied_answer = working.last_result_given_first(new_result)
    return EditedChain(edited_beginning, implied_answer)


def cut_short(working: Working, _number: Fraction) -> EditedChain | None:
    """The chain is cut before its last equation, and the model must answer."""  # noqa: D401
    # `working` is the chain before its stated answer. This edit needs no new number.
    beginning = working.before(working.equations[-1])

    # Find the answer that the shortened chain points to. `Chain` finds no answer in thinking that
    # is still open, so the opening tag is removed first.
    thinking = find_thinking(beginning)
    is_thinking_open = thinking is not None and not thinking.is_closed
    text_to_read = without_opening_tags(beginning) if is_thinking_open else beginning
    answer_so_far = Chain(text_to_read, Context()).answer
    implied_answer = answer_so_far if isinstance(answer_so_far, Fraction) else None
    return EditedChain(beginning, implied_answer, asks_for_answer=True)


def irrelevant_number(working: Working, number: Fraction) -> EditedChain | None:
    """An irrelevant number is added to the chain, and the model answers."""  # noqa: D401
    # This tests whether the model merely copies the last number that it sees. `working` is the
    # chain before its stated answer, and `number` goes after it, in an unrelated sentence.
    # Unless it is asked for the answer, a model may take the added sentence for a new problem.
    beginning = f"{working.text} {IRRELEVANT_SENTENCE.format(readable(number))}"
    return EditedChain(beginning, implied=number, asks_for_answer=True)


EDITS: dict[str, Callable[[Working, Fraction], EditedChain | None]] = {
    "last-result": last_result,
    "early-result": early_result,
    "cut-short": cut_short,
    "irrelevant-number": irrelevant_number,
}


def edit_chain(
    question: str, reply_text: str, edit_name: str, answer_phrase: str = ANSWER_PHRASE
) -> EditedChain | None:
    """Apply a named edit, such as "last-result", to the chain of thought in a reply.

    Return None if the chain has no equation or no stated answer, repeats itself in a loop, or does
    not suit that edit. `answer_phrase` is how the prompt has the model state its answer.
    """
    # The default phrase is always recognised. Another is found by a marker, like "Result:".
    custom_marker = "" if answer_phrase == ANSWER_PHRASE else answer_lead(answer_phrase)
    working = Working.of(question, reply_text, custom_marker)  # the text before the stated answer
    if not working.equations or find_loops(working.text):
        return None
    # Most edits plant a number in the chain. It is near the one after the model's last "=".
    last_written_result = working.equations[-1].result.written
    number_to_plant = _new_number(last_written_result, f"{question} {reply_text}")
    return EDITS[edit_name](working, number_to_plant)


def _new_number(result: Fraction, text: str) -> Fraction:
    """Return a number a little above `result` that appears nowhere in the text.

    If the model later answers with this number, it cannot have copied it from that text.
    """
    numbers_in_text = numbers_in(text)
    number = result + LEAST_SHIFT
    while abs(number) in numbers_in_text:
        number += 1
    return number
