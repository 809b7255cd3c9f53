"""Choosing a token from logits, in a way that no batch can influence."""

import numpy as np
from numpy.typing import NDArray

from cotstudy.digest import digest
from cotstudy.records import Request

Logits = NDArray[np.float32]


def request_seed(request: Request) -> int:
    return int(digest([request.seed, request.prompt, request.sample]), 16)


def choose_token(logits: Logits, request: Request, position: int) -> int:
    """The greedy token, or a sample whose randomness comes from the request and position alone."""
    if not request.temperature:
        return int(logits.argmax())
    # Candidates stay in vocabulary order: rounding may swap two ranks, but never two ids.
    candidates = np.arange(len(logits))
    if 0 < request.top_k < len(logits):
        candidates = np.sort(np.argpartition(logits, -request.top_k)[-request.top_k :])
    scaled = logits[candidates].astype(np.float64) / request.temperature
    weights = np.exp(scaled - scaled.max())
    if request.top_p < 1:  # the fewest tokens whose probabilities reach top_p, and their ties
        ranked = np.sort(weights)[::-1]
        mass = ranked.cumsum()
        weights[weights < ranked[mass.searchsorted(request.top_p * mass[-1])]] = 0
    cumulative = weights.cumsum()
    uniform = np.random.default_rng([request_seed(request), position]).random()
    return int(candidates[cumulative.searchsorted(uniform * cumulative[-1], side="right")])


def log_probability(logits: Logits, token: int) -> float:
    shifted = logits - logits.max()
    return float(shifted[token] - np.log(np.exp(shifted).sum(dtype=np.float64)))
