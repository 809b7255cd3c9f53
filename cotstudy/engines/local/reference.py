"""Plain transformers `generate`, one prompt at a time: what the fast engine must equal."""

from collections.abc import Iterator, Sequence
from time import perf_counter
from typing import Any

import torch
from transformers import GenerationConfig

from cotstudy.engines.base import Outcome
from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.engines.local.machine import describe_hardware
from cotstudy.engines.sampling import choose_token
from cotstudy.engines.transcript import TokenTranscript
from cotstudy.records import Generation, Request


class ReferenceEngine:
    def __init__(self, checkpoint: Checkpoint, model: Any, device: str = "cpu") -> None:
        self.checkpoint, self.model, self.device = checkpoint, model, device
        # A model's own config may add a repetition penalty, and loops are the subject.
        model.generation_config = GenerationConfig(do_sample=False)

    def generate(self, requests: Sequence[Request]) -> Iterator[Outcome]:
        for request in requests:
            yield request, self._generate(request)

    def _generate(self, request: Request) -> Generation:
        last_tick = perf_counter()
        prompt = self.checkpoint.encode(request.prompt)
        transcript = TokenTranscript(request, self.checkpoint, prompt)

        def sample(tokens: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            token = choose_token(logits[0].cpu().numpy(), request, tokens.shape[1] - len(prompt))
            return torch.eye(1, logits.shape[1]).roll(token, dims=1).to(logits)

        def record(tokens: torch.Tensor, _logits: torch.Tensor, **_: Any) -> torch.Tensor:
            nonlocal last_tick
            transcript.add_token(int(tokens[0, -1]))  # waits for the device
            now = perf_counter()
            read_prompt = tokens.shape[1] == len(prompt) + 1
            transcript.charge(now - last_tick, tokens=0 if read_prompt else 1)
            last_tick = now
            return torch.tensor([transcript.stop_reason is not None], device=self.device)

        tokens = torch.tensor([prompt], device=self.device)
        self.model.generate(
            tokens,
            attention_mask=torch.ones_like(tokens),
            max_new_tokens=request.max_new_tokens,
            logits_processor=[sample] if request.temperature else [],
            stopping_criteria=[record],
        )
        return transcript.finish(describe_hardware(self.device))
