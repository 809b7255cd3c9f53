"""Which of an experiment's runs match its file as it is now."""

import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

from cotstudy.experiment.resolved import Experiment, model_hash
from cotstudy.settings import Selection
from cotstudy.tracking.run import Run

Chosen = dict[tuple[str, str], Run]  # by model and condition
REASONS = (
    "",  # that the other is overtaken, which has a reason of its own
    "a run on more problems comes first",
    "a run with unrounded weights comes first",
    "a run on the file's engine comes first",
    "the newest run comes first",
)


@dataclass(frozen=True)
class Choice:
    run: Run
    passed_over: list[tuple[Run, str]]  # the others that match, each with why
    overtaken: str | None  # why even this one is out of date


def choose_runs(runs: Sequence[Run], experiment: Experiment | None, selection: Selection) -> Chosen:
    return {key: choice.run for key, choice in choices(runs, experiment, selection).items()}


def choices(
    runs: Sequence[Run], experiment: Experiment | None, selection: Selection
) -> dict[tuple[str, str], Choice]:
    replaced, engine = overtaken(runs), experiment.engine if experiment else None

    def merits(run: Run) -> tuple[int, ...]:
        """In the order of REASONS."""
        is_current = run.id not in replaced
        return is_current, run.problems, not run.rounded_to, run.engine == engine, run.started

    def why_not(other: Run, best: Run) -> str:
        differs = map(operator.ne, merits(other), merits(best))
        return next(compress(REASONS, differs), REASONS[-1]) or replaced[other.id]

    fitting = defaultdict(list)
    for run in sorted(finished(runs), key=merits):
        if _fits(run, experiment, selection):
            fitting[run.model, run.condition].append(run)
    return {
        key: Choice(
            best, [(other, why_not(other, best)) for other in others], replaced.get(best.id)
        )
        for key, (*others, best) in fitting.items()
    }


def overtaken(runs: Sequence[Run]) -> dict[str, str]:
    """Why, by id, for the runs that a later one shows to be out of date, whatever their size."""
    newest: dict[tuple[str, ...], object] = {}
    reasons: dict[str, str] = {}
    for run in reversed(finished(runs)):
        for reason, subject, state in _states(run):
            if newest.setdefault((reason, run.model, *subject), state) != state:
                reasons.setdefault(run.id, reason)
    return reasons


def outdated(runs: Sequence[Run], experiment: Experiment | None) -> dict[str, str]:
    """Why, by id, for the runs that are overtaken or do not match the file."""
    if experiment is None:
        return overtaken(runs)
    versions = experiment, experiment.narrowed(Selection(chat=True))
    return overtaken(runs) | {
        run.id: "it does not match the experiment's file as it is now"
        for run in finished(runs)
        if not any(_fits(run, each, Selection()) for each in versions)
    }


def finished(runs: Sequence[Run]) -> list[Run]:
    finished = [run for run in runs if run.status == "FINISHED" and run.kind != "comparison"]
    return sorted(finished, key=lambda run: (run.started, not run.superseded))


def _states(run: Run) -> Iterator[tuple[str, tuple[str, ...], object]]:
    """What can change while the names stay: the reason to give, where it holds, and its value."""
    if run.kind == "imported":
        yield "the same names were imported again", (run.condition,), run.id
        return
    yield "the model's weights have changed", (run.model_spec,), run.model_revision
    if not run.limit and not run.missing_problem_sets:
        yield "the problems have changed", (run.condition, run.spec), run.problems_hash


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
