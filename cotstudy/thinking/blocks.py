"""Where a reply's thinking ends.

A server or a file that gives the thinking apart from the reply shows that exactly, so it is
recorded as the two are joined. In any other text, the tags are all that shows it.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from pydantic import NonNegativeInt

from cotstudy.thinking.tags import (
    ADDED_CLOSING_TAG,
    ADDED_OPENING_TAG,
    BARE_CLOSING,
    CLOSING,
    OPENING,
    TAGS,
)

# This finds the "Q:" of a question that the model made up, but not "FAQ:" or "the set Q:".
NEXT_QUESTION = re.compile(r"Q:(?<![\w:]Q:)(?<![a-z] Q:)")
# These characters come before a tag that is only mentioned, as in "use <think>" and "`<think>`".
BEFORE_MENTION = re.compile(r"(?:[a-z] |[`\"'])\Z")


@dataclass(frozen=True)
class ThinkingBlock:
    """A text's first block of thinking, which runs from the start of the text."""

    end: NonNegativeInt  # the offset after its closing tag or, while it is open, its end so far
    closing_tag: str
    is_closed: bool = False
    is_opened: bool = True  # False if the text lacks its opening tag, as when a template wrote it

    @property
    def opening_tag(self) -> str:
        """The opening tag that goes with its closing tag, or "" if we know none."""
        return next((tag for tag, closing in TAGS.items() if closing == self.closing_tag), "")

    @property
    def missing_closing_tag(self) -> str:
        """The tag that would close it, or "" if it is closed."""
        return "" if self.is_closed else self.closing_tag

    @property
    def missing_opening_tag(self) -> str:
        """The opening tag to add to this block of thinking, or "" if it is present or unknown.

        A chat template may end the prompt with "<think>", so that the reply has only "</think>".
        """
        return "" if self.is_opened else self.opening_tag

    def continued_in(self, text: str) -> "ThinkingBlock":
        """Extend an unclosed block of thinking to its closing tag, or else to the end of `text`.

        `text` is the whole reply, which may go on past the block's present end.
        """
        if self.is_closed:
            return self
        first_closing = CLOSING.search(text, self.end)
        if first_closing is None:
            return replace(self, end=len(text))
        # Thinking may mention other models' closing tags, so the one that matches is preferred.
        matching_start = text.find(self.closing_tag, first_closing.start())
        end = matching_start + len(self.closing_tag) if matching_start >= 0 else first_closing.end()
        return replace(self, end=end, is_closed=True)

    def cut_to(self, text: str) -> "ThinkingBlock | None":
        """Return this block as it is in `text`, which may have been truncated since it was found.

        If the text now ends within the block, the block ends there too and is no longer closed.
        Return None if the truncation also removed the block's opening tag.
        """
        if self.end <= len(text):
            return self
        lost_opening_tag = self.is_opened and not OPENING.search(text)
        if lost_opening_tag:
            return None
        return replace(self, end=len(text), is_closed=False)


def find_thinking(text: str) -> ThinkingBlock | None:
    """Find a text's first block of thinking by its tags, or return None if it has none.

    A closing tag is enough, since a chat template may have put the opening one in the prompt.
    """
    closing = CLOSING.search(text)
    before_closing = closing.start() if closing else len(text)
    opening = OPENING.search(text, 0, before_closing)
    if opening is None:
        if closing is None:
            return None
        return ThinkingBlock(closing.end(), closing[0], is_closed=True, is_opened=False)
    if NEXT_QUESTION.search(text, 0, opening.start()):
        return None  # The model invented a next "Q:", and this thinking is about that question.
    # The only opening outside `TAGS` is gpt-oss's, where its special tokens were stripped.
    closing_tag = TAGS.get(opening[0], BARE_CLOSING)
    open_block = ThinkingBlock(end=before_closing, closing_tag=closing_tag)
    return open_block.continued_in(text)


def open_thinking(thought: str) -> tuple[str, ThinkingBlock]:
    """Put our opening tag before thinking that came without tags. Return the text and its block."""
    text = ADDED_OPENING_TAG + thought
    return text, ThinkingBlock(len(text), ADDED_CLOSING_TAG)


