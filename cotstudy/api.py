"""The Python interface. Imports wait, so that analysing a text needs neither torch nor MLflow."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cotstudy.errors import StudyError
from cotstudy.settings import Options, Selection

if TYPE_CHECKING:
    import pandas


def analyze_text(
    text: str, *, question: str = "", gold: str | float | None = None
) -> dict[str, Any]:
    """What `cotstudy analyze` prints for one row."""
    from cotstudy.files.row import Row
    from cotstudy.running.analyze import analyze_row

    return analyze_row(Row("analyze_text", {"text": text, "question": question, "gold": gold}))


def run_experiment(
    experiment: str | Path,
    *,
    models: Sequence[str] = (),
    conditions: Sequence[str] = (),
    problems: str | Path | None = None,
    limit: int | None = None,
) -> list[str]:
    """As `cotstudy run`. Returns the ids of the MLflow runs."""
    from cotstudy.experiment.load import load_experiment
    from cotstudy.running import runner

    chosen = load_experiment(experiment).narrowed(_selection(models, conditions, problems, limit))
    return runner.run_experiment(chosen, limit, Options(engine=chosen.engine))


def load_runs(
    experiment: str | Path,
    *,
    models: Sequence[str] = (),
    conditions: Sequence[str] = (),
    problems: str | Path | None = None,
    limit: int | None = None,
) -> "pandas.DataFrame":
    """One row a model, condition and problem, from the runs that `compare_runs` would use."""
    import pandas

    from cotstudy.compare.pull import pull_study

    study = pull_study(str(experiment), _selection(models, conditions, problems, limit))
    return pandas.DataFrame(
        {"model": arm.model, "condition": arm.condition, "run_id": arm.run.id, **attempt.as_dict()}
        for arm in study.arms
        for attempt in arm.attempts
    )


def compare_runs(
    experiment: str | Path,
    *,
    models: Sequence[str] = (),
    conditions: Sequence[str] = (),
    problems: str | Path | None = None,
    limit: int | None = None,
) -> dict[str, Any]:
    """What `cotstudy compare --json` prints."""
    from cotstudy.compare.comparison import compare_study
    from cotstudy.compare.pull import pull_study
    from cotstudy.report.findings import as_json

    study = pull_study(str(experiment), _selection(models, conditions, problems, limit))
    return as_json(compare_study(study))


def _selection(
    models: Sequence[str], conditions: Sequence[str], problems: str | Path | None, limit: int | None
) -> Selection:
    if isinstance(models, str) or isinstance(conditions, str):
        raise StudyError("models and conditions are lists of names.")
    if limit is not None and limit < 1:
        raise StudyError("limit must be at least 1.")
    return Selection(models, conditions, Path(problems) if problems else None, limit)
