"""All that a study shows. The terminal, `--json` and the report are three views of it."""

from dataclasses import dataclass

from cotstudy.chains.analysis import SCORER_VERSION
from cotstudy.compare.caveats import caveats
from cotstudy.compare.contrasts import Contrast, contrasts, model_contrasts
from cotstudy.compare.predictions import PredictionResult, judge_predictions
from cotstudy.compare.study import Note, Study
from cotstudy.compare.summary import Summary, summarise
from cotstudy.compare.sweeps import SweepResult, sweep_results


@dataclass(frozen=True)
class Comparison:
    experiment: str
    description: str
    control: str
    measure: str
    margin: float
    notes: list[Note]
    runs: list[Summary]
    tests: list[Contrast]
    model_tests: list[Contrast]
    predictions: list[PredictionResult]
    sweeps: list[SweepResult]
    scorer_version: int = SCORER_VERSION


def compare_study(study: Study) -> Comparison:
    runs, tests = [summarise(arm, study.control_of(arm)) for arm in study.arms], contrasts(study)
    selections = [
        Note("self-selected", (t.model, t.condition, t.control, t.measure, t.left_out))
        for t in tests
        if t.primary and t.left_out
    ]
    return Comparison(
        experiment=study.name,
        description=study.description,
        control=study.control,
        measure=study.measure,
        margin=study.margin,
        notes=[*study.notes, *caveats(study), *selections],
        runs=runs,
        tests=tests,
        model_tests=model_contrasts(study),
        predictions=judge_predictions(study, tests),
        sweeps=sweep_results(study, runs),
    )
