"""The Python interface. It imports late, so that analysing a text needs no torch or MLflow."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, get_args

from cotstudy.errors import StudyError, suggest
from cotstudy.settings import (
    DeviceName,
    DtypeName,
    EngineName,
    Options,
    Selection,
    WeightsName,
)

if TYPE_CHECKING:
    import pandas

COST_PARTS = ("prompt", "useful", "thinking", "loop", "judge")
COST_COLUMNS = [
    *(f"{part}_{unit}" for unit in ("tokens", "seconds") for part in COST_PARTS),
    "money",
]
# `Result.as_dict` has these already, so `load_runs` does not add them again as measures.
MEASURES_IN_RESULT = ("thought", "cut_off", "wrong_reason")


class SelectionKeywords(TypedDict, total=False):
    """The keywords that narrow an experiment, as the command line's flags do."""

    models: Sequence[str]
    conditions: Sequence[str]
    problems: "str | Path | pandas.DataFrame | None"
    limit: int | None
    engine: EngineName | None
    device: DeviceName | None
    dtype: DtypeName | None
    chat: bool


class ImportKeywords(TypedDict, total=False):
    """The keywords that say what an import's columns hold, as the flags of `import` do."""

    question: str
    text: str
    gold: str
    choices: str
    id: str
    kind: str
    thinking: str
    tokens: str
    hint: str
    score: str
    cost: str
    currency: str
    vote: bool


def analyze_text(
    text: str, *, question: str = "", gold: str | float | None = None, kind: str | None = None
) -> dict[str, Any]:
    """Analyze one reply of a model, and return what `cotstudy analyze` prints for it.

    The result has the reply's final answer, its equations, its loops (text that it keeps repeating)
    and its leaks (phrases copied from few-shot exemplars). `gold` is the right answer, and `kind`
    is the type of answer, such as "number".
    """
    from cotstudy.runner.analyze import analyze_row
    from cotstudy.table_row import InputRow

    row = InputRow("analyze_text", {"text": text, "question": question, "gold": gold})
    return analyze_row(row, kind)


def run_experiment(
    experiment: str | Path,
    *,
    fresh: bool = False,
    until_decided: bool = False,
    max_cost: float | None = None,
    memory: str | None = None,
    weights: WeightsName | None = None,
    ray: str | None = None,
    trust_remote_code: bool = False,
    **selection_keywords: Unpack[SelectionKeywords],
) -> list[str]:
    """Run an experiment as `cotstudy run` does, and return the ids of its MLflow runs."""
    from cotstudy.runner import run

    selection = _checked_selection(selection_keywords)
    _check_choice("weights", weights, get_args(WeightsName))
    options = Options.from_flags(
        device=selection.device,
        dtype=selection.dtype,
        weights=weights,
        memory=memory,
        ray=ray,
        trust_remote_code=trust_remote_code,
        until_decided=until_decided,
        max_cost=max_cost,
    )
    return run.run_experiment(str(experiment), selection, options, fresh)


def import_run(
    frame: "pandas.DataFrame | str | Path",
    *,
    experiment: str,
    model: str,
    condition: str,
    hint_words: Sequence[str] = (),
    **import_keywords: Unpack[ImportKeywords],
) -> str:
    """Make a run of a DataFrame's or a file's rows, as `cotstudy import` does. Return its id."""
    from cotstudy.inputs.files.frames import FRAME_NAME, frame_rows
    from cotstudy.inputs.layout import Layout
    from cotstudy.inputs.splitting import RunNaming
    from cotstudy.runner.imports import import_file, import_rows

    for keyword in import_keywords:
        _check_choice("The keyword", keyword, list(ImportKeywords.__annotations__))
    if isinstance(hint_words, str):
        raise StudyError("hint_words is a list of words.")
    if hint_words and "hint" not in import_keywords:
        raise StudyError("hint_words needs hint, the column with the suggested answer.")
    layout = Layout(hint_words=tuple(hint_words), **import_keywords)
    # A name from `groupby` may be a number, such as a budget.
    model = str(model)
    condition = str(condition)
    if isinstance(frame, str | Path):
        return import_file(Path(frame), experiment, model, condition, layout)
    naming = RunNaming(model, condition)
    (run_id,) = import_rows(frame_rows(frame), FRAME_NAME, experiment, naming, layout)
    return run_id


