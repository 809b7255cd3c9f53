"""Each condition against the control."""

from dataclasses import dataclass, replace

from cotstudy.compare.stats import ALPHA, Paired, holm, paired
from cotstudy.compare.study import Study
from cotstudy.scoring.measures import values
from cotstudy.scoring.metrics import by_problem_set


@dataclass(frozen=True)
class Contrast:
    model: str
    condition: str
    measure: str
    problem_set: str | None  # None for all of them
    primary: bool
    paired: Paired
    holm_p: float | None = None

    @property
    def is_finding(self) -> bool:
        return self.primary and self.holm_p is not None and self.holm_p < ALPHA


def contrasts(study: Study) -> list[Contrast]:
    """The primary tests, adjusted together; the calculator's, adjusted apart; then the rest."""
    primary, calculator, others = [], [], []
    for arm in study.arms:
        if (control := study.control_of(arm)) is None:
            continue
        sets = by_problem_set(arm.attempts)
        measures = dict.fromkeys([study.measure, "accuracy", "calculator_accuracy"])
        wanted: list[tuple[str, str | None]] = [(measure, None) for measure in measures]
        wanted += [(study.measure, name) for name in sets if len(sets) > 1]
        for measure, name in wanted:
            attempts = sets[name] if name else arm.attempts
            if (
                result := paired(values(measure, control.attempts), values(measure, attempts))
            ) is None:
                continue
            is_declared = arm.condition in study.primary and name is None
            contrast = Contrast(arm.model, arm.condition, measure, name, False, result)
            if is_declared and measure == study.measure:
                primary.append(replace(contrast, primary=True))
            elif measure == "calculator_accuracy" and name is None:
                calculator.append(contrast)
            else:
                others.append(contrast)
    return _adjusted(primary) + _adjusted(calculator) + others


def _adjusted(family: list[Contrast]) -> list[Contrast]:
    adjusted = holm([contrast.paired.p for contrast in family])
    return [replace(contrast, holm_p=p) for contrast, p in zip(family, adjusted, strict=True)]
