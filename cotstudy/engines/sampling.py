"""Choosing a token from logits, in a way that no batch can influence."""

import math

import numpy as np
from numpy.typing import NDArray

from cotstudy.digest import digest
from cotstudy.records import Request

Logits = NDArray[np.float32]

# Sampling ignores tokens that together have less than this probability. Rounding a logit to
# float32 changes more than that.
NEGLIGIBLE_MASS = 1e-7


def request_seed(request: Request) -> int:
    """Derive a random seed that differs for each seed setting, prompt and sample number."""
    return int(digest([request.seed, request.prompt, request.sample]), 16)


def choose_token(logits: Logits, request: Request, position: int) -> int:
    """Return the greedy token, or sample one with randomness from the request and position only."""
    if not request.temperature:
        return int(logits.argmax())
    candidates = _candidate_tokens(logits, request.temperature, request.top_k)
    scaled = logits[candidates].astype(np.float64) / request.temperature
    weights = np.exp(scaled - scaled.max())
    if request.top_p < 1:
        weights[weights < _smallest_nucleus_weight(weights, request.top_p)] = 0
    cumulative = weights.cumsum()
    uniform = np.random.default_rng([request_seed(request), position]).random()
    drawn_index = cumulative.searchsorted(uniform * cumulative[-1], side="right")
    return int(candidates[drawn_index])


def _candidate_tokens(logits: Logits, temperature: float, top_k: int) -> NDArray[np.int64]:
    """Return the tokens that are likely enough to be sampled, or the `top_k` likeliest of them.

    They are usually a small part of the vocabulary, which makes the rest of sampling cheap. They
    are ordered by id, and not by probability. A rounding error could swap two close probabilities,
    and the same random draw would then pick another token.
    """
    # Tokens more than `logit_range` below the best logit are dropped. Together they have less than
    # NEGLIGIBLE_MASS of the probability.
    logit_range = temperature * math.log(len(logits) / NEGLIGIBLE_MASS)
    candidates = np.flatnonzero(logits >= logits.max() - logit_range)
    if 0 < top_k < len(candidates):
        top_indices = np.argpartition(logits[candidates], -top_k)[-top_k:]
        return candidates[np.sort(top_indices)]
    return candidates


def _smallest_nucleus_weight(weights: NDArray[np.float64], top_p: float) -> float:
    """Return the weight of the last token that top-p (nucleus) sampling keeps.

    It keeps the fewest tokens whose weights reach the share `top_p` of the total.
    """
    total = weights.sum()
    # Tokens under this weight add up to less than the share that is dropped, so need no sorting.
    certainly_dropped = (1 - top_p) * total / len(weights)
    descending = np.sort(weights[weights >= certainly_dropped])[::-1]
    # The last token is left out of the search, so that rounding cannot carry the index past it.
    last_index = descending[:-1].cumsum().searchsorted(top_p * total)
    return float(descending[last_index])


def log_probability(logits: Logits, token: int) -> float:
    """Return one token's entry of the log-softmax of the logits."""
    shifted = logits - logits.max()
    return float(shifted[token] - np.log(np.exp(shifted).sum(dtype=np.float64)))
