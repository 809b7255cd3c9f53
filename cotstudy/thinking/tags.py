"""The tags that models put around their thinking, and what other parts may ask about them."""

import re

GEMMA_OPENING = "<|channel>thought"  # Gemma 4
GPT_OSS_OPENING = "<|channel|>analysis<|message|>"
# Each tag that opens thinking, with the one that closes it.
TAGS = {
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
    GEMMA_OPENING: "<channel|>",
    GPT_OSS_OPENING: "<|end|><|start|>assistant<|channel|>final<|message|>",
}
# We put the usual pair around thinking that a server or a file gives apart from the reply.
ADDED_OPENING_TAG = "<think>"
ADDED_CLOSING_TAG = TAGS[ADDED_OPENING_TAG]

# Where gpt-oss's special tokens are dropped, only their words are left: "analysisWe add...".
BARE_OPENING = r"\A\s*analysis(?=[^\sa-z:,.])"
BARE_CLOSING = "assistantfinal"
# gpt-oss may skip its analysis, and begin with the final channel: "<|channel|>final<|message|>".
# That may follow "<|start|>assistant", and may have a short header before "<|message|>".
FINAL_CHANNEL = r"(?:<\|start\|>assistant)?<\|channel\|>final[^\n]{0,30}?<\|message\|>"

OPENING = re.compile("|".join([*map(re.escape, TAGS), BARE_OPENING]))
CLOSING = re.compile("|".join([*map(re.escape, TAGS.values()), FINAL_CHANNEL, BARE_CLOSING]))
CLOSING_AT_END = re.compile(rf"(?:{CLOSING.pattern})\Z")
ANY_TAG = re.compile(f"{OPENING.pattern}|{CLOSING.pattern}")


def closing_tag_for(opening_tag: str) -> str:
    """Return the tag that closes what this one opens, or "" if it opens nothing."""
    return TAGS.get(opening_tag, "")


def opened_by(prompt: str) -> str:
    """Return the opening tag, such as "<think>", that a text ends with, or "" if there is none.

    Whitespace after the tag is ignored. A prompt ends so if its chat template opens the thinking.
    """
    return next((tag for tag in TAGS if prompt.rstrip().endswith(tag)), "")


def opens_with_usual_tag(prompt: str) -> bool:
    """Tell whether a prompt ends with the opening tag that most models use."""
    return opened_by(prompt) == ADDED_OPENING_TAG


def begins_with_thinking(text: str) -> bool:
    """Tell whether a text begins with a tag that opens thinking, after any whitespace."""
    return text.lstrip().startswith(tuple(TAGS))


def opening_tag_end(text: str) -> int | None:
    """Return the offset after the opening tag that a text begins with, if it has one."""
    whitespace_end = len(text) - len(text.lstrip())
    # Two tries are needed. `OPENING` matches gpt-oss's bare word "analysis" only from offset 0, and
    # then skips any whitespace itself. It matches the other tags only after the whitespace.
    opening = OPENING.match(text) or OPENING.match(text, whitespace_end)
    return opening.end() if opening else None


def closing_tag_start(text: str, start: int = 0) -> int | None:
    """Return the offset of the first closing tag from `start` on, if there is one."""
    closing = CLOSING.search(text, start)
    return closing.start() if closing else None


def tag_spans(text: str) -> list[tuple[int, int]]:
    """Return the start and end of every tag in a text that opens or closes thinking."""
    return [tag.span() for tag in ANY_TAG.finditer(text)]


def without_opening_tags(text: str) -> str:
    return OPENING.sub("", text)


def thought_length(thinking: str) -> int | None:
    """Return how many characters come before a thinking block's closing tag.

    The count includes the opening tag and any tag that the thinking only mentions, but not
    whitespace before the closing tag. Return None if there is only whitespace between the tags, as
    in "<think></think>".
    """
    without_closing_tag = CLOSING_AT_END.sub("", thinking)
    if not without_opening_tags(without_closing_tag).strip():
        return None
    return len(without_closing_tag.rstrip())
