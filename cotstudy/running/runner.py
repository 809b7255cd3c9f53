"""Runs an experiment: checks everything first, then one model and one condition at a time."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial

import yaml

from cotstudy.engines.base import Engine
from cotstudy.errors import StudyError
from cotstudy.experiment.locate import has_file
from cotstudy.experiment.matching import finished
from cotstudy.experiment.received import has_stored_runs
from cotstudy.experiment.resolved import Experiment
from cotstudy.running.bundle import restore_received
from cotstudy.running.imports import restore_imports
from cotstudy.running.logbook import Logbook, open_logbook
from cotstudy.running.plan import Plan, plan_models, run_name
from cotstudy.running.progress import Progress
from cotstudy.running.provenance import run_description, run_params, run_tags
from cotstudy.running.reuse import begin_afresh, recover_generations, stored_entries, up_to_date
from cotstudy.running.stale import marking_stale
from cotstudy.settings import Options
from cotstudy.store import generation_key
from cotstudy.tasks.sets import load_problems
from cotstudy.tracking.damage import log_entries
from cotstudy.tracking.location import has_store
from cotstudy.tracking.tracker import Tracker

log = logging.getLogger(__name__)


def run_experiment(
    experiment: Experiment, limit: int | None, options: Options, fresh: bool = False
) -> list[str]:
    """The runs' ids. A model that fails does not stop the others: its error is raised last."""
    loaded = load_problems(experiment.problems, limit)
    plans, failures = plan_models(experiment, loaded, options)
    if not plans:
        raise StudyError("\n".join(failures))
    for failure in failures:
        log.warning(f"{failure} The other models go on.")
    run_ids = []
    with (
        open_logbook(experiment.name, experiment.description) as logbook,
        marking_stale(logbook.tracker, logbook.experiment, experiment),
    ):
        _restore(logbook)
        plans = _prepared(plans, None if fresh else logbook, failures)
        if fresh:
            begin_afresh([plan for own in plans for plan in own], logbook.store)
        for model_plans in plans:
            try:
                run_ids += _run_model(model_plans, logbook, failures)
            except StudyError as error:
                failures.append(str(error))
        if failures:
            raise StudyError("\n".join(dict.fromkeys(failures)))
    return run_ids


def restore_experiment(name: str) -> list[str] | None:
    """What `run` does for an experiment that has imported runs and no file. None for any other."""
    if has_file(name):
        return None
    name = Tracker().own_name(name) if has_store() else name
    if has_file(name) or not has_stored_runs(name):
        return None
    with open_logbook(name, description="") as logbook:
        _restore(logbook)
        runs = finished(logbook.tracker.runs(name))
    log.info(f"{name} has {len(runs)} imported run(s), and no file that asks for others.")
    return [run.id for run in runs]


def _restore(logbook: Logbook) -> None:
    restore_imports(logbook)
    restore_received(logbook)


def _prepared(
    plans: list[list[Plan]], logbook: Logbook | None, failures: list[str]
) -> list[list[Plan]]:
    """Leaves out the models that cannot run here, and says what the rest will download."""
    usable, downloads = [], {}
    for own in plans:
        try:
            for plan in own:
                if plan.begin(logbook.store if logbook else None).pending and logbook:
                    recover_generations(plan, logbook)
            pending = [request for plan in own for request in plan.rounds.pending]
            if pending and (size := own[0].backend.prepare(pending).download_bytes):
                downloads[own[0].model.name] = size / 1e9
            usable.append(own)
        except StudyError as error:
            failures.append(str(error))
            if len(plans) > 1:
                log.warning(f"{error} The other models go on.")
    if downloads:
        each = ", ".join(f"{name} ({size:.1f} GB)" for name, size in downloads.items())
        log.info(f"Will download {sum(downloads.values()):.1f} GB from huggingface.co: {each}.")
    return usable


def _run_model(plans: list[Plan], logbook: Logbook, failures: list[str]) -> list[str]:
    """Failed replies cost their own condition. Any other error would meet the next one too."""
    run_ids = []
    with ExitStack() as stack:

        @cache  # loaded only if there is something to generate, and freed on leaving
        def engine() -> Engine:
            log.info(f"Loading {plans[0].model.title}.")
            return stack.enter_context(plans[0].backend.start())

        for plan in plans:
            try:
                run_ids.append(logbook.despite_deletion(partial(_run, plan, logbook, engine)))
            except StudyError as error:
                if not plan.rounds.failures:
                    raise
                failures.append(str(error))
                if plan is not plans[-1]:
                    log.warning(f"{plan.name}: some replies failed. The other conditions go on.")
    return run_ids


def _run(plan: Plan, logbook: Logbook, engine: Callable[[], Engine]) -> str:
    tracker, store, rounds = logbook.tracker, logbook.store, plan.rounds
    tags = run_tags(plan)
    resolved = yaml.safe_dump(plan.experiment.as_dict(), sort_keys=False, allow_unicode=True)
    rounds.catch_up()
    if run := up_to_date(plan, logbook, tags):
        tracker.log_text(run.id, "experiment.yaml", resolved)
        log.info(f"{plan.name}: up to date, accuracy {run.metrics['accuracy']:.1%}.")
        return run.id
    reused = len(rounds.replies)
    name = run_name(plan.model.title, plan.condition.name, plan.loaded.limit)
    with logbook.new_run(name, run_description(plan), tags, run_params(plan)) as run_id:
        logbook.log_problems(run_id, plan.loaded.problems)
        tracker.log_text(run_id, "experiment.yaml", resolved)
        tracker.log_text(run_id, "prompt_prefix.txt", plan.prefix)
        if rounds.pending:
            running = engine()
            progress = Progress(plan.name, reused, plan.size, tracker, run_id)
            for request, generation in rounds.generate(running):
                store.put(generation_key(plan.source, request), generation)
                progress.update(len(rounds.replies))
        tracker.log_params(run_id, plan.backend.params())
        metrics = logbook.log_record(run_id, plan.record())
        tracker.log_metrics(run_id, {"progress": 1}, step=plan.size)
        if not rounds.reused:
            tracker.log_metrics(run_id, {"time/elapsed_seconds": rounds.engine_seconds})
        log_entries(tracker, run_id, stored_entries(plan, store))
    log.info(
        f"{plan.name}: accuracy {metrics['accuracy']:.1%} "
        f"({plan.size - reused} generated, {reused} reused)."
    )
    return run_id
