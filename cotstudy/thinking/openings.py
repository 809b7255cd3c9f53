"""What a chat template's prompt shows about how its model opens the thinking.

An *opening* is the tag that opens thinking, with any line break that the model writes after it.
"""

import re

from cotstudy.thinking.tags import ADDED_OPENING_TAG, GEMMA_OPENING, GPT_OSS_OPENING, TAGS

USUAL_OPENING = f"{ADDED_OPENING_TAG}\n"
# These templates leave the opening to the model, but their prompt shows that it will think. Each
# entry has words of the system turn, the prompt's last words, and the opening that follows.
ANNOUNCED_OPENINGS = (
    ("Valid channels: analysis", "<|start|>assistant", GPT_OSS_OPENING),
    ("<|think|>", "<|turn>model\n", f"{GEMMA_OPENING}\n"),
)
EMPTY_THINKING_AT_END = re.compile(
    rf"""
    (?P<opening> (?: {"|".join(map(re.escape, TAGS))} ) \n? )
    \s* (?: {"|".join(map(re.escape, TAGS.values()))} )  # the closing tag
    \s* \Z
    """,
    re.VERBOSE,
)


def announced_opening(prompt: str) -> str:
    """Return the opening that gpt-oss or Gemma 4 would write after this prompt, or else ""."""
    for system_words, last_words, opening in ANNOUNCED_OPENINGS:
        if system_words in prompt and prompt.endswith(last_words):
            return opening
    return ""


def opening_of_empty_thinking(prompt: str) -> str:
    """Return the opening of the empty thinking that ends a prompt, or "" if it ends otherwise.

    Many templates switch thinking off by writing "<think></think>", which shows the model's tags.
    """
    empty_thinking = EMPTY_THINKING_AT_END.search(prompt)
    return empty_thinking["opening"] if empty_thinking else ""


def ends_with_closing_tag(prompt: str) -> bool:
    """Tell whether a prompt has just closed the thinking, so that the model will answer at once."""
    return prompt.rstrip().endswith(tuple(TAGS.values()))
