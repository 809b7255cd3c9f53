"""Keeps account of a method's calls of the model, so that its reply is charged for them all.

A *pass* is one such call. A *measurement* is a pass that only studies the model, and is charged
only for the text that the reply keeps. A *chunk* is a piece of output that arrived at once: one
token, or perhaps several from a server.
"""

from dataclasses import dataclass, replace

from cotstudy.methods.draft import Draft, Pass, without_text
from cotstudy.records import Generation, Reply, Request, Segment


@dataclass(frozen=True)
class CompletedPass:
    """A pass that the model has answered."""

    draft: Draft  # the reply as it was before this pass
    segment: Segment
    is_measurement: bool  # It is charged only for what ends up in the finished reply.
    reached_method_limit: bool  # It stopped at a limit on tokens that the method chose.

    def count_thinking_chunks(self) -> int:
        """Count the chunks of this call's output, usually one token each, that are thinking."""
        thinking = self.draft.add(self.segment).thinking_block
        # The draft's text precedes the output, so this is a character offset in the output.
        thinking_end = thinking.end - len(self.draft.text) if thinking else 0
        if thinking_end <= 0:
            return 0
        chunk_ends = self.segment.token_ends or ()  # character offsets in the output
        return sum(chunk_end <= thinking_end for chunk_end in chunk_ends)


class PassAccount:
    """The passes of one reply. A request that is made twice is sent once, and so counts once."""

    def __init__(self) -> None:
        self._passes: dict[Request, CompletedPass] = {}

    def record(self, method_pass: Pass, request: Request, generation: Generation) -> Segment:
        """Record one call of the model, and return its generation as a numbered segment.

        `method_pass.request` is what the method asked for. `request` is what was really sent, whose
        token limit may have been lowered to fit the model's context.
        """
        earlier_pass = self._passes.get(request)  # A repeated request keeps its number.
        pass_number = earlier_pass.segment.pass_number if earlier_pass else len(self._passes)
        segment = replace(Segment.of(generation), pass_number=pass_number)
        if request.continuation:  # The request only scores a given text.
            segment = _charged_as_prompt(segment)

        # A method may set a low token limit on purpose. Reaching that limit is not a cut-off,
        # but reaching a limit that the context imposed is.
        is_limit_unchanged = request.max_new_tokens == method_pass.request.max_new_tokens
        has_method_limit = method_pass.has_method_limit and is_limit_unchanged
        # A "measurement" is a pass whose discarded text is free. Making an already charged
        # request again as a measurement does not make it free.
        was_charged_before = earlier_pass is not None and not earlier_pass.is_measurement
        self._passes[request] = CompletedPass(
            method_pass.draft,
            segment,
            is_measurement=method_pass.is_measurement and not was_charged_before,
            reached_method_limit=has_method_limit and generation.stop_reason == "length",
        )
        return segment

    def with_method_stop_reasons(self, reply: Reply) -> Reply:
        """Return the reply with the stop reason "method_limit" wherever its method set the limit.

        A method may choose a low token limit for one call of the model. A segment that stopped
        there must not be taken as cut off.
        """
        numbers_at_method_limit = {
            completed_pass.segment.pass_number
            for completed_pass in self._passes.values()
            if completed_pass.reached_method_limit
        }
        segments = []
        for segment in reply.segments:
            if segment.stop_reason == "length" and segment.pass_number in numbers_at_method_limit:
                segment = replace(segment, stop_reason="method_limit")
            segments.append(segment)
        return replace(reply, segments=segments)

    def with_costs_of_discarded_text(self, reply: Reply) -> Reply:
        """Return the reply with the cost of the text that its method discarded, in `side_passes`.

        Of each call of the model, the reply may keep all the output, only its beginning, or none of
        it. A call that the method made only to study the model (`is_measurement`) adds no cost.
        """
        segment_by_pass_number = {segment.pass_number: segment for segment in reply.segments}
        side_passes = []
        for completed_pass in self._passes.values():
            if completed_pass.is_measurement:
                continue
            used_part = segment_by_pass_number.get(completed_pass.segment.pass_number)
            if discarded_part := _cost_of_discarded_text(completed_pass.segment, used_part):
                # The discarded text is not stored, so note now how much of it was thinking.
                used_chunks = len(used_part.token_ends or ()) if used_part else 0
                thinking_chunks = max(0, completed_pass.count_thinking_chunks() - used_chunks)
                side_passes.append(replace(discarded_part, thinking_chunks=thinking_chunks or None))
        return replace(reply, side_passes=side_passes)


def _charged_as_prompt(segment: Segment) -> Segment:
    """Count a scored text's tokens and time as the prompt's, since the model only reads it."""
    return replace(
        segment,
        token_ends=[],
        token_seconds=[],
        prompt_seconds=(segment.prompt_seconds or 0) + sum(segment.token_seconds or ()),
        prompt_tokens=(segment.prompt_tokens or 0) + len(segment.token_ends or ()),
    )


def _cost_of_discarded_text(whole_pass: Segment, used_part: Segment | None) -> Segment | None:
    """Return a segment without text, with the tokens and times of output that a method discarded.

    `whole_pass` is all that one call of the model generated. `used_part` is the beginning that the
    method kept in its reply, or None if it kept nothing. If the model wrote 100 tokens and the
    reply keeps 30, the result has the last 70. Return None if the reply keeps all of them.
    """
    whole_pass = without_text(whole_pass)  # Only its cost is stored.
    if used_part is None:
        return whole_pass
    used_count = len(used_part.token_ends or ())  # `token_ends` has an entry for each token.
    if used_count == len(whole_pass.token_ends or ()):
        return None
    return replace(
        whole_pass,
        token_ends=(whole_pass.token_ends or [])[used_count:],
        token_seconds=(whole_pass.token_seconds or [])[used_count:],
        tokens=_remaining_count(whole_pass.tokens, used_count),
        billed_tokens=_remaining_count(whole_pass.billed_tokens, used_count),
        # The part that is used has paid for the prompt.
        prompt_seconds=0.0,
        prompt_tokens=None if whole_pass.prompt_tokens is None else 0,
    )


def _remaining_count(token_count: int | None, used_count: int) -> int | None:
    """Subtract the used tokens from a count. An unknown count stays unknown."""
    return None if token_count is None else max(0, token_count - used_count)
