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
    """Return the tag with which the model will begin to think after this prompt, or "" if unknown.

    The chat templates of gpt-oss and Gemma 4 leave that tag for the model to write, but their
    prompts show that thinking is on. The tag is returned with any line break that follows it.
    """
    for sign_of_thinking, prompt_ending, opening in ANNOUNCED_OPENINGS:
        if sign_of_thinking in prompt and prompt.endswith(prompt_ending):
            return opening
    return ""


def opening_of_empty_thinking(prompt: str) -> str:
    """Return the opening tag of an empty thinking block at the end of a prompt, or else "".

    Many chat templates switch thinking off by writing "<think></think>", which reveals the model's
    tags. The tag is returned with any line break that follows it.
    """
    empty_thinking = EMPTY_THINKING_AT_END.search(prompt)
    return empty_thinking["opening"] if empty_thinking else ""


def ends_with_closing_tag(prompt: str) -> bool:
    """Tell whether a prompt has just closed the thinking, so that the model will answer at once."""
    return prompt.rstrip().endswith(tuple(TAGS.values()))
