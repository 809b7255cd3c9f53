"""The benchmark's requests, the arithmetic that they need, and the machine's matrix rate."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from time import perf_counter
from typing import Any

import numpy as np
import torch

from cotstudy.engines.local.chat import ChatTemplate
from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.engines.local.fast.cache import slot_shape
from cotstudy.engines.local.fast.scheduler import common_length
from cotstudy.engines.local.kernels import load_kernels
from cotstudy.engines.local.linear import TorchLinear, fastest_linear
from cotstudy.engines.local.weights import LINEAR_TYPES
from cotstudy.engines.publisher import sampling_in
from cotstudy.experiment.load import load_experiment
from cotstudy.methods.dialogue import start_dialogues
from cotstudy.methods.driver import DialogueDriver
from cotstudy.prompts.prompt import Prompt
from cotstudy.records import Generation, Problem, Request
from cotstudy.settings import Method
from cotstudy.tasks.sets import load_problems

CHAT_TOKENS, THINKING_TOKENS = 400, 1024
MATRIX_SIZE = 2048  # of the square weights with which the machine's rate is measured


@cache
def problems_of(source: str | None, count: int) -> list[Problem]:
    """Return up to `count` evenly spaced problems of the baseline experiment.

    `source` names one of its problem sets, such as "gsm8k". With None, all sets are used.
    """
    problem_sets = [
        problem_set
        for problem_set in load_experiment("baseline").problems
        if source is None or problem_set.source == source
    ]
    problems = load_problems(problem_sets).problems
    count = min(count, len(problems))
    return [problems[index * len(problems) // count] for index in range(count)]


def _baseline_prompt(condition: str) -> Prompt:
    return Prompt(load_experiment("baseline").conditions[condition])


def requests_of(
    prompt_kind: str, checkpoint: Checkpoint, count: int, source: str | None = None
) -> list[Request]:
    """Return up to `count` benchmark requests, for problems from `source` or from all sources.

    The `prompt_kind` "chat" asks for steps through the chat template. "thinking" turns the model's
    thinking on, samples as its publisher says, and always uses GSM8K. Any other kind, such as
    "cot", selects the few-shot prompt of that name in the baseline experiment.
    """
    if prompt_kind == "thinking":
        source = "gsm8k"
    questions = [problem.question for problem in problems_of(source, count)]
    if prompt_kind == "thinking":
        sampling: dict[str, Any] = sampling_in(checkpoint.generation_config)
        empty_request = Request("", THINKING_TOKENS, thinking=True, **sampling)
    elif prompt_kind == "chat":
        empty_request = Request("", CHAT_TOKENS)
        questions = [f"{question}\nThink step by step." for question in questions]
    else:
        return list(map(_baseline_prompt(prompt_kind).request, questions))
    template = ChatTemplate(checkpoint)
    return [
        template.render(replace(empty_request, messages=(("user", question),)))
        for question in questions
    ]


def workload_of(requests: list[Request], checkpoint: Checkpoint) -> tuple[int, int, int]:
    """Return the requests' number, their longest prompt in tokens, and their limit on a reply.

    An engine sizes its KV cache by these. All requests must have the same limit.
    """
    longest_prompt = max(len(checkpoint.encode(request.prompt)) for request in requests)
    return len(requests), longest_prompt, requests[0].max_new_tokens


def trace_requests(chains: dict[Request, Generation]) -> list[Request]:
    """Return the requests with which the method `trace` would score these chains of thought.

    The method first asks for a chain, and then makes its scoring requests. Here it is started with
    `chains` as its cache, so the chains are found at once and the scoring requests are left
    pending. No model is called.
    """
    prompt = Prompt(replace(_baseline_prompt("cot").condition, method=Method(name="trace")))
    problems = problems_of(None, len(chains))
    dialogues = [start_dialogues(prompt, problem)[0] for problem in problems]  # one sample each
    return list(DialogueDriver(dialogues, chains.get).pending)


@cache
def _matmul_routines() -> list[Callable]:
    """Return three ways to multiply by a large matrix: torch's default, ours and oneDNN's."""
    weight = torch.randn(MATRIX_SIZE, MATRIX_SIZE)
    ours = fastest_linear(weight, None, torch.float32, load_kernels(head_size=64), pack=True)
    return [lambda rows: rows @ weight, ours, TorchLinear(weight, None, torch.float32, pack=True)]


def matrix_rate() -> float:
    """Measure this machine's float32 operations a second, by the best of several large matmuls."""
    inputs = torch.ones(512, MATRIX_SIZE)
    best_seconds = np.inf
    for routine in _matmul_routines() * 2:  # each gets two tries
        started = perf_counter()
        routine(inputs)
        best_seconds = min(best_seconds, perf_counter() - started)
    return 2 * inputs.numel() * MATRIX_SIZE / best_seconds


def needed_operations(checkpoint: Checkpoint, generations: dict[Request, Generation]) -> float:
    """Count the floating-point operations that an ideal engine needs for these generations.

    A token takes one multiplication for each weight that it passes through, plus those of
    attention. The ideal engine computes a prefix that prompts share only once, and computes logits
    only where it must choose a token.
    """
    model = checkpoint.skeleton
    layers, key_heads, head_size = slot_shape(checkpoint.config)
    width = checkpoint.config.hidden_size
    head_weights = model.get_output_embeddings().weight.numel()
    linears = [module for module in model.modules() if type(module) in LINEAR_TYPES]
    layer_weights = (sum(linear.weight.numel() for linear in linears) - head_weights) // layers
    key_value_weights = 2 * width * key_heads * head_size
    sequences = [
        (checkpoint.encode(request.prompt), len(generation.token_ends))
        for request, generation in generations.items()
    ]

    multiplications = 0
    previous_prompt: list[int] = []  # in sorted order, it shares the longest prefix
    for prompt, reply_length in sorted(sequences):
        shared_length = common_length(np.array(previous_prompt), np.array(prompt))
        fed_length = len(prompt) + reply_length - 1  # the last token is never fed back
        for position in range(shared_length, fed_length):
            attention = 2 * width * (position + 1)  # the scores, and the sum of the values
            one_layer = layer_weights + attention
            needs_logits = position >= len(prompt) - 1
            # Without logits, the last layer need only compute the token's key and value.
            last_layer = (one_layer + head_weights) if needs_logits else key_value_weights
            multiplications += (layers - 1) * one_layer + last_layer
        previous_prompt = prompt
    return 2 * multiplications  # each comes with an addition
