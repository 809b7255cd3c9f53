"""Thinking that a chat template opened, which shows only in the replies that close it."""

from collections import Counter
from collections.abc import Iterable

from cotstudy.chains.thinking import MARKS, find_thinking

MANY = 0.1  # of the replies, and at least two. It is low because the others may all be cut off


def opened_unseen(texts: Iterable[str]) -> str:
    """The opening mark that these replies lack, if many close thinking that they never open."""
    replies = [text for text in texts if text.strip()]
    lacking: Counter[str] = Counter()
    opened = 0
    for text in replies:
        if (thinking := find_thinking(text)) is None:
            continue
        if thinking.is_opened:
            opened += 1
        else:
            lacking.update(mark for mark in MARKS if text.endswith(MARKS[mark], 0, thinking.end))
    for mark, count in lacking.most_common(1):
        if count >= max(2, MANY * len(replies)) and count > opened:
            return mark
    return ""
