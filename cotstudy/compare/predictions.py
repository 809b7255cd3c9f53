"""What became of an experiment's predictions."""

from dataclasses import dataclass
from typing import Literal

from cotstudy.compare.contrasts import DOWN, UP, Contrast, Pairing, run_tests
from cotstudy.compare.study import Arm, Study
from cotstudy.experiment.schema import Prediction
from cotstudy.scoring.measures import MEASURES, values
from cotstudy.stats.estimates import estimate
from cotstudy.stats.paired import ALPHA


@dataclass(frozen=True)
class PredictionResult:
    prediction: Prediction
    model: str
    verdict: Literal["held", "refuted", "undecided"] = "undecided"
    value: float | None = None  # against another condition, the paired difference
    low: float | None = None
    high: float | None = None
    fails_holm: bool = False  # its interval would decide it, but its test is one of a family
    left_out: int = 0  # as in a Contrast


def judge_predictions(study: Study, tests: list[Contrast]) -> list[PredictionResult]:
    return [
        _against_condition(prediction, arm, other, study, tests)
        if (other := study.arm(arm.model, prediction.bound))
        else _against_threshold(prediction, arm)
        for prediction in study.predictions
        for arm in study.arms
        if arm.condition == prediction.condition and prediction.model in (None, arm.model)
    ]


def _against_threshold(prediction: Prediction, arm: Arm) -> PredictionResult:
    own, bound = values(prediction.metric, arm.attempts), prediction.threshold
    if bound is None or not own:
        return PredictionResult(prediction, arm.model)
    mean = estimate(own.values(), MEASURES[prediction.metric].scale)
    verdict = _verdict(prediction, mean.low > bound, mean.high < bound)
    return PredictionResult(prediction, arm.model, verdict, mean.value, mean.low, mean.high)


def _against_condition(
    prediction: Prediction, arm: Arm, other: Arm, study: Study, tests: list[Contrast]
) -> PredictionResult:
    """Where the study has the same test, in either direction, that test's adjustment holds."""
    if not (found := run_tests(study, [Pairing(arm, other, prediction.metric)])):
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
    return PredictionResult(prediction, arm.model, verdict, *figures, fails_holm, test.left_out)


def _verdict(
    prediction: Prediction, is_above: bool, is_below: bool
) -> Literal["held", "refuted", "undecided"]:
    if not (is_above or is_below):
        return "undecided"
    return "held" if is_below == bool(prediction.below) else "refuted"
