"""Turns a server's chunks into a generation."""

import codecs
from dataclasses import replace
from time import perf_counter
from typing import Any

from cotstudy.chains.thinking import MARKS, find_thinking
from cotstudy.engines.transcript import THINK, Transcript
from cotstudy.records import Generation, Request

STOPPED = ("stop", "eos", "eos_token", "stop_sequence")  # servers' words for a natural end
REFUSED = ("content_filter", "refusal")  # how their words for a refusal begin
OLLAMA_REPEATS = 30  # equal tokens, after which it ends a stream and gives no reason
REACHED = 0.9  # of a limit: a server's count need not be exact


class BadReply(Exception):
    """A failure that asking again would only repeat."""


class StreamTranscript(Transcript):
    """It times each chunk as one token. How many there were, the server says at the end."""

    def __init__(self, request: Request, server: str, is_chat: bool) -> None:
        super().__init__(request)
        self.server, self.is_chat = server, is_chat  # its kind, and the style of its chunks
        self.has_thinking_field = False
        self.finish_reason: str | None = None
        self.last_tick = perf_counter()
        self._usage: dict[str, Any] = {}
        self._pieces: list[str] = []
        self._missing_mark = ""  # of thinking that comes in a field of its own
        self._styles: set[str] = set()
        self._is_refused = self._has_overrun = False
        # JSON may split a character into two surrogates, and they may come in two chunks.
        self._decode = codecs.getincrementaldecoder("utf-16-le")("replace").decode

    @property
    def has_ended(self) -> bool:
        return bool(self.finish_reason or self.stop_reason)

    @property
    def is_complete(self) -> bool:
        """Whether it has ended, with nothing more to wait for."""
        if self.finish_reason or self.stop_reason in (None, "length"):
            return bool(self._usage)
        may_hide_thinking = self.server == "other" and self.is_chat
        return self.stop_reason == "pause" or not may_hide_thinking  # which only its count shows

    def add_chunk(self, chunk: dict[str, Any]) -> bool:
        """Whether it brought a token. The wait for the first is prompt time."""
        before, choice = len(self.token_ends), (chunk.get("choices") or [{}])[0]
        if choice and not self.finish_reason:
            self.finish_reason = choice.get("finish_reason")
            self._is_refused |= str(self.finish_reason).startswith(REFUSED)
            piece, now = self._text_of(choice), perf_counter()
            if self.stop_reason:
                self._has_overrun |= bool(piece)
            elif (stopped := self.finish_reason in STOPPED) or piece:
                self._pieces.append(piece.strip())
                self.add(self._decode(piece.encode("utf-16-le", "surrogatepass")), eos=stopped)
                self.charge(now - self.last_tick, tokens=1 if before else 0)
            if len(self.token_ends) > before or self.finish_reason:
                self.last_tick = now
        usage = chunk.get("usage") or {}
        if self.finish_reason and (usage.get("completion_tokens") or usage.get("total_tokens")):
            self._usage = usage
        return len(self.token_ends) > before

    def _text_of(self, choice: dict[str, Any]) -> str:
        is_chat, delta = self.is_chat, choice.get("delta") or {}
        thought = delta.get("reasoning_content") or delta.get("reasoning") or ""
        content, text = delta.get("content") or delta.get("refusal") or "", choice.get("text") or ""
        self._is_refused |= bool(delta.get("refusal"))
        own, foreign = (thought + content, text) if is_chat else (text, thought + content)
        self._styles |= {style for style in ("delta", "text") if choice.get(style) is not None}
        is_unreadable = self.finish_reason and self._styles == {"text" if is_chat else "delta"}
        if is_unreadable or (not own and (foreign or choice.get("message"))):
            style = "chat" if is_chat else "completions"
            raise BadReply(f"the server's chunks are not {style} chunks: check chat_template")
        if not is_chat:
            return text
        if thought and not self._missing_mark:
            self.has_thinking_field = True
            begun = find_thinking(self.request.prompt)
            if begun and begun.missing_mark:
                self._missing_mark = begun.missing_mark
            else:
                thought, self._missing_mark = THINK + thought, MARKS[THINK]
        if content or self.finish_reason in STOPPED:
            content, self._missing_mark = self._missing_mark + content, ""
        return thought + content

    def conclude(self, hardware: str) -> Generation:
        counts, last = self._counts(), self._pieces[-OLLAMA_REPEATS:]
        is_loop = self.server == "Ollama" and len(last) == OLLAMA_REPEATS and len(set(last)) == 1
        if self._is_refused and not self._has_overrun:
            self.stop_reason = "refusal"
        if not self.stop_reason:
            if not self.finish_reason and not is_loop:
                raise ConnectionError("the stream ended before the reply did")
            if self.finish_reason not in ("length", None):
                raise BadReply(f"the server ended the reply with '{self.finish_reason}'")
            is_short = counts and counts["tokens"] < REACHED * self.request.max_new_tokens
            if is_short and not self.request.flexible_limit:
                raise BadReply("the server's context is too small for this prompt and reply")
        # A server does not say whether a stop string or the model ended the reply.
        self.stop_reason = "stop" if self.stop_reason == "eos" else self.stop_reason or "length"
        return replace(self.finish(hardware), **counts)

    @property
    def billed(self) -> tuple[int | None, int]:
        """The tokens that were read, if the server has said, and those written."""
        prompt, total = self._usage.get("prompt_tokens"), self._usage.get("total_tokens") or 0
        beyond = total - prompt if prompt else 0  # Gemini's thinking is only in its total
        return prompt, max(self._usage.get("completion_tokens") or 0, beyond)

    def _counts(self) -> dict[str, Any]:
        if not (usage := self._usage):
            return {}
        prompt, written = self.billed
        reasoning = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0
        uncounted = written - (usage.get("completion_tokens") or 0)
        unseen = 0 if find_thinking(self.text) else max(reasoning, uncounted)
        # Text after our stop string is no part of the reply.
        tokens = len(self.token_ends) + unseen if self._has_overrun else written
        return {"tokens": max(tokens, unseen), "unseen_tokens": unseen, "prompt_tokens": prompt}
