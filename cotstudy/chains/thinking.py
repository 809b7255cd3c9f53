"""Where a reply's thinking begins and ends. Methods, stop strings and the reader all ask here."""

import re
from dataclasses import dataclass

# Each mark that opens thinking, with the one that closes it.
MARKS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "[THINK]": "[/THINK]",
    "<|begin_of_thought|>": "<|end_of_thought|>",
}
OPENING = re.compile("|".join(map(re.escape, MARKS)))
CLOSING = re.compile("|".join(map(re.escape, MARKS.values())))


@dataclass(frozen=True)
class Thinking:
    """It runs from the start of the reply."""

    end: int  # past its closing mark, or the end of the text
    is_opened: bool  # False if only its closing mark is there, as when a template opened it
    missing_mark: str  # that would close it; empty if it is closed


def find_thinking(reply: str) -> Thinking | None:
    opening, closing = OPENING.search(reply), CLOSING.search(reply)
    if closing:
        return Thinking(closing.end(), bool(opening and opening.start() < closing.start()), "")
    return Thinking(len(reply), True, MARKS[opening[0]]) if opening else None


def opened_by(prompt: str) -> str:
    """The mark that a chat template ends with, if it opens the thinking itself."""
    return next((mark for mark in MARKS if prompt.rstrip().endswith(mark)), "")
