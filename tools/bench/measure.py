"""One contestant's turn, in a process of its own. Loading the model is not timed."""

import os
import resource
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import psutil

from cotstudy.records import Generation, Request
from tools.bench.contestants import CONTESTANTS, Generate, Setting


@dataclass(frozen=True)
class Result:
    texts: dict[Request, str]
    seconds: float
    generations: dict[Request, Generation]  # where the contestant times each item


@dataclass(frozen=True)
class Turn:
    results: dict[str, Result]  # by condition
    peak_bytes: int  # resident, over all conditions


def take_turn(name: str, setting: Setting, work: dict[str, list[Request]]) -> Turn:
    os.environ["OMP_NUM_THREADS"] = str(setting.threads)
    with CONTESTANTS[name].start(setting) as generate:
        results = {condition: _timed(generate, requests) for condition, requests in work.items()}
        return Turn(results, max(map(_peak, [psutil.Process(), *psutil.Process().children()])))


def _timed(generate: Generate, requests: list[Request]) -> Result:
    started = perf_counter()
    replies = generate(requests)
    seconds = perf_counter() - started
    texts, generations = {}, {}
    for request, reply in zip(requests, replies, strict=True):
        if isinstance(reply, Generation):
            generations[request] = reply
        texts[request] = (reply.text if isinstance(reply, Generation) else reply).strip()
    return Result(texts, seconds, generations)


def _peak(process: psutil.Process) -> int:
    status = Path(f"/proc/{process.pid}/status")
    if status.exists():  # on Linux, rusage would inherit the parent's peak
        return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])
    own = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss if process.pid == os.getpid() else 0
    return max(own, process.memory_info().rss)
