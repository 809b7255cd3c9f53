"""What the methods `trace` and `guided` found inside a run's chains."""

import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from cotstudy.records import GuidedStep, TracePoint
from cotstudy.scoring.attempt import Attempt
from cotstudy.stats.estimates import Estimate, estimate, ratio

POSITIONS = [tenth / 10 for tenth in range(11)]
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
    positions: list[float]
    gold: list[Estimate]
    final: list[Estimate]  # of the reply's own answer; empty if no reply gives one


def trace_curves(attempts: list[Attempt]) -> dict[str, TraceCurve]:
    traces = defaultdict(list)
    for attempt in attempts:
        if (trace := attempt.reply.trace) and len(trace) > 1:  # one point is no chain
            traces["right" if attempt.chain.correct else "wrong"].append(trace)
    return {
        name: TraceCurve(len(each), POSITIONS, _curve(each, "gold"), _curve(each, "final"))
        for name, each in sorted(traces.items())
    }


def _curve(traces: list[list[TracePoint]], answer: str) -> list[Estimate]:
    curves = [
        np.interp(POSITIONS, [p.end / trace[-1].end for p in trace], heights)
        for trace in traces
        if None not in (heights := [getattr(point, answer) for point in trace])
    ]
    return [estimate(column.tolist(), "share") for column in np.transpose(curves)]


def guided_estimates(attempts: list[Attempt]) -> dict[str, Guided]:
    groups: dict[tuple[int, str], dict[str, list[GuidedStep]]] = defaultdict(dict)
    for attempt in attempts:
        for step in attempt.reply.guided or ():
            for group in enumerate(["all", _operation(step.expression), _size(step.expression)]):
                groups[group].setdefault(attempt.problem.id, []).append(step)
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
