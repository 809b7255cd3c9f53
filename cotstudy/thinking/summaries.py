"""Which hosted models send a summary of their thinking, in place of the thinking itself."""

import re
from collections.abc import Collection
from typing import Literal

ThinkingForm = Literal[
    "real",  # Any thinking in the text is what the model wrote.
    "summary",  # The text has a summary of it.
    "hidden",  # Tokens were spent on thinking that the text does not show.
]

SUMMARISING_MODEL = re.compile(
    r"""
    (?: ^ | [/.] )     # anthropic/claude-opus-4 and us.anthropic.claude-opus-4, not qwen3-claude
    (?: claude-        # claude-sonnet-4-5
      | gemini-        # google/gemini-2.5-pro
      | gpt-[5-9]      # gpt-5-mini, whereas gpt-oss shows its own thinking
      | o[134]\b       # o4-mini
    )
    """,
    re.VERBOSE | re.IGNORECASE,
)
UNSUMMARISED_CLAUDE = re.compile(r"claude-3[-.]7", re.IGNORECASE)
# OpenRouter gives a summary its own type, and names the format of thinking that it relays.
SUMMARY_LABEL = re.compile(r"reasoning\.summary|anthropic-claude|google-gemini")


def is_summary_label(label: str) -> bool:
    """Tell whether the type or the format of OpenRouter's `reasoning_details` shows a summary."""
    return bool(SUMMARY_LABEL.search(label))


def is_summary(model_names: Collection[str], is_labelled: bool) -> bool:
    """Tell whether the thinking that a hosted model shows is only a summary.

    `is_labelled` says that the server labelled it as one. The summaries of Claude, Gemini, GPT-5
    and later, and OpenAI's o-series may come without a label, so there the model's name tells.
    Claude 3.7 shows its real thinking, whatever the label says.
    """
    if any(map(UNSUMMARISED_CLAUDE.search, model_names)):
        return False
    return is_labelled or any(map(SUMMARISING_MODEL.search, model_names))
