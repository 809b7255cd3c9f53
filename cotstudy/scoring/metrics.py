"""A run's MLflow metrics. docs/mlflow.md defines each. What is unknown is absent, not zero."""

import re
from collections import Counter, defaultdict
from statistics import fmean

from cotstudy.chains.analysis import ERROR_KINDS
from cotstudy.scoring.chance import chance
from cotstudy.scoring.item import Cost, Item, vote
from cotstudy.scoring.measures import MEASURES, calculator_accuracy, values
from cotstudy.scoring.original import known_original_counts


def run_metrics(items: list[Item]) -> dict[str, float]:
    metrics: dict[str, float] = {}
    for name in MEASURES:
        if measured := values(name, items):
            metrics[name if name == "accuracy" else f"measure/{name}"] = fmean(measured.values())
    for name, members in by_problem_set(items).items():
        key = re.sub(r"[^\w-]", "_", name, flags=re.ASCII)
        metrics[f"accuracy_by_set/{key}"] = fmean(values("accuracy", members).values())
    kinds = Counter(item.chain.error_kind for item in items)
    equations = [equation for item in items for equation in item.chain.distinct_equations]
    groups: dict[str, dict] = {
        "chance": vars(chance(items)),
        "calculator": calculator_changes(items),
        "equations": {"written": len(equations), "true": sum(each.true for each in equations)},
        "errors": {kind.replace(" ", "_"): kinds[kind] for kind in ERROR_KINDS},
        "original": known_original_counts(items),
        "votes": {f"accuracy_of_{size}": fmean(right) for size, right in by_votes(items).items()},
    }
    for group, figures in groups.items():
        metrics |= {f"{group}/{name}": value for name, value in figures.items()}
    return metrics | cost_metrics(items)


def by_problem_set(items: list[Item]) -> dict[str, list[Item]]:
    sets = defaultdict(list)
    for item in items:
        sets[item.problem.problem_set].append(item)
    return sets


def calculator_changes(items: list[Item]) -> dict[str, int]:
    pairs = Counter((bool(item.chain.correct), calculator_accuracy(item)) for item in items)
    return {"fixed": pairs[False, True], "broken": pairs[True, False]}


def by_votes(items: list[Item]) -> dict[int, list[bool]]:
    """Whether each problem is right when only its first samples vote. Empty without voting."""
    samples = len(items[0].samples)
    return {
        size: [bool(item.samples[vote(item.samples[:size])].correct) for item in items]
        for size in range(1, samples + 1)
        if samples > 1
    }


def hardware_used(items: list[Item]) -> list[str]:
    segments = (segment for item in items for reply in item.replies for segment in reply.segments)
    return sorted({segment.hardware for segment in segments if segment.hardware})


def cost_metrics(items: list[Item]) -> dict[str, float]:
    costs = [item.cost for item in items if item.cost]
    if len(costs) < len(items):
        return {}
    total = Cost(**{name: sum(vars(cost)[name] for cost in costs) for name in vars(Cost())})
    cut_off = (cost for item, cost in zip(items, costs, strict=True) if item.cut_off)
    return {
        "time/total_seconds": total.total_seconds,
        "time/prompt_seconds": total.prompt_seconds,
        "time/useful_seconds": total.useful_seconds,
        "time/loop_seconds": total.loop_seconds,
        "time/loop_share": total.loop_seconds / (total.total_seconds or 1),
        "time/cut_off_seconds": sum(cost.total_seconds for cost in cut_off),
        "tokens/useful": total.useful_tokens,
        "tokens/loop": total.loop_tokens,
        "tokens/loop_share": total.loop_tokens / (total.loop_tokens + total.useful_tokens or 1),
    }