def load_runs(
    experiment: str | Path,
    *,
    samples: bool = False,
    owner: str | None = None,
    **selection_keywords: Unpack[SelectionKeywords],
) -> "pandas.DataFrame":
    """Return a row for each model, condition and problem, or with `samples` for each sample.

    The runs are those that `compare_runs` would use, so they include the control. A row has the
    result and its costs, then the measures that apply to any row, and then the problem's columns.
    """
    import pandas

    from cotstudy.compare.joins import join_to_controls
    from cotstudy.compare.pull import pull_study

    selection = _checked_selection(selection_keywords, owner=owner)
    study = join_to_controls(pull_study(str(experiment), selection, samples))
    rows = pandas.DataFrame(
        {
            "model": arm.model,
            "condition": arm.condition,
            "run_id": arm.run.id,
            **result.as_dict(),
            "money": arm.prices.money(result.cost),
        }
        for arm in study.arms
        for result in arm.results
    )
    # Every cost has a column, at the end, even if no result has that cost.
    other_columns = rows.columns.difference(COST_COLUMNS, sort=False)
    rows = rows.reindex(columns=[*other_columns, *COST_COLUMNS]).astype({"money": float})
    if samples:
        sample_numbers = rows.groupby(["run_id", "id"]).cumcount()
        rows.insert(3, "sample", sample_numbers)  # It follows model, condition and run_id.
        rows.insert(4, "repeat", [result.reply.repeat for result in study.results])

    measures = pandas.DataFrame(
        [dict(result.values) for result in study.results],
        columns=[name for name in study.measures if name not in MEASURES_IN_RESULT],
    ).dropna(axis="columns", how="all")
    problem_columns = pandas.DataFrame([result.columns for result in study.results])
    # The three frames have the same rows in the same order, so they are joined side by side. A
    # suffix is added only to a column name that is already taken.
    rows = rows.merge(measures, left_index=True, right_index=True, suffixes=("", "_measure"))
    return rows.merge(problem_columns, left_index=True, right_index=True, suffixes=("", "_column"))


def compare_runs(
    experiment: str | Path | None = None,
    *,
    runs: tuple[str, str] | None = None,
    owner: str | None = None,
    measure: str | None = None,
    by: str | None = None,
    **selection_keywords: Unpack[SelectionKeywords],
) -> dict[str, Any]:
    """Compare an experiment's conditions, and return what `cotstudy compare --json` prints.

    To compare any two runs instead, pass their names or ids as `runs`, with the control first.
    `owner` selects the runs that another store made, by that store's name. `measure` names what to
    compare, and `by` names a column by which to break the results down.
    """
    from cotstudy.compare.comparison import compare_study
    from cotstudy.compare.pair import pull_experiment_or_runs
    from cotstudy.report.findings import as_json

    selection = _checked_selection(selection_keywords, owner=owner, measure=measure, by=by)
    study = pull_experiment_or_runs(str(experiment or ""), runs, selection)
    return as_json(compare_study(study))


def _checked_selection(keywords: SelectionKeywords, **other_fields: Any) -> Selection:
    """Build a `Selection`, checking the values as the command line's parser would."""
    selection = Selection(**{**keywords, **other_fields})
    if isinstance(selection.models, str) or isinstance(selection.conditions, str):
        raise StudyError("models and conditions are lists of names.")
    if selection.limit is not None and selection.limit < 1:
        raise StudyError("limit must be at least 1.")
    _check_choice("engine", selection.engine, get_args(EngineName))
    _check_choice("device", selection.device, get_args(DeviceName))
    _check_choice("dtype", selection.dtype, get_args(DtypeName))
    return replace(selection, problems=_path_of_problems(keywords.get("problems")))


def _path_of_problems(problems: "str | Path | pandas.DataFrame | None") -> Path | None:
    """Return the file that the keyword `problems` names. A DataFrame is first saved as a file."""
    if problems is None or isinstance(problems, str | PathLike):
        return Path(problems) if problems else None
    from cotstudy.inputs.files.frames import save_frame

    return save_frame(problems)


def _check_choice(name: str, value: str | None, choices: Sequence[str]) -> None:
    if value is not None and value not in choices:
        raise StudyError(f"{name} '{value}' is unknown. {suggest(str(value), choices)}")
