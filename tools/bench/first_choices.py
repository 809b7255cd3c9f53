"""Measures how often an engine in 8 bits chose the token that float32 would have chosen.

Float32 reads the engine's greedy replies, and gives its own first choice at each position. So every
token is compared after the same text, also past the first one at which the two differ.
"""

import numpy as np

from cotstudy.engines.local.backend import LocalBackend
from cotstudy.engines.local.fast.engine import CPU_STEP_TOKENS, FastEngine
from cotstudy.engines.local.fast.packed import Feed
from cotstudy.engines.local.fast.scheduler import common_length
from cotstudy.engines.local.memory_plan import Workload
from cotstudy.engines.settings import EngineSettings
from cotstudy.records import Request

TOKENS_TO_COMPARE = 4000  # or a few more, since each reply is read to its end


class Float32Reader:
    """A model in float32, which reads one text at a time."""

    def __init__(self, model_name: str, workload: Workload) -> None:
        """Load the model, with a KV cache that holds the workload's longest prompt and reply."""
        backend = LocalBackend(model_name, None, EngineSettings(device="cpu"))
        backend.workload = workload
        engine = backend.load()
        assert isinstance(engine, FastEngine)
        self.engine = engine
        self.cached_tokens: list[int] = []  # the last text, whose beginning the next may share

    def format_agreement(self, requests: list[Request], replies: list[str]) -> str:
        """Format the share of reply tokens that float32 would also choose, as "99.20% of 4,000".

        The replies are read in order, until TOKENS_TO_COMPARE of their tokens have been compared.
        """
        checkpoint = self.engine.checkpoint
        is_first_choice: list[bool] = []
        for request, reply in zip(requests, replies, strict=True):
            if len(is_first_choice) >= TOKENS_TO_COMPARE:
                break
            prompt_tokens = checkpoint.encode(request.prompt, request.special_tokens)
            reply_tokens = checkpoint.encode(reply, special_tokens=False)
            choices = self.first_choices(prompt_tokens, reply_tokens)
            is_first_choice += np.equal(choices, reply_tokens).tolist()
        return f"{np.mean(is_first_choice):.2%} of {len(is_first_choice):,}"

    def first_choices(self, prompt: list[int], reply: list[int]) -> list[int]:
        """Return the likeliest token at each position of the reply, given the tokens before it."""
        tokens = (prompt + reply)[:-1]
        assert len(tokens) <= self.engine.cache.capacity
        first_scored = len(prompt) - 1  # This token's logits choose the reply's first token.
        shared_length = common_length(np.array(self.cached_tokens), np.array(prompt[:-1]))
        choices = []
        for start in range(shared_length, len(tokens), CPU_STEP_TOKENS):
            end = min(start + CPU_STEP_TOKENS, len(tokens))
            logit_count = max(0, end - max(start, first_scored))
            # Token i goes into slot i, so all tokens before `start` are the cache's prefix.
            feed = Feed(tokens[start:end], np.arange(start, end), logit_count)
            logits = self.engine.model.forward(start, [feed])
            choices += logits[:logit_count].argmax(-1).tolist()
        self.cached_tokens = tokens
        return choices
