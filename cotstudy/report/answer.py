"""Chooses the verdicts that a comparison opens with, and puts them in order.

The verdicts on predictions are worded here. Those on the tests, on hints and on the cheapest
condition come from `verdicts.py`, `hints.py` and `cheapest.py`.
"""

from collections import defaultdict
from collections.abc import Iterator

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.contrasts import Contrast
from cotstudy.compare.predictions import PredictionOutcome
from cotstudy.compare.study import listed
from cotstudy.report.cheapest import cheapest_verdicts, cost_matters, varies_thinking
from cotstudy.report.corrections import corrected_verdicts
from cotstudy.report.hints import hint_verdicts
from cotstudy.report.verdicts import (
    Verdict,
    explain_threat,
    primary_verdicts,
    secondary_model_verdicts,
)
from cotstudy.report.wording import (
    caveat_clause,
    format_difference,
    format_interval,
    format_mean,
    interval_name,
)

OUTCOME_SENTENCES = {
    "held": "This prediction held.",
    "refuted": "This prediction is refuted.",
    "undecided": "This prediction is undecided.",
    "cannot tell": "We cannot tell whether this prediction held.",
}


def headline_verdicts(comparison: Comparison) -> list[Verdict]:
    """Return the verdicts that answer the experiment's question, the most important first.

    Verdicts on a hint's effect come first. The tests and the user's predictions follow, with the
    predictions first if one of them is about the tested measure. The verdicts on cost come last,
    but if the experiment varies the amount of thinking they come right after the hints.
    """
    on_hints = list(hint_verdicts(comparison))
    on_predictions = list(_prediction_verdicts(comparison))
    on_tests = primary_verdicts(comparison) + corrected_verdicts(comparison)
    on_cost = cheapest_verdicts(comparison) if cost_matters(comparison) else []

    outcomes = comparison.prediction_outcomes
    has_other_answer = bool(on_hints) or any(outcome.observed for outcome in outcomes)
    if has_other_answer and not _has_test_beyond_hints(comparison):
        # These verdicts would only repeat those on the hints, or say that nothing can be tested.
        on_tests = []

    if any(outcome.prediction.measure == comparison.measure for outcome in outcomes):
        main_verdicts = [*on_predictions, *on_tests]
    else:
        main_verdicts = [*on_tests, *on_predictions]
    if varies_thinking(comparison):
        return [*on_hints, *on_cost, *main_verdicts]
    return [*on_hints, *main_verdicts, *on_cost]


def _is_in_hint_verdict(test: Contrast) -> bool:
    """Tell whether a hint's verdict reports this test, as it does if the control has no hint."""
    is_hint_test = test.family == "primary" and test.measure == "hint_followed"
    return is_hint_test and ("hint", "unprompted") in test.arm.estimates


def _has_test_beyond_hints(comparison: Comparison) -> bool:
    """Tell whether any of the main tests is not already reported in a verdict on a hint."""
    tests = comparison.family("primary") or comparison.family("models")
    return not all(_is_in_hint_verdict(test) for test in tests)


def secondary_verdicts(comparison: Comparison) -> list[Verdict]:
    """Return the verdicts that the headline leaves out: between models, and on cost."""
    on_models = secondary_model_verdicts(comparison)
    if cost_matters(comparison):  # The verdicts on cost are then in the headline.
        return on_models
    return on_models + cheapest_verdicts(comparison)


def _prediction_verdicts(comparison: Comparison) -> Iterator[Verdict]:
    """Yield the verdicts on the predictions. Those with the same claim and outcome share one."""
    groups = defaultdict(list)
    for outcome in comparison.prediction_outcomes:
        claim = outcome.prediction.claim or outcome.claim  # Prefer the user's own words.
        groups[claim, outcome.verdict].append(outcome)

    for (claim, verdict), outcomes in groups.items():
        models = [comparison.short_model_names[outcome.model] for outcome in outcomes]
        evidence = [_prediction_evidence(comparison, outcome) for outcome in outcomes]
        if len(set(models)) > 1:
            evidence = [f"{model}: {text}" for model, text in zip(models, evidence, strict=True)]
        full_stop = "" if claim.endswith((".", "?", "!")) else "."
        sentence = f"{listed(models)}: “{claim}”{full_stop} {OUTCOME_SENTENCES[verdict]}"
        yield Verdict(sentence, " ".join(evidence))


def _prediction_evidence(comparison: Comparison, outcome: PredictionOutcome) -> str:
    """Say what was measured for a prediction, or why there is no number to give."""
    prediction = outcome.prediction
    estimate = outcome.observed
    if outcome.threat:  # A flaw in the runs would make the numbers misleading.
        return explain_threat(outcome.threat)
    if not estimate:
        return f"No reply of {prediction.condition} has {prediction.measure}."

    if prediction.threshold is None:  # It predicts a difference from the condition `bound`.
        value = f"{format_difference(estimate)} against {prediction.bound}"
        ends = format_interval(estimate, sign="+")
    else:
        value = format_mean(estimate)
        ends = format_interval(estimate)
    measure = comparison.measures[prediction.measure]
    text = (
        f"In {measure.phrase or measure.label}, {prediction.condition} has {value} "
        f"({interval_name(estimate.is_amount)} {ends}){caveat_clause(outcome)}."
    )
    if outcome.fails_holm:
        text += " That is not enough after Holm's adjustment."
    return text
