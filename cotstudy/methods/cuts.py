"""Finds where a budget cuts what a model has written.

A *chunk* is a piece of text that arrived at once: one token from a local model, but perhaps several
from a server. A segment's `token_ends` has the character offset at which each chunk ends. A cut
always falls between two chunks.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import replace

from cotstudy.errors import StudyError
from cotstudy.methods.draft import Draft
from cotstudy.records import Segment
from cotstudy.thinking import ThinkingBlock, opening_tag_end, thought_length

TAG_ALLOWANCE_TOKENS = 16  # the tokens that are allowed beyond a budget, for the thinking's tags
MOST_TOKENS_IN_CHARACTER = 4  # Each of a character's UTF-8 bytes may be a token.


def has_thinking(reply: Draft) -> bool:
    """Tell whether a reply has thinking, other than an empty "<think></think>"."""
    if reply.is_thinking:  # The thinking is still open.
        return True
    # `thought_length` gives None if there is only whitespace between the tags.
    return bool(reply.thinking) and thought_length(reply.thinking) is not None


def cut_thinking(reply: Draft, budget: int, message: str) -> Segment | None:
    """Return what the model wrote, cut `budget` tokens after the tag that opens its thinking.

    Return None if the model did not think, or finished thinking within the budget. Return None too
    if the token limit stopped it short of the budget, unless it was in a loop. `message` is the
    text, if any, that the caller will write after the cut, such as "Time is up".
    """
    segment = reply.last
    cumulative_tokens = _cumulative_token_counts(segment)
    block = reply.thinking_block
    if block is None:
        return None
    # As in llama.cpp, the opening tag is free, and every token after it counts.
    token_limit = _tokens_in_opening_tag(segment, cumulative_tokens) + budget
    chunk_count = _chunks_within_limit(segment, cumulative_tokens, token_limit)
    chunk_count = _to_end_of_character(segment, chunk_count)

    closing_start = None  # the offset in `segment.text` of a closing tag such as "</think>"
    if block.is_closed:
        segment_start = len(reply.text) - len(segment.text)
        closing_start = block.end - len(block.closing_tag) - segment_start
    thinking_end = _thinking_end(segment, closing_start, message)
    return _cut_unless_within_budget(reply, chunk_count, token_limit, thinking_end)


def cut_reopened_thinking(reply: Draft, budget: int, message: str) -> Segment | None:
    """Return the reply's last segment, cut in the first reopened thinking that exceeds the budget.

    A model may write "<think>" again after its thinking has been closed. As in llama.cpp, each such
    block may have `budget` tokens after its opening tag. Return None if no block has more.
    `message` is the text, if any, that the caller will write after the cut.
    """
    first_block = reply.thinking_block
    if first_block is None or not first_block.opening_tag:
        return None
    segment = reply.last
    segment_start = len(reply.text) - len(segment.text)
    search_start = max(0, first_block.end - segment_start)
    for thought_start, closing_start in _reopened_thoughts(segment.text, search_start, first_block):
        cumulative_tokens = _cumulative_token_counts(segment)
        # This finds the index of the opening tag's last chunk. Adding 1 makes that a count.
        chunks_through_tag = bisect_left(segment.token_ends or (), thought_start) + 1
        token_limit = _tokens_in_chunks(cumulative_tokens, chunks_through_tag) + budget
        chunk_count = _to_end_of_character(segment, bisect_right(cumulative_tokens, token_limit))
        thinking_end = _thinking_end(segment, closing_start, message)
        if cut_segment := _cut_unless_within_budget(reply, chunk_count, token_limit, thinking_end):
            return cut_segment
    return None


def _reopened_thoughts(
    text: str, search_start: int, first_block: ThinkingBlock
) -> Iterator[tuple[int, int | None]]:
    """Find each block of thinking after the offset `search_start` that has the first block's tags.

    Yield the offset after its opening tag, and that of its closing tag, or None if it stays open.
    An opening tag counts even in mid-sentence, as it does for llama.cpp.
    """
    while (opening_start := text.find(first_block.opening_tag, search_start)) >= 0:
        thought_start = opening_start + len(first_block.opening_tag)
        closing_start = text.find(first_block.closing_tag, thought_start)
        if closing_start < 0:
            yield thought_start, None
            return
        yield thought_start, closing_start
        search_start = closing_start + len(first_block.closing_tag)


def _thinking_end(segment: Segment, closing_start: int | None, message: str) -> int | None:
    """Return the offset in `segment.text` that a budget must reach to leave the thinking uncut.

    `closing_start` is the offset of the closing tag, or None if the model wrote none. `message` is
    the text that would follow a cut. Return None if the token limit interrupted the thinking.
    """
    if closing_start is not None:
        # As in llama.cpp, thinking that uses exactly the whole budget counts as cut, so that it
        # gets the message. Adding one character puts the end just beyond such a budget.
        return closing_start + 1 if message else closing_start
    if segment.stop_reason == "length":
        return None
    return len(segment.text)  # The model ended its turn without a closing tag.


def cut_chain(reply: Draft, budget: int) -> Segment | None:
    """Return the first `budget` tokens that the model wrote, or None if no cut is needed.

    The chain is the model's thinking, or else its whole reply. No cut is needed if the chain ended
    within the budget. Nor is one needed if the token limit stopped the chain short of the budget,
    unless the chain was repeating itself in a loop. An opening tag such as "<think>" counts towards
    the budget.
    """
    segment = reply.last
    chunk_count = _chunks_within_limit(segment, _cumulative_token_counts(segment), budget)
    return _cut_unless_within_budget(reply, chunk_count, budget, _chain_end(reply))


def _cut_unless_within_budget(
    reply: Draft, chunk_count: int, budget: int, chain_end: int | None
) -> Segment | None:
    """Return the reply's last segment cut after `chunk_count` streamed chunks, or None for no cut.

    The caller chose `chunk_count` to hold about `budget` tokens, and an error is raised if it is
    far off. `chain_end` is the character offset at which the model finished reasoning, or None if
    the token limit interrupted it.
    """
    whole_segment = reply.last
    shortened = _first_chunks(whole_segment, chunk_count)
    token_count = _tokens_in_chunks(_cumulative_token_counts(whole_segment), chunk_count)
    ends_within_budget = chain_end is not None and chain_end <= len(shortened.text)
    keeps_every_chunk = chunk_count >= len(whole_segment.token_ends or ())
    _check_cut_is_near_budget(
        token_count, budget, may_fall_short=ends_within_budget or keeps_every_chunk
    )
    if ends_within_budget:
        return None
    stopped_before_budget = keeps_every_chunk and token_count < budget
    # An engine stops a loop early. That loop would have run past the budget, so it is still cut.
    if stopped_before_budget and not _ends_in_a_loop(reply):
        return None
    return shortened


def _first_chunks(segment: Segment, chunk_count: int) -> Segment:
    """Cut a segment after `chunk_count` streamed chunks, and give it the stop reason "budget".

    Despite their names, `token_ends` and `token_seconds` have one entry for each chunk.
    """
    token_ends = (segment.token_ends or [])[:chunk_count]
    token_count = _tokens_in_chunks(_cumulative_token_counts(segment), chunk_count)
    return replace(
        segment,
        text=segment.text[: max(token_ends, default=0)],
        token_ends=token_ends,
        token_seconds=(segment.token_seconds or [])[:chunk_count],
        tokens=token_count if segment.tokens else segment.tokens,  # Only a server reports a count.
        billed_tokens=None,
        stop_reason="budget",
    )


def _check_cut_is_near_budget(token_count: int, budget: int, may_fall_short: bool) -> None:
    """Refuse a cut that misses its budget widely, because a server's chunks are too large.

    With `may_fall_short`, the chain has no more tokens to keep, so only an excess is a miss.
    """
    excess = token_count - budget
    miss = excess if may_fall_short else abs(excess)
    tolerance = max(TAG_ALLOWANCE_TOKENS, budget / 10)  # 10%, or more for a small budget
    if miss > tolerance:
        raise StudyError(
            f"A cut after {budget} tokens cannot be made: the server sends too many tokens in one "
            "chunk to keep a budget."
        )


def _chunks_within_limit(segment: Segment, cumulative_tokens: list[int], token_limit: int) -> int:
    """Count a segment's first streamed chunks that together have at most `token_limit` tokens.

    `cumulative_tokens[i]` is the number of tokens up to the end of chunk i. An opening tag such as
    "<think>" is always included whole, even under a limit of 0, so that the thinking can be closed
    after the cut.
    """
    chunk_count = bisect_right(cumulative_tokens, token_limit)
    tag_end = opening_tag_end(segment.text)
    if tag_end is None:
        return chunk_count
    index_of_last_tag_chunk = bisect_left(segment.token_ends or (), tag_end)
    return max(chunk_count, index_of_last_tag_chunk + 1)


def _to_end_of_character(segment: Segment, chunk_count: int) -> int:
    """Return `chunk_count`, raised if a cut after so many streamed chunks would split a character.

    An emoji may take several tokens, of which only the last adds any text. So while the last chunk
    before the cut adds no text, the next one is taken too, as llama.cpp does.
    """
    chunk_ends = segment.token_ends or []  # the character offset at which each chunk ends
    # One token of a split character is before the cut already, hence the `- 1`.
    highest_count = min(len(chunk_ends), chunk_count + MOST_TOKENS_IN_CHARACTER - 1)
    while 1 < chunk_count < highest_count:
        last_index = chunk_count - 1
        last_chunk_adds_text = chunk_ends[last_index] > chunk_ends[last_index - 1]
        if last_chunk_adds_text:
            break
        chunk_count += 1
    return chunk_count


def _tokens_in_opening_tag(segment: Segment, cumulative_tokens: list[int]) -> int:
    """Count the tokens that the model spent on `<think>` or the like, or 0 if it wrote none.

    The text arrived in chunks, which end at the character offsets in `segment.token_ends`.
    `cumulative_tokens[i]` is the number of tokens up to the end of chunk i.
    """
    tag_end = opening_tag_end(segment.text)
    if tag_end is None:
        return 0
    chunks_in_tag = bisect_right(segment.token_ends or (), tag_end)
    return _tokens_in_chunks(cumulative_tokens, chunks_in_tag)


def _tokens_in_chunks(cumulative_tokens: list[int], chunk_count: int) -> int:
    """Count the tokens in the first `chunk_count` chunks, from the running total at each chunk."""
    return max(cumulative_tokens[:chunk_count], default=0)


def _cumulative_token_counts(segment: Segment) -> list[int]:
    """Estimate, for each streamed chunk, how many tokens the model had written by its end.

    A chunk counts as one token. If a server counted more tokens than it sent chunks, the rest are
    spread evenly over the text's characters. Raise a `StudyError` if the server hides or summarises
    the thinking.
    """
    if segment.thinking_form != "real":
        raise StudyError("A budget cannot be kept: the server does not show the model's thinking.")
    chunk_ends = segment.token_ends or []  # the character offset at which each chunk ends
    extra_tokens = max(0, (segment.tokens or 0) - len(chunk_ends))
    extra_tokens_per_character = extra_tokens / max(1, len(segment.text))
    return [
        chunk_count + round(extra_tokens_per_character * chunk_end)
        for chunk_count, chunk_end in enumerate(chunk_ends, start=1)
    ]


def _chain_end(reply: Draft) -> int | None:
    """Return the character offset in the last segment's text at which the model's chain ends.

    The chain ends with the thinking, if that is closed and not empty. Otherwise it ends with the
    segment. Return None if the chain has no end, because the limit on tokens cut it off.
    """
    segment_start = len(reply.text) - len(reply.last.text)
    block = reply.thinking_block
    if block and block.is_closed:
        thought_end = thought_length(reply.text[segment_start : block.end])
        if thought_end is not None:  # It is None for empty thinking, as in "<think></think>".
            return thought_end
    return None if reply.last.stop_reason == "length" else len(reply.last.text)


def _ends_in_a_loop(reply: Draft) -> bool:
    """Tell whether a reply repeats itself up to its very end.

    An engine stops a long loop early, but the loop would have gone on to any budget.
    """
    return any(loop.end >= len(reply.text.rstrip()) for loop in reply.chain.loops)
