"""Where a reply's thinking begins and ends. Methods, stop strings and the reader all ask here."""

import re
from dataclasses import dataclass

# Each mark that opens thinking, with the one that closes it.
MARKS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<reasoning>": "</reasoning>",
    "<seed:think>": "</seed:think>",
    "<mm:think>": "</mm:think>",
    "<longcat_think>": "</longcat_think>",
    "◁think▷": "◁/think▷",
    "[THINK]": "[/THINK]",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|inner_prefix|>": "<|inner_suffix|>",
    "<|channel>thought": "<channel|>",  # Gemma 4
    "<|channel|>analysis<|message|>": "<|end|><|start|>assistant<|channel|>final<|message|>",
}
# gpt-oss may skip its analysis, and where special tokens are dropped only their words are left.
_BARE_OPENING, _BARE_CLOSING = r"\A\s*analysis(?=[^\sa-z:,.])", "assistantfinal"
_FINAL_CHANNEL = r"(?:<\|start\|>assistant)?<\|channel\|>final[^\n]{0,30}?<\|message\|>"

OPENING = re.compile("|".join([*map(re.escape, MARKS), _BARE_OPENING]))
CLOSING = re.compile("|".join([*map(re.escape, MARKS.values()), _FINAL_CHANNEL, _BARE_CLOSING]))
NEXT_QUESTION = re.compile(r"Q:(?<![\w:]Q:)(?<![a-z] Q:)")


@dataclass(frozen=True)
class Thinking:
    """It runs from the start of the reply."""

    end: int  # past its closing mark, or the end of the text
    is_opened: bool  # False if only its closing mark is there, as when a template opened it
    missing_mark: str  # that would close it; empty if it is closed


def find_thinking(reply: str) -> Thinking | None:
    closing = CLOSING.search(reply)
    opening = OPENING.search(reply, 0, closing.start() if closing else len(reply))
    if opening is None:
        return closing and Thinking(closing.end(), False, "")
    if NEXT_QUESTION.search(reply, 0, opening.start()):
        return None  # it belongs to a question that the model made up
    mark = MARKS.get(opening[0], _BARE_CLOSING)
    if closing is None:
        return Thinking(len(reply), True, mark)
    own = reply.find(mark, closing.start())  # thinking may mention other marks
    return Thinking(own + len(mark) if own >= 0 else closing.end(), True, "")


def opened_by(prompt: str) -> str:
    """The mark that a chat template ends with, if it opens the thinking itself."""
    return next((mark for mark in MARKS if prompt.rstrip().endswith(mark)), "")
