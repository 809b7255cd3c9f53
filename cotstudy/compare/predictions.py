"""What became of an experiment's predictions, judged by their intervals."""

from dataclasses import dataclass
from typing import Literal

from cotstudy.compare.stats import paired, proportion
from cotstudy.compare.study import Arm, Study
from cotstudy.experiment.schema import Prediction
from cotstudy.scoring.measures import values


@dataclass(frozen=True)
class PredictionResult:
    prediction: Prediction
    model: str
    verdict: Literal["held", "refuted", "undecided"]
    value: float | None = None  # against another condition, the paired difference
    low: float | None = None
    high: float | None = None


def judge_predictions(study: Study) -> list[PredictionResult]:
    return [
        _judge(prediction, arm, study)
        for prediction in study.predictions
        for arm in study.arms
        if arm.condition == prediction.condition and prediction.model in (None, arm.model)
    ]


def _judge(prediction: Prediction, arm: Arm, study: Study) -> PredictionResult:
    own, other = values(prediction.metric, arm.attempts), study.arm(arm.model, prediction.bound)
    if other and (result := paired(values(prediction.metric, other.attempts), own)):
        bound, value, low, high = 0.0, result.difference, result.low, result.high
    elif not other and prediction.threshold is not None and own:
        estimate = proportion(own.values())
        bound, value, low, high = prediction.threshold, estimate.value, estimate.low, estimate.high
    else:
        return PredictionResult(prediction, arm.model, "undecided")
    if low <= bound <= high:
        return PredictionResult(prediction, arm.model, "undecided", value, low, high)
    is_held = (high < bound) == bool(prediction.below)
    return PredictionResult(
        prediction, arm.model, "held" if is_held else "refuted", value, low, high
    )