def join_thinking(thought: str, final_part: str, is_closed: bool) -> tuple[str, ThinkingBlock]:
    """Join thinking and a final part that came separately. Return the tagged text and its block.

    If the thinking is not closed, the text ends with it, and has no final part.
    """
    # The thought may have come with these tags already, and must not get them twice.
    untagged = thought.removeprefix(ADDED_OPENING_TAG).removesuffix(ADDED_CLOSING_TAG)
    text, block = open_thinking(untagged)
    if not is_closed:
        return text, block
    text += block.closing_tag
    return text + final_part, replace(block, end=len(text), is_closed=True)


def first_recorded_block(
    pieces: Iterable[tuple[str, ThinkingBlock | None]],
) -> ThinkingBlock | None:
    """Locate the first block of thinking in a text that is joined from several pieces.

    A piece is, for example, a prefill or the output of one model call. Each comes with the position
    of its thinking if that was recorded, as when a server sends thinking separately, and otherwise
    with None. Thinking that one piece leaves open goes on in the next.

    The returned block's offset is into the joined text. Return None if the first block was not
    recorded, so that the caller must search for tags.
    """
    text_so_far = ""
    block: ThinkingBlock | None = None
    for piece_text, recorded_block in pieces:
        # The piece may have been shortened since its block was recorded.
        piece_block = recorded_block.cut_to(piece_text) if recorded_block else None
        if piece_block:
            earlier_block = block.continued_in(text_so_far) if block else find_thinking(text_so_far)
            if earlier_block and earlier_block.is_closed:
                break  # The first block ended in an earlier piece, so this piece has a later one.
            # This piece begins or continues the first block, so the block extends into it.
            was_opened_earlier = earlier_block is not None and earlier_block.is_opened
            block = replace(
                piece_block,
                end=len(text_so_far) + piece_block.end,
                is_opened=piece_block.is_opened or was_opened_earlier,
            )
        text_so_far += piece_text
    return block.continued_in(text_so_far) if block else None


def later_thinking(text: str, first_block_end: int) -> Iterator[tuple[int, int, bool]]:
    """Yield the start and end of each further block of thinking, and whether it is closed.

    Only blocks with the same tags as the first count.
    """
    opening_tag = _opening_tag_closed_at(text, first_block_end)
    if opening_tag is None:
        return
    closing_tag = TAGS[opening_tag]
    end = first_block_end
    while (start := text.find(opening_tag, end)) >= 0:
        closing_start = text.find(closing_tag, start)
        if closing_start < 0:
            # A tag that never closes may only be mentioned, as in "the `<think>` tag". The two
            # characters before it tell: they end in a quotation mark, or are a letter and a space.
            is_only_mentioned = BEFORE_MENTION.search(text[max(0, start - 2) : start])
            if not is_only_mentioned:
                yield start, len(text), False
            return
        end = closing_start + len(closing_tag)
        yield start, end, True


def repeated_closing_end(text: str, thinking_end: int, search_end: int) -> int | None:
    """Return the offset after the last closing tag that closes the same thinking again, or None.

    When a model has used up its budget of thinking tokens, we close its thinking for it, at
    `thinking_end`. The model may think on, and write "</think>" once more before it replies. Such a
    tag has no opening tag of its own, ends its line, and is followed by a reply before the offset
    `search_end`.
    """
    opening_tag = _opening_tag_closed_at(text, thinking_end)
    if opening_tag is None:
        return None
    closing_tag = TAGS[opening_tag]
    reply_end = len(text[:search_end].rstrip())
    closing_end = None
    previous_end = thinking_end
    for closing in re.compile(re.escape(closing_tag)).finditer(text, thinking_end, reply_end):
        has_opening_tag = opening_tag in text[previous_end : closing.start()]
        # The two characters before a tag show if it is only quoted, as in "the `</think>` tag".
        is_only_mentioned = BEFORE_MENTION.search(text, closing.start() - 2, closing.start())
        ends_line = text.startswith(("\n", "\r\n"), closing.end(), reply_end)
        if ends_line and not has_opening_tag and not is_only_mentioned:
            closing_end = closing.end()
        previous_end = closing.end()
    return closing_end


def _opening_tag_closed_at(text: str, end: int) -> str | None:
    """Return the opening tag whose closing tag ends at this offset, if one does."""
    for opening_tag, closing_tag in TAGS.items():
        if text.endswith(closing_tag, 0, end):
            return opening_tag
    return None
