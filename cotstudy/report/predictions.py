"""Words whether the predictions in an experiment's file held.

A prediction sets a condition against its `bound`: a number, which is then also its `threshold`, or
another condition. An *outcome* is what became of one prediction for one model.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.predictions import PredictionOutcome, claim_of, untested_predictions
from cotstudy.compare.study import listed
from cotstudy.experiment.schema import Prediction
from cotstudy.report.verdicts import ComparedPair, Verdict, cannot_tell_verdict
from cotstudy.report.wording import (
    capitalized,
    caveat_clause,
    counted,
    format_interval,
    format_mean,
    higher_or_lower,
    interval_in_words,
    interval_name,
)
from cotstudy.stats.estimates import Estimate

OUTCOME_SENTENCES = {
    "held": "This prediction held.",
    "refuted": "This prediction is refuted.",
    "undecided": "There are too few problems to tell whether this prediction holds.",
}


def prediction_verdicts(comparison: Comparison) -> list[Verdict]:
    """Return the verdicts on the predictions, with those that are `cannot tell` last.

    Outcomes with the same claim and verdict share a sentence. So do all those that the same flaw in
    the runs, such as cut-off replies, keeps from being decided.
    """
    by_claim = defaultdict(list)
    by_threat = defaultdict(list)
    for outcome in comparison.prediction_outcomes:
        if outcome.threat:
            by_threat[outcome.threat.label].append(outcome)
        else:
            by_claim[_users_words(outcome), outcome.verdict].append(outcome)
    return [
        *(_shared_verdict(comparison, outcomes) for outcomes in by_claim.values()),
        *(_threatened_verdict(comparison, outcomes) for outcomes in by_threat.values()),
    ]


def failed_checks(comparison: Comparison, models: Sequence[str]) -> Iterator[str]:
    """Yield a line for each prediction that did not hold, or that has no run to be tested on.

    `models` are those that a prediction is about if it names none.
    """
    outcomes = comparison.prediction_outcomes
    for outcome in outcomes:
        if outcome.verdict != "held":
            verdict = outcome.verdict if outcome.observed or outcome.threat else "not tested"
            yield f"{verdict} for {comparison.short_model_names[outcome.model]}: {outcome.claim}"
    for prediction, model in untested_predictions(comparison, outcomes, models):
        yield f"no finished run for {model}: {claim_of(prediction)}"


def _users_words(outcome: PredictionOutcome) -> str:
    """Return the user's own sentence for a prediction, or else the one made from its keys."""
    return outcome.prediction.claim or outcome.claim


def _shared_verdict(comparison: Comparison, outcomes: list[PredictionOutcome]) -> Verdict:
    """Return one verdict for outcomes that have the same claim and result, with their figures."""
    models = [comparison.short_model_names[outcome.model] for outcome in outcomes]
    details = [_describe_interval(comparison, outcome) for outcome in outcomes if outcome.observed]
    claim = _users_words(outcomes[0])
    full_stop = "" if claim.endswith((".", "?", "!")) else "."
    if any(outcome.observed for outcome in outcomes):
        outcome_sentence = OUTCOME_SENTENCES[outcomes[0].verdict]
    else:
        outcome_sentence = "This prediction is not tested."
    sentence = f"{listed(models)}: “{claim}”{full_stop} {outcome_sentence}"
    evidence = " ".join(_evidence(comparison, outcomes))
    return Verdict(sentence, evidence, " ".join(details), pairs=_pairs_reported(outcomes))


def _pairs_reported(outcomes: list[PredictionOutcome]) -> frozenset[ComparedPair]:
    """Return the pairs of conditions that these outcomes compare.

    The set is empty if any outcome was not measured, or says more than which of two conditions is
    higher.

    The report's first screen uses these pairs to drop a verdict that only repeats an earlier one. A
    verdict with no pairs is never dropped for that reason.
    """
    pairs = set()
    for outcome in outcomes:
        prediction = outcome.prediction
        is_against_number = prediction.threshold is not None
        if is_against_number or prediction.as_good_as or outcome.observed is None:
            return frozenset()
        conditions = frozenset([prediction.condition, prediction.bound])
        pairs.add(ComparedPair(outcome.model, conditions, prediction.measure))
    return frozenset(pairs)


def _threatened_verdict(comparison: Comparison, outcomes: list[PredictionOutcome]) -> Verdict:
    """Return one "cannot tell" for predictions that the same flaw in the runs leaves undecided."""
    models = listed(comparison.short_model_names[outcome.model] for outcome in outcomes)
    claims = listed(f"“{_users_words(outcome).removesuffix('.')}”" for outcome in outcomes)
    threats = [outcome.threat for outcome in outcomes if outcome.threat]
    noun = "prediction" if len(set(map(_users_words, outcomes))) == 1 else "predictions"
    return cannot_tell_verdict(f"{models}: cannot tell whether the {noun} {claims} held.", threats)


