"""`--int8`: our 8-bit engine against our float32, another checkout, and the peers' 8 or 4 bits."""

from contextlib import ExitStack
from typing import NamedTuple

from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.engines.local.machine import GIB
from cotstudy.engines.local.memory_plan import Workload
from cotstudy.records import Request
from tools.bench.first_choices import Float32Reader
from tools.bench.table import print_header, print_row
from tools.bench.turns import Contestant, Result, race, warm_up
from tools.bench.work import requests_of, workload_of


class Benchmark(NamedTuple):
    """The work for one model."""

    prompt_kind: str  # as `requests_of` takes it
    prompt_count: int
    int8_memory: int | None = None  # the most bytes that our int8 engine may use


class Entry(NamedTuple):
    """One engine in the race, with its settings."""

    name: str  # a key of STARTS, or the folder of another checkout
    dtype: str
    memory: int | None = None
    is_greedy: bool = True


MODELS = {
    "SmolLM3-3B": Benchmark("thinking", prompt_count=24, int8_memory=5 * GIB),
    "SmolLM2-360M": Benchmark("cot", prompt_count=60),
    "SmolLM2-1.7B": Benchmark("cot", prompt_count=60),
}
COLUMNS = (
    "Model, Engine, Dtype, Decoding, Tokens, Seconds, Tokens a second, Our int8's rate over it, "
    "Peak GiB"
)


def measure(
    title: str, peers: list[str], other_checkout: str | None, scale: int, with_float32: bool
) -> None:
    """Time our int8 engine against others, and print a row for each.

    Then print, for each greedy engine in 8 or 4 bits, how often it chose float32's token. `title`
    is a key of MODELS, `peers` names the other engines, and `scale` multiplies the number of
    prompts. `with_float32` adds our float32 engine to the race.
    """
    benchmark = MODELS[title]
    checkpoint = Checkpoint(f"HuggingFaceTB/{title}")
    checkpoint.download()
    requests = requests_of(benchmark.prompt_kind, checkpoint, benchmark.prompt_count * scale)

    ours = Entry("cotstudy", "int8", benchmark.int8_memory, is_greedy=not requests[0].temperature)
    entries = [ours]
    if not ours.is_greedy:  # This shows what sampling costs.
        entries.append(ours._replace(is_greedy=True))
    if other_checkout:
        entries.append(ours._replace(name=other_checkout))
    if with_float32:
        entries.append(ours._replace(dtype="float32", memory=None))
    for peer in peers:
        if peer == "llama.cpp":  # It is fastest in 4 bits, and most often run so.
            entries.append(Entry(peer, "int4", is_greedy=ours.is_greedy))
        else:  # The other peers are set up only for greedy decoding.
            entries.append(Entry(peer, "int8"))

    results = _race_and_print(title, entries, checkpoint, requests)
    reader = Float32Reader(checkpoint.name, Workload(*workload_of(requests, checkpoint)))
    for entry, result in zip(entries, results, strict=True):
        if entry.is_greedy and entry.dtype != "float32" and result.replies:
            agreement = reader.format_agreement(requests, result.unstripped_texts)
            print(f"{entry.name} in {entry.dtype}: first choices as in float32, {agreement}.")


def _race_and_print(
    title: str, entries: list[Entry], checkpoint: Checkpoint, requests: list[Request]
) -> list[Result]:
    """Race the entries, print a table of their speeds, and return their results in order.

    The first entry is our int8 engine, with which the others are compared.
    """
    workload = workload_of(requests, checkpoint)
    with ExitStack() as stack:
        contestants = [
            stack.enter_context(
                Contestant(checkpoint=checkpoint, workload=workload, **entry._asdict())
            )
            for entry in entries
        ]
        warm_up(contestants)
        results = race(contestants, requests)
        print_header(COLUMNS)
        for entry, contestant, result in zip(entries, contestants, results, strict=True):
            decoding = "greedy" if entry.is_greedy else "sampled"
            speed = _speed_cells(checkpoint, result, ours=results[0])
            peak = f"{contestant.peak_bytes / GIB:.2f}"
            print_row(title, entry.name, entry.dtype, decoding, *speed, peak)
    return results


def _count_tokens(checkpoint: Checkpoint, result: Result) -> int:
    return sum(len(checkpoint.encode(text, special_tokens=False)) for text in result.texts)


def _speed_cells(checkpoint: Checkpoint, result: Result, ours: Result) -> list[str]:
    """Format a result's tokens, seconds and rate, and the ratio of our rate to that one.

    Rates are compared instead of times, since each engine's replies have their own lengths.
    """
    if not result.replies:
        return ["failed", "", "", ""]
    token_count = _count_tokens(checkpoint, result)
    rate = token_count / result.seconds
    our_rate = _count_tokens(checkpoint, ours) / ours.seconds
    return [f"{token_count:,}", f"{result.seconds:.0f}", f"{rate:.1f}", f"{our_rate / rate:.2f}x"]
