"""`--int8`: 8-bit weights against our float32 and against the peers' 8 bits."""

from contextlib import ExitStack

import numpy as np

from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.engines.local.fast.scheduler import common_length
from cotstudy.engines.local.machine import GIB
from tools.bench.budgets import print_header, print_row
from tools.bench.turns import Contestant, Result, race, warm_up
from tools.bench.work import requests_of

# The load, its number of prompts, and the budget of our int8.
MODELS = {
    "SmolLM3-3B": ("thinking", 12, 5 * GIB),
    "SmolLM2-360M": ("cot", 60, None),
    "SmolLM2-1.7B": ("cot", 60, None),
}
COLUMNS = (
    "Model, Load, Engine, Type, Tokens, Seconds, Tokens a second, Our int8's rate over it, "
    "Peak GiB, First choices as in float32"
)


def measure(title: str, peers: list[str], scale: int, with_float32: bool) -> None:
    (load, count, memory), checkpoint = MODELS[title], Checkpoint(f"HuggingFaceTB/{title}")
    checkpoint.download()
    requests = requests_of(load, checkpoint, count * scale)
    longest = max(len(checkpoint.encode(each.prompt)) for each in requests)
    workload = len(requests), longest, requests[0].max_new_tokens
    entrants = [("cotstudy", "int8", memory)] + [("cotstudy", "float32", None)] * with_float32
    with ExitStack() as stack:
        contestants = [
            stack.enter_context(
                Contestant(name, checkpoint, dtype=dtype, memory=most, workload=workload)
            )
            for name, dtype, most in entrants + [(peer, "int8", None) for peer in peers]
        ]
        warm_up(contestants)
        results = race(contestants, requests)
        print_header(COLUMNS)
        for each, result in zip(contestants, results, strict=True):
            figures, peak = _figures(checkpoint, result, results[0]), f"{each.peak_bytes / GIB:.2f}"
            choices = _first_choices(checkpoint, result, results[1]) if with_float32 else ""
            print_row(title, load, each.name, each.setting.dtype, *figures, peak, choices)


def _tokens(checkpoint: Checkpoint, result: Result) -> list[list[int]]:
    return [checkpoint.encode(text, special_tokens=False) for text in result.texts]


def _figures(checkpoint: Checkpoint, result: Result, ours: Result) -> list[str]:
    """Rates compare, not times: each engine's replies have lengths of their own."""
    if not result.replies:
        return ["failed", "", "", ""]
    made, our_made = (sum(map(len, _tokens(checkpoint, each))) for each in (result, ours))
    rate, our_rate = made / result.seconds, our_made / ours.seconds
    return [f"{made:,}", f"{result.seconds:.0f}", f"{rate:.1f}", f"{our_rate / rate:.2f}x"]


def _first_choices(checkpoint: Checkpoint, result: Result, exact: Result) -> str:
    """Up to a reply's first difference, each token is chosen after float32's own text."""
    same = differing = 0
    for own, given in zip(_tokens(checkpoint, result), _tokens(checkpoint, exact), strict=False):
        same += common_length(np.array(own), np.array(given))
        differing += own != given
    return f"{same / (same + differing):.2%} of {same + differing:,}" if result.replies else ""
