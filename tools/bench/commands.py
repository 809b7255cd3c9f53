"""`--commands`: whole commands on long replies, in turns with another checkout's."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from tools.bench.budgets import print_header, print_row

CHECKOUT = Path(__file__).parents[2]
THOUGHTS = (
    "Okay, so the shop has {a} boxes, and then it gets {b} more of them.",
    "Let me compute that: {a} + {b} = {total}.",
    "Wait, maybe I misread the question about the {b} boxes, so let me check it again.",
    "If each of the {a} shelves held $x$ boxes, that would be \\( {a} \\times {b} = {product} \\).",
    "Hmm, but **{total}** seems rather large compared with {b}, doesn't it?",
    "Alternatively, start from {total} and take away {a}, which leaves {b}.\n\n",
)
STUDY = """models: [openai-community/gpt2]
problems: [{source: arithmetic, per_step: 2}]
conditions: {standard: {exemplars: wei2022, style: answer}, cot: {exemplars: wei2022}}
"""


def measure(other: Path | None) -> None:
    checkouts = [CHECKOUT, *([other.resolve()] if other else [])]
    print_header(
        "Command, Seconds, Peak GiB" + ", Theirs: seconds, Peak GiB, Over ours" * bool(other)
    )
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, str(number)) for number in range(len(checkouts))]
        for folder in folders:
            (folder / "experiments").mkdir(parents=True)
            (folder / "experiments/small.yaml").write_text(STUDY)
        for title, words in _commands(Path(scratch)):
            # The longest are there for their memory, and take older code many minutes.
            turns = [*zip(checkouts, folders, strict=True)][: 1 if "long" in words else None]
            results = [_timed(words, *each) for each in turns]
            if title:
                cells = [
                    each for s, peak in results for each in (f"{s:.1f}", f"{peak / 2**30:.2f}")
                ]
                print_row(title, *cells, *(f"{s / results[0][0]:.1f}x" for s, _ in results[1:]))


def _commands(scratch: Path) -> Iterator[tuple[str, list[str]]]:
    """One without a title only prepares for the next."""

    def imported(experiment: str, condition: str, count: int, length: int) -> list[str]:
        path = _write_replies(scratch / f"{experiment}-{condition}.jsonl", count, length)
        names = ["--experiment", experiment, "--model", "m", "--condition", condition]
        return ["import", str(path), *names]

    yield "", ["run", "small"]
    yield "`run`, with nothing to do", ["run", "small"]
    yield "`list`", ["list"]
    yield "`import`, 500 short replies", imported("thinking", "standard", 500, 0)
    yield "`import`, 500 of 5,000 characters", imported("thinking", "cot", 500, 5000)
    yield "`compare` of those two", ["compare", "thinking"]
    yield "`import`, 200 of 60,000 characters", imported("long", "a", 200, 60_000)
    yield from (("", imported("long", name, 200, 60_000)) for name in "bc")
    yield "`compare` of three such runs", ["compare", "long"]
    yield "`report` of them", ["report", "long"]


def _write_replies(path: Path, count: int, length: int) -> Path:
    rng, lines = random.Random(path.name), []
    for number in range(count):
        thinking = ""
        while len(thinking) < length:
            a, b = rng.randrange(2, 999), rng.randrange(2, 99)
            thinking += rng.choice(THOUGHTS).format(a=a, b=b, total=a + b, product=a * b) + " "
        text = f"<think>{thinking}</think>" * bool(length)
        text += f"The answer is {number + rng.choice([7, 7, 8])}."
        question = f"A shop has {number} boxes, and gets 7 more. How many has it now?"
        lines.append(json.dumps({"question": question, "text": text, "gold": number + 7}))
    path.write_text("\n".join(lines))
    return path


def _timed(words: list[str], checkout: Path, folder: Path) -> tuple[float, int]:
    """Seconds, and the peak of the memory in bytes."""
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    command, started = [sys.executable, "-m", "cotstudy", *words], time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            output.seek(0)
            sys.exit(f"{' '.join(words)} failed in {checkout}:\n{output.read()}")
    return time.perf_counter() - started, usage.ru_maxrss * 1024
