"""Turns the chunks of a server's stream into a generation, with its thinking and its counts.

A *piece* is the text of one chunk. Thinking that comes in a field of its own is put back into the
text, between tags, so that it reads as a local model's would.
"""

import codecs
from bisect import bisect_left
from dataclasses import replace
from time import perf_counter
from typing import Any

from cotstudy.engines.server.apis.base import Chunk
from cotstudy.engines.server.calls import StreamedCalls
from cotstudy.engines.server.faults import BadReply
from cotstudy.engines.server.providers.base import Provider
from cotstudy.engines.server.providers.gemini import is_gemini_thought
from cotstudy.engines.server.usage import ServerUsage, read_usage
from cotstudy.engines.transcript import Transcript
from cotstudy.records import Generation, Request
from cotstudy.thinking import (
    ThinkingBlock,
    closing_tag_for,
    find_thinking,
    is_summary,
    is_summary_label,
    open_thinking,
    split_prefill,
)

# These are servers' words for a natural end.
STOPPED = ("stop", "eos", "eos_token", "stop_sequence", "tool_calls")
REFUSED = ("content_filter", "refusal")  # how their words for a refusal begin
CHARACTERS_PER_TOKEN = 4  # roughly, in English
LIMIT_REACHED_SHARE = 0.9  # A reply this near its limit reached it: a count need not be exact.


