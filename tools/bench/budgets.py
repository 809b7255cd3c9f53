"""`--budgets`: models that do not fit in `--memory`, with their weights read from the disk."""

import json
import os
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file

from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.engines.local.machine import GIB
from tools.bench.turns import HOME, Contestant, race
from tools.bench.work import requests_of

# Prompts, the most tokens of a reply, and budgets in GiB.
MODELS: dict[str, tuple[int, int, list[float | None]]] = {
    "SmolLM2-1.7B": (60, 160, [None, 5, 2.5]),
    "random-6.9B": (30, 50, [5]),
}
COLUMNS = (
    "Model, Budget in GiB, Prompts, Tokens made, Seconds, Peak GiB, GB read, Equal to the first"
)


def measure(title: str) -> None:
    count, limit, budgets = MODELS[title]
    checkpoint = Checkpoint(str(random_pythia()) if "random" in title else f"HuggingFaceTB/{title}")
    checkpoint.download()
    requests = [
        replace(each, max_new_tokens=limit)
        for each in requests_of("cot", checkpoint, count, "arithmetic")
    ]
    workload = count, max(len(checkpoint.encode(each.prompt)) for each in requests), limit
    with ExitStack() as stack:
        contestants = [
            stack.enter_context(
                Contestant("cotstudy", checkpoint, memory=memory, workload=workload)
            )
            for memory in (int(gib * GIB) if gib else None for gib in budgets)
        ]
        for path in checkpoint.weight_files:
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        before = [each.process.io_counters().read_bytes for each in contestants]
        results = race(contestants, requests)
        print_header(COLUMNS)
        for gib, each, result, loaded in zip(budgets, contestants, results, before, strict=True):
            made = sum(len(reply["token_ends"]) for reply in result.replies)
            read = each.process.io_counters().read_bytes - loaded
            figures = f"{result.seconds:.0f}", f"{each.peak_bytes / GIB:.2f}", f"{read / 1e9:.0f}"
            print_row(title, gib or "none", count, made, *figures, result.equal(results[0]))


def random_pythia(folder: Path = HOME / "models/random-6.9B") -> Path:
    """14 GB of random float16 weights in the shape of Pythia-6.9B, with GPT-2's tokenizer."""
    index = folder / "model.safetensors.index.json"
    if index.exists():
        return folder
    shape = {"hidden_size": 4096, "intermediate_size": 16384, "vocab_size": 50432}
    config = transformers.GPTNeoXConfig(num_hidden_layers=32, num_attention_heads=32, **shape)
    config.save_pretrained(folder)
    Checkpoint("openai-community/gpt2").tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    noise, files = torch.randn(2**28).half(), {}
    for number, (name, empty) in enumerate(Checkpoint(str(folder)).skeleton.state_dict().items()):
        # Large embeddings keep the text from looping, which drafts would make too quick.
        scale = 1 if "embed_in" in name or "norm.weight" in name else 0.005
        tensor = noise[number * 4099 :][: empty.numel()].view(empty.shape) * scale
        files[name] = f"model-{number:05}.safetensors"
        save_file({name: tensor}, folder / files[name], {"format": "pt"})
    index.write_text(json.dumps({"metadata": {}, "weight_map": files}))
    os.sync()  # or the pages could not be dropped
    return folder


def print_header(columns: str) -> None:
    print_row(*columns.split(", "))
    print_row(*["---"] * len(columns.split(", ")))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
