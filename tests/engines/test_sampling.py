from collections import Counter

import numpy as np
import pytest

from cotstudy.engines.sampling import choose_token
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
