"""All that a study shows. The terminal, `--json` and the report are three views of it."""

from collections.abc import Iterator
from dataclasses import dataclass

from cotstudy.chains.analysis import SCORER_VERSION
from cotstudy.compare.contrasts import Contrast, contrasts
from cotstudy.compare.predictions import PredictionResult, judge_predictions
from cotstudy.compare.study import Arm, Note, Study
from cotstudy.compare.summary import Summary, summarise


@dataclass(frozen=True)
class Comparison:
    experiment: str
    description: str
    control: str
    measure: str
    notes: list[Note]
    runs: list[Summary]
    tests: list[Contrast]
    predictions: list[PredictionResult]
    scorer_version: int = SCORER_VERSION


def compare_study(study: Study) -> Comparison:
    return Comparison(
        experiment=study.name,
        description=study.description,
        control=study.control,
        measure=study.measure,
        notes=[*study.notes, *caveats(study)],
        runs=[summarise(arm, study.control_of(arm)) for arm in study.arms],
        tests=contrasts(study),
        predictions=judge_predictions(study),
    )


def caveats(study: Study) -> Iterator[Note]:
    if any(arm.run.missing_problem_sets for arm in study.arms):
        yield Note("missing problems")
    if len({arm.run.hardware for arm in study.arms} - {None}) > 1:
        yield Note("mixed hardware")
    for arm in study.arms:
        if arm.run.rounded_to:
            yield Note("rounded", (arm.model, arm.condition, arm.run.rounded_to))
        if control := study.control_of(arm):
            yield from _differences(arm, control)


def _differences(arm: Arm, control: Arm) -> Iterator[Note]:
    pair = arm.model, arm.condition, control.condition
    own, theirs = ({a.problem.id: a.problem.gold for a in each.attempts} for each in (arm, control))
    shared = own.keys() & theirs.keys()
    if own.keys() != theirs.keys():
        yield Note("other problems", (*pair, len(own), len(theirs), len(shared)))
    if conflicts := sum(own[key] != theirs[key] for key in shared):
        yield Note("other golds", (*pair, conflicts))
    for setting in "model_revision", "engine", "device", "dtype":
        values = [getattr(each.run, setting) for each in (arm, control)]
        if None not in values and values[0] != values[1]:
            yield Note("other setting", (*pair, setting, *values))
