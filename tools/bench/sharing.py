"""What it costs to share: a core with another program, and a chain among several budgets."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.records import Request
from tools.bench.turns import Contestant, race, warm_up
from tools.bench.work import problems_of, requests_of

ROUNDS = 2


def measure_beside_busy_program(model: str, count: int) -> None:
    """Print how much longer generating takes while another process keeps one core busy."""
    checkpoint = Checkpoint(model)
    requests = requests_of("cot", checkpoint, count)
    seconds_alone = 0.0
    seconds_beside = 0.0
    with Contestant("cotstudy", checkpoint) as ours:
        for _ in range(ROUNDS):
            warm_up([ours])  # this also evicts the last round's prompts from the KV cache
            [alone] = race([ours], requests)
            seconds_alone += alone.seconds / ROUNDS
            warm_up([ours])
            with _busy_program():
                [beside] = race([ours], requests)
            seconds_beside += beside.seconds / ROUNDS
    print(
        f"{model}: {seconds_alone:.1f} s alone, {seconds_beside:.1f} s beside a busy program: "
        f"{seconds_beside / seconds_alone:.2f}x"
    )


@contextmanager
def _busy_program() -> Iterator[None]:
    """Keep one core busy in another process, for the duration of a `with` block."""
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def measure_shared_chain(model: str, count: int, budgets: tuple[int, ...]) -> None:
    """Print the extra time that it takes to try several limits on thinking in one run.

    `budgets` are those limits, in tokens. One engine only generates each question's chain of
    thought in full. A second engine also cuts the chain at each limit and answers from there. In
    place of a real text, it returns "cut" for each reply that it cut.
    """
    checkpoint = Checkpoint(model)
    questions = [Request(problem.question) for problem in problems_of("gsm8k", count)]
    with (
        Contestant("budgets", checkpoint, dtype="int8") as without_budgets,
        Contestant("budgets", checkpoint, dtype="int8", thinking_budgets=budgets) as with_budgets,
    ):
        plain, budgeted = race([without_budgets, with_budgets], questions)
    cut_count = budgeted.texts.count("cut")
    print(
        f"{model}, {count} chains: {plain.seconds:.1f} s alone, {budgeted.seconds:.1f} s with the "
        f"budgets {budgets}, which cut {cut_count} replies: {budgeted.seconds / plain.seconds:.2f}x"
    )
