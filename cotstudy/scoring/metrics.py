"""A run's MLflow metrics. docs/mlflow.md defines each. What is unknown is absent, not zero."""

import re
from collections import Counter, defaultdict
from statistics import fmean

from cotstudy.chains.analysis import ERROR_KINDS
from cotstudy.scoring.attempt import Attempt, Cost, vote
from cotstudy.scoring.chance import chance
from cotstudy.scoring.measures import MEASURES, calculator_accuracy, values
from cotstudy.scoring.original import known_original_counts


def run_metrics(attempts: list[Attempt]) -> dict[str, float]:
    metrics: dict[str, float] = {}
    for name in MEASURES:
        if measured := values(name, attempts):
            metrics[name if name == "accuracy" else f"measure/{name}"] = fmean(measured.values())
    for name, members in by_problem_set(attempts).items():
        key = re.sub(r"[^\w-]", "_", name, flags=re.ASCII)
        metrics[f"accuracy_by_set/{key}"] = fmean(values("accuracy", members).values())
    groups: dict[str, dict] = {
        "chance": vars(chance(attempts)),
        "errors": {kind.replace(" ", "_"): n for kind, n in _error_counts(attempts).items()},
        "votes": {
            f"accuracy_of_{size}": fmean(right) for size, right in by_votes(attempts).items()
        },
    }
    if numeric := [attempt for attempt in attempts if attempt.kind.is_arithmetic]:
        truths = [each.true for attempt in numeric for each in attempt.chain.distinct_equations]
        groups["equations"] = {"written": len(truths), "true": sum(truths)}
        groups["calculator"] = calculator_changes(numeric)
        groups["original"] = known_original_counts(numeric)
    for group, figures in groups.items():
        metrics |= {f"{group}/{name}": n for name, n in figures.items() if n is not None}
    return metrics | cost_metrics(attempts)


def by_problem_set(attempts: list[Attempt]) -> dict[str, list[Attempt]]:
    sets = defaultdict(list)
    for attempt in attempts:
        sets[attempt.problem.problem_set].append(attempt)
    return sets


def _error_counts(attempts: list[Attempt]) -> dict[str, int]:
    """Of an answer that is no number, we can tell only that it is missing."""
    counts = Counter(attempt.chain.error_kind for attempt in attempts)
    has_numbers = any(attempt.kind.is_arithmetic for attempt in attempts)
    return {kind: counts[kind] for kind in (ERROR_KINDS if has_numbers else ["unfinished"])}


def calculator_changes(attempts: list[Attempt]) -> dict[str, int]:
    pairs = Counter(
        (bool(attempt.chain.correct), calculator_accuracy(attempt)) for attempt in attempts
    )
    return {"fixed": pairs[False, True], "broken": pairs[True, False]}


def by_votes(attempts: list[Attempt]) -> dict[int, list[bool]]:
    """Whether each problem is right when only its first samples vote. Empty without voting."""
    samples = len(attempts[0].samples)
    if samples == 1:
        return {}
    return {
        size: [bool(attempt.samples[vote(attempt.samples[:size])].correct) for attempt in attempts]
        for size in range(1, samples + 1)
    }


def hardware_used(attempts: list[Attempt]) -> list[str]:
    segments = (
        segment for attempt in attempts for reply in attempt.replies for segment in reply.segments
    )
    return sorted({segment.hardware for segment in segments if segment.hardware})


def cost_metrics(attempts: list[Attempt]) -> dict[str, float]:
    costs = [attempt.cost for attempt in attempts if attempt.cost]
    if len(costs) < len(attempts):
        return {}
    total = Cost(**{name: sum(vars(cost)[name] for cost in costs) for name in vars(Cost())})
    cut_off = (cost for attempt, cost in zip(attempts, costs, strict=True) if attempt.cut_off)
    return {
        "time/total_seconds": total.total_seconds,
        "time/prompt_seconds": total.prompt_seconds,
        "time/useful_seconds": total.useful_seconds,
        "time/thinking_seconds": total.thinking_seconds,
        "time/loop_seconds": total.loop_seconds,
        "time/loop_share": total.loop_seconds / (total.total_seconds or 1),
        "time/cut_off_seconds": sum(cost.total_seconds for cost in cut_off),
        "tokens/useful": total.useful_tokens,
        "tokens/thinking": total.thinking_tokens,
        "tokens/loop": total.loop_tokens,
        "tokens/loop_share": total.loop_tokens / (total.loop_tokens + total.useful_tokens or 1),
    }
