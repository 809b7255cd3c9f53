"""Divides a reply into its thinking, its final part, and whatever it invents after that."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from cotstudy.chains.answers import STATEMENT
from cotstudy.chains.markup import END_OF_TURN, plain_text
from cotstudy.chains.markup.plain import Plain, Span
from cotstudy.chains.numbers import numbers_in
from cotstudy.chains.thinking import NEXT_QUESTION, find_thinking
from cotstudy.chains.words import QUESTION

_HEADED = re.compile(
    rf"(?:^ *|(?<=[.!?] )|(?<=。))(?![a-z])(?i:{QUESTION})(?: ?[0-9]+)? ?:\s*(.*)", re.MULTILINE
)


@dataclass(frozen=True)
class Parts:
    whole: Plain
    thinking: Plain
    final: Plain  # empty if the thinking never closes
    thinking_span: Span | None  # with its tags; None if there is no thinking, or it is blank
    never_closed: bool

    @cached_property
    def own(self) -> Plain:
        """The thinking and the final part."""
        return self.whole[: len(self.thinking.text) + len(self.final.text)]


def split_reply(text: str, question: str = "", next_question: Sequence[str] = ()) -> Parts:
    """`next_question` has the template's own markers of a question."""
    whole, found = plain_text(text), find_thinking(text)
    end, never_closed = (found.end, bool(found.missing_mark)) if found else (0, False)
    thinking = whole.between(0, end)
    markers = [text.find(marker, end) for marker in next_question if marker.strip()]
    begins = re.compile(r"\S").search(whole.text, whole.index(end))
    if begins and (turn_end := END_OF_TURN.search(text, whole.starts[begins.start()])):
        markers.append(turn_end.start())
    final = whole.between(end, min((at for at in markers if at >= 0), default=len(text)))
    span = (0, end) if thinking.text.strip() else None
    return Parts(whole, thinking, _own_part(final, question), span, never_closed)


def _own_part(final: Plain, question: str) -> Plain:
    """Before a next question that the model made up. It may restate the one that it was asked."""
    text = NEXT_QUESTION.split(final.text, maxsplit=1)[0]
    stated = _HEADED.search(text) and STATEMENT.search(text)
    known, done = set(), 0
    for heading in _HEADED.finditer(text):
        before, done = text[done : heading.start()], heading.start()
        known |= numbers_in(before)
        is_new = known and numbers_in(heading[1]) - known - numbers_in(question)
        is_answered = stated and stated.end() < done and not before.rstrip().endswith(":")
        follows_bare_answer = re.fullmatch(r"\s*+\S++(?<!:)\s*", text[: min(done, 40)])
        if is_new or is_answered or follows_bare_answer:
            return final[:done]
    return final[: len(text)]
