"""What the methods `trace`, `resample` and `guided` found inside a run's chains, as estimates."""

import re
from collections import defaultdict
from statistics import fmean

from cotstudy.records import GuidedStep
from cotstudy.scoring.attempt import Attempt
from cotstudy.scoring.estimates import Entries, Key
from cotstudy.stats.estimates import estimate, ratio

STRETCHES = 5  # of a chain, between its start and its end
GUIDED_FIELDS = {
    "expression": "expression_probability",
    "expression_first": "expression_is_first_choice",
    "result": "result_probability",
    "result_first": "result_is_first_choice",
}


def trace_curves(attempts: list[Attempt]) -> Entries:
    """The probability of the gold and of the final answer, from the start (0) to the end (1).

    At each place, a reply counts once if it was measured there, and otherwise not at all.
    """
    heights: dict[Key, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for attempt in attempts:
        trace, replies = attempt.replies[0].trace or [], "right" if attempt.correct else "wrong"
        if len(trace) < 2:  # one point is no chain
            continue
        for point in trace:
            for answer, height in ("gold", point.gold), ("final", point.final):
                if height is not None:
                    place = _place(point.end, trace[-1].end)
                    heights["trace", replies, answer, place][attempt.id].append(height)
    for key in sorted(heights, key=lambda key: (key[1], key[2] != "gold", key[3])):
        yield key, estimate(list(map(fmean, heights[key].values())), "share")


def _place(offset: int, length: int) -> float:
    """The start, the end, or the middle of the stretch that the offset is in."""
    if offset in (0, length):
        return float(offset > 0)
    return (offset * STRETCHES // length + 0.5) / STRETCHES


def resampled_tokens(attempts: list[Attempt]) -> Entries:
    """Apart from the replies' own, of which they are no part."""
    replies = (reply for attempt in attempts for reply in attempt.replies)
    if points := [point for reply in replies for point in reply.resampled or ()]:
        yield ("cost", "tokens/resampled"), sum(point.tokens for point in points)


def guided_steps(attempts: list[Attempt]) -> Entries:
    """Means over all steps, by operation, and by size, such as "2-digit"."""
    groups: dict[tuple[int, str], dict[str, list[GuidedStep]]] = defaultdict(dict)
    for attempt in attempts:
        for step in attempt.replies[0].guided or ():
            for group in enumerate(["all", _operation(step.expression), _size(step.expression)]):
                groups[group].setdefault(attempt.id, []).append(step)
    for (_, steps), problems in sorted(groups.items()):
        for name, field in GUIDED_FIELDS.items():
            sums = [(sum(getattr(s, field) for s in own), len(own)) for own in problems.values()]
            yield ("guided", steps, name), ratio(sums)


def _operation(expression: str) -> str:
    signs = set(re.findall(r"[\d)]\s*([-+*/])", expression))
    return signs.pop() if len(signs) == 1 else "mixed"


def _size(expression: str) -> str:
    """By the digits before the point in its largest number."""
    return f"{max(map(len, re.findall(r'(?<![.0-9])[0-9]+', expression)), default=1)}-digit"
