"""Which of an experiment's runs answer its file as it now is."""

from collections.abc import Iterable

from cotstudy.experiment.resolved import Experiment, model_hash
from cotstudy.settings import Selection
from cotstudy.tracking.tracker import Run

Chosen = dict[tuple[str, str], Run]  # by model and condition


def choose_runs(runs: Iterable[Run], experiment: Experiment | None, selection: Selection) -> Chosen:
    """For each model and condition the widest run, then the truest to the file, then the newest."""
    engine = experiment.engine if experiment else None

    def rank(run: Run) -> tuple[int, ...]:
        is_exact, has_engine = "rounded_to" not in run.params, run.params["engine"] == engine
        return int(run.params["problems"]), is_exact, has_engine, run.started

    fitting = [
        run for run in runs if run.status == "FINISHED" and _fits(run, experiment, selection)
    ]
    fitting.sort(key=rank)
    return {(run.params["model"], run.params["condition"]): run for run in fitting}


def _fits(run: Run, experiment: Experiment | None, selection: Selection) -> bool:
    if run.tags["kind"] == "imported":
        return True
    if run.tags["kind"] != "generated" or experiment is None:
        return False
    condition = experiment.conditions.get(run.params["condition"])
    model = next((each for each in experiment.models if each.title == run.params["model"]), None)
    asked = {"engine": selection.engine, "device": selection.device, "dtype": selection.dtype}
    return (
        condition is not None
        and run.tags["spec"] == experiment.spec_hash(condition)
        and (model is None or run.tags["model_spec"] == model_hash(model))
        and all(value in (None, run.params.get(key)) for key, value in asked.items())
        and _fits_limit(run, selection.limit)
    )


def _fits_limit(run: Run, limit: int | None) -> bool:
    if limit is None:
        return True
    if "limit" in run.params:
        return int(run.params["limit"]) == limit
    return int(run.tags["largest_set"]) <= limit  # the limit would have left nothing out
