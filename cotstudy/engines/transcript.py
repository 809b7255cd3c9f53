"""A generation under way. Every engine writes through it, so all stop by one rule.

A *pause* ends a generation as a stop string does, but the caller means to continue from it.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from tokenizers.decoders import DecodeStream

from cotstudy.records import Generation, Request, StopReason
from cotstudy.thinking import (
    ThinkingBlock,
    begins_with_thinking,
    closing_tag_start,
    find_thinking,
    opens_with_usual_tag,
)

if TYPE_CHECKING:  # it imports torch, which a server does not need
    from cotstudy.engines.local.checkpoint import Checkpoint

LONGEST_TAG = 100  # characters
DECODER_CONTEXT = 8  # of the prompt's last tokens, which the detokenizer sees before the reply


def normalize_for_cache(request: Request) -> Request:
    """Clear `missing_mark` if it cannot affect the output, so that equal requests share a key.

    If a prompt ends inside the model's thinking, `missing_mark` holds the tag that would close it,
    such as `</think>`. Its only effect is that stop strings are ignored until the thinking ends. So
    it is not needed if there are no stop strings. It is also not needed if the prompt ends with the
    usual `<think>`, since that tag has the same effect.
    """
    affects_stopping = bool(request.stop) and not opens_with_usual_tag(request.prompt)
    return request if affects_stopping else replace(request, missing_mark="")


class Transcript:
    """The text of one generation so far, with its tokens and their times."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.text = ""
        self.token_ends: list[int] = []  # the character offset in `text` at which each token ends
        self.token_seconds: list[float] = []  # the time that each token took to generate
        self.prompt_seconds = 0.0  # the time spent reading the prompt
        self.stop_reason: StopReason | None = None
        self.thinking_block: ThinkingBlock | None = None  # set if a server sends thinking apart

    def add(self, piece: str, *, eos: bool = False) -> None:
        """Append one token's text, and set `stop_reason` if the generation ends with it.

        The text is cut before a stop string, or before a place where the caller asked to pause: a
        given string, or the end of the thinking.
        """
        self.text += piece
        self.token_ends.append(len(self.text))
        self.token_seconds.append(0.0)
        if (thinking_end := self._offset_to_pause_after_thinking(piece)) is not None:
            self.text = self.text[:thinking_end]
            self.stop_reason = "pause"
        elif first_stop := self._first_stop():
            offset, stop_string = first_stop
            self.text = self.text[:offset]
            self.stop_reason = "pause" if stop_string == self.request.pause else "stop"
        elif eos:
            self.stop_reason = "eos"
        elif len(self.token_ends) == self.request.max_new_tokens:
            self.stop_reason = "length"

    def _offset_to_pause_after_thinking(self, piece: str) -> int | None:
        """Return the offset of the tag that closes the thinking, if the request is to stop there.

        Return None if it is not, or if the tag has not come yet. `piece` is the newest text.
        """
        if not self.request.pauses_after_thinking:
            return None
        if block := self.thinking_block:  # a server has told us where the thinking is
            return block.end - len(block.closing_tag) if block.is_closed else None
        # Earlier text has been searched, so only a tag that ends in the new piece can be found.
        search_start = max(0, len(self.text) - len(piece) - LONGEST_TAG)
        return closing_tag_start(self.text, search_start)

    def _first_stop(self) -> tuple[int, str] | None:
        """Return the offset and text of the earliest `stop` or `pause` string so far, or None."""
        search_starts = dict.fromkeys(self.request.stop, self._answer_start())
        if self.request.pause:  # unlike a stop string, it counts inside thinking too
            search_starts[self.request.pause] = 0
        matches = []
        for stop_string, search_start in search_starts.items():
            if stop_string and (offset := self.text.find(stop_string, search_start)) >= 0:
                matches.append((offset, stop_string))
        return min(matches, default=None)

    def _answer_start(self) -> int:
        """Return the character offset in `text` from which stop strings are looked for.

        Stop strings are ignored inside thinking, so this is after any thinking and the whitespace
        that follows it. While the thinking goes on, it is the end of the text.
        """
        if not self.request.stop:
            return 0
        # `missing_mark` is the closing tag, such as "</think>", that the prompt still lacks.
        prompt_ends_inside_thinking = bool(self.request.missing_mark)
        is_thinking_expected = (
            prompt_ends_inside_thinking
            or opens_with_usual_tag(self.request.prompt)
            or begins_with_thinking(self.text)
        )
        if not is_thinking_expected:
            return 0
        block = self.thinking_block or find_thinking(self.text)
        if block is None:  # The prompt opened the thinking, and no closing tag has come yet.
            return len(self.text)
        answer = self.text[block.end :].lstrip()
        return len(self.text) - len(answer)

    def record_seconds(self, seconds: float, tokens: int) -> None:
        """Record `seconds` of generating time, divided equally among the last `tokens` tokens.

        With `tokens=0`, record them as time spent reading the prompt instead.
        """
        if not tokens:
            self.prompt_seconds += seconds
        for index in range(-tokens, 0):
            self.token_seconds[index] += seconds / tokens

    def finish(self, hardware: str) -> Generation:
        """Return the finished generation.

        The text was cut before any stop string, so offsets past its end are moved back to the end.
        """
        assert self.stop_reason, "the generation is still under way"
        return Generation(
            text=self.text,
            stop_reason=self.stop_reason,
            token_ends=[min(end, len(self.text)) for end in self.token_ends],
            token_seconds=[round(seconds, 7) for seconds in self.token_seconds],
            prompt_seconds=round(self.prompt_seconds, 7),
            hardware=hardware,
            thinking_block=self.thinking_block.cut_to(self.text) if self.thinking_block else None,
        )


class TokenTranscript(Transcript):
    """A transcript that detokenizes as it goes, for a local model, which gives token ids."""

    def __init__(self, request: Request, checkpoint: "Checkpoint", prompt: Sequence[int]) -> None:
        super().__init__(request)
        self._eos_tokens = checkpoint.eos_tokens
        self._prompt_tokens = len(prompt)
        self._tokenizer = checkpoint.tokenizer.backend_tokenizer
        # Some tokenizers drop a leading space unless they have seen what came before.
        self._prompt_tail = list(prompt[-DECODER_CONTEXT:])
        self._stream = DecodeStream(ids=self._prompt_tail, skip_special_tokens=False)

    def finish(self, hardware: str) -> Generation:
        return replace(super().finish(hardware), prompt_tokens=self._prompt_tokens)

    def add_token(self, token: int) -> None:
        if token in self._eos_tokens:
            self.add("", eos=True)
        else:
            self.add(self._decode(token))

    def _decode(self, token: int) -> str:
        """Return the text that a token adds, which is "" if it is only part of a character."""
        try:
            return self._stream.step(self._tokenizer, token) or ""
        except Exception:  # tokenizers has no narrower type
            # The stream fails if invalid bytes would change text that it has already returned.
            # Mark those bytes with a replacement character, and start a new stream.
            self._stream = DecodeStream(ids=self._prompt_tail, skip_special_tokens=False)
            return "\N{REPLACEMENT CHARACTER}" + (self._stream.step(self._tokenizer, token) or "")
