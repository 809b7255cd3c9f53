"""What became of an experiment's predictions."""

from dataclasses import dataclass, replace
from typing import Literal

from cotstudy.compare.contrasts import DOWN, UP, Contrast, Pairing, run_tests
from cotstudy.compare.doubts import CANNOT_TELL, at_best, other_models, unanswered
from cotstudy.compare.study import Arm, Note, Study
from cotstudy.experiment.schema import Prediction
from cotstudy.scoring.attempt import values
from cotstudy.scoring.measures import MEASURES
from cotstudy.stats.bounds import ALPHA
from cotstudy.stats.estimates import estimate

Verdict = Literal["held", "refuted", "undecided", "cannot tell"]


@dataclass(frozen=True)
class PredictionResult:
    prediction: Prediction
    model: str
    verdict: Verdict = "undecided"
    value: float | None = None  # against another condition, the paired difference
    low: float | None = None
    high: float | None = None
    fails_holm: bool = False  # its interval would decide it, but its test is one of a family
    left_out: int = 0  # as in a Contrast
    doubt: Note | None = None  # why it cannot tell
    afterwards: bool = False  # it was written after its runs were made


def judge_predictions(study: Study, tests: list[Contrast]) -> list[PredictionResult]:
    return [
        _judged(prediction, arm, study, tests)
        for prediction in study.predictions
        for arm in study.arms
        if arm.condition == prediction.condition and prediction.model in (None, arm.model)
    ]


def _judged(
    prediction: Prediction, arm: Arm, study: Study, tests: list[Contrast]
) -> PredictionResult:
    if other := study.arm(arm.model, prediction.bound):
        result = _against_condition(prediction, arm, other, study, tests)
    else:
        result = _against_threshold(prediction, arm, study)
    # Until the later run is made, nobody can know how the two compare.
    last = max([arm, other or arm], key=lambda each: each.run.started)
    if last.foretold is None:
        return result
    foretold = [_content(each) for each in last.foretold if each.model in (None, arm.model)]
    return replace(result, afterwards=_content(prediction) not in foretold)


def _content(prediction: Prediction) -> tuple[object, ...]:
    """The measure, what is predicted to be lower, and what higher."""
    bound = prediction.bound if prediction.threshold is None else round(prediction.threshold, 9)
    sides = prediction.condition, bound
    return prediction.measure, *(sides if prediction.below else reversed(sides))


def _against_threshold(prediction: Prediction, arm: Arm, study: Study) -> PredictionResult:
    name, bound = prediction.measure, prediction.threshold
    if bound is None or not (own := values(name, arm.attempts)):
        return PredictionResult(prediction, arm.model)
    mean, best = (
        estimate(each.values(), MEASURES[name].scale) for each in (own, at_best(arm, name))
    )
    verdict, then = (_verdict(prediction, e.low > bound, e.high < bound) for e in (mean, best))
    doubt = next(other_models(study, [arm]), None)
    if not doubt and then != verdict:
        doubt = unanswered([arm], name, verdict != "undecided")
    figures = mean.value, mean.low, mean.high
    return PredictionResult(
        prediction, arm.model, CANNOT_TELL if doubt else verdict, *figures, doubt=doubt
    )


def _against_condition(
    prediction: Prediction, arm: Arm, other: Arm, study: Study, tests: list[Contrast]
) -> PredictionResult:
    """Where the study has the same test, in either direction, that test's adjustment holds."""
    if not (found := run_tests(study, [Pairing(arm, other, prediction.measure)])):
        return PredictionResult(prediction, arm.model)
    test, result = found[0], found[0].paired
    fails_holm = result.p < ALPHA and any(
        (each.model, each.measure) == (test.model, test.measure)
        and {each.condition, each.control} == {test.condition, test.control}
        and (each.holm_p or 0) >= ALPHA
        for each in tests
    )
    shown = "undecided" if fails_holm else test.verdict
    verdict = _verdict(prediction, shown in UP, shown in DOWN)
    figures = result.difference, result.low, result.high
    if test.doubt:
        return PredictionResult(prediction, arm.model, CANNOT_TELL, *figures, doubt=test.doubt)
    return PredictionResult(prediction, arm.model, verdict, *figures, fails_holm, test.left_out)


def _verdict(prediction: Prediction, is_above: bool, is_below: bool) -> Verdict:
    if not (is_above or is_below):
        return "undecided"
    return "held" if is_below == bool(prediction.below) else "refuted"
