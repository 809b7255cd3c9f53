"""Which of an experiment's runs match its file as it is now."""

from collections.abc import Iterable

from cotstudy.experiment.resolved import Experiment, model_hash
from cotstudy.settings import Selection
from cotstudy.tracking.run import Run

Chosen = dict[tuple[str, str], Run]  # by model and condition


def choose_runs(runs: Iterable[Run], experiment: Experiment | None, selection: Selection) -> Chosen:
    """Prefers more problems, then unrounded weights, then the file's engine, then the newest."""
    engine = experiment.engine if experiment else None
    fitting = [r for r in runs if r.status == "FINISHED" and _fits(r, experiment, selection)]
    fitting.sort(key=lambda r: (r.problems, not r.rounded_to, r.engine == engine, r.started))
    return {(run.model, run.condition): run for run in fitting}


def _fits(run: Run, experiment: Experiment | None, selection: Selection) -> bool:
    if run.kind == "imported":
        return True
    if run.kind != "generated" or experiment is None:
        return False
    condition = experiment.conditions.get(run.condition)
    model = next((each for each in experiment.models if each.title == run.model), None)
    return (
        condition is not None
        and run.spec == experiment.spec_hash(condition)
        and (model is None or run.model_spec == model_hash(model))
        and selection.engine in (None, run.engine)
        and selection.device in (None, run.device)
        and selection.dtype in (None, run.dtype)
        and _fits_limit(run, selection.limit)
    )


def _fits_limit(run: Run, limit: int | None) -> bool:
    if limit is None:
        return True
    if run.limit:
        return run.limit == limit
    return run.largest_set <= limit  # the limit would have left nothing out
