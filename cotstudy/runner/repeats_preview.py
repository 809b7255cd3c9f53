"""Says in `--dry-run` whether more repeats or more problems would let a study show more."""

from collections.abc import Iterator

from cotstudy.stats.power import smallest_difference
from cotstudy.stats.repeats import (
    smallest_difference_with_repeats,
    smallest_difference_without_noise,
)


def describe_repeats_or_problems(
    problems: int, tests: int, repeats: int, is_sampled: bool
) -> Iterator[str]:
    """Yield a paragraph on how repeats and further problems would lower the smallest difference.

    It follows the sentence that gives that difference for one reply to each problem. `tests` is the
    number of tests in the study, and `is_sampled` is false if every condition decodes greedily.
    """
    with_one_reply = smallest_difference(problems, tests) if tests else None
    if with_one_reply is None:
        return
    with_twice_the_problems = smallest_difference(2 * problems, tests) or with_one_reply
    # On very few problems, the test of shares needs more than the test of yes or no does.
    limit = min(with_one_reply, smallest_difference_without_noise(problems, tests))
    if repeats > 1:
        with_repeats = smallest_difference_with_repeats(problems, tests, repeats) or with_one_reply
        yield (
            f"That is for one reply to each problem. With {repeats} repeats it is about "
            f"{_points(min(with_repeats, with_one_reply))}, if the runs disagree mostly by the "
            f"luck of sampling. No number of repeats can show less than {_points(limit)}: "
            "that takes more problems."
        )
        return
    on_problems = f"Twice the problems would make it {_points(with_twice_the_problems)}."
    if is_sampled:
        yield f"{on_problems} Repeats would lower it too, but never below {_points(limit)}."
    else:
        yield f"{on_problems} Repeats would not help, since decoding is greedy."


def _points(difference: float) -> str:
    """Format a difference in accuracy as "13 points", or as "0.7 points" if it is small."""
    points = 100 * difference
    return f"{points:.0f} points" if points >= 2 else f"{points:.1f} points"
