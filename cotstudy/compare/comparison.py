"""All that a study shows. The terminal, `--json` and the report are three views of it."""

from dataclasses import asdict, dataclass
from typing import Any

from cotstudy.chains.analysis import SCORER_VERSION
from cotstudy.compare.contrasts import Contrast, contrasts
from cotstudy.compare.predictions import PredictionResult, judge_predictions
from cotstudy.compare.study import Study
from cotstudy.compare.summary import Summary, summarise
from cotstudy.report.findings import findings
from cotstudy.report.wording import short_names


@dataclass(frozen=True)
class Comparison:
    experiment: str
    description: str
    control: str
    measure: str
    notes: list[str]
    runs: list[Summary]
    tests: list[Contrast]
    predictions: list[PredictionResult]
    findings: list[str]
    scorer_version: int = SCORER_VERSION

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def model_name(self, model: str) -> str:
        return short_names(run.model for run in self.runs)[model]

    def name_of(self, entry: Summary | Contrast) -> str:
        return f"{self.model_name(entry.model)} · {entry.condition}"


def compare_study(study: Study) -> Comparison:
    summaries = [summarise(arm, study.control_of(arm)) for arm in study.arms]
    tests = contrasts(study)
    return Comparison(
        experiment=study.name,
        description=study.description,
        control=study.control,
        measure=study.measure,
        notes=study.notes,
        runs=summaries,
        tests=tests,
        predictions=judge_predictions(study),
        findings=findings(study, summaries, tests),
    )
