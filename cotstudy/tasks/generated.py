"""What a generated task must provide, and how a set of distinct problems is drawn from it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import chain, islice
from random import Random
from typing import ClassVar, Self

from cotstudy.errors import StudyError
from cotstudy.records import Problem
from cotstudy.settings import ProblemSet

TRIES = 5000  # in a row, before a task counts as having no more problems


class Puzzle(ABC):
    """The facts of one problem. A new task is a subclass, with an entry in `sets.TASKS`."""

    variants: ClassVar[tuple[str, ...]]  # methods that take a `Random` and return a changed copy
    exemplar_steps: ClassVar[int | None] = None  # problems with more are a set of their own

    @classmethod
    @abstractmethod
    def draw(cls, spec: ProblemSet, steps: int, index: int, rng: Random) -> Self | None:
        """A random one, or None to try again. `index` counts those of as many steps so far."""

    @abstractmethod
    def problem(self) -> Problem: ...


def generate(task: type[Puzzle], spec: ProblemSet) -> list[tuple[Puzzle, Problem]]:
    """Step counts take turns, so any first part of the list is spread over them.

    Each step count has its own random stream: asking for more never changes the earlier problems.
    """
    streams = [islice(_distinct(task, spec, steps), spec.per_step) for steps in spec.steps]
    return list(chain.from_iterable(zip(*streams, strict=True)))


def _distinct(task: type[Puzzle], spec: ProblemSet, steps: int) -> Iterator[tuple[Puzzle, Problem]]:
    rng, misses = Random(f"{spec.seed}/{steps}"), 0
    seen: set[str] = set()
    while misses < TRIES:
        puzzle = task.draw(spec, steps, len(seen), rng)
        if puzzle and (problem := puzzle.problem()).question not in seen:
            seen.add(problem.question)
            misses = 0
            yield puzzle, problem
        else:
            misses += 1
    advice = "Lower per_step or change steps"
    if spec.source == "arithmetic":
        advice += ", or raise largest"
    raise StudyError(
        f"{spec.title}: found only {len(seen):,} different problems of {steps} step(s), "
        f"not {spec.per_step:,}. {advice}."
    )
