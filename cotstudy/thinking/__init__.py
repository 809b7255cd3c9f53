"""A reply's thinking: where it ends, and whether it is the real text, a summary or hidden.

Only this package knows the tags that models put around their thinking. The other parts use these
names, and most of them need only `Reply.thinking_block` and `Reply.thinking_form`.
"""

from cotstudy.thinking.blocks import (
    NEXT_QUESTION,
    ThinkingBlock,
    find_thinking,
    first_recorded_block,
    join_thinking,
    later_thinking,
    open_thinking,
    repeated_closing_end,
)
from cotstudy.thinking.efforts import EFFORTS
from cotstudy.thinking.openings import (
    USUAL_OPENING,
    announced_opening,
    ends_with_closing_tag,
    opening_of_empty_thinking,
)
from cotstudy.thinking.prefills import (
    append_prefill,
    has_other_tags,
    inside_thinking,
    spaced_closing_tag,
    special_tokens_of,
    split_prefill,
    true_thought_end,
    with_line_break_restored,
)
from cotstudy.thinking.summaries import ThinkingForm, is_summary, is_summary_label
from cotstudy.thinking.tags import (
    ADDED_CLOSING_TAG,
    ADDED_OPENING_TAG,
    begins_with_thinking,
    closing_tag_for,
    closing_tag_start,
    opened_by,
    opening_tag_end,
    opens_with_usual_tag,
    tag_spans,
    thought_length,
    without_opening_tags,
)

__all__ = [
    "ADDED_CLOSING_TAG",
    "ADDED_OPENING_TAG",
    "EFFORTS",
    "NEXT_QUESTION",
    "USUAL_OPENING",
    "ThinkingBlock",
    "ThinkingForm",
    "announced_opening",
    "append_prefill",
    "begins_with_thinking",
    "closing_tag_for",
    "closing_tag_start",
    "ends_with_closing_tag",
    "find_thinking",
    "first_recorded_block",
    "has_other_tags",
    "inside_thinking",
    "is_summary",
    "is_summary_label",
    "join_thinking",
    "later_thinking",
    "open_thinking",
    "opened_by",
    "opening_of_empty_thinking",
    "opening_tag_end",
    "opens_with_usual_tag",
    "repeated_closing_end",
    "spaced_closing_tag",
    "special_tokens_of",
    "split_prefill",
    "tag_spans",
    "thought_length",
    "true_thought_end",
    "with_line_break_restored",
    "without_opening_tags",
]
