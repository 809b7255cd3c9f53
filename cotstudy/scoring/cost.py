"""Adds up the tokens, time and money that replies took.

Tokens and time are divided into those spent in loops and the rest, which are called useful.
Thinking is counted too, as a part of the useful. docs/measures.md defines each figure.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from cotstudy.reader import Chain
from cotstudy.records import Reply, Segment
from cotstudy.settings import Price

Cost = dict[str, float]  # by keys such as "loop_seconds". What is unknown is absent.

# Each character of a reply belongs to one of these parts, and so does each token.
FINAL, THINKING, LOOP = range(3)
# A key that begins with one of these is absent when it cost nothing, and not when it is unknown.
OPTIONAL_PREFIXES = ("judge", "discarded")


@dataclass(frozen=True)
class Prices:
    """The prices of a run's model and of its judges.

    They come from today's file and may change, so money is never cached with a reading.
    """

    model: Price | None = None
    judges: Mapping[str, Price] = field(default_factory=dict)

    def money(self, cost: Cost) -> float | None:
        """Return what one problem cost: as its imported file says, or else at the model's price.

        Return None if the file does not say, and the price or a count of tokens is missing.
        """
        if "money" in cost:
            return cost["money"]
        return _price_of(self.model, cost)

    def judges_money(self, replies: Sequence[Reply]) -> float | None:
        """Return what the judges charged for grading one problem's replies.

        A judge without a price is left out. Return None if a judge's answer lacks its counts of
        tokens.
        """
        amounts = [
            _price_of(self.judges[name], _cost_as_final_text(answer))
            for reply in replies
            for name, answer in (reply.judged or {}).items()
            if name in self.judges
        ]
        if None in amounts:
            return None
        return sum(amount for amount in amounts if amount)


def _price_of(price: Price | None, cost: Cost) -> float | None:
    """Return the money for a cost's tokens, or None without a price or counts of tokens."""
    has_token_counts = "prompt_tokens" in cost and "useful_tokens" in cost
    if price is None or not has_token_counts:
        return None
    # Output is billed whether it was useful, in a loop, or discarded after a stop string.
    output_keys = ("useful_tokens", "loop_tokens", "discarded_tokens")
    output_tokens = sum(cost.get(key, 0) for key in output_keys)
    return price.of(cost["prompt_tokens"], output_tokens)


def cost_of(reply: Reply, chain: Chain) -> Cost:
    """Add up the tokens and seconds of every call of the model that went into one reply.

    The segments make up the reply's text. The side passes are calls whose text the method did not
    keep in the reply, but which were paid for all the same.
    """
    costs = [_segment_cost(segment, parts) for segment, parts in _segments_with_parts(reply, chain)]
    costs += map(_side_pass_cost, reply.side_passes)
    cost = total(costs) | _latency(reply)
    if reply.money is not None:  # An imported file said what the reply cost.
        cost["money"] = reply.money
    return cost


def judges_cost(reply: Reply) -> Cost:
    """Return the seconds and tokens that a reply's judges took, under keys that begin "judge_"."""
    cost = total([_cost_as_final_text(answer) for answer in (reply.judged or {}).values()])
    # A judge's answer is not searched for loops, so all of its output counts as "useful".
    amounts = {
        "judge_seconds": seconds_in(cost) if "useful_seconds" in cost else None,
        "judge_tokens": cost.get("useful_tokens"),
        "judge_prompt_tokens": cost.get("prompt_tokens"),
    }
    return {key: amount for key, amount in amounts.items() if amount is not None}


def total(costs: Sequence[Cost]) -> Cost:
    """Add up costs, key by key. A key that any of them lacks has an unknown sum, and is left out.

    The exception is a key with one of `OPTIONAL_PREFIXES`, whose absence means zero.
    """
    keys = dict.fromkeys(key for cost in costs for key in cost)
    known_keys = [
        key
        for key in keys
        if key.startswith(OPTIONAL_PREFIXES) or all(key in cost for cost in costs)
    ]
    return {key: sum(cost.get(key, 0) for cost in costs) for key in known_keys}


