"""Writes a prefill, the beginning of a reply that we give the model, in that model's own tags.

Thinking that a server sends in a field of its own is stored between "<think>" and "</think>",
whatever the model wrote. An *opening* is the model's own tag, with any line break after it.
"""

import re
from typing import NamedTuple

from cotstudy.thinking.blocks import ThinkingBlock, find_thinking
from cotstudy.thinking.tags import (
    ADDED_OPENING_TAG,
    CLOSING,
    GEMMA_OPENING,
    GPT_OSS_OPENING,
    TAGS,
    begins_with_thinking,
    closing_tag_for,
    opened_by,
)

# Most models put a line break before their closing tag, and a blank line after it. gpt-oss puts
# neither, and Gemma 4 only the line break.
EXACT_CLOSINGS = {
    TAGS[GPT_OSS_OPENING]: TAGS[GPT_OSS_OPENING],
    TAGS[GEMMA_OPENING]: f"\n{TAGS[GEMMA_OPENING]}",
}
SPECIAL_TOKEN = re.compile(r"<[^<>]+>")


class PrefillParts(NamedTuple):
    """A prefill that begins with thinking, taken apart at its tags."""

    opening_tag: str
    thought: str
    final_part: str | None  # None while the thinking is open


def spaced_closing_tag(closing_tag: str) -> str:
    """Return a closing tag with the line breaks that its model writes around it."""
    return EXACT_CLOSINGS.get(closing_tag, f"\n{closing_tag}\n\n")


def inside_thinking(words: str, opening: str) -> str:
    """Put an opening tag before a reply's prefilled words, so that they begin the thinking.

    `opening` is the model's tag with any line break after it, or "" if the model is not to think.
    With "<think>", for example, "First," becomes "<think>First,". Words that already begin with an
    opening tag stay as they are.
    """
    if not opening or begins_with_thinking(words):
        return words
    block = find_thinking(words)
    # Words such as "</thought>It is" need the tag that matches, even if the model's is "<think>".
    matching_tag = block.missing_opening_tag if block else ""
    model_tag = opened_by(opening)
    if matching_tag and matching_tag != model_tag:
        return matching_tag + words
    return opening + words.lstrip()


def true_thought_end(text: str, block: ThinkingBlock | None) -> int | None:
    """Return the offset at which thinking really ends, if a search for tags would end it early.

    A model may mention "</think>" in the middle of its thinking. `block` is the thinking as the
    server delimited it, so it shows which closing tag is real. Return None if there is no such
    mention, or no `block`.
    """
    first_closing = CLOSING.search(text)
    if block is None or first_closing is None:
        return None
    if not block.is_closed:
        return len(text)  # The thinking goes on, so each closing tag in it is only a mention.
    closings_in_block = list(CLOSING.finditer(text, 0, block.end))
    if not closings_in_block:
        return None
    real_closing = closings_in_block[-1]
    return real_closing.start() if real_closing.start() > first_closing.start() else None


def split_prefill(prefill: str, thought_end: int | None = None) -> PrefillParts | None:
    """Split a prefill such as "<think>Hmm.</think>It is". Return None if it opens no thinking.

    The thought may quote a closing tag, and the offset `thought_end` then says where it really
    ends. A closing tag before that offset stays in the thought.
    """
    opening_tag = next((tag for tag in TAGS if prefill.startswith(tag)), None)
    if opening_tag is None:
        return None
    thought_start = len(opening_tag)
    closing = CLOSING.search(prefill, thought_end or thought_start)
    if closing is None:
        return PrefillParts(opening_tag, prefill[thought_start:], final_part=None)
    thought = prefill[thought_start : closing.start()]
    return PrefillParts(opening_tag, thought, final_part=prefill[closing.end() :])


def has_other_tags(opening: str) -> bool:
    """Tell whether a model's opening tag is known, and is not the usual "<think>"."""
    return opened_by(opening) not in ("", ADDED_OPENING_TAG)


def special_tokens_of(opening: str) -> list[str]:
    """List the tokens in a model's two tags, such as "<|channel>" and "<channel|>" for Gemma 4."""
    opening_tag = opened_by(opening)
    return SPECIAL_TOKEN.findall(opening_tag + closing_tag_for(opening_tag))


def with_line_break_restored(prefill: str, opening: str) -> str:
    """Put back the line break after a prefill's "<think>", if the model's own `opening` has one.

    A server that returns thinking separately strips that line break. Nothing changes unless both
    `prefill` and `opening` begin with "<think>".
    """
    if not (prefill.startswith(ADDED_OPENING_TAG) and opening.startswith(ADDED_OPENING_TAG)):
        return prefill
    thought = prefill.removeprefix(ADDED_OPENING_TAG)
    has_whitespace_already = thought[:1].isspace()
    return prefill if has_whitespace_already else opening + thought


def append_prefill(prompt: str, prefill: str, opening: str, thought_end: int | None = None) -> str:
    """Append a prefill to the prompt that a chat template wrote, in the model's own tags.

    If the model's `opening` has another tag than "<think>", the prefill's "<think>" and "</think>"
    are replaced by the model's tags. `thought_end` is the offset of the real closing tag, for a
    prefill that also mentions one.
    """
    parts = split_prefill(prefill, thought_end)
    if parts and parts.opening_tag == ADDED_OPENING_TAG and has_other_tags(opening):
        prefill = opening + parts.thought.lstrip()
        if parts.final_part is not None:  # The prefill closes its thinking.
            model_closing_tag = TAGS[opened_by(opening)]
            prefill += model_closing_tag + parts.final_part.lstrip()

    # If the prompt already ends with the prefill's opening tag, the tag must not be repeated.
    template_tag = opened_by(prompt)
    if not template_tag or not prefill.startswith(template_tag):
        return prompt + prefill
    after_tag = prefill.removeprefix(template_tag)
    template_wrote_line_break = not prompt.endswith(template_tag)
    return prompt + (after_tag.lstrip() if template_wrote_line_break else after_tag)
