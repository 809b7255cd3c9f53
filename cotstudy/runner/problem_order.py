"""Fixes the random order in which `--until-decided` asks the problems, whatever their file's."""

from dataclasses import replace

from cotstudy.digest import digest
from cotstudy.records import Problem
from cotstudy.tasks.sets import LoadedProblems


def order_key(problem: Problem) -> str:
    """Return a sort key that shuffles problems, in the same way in every command."""
    return digest(["turn", problem.id])


def slice_of_random_order(loaded: LoadedProblems, start: int, end: int | None) -> LoadedProblems:
    """Shuffle the problems, always in the same way, and keep those in the slice `start:end`.

    The chosen problems are returned in their original order, so that each problem set stays
    together.
    """
    shuffled_problems = sorted(loaded.problems, key=order_key)
    ids = {problem.id for problem in shuffled_problems[start:end]}
    return replace(loaded, problems=[problem for problem in loaded.problems if problem.id in ids])
