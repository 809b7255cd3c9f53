"""`--commands`: whole commands on long replies, in turns with another checkout's."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tools.bench.table import print_header, print_row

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


NO_TABLE_ROW = ""  # the title of a command that only prepares for a later one


class Command(NamedTuple):
    """A command line, and the title of its row in the table."""

    title: str
    arguments: list[str]


class Usage(NamedTuple):
    """What one command took."""

    seconds: float
    peak_bytes: int

    @property
    def cells(self) -> list[str]:
        return [f"{self.seconds:.1f}", f"{self.peak_bytes / 2**30:.2f}"]


def measure(other_checkout: Path | None, only_long: bool = False) -> None:
    """Time cotstudy's commands, and print a table row for each.

    With `other_checkout`, time its code too. With `only_long`, time only the commands that work on
    very long replies.
    """
    their_columns = ", Their seconds, Their peak GiB, Ratio to ours" if other_checkout else ""
    print_header(f"Command, Seconds, Peak GiB{their_columns}")
    with tempfile.TemporaryDirectory() as scratch_name:
        scratch = Path(scratch_name)
        our_folder = _new_study(scratch / "ours")
        their_folder = _new_study(scratch / "theirs")
        commands = [] if only_long else _short_commands(scratch)
        for title, arguments in commands + _long_commands(scratch):
            our_usage = _run_timed(arguments, CHECKOUT, our_folder)
            cells = our_usage.cells
            if other_checkout:
                their_usage = _run_timed(arguments, other_checkout.resolve(), their_folder)
                ratio = their_usage.seconds / our_usage.seconds
                cells += [*their_usage.cells, f"{ratio:.1f}x"]
            if title != NO_TABLE_ROW:
                print_row(title, *cells)


def _new_study(folder: Path) -> Path:
    """Create a folder that holds one small experiment, and return it."""
    (folder / "experiments").mkdir(parents=True)
    (folder / "experiments/small.yaml").write_text(STUDY)
    return folder


def _short_commands(scratch: Path) -> list[Command]:
    """Return the everyday commands to time, each with its title in the table of results.

    The files of made-up replies that two of them import are written into `scratch` first.
    """
    short_replies = _import_arguments(
        scratch, experiment="thinking", condition="standard", count=500, thinking_length=0
    )
    thinking_replies = _import_arguments(
        scratch, experiment="thinking", condition="cot", count=500, thinking_length=5000
    )
    return [
        Command(NO_TABLE_ROW, ["run", "small"]),  # so that the next `run` has nothing to do
        Command("`run`, with nothing to do", ["run", "small"]),
        Command("`list`", ["list"]),
        Command("`import`, 500 short replies", short_replies),
        Command("`import`, 500 of 5,000 characters", thinking_replies),
        Command("`compare` of those two", ["compare", "thinking"]),
    ]


def _long_commands(scratch: Path) -> list[Command]:
    """Return commands that import, compare and report three runs of very long replies.

    The files of made-up replies are written into `scratch` first. The three imports are alike, so
    only the first gets a row in the table of timings.
    """
    first, second, third = (
        _import_arguments(
            scratch, experiment="long", condition=condition, count=200, thinking_length=60_000
        )
        for condition in "abc"
    )
    return [
        Command("`import`, 200 of 60,000 characters", first),
        Command(NO_TABLE_ROW, second),
        Command(NO_TABLE_ROW, third),
        Command("`compare` of three such runs", ["compare", "long"]),
        Command("`report` of them", ["report", "long"]),
    ]


def _import_arguments(
    scratch: Path, experiment: str, condition: str, count: int, thinking_length: int
) -> list[str]:
    """Write a file of made-up replies, and return the arguments of `cotstudy import` for it.

    The file has `count` replies, each with about `thinking_length` characters of thinking.
    """
    path = _write_replies(scratch / f"{experiment}-{condition}.jsonl", count, thinking_length)
    names = ["--experiment", experiment, "--model", "m", "--condition", condition]
    return ["import", str(path), *names]


def _write_replies(path: Path, count: int, length: int) -> Path:
    """Write `count` made-up replies as JSONL, each with about `length` characters of thinking."""
    rng = random.Random(path.name)
    lines = []
    for number in range(count):
        thinking = ""
        while len(thinking) < length:
            a = rng.randrange(2, 999)
            b = rng.randrange(2, 99)
            thinking += rng.choice(THOUGHTS).format(a=a, b=b, total=a + b, product=a * b) + " "
        text = f"<think>{thinking}</think>" if length else ""
        text += f"The answer is {number + rng.choice([7, 7, 8])}."  # a third are wrong
        question = f"A shop has {number} boxes, and gets 7 more. How many has it now?"
        lines.append(json.dumps({"question": question, "text": text, "gold": number + 7}))
    path.write_text("\n".join(lines))
    return path


def _run_timed(arguments: list[str], checkout: Path, folder: Path) -> Usage:
    """Run a cotstudy command in `folder`, and return its wall time and its peak memory.

    The command uses the code in the source tree `checkout`. Exit if it fails.
    """
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    command = [sys.executable, "-m", "cotstudy", *arguments]
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            output.seek(0)
            sys.exit(f"{' '.join(arguments)} failed in {checkout}:\n{output.read()}")
    peak_bytes = usage.ru_maxrss * 1024  # Linux reports KiB
    return Usage(time.perf_counter() - started, peak_bytes)
