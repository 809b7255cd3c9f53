"""Checks the predictions in an experiment's file: each is held, refuted or left open.

A prediction sets a measure against a threshold, which its confidence interval decides, or against
another condition, which a paired test decides. `as_good_as` is a test of non-inferiority: the
condition must be shown not to be worse than the other by the study's margin.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

from cotstudy.compare import threats
from cotstudy.compare.contrasts import (
    VERDICTS_OF_FALL,
    VERDICTS_OF_RISE,
    Contrast,
    Pairing,
    run_tests,
    threats_from_thinking,
)
from cotstudy.compare.gaps import Gaps
from cotstudy.compare.study import Arm, Study
from cotstudy.compare.threats import CANNOT_TELL, Threat
from cotstudy.experiment.schema import Prediction
from cotstudy.stats.bounds import ALPHA
from cotstudy.stats.estimates import Estimate, estimate
from cotstudy.stats.paired import Differences


@dataclass(frozen=True)
class PredictionOutcome:
    """What the runs of one model show about one prediction."""

    prediction: Prediction
    model: str
    was_written_after_run: bool  # The prediction was written after its runs were made.
    observed: Estimate | None = None  # the mean, or the paired difference from the other condition
    has_held: bool | None = None  # None if the runs neither confirm nor refute it
    threat: Threat | None = None  # why the verdict is "cannot tell"
    fails_holm: bool = False  # Its test is significant alone, but not after Holm's adjustment.
    left_out: int = 0  # See `Contrast.left_out`.
    may_be_selection_bias: bool = False  # See `Contrast.may_be_selection_bias`.

    @property
    def verdict(self) -> str:
        """One of "held", "refuted", "undecided" and "cannot tell"."""
        if self.threat:
            return CANNOT_TELL
        if self.has_held is None:
            return "undecided"
        return "held" if self.has_held else "refuted"

    @property
    def claim(self) -> str:
        """The prediction in words, such as "accuracy of cot is above direct"."""
        return claim_of(self.prediction)


def claim_of(prediction: Prediction) -> str:
    """Word a prediction as a rule, such as "accuracy of cot is above direct".

    If the user worded the claim too, their words come first and the rule follows in brackets.
    """
    direction = "below" if prediction.below else "above"
    relation = "as good as" if prediction.as_good_as else direction
    rule = f"{prediction.measure} of {prediction.condition} is {relation} {prediction.bound}"
    return f"{prediction.claim} ({rule})" if prediction.claim else rule


class Inequality(NamedTuple):
    """What a prediction says, whatever its wording. Each side is a condition or a threshold."""

    measure: str
    lower: str | float
    higher: str | float
    allows_margin: bool = False  # The higher side may fall short by less than the margin.


def prediction_outcomes(study: Study, tests: list[Contrast]) -> Iterator[PredictionOutcome]:
    """Yield the outcome of each prediction for each model it covers, given the study's tests."""
    for prediction, arm in product(study.predictions, study.arms):
        if arm.condition != prediction.condition or not _covers_model(prediction, arm.model):
            continue
        # The bound is what the prediction compares with: a condition ("direct") or a number
        # ("50%"). There is no rival if it is a number, or a condition that has no run.
        rival = study.arm(arm.model, prediction.bound)
        is_post_hoc = _was_written_afterwards(prediction, arm, rival)
        outcome = PredictionOutcome(prediction, arm.model, was_written_after_run=is_post_hoc)
        if rival is None:
            yield _against_threshold(outcome, arm, study)
        elif prediction.as_good_as:
            yield _as_good_as(outcome, Pairing(study, arm, rival, prediction.measure))
        else:
            yield _against_condition(outcome, Pairing(study, arm, rival, prediction.measure), tests)


def untested_predictions(
    study: Study, outcomes: list[PredictionOutcome], models: Sequence[str]
) -> Iterator[tuple[Prediction, str]]:
    """Yield (prediction, model) wherever a prediction has no outcome, for lack of a run.

    `models` are those that a prediction is about if it names none.
    """
    tested = [(outcome.prediction, outcome.model) for outcome in outcomes]
    for prediction in study.predictions:
        for model in [prediction.model] if prediction.model else models:
            if (prediction, model) not in tested:
                yield prediction, model


