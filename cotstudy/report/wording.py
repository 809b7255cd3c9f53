"""Numbers and names as the tables and sentences show them."""

from collections.abc import Iterable

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.contrasts import Contrast
from cotstudy.compare.stats import Estimate, Paired
from cotstudy.compare.summary import Summary
from cotstudy.experiment.schema import Prediction


def short_names(models: Iterable[str]) -> dict[str, str]:
    """Without their owner or folder, unless that would make two alike."""
    short = {model: model.rpartition("/")[2] for model in models}
    return short if len(set(short.values())) == len(short) else {model: model for model in short}


def percent(estimate: Estimate) -> str:
    return f"{estimate.value:.1%} ({100 * estimate.low:.1f} to {100 * estimate.high:.1f})"


def points(paired: Paired) -> str:
    return f"{100 * paired.difference:+.1f} ({100 * paired.low:+.1f} to {100 * paired.high:+.1f})"


def p_value(p: float | None) -> str:
    return "" if p is None else "<0.0001" if p < 0.0001 else f"{p:.2g}"


def model_name(comparison: Comparison, model: str) -> str:
    return short_names(run.model for run in comparison.runs)[model]


def name_of(comparison: Comparison, entry: Summary | Contrast) -> str:
    return f"{model_name(comparison, entry.model)} · {entry.condition}"


def claim(prediction: Prediction) -> str:
    side = "below" if prediction.below else "above"
    rule = f"{prediction.metric} of {prediction.condition} is {side} {prediction.bound}"
    return f"{prediction.claim} ({rule})" if prediction.claim else rule
