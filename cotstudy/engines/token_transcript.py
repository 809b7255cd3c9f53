"""Writes a local model's tokens into a transcript."""

from collections.abc import Sequence

from tokenizers.decoders import DecodeStream

from cotstudy.engines.base import Request
from cotstudy.engines.checkpoint import Checkpoint
from cotstudy.engines.transcript import Transcript


class TokenTranscript(Transcript):
    def __init__(self, request: Request, checkpoint: Checkpoint, prompt: Sequence[int]) -> None:
        super().__init__(request)
        self._eos_tokens = checkpoint.eos_tokens
        self._tokenizer = checkpoint.tokenizer.backend_tokenizer
        # Some tokenizers drop a leading space unless they have seen what came before.
        self._before = list(prompt[-8:])
        self._stream = DecodeStream(ids=self._before, skip_special_tokens=False)

    def add_token(self, token: int) -> None:
        if token in self._eos_tokens:
            self.add("", eos=True)
        else:
            self.add(self._decode(token))

    def _decode(self, token: int) -> str:
        """Empty for a token that is only part of a character."""
        try:
            return self._stream.step(self._tokenizer, token) or ""
        except Exception:  # all that it raises when bytes that make no character spoil earlier ones
            self._stream = DecodeStream(ids=self._before, skip_special_tokens=False)
            return "\N{REPLACEMENT CHARACTER}" + (self._stream.step(self._tokenizer, token) or "")
