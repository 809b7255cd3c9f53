"""Seeded word problems that add and subtract small numbers."""

import random
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import chain, islice

from cotstudy.records import Problem

# No name or thing here is in the paper's exemplars, so one that a chain borrows stands out.
PEOPLE = [
    *((name, "He") for name in ("Sam", "Tom", "Ben", "Omar", "Luis", "Ravi", "Jack", "Noah")),
    *((name, "She") for name in ("Anna", "Mia", "Sara", "Emma", "Nina", "Lucy", "Priya", "Zoe")),
]
THINGS = [
    *("pencil", "apple", "marble", "sticker", "book", "coin"),
    *("card", "shell", "button", "balloon", "crayon", "stamp"),
]
GAINS = ["finds {}", "buys {}", "gets {}", "wins {}"]
LOSSES = ["loses {}", "gives away {}", "sells {}", "drops {}"]
MOST_AT_START, MOST_CHANGED = 20, 9


def generate(steps: Sequence[int], per_step: int, seed: int) -> list[Problem]:
    """Step counts take turns, so any first part of the list is spread over them.

    Each step count has its own random stream: asking for more never changes the earlier problems.
    """
    streams = [islice(_distinct_problems(count, seed), per_step) for count in steps]
    return list(chain.from_iterable(zip(*streams, strict=True)))


def _distinct_problems(steps: int, seed: int) -> Iterator[Problem]:
    rng, seen = random.Random(f"{seed}/{steps}"), set()
    while True:
        problem = _problem(steps, rng)
        if problem.question not in seen:
            seen.add(problem.question)
            yield problem


def _problem(step_count: int, rng: random.Random) -> Problem:
    (name, pronoun), thing = rng.choice(PEOPLE), rng.choice(THINGS)
    count = rng.randint(2, MOST_AT_START)
    sentences, steps = [f"{name} has {_counted(count, thing)}."], []
    for index in range(step_count):
        loses = count > 0 and rng.random() < 0.5
        change = rng.randint(1, min(count, MOST_CHANGED) if loses else MOST_CHANGED)
        action = rng.choice(LOSSES if loses else GAINS).format(_counted(change, thing))
        sentences.append(f"Then {pronoun.lower()} {action}." if index else f"{pronoun} {action}.")
        steps.append(f"{count} {'-' if loses else '+'} {change}")
        count += -change if loses else change
    sentences.append(f"How many {thing}s does {name} have now?")
    return Problem(" ".join(sentences), Fraction(count), tuple(steps))


def _counted(count: int, thing: str) -> str:
    return f"{count} {thing}" + ("" if count == 1 else "s")
