"""Copies the few metrics that matter most under names that MLflow's UI lists first.

The Compare page sorts a run's dozens of metrics by name, and shows only about six at once.
"""

from collections.abc import Mapping

from cotstudy.scoring.metrics import metric_names

PREFIX = "_summary/"  # An underscore sorts before the small letters.
SUMMARY_NAMES = {  # by the name of the metric that is copied
    "accuracy": "accuracy",
    "measure/cut_off": "cut_off",
    "price/per_1000": "price_per_1000",
    "measure/seconds": "seconds",
    "measure/tokens": "tokens",
}


def summary_metrics(metrics: Mapping[str, float], tested_measure: str) -> dict[str, float]:
    """Return copies of a run's main metrics, under names such as "_summary/accuracy".

    These are the accuracy, the costs, the share of cut-off replies, and `tested_measure`, by which
    the experiment compares its runs.
    """
    safe_name = metric_names([tested_measure])[tested_measure]
    names = {f"measure/{safe_name}": safe_name} | SUMMARY_NAMES
    return {PREFIX + name: metrics[metric] for metric, name in names.items() if metric in metrics}
