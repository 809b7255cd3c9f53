"""A run's MLflow metrics, selected from its estimates. docs/mlflow.md defines each."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from cotstudy.digest import digest
from cotstudy.scoring.cost import Prices
from cotstudy.scoring.estimates import estimates
from cotstudy.scoring.repeats import all_repeats
from cotstudy.scoring.rows import Result
from cotstudy.stats.estimates import Estimate

LONGEST_NAME = 100  # characters, of one part of a metric's name
PREFIXES = {  # The metrics of each topic of estimates begin with its prefix.
    "measures": "measure/",
    "accuracy_by_set": "accuracy_by_set/",
    "accuracy_by_class": "accuracy_by_class/",
    "accuracy_by_field": "accuracy_by_field/",
    "accuracy_by_votes": "votes/accuracy_of_",
    "pass_at": "votes/pass_at_",
    "chance": "chance/",
    "errors": "errors/",
    "calculator": "calculator/",
}


def run_metrics(results: list[Result], prices: Prices | None = None) -> dict[str, float]:
    """Return the metrics that MLflow shows for a run, by name."""
    figures = estimates(results, prices=prices)
    values_by_topic: dict[str, dict[str, float]] = defaultdict(dict)
    # A key is a topic and then names, as in ("measures", "accuracy").
    for (topic, *names), figure in figures.items():
        if names:
            values_by_topic[topic][str(names[0])] = figure.value

    metrics = values_by_topic["cost"]  # These already have their full names.
    for topic, prefix in PREFIXES.items():
        metrics |= _prefixed(prefix, values_by_topic[topic])
    if "measure/accuracy" in metrics:  # Accuracy comes first, and has no prefix.
        metrics = {"accuracy": metrics.pop("measure/accuracy")} | metrics
    if any(result.kind.is_arithmetic and result.is_answer_read for result in results):
        rate = figures.get(("true_equations", "all"), Estimate(0))
        # The rate's `count` is the true equations, and its `denominator` all that were written.
        metrics |= {"equations/written": rate.denominator, "equations/true": rate.count}
    return metrics | _tally_metrics(results)


def _tally_metrics(results: list[Result]) -> dict[str, float]:
    """Sum the counts of each of the user's `@tally` functions, as metrics named "<tally>/<count>".

    A tally returns a dict of named counts for each repeat of a problem. A count that is None for
    any of them is unknown, and gets no metric.
    """
    counts_by_tally: dict[str, dict[str, list[int | None]]] = defaultdict(lambda: defaultdict(list))
    for repeat in all_repeats(results):
        # `repeat.row` is the repeat's winning sample, or its only one.
        for tally, repeat_counts in repeat.row.tallies.items():
            for name, count in repeat_counts.items():
                counts_by_tally[tally][name].append(count)
    metrics: dict[str, float] = {}
    for tally, safe_name in metric_names(counts_by_tally).items():
        sums = {
            name: sum(filter(None, counts))
            for name, counts in counts_by_tally[tally].items()
            if None not in counts
        }
        metrics |= _prefixed(f"{safe_name}/", sums)
    return metrics


def _prefixed(prefix: str, figures: Mapping[str, float]) -> dict[str, float]:
    """Return the figures as metrics, with each name made safe for MLflow and given the prefix."""
    return {prefix + safe_name: figures[name] for name, safe_name in metric_names(figures).items()}


def metric_names(names: Collection[str]) -> dict[str, str]:
    """Map each name to one that MLflow allows in a metric: "a b" becomes "a_b".

    A name that would then collide with another gets a digest too, unless it needed no change.
    """
    safe_names = {name: re.sub(r"[^\w-]", "_", name)[:LONGEST_NAME] for name in names}
    use_counts = Counter(safe_names.values())
    unique_names = {}
    for name, safe_name in safe_names.items():
        needs_digest = use_counts[safe_name] > 1 and safe_name != name
        unique_names[name] = f"{safe_name}-{digest(name, 6)}" if needs_digest else safe_name
    return unique_names
