"""Runs the same prompts through the fast engine and a peer, in turns, and prints one table."""

import argparse
import cProfile
import pstats
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from statistics import median

from cotstudy.engines.local.backend import LocalBackend
from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.engines.local.machine import GIB, describe_hardware
from cotstudy.engines.settings import EngineSettings
from cotstudy.records import Generation, Request
from tools.bench import budgets, commands, int8, sharing
from tools.bench.contestants import BATCH, STARTS
from tools.bench.table import print_header, print_row
from tools.bench.turns import Contestant, Result, is_installed, race, warm_up
from tools.bench.work import matrix_rate, needed_operations, requests_of, trace_requests


@dataclass(frozen=True)
class Model:
    """A model of the main table, with the kinds of prompt and the types in which it is timed."""

    name: str
    prompts: int  # enough to fill a batch
    prompt_kinds: tuple[str, ...] = ("standard", "cot")
    dtypes: tuple[str, ...] = ("float32", "bfloat16")


MODELS = {
    "gpt2": Model("openai-community/gpt2", 100),
    "SmolLM2-360M": Model("HuggingFaceTB/SmolLM2-360M", 60),
    "gpt2-large": Model("openai-community/gpt2-large", 48, dtypes=("float32",)),
    "SmolLM2-360M-Instruct": Model("HuggingFaceTB/SmolLM2-360M-Instruct", 32, ("chat",)),
}
PEERS = [name for name in STARTS if name not in ("cotstudy", "budgets")]
FAST_PEERS = ["OpenVINO", "vLLM"]  # the others run BATCH prompts, in float32
UNBATCHED_PROMPTS = 13  # prompts that bfloat16 answers again, one at a time
COLUMNS = (
    "Model, Prompt kind, Prompts, Engine, Dtype, Seconds, Ratio to our seconds, Peak GiB, "
    "Texts equal to float32's"
)