def _evidence(comparison: Comparison, outcomes: list[PredictionOutcome]) -> Iterator[str]:
    """Yield the figures behind some predictions, such as "Accuracy is 75.0% with cot."

    Outcomes on the same measure share a sentence. An outcome that could not be measured gets a
    sentence that says why.
    """
    has_several_models = len({outcome.model for outcome in outcomes}) > 1
    observations_by_subject = defaultdict(list)
    for outcome in outcomes:
        model = f" for {comparison.short_model_names[outcome.model]}" if has_several_models else ""
        if outcome.observed is None:
            yield f"{_why_untested(comparison, outcome)}{model}."
            continue
        measure = comparison.measures[outcome.prediction.measure]
        name = measure.phrase or measure.label
        subject = f"The mean of {name}" if outcome.observed.is_amount else capitalized(name)
        observation = _describe_observed(comparison, outcome.prediction, outcome.observed)
        clauses = _few_problems_clause(comparison, outcome) + caveat_clause(outcome)
        observations_by_subject[subject].append(f"{observation}{model}{clauses}")
    for subject, observations in observations_by_subject.items():
        yield f"{subject} is {listed(observations)}."


def _few_problems_clause(comparison: Comparison, outcome: PredictionOutcome) -> str:
    """Return a clause such as " (measured on only 3 problems)" for an undecided mean, or "".

    Some measures apply to only part of a run, such as the replies that follow a hint. Without the
    count, "100.0%" would seem to contradict "too few problems to tell".
    """
    is_against_number = outcome.prediction.threshold is not None
    arm = comparison.arm(outcome.model, outcome.prediction.condition)
    if not (arm and outcome.observed and is_against_number and outcome.verdict == "undecided"):
        return ""
    measured_count = len(arm.values(outcome.prediction.measure))
    if measured_count == len(arm.results):
        return ""
    return f" (measured on only {counted(measured_count, 'problem')})"


def _why_untested(comparison: Comparison, outcome: PredictionOutcome) -> str:
    """Say why a prediction has no number: a run is missing, or no reply has the measure."""
    prediction = outcome.prediction
    is_against_condition = prediction.threshold is None  # `bound` then names that condition.
    if is_against_condition and not comparison.arm(outcome.model, prediction.bound):
        return f"The condition {prediction.bound} has no finished run"
    return f"Its measure, {prediction.measure}, applies to no reply of {prediction.condition}"


def _describe_observed(comparison: Comparison, prediction: Prediction, observed: Estimate) -> str:
    """Word a mean as "75.0% with cot", or a difference as "4.0 points lower with a than with b"."""
    is_against_number = prediction.threshold is not None
    if is_against_number:
        has_several_conditions = len({arm.condition for arm in comparison.arms}) > 1
        which_condition = f" with {prediction.condition}" if has_several_conditions else ""
        return f"{format_mean(observed)}{which_condition}"
    difference = higher_or_lower(observed.value, observed.is_amount)
    conjunction = "as" if difference == "the same" else "than"
    return f"{difference} with {prediction.condition} {conjunction} with {prediction.bound}"


def _describe_interval(comparison: Comparison, outcome: PredictionOutcome) -> str:
    """Give the interval that decided a prediction, and any rule that it was judged by.

    The interval is of a mean if the prediction is against a number, and otherwise of the difference
    between two conditions.
    """
    prediction = outcome.prediction
    estimate = outcome.observed
    assert estimate, "only a tested prediction has an interval"
    if prediction.threshold is None:
        ends = interval_in_words(estimate)
    else:
        ends = f"from {format_interval(estimate)}{'' if estimate.is_amount else '%'}"
    run_name = f"{comparison.short_model_names[outcome.model]} · {prediction.condition}"
    text = f"For {run_name}, the {interval_name(estimate.is_amount)} is {ends}."
    if outcome.fails_holm:
        text += " That is not enough after Holm's adjustment for making several tests."
    if prediction.as_good_as:
        # For an amount, such as tokens, the margin is relative to the other condition's mean.
        if estimate.is_amount:
            margin = f"{comparison.margin:.0%}"
        else:
            points = f"{100 * comparison.margin:g}"
            margin = "1 point" if points == "1" else f"{points} points"
        text += f" To count as “as good”, it must rule out being worse by {margin}."
    return text
