"""Numbers and names as the tables and sentences show them."""

from collections.abc import Iterable

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.contrasts import Contrast
from cotstudy.compare.summary import Summary
from cotstudy.experiment.schema import Prediction
from cotstudy.scoring.measures import MEASURES
from cotstudy.stats.estimates import Estimate
from cotstudy.stats.paired import Paired


def short_names(models: Iterable[str]) -> dict[str, str]:
    """Without their owner or folder, unless that would make two alike."""
    short = {model: model.rpartition("/")[2] for model in models}
    return short if len(set(short.values())) == len(short) else {model: model for model in short}


def percent(estimate: Estimate) -> str:
    return f"{estimate.value:.1%} ({100 * estimate.low:.1f} to {100 * estimate.high:.1f})"


def points(paired: Paired) -> str:
    return f"{100 * paired.difference:+.1f} ({100 * paired.low:+.1f} to {100 * paired.high:+.1f})"


def p_value(p: float | None) -> str:
    if p is None:
        return ""
    if p < 0.0001:
        return "<0.0001"
    return f"{p:.4f}" if f"{p:.2g}" == "0.05" else f"{p:.2g}"  # which side of 0.05 matters


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: Iterable[str]) -> str:
    *first, last = dict.fromkeys(names)
    return f"{', '.join(first)} and {last}" if first else last


def span(numbers: Iterable[float], form: str) -> str:
    """Such as "3 to 5", or "3" if they look alike."""
    ordered = sorted(numbers)
    return " to ".join(dict.fromkeys(format(n, form) for n in (ordered[0], ordered[-1])))


def measure_words(comparison: Comparison) -> str:
    """The measure as the object of a sentence."""
    measure = MEASURES[comparison.measure]
    if measure.label.startswith("accuracy"):
        return measure.label
    return f"the share of {measure.label}" if measure.scale == "yes-no" else f"the {measure.label}"


def model_name(comparison: Comparison, model: str) -> str:
    return short_names(run.model for run in comparison.runs)[model]


def name_of(comparison: Comparison, entry: Summary | Contrast) -> str:
    return f"{model_name(comparison, entry.model)} · {entry.condition}"


def control_name(comparison: Comparison) -> str:
    """With its model, if the runs that are set against it have another."""
    for test in comparison.tests:
        if test.control_model != test.model:
            return f"{model_name(comparison, test.control_model)} · {test.control}"
    return comparison.control


def claim(prediction: Prediction) -> str:
    side = "below" if prediction.below else "above"
    rule = f"{prediction.measure} of {prediction.condition} is {side} {prediction.bound}"
    return f"{prediction.claim} ({rule})" if prediction.claim else rule
