from collections import Counter

import numpy as np
import pytest

from cotstudy.engines.sampling import choose_token, request_seed
from cotstudy.records import Request

LOGITS = np.log(np.array([0.05, 0.5, 0.15, 0.3], dtype=np.float32))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [0.05, 0.5, 0.15, 0.3]),
        ({"top_p": 0.01}, [0, 1, 0, 0]),
        ({"top_p": 0.7}, [0, 0.625, 0, 0.375]),
        ({"top_p": 0.83}, [0, 0.526, 0.158, 0.316]),
        ({"top_p": 0.83, "top_k": 3}, [0, 0.625, 0, 0.375]),  # of what top_k left, as transformers
    ],
)
def test_samples_follow_the_truncated_distribution(settings, expected):
    request = Request("", temperature=1.0, **settings)
    counts = Counter(choose_token(LOGITS, request, position) for position in range(2000))
    assert set(counts) == set(np.flatnonzero(expected))
    assert [counts[token] / 2000 for token in range(4)] == pytest.approx(expected, abs=0.035)


def sample_from_whole_vocabulary(logits, request, position):
    weights = np.exp((logits.astype(np.float64) - logits.max()) / request.temperature)
    ranked_tokens = np.argsort(-weights)
    if request.top_k:
        weights[ranked_tokens[request.top_k :]] = 0
    mass_before = weights[ranked_tokens].cumsum() - weights[ranked_tokens]
    weights[ranked_tokens[mass_before >= request.top_p * weights.sum()]] = 0
    uniform = np.random.default_rng([request_seed(request), position]).random()
    return weights.cumsum().searchsorted(uniform * weights.sum(), side="right")


@pytest.mark.parametrize("temperature", [0.1, 0.6, 1.5])
@pytest.mark.parametrize("settings", [{}, {"top_p": 0.95}, {"top_k": 20, "top_p": 0.8}])
def test_ignoring_unlikely_tokens_changes_no_draw(temperature, settings):
    random = np.random.default_rng(0)
    request = Request("", temperature=temperature, **settings)
    for position in range(60):
        logits = random.normal(scale=random.uniform(0.1, 8), size=2000).astype(np.float32)
        expected = sample_from_whole_vocabulary(logits, request, position)
        assert choose_token(logits, request, position) == expected
