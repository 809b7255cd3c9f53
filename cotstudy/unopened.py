"""Mends the replies whose thinking a chat template opened, so that they lack the opening tag.

Such a reply that was cut off in its thinking has no tag at all, and would be read as an answer.
Only the other replies of its run or its file can show that.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from cotstudy.records import Reply, Segment
from cotstudy.thinking import ThinkingBlock

# So many replies must close thinking that they never opened, to show that a template opened it.
# The share is low because the other replies may all be cut off.
LEAST_UNOPENED_SHARE = 0.1
LEAST_UNOPENED_COUNT = 2

# These end a sentence, a formula or bold text.
END_PUNCTUATION = (".", "!", ")", "}", "$", "*", "\\]")


def restore_opening_tags_in_run(
    replies: Sequence[Reply], fetch_template_tag: Callable[[], str]
) -> list[Reply]:
    """Return a run's replies, with `<think>` or the like put back where the template wrote it.

    Some chat templates write the opening tag themselves, so the replies begin inside their
    thinking. Usually the replies' closing tags show which tag is missing. But replies that were cut
    off while thinking have no closing tag, so the template itself may have to be checked.
    `fetch_template_tag` does that, which may cost a request. It returns the opening tag or "".
    """
    tag = _missing_opening_tag(replies)
    is_any_cut_off = any(_stop_reason(reply) == "length" for reply in replies)
    ended_replies = [reply for reply in replies if _stop_reason(reply) in ("stop", "eos")]
    # A single reply that ended without any thinking proves that the template opens none.
    template_may_open_thinking = all(reply.thinking_block for reply in ended_replies)
    if not tag and is_any_cut_off and template_may_open_thinking:
        tag = fetch_template_tag()
    if not tag:
        return list(replies)
    return [_with_tag(reply, tag) if _lacks_tag(reply) else reply for reply in replies]


def restore_opening_tags_in_file(
    samples_by_row: Sequence[Sequence[Segment]],
) -> list[list[Segment]]:
    """Put `<think>` or the like before an imported file's samples that end inside their thinking.

    If a chat template wrote the opening tag, a sample that was cut off has no tag at all, and would
    be read as an answer. The other samples' closing tags show which tag is missing. A file may mix
    models and settings, so `_ends_in_thinking` decides for each sample whether it was cut off.
    """
    replies = [Reply([segment]) for samples in samples_by_row for segment in samples]
    tag = _missing_opening_tag(replies)
    if not tag:
        return [list(samples) for samples in samples_by_row]
    shortest_thinking_length = min(
        block.end for block in _thinking_blocks(replies) if not block.is_opened
    )

    def mended(segment: Segment) -> Segment:
        if _ends_in_thinking(segment, shortest_thinking_length):
            return replace(segment, text=tag + segment.text)
        return segment

    return [[mended(segment) for segment in samples] for samples in samples_by_row]


def _missing_opening_tag(replies: Sequence[Reply]) -> str:
    """Return the opening tag that the replies lack, or "" if there is too little evidence.

    A reply such as "Let me see.</think>7" closes thinking that it never opened, so it lacks
    "<think>". There must be enough such replies, and more of them than of replies that do open
    their thinking.
    """
    nonempty_replies = [reply for reply in replies if reply.text.strip()]
    blocks = _thinking_blocks(nonempty_replies)
    tag_counts = Counter(block.missing_opening_tag for block in blocks if block.missing_opening_tag)
    if not tag_counts:
        return ""
    [(commonest_tag, unopened_count)] = tag_counts.most_common(1)
    least_count = max(LEAST_UNOPENED_COUNT, LEAST_UNOPENED_SHARE * len(nonempty_replies))
    opened_count = sum(block.is_opened for block in blocks)
    if unopened_count >= least_count and unopened_count > opened_count:
        return commonest_tag
    return ""


def _thinking_blocks(replies: Sequence[Reply]) -> list[ThinkingBlock]:
    return [block for reply in replies if (block := reply.thinking_block)]


def _stop_reason(reply: Reply) -> str | None:
    return reply.segments[-1].stop_reason


def _lacks_tag(reply: Reply) -> bool:
    """Tell whether a reply needs an opening tag, such as `<think>`, put before its text.

    The caller knows that the chat template opened the thinking, so even a reply without any tags
    needs it. A reply that was refused or that failed does not.
    """
    if _stop_reason(reply) in ("refusal", "failed"):
        return False
    block = reply.thinking_block
    return block is None or not block.is_opened


def _with_tag(reply: Reply, tag: str) -> Reply:
    """Put an opening tag, such as `<think>`, before a reply's text.

    What a method saved with the reply, in `findings` and `marks`, may hold offsets in the text,
    which must not shift. So a reply that has either keeps its text, and only records the tag in
    `opened_with`.
    """
    if reply.findings or reply.marks:
        return replace(reply, opened_with=tag)
    return replace(reply, segments=[Segment(tag), *reply.segments])


def _ends_in_thinking(segment: Segment, shortest_thinking_length: int) -> bool:
    """Tell whether an imported sample without any tags was cut off in its thinking.

    The sample's stop reason decides, if the file has one. Otherwise we assume that it was cut off,
    unless it both looks complete and is very short. `shortest_thinking_length` is the length, in
    characters, of the shortest thinking that another sample finished.
    """
    text = segment.text.strip()
    if not text or Reply([segment]).thinking_block:
        return False
    if segment.stop_reason:
        return segment.stop_reason == "length"
    is_bare_answer = len(text.split()) == 1  # such as "42"
    looks_complete = text.endswith(END_PUNCTUATION) or is_bare_answer
    # Other samples wrote over twice as much, so the token limit cannot have stopped this one.
    is_too_short_to_be_cut_off = len(text) < shortest_thinking_length / 2
    return not (looks_complete and is_too_short_to_be_cut_off)
