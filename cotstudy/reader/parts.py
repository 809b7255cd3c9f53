"""Divides a reply into its thinking, its final part, and whatever it invents after that."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from cotstudy.reader.answers import ANSWER_MARKER
from cotstudy.reader.markup import END_OF_TURN, plain_text
from cotstudy.reader.markup.plain import PlainText, Span
from cotstudy.reader.numbers import numbers_in
from cotstudy.reader.words import QUESTION
from cotstudy.thinking import (
    NEXT_QUESTION,
    ThinkingBlock,
    find_thinking,
    later_thinking,
    repeated_closing_end,
)

_QUESTION_HEADING = re.compile(
    r"(?:^ *|(?<=[.!?] )|(?<=。))"  # at the start of a line or a sentence
    rf"(?![a-z])(?i:{QUESTION})(?: ?[0-9]+)? ?:"  # "Question:" or "Problem 2:"
    r"\s*(?P<question>.*)",
    re.MULTILINE,
)
_ONE_WORD = re.compile(r"\s*+\S{1,40}+(?<!:)\s*")  # "Yes" or "42.", but not "Steps:"
# What stands before a `Q:` that is a symbol: "CV = Q:", "(P, Q:", "• Q:" or "2. Q:".
_BEFORE_SYMBOL = re.compile(r"(?:[-=+*/×·^<>≤≥≈→⇒∧∨¬•(\[{|,]|^ *[0-9]{1,2}[.)]|\b[B-Z]) ?\Z", re.M)
_OTHER_ITEM = re.compile(r"\W*[B-PR-Z]: ")  # a line of a list such as "P: ...", "Q: ...", "R: ..."
_ASKS = re.compile(r"\?|\bA:")
QUESTION_LENGTH = 1000  # characters, within which an invented question shows that it is one


@dataclass(frozen=True)
class Parts:
    """A reply as plain text, and its parts."""

    whole: PlainText
    thinking_and_final: PlainText  # all that comes before an invented next question
    thinking: PlainText
    final_part: PlainText  # without any later thinking; empty if the thinking never closes
    thinking_span: Span | None  # with its tags; None if there is no thinking, or it is blank
    never_closed: bool  # the reply ends within its first block of thinking
    final_offsets: Span  # from the end of the thinking to the end of the model's turn
    later_thinking_spans: Sequence[Span]

    def final_part_as_written(self) -> PlainText:
        """Return the final part with all its markup, for an answer such as JSON or code.

        The text is stripped, and cut at the first line that starts with "Q:", where the model
        invents a further question. A "Q:" in mid-line stays, since it may belong to the answer.
        """
        written = PlainText.of(self.whole.source).between_offsets(*self.final_offsets)
        written = _without_spans(written, list(self.later_thinking_spans))
        written = written[len(written.text) - len(written.text.lstrip()) :]
        own_text, _, _ = written.text.partition("\nQ:")
        return written[: len(own_text.rstrip())]


def split_reply(
    text: str,
    question: str = "",
    next_question: Sequence[str] = (),
    recorded_thinking: ThinkingBlock | None = None,
) -> Parts:
    """Divide a reply into its thinking and its final part, which is the text after the thinking.

    The final part stops where the model's turn ends, or where it invents a further question.
    `next_question` has the markers with which the prompt's template begins a question, such as
    "Q:". `recorded_thinking` is the block noted during generation. Without it, tags show the
    thinking.
    """
    whole = plain_text(text)
    first_block = recorded_thinking or find_thinking(text)
    thinking_end = _real_thinking_end(whole, first_block, next_question) if first_block else 0
    later_thinking_spans: list[Span] = []
    for start, end, is_closed in later_thinking(text, thinking_end):
        if is_closed and not later_thinking_spans and not text[thinking_end:start].strip():
            thinking_end = end  # nothing was said in between, so the two blocks count as one
        else:
            later_thinking_spans.append((start, end))
    thinking = whole.between_offsets(0, thinking_end)

    turn_end = _turn_end(whole, thinking_end, next_question)
    rest_of_turn = whole.between_offsets(thinking_end, turn_end)
    final_part = _without_spans(rest_of_turn, later_thinking_spans)
    final_length = _length_before_invented_question(final_part, question)
    # `thinking_and_final` is the reply from its start to where the final part stops.
    invents_question = final_length < len(final_part.text)
    if invents_question:
        invented_question_offset = final_part.start_offsets[final_length]
        thinking_and_final = whole.between_offsets(0, invented_question_offset)
    else:  # it runs to the end of the turn
        thinking_and_final = whole[: len(thinking.text) + len(rest_of_turn.text)]
    return Parts(
        whole=whole,
        thinking_and_final=thinking_and_final,
        thinking=thinking,
        final_part=final_part[:final_length],
        thinking_span=(0, thinking_end) if thinking.text.strip() else None,
        never_closed=first_block is not None and not first_block.is_closed,
        final_offsets=(thinking_end, turn_end),
        later_thinking_spans=later_thinking_spans,
    )


def _real_thinking_end(
    whole: PlainText, first_block: ThinkingBlock, question_markers: Sequence[str]
) -> int:
    """Return the offset at which the model really stops thinking, usually its first block's end.

    A model may think on past a "</think>" that a budget forced, and then write that tag again. The
    second tag counts, unless it comes after the model's turn or after a "Q:" that it invented.
    """
    search_end = _turn_end(whole, first_block.end, question_markers)
    if invented_question := NEXT_QUESTION.search(whole.source, first_block.end, search_end):
        search_end = invented_question.start()
    return repeated_closing_end(whole.source, first_block.end, search_end) or first_block.end


def _turn_end(whole: PlainText, thinking_end: int, question_markers: Sequence[str]) -> int:
    """Return the offset at which the model's turn ends, or else that of the reply's end.

    It ends at the first end-of-turn token after the thinking, or at the first of the markers with
    which the prompt's template begins a question, such as "Q:".
    """
    text = whole.source
    offsets = [text.find(marker, thinking_end) for marker in question_markers if marker.strip()]
    # An end token before the final part's first word, as in "</think><|im_end|>Yes", ends nothing.
    first_character = re.compile(r"\S").search(whole.text, whole.index_of_offset(thinking_end))
    if first_character:
        end_token = END_OF_TURN.search(text, whole.start_offsets[first_character.start()])
        if end_token:
            offsets.append(end_token.start())
    return min((offset for offset in offsets if offset >= 0), default=len(text))


def _without_spans(plain: PlainText, spans: list[Span]) -> PlainText:
    """Replace the text between each pair of offsets with a line break."""
    indices = [(plain.index_of_offset(start), plain.index_of_offset(end)) for start, end in spans]
    return plain.edited((start, end, "\n") for start, end in indices if start < end)


def _length_before_invented_question(final_part: PlainText, question: str) -> int:
    """Return how much of the final part comes before a further question that the model made up.

    The made-up question begins at the first `Q:` that is no symbol in a formula or a list. It may
    also begin earlier, at a heading such as "Question:" that does not restate the real `question`.
    """
    text = final_part.text
    for marker in NEXT_QUESTION.finditer(final_part.text):
        if not _is_q_a_symbol(final_part, marker.start()):
            text = final_part.text[: marker.start()]
            break
    return _length_before_question_heading(text, question)


def _length_before_question_heading(text: str, question: str) -> int:
    """Return how much of a text comes before a heading that opens an invented question.

    A heading such as "Question:" may only restate the real question, so it opens a new one only if
    it brings new numbers or follows an answer. Without such a heading, return the whole length.
    """
    if not _QUESTION_HEADING.search(text):
        return len(text)

    answer_marker = ANSWER_MARKER.search(text)
    numbers_so_far = set()
    previous_start = 0
    for heading in _QUESTION_HEADING.finditer(text):
        start = heading.start()
        before = text[previous_start:start]
        previous_start = start
        numbers_so_far |= numbers_in(before)
        if numbers_so_far:  # before the reply's first number, it may still be restating
            new_numbers = numbers_in(heading["question"]) - numbers_so_far - numbers_in(question)
            if new_numbers:
                return start
        is_announced = before.rstrip().endswith(":")  # so the heading goes on with the reply
        follows_stated_answer = answer_marker and answer_marker.end() < start and not is_announced
        if follows_stated_answer or _follows_one_word_answer(heading, question):
            return start
    return len(text)


def _follows_one_word_answer(heading: re.Match[str], question: str) -> bool:
    """Tell whether all the text before a "Question:" heading is an answer such as "Yes".

    A single word may also be a mere opener, such as "Okay.". So return False if the heading repeats
    the real question and the reply states an answer after it.
    """
    text = heading.string
    if not _ONE_WORD.fullmatch(text, 0, heading.start()):
        return False
    repeated_words = heading["question"].strip()
    repeats_real_question = bool(repeated_words) and repeated_words in question
    states_answer_later = ANSWER_MARKER.search(text, heading.end()) is not None
    return not (repeats_real_question and states_answer_later)


def _is_q_a_symbol(final_part: PlainText, q_index: int) -> bool:
    """Tell whether the `Q:` at an index is a symbol, and not the start of an invented question.

    After its answer, a model may make up the next "Q: ... A: ..." of a few-shot prompt. But Q is
    also used in formulas, and in lists such as "P: ...", "Q: ...", "R: ...".
    """
    before = final_part.text[max(0, q_index - 200) : q_index]
    after = final_part.text[q_index : q_index + QUESTION_LENGTH]
    rest_of_line, _, later_lines = after.partition("\n")
    # In the reply with its markup, the end of a LaTeX formula comes straight after the Q.
    is_in_formula = final_part.source.startswith(("$", "\\)", "}"), final_part.end_offsets[q_index])
    _, _, previous_line = before.rstrip().rpartition("\n")
    is_list_item = _OTHER_ITEM.match(previous_line) or _OTHER_ITEM.match(later_lines)
    if is_in_formula or is_list_item:
        return True
    looks_like_question = "?" in rest_of_line or later_lines.lstrip().startswith("A:")
    if looks_like_question:
        return False
    continues_earlier_text = _BEFORE_SYMBOL.search(before[-20:]) or previous_line.endswith(":")
    if continues_earlier_text:  # as in "CV = Q:"
        return True

    # A `Q:` between the start of the working and its "the answer is" belongs to that working,
    # unless a "?" or an "A:" shows that the answer is to a new question.
    answer_marker = ANSWER_MARKER.search(after)
    if answer_marker is None or ANSWER_MARKER.search(before):
        return False
    asks_new_question = _ASKS.search(after, 0, answer_marker.end())
    return bool(before.strip()) and not asks_new_question
