"""`--budgets`: models that do not fit in `--memory`, with their weights read from the disk.

A budget here is a limit on memory. sharing.py times the budgets that limit thinking.
"""

import json
import os
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch
import transformers
from safetensors.torch import save_file

from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.engines.local.machine import GIB
from tools.bench.table import print_header, print_row
from tools.bench.turns import HOME, Contestant, race
from tools.bench.work import requests_of, workload_of


class Benchmark(NamedTuple):
    """The work for one model, and the limits on memory under which it is timed."""

    prompt_count: int
    reply_tokens: int
    memory_gibs: list[float | None]  # None stands for no limit


MODELS = {
    "SmolLM2-1.7B": Benchmark(prompt_count=60, reply_tokens=160, memory_gibs=[None, 5, 2.5]),
    "random-6.9B": Benchmark(prompt_count=30, reply_tokens=50, memory_gibs=[5]),
}
COLUMNS = (
    "Model, Budget in GiB, Prompts, Tokens made, Seconds, Peak GiB, GB read, "
    "Texts equal to the first row's"
)


def measure(title: str) -> None:
    """Time our engine on one model under several memory limits, and print a row for each.

    Under a low limit, the engine reads weights from disk in every step, so each row also gives the
    GB read. The last column counts the texts that equal the first row's. `title` is a key of
    MODELS.
    """
    benchmark = MODELS[title]
    checkpoint = Checkpoint(str(random_pythia()) if "random" in title else f"HuggingFaceTB/{title}")
    checkpoint.download()
    requests = [
        replace(request, max_new_tokens=benchmark.reply_tokens)
        for request in requests_of("cot", checkpoint, benchmark.prompt_count, source="arithmetic")
    ]
    workload = workload_of(requests, checkpoint)
    with ExitStack() as stack:
        contestants = []
        for gib in benchmark.memory_gibs:
            memory = int(gib * GIB) if gib else None
            contestant = Contestant("cotstudy", checkpoint, memory=memory, workload=workload)
            contestants.append(stack.enter_context(contestant))
        _drop_from_page_cache(checkpoint)
        bytes_at_start = {contestant: _bytes_read(contestant) for contestant in contestants}
        results = race(contestants, requests)
        print_header(COLUMNS)
        for gib, contestant, result in zip(
            benchmark.memory_gibs, contestants, results, strict=True
        ):
            token_count = sum(len(reply["token_ends"]) for reply in result.replies)
            bytes_read = _bytes_read(contestant) - bytes_at_start[contestant]
            print_row(
                title,
                gib or "none",
                benchmark.prompt_count,
                token_count,
                f"{result.seconds:.0f}",
                f"{contestant.peak_bytes / GIB:.2f}",
                f"{bytes_read / 1e9:.0f}",
                result.format_equal_share(results[0]),
            )


def _drop_from_page_cache(checkpoint: Checkpoint) -> None:
    """Make Linux forget its copy of the weights, so that streaming them reads the disk."""
    for path in checkpoint.weight_files:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _bytes_read(contestant: Contestant) -> int:
    return contestant.process.io_counters().read_bytes


def random_pythia(folder: Path = HOME / "models/random-6.9B") -> Path:
    """Return the folder of a random model in Pythia-6.9B's shape, and write it if it is missing.

    It has 14 GB of float16 weights, and GPT-2's tokenizer.
    """
    index = folder / "model.safetensors.index.json"
    if index.exists():
        return folder
    shape = {"hidden_size": 4096, "intermediate_size": 16384, "vocab_size": 50432}
    config = transformers.GPTNeoXConfig(num_hidden_layers=32, num_attention_heads=32, **shape)
    config.save_pretrained(folder)
    Checkpoint("openai-community/gpt2").tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    noise = torch.randn(2**28).half()  # every tensor is a stretch of this, from its own offset
    placeholders = Checkpoint(str(folder)).skeleton.state_dict()
    weight_map = {}
    for number, (name, placeholder) in enumerate(placeholders.items()):
        # Large embeddings keep the text from looping, which speculation would make too quick.
        scale = 1 if "embed_in" in name or "norm.weight" in name else 0.005
        offset = number * 4099  # any odd step will do, so that no two tensors are equal
        tensor = noise[offset : offset + placeholder.numel()].view(placeholder.shape) * scale
        weight_map[name] = f"model-{number:05}.safetensors"
        save_file({name: tensor}, folder / weight_map[name], {"format": "pt"})
    index.write_text(json.dumps({"metadata": {}, "weight_map": weight_map}))
    # `measure` drops the weights from Linux's page cache, which works only once they are on disk.
    os.sync()
    return folder