def _covers_model(prediction: Prediction, model: str) -> bool:
    """Tell whether a prediction is about this model. One that names no model is about all."""
    return prediction.model is None or prediction.model == model


def _was_written_afterwards(prediction: Prediction, arm: Arm, rival: Arm | None) -> bool:
    """Tell whether a prediction is known to have been added after the runs that test it were made.

    Each run records the predictions that the file had at the time. Only the later of two runs
    matters, since until it is made nobody can know how they compare.
    """
    latest_arm = rival if rival and rival.run.started > arm.run.started else arm
    if latest_arm.predictions_when_run is None:
        return False
    earlier_inequalities = [
        _as_inequality(earlier_prediction)
        for earlier_prediction in latest_arm.predictions_when_run
        if _covers_model(earlier_prediction, arm.model)
    ]
    return _as_inequality(prediction) not in earlier_inequalities


def _as_inequality(prediction: Prediction) -> Inequality:
    """Return a prediction in a form in which "a above b" and "b below a" are equal."""
    # The bound is a condition's name or a number. Rounding makes "7%" and "0.07" the same number.
    bound = prediction.bound if prediction.threshold is None else round(prediction.threshold, 9)
    if prediction.below:
        return Inequality(prediction.measure, lower=prediction.condition, higher=bound)
    allows_margin = bool(prediction.as_good_as)
    return Inequality(
        prediction.measure, lower=bound, higher=prediction.condition, allows_margin=allows_margin
    )


def _against_threshold(outcome: PredictionOutcome, arm: Arm, study: Study) -> PredictionOutcome:
    """Fill in the outcome of a prediction that an arm's mean is above or below a number.

    The outcome stays undecided if the arm has no values. The outcome also stays undecided if there
    is no threshold, which happens when the prediction compares with a condition that was never run.
    """
    measure = outcome.prediction.measure
    threshold = outcome.prediction.threshold
    mean = _tested_mean(study, arm, measure, arm.values(measure))
    if threshold is None or mean is None:
        return outcome
    is_above = _is_above(mean, threshold)
    unknown_values = Gaps(study, [arm], measure, threshold)  # such as those of cut-off replies
    threat = next(_threats_to_threshold(unknown_values, is_above), None)
    has_held = None if is_above is None else is_above == bool(outcome.prediction.above)
    return replace(outcome, observed=mean, has_held=has_held, threat=threat)


def _tested_mean(study: Study, arm: Arm, measure: str, values: dict[str, float]) -> Estimate | None:
    """Return the mean of an arm's values, with an interval on which a verdict may rest."""
    scale = study.measures[measure].scale
    return estimate(values.values(), scale, arm.run.alpha_share, decides_verdict=True)


def _is_above(mean: Estimate | None, threshold: float) -> bool | None:
    """Return True if the whole interval is above the threshold, False if below, or else None."""
    if mean is None or mean.low <= threshold <= mean.high:
        return None
    return mean.low > threshold


def _threats_to_threshold(gaps: Gaps, is_above: bool | None) -> Iterator[Threat]:
    """Yield the flaws that put in doubt whether one arm's mean is above or below a threshold.

    `gaps` holds the arm's unknown values, such as those of cut-off replies, and knows the arm, the
    measure and the threshold. `is_above` is what was found: True for above, False for below, and
    None for undecided.
    """
    study = gaps.study
    (arm,) = gaps.arms
    yield from threats.incomparable(study, [arm], gaps.measure)
    # A favoured arm's unknown values are filled in at their highest, and otherwise at their lowest.
    # Only a filling that goes against the finding could overturn it.
    fillings_to_try = [True, False] if is_above is None else [not is_above]
    for is_favoured in fillings_to_try:
        threat = gaps.threat(favoured=[arm] if is_favoured else [], is_decided=is_above is not None)
        if threat is None:
            continue
        filled_mean = _tested_mean(study, arm, gaps.measure, gaps.filled_values(arm, is_favoured))
        if _is_above(filled_mean, gaps.threshold) != is_above:
            yield threat
    yield from threats.misgraded(study, [arm], gaps.measure)
    # A right reply in any run shows that the golds can be matched.
    yield from threats.nothing_right(study, study.arms, gaps.measure)