def _parse_arguments() -> argparse.Namespace:
    """Read the flags, which choose the models, the peers, or another kind of measurement."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--scale", type=int, default=1, choices=range(1, 11), help="multiply the number of prompts"
    )
    parser.add_argument("--model", action="append", choices=list(MODELS), help="only this one")
    parser.add_argument(
        "--peer", action="append", choices=[*PEERS, "all"], help="compare with this one"
    )
    parser.add_argument("--profile", action="store_true", help="show where our time goes")
    parser.add_argument(
        "--budgets", choices=list(budgets.MODELS), help="time this model under memory limits"
    )
    parser.add_argument(
        "--commands", nargs="?", const="all", choices=["all", "long"], help="time whole commands"
    )
    parser.add_argument("--against", type=Path, help="race the engine of another checkout")
    parser.add_argument("--float32", action="store_true", help="leave out bfloat16")
    parser.add_argument("--int8", choices=list(int8.MODELS), help="time this model in int8")
    parser.add_argument("--peers-only", action="store_true", help="--int8 without our float32")
    parser.add_argument(
        "--sharing",
        choices=["core", "chain"],
        help="time sharing a core with a busy program, or a chain among thinking budgets",
    )
    return parser.parse_args()


def main() -> None:
    """Run the benchmark that the flags choose. By default, time our engine against others."""
    arguments = _parse_arguments()
    print(describe_hardware(), flush=True)
    titles = arguments.model or list(MODELS)
    if arguments.commands:
        commands.measure(arguments.against, only_long=arguments.commands == "long")
    elif arguments.budgets:
        budgets.measure(arguments.budgets)
    elif arguments.sharing == "core":
        sharing.measure_beside_busy_program(MODELS["gpt2"].name, count=50)
    elif arguments.sharing == "chain":
        model_name = MODELS["SmolLM2-360M-Instruct"].name
        sharing.measure_shared_chain(model_name, count=32, budgets=(16, 32, 64, 128))
    elif arguments.int8:
        int8.measure(
            arguments.int8,
            peers=arguments.peer or [],
            other_checkout=str(arguments.against.resolve()) if arguments.against else None,
            scale=arguments.scale,
            with_float32=not arguments.peers_only,
        )
    elif arguments.profile:
        profile(MODELS[titles[0]])
    else:
        _print_peer_table(arguments, titles)


def _print_peer_table(arguments: argparse.Namespace, titles: list[str]) -> None:
    """Time our engine against other engines (peers), and print a table of the results.

    `titles` are keys of MODELS. Sentences on further measurements of our engine follow the table.
    Those do not depend on the peer, so they are taken only with the first one.
    """
    if arguments.against:
        peers = [str(arguments.against.resolve())]
    else:
        peers = _installed_peers(arguments.peer or ["OpenVINO"])
    if not peers:  # transformers' `generate` is always there, but is slow
        peers = ["generate"]
        titles = titles[:1]
    remarks: list[str] = []
    print_header(COLUMNS)
    for peer, title in product(peers, titles):
        model = MODELS[title]
        # A slow peer gets only float32 and one batch of prompts, or it would take too long.
        is_fast_peer = peer in FAST_PEERS or arguments.against is not None
        if arguments.float32 or not is_fast_peer:
            model = replace(model, dtypes=("float32",))
        prompt_count = (model.prompts if is_fast_peer else BATCH) * arguments.scale
        is_first_peer = peer == peers[0]
        remarks += measure_against_peer(
            title, model, peer, prompt_count, with_remarks=is_first_peer
        )
    print("", *remarks, sep="\n")


def _installed_peers(peers: list[str]) -> list[str]:
    """Return those of the peers that are installed, and say which are not."""
    if "all" in peers:
        peers = PEERS
    for peer in peers:
        if not is_installed(peer):
            print(f"{peer} is not installed. docs/performance.md says how.")
    return list(filter(is_installed, peers))


def measure_against_peer(
    title: str, model: Model, peer: str, count: int, with_remarks: bool
) -> list[str]:
    """Time our engine and another one (the peer) on `count` prompts, and print table rows.

    There is a row for each engine, dtype and kind of prompt, and each begins with `title`. With
    `with_remarks`, also take further measurements of our engine, and return them as sentences.
    """
    remarks = []
    checkpoint = Checkpoint(model.name)
    checkpoint.download()
    with ExitStack() as stack:
        contestants = []
        ours = {}  # by dtype
        for dtype in model.dtypes:
            ours[dtype] = stack.enter_context(Contestant("cotstudy", checkpoint, dtype=dtype))
            rival = stack.enter_context(Contestant(peer, checkpoint, dtype=dtype))
            contestants += [ours[dtype], rival]
        warm_up(contestants)
        for prompt_kind in model.prompt_kinds:
            requests = requests_of(prompt_kind, checkpoint, count)
            results, machine_flops_samples = _race_with_matrix_rates(contestants, requests)
            float32_result = results[ours["float32"]]
            for contestant, result in results.items():
                dtype = contestant.setting.dtype
                cells = _cells(contestant, result, results[ours[dtype]], float32_result)
                print_row(title, prompt_kind, count, contestant.name, dtype, *cells)
            if with_remarks and float32_result.replies:
                machine_flops = median(machine_flops_samples)
                sentences = _remarks(
                    checkpoint, prompt_kind, requests, ours, results, machine_flops
                )
                remarks += [f"{model.name}, {prompt_kind}: {sentence}." for sentence in sentences]
    return remarks


def _race_with_matrix_rates(
    contestants: list[Contestant], requests: list[Request]
) -> tuple[dict[Contestant, Result], list[float]]:
    """Time the contestants, and return their results and samples of the machine's speed.

    The contestants work in turns. Before each round of turns, a large matmul measures the machine's
    float32 operations a second.
    """
    matrix_rates: list[float] = []
    results = race(contestants, requests, lambda: matrix_rates.append(matrix_rate()))
    return dict(zip(contestants, results, strict=True)), matrix_rates


def _cells(contestant: Contestant, result: Result, ours: Result, exact: Result) -> list[str]:
    """Format a row: seconds, their ratio to ours, peak GiB, and how many texts match.

    `ours` is our engine's result in the same dtype. `exact` is its result in float32, with which
    the texts are compared.
    """
    if not result.replies:
        return ["failed", "", "", ""]
    ratio = f"{result.seconds / ours.seconds:.2f}x" if ours.replies else ""
    peak = f"{contestant.peak_bytes / GIB:.1f}"
    return [f"{result.seconds:.1f}", ratio, peak, result.format_equal_share(exact)]


def _remarks(
    checkpoint: Checkpoint,
    prompt_kind: str,
    requests: list[Request],
    ours_by_dtype: dict[str, Contestant],
    results: dict[Contestant, Result],
    machine_flops: float,
) -> Iterator[str]:
    """Yield sentences on our engine to print below the benchmark's table, one measurement each.

    The first compares the engine's useful FLOP/s with `machine_flops`, this machine's peak. Two
    more measurements run the engine again, so they are taken only for the "cot" prompts, and only
    if the benchmark includes bfloat16.
    """
    float32_engine = ours_by_dtype["float32"]
    float32_result = results[float32_engine]
    generations = {
        request: Generation(**fields)
        for request, fields in zip(requests, float32_result.replies, strict=True)
    }
    flops = needed_operations(checkpoint, generations) / float32_result.seconds
    yield (
        f"{flops / 1e9:.0f} GFLOP/s of needed work, "
        f"{flops / machine_flops:.0%} of this machine's {machine_flops / 1e9:.0f}"
    )
    if prompt_kind == "cot" and "bfloat16" in ours_by_dtype:
        yield _time_tracing(float32_engine, generations, float32_result.seconds)
        bfloat16_engine = ours_by_dtype["bfloat16"]
        yield _compare_with_unbatched(bfloat16_engine, requests, results[bfloat16_engine])


def _time_tracing(
    engine: Contestant, chains: dict[Request, Generation], generating_seconds: float
) -> str:
    """Time the method `trace`, which scores finished chains of thought, and report it in words."""
    [tracing] = race([engine], trace_requests(chains))
    ratio = tracing.seconds / generating_seconds
    return f"tracing takes {tracing.seconds:.1f} s, {ratio:.2f}x generating the chains"


def _compare_with_unbatched(engine: Contestant, requests: list[Request], batched: Result) -> str:
    """Run some requests again, one at a time, and say how many give the same text as in a batch.

    `engine` runs in bfloat16, and `batched` is its result on all the requests at once.
    """
    stride = max(1, len(requests) // UNBATCHED_PROMPTS)  # for an evenly spaced sample
    unbatched = Result()
    for request in requests[::stride][:UNBATCHED_PROMPTS]:
        [result] = race([engine], [request])
        unbatched.replies.append(result.replies[0])
    batched_sample = Result(replies=batched.replies[::stride])
    equal_share = unbatched.format_equal_share(batched_sample)
    return f"{equal_share} texts in bfloat16 are the same alone as in the batch"


def profile(model: Model) -> None:
    """Profile our engine on one model, and print the functions that take the most time.

    It uses the last kind of prompt in `model.prompt_kinds`, such as "cot".
    """
    backend = LocalBackend(model.name, None, EngineSettings(device="cpu"))
    requests = requests_of(model.prompt_kinds[-1], backend.checkpoint, model.prompts)
    engine = backend.load()
    with cProfile.Profile() as profiler:
        list(engine.generate(requests))
    pstats.Stats(profiler).sort_stats("cumulative").print_stats("cotstudy/engines", 16)


if __name__ == "__main__":
    main()
