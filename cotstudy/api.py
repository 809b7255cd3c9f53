"""The Python interface. Imports wait, so that analysing a text needs neither torch nor MLflow."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from cotstudy.errors import StudyError, suggest
from cotstudy.settings import (
    DeviceName,
    DtypeName,
    EngineName,
    Options,
    Selection,
    parse_memory,
)

if TYPE_CHECKING:
    import pandas


def analyze_text(
    text: str, *, question: str = "", gold: str | float | None = None, kind: str | None = None
) -> dict[str, Any]:
    """What `cotstudy analyze` prints for one row."""
    from cotstudy.files.row import Row
    from cotstudy.running.analyze import analyze_row

    row = Row("analyze_text", {"text": text, "question": question, "gold": gold})
    return analyze_row(row, kind)


def run_experiment(
    experiment: str | Path,
    *,
    models: Sequence[str] = (),
    conditions: Sequence[str] = (),
    problems: str | Path | None = None,
    limit: int | None = None,
    engine: EngineName | None = None,
    device: DeviceName | None = None,
    dtype: DtypeName | None = None,
    chat: bool = False,
    fresh: bool = False,
    memory: str | None = None,
    weights: DtypeName | None = None,
    ray: str | None = None,
    trust_remote_code: bool = False,
) -> list[str]:
    """As `cotstudy run`. Returns the ids of the MLflow runs."""
    from cotstudy.running import runner

    selection = _selection(models, conditions, problems, limit, engine, device, dtype, chat)
    _check_choice("weights", weights, get_args(DtypeName))
    budget = parse_memory(memory)
    options = Options("fast", device, dtype or "float32", weights, budget, ray, trust_remote_code)
    return runner.run_experiment(str(experiment), selection, options, fresh)


def load_runs(
    experiment: str | Path,
    *,
    models: Sequence[str] = (),
    conditions: Sequence[str] = (),
    problems: str | Path | None = None,
    limit: int | None = None,
    engine: EngineName | None = None,
    device: DeviceName | None = None,
    dtype: DtypeName | None = None,
    chat: bool = False,
    owner: str | None = None,
) -> "pandas.DataFrame":
    """One row a model, condition and problem, from the runs that `compare_runs` would use.

    Those include the control, whichever `conditions` are named.
    """
    import pandas

    from cotstudy.compare.pull import pull_study

    selection = _selection(models, conditions, problems, limit, engine, device, dtype, chat, owner)
    study = pull_study(str(experiment), selection)
    return pandas.DataFrame(
        {"model": arm.model, "condition": arm.condition, "run_id": arm.run.id, **attempt.as_dict()}
        for arm in study.arms
        for attempt in arm.attempts
    )


def compare_runs(
    experiment: str | Path | None = None,
    *,
    runs: tuple[str, str] | None = None,
    models: Sequence[str] = (),
    conditions: Sequence[str] = (),
    problems: str | Path | None = None,
    limit: int | None = None,
    engine: EngineName | None = None,
    device: DeviceName | None = None,
    dtype: DtypeName | None = None,
    chat: bool = False,
    owner: str | None = None,
) -> dict[str, Any]:
    """What `cotstudy compare --json` prints. `runs` names any two runs, the control first."""
    from cotstudy.compare.comparison import compare_study
    from cotstudy.compare.pair import pull_pair
    from cotstudy.compare.pull import pull_study
    from cotstudy.report.findings import as_json

    selection = _selection(models, conditions, problems, limit, engine, device, dtype, chat, owner)
    name = str(experiment) if experiment else None
    if name and runs is None:
        return as_json(compare_study(pull_study(name, selection)))
    if runs is None or isinstance(runs, str) or len(runs) != 2 or selection != Selection():
        raise StudyError("Name an experiment, or two runs with runs=(A, B) and no other choice.")
    return as_json(compare_study(pull_pair(*runs, name)))


def _selection(
    models: Sequence[str], conditions: Sequence[str], problems: str | Path | None, *rest: Any
) -> Selection:
    """Checks what the command line's parser would."""
    chosen = Selection(models, conditions, Path(problems) if problems else None, *rest)
    if isinstance(models, str) or isinstance(conditions, str):
        raise StudyError("models and conditions are lists of names.")
    if chosen.limit is not None and chosen.limit < 1:
        raise StudyError("limit must be at least 1.")
    for name, choices in ("engine", EngineName), ("device", DeviceName), ("dtype", DtypeName):
        _check_choice(name, getattr(chosen, name), get_args(choices))
    return chosen


def _check_choice(name: str, value: str | None, choices: Sequence[str]) -> None:
    if value not in (None, *choices):
        raise StudyError(f"{name} '{value}' is unknown. {suggest(str(value), choices)}")
