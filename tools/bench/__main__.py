"""Runs the same baseline prompts through each contestant in turn, and prints one table."""

import argparse
import multiprocessing
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch

from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.engines.local.machine import GIB, describe_hardware
from cotstudy.experiment.load import load_experiment
from cotstudy.prompts.prompt import Prompt
from cotstudy.records import Request
from cotstudy.report.tables import Table
from cotstudy.tasks.sets import load_problems
from tools.bench.contestants import BATCH, CONTESTANTS, Setting
from tools.bench.measure import Result, Turn, take_turn
from tools.bench.work import matrix_rate, needed_operations

PROMPTS = {"gpt2": 50, "gpt2-large": 6}
# A slow peer runs fewer, but only where more would not lower its time per item.
FEWER_PROMPTS = {"gpt2": {"generate": BATCH, "lm-eval": BATCH}, "gpt2-large": {"generate": 2}}
COLUMNS = ["Model", "Condition", "Engine", "Prompts", "s per item", "Over ours", "Peak GiB"]
COLUMNS += ["Equal to generate", "Equal to ours"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=1, choices=range(1, 11), help="of the prompts")
    parser.add_argument("--model", action="append", choices=list(PROMPTS), help="only this one")
    arguments = parser.parse_args()
    rows, remarks = [], []
    for model in arguments.model or PROMPTS:
        checkpoint = Checkpoint(f"openai-community/{model}")
        checkpoint.download()
        work = _requests(PROMPTS[model] * arguments.scale)
        rate = matrix_rate()
        turns = {"fast": _turn("fast", checkpoint, work)}
        rate = (rate + matrix_rate()) / 2
        for name in CONTESTANTS:
            count = FEWER_PROMPTS[model].get(name, PROMPTS[model]) * arguments.scale
            part = {key: _evenly_spaced(each, count) for key, each in work.items()}
            if name not in turns and (turn := peer_turn(name, checkpoint, part)):
                turns[name] = turn
        for condition in work:
            rows += [[model, condition, *table_row(n, turns, condition)] for n in CONTESTANTS]
            ours = turns["fast"].results[condition]
            done = needed_operations(checkpoint, ours.generations) / ours.seconds
            remarks.append(
                f"{model} {condition}: {done / 1e9:.0f} GFLOP/s of needed work, "
                f"{done / rate:.0%} of the matrix rate of {rate / 1e9:.0f} GFLOP/s."
            )
    print(describe_hardware(), Table("", "", COLUMNS, rows).as_markdown(), *remarks, sep="\n")


def _requests(count: int) -> dict[str, list[Request]]:
    """The baseline's first problems, in its own mix of two from GSM8K to three generated."""
    baseline = load_experiment("baseline")
    problems = load_problems(baseline.problems, None).problems
    from_gsm8k = [each for each in problems if each.problem_set == "gsm8k"][: count * 2 // 5]
    chosen = (from_gsm8k + [each for each in problems if each.problem_set != "gsm8k"])[:count]
    prompts = {name: Prompt(c) for name, c in baseline.conditions.items()}
    return {
        name: [prompt.request(each.question) for each in chosen] for name, prompt in prompts.items()
    }


def _evenly_spaced(requests: list[Request], count: int) -> list[Request]:
    return [requests[index * len(requests) // count] for index in range(count)]


def peer_turn(name: str, checkpoint: Checkpoint, work: dict[str, list[Request]]) -> Turn | None:
    try:
        return _turn(name, checkpoint, work) if CONTESTANTS[name].is_installed else None
    except Exception as error:  # on a small machine, some peers are killed for memory
        print(f"{checkpoint.name}, {name}: failed with {error!r}", flush=True)
        return None


def _turn(name: str, checkpoint: Checkpoint, work: dict[str, list[Request]]) -> Turn:
    with tempfile.TemporaryDirectory() as scratch:
        converted, prompts = Path(scratch, "converted"), len(work["cot"])
        setting = Setting(checkpoint.folder, converted, torch.get_num_threads(), prompts)
        if convert := CONTESTANTS[name].convert:
            _in_own_process(convert, setting)
        turn = _in_own_process(take_turn, name, setting, work)
    times = ", ".join(f"{key} {each.seconds:.0f} s" for key, each in turn.results.items())
    print(f"{checkpoint.name}, {name}: {times}", flush=True)
    return turn


def _in_own_process(function: Callable, *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def table_row(name: str, turns: dict[str, Turn], condition: str) -> list[str]:
    if name not in turns:
        return [name, "failed" if CONTESTANTS[name].is_installed else "missing", *[""] * 5]
    result, ours = (turns[each].results[condition] for each in (name, "fast"))
    same_prompts = [ours.generations[request] for request in result.texts]
    our_seconds = sum(each.prompt_seconds + sum(each.token_seconds) for each in same_prompts)
    return [
        *(name, str(len(result.texts)), f"{result.seconds / len(result.texts):.2f}"),
        *(f"{result.seconds / our_seconds:.1f}x", f"{turns[name].peak_bytes / GIB:.1f}"),
        _equal(result, turns["generate"].results[condition]) if "generate" in turns else "",
        _equal(result, ours),
    ]


def _equal(first: Result, second: Result) -> str:
    both = first.texts.keys() & second.texts.keys()
    return f"{sum(first.texts[each] == second.texts[each] for each in both)}/{len(both)}"


if __name__ == "__main__":
    main()
