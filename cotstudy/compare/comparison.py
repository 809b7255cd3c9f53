"""All that a study shows. The terminal, `--json` and the report are three views of it."""

from dataclasses import dataclass

from cotstudy.chains.analysis import SCORER_VERSION
from cotstudy.compare.contrasts import Contrast, contrasts
from cotstudy.compare.notes import caveats
from cotstudy.compare.predictions import PredictionResult, judge_predictions
from cotstudy.compare.study import Note, Study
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
