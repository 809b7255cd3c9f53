"""A run's MLflow metrics, selected from its estimates. docs/mlflow.md defines each."""

import re
from collections import Counter
from collections.abc import Collection

from cotstudy.digest import digest
from cotstudy.scoring.attempt import Attempt
from cotstudy.scoring.cost import Prices
from cotstudy.scoring.estimates import estimates
from cotstudy.stats.estimates import Estimate

PREFIXES = {  # by topic
    "measures": "measure/",
    "accuracy_by_set": "accuracy_by_set/",
    "accuracy_by_class": "accuracy_by_class/",
    "accuracy_by_votes": "votes/accuracy_of_",
    "pass_at": "votes/pass_at_",
    "chance": "chance/",
    "errors": "errors/",
    "calculator": "calculator/",
}


def run_metrics(attempts: list[Attempt], prices: Prices | None = None) -> dict[str, float]:
    found = estimates(attempts, prices=prices)
    metrics = {key[1]: each.value for key, each in found.items() if key[0] == "cost"}
    for topic, prefix in PREFIXES.items():
        own = {str(key[1]): each.value for key, each in found.items() if key[0] == topic}
        metrics |= {prefix + safe: own[name] for name, safe in metric_names(own).items()}
    if "measure/accuracy" in metrics:
        metrics = {"accuracy": metrics.pop("measure/accuracy")} | metrics
    if numeric := [attempt.reading for attempt in attempts if attempt.kind.is_arithmetic]:
        rate = found.get(("true_equations", "all"), Estimate(0))
        metrics |= {"equations/written": rate.of, "equations/true": rate.count}
        for name in {name for reading in numeric for name in reading.original}:
            metrics[f"original/{name}"] = sum(reading.original.get(name, 0) for reading in numeric)
        if not all("hit_limit" in reading.original for reading in numeric):
            metrics.pop("original/hit_limit", None)
    return metrics


def metric_names(names: Collection[str]) -> dict[str, str]:
    """With only what MLflow allows. Names that would then be alike get a digest."""
    safe = {name: re.sub(r"[^\w-]", "_", name)[:100] for name in names}
    uses = Counter(safe.values())
    return {
        name: each if uses[each] == 1 or each == name else f"{each}-{digest(name, 6)}"
        for name, each in safe.items()
    }
