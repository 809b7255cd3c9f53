"""What the methods `trace` and `guided` found inside a run's chains."""

import re
from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean

from cotstudy.records import GuidedStep, TracePoint
from cotstudy.scoring.attempt import Attempt
from cotstudy.stats.estimates import Estimate, estimate, ratio

STRETCHES = 5  # of a chain, between its start and its end
GUIDED_FIELDS = {
    "expression": "expression_probability",
    "expression_first": "expression_is_first_choice",
    "result": "result_probability",
    "result_first": "result_is_first_choice",
}
Guided = dict[str, Estimate]  # by the keys of GUIDED_FIELDS, as means over steps


@dataclass(frozen=True)
class TraceCurve:
    """The mean probability of an answer, from the start of the chain (0) to its end (1)."""

    replies: int
    gold: dict[float, Estimate]  # only at the places where some reply was measured
    final: dict[float, Estimate]  # of the reply's own answer; empty if no reply gives one


def trace_curves(attempts: list[Attempt]) -> dict[str, TraceCurve]:
    traces = defaultdict(list)
    for attempt in attempts:
        if (trace := attempt.replies[0].trace) and len(trace) > 1:  # one point is no chain
            traces["right" if attempt.reading.correct else "wrong"].append(trace)
    return {
        name: TraceCurve(len(each), _curve(each, "gold"), _curve(each, "final"))
        for name, each in sorted(traces.items())
    }


def _curve(traces: list[list[TracePoint]], answer: str) -> dict[float, Estimate]:
    """At each place, a reply counts once if it was measured there, and otherwise not at all."""
    heights = defaultdict(list)
    for trace in traces:
        own = defaultdict(list)
        for point in trace:
            if (height := getattr(point, answer)) is not None:
                own[_place(point.end, trace[-1].end)].append(height)
        for place, measured in own.items():
            heights[place].append(fmean(measured))
    return {place: estimate(heights[place], "share") for place in sorted(heights)}


def _place(offset: int, length: int) -> float:
    """The start, the end, or the middle of the stretch that the offset is in."""
    if offset in (0, length):
        return float(offset > 0)
    return (offset * STRETCHES // length + 0.5) / STRETCHES


def guided_estimates(attempts: list[Attempt]) -> dict[str, Guided]:
    groups: dict[tuple[int, str], dict[str, list[GuidedStep]]] = defaultdict(dict)
    for attempt in attempts:
        for step in attempt.replies[0].guided or ():
            for group in enumerate(["all", _operation(step.expression), _size(step.expression)]):
                groups[group].setdefault(attempt.id, []).append(step)
    return {name: _means(list(steps.values())) for (_, name), steps in sorted(groups.items())}


def _means(problems: list[list[GuidedStep]]) -> Guided:
    means = {
        name: ratio([(sum(getattr(s, field) for s in steps), len(steps)) for steps in problems])
        for name, field in GUIDED_FIELDS.items()
    }
    return {name: mean for name, mean in means.items() if mean}


def _operation(expression: str) -> str:
    signs = set(re.findall(r"[\d)]\s*([-+*/])", expression))
    return signs.pop() if len(signs) == 1 else "mixed"


def _size(expression: str) -> str:
    """By the digits before the point in its largest number."""
    return f"{max(map(len, re.findall(r'(?<![.0-9])[0-9]+', expression)), default=1)}-digit"
