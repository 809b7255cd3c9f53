"""Turns a server's chunks into a generation. Each chunk with text counts as one token."""

import codecs
from time import perf_counter
from typing import Any

from cotstudy.engines.transcript import Transcript
from cotstudy.records import THINK, THINK_END, Generation, Request

STOPPED = ("stop", "eos", "eos_token", "stop_sequence")  # servers' words for a natural end
OLLAMA_REPEATS = 30  # equal tokens, after which it ends a stream and gives no reason


class BadReply(Exception):
    """A failure that asking again would only repeat."""


class StreamTranscript(Transcript):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.finish_reason: str | None = None
        self.last_tick = perf_counter()
        self._usage: dict[str, Any] = {}
        self._pieces: list[str] = []
        self._is_reasoning = self._is_right_style = False
        # JSON may split a character into two surrogates, and they may come in two chunks.
        self._decode = codecs.getincrementaldecoder("utf-16-le")("replace").decode

    @property
    def is_complete(self) -> bool:
        return bool(self._usage if self.finish_reason else self.stop_reason)

    def add_chunk(self, chunk: dict[str, Any]) -> bool:
        """Whether it brought a token. The wait for the first is prompt time."""
        before, choice = len(self.token_ends), (chunk.get("choices") or [{}])[0]
        if choice and not self.finish_reason:
            self.finish_reason = choice.get("finish_reason")
            piece, now = self._text_of(choice), perf_counter()
            if (stopped := self.finish_reason in STOPPED) or piece:
                self._pieces.append(piece.strip())
                self.add(self._decode(piece.encode("utf-16-le", "surrogatepass")), eos=stopped)
                self.charge(now - self.last_tick, tokens=1 if before else 0)
            if piece or self.finish_reason:
                self.last_tick = now
        if self.finish_reason and (chunk.get("usage") or {}).get("completion_tokens"):
            self._usage = chunk["usage"]
        return len(self.token_ends) > before

    def _text_of(self, choice: dict[str, Any]) -> str:
        is_chat, delta = bool(self.request.messages), choice.get("delta") or {}
        thought = delta.get("reasoning_content") or delta.get("reasoning") or ""
        content, text = delta.get("content") or "", choice.get("text") or ""
        own, foreign = (thought + content, text) if is_chat else (text, thought + content)
        self._is_right_style |= choice.get("delta" if is_chat else "text") is not None
        is_unreadable = self.finish_reason and not self._is_right_style
        if is_unreadable or (not own and (foreign or choice.get("message"))):
            style = "chat" if is_chat else "completions"
            raise BadReply(f"the server's chunks are not {style} chunks: check chat_template")
        if not is_chat:
            return text
        if thought and not self._is_reasoning:
            thought = thought if self.request.begins_thinking else THINK + thought
            self._is_reasoning = True
        if self._is_reasoning and (content or self.finish_reason in STOPPED):
            content = THINK_END + content
            self._is_reasoning = False
        return thought + content

    def conclude(self, hardware: str, aborts_loops: bool) -> Generation:
        limit, last = self.request.max_new_tokens, self._pieces[-OLLAMA_REPEATS:]
        is_loop = aborts_loops and len(last) == OLLAMA_REPEATS and len(set(last)) == 1
        if not self.stop_reason:
            if not self.finish_reason and not is_loop:
                raise ConnectionError("the stream ended before the reply did")
            if self.finish_reason not in ("length", None):
                raise BadReply(f"the server ended the reply with '{self.finish_reason}'")
            if self._usage.get("completion_tokens", limit) < limit:
                raise BadReply("the server's context is too small for this prompt and reply")
        # A server does not say whether a stop string or the model ended the reply.
        self.stop_reason = "stop" if self.stop_reason == "eos" else self.stop_reason or "length"
        if THINK not in self.text:  # thinking that the server hides still costs tokens
            details = self._usage.get("completion_tokens_details") or {}
            hidden = min(details.get("reasoning_tokens") or 0, limit)
            self.token_ends[:0], self.token_seconds[:0] = [0] * hidden, [0.0] * hidden
        return self.finish(hardware)