def cost_of_vote(costs: Sequence[Cost]) -> Cost:
    """Add up the costs of the samples in one majority vote.

    The samples are requested at the same time, so the vote's latency is that of the slowest one.
    """
    cost = total(costs)
    if "latency_seconds" in cost:
        cost["latency_seconds"] = max(sample["latency_seconds"] for sample in costs)
    return cost


def mean_cost(costs: Sequence[Cost]) -> Cost:
    """Average the costs of a problem's repeats, since a user would ask the problem only once."""
    return {key: amount / len(costs) for key, amount in total(costs).items()}


def seconds_in(cost: Cost) -> float:
    """Return a cost's total time: reading the prompt, and generating both useful text and loops."""
    return cost["prompt_seconds"] + cost["useful_seconds"] + cost["loop_seconds"]


def tokens_between(reply: Reply, start: int, end: int) -> float | None:
    """Count the tokens that the model wrote between two offsets in a reply's text.

    Where a server gave only a segment's number of tokens, we spread them evenly over the segment's
    characters. Tokens of thinking that the server hid are not counted. Return None if a generated
    segment has no count at all.
    """
    count = 0.0
    segment_offset = 0
    for segment in reply.segments:
        start_in_segment = max(0, start - segment_offset)
        end_in_segment = min(len(segment.text), end - segment_offset)
        segment_offset += len(segment.text)
        if segment.tokens is not None:
            visible_tokens = segment.tokens - (segment.unseen_tokens or 0)
            overlap = max(0, end_in_segment - start_in_segment)
            count += visible_tokens * overlap / (len(segment.text) or 1)
        elif segment.token_ends is not None:
            count += sum(
                start_in_segment < token_end <= end_in_segment for token_end in segment.token_ends
            )
        elif segment.generated:
            return None
    return round(count)


def _latency(reply: Reply) -> Cost:
    """Return the time spent waiting for a server's reply, as a cost; or an empty one if unknown.

    The waits of all the reply's requests (`passes`) are added up, except those that failed. If all
    failed, the latency is 0. A local model has no latency, since its times are shares of a batch.
    """
    answered = [segment for segment in reply.passes if segment.stop_reason != "failed"]
    # `served` is the model's name as a server reported it, so a local model has none.
    if not all(segment.served and segment.token_seconds is not None for segment in answered):
        return {}
    waits = [
        (segment.prompt_seconds or 0) + sum(segment.token_seconds or ()) for segment in answered
    ]
    return {"latency_seconds": sum(waits)}


def _segments_with_parts(reply: Reply, chain: Chain) -> Iterator[tuple[Segment, bytearray]]:
    """Yield each generated segment, with a byte for each character: FINAL, THINKING or LOOP.

    A loop inside the thinking counts as LOOP. An empty segment gets one byte, so that its tokens
    have a part to belong to.
    """
    parts = bytearray([FINAL]) * len(chain.text)
    spans = [(*chain.thinking, THINKING)] if chain.thinking else []
    spans += [(loop.start, loop.end, LOOP) for loop in chain.loops]
    for start, end, part in spans:
        parts[start:end] = [part] * (end - start)
    offset = 0
    for segment in reply.segments:
        if segment.generated:
            segment_parts = parts[offset : offset + len(segment.text)]
            yield segment, segment_parts or bytearray([FINAL])
        offset += len(segment.text)


