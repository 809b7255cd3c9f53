"""What became of an experiment's predictions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from cotstudy.compare import doubts
from cotstudy.compare.contrasts import DOWN, UP, Contrast, Pairing, run_tests
from cotstudy.compare.doubts import CANNOT_TELL, Doubt
from cotstudy.compare.study import Arm, Study
from cotstudy.experiment.schema import Prediction
from cotstudy.stats.bounds import ALPHA
from cotstudy.stats.estimates import Estimate, estimate


@dataclass(frozen=True)
class Outcome:
    prediction: Prediction
    model: str
    found: Estimate | None = None  # against another condition, the paired difference
    is_above: bool | None = None  # None if neither side is shown
    doubt: Doubt | None = None  # why it cannot tell
    fails_holm: bool = False  # its interval would decide it, but its test is one of a family
    left_out: int = 0  # as in a Contrast
    afterwards: bool = False  # it was written after its runs were made

    @property
    def verdict(self) -> str:
        if self.doubt or self.is_above is None:
            return CANNOT_TELL if self.doubt else "undecided"
        return "held" if self.is_above == bool(self.prediction.above) else "refuted"

    @property
    def claim(self) -> str:
        said, side = self.prediction, "below" if self.prediction.below else "above"
        rule = f"{said.measure} of {said.condition} is {side} {said.bound}"
        return f"{said.claim} ({rule})" if said.claim else rule


def outcomes(study: Study, tests: list[Contrast]) -> Iterator[Outcome]:
    for prediction, arm in product(study.predictions, study.arms):
        if arm.condition != prediction.condition or prediction.model not in (None, arm.model):
            continue
        if other := study.arm(arm.model, prediction.bound):
            outcome = _against_condition(
                prediction, Pairing(study, arm, other, prediction.measure), tests
            )
        else:
            outcome = _against_threshold(prediction, arm, study)
        # Until the later run is made, nobody can know how the two compare.
        foretold = max([arm, other or arm], key=lambda each: each.run.started).foretold
        contents = [_content(each) for each in foretold or () if each.model in (None, arm.model)]
        yield replace(
            outcome, afterwards=foretold is not None and _content(prediction) not in contents
        )


def _content(prediction: Prediction) -> tuple[object, ...]:
    """The measure, what is predicted to be lower, and what higher."""
    bound = prediction.bound if prediction.threshold is None else round(prediction.threshold, 9)
    sides = prediction.condition, bound
    return prediction.measure, *(sides if prediction.below else reversed(sides))


def _against_threshold(prediction: Prediction, arm: Arm, study: Study) -> Outcome:
    name, bound = prediction.measure, prediction.threshold
    if bound is None or not (mean := arm.estimates.get(("measures", name))):
        return Outcome(prediction, arm.model)

    def side(mean: Estimate | None) -> bool | None:
        return mean.low > bound if mean and not mean.low <= bound <= mean.high else None

    found = [*doubts.other_models(study, [arm])]
    for favoured in [arm], []:
        extreme = doubts.at_extreme(study, arm, name, bool(favoured))
        if side(estimate(extreme.values(), study.measures[name].scale)) != side(mean):
            found += filter(
                None, [doubts.unanswered(study, [arm], name, favoured, side(mean) is not None)]
            )
    found += doubts.unmatched(study, [arm], name)
    return Outcome(prediction, arm.model, mean, side(mean), next(iter(found), None))


def _against_condition(prediction: Prediction, pairing: Pairing, tests: list[Contrast]) -> Outcome:
    """Where the study has the same test, in either direction, that test's adjustment holds."""
    if not (test := next(iter(run_tests([pairing])), None)):
        return Outcome(prediction, pairing.arm.model)
    if test.doubt:
        return Outcome(prediction, test.arm.model, test.difference, doubt=test.doubt)
    same = [t for t in tests if (t.measure, {*t.arms}) == (test.measure, {*test.arms})]
    fails_holm = test.paired.p < ALPHA and any((each.holm_p or 0) >= ALPHA for each in same)
    is_above = test.verdict in UP if test.verdict in UP + DOWN and not fails_holm else None
    return Outcome(
        prediction, test.arm.model, test.difference, is_above, None, fails_holm, test.left_out
    )
