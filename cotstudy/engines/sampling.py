"""Choosing a token from logits, in a way that no batch can influence."""

import numpy as np
from numpy.typing import NDArray

from cotstudy.digest import digest
from cotstudy.records import Request


def request_seed(request: Request) -> int:
    return int(digest([request.seed, request.prompt, request.sample]), 16)


def choose_token(logits: NDArray[np.float32], request: Request, position: int) -> int:
    """The greedy token, or a sample whose randomness comes from the request and position alone."""
    if not request.temperature:
        return int(logits.argmax())
    candidates = np.arange(len(logits))
    if 0 < request.top_k < len(logits):
        # Vocabulary order, not rank order: rounding may swap two ranks, but never two ids.
        candidates = np.sort(np.argpartition(logits, -request.top_k)[-request.top_k :])
    scaled = logits[candidates].astype(np.float64) / request.temperature
    cumulative = np.exp(scaled - scaled.max()).cumsum()
    uniform = np.random.default_rng([request_seed(request), position]).random()
    return int(candidates[cumulative.searchsorted(uniform * cumulative[-1], side="right")])
