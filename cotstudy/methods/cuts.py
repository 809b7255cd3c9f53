"""Finds where a budget cuts what a model has written.

A *chunk* is a piece of text that arrived at once: one token from a local model, but perhaps several
from a server. A segment's `token_ends` has the character offset at which each chunk ends.
"""

from bisect import bisect_left, bisect_right
from dataclasses import replace

from cotstudy.errors import StudyError
from cotstudy.methods.draft import Draft
from cotstudy.records import Segment
from cotstudy.thinking import opening_tag_end, thought_length

TAG_ALLOWANCE_TOKENS = 16  # the tokens that are allowed beyond a budget, for the thinking's tags
MOST_TOKENS_IN_CHARACTER = 4  # Each of a character's UTF-8 bytes may be a token.


def has_thinking(reply: Draft) -> bool:
    """Tell whether a reply has thinking, other than an empty "<think></think>"."""
    return reply.is_thinking or (
        bool(reply.thinking) and thought_length(reply.thinking) is not None
    )


def cut_thinking(reply: Draft, budget: int, message: str) -> Segment | None:
    """Return what the model wrote, cut `budget` tokens after the tag that opens its thinking.

    Return None if there is nothing to cut, because the model did not think or stopped thinking in
    time. As in llama.cpp, every token between the tags counts, line breaks too. Thinking of exactly
    `budget` tokens is cut only if a `message` is to be written before the closing tag.
    """
    chain = reply.last
    token_counts = _cumulative_token_counts(chain)
    block = reply.thinking_block
    if block is None:
        return None
    last_token = _tokens_in_opening_tag(chain, token_counts) + budget
    chunk_count = _to_end_of_character(chain, _chunks_up_to(chain, token_counts, last_token))

    if not block.is_closed:
        # A model that ends its turn while thinking has finished. One at the limit would go on.
        thinking_end = None if chain.stop_reason == "length" else len(chain.text)
        return _cut_unless_within_budget(reply, chunk_count, last_token, thinking_end)
    segment_start = len(reply.text) - len(chain.text)
    closing_tag_start = block.end - len(block.closing_tag) - segment_start
    # A message is written even where the closing tag would have come next. So with a message, the
    # thinking is within its budget only if that tag has begun by then.
    thinking_end = closing_tag_start + 1 if message else closing_tag_start
    return _cut_unless_within_budget(reply, chunk_count, last_token, thinking_end)


def cut_chain(reply: Draft, budget: int) -> Segment | None:
    """Return the first `budget` tokens that the model wrote, with any opening tag among them.

    Return None if its chain ended within them. The chain is its thinking, or else the whole reply.
    """
    chain = reply.last
    chunk_count = _chunks_up_to(chain, _cumulative_token_counts(chain), budget)
    return _cut_unless_within_budget(reply, chunk_count, budget, _chain_end(reply))


def _cut_unless_within_budget(
    reply: Draft, chunk_count: int, budget: int, chain_end: int | None
) -> Segment | None:
    """Return the first `chunk_count` chunks of the reply's last segment, if the chain is longer.

    Those chunks should hold `budget` tokens, or an error is raised. `chain_end` is the character
    offset in the segment at which the chain ends, or None if the token limit cut it off.

    Return None if the chain ended within the chunks, or was cut off before the budget. A chain that
    was stopped in a loop is cut even then, as it would have gone on.
    """
    whole_chain = reply.last
    shortened = _first_chunks(whole_chain, chunk_count)
    token_count = _tokens_in_chunks(_cumulative_token_counts(whole_chain), chunk_count)
    ends_within_budget = chain_end is not None and chain_end <= len(shortened.text)
    keeps_every_chunk = chunk_count >= len(whole_chain.token_ends or ())
    _check_cut_is_near_budget(
        token_count, budget, may_fall_short=ends_within_budget or keeps_every_chunk
    )
    is_cut_off_sooner = keeps_every_chunk and token_count < budget
    if ends_within_budget or (is_cut_off_sooner and not _ends_in_a_loop(reply)):
        return None
    return shortened


def _first_chunks(chain: Segment, chunk_count: int) -> Segment:
    """Return a segment's first chunks, with their tokens and times, as ended by a budget."""
    token_ends = (chain.token_ends or [])[:chunk_count]
    token_count = _tokens_in_chunks(_cumulative_token_counts(chain), chunk_count)
    return replace(
        chain,
        text=chain.text[: max(token_ends, default=0)],
        token_ends=token_ends,
        token_seconds=(chain.token_seconds or [])[:chunk_count],
        tokens=token_count if chain.tokens else chain.tokens,  # Only a server reports a count.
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


def _chunks_up_to(chain: Segment, token_counts: list[int], last_token: int) -> int:
    """Count the chunks that fit in `last_token` tokens, given the tokens by each chunk's end.

    The chunks of an opening tag always count, so that even under a budget of 0 it can be closed.
    """
    chunk_count = bisect_right(token_counts, last_token)
    tag_end = opening_tag_end(chain.text)
    if tag_end is None:
        return chunk_count
    chunks_with_tag = bisect_left(chain.token_ends or (), tag_end) + 1
    return max(chunk_count, chunks_with_tag)


def _to_end_of_character(chain: Segment, chunk_count: int) -> int:
    """Raise a count of chunks until it splits no character, as llama.cpp does before it cuts.

    A token that holds only the first bytes of a character adds no text, so it ends where the token
    before it did.
    """
    token_ends = chain.token_ends or []
    highest_count = min(len(token_ends), chunk_count + MOST_TOKENS_IN_CHARACTER - 1)
    while 1 < chunk_count < highest_count:
        previous_end, last_end = token_ends[chunk_count - 2 : chunk_count]
        if last_end > previous_end:
            break
        chunk_count += 1
    return chunk_count


def _tokens_in_opening_tag(chain: Segment, token_counts: list[int]) -> int:
    """Count the tokens that the model spent on `<think>` or the like, or 0 if it wrote none."""
    tag_end = opening_tag_end(chain.text)
    if tag_end is None:
        return 0
    chunks_in_tag = bisect_right(chain.token_ends or (), tag_end)
    return _tokens_in_chunks(token_counts, chunks_in_tag)


def _tokens_in_chunks(token_counts: list[int], chunk_count: int) -> int:
    """Return the tokens in the first `chunk_count` chunks, given the tokens by each one's end."""
    return max(token_counts[:chunk_count], default=0)


def _cumulative_token_counts(chain: Segment) -> list[int]:
    """Estimate, for each chunk, how many tokens the model had written by its end.

    A chunk is a piece of text that arrived at once, and counts as one token. If a server counted
    more tokens than it sent chunks, the rest are spread evenly over the text's characters. Raise a
    `StudyError` if the server hides or summarises the thinking.
    """
    if chain.thinking_form != "real":
        raise StudyError("A budget cannot be kept: the server does not show the model's thinking.")
    chunk_ends = chain.token_ends or []  # the character offset at which each chunk ends
    extra_tokens = max(0, (chain.tokens or 0) - len(chunk_ends))
    extra_tokens_per_character = extra_tokens / max(1, len(chain.text))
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
