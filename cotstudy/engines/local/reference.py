"""Plain transformers `generate`, one prompt at a time: what the fast engine must equal."""

from collections.abc import Iterator, Sequence
from time import perf_counter
from typing import Any

import torch
from transformers import GenerationConfig

from cotstudy.engines.base import Outcome
from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.engines.local.decoding import start_decoding
from cotstudy.engines.local.machine import describe_hardware, without_cudnn_attention
from cotstudy.engines.settings import EngineSettings
from cotstudy.records import Generation, Request


class ReferenceEngine:
    """An engine that leaves the forward passes and the KV cache to transformers' `generate`."""

    def __init__(
        self, checkpoint: Checkpoint, model: Any, device: str, settings: EngineSettings
    ) -> None:
        self.checkpoint = checkpoint
        self.model = model
        self.device = device
        self.settings = settings
        # A model's own config may add a repetition penalty, which would hide the loops we study.
        model.generation_config = GenerationConfig(do_sample=False)

    def generate(self, requests: Sequence[Request]) -> Iterator[Outcome]:
        for request in requests:
            yield request, self._generate(request)

    def _generate(self, request: Request) -> Generation:
        """Run `generate` on one request, with our decoder choosing each token and when to stop."""
        last_token_time = perf_counter()
        decoder = start_decoding(request, self.checkpoint, self.settings)

        def force_our_token(_tokens: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            """Let the decoder choose, and return one-hot logits that make `generate` follow it."""
            nonlocal last_token_time
            token = decoder.take(logits[0].cpu().numpy())
            now = perf_counter()
            # The first token's time went into reading the prompt, which `tokens=0` records.
            was_prefill = len(decoder.tokens) == 1
            decoder.transcript.record_seconds(now - last_token_time, tokens=0 if was_prefill else 1)
            last_token_time = now
            one_hot = torch.zeros(1, logits.shape[1])
            one_hot[0, token] = 1
            return one_hot.to(logits)

        def is_done(*_: Any, **__: Any) -> torch.Tensor:
            return torch.tensor([decoder.is_done], device=self.device)

        tokens = torch.tensor([decoder.prompt.tolist()], device=self.device)
        with without_cudnn_attention():
            self.model.generate(
                tokens,
                attention_mask=torch.ones_like(tokens),
                max_new_tokens=decoder.limit,
                logits_processor=[force_our_token],
                stopping_criteria=[is_done],
            )
        return decoder.finish(describe_hardware(self.device))