def _against_condition(
    outcome: PredictionOutcome, pairing: Pairing, study_tests: list[Contrast]
) -> PredictionOutcome:
    """Fill in the outcome of a prediction that one condition is above or below another.

    The study's own tests, `study_tests`, are adjusted by Holm's method for being several. If one of
    them compares the same two runs and is not significant after that, the prediction stays
    undecided too. If that test cannot tell, neither can the prediction. The report would otherwise
    contradict itself.
    """
    new_tests = run_tests([pairing])
    if not new_tests:  # The two arms share no problem to test.
        return outcome
    (test,) = new_tests
    tests_of_same_runs = [
        study_test
        for study_test in study_tests
        if study_test.family is not None  # It was planned, and is not exploratory.
        and study_test.measure == test.measure
        and set(study_test.arms) == set(test.arms)
    ]
    for related_test in [test, *tests_of_same_runs]:
        if related_test.threat:
            return replace(outcome, observed=test.difference, threat=related_test.threat)

    # `left_out` counts the problems that were skipped because only one run has a value.
    outcome = replace(
        outcome,
        observed=test.difference,
        left_out=test.left_out,
        may_be_selection_bias=test.may_be_selection_bias,
    )
    adjusted_p_values = [study_test.holm_p for study_test in tests_of_same_runs]
    is_significant_alone = test.paired.p < ALPHA
    if is_significant_alone and any(p is not None and p >= ALPHA for p in adjusted_p_values):
        return replace(outcome, fails_holm=True)
    if test.verdict in VERDICTS_OF_RISE + VERDICTS_OF_FALL:
        is_above = test.verdict in VERDICTS_OF_RISE
        return replace(outcome, has_held=is_above == bool(outcome.prediction.above))
    return outcome


def _as_good_as(outcome: PredictionOutcome, pairing: Pairing) -> PredictionOutcome:
    """Fill in the outcome of a prediction that one condition is as good as another."""
    tests = run_tests([pairing])
    if not tests:  # The two arms share no problem to test.
        return outcome
    (test,) = tests
    has_held = _is_as_good(pairing, pairing.differences())
    return replace(
        outcome,
        observed=test.difference,
        has_held=has_held,
        left_out=test.left_out,
        may_be_selection_bias=bool(test.left_out),
        threat=next(_threats_to_as_good_as(pairing, has_held), None),
    )


def _is_as_good(pairing: Pairing, differences: Differences | None) -> bool | None:
    """Tell whether a pairing's arm is as good as its rival, from their paired `differences`.

    Return True if the confidence interval rules out that the arm is worse by the margin. Return
    False if the whole interval is worse than that, and None if the interval allows both. If the
    measure has no better direction, a difference either way counts as worse.
    """
    if differences is None:
        return None
    interval = differences.summary()
    # `margin_unit` is 1 for a score. For a quantity such as tokens, it is the rival's mean.
    margin = pairing.study.margin * differences.margin_unit
    better = pairing.study.measures[pairing.measure].better
    least_acceptable = -math.inf if better == "lower" else -margin
    most_acceptable = math.inf if better == "higher" else margin
    if least_acceptable < interval.low and interval.high < most_acceptable:
        return True
    if interval.high < least_acceptable or interval.low > most_acceptable:
        return False
    return None


def _threats_to_as_good_as(pairing: Pairing, has_held: bool | None) -> Iterator[Threat]:
    """Yield the flaws in two runs that put in doubt whether one is as good as the other.

    `has_held` is True if the first run was found to be as good, False if it was found to be worse,
    and None if the test was undecided.
    """
    study = pairing.study
    is_decided = has_held is not None
    yield from threats.incomparable(study, pairing.arms, pairing.measure)
    # Gaps are unknown values, such as those of cut-off replies. They are a threat if filling them
    # in to favour either run changes the outcome.
    for favoured in pairing.arms:
        threat = pairing.gaps.threat([favoured], is_decided)
        if threat and _is_as_good(pairing, pairing.differences([favoured])) != has_held:
            yield threat
    yield from threats.misgraded(study, pairing.arms, pairing.measure)
    is_refuted = has_held is False
    if not is_refuted:  # The two may tie only because the model ignored `thinking`.
        yield from threats_from_thinking(pairing, is_decided)
    yield from threats.nothing_right(study, pairing.arms, pairing.measure)
