"""A run's MLflow metrics. docs/mlflow.md defines each. What is unknown is absent, not zero."""

import re
from collections import Counter, defaultdict
from statistics import fmean

from cotstudy.chains.analysis import ERROR_KINDS
from cotstudy.scoring.attempt import Attempt, values
from cotstudy.scoring.chance import chance
from cotstudy.scoring.cost import seconds_in, total


def run_metrics(attempts: list[Attempt]) -> dict[str, float]:
    metrics: dict[str, float] = {}
    for name in attempts[0].measures:
        if measured := values(name, attempts):
            metrics[name if name == "accuracy" else f"measure/{name}"] = fmean(measured.values())
    for name, members in by_problem_set(attempts).items():
        key = re.sub(r"[^\w-]", "_", name, flags=re.ASCII)
        metrics[f"accuracy_by_set/{key}"] = fmean(values("accuracy", members).values() or [0])
    groups: dict[str, dict] = {
        "chance": vars(chance(attempts)),
        "errors": {kind.replace(" ", "_"): n for kind, n in _error_counts(attempts).items()},
        "votes": {
            f"accuracy_of_{size}": fmean(right) for size, right in by_votes(attempts).items()
        },
    }
    if numeric := [attempt for attempt in attempts if attempt.kind.is_arithmetic]:
        pairs = [pair for attempt in numeric for pair in attempt.reading.equations.values()]
        groups["equations"] = {
            "written": sum(n for _, n in pairs),
            "true": sum(n for n, _ in pairs),
        }
        groups["calculator"] = calculator_changes(numeric)
        groups["original"] = _original_counts(numeric)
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
    counts = Counter(attempt.reading.error_kind for attempt in attempts)
    has_numbers = any(attempt.kind.is_arithmetic for attempt in attempts)
    return {kind: counts[kind] for kind in (ERROR_KINDS if has_numbers else ["unfinished"])}


def _original_counts(attempts: list[Attempt]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for attempt in attempts:
        counts.update(attempt.reading.original)
    if any("hit_limit" not in attempt.reading.original for attempt in attempts):
        del counts["hit_limit"]
    return counts


def calculator_changes(attempts: list[Attempt]) -> dict[str, int]:
    pairs = Counter(
        (a.reading.correct, a.reading.values.get("calculator_accuracy")) for a in attempts
    )
    return {"fixed": pairs[False, True], "broken": pairs[True, False]}


def by_votes(attempts: list[Attempt]) -> dict[int, list[bool]]:
    """Whether each problem is right when only its first samples vote. Empty without voting."""
    if len(attempts[0].replies) == 1:
        return {}
    rows = [attempt.reading.right_by_votes for attempt in attempts]
    sizes = range(1, len(rows[0]) + 1)
    return {size: [row[:size][-1] for row in rows] for size in sizes}


def hardware_used(attempts: list[Attempt]) -> list[str]:
    return sorted({each.hardware for a in attempts for each in a.segments if each.hardware})


def cost_metrics(attempts: list[Attempt]) -> dict[str, float]:
    cost, metrics = total([attempt.reading.cost for attempt in attempts]), {}
    for key, amount in cost.items():
        part, unit = key.rsplit("_", 1)
        metrics[f"time/{key}" if unit == "seconds" else f"tokens/{part}"] = amount
    if "loop_seconds" in cost:
        cut_off = [each.reading.cost for each in attempts if each.reading.values.get("cut_off")]
        metrics["time/total_seconds"] = seconds_in(cost)
        metrics["time/loop_share"] = cost["loop_seconds"] / (seconds_in(cost) or 1)
        metrics["time/cut_off_seconds"] = sum(map(seconds_in, cut_off))
    if "loop_tokens" in cost:
        generated = cost["loop_tokens"] + cost["useful_tokens"]
        metrics["tokens/loop_share"] = cost["loop_tokens"] / (generated or 1)
    return metrics
