"""`--int8`: 8-bit weights against our float32 and against the peers' 8 bits."""

from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.engines.local.fast.scheduler import common_length
from cotstudy.engines.local.machine import GIB
from tools.bench.table import print_header, print_row
from tools.bench.turns import Contestant, Result, race, warm_up
from tools.bench.work import requests_of, workload_of


class Benchmark(NamedTuple):
    """The work for one model."""

    prompt_kind: str  # as `requests_of` takes it
    prompt_count: int
    int8_memory: int | None = None  # the most bytes that our int8 engine may use


MODELS = {
    "SmolLM3-3B": Benchmark("thinking", prompt_count=12, int8_memory=5 * GIB),
    "SmolLM2-360M": Benchmark("cot", prompt_count=60),
    "SmolLM2-1.7B": Benchmark("cot", prompt_count=60),
}
COLUMNS = (
    "Model, Prompt kind, Engine, Dtype, Tokens, Seconds, Tokens a second, Our int8's rate over it, "
    "Peak GiB, First choices as in float32"
)


def measure(title: str, peers: list[str], scale: int, with_float32: bool) -> None:
    """Time our int8 engine against other engines' int8, and print a table row for each.

    `title` is a key of MODELS, `peers` names the other engines, and `scale` multiplies the number
    of prompts. `with_float32` adds our float32 engine, and shows how often each engine chooses the
    same tokens as that one.
    """
    benchmark = MODELS[title]
    checkpoint = Checkpoint(f"HuggingFaceTB/{title}")
    checkpoint.download()
    requests = requests_of(benchmark.prompt_kind, checkpoint, benchmark.prompt_count * scale)
    workload = workload_of(requests, checkpoint)
    with ExitStack() as stack:

        def start(name: str, dtype: str, memory: int | None = None) -> Contestant:
            contestant = Contestant(name, checkpoint, dtype=dtype, memory=memory, workload=workload)
            return stack.enter_context(contestant)

        our_int8 = start("cotstudy", "int8", benchmark.int8_memory)
        contestants = [our_int8]
        our_float32 = None
        if with_float32:
            our_float32 = start("cotstudy", "float32")
            contestants.append(our_float32)
        contestants += [start(peer, "int8") for peer in peers]
        warm_up(contestants)
        results = dict(zip(contestants, race(contestants, requests), strict=True))
        print_header(COLUMNS)
        for contestant, result in results.items():
            speed = _speed_cells(checkpoint, result, results[our_int8])
            peak = f"{contestant.peak_bytes / GIB:.2f}"
            agreement = _agreement(checkpoint, result, results[our_float32]) if our_float32 else ""
            dtype = contestant.setting.dtype
            print_row(title, benchmark.prompt_kind, contestant.name, dtype, *speed, peak, agreement)


def _tokenize_replies(checkpoint: Checkpoint, result: Result) -> list[list[int]]:
    return [checkpoint.encode(text, special_tokens=False) for text in result.texts]


def _speed_cells(checkpoint: Checkpoint, result: Result, ours: Result) -> list[str]:
    """Format a result's tokens, seconds and rate, and the ratio of our rate to that one.

    Rates are compared instead of times, since each engine's replies have their own lengths.
    """
    if not result.replies:
        return ["failed", "", "", ""]
    token_count = sum(map(len, _tokenize_replies(checkpoint, result)))
    our_token_count = sum(map(len, _tokenize_replies(checkpoint, ours)))
    rate = token_count / result.seconds
    our_rate = our_token_count / ours.seconds
    return [f"{token_count:,}", f"{result.seconds:.0f}", f"{rate:.1f}", f"{our_rate / rate:.2f}x"]


def _agreement(checkpoint: Checkpoint, result: Result, exact: Result) -> str:
    """Format how often an engine chose the same token as float32 did after the same text.

    A reply counts up to and including its first difference, after which the texts diverge.
    """
    if not result.replies:
        return ""
    agreed_count = 0
    compared_count = 0
    replies = _tokenize_replies(checkpoint, result)
    exact_replies = _tokenize_replies(checkpoint, exact)
    for tokens, exact_tokens in zip(replies, exact_replies, strict=False):
        shared_length = common_length(np.array(tokens), np.array(exact_tokens))
        agreed_count += shared_length
        # The first token that differs was compared too.
        compared_count += shared_length if tokens == exact_tokens else shared_length + 1
    return f"{agreed_count / compared_count:.2%} of {compared_count:,}"