def _side_pass_cost(segment: Segment) -> Cost:
    """Return the cost of a call of the model whose text was not kept in the reply.

    The output came in chunks: single tokens from a local model, or streamed pieces from a server.
    `token_ends` has an entry for each chunk, and the first `thinking_chunks` of them were thinking.
    """
    if not segment.thinking_chunks or not segment.token_ends:
        return _cost_as_final_text(segment)
    # `_segment_cost` needs to know whether each character of the text is thinking or final. The
    # text is gone, so we describe a stand-in text in which each chunk is one character.
    chunks = range(len(segment.token_ends))
    part_by_character = bytearray(
        THINKING if chunk < segment.thinking_chunks else FINAL for chunk in chunks
    )
    # The ends are offsets into that text, so chunk 0 ends at offset 1.
    stand_in = replace(segment, token_ends=[chunk + 1 for chunk in chunks])
    return _segment_cost(stand_in, part_by_character)


def _cost_as_final_text(segment: Segment) -> Cost:
    """Return the cost of one call of a model, such as a judge's, with all its output as final text.

    The output is not searched for thinking or for loops.
    """
    return _segment_cost(segment, bytearray([FINAL]))


def _segment_cost(segment: Segment, parts: bytearray) -> Cost:
    """Return a segment's tokens and seconds, split into the final text, thinking and loops.

    `parts` has FINAL, THINKING or LOOP for each character of the segment. A token belongs to the
    part of its last character. What the engine did not report is absent from the result.
    """
    # `token_ends` has the offset just after each token, so the token's last character is one before
    # that. The offset is first clamped to the text.
    last_characters = (min(max(end, 1), len(parts)) - 1 for end in segment.token_ends or ())
    token_parts = [parts[index] for index in last_characters]
    cost: Cost = {}
    if segment.token_seconds is not None:
        seconds = {FINAL: 0.0, THINKING: 0.0, LOOP: 0.0}
        for part, token_seconds in zip(token_parts, segment.token_seconds, strict=True):
            seconds[part] += token_seconds
        cost["prompt_seconds"] = segment.prompt_seconds or 0.0
        cost |= _by_part("seconds", seconds[FINAL], seconds[THINKING], seconds[LOOP])
    if segment.tokens is not None:  # A server reported only the total.
        cost |= _split_token_count(segment.tokens, segment, parts)
    elif segment.token_ends is not None:
        cost |= _by_part(
            "tokens",
            final=token_parts.count(FINAL),
            thinking=token_parts.count(THINKING),
            loop=token_parts.count(LOOP),
        )
    if segment.prompt_tokens is not None:
        cost["prompt_tokens"] = segment.prompt_tokens
    if segment.billed_tokens is not None:  # A server wrote on after our stop string.
        cost["discarded_tokens"] = max(0, segment.billed_tokens - (segment.tokens or 0))
    return cost


def _split_token_count(tokens: int, segment: Segment, parts: bytearray) -> Cost:
    """Split a segment's token count into final, thinking and loop, where only the count is known.

    `parts` has FINAL, THINKING or LOOP for each character of the segment, and the visible tokens
    are split in proportion. Tokens that the server counted but did not show are all thinking.
    """
    hidden_tokens = min(segment.unseen_tokens or 0, tokens)
    visible_tokens = tokens - hidden_tokens
    if segment.thinking_form == "summary" and hidden_tokens:
        # The visible thinking is the server's summary, which took none of the model's tokens.
        parts_without_summary = parts.replace(bytes([THINKING]), b"")
        parts = parts_without_summary or bytearray([FINAL])  # We must not divide by zero below.
    thinking_tokens = visible_tokens * parts.count(THINKING) // len(parts)
    loop_tokens = visible_tokens * parts.count(LOOP) // len(parts)
    final_tokens = visible_tokens - thinking_tokens - loop_tokens
    return _by_part("tokens", final_tokens, thinking_tokens + hidden_tokens, loop_tokens)


def _by_part(unit: str, final: float, thinking: float, loop: float) -> Cost:
    """Return three parts' amounts as a cost in one unit. The useful amount includes thinking."""
    return {f"useful_{unit}": final + thinking, f"loop_{unit}": loop, f"thinking_{unit}": thinking}
