"""Counts and pairs the repeats of problems.

A repeat is one asking of a problem: a single reply, or several replies that vote. A problem that
was asked once is its own only repeat, so these functions serve every run.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from fractions import Fraction
from itertools import cycle
from statistics import variance
from typing import TypeVar

from cotstudy.scoring.rows import Result

Category = TypeVar("Category")


def all_repeats(results: Iterable[Result]) -> list[Result]:
    """Return the result of every repeat of these problems, in one list."""
    return [repeat for result in results for repeat in result.repeats]


def without_failed_repeats(results: Iterable[Result]) -> list[Result]:
    """Return each problem's mean over only those repeats in which no request failed.

    A request that the server failed costs nothing, and would make its problem look cheap. A problem
    is left out if all its repeats failed.
    """
    answered_results = []
    for result in results:
        answered = [repeat for repeat in result.repeats if "failed" not in repeat.no_answer_causes]
        if len(answered) == len(result.repeats):
            answered_results.append(result)
        elif answered:
            answered_results.append(Result.mean_of(answered))
    return answered_results


def count_problems(
    results: Iterable[Result], categories_of: Callable[[Result], Iterable[Category]]
) -> dict[Category, float]:
    """Count the problems in each category, such as each kind of error, the commonest first.

    `categories_of` returns the categories that one repeat of a problem falls in. A problem counts
    as 1, which its repeats share equally. For example, a problem that is cut off in two of its
    eight repeats adds 0.25 to that category.
    """
    counts: dict[Category, Fraction] = defaultdict(Fraction)
    for result in results:
        for repeat in result.repeats:
            for category in categories_of(repeat):
                counts[category] += Fraction(1, len(result.repeats))
    commonest_first = sorted(counts, key=lambda category: -counts[category])
    return {category: _as_plain_number(counts[category]) for category in commonest_first}


def _as_plain_number(count: Fraction) -> float:
    """Return a whole count as an int, so that it prints as "3" and not as "3.0"."""
    return int(count) if count.denominator == 1 else float(count)


def paired_repeats(result: Result, control: Result) -> list[tuple[Result, Result]]:
    """Pair each repeat of a problem with one of the control's repeats of the same problem.

    The first goes with the first, and so on. If the control has fewer, its repeats are used again.
    """
    return list(zip(result.repeats, cycle(control.repeats)))


def sampling_variance(result: Result, measure: str) -> float | None:
    """Estimate how much a problem's mean would vary if all its repeats were sampled anew.

    This is the squared standard error of the mean. It takes two repeats with a value to estimate
    it, so with fewer the result is None.
    """
    values = [
        float(repeat.values[measure]) for repeat in result.repeats if measure in repeat.values
    ]
    if len(values) < 2:
        return None
    return variance(values) / len(values)
