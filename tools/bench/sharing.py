"""What it costs to share: a core with another program, and a chain among several budgets."""

import subprocess
import sys
from contextlib import ExitStack

from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.records import Request
from tools.bench.turns import Contestant, race, warm_up
from tools.bench.work import problems_of, requests_of

ROUNDS = 2


def beside_a_busy_program(model: str, count: int) -> None:
    checkpoint, seconds = Checkpoint(model), [0.0, 0.0]
    requests = requests_of("cot", checkpoint, count)
    with Contestant("cotstudy", checkpoint) as ours:
        for is_busy in [False, True] * ROUNDS:
            warm_up([ours])  # which also replaces the prefix
            with ExitStack() as stack:
                if is_busy:
                    other = subprocess.Popen([sys.executable, "-c", "while True: pass"])
                    stack.enter_context(other)
                    stack.callback(other.kill)
                seconds[is_busy] += race([ours], requests)[0].seconds / ROUNDS
    alone, beside = seconds
    print(f"{model}: {alone:.1f} s alone, {beside:.1f} s beside it: {beside / alone:.2f}x")


def four_budgets(model: str, count: int, budgets: tuple[int, ...]) -> None:
    checkpoint = Checkpoint(model)
    questions = [Request(each.question) for each in problems_of("gsm8k", count)]
    with (
        Contestant("budgets", checkpoint, dtype="int8") as alone,
        Contestant("budgets", checkpoint, dtype="int8", workload=budgets) as together,
    ):
        chain, everything = race([alone, together], questions)
    cut = sum(text == "cut" for text in everything.texts)
    print(
        f"{model}, {count} chains: {chain.seconds:.1f} s alone, {everything.seconds:.1f} s with "
        f"the budgets {budgets}, which cut {cut} replies: {everything.seconds / chain.seconds:.2f}x"
    )