class StreamTranscript(Transcript):
    """A reply from a server. Each chunk is timed as one token; the true count comes at the end."""

    def __init__(self, request: Request, provider: Provider) -> None:
        super().__init__(request)
        self.provider = provider
        self.is_chat = provider.is_chat(request)  # It expects chat chunks, not completions chunks.
        self.last_chunk: Chunk = {}  # the last one that had a part of the reply
        self.has_thinking_field = False  # The server sent thinking in a field of its own.
        self.finish_reason: str | None = None  # This is the server's. `stop_reason` is ours.
        self.usage: ServerUsage | None = None
        self.last_chunk_time = perf_counter()
        self._model_names = {provider.remote.model}  # Any name in a chunk is added to these.
        self._pieces: list[str] = []  # the text of each streamed chunk, until the reply ends
        self._pieces_after_stop: list[str] = []  # The server sent these after we ended the reply.
        self._open_block: ThinkingBlock | None = None  # This is unfinished thinking from a field.
        self._text_keys_seen: set[str] = set()  # "delta" in chat chunks, "text" in the others
        self._calls = StreamedCalls()
        self._is_refused = False
        self._has_announced_thinking = False  # The server said that it thinks, shown or not.
        self._is_summary = False  # The server shows a summary in place of the thinking.
        # JSON may split a character into two surrogates, and they may come in two chunks.
        self._decode = codecs.getincrementaldecoder("utf-16-le")("replace").decode

    @property
    def has_ended(self) -> bool:
        """Whether the server or we have ended the text. Its count of tokens may still follow."""
        return bool(self.finish_reason or self.stop_reason)

    @property
    def is_done_reading(self) -> bool:
        """Whether to stop reading the stream: the reply has ended, and no token count is awaited.

        The server ends a reply with its `finish_reason`, and then sends its count, `usage`. We may
        end the reply sooner by setting `stop_reason`.
        """
        if len(self._pieces_after_stop) > self.request.max_new_tokens:
            return True  # The server is ignoring the token limit, so its count may never come.
        if self.finish_reason:  # The server has ended the reply.
            return self.usage is not None
        if self.stop_reason is None:  # The reply goes on.
            return False
        if self.stop_reason == "length":  # The server is about to end it too, and send its count.
            return False
        # We ended it at a stop string or a pause (a stop from which the caller will continue), so
        # we can usually hang up.
        chunk_count = len(self.token_ends)
        return not self.provider.needs_usage_after_stop(self.request, self.stop_reason, chunk_count)

    def add_chunk(self, chunk: dict[str, Any]) -> bool:
        """Take in a chunk, and tell whether it brought a token."""
        choices = chunk.get("choices")
        choice = choices[0] if choices else {}
        self._model_names.add(str(chunk.get("model") or ""))
        has_token = False
        if choice and not self.finish_reason:
            self.last_chunk = chunk
            has_token = self._add_choice(choice)
        if self.finish_reason:  # A token count sent before the end covers only part of the reply.
            self.usage = read_usage(chunk.get("usage") or {}) or self.usage
        return has_token

    def _add_choice(self, choice: dict[str, Any]) -> bool:
        """Add the text and finish reason in a chunk's `choices[0]`. Tell whether it had a token."""
        self.finish_reason = choice.get("finish_reason")
        self._note_refusal_and_thinking(choice)
        thinking_piece, answer_piece, thinking_block = self._read_choice(choice)
        # A tool call's text counts as a token here, but joins the reply's text only at the end.
        piece = thinking_piece + answer_piece + self._add_tool_calls(choice)
        is_eos = self.finish_reason in STOPPED
        has_token = bool(piece) or is_eos
        now = perf_counter()
        if self.stop_reason:  # We ended the reply, as at a stop string, but the server writes on.
            if piece:
                self._pieces_after_stop.append(piece)
        elif has_token:
            is_first_token = not self.token_ends
            self._pieces.append(piece)
            thinking_text = self._join_surrogates(thinking_piece)
            if thinking_block:
                self._record_thinking(thinking_block, end=len(self.text) + len(thinking_text))
            self.add(thinking_text + self._join_surrogates(answer_piece), eos=is_eos)
            # Record the wait as this token's time or, with `tokens=0`, as time to read the prompt.
            waited_seconds = now - self.last_chunk_time
            self.record_seconds(waited_seconds, tokens=0 if is_first_token else 1)
        if has_token or self.finish_reason:
            self.last_chunk_time = now
        return has_token

    def _note_refusal_and_thinking(self, choice: dict[str, Any]) -> None:
        """Note whether a chunk's `choices[0]` refuses, announces thinking, or summarises it."""
        delta = choice.get("delta") or {}
        if delta.get("refusal") or str(choice.get("finish_reason")).startswith(REFUSED):
            self._is_refused = True
        if delta.get("has_thinking"):  # Our translation of the Messages API adds this key.
            self._has_announced_thinking = True
        may_summarise = self.is_chat and self.provider.is_hosted  # Others show the real thinking.
        if may_summarise and (_thinking_text_of(delta) or is_gemini_thought(delta)):
            self._is_summary |= is_summary(self._model_names, _is_labelled_as_summary(delta))

    def _add_tool_calls(self, choice: dict[str, Any]) -> str:
        """Collect any fragments of tool calls in a chunk's `choices[0]`, and return their text."""
        if self.stop_reason:  # We have ended the reply already.
            return ""
        fragments = (choice.get("delta") or {}).get("tool_calls") or ()
        return "".join(self._calls.add(fragment) for fragment in fragments)

    def _join_surrogates(self, piece: str) -> str:
        """Return a piece's whole characters. Half a surrogate pair waits for the next piece."""
        return self._decode(piece.encode("utf-16-le", "surrogatepass"))

    def _read_choice(self, choice: dict[str, Any]) -> tuple[str, str, ThinkingBlock | None]:
        """Return a chunk's (thinking text, answer text, block of thinking or None).

        Servers send thinking in a field of its own, without tags. The tags are put back here: the
        first such chunk gets the opening tag, and the chunk that ends the thinking the closing tag.
        `_open_block` holds the block in between.

        Raise `BadReply` for a completions chunk in a chat, or the reverse.
        """
        delta = choice.get("delta") or {}
        thought = _thinking_text_of(delta)
        content = delta.get("content") or delta.get("refusal") or ""
        self._check_chunk_form(choice, has_chat_text=bool(thought or content))
        if not self.is_chat:
            return "", choice.get("text") or "", None
        if thought and not self._open_block:
            self.has_thinking_field = True
            thought, self._open_block = self._start_thinking_block(thought)
        block = self._open_block
        ends_thinking = content or delta.get("tool_calls") or self.finish_reason in STOPPED
        if block and ends_thinking:
            self._open_block = None
            return thought + block.closing_tag, content, replace(block, is_closed=True)
        return thought, content, block

    def _start_thinking_block(self, thought: str) -> tuple[str, ThinkingBlock]:
        """Return the first chunk of thinking with an opening tag before it, and a new block for it.

        If our prompt already ends inside the thinking (`<think>So far`), the reply continues that
        block and gets no tag.
        """
        prefill = split_prefill(self.request.prompt, self.request.thought_end)
        # `final_part` is the text after the prompt's closing tag, or None if it has no such tag.
        if prefill and prefill.final_part is None:
            closing_tag = closing_tag_for(prefill.opening_tag)
            # `is_opened=False` records that the opening tag is not in the reply's own text.
            return thought, ThinkingBlock(end=0, closing_tag=closing_tag, is_opened=False)
        return open_thinking(thought)

    def _record_thinking(self, block: ThinkingBlock, end: int) -> None:
        """Record that the thinking block now reaches to the offset `end` of the text.

        Only a reply's first block is recorded, so do nothing once that one is closed.
        """
        first_block = self._first_thinking_block()
        if not (first_block and first_block.is_closed):
            self.thinking_block = replace(block, end=end)

    def _first_thinking_block(self) -> ThinkingBlock | None:
        """Return the block that came in a field of its own, or else one tagged in the text."""
        return self.thinking_block or find_thinking(self.text)

    def _check_chunk_form(self, choice: dict[str, Any], has_chat_text: bool) -> None:
        """Refuse completions chunks in a chat, or the reverse, which would read as empty.

        A chat chunk has its text under "delta", and a completions chunk under "text".
        """
        for key in ("delta", "text"):
            if choice.get(key) is not None:
                self._text_keys_seen.add(key)
        has_text = {"delta": has_chat_text, "text": bool(choice.get("text"))}
        right_key = "delta" if self.is_chat else "text"
        wrong_key = "text" if self.is_chat else "delta"
        # "message" is the key of a chat reply that is not streamed, and we never read it.
        has_misplaced_text = has_text[wrong_key] or bool(choice.get("message"))
        ended_with_only_wrong_key = bool(self.finish_reason) and self._text_keys_seen == {wrong_key}
        if ended_with_only_wrong_key or (has_misplaced_text and not has_text[right_key]):
            api = "chat" if self.is_chat else "completions"
            raise BadReply(f"the server's chunks are not {api} chunks: check chat_template")

    def to_generation(self, hardware: str) -> Generation:
        """Return the generation, or raise an error if the server did not finish it."""
        # A refusal is ignored if the server wrote on past our stop string. The refusal then
        # concerns only that later text, which we discard.
        if self._is_refused and not self._pieces_after_stop:
            self.stop_reason = "refusal"
        if not self.stop_reason:
            self._check_ended_at_limit()
            self.stop_reason = "length"
        # A server reports an EOS token and a stop string alike, so we store both as "stop".
        if self.stop_reason == "eos":
            self.stop_reason = "stop"
        summary_flag = True if self._is_summary else None  # The field is True or unset, not False.
        generation = replace(self.finish(hardware), is_summary=summary_flag)
        generation = self._calls.replace_answer_of(generation)
        return self._with_counts(generation, self.usage) if self.usage else generation

    def _check_ended_at_limit(self) -> None:
        """Raise an error unless it was the token limit that ended the reply.

        Two other endings are treated as reaching the limit:
        - The server stopped a loop of equal tokens, and gave no finish reason.
        - The context filled up, and either the limit is our default or the server sent no count of
          tokens.
        """
        if not self.finish_reason and not self.provider.has_ended_a_loop(self._pieces):
            raise ConnectionError("the stream ended before the reply did")
        if self.finish_reason not in ("length", None):
            raise ConnectionError(f"the server ended the reply with '{self.finish_reason}'")
        may_stop_short = self.request.flexible_limit  # The limit is our default, not the user's.
        if not self.usage or may_stop_short:
            return
        # The server said "length" well short of the user's limit, so its context ran out.
        if self.usage.written_tokens < LIMIT_REACHED_SHARE * self.request.max_new_tokens:
            raise BadReply("the server's context is too small for this prompt and reply")

    def _with_counts(self, generation: Generation, usage: ServerUsage) -> Generation:
        """Return the generation with the server's counts of tokens.

        `tokens` is the length of the reply, including thinking that the server did not show.
        `billed_tokens` is set only if the server billed more than that, by writing on after our
        stop string.
        """
        unseen_tokens = self._unseen_tokens(usage)
        visible_tokens = usage.written_tokens - unseen_tokens
        tokens = unseen_tokens + self._tokens_before_stop(visible_tokens)
        return replace(
            generation,
            tokens=tokens,
            unseen_tokens=unseen_tokens,
            prompt_tokens=usage.prompt_tokens,
            billed_tokens=usage.written_tokens if usage.written_tokens > tokens else None,
        )

    def _unseen_tokens(self, usage: ServerUsage) -> int:
        """Return how many tokens of thinking the server billed for but did not show.

        A server shows the thinking in full, hides it, or shows a summary in its place. With a
        summary or hidden thinking and no count of its tokens, the result is an estimate.
        """
        if not self._is_summary and self._first_thinking_block():  # It is shown in full.
            return 0
        has_thought = self._is_summary or self._has_announced_thinking
        if usage.thinking_tokens or not has_thought:
            return usage.thinking_tokens
        # The server's total is the real thinking plus the answer, so subtract the answer. Each
        # streamed piece is at least one token.
        answer_pieces = self._pieces_without_summary() + self._pieces_after_stop
        answer_length = sum(map(len, answer_pieces))
        answer_tokens = max(len(answer_pieces), answer_length // CHARACTERS_PER_TOKEN)
        return max(0, usage.written_tokens - answer_tokens)

    def _pieces_without_summary(self) -> list[str]:
        """Return the text of each streamed chunk, leaving out any summary of the thinking.

        A summary comes first in the reply, and is not in the server's count of tokens.
        """
        summary = self._first_thinking_block() if self._is_summary else None
        if summary is None:
            return self._pieces
        # For a server, `token_ends` has the character offset at which each piece ends.
        pieces_in_summary = bisect_left(self.token_ends, summary.end)
        return self._pieces[pieces_in_summary:]

    def _tokens_before_stop(self, visible_tokens: int) -> int:
        """Estimate how many of the server's `visible_tokens` came before our stop string.

        The server may write on after a stop string that we apply ourselves, and counts only the
        total. If each streamed piece is one token, count the pieces. Otherwise divide the total in
        proportion to the characters before and after the stop.
        """
        if not self._pieces_after_stop:
            return visible_tokens
        pieces = self._pieces_without_summary()
        piece_count = len(pieces) + len(self._pieces_after_stop)
        has_one_token_per_piece = visible_tokens <= piece_count + 1  # One more may be the EOS.
        if has_one_token_per_piece:
            return min(len(pieces), visible_tokens)
        length_before_stop = sum(map(len, pieces))
        length_after_stop = sum(map(len, self._pieces_after_stop))
        share_before_stop = length_before_stop / (length_before_stop + length_after_stop)
        return max(len(pieces), round(visible_tokens * share_before_stop))


def _thinking_text_of(delta: dict[str, Any]) -> str:
    """Return the thinking in a chunk's `delta`, under either name that servers use, or ""."""
    return delta.get("reasoning_content") or delta.get("reasoning") or ""


def _is_labelled_as_summary(delta: dict[str, Any]) -> bool:
    """Tell whether a chunk's `reasoning_details` say that its thinking is only a summary."""
    details = [part for part in delta.get("reasoning_details") or () if isinstance(part, dict)]
    return any(is_summary_label(f"{part.get('type')} {part.get('format')}") for part in details)
