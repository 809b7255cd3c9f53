"""The machine's matrix rate, and the arithmetic that a set of GPT-2 texts needs."""

from collections.abc import Callable
from statistics import median
from time import perf_counter

import numpy as np
import torch

from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.engines.local.fast.scheduler import common_length
from cotstudy.engines.local.linear import PackedLinear, can_pack
from cotstudy.records import Generation, Request


def matrix_rate() -> float:
    """Float32 operations a second, by the better routine on a large product."""
    inputs, weight = torch.randn(1024, 2048), torch.randn(2048, 2048)
    routines: list[Callable] = [lambda rows: rows @ weight]
    routines += [PackedLinear(weight, None, pack=True)] if can_pack() else []

    def seconds(routine: Callable) -> float:
        started = perf_counter()
        routine(inputs)
        return perf_counter() - started

    best = min(median(seconds(routine) for _ in range(15)) for routine in routines)
    return 2 * len(inputs) * weight.numel() / best


def needed_operations(checkpoint: Checkpoint, generations: dict[Request, Generation]) -> float:
    """Shared beginnings count once; rejected drafts and work that feeds no logits, not at all."""
    config = checkpoint.config
    width, layers = config.n_embd, config.n_layer
    rows = [(checkpoint.encode(r.prompt), len(g.token_ends)) for r, g in generations.items()]
    products, previous = 0, list[int]()
    for prompt, made in sorted(rows):
        for position in range(
            common_length(np.array(previous), np.array(prompt)), len(prompt) + made - 1
        ):
            layer = 12 * width**2 + 2 * width * (position + 1)
            chooses = position >= len(prompt) - 1
            last = layer + width * config.vocab_size if chooses else 2 * width**2
            products += (layers - 1) * layer + last
        previous = prompt
    return 2 * products
