"""Says in `--dry-run` whether more repeats or more problems would let a study show more."""

from collections.abc import Iterator

from cotstudy.stats.power import smallest_difference
from cotstudy.stats.repeats import (
    smallest_difference_with_repeats,
    smallest_difference_without_noise,
)


def describe_repeats_or_problems(
    problem_count: int, test_count: int, repeats: int, is_sampled: bool
) -> Iterator[str]:
    """Yield a paragraph on whether more repeats or more problems would make a study more sensitive.

    Sensitivity is the smallest difference in accuracy that the tests can detect. `repeats` is how
    often each problem is asked. `is_sampled` is false if every condition decodes greedily.
    """
    with_one_reply = smallest_difference(problem_count, test_count) if test_count else None
    if with_one_reply is None:
        return
    with_twice_the_problems = smallest_difference(2 * problem_count, test_count) or with_one_reply
    # Repeats are analysed by another test, which can be the weaker one on very few problems. So no
    # figure for repeats is shown as worse than the figure for one reply.
    without_noise = smallest_difference_without_noise(problem_count, test_count)
    with_endless_repeats = min(with_one_reply, without_noise)
    if repeats > 1:
        with_repeats = (
            smallest_difference_with_repeats(problem_count, test_count, repeats) or with_one_reply
        )
        yield (
            f"That is for one reply to each problem. With {repeats} repeats it is about "
            f"{_points(min(with_repeats, with_one_reply))}, if the runs disagree mostly by the "
            "luck of sampling. No number of repeats can show less than "
            f"{_points(with_endless_repeats)}: that takes more problems."
        )
        return
    on_problems = f"Twice the problems would make it {_points(with_twice_the_problems)}."
    if is_sampled:
        floor = _points(with_endless_repeats)
        yield f"{on_problems} Repeats would lower it too, but never below {floor}."
    else:
        yield f"{on_problems} Repeats would not help, since decoding is greedy."


def _points(difference: float) -> str:
    """Format a difference in accuracy as "13 points", or as "0.7 points" if it is small."""
    points = 100 * difference
    return f"{points:.0f} points" if points >= 2 else f"{points:.1f} points"
