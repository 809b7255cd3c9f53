"""Implements `cotstudy run`: checks everything, runs one model at a time, and then judges."""

import logging
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

import yaml

from cotstudy.engines.base import Engine
from cotstudy.errors import StudyError
from cotstudy.experiment.load import load_experiment
from cotstudy.experiment.locate import has_file
from cotstudy.runner.deciding import early_stop_params, start_early_stopping, with_control
from cotstudy.runner.generating import generate, group_for_engine
from cotstudy.runner.judges import Judging, check_judges
from cotstudy.runner.plan import Plan, engine_on_demand
from cotstudy.runner.planning import plan_models
from cotstudy.runner.progress import Progress
from cotstudy.runner.provenance import new_run, run_params
from cotstudy.runner.remaking import warn_of_remaking
from cotstudy.runner.requested import RequestedRuns
from cotstudy.settings import Model, Options, Selection
from cotstudy.storage.current import find_runs
from cotstudy.storage.file import Run, RunFile, Texts, run_name
from cotstudy.storage.generations import GenerationCache
from cotstudy.storage.run_store import name_or_last_run_path
from cotstudy.storage.run_writer import open_run_writer, open_tracker
from cotstudy.storage.tracking.location import has_store
from cotstudy.storage.tracking.tracker import RunDeleted

log = logging.getLogger(__name__)


def run_experiment(
    name: str, selection: Selection, options: Options, fresh: bool = False
) -> list[str]:
    """Bring the selected runs of an experiment up to date, and return their ids.

    A model that fails does not stop the others. All the failures are raised together at the end.
    """
    name = _name_or_remembered_path(name)
    if not has_file(name):  # It has only imported runs, so there is nothing to generate.
        return _refresh_experiment_without_file(name)
    experiment = load_experiment(name)
    if options.until_decided:
        selection = with_control(experiment, selection)
    selected = experiment.narrowed(selection)
    options = replace(options, engine=selected.engine)
    problems = selected.load_problems()
    with open_run_writer(name) as run_writer, closing(GenerationCache()) as generation_cache:
        check_judges(experiment, problems.problems, run_writer, options)
        requested = RequestedRuns(run_writer, experiment, selection, problems, options)
        runner = Runner(requested, generation_cache, fresh)
        runner.run()
    if runner.failures:
        raise StudyError("\n".join(dict.fromkeys(runner.failures)))
    run_ids = [
        runner.finished_run_ids[model.title, condition]
        for model in selected.models
        for condition in selected.conditions
    ]
    # A file that only judges imports has no models, so the ids of the imports are returned.
    return run_ids or [run.id for run in run_writer.runs() if not run.stale]


def _name_or_remembered_path(name: str) -> str:
    """Return `name` if it finds an experiment's file, or else the path last used to run it.

    That path is remembered in the store of runs. If there is no store, or no file at that path, the
    experiment's name is returned.
    """
    if not has_store() or has_file(name):
        return name
    # The user may have renamed the experiment in MLflow's UI, and typed the new name.
    original_name = open_tracker().our_experiment_name(name)
    return name_or_last_run_path(original_name)


def _refresh_experiment_without_file(name: str) -> list[str]:
    """Update MLflow from an experiment's stored runs, and return the ids of those not stale.

    This is all that `cotstudy run` can do for an experiment that has no YAML file, such as one
    that `cotstudy import` created.
    """
    runs = find_runs(name).runs
    with open_run_writer(name):
        pass  # Nothing is written here, because opening the writer is what updates MLflow.
    log.info(f"{name} has {len(runs)} run(s), and no file that asks for others.")
    return [run.id for run in runs if not run.stale]


class Runner:
    """Makes the requested runs that are not up to date, and then has the judges grade them."""

    def __init__(
        self, requested: RequestedRuns, generation_cache: GenerationCache, fresh: bool
    ) -> None:
        """Start with nothing finished. `fresh` is `--fresh`, which makes every run again."""
        self.requested = requested
        self.run_writer = requested.run_writer
        self.generation_cache = generation_cache
        self.has_fresh_flag = fresh
        # Under `--fresh`, this is True until the stored runs are flagged as due to be made again.
        # From then on, that flag keeps them from being reused.
        self.ignores_stored_runs = fresh
        self.finished_run_ids: dict[tuple[str, str], str] = {}  # by model title and condition
        self.failures: list[str] = []

    def run(self) -> None:
        """Make and judge the runs, and collect the errors of models and judges in `failures`."""
        plans_by_model = self._plan_missing_runs()
        for plans in self._prepare_usable_models(plans_by_model):
            try:
                self._run_model(plans)
            except StudyError as error:
                self.failures.append(str(error))
        self._run_judges()
        self._update_resume_point_of_fresh()  # This lets a stopped `--fresh` command be resumed.

    def _update_resume_point_of_fresh(self) -> None:
        """Save how far `--fresh` got before `--max-cost` stopped it, or clear what was saved.

        `--fresh` discards the cached replies and generates them again. The keys of those already
        regenerated are saved, so that repeating the command does not pay for them twice. Any
        command that ends within its cost limit and without a failure clears them.
        """
        spending = self.requested.options.spending
        if spending and spending.is_exhausted:
            if self.has_fresh_flag:
                self.generation_cache.record_regenerated_keys(self.run_writer.experiment)
        elif not self.failures:
            self.generation_cache.clear_regenerated_keys(self.run_writer.experiment)

    def _run_judges(self) -> None:
        """Ask every judge about this command's runs, and the imported runs that are not stale.

        If a judge has been removed from the experiment's file, its stored judgements of these runs
        are discarded first. If a judge is the grader, which decides accuracy, each run's accuracy
        is logged at the end.
        """
        experiment = self.requested.experiment
        runs = [
            run
            for run in self.run_writer.runs()
            if not run.stale
            and (run.id in self.finished_run_ids.values() or run.kind == "imported")
        ]
        for run in runs:
            self._drop_removed_judges(run)
        for name in experiment.judges:
            try:
                judging = Judging(experiment, name, self.requested.options)
                judging.judge_runs(runs, self.run_writer, self.generation_cache)
            except StudyError as error:
                self.failures.append(f"Judge {name}: {error}")
        if experiment.grader in experiment.judges:
            for run in runs:
                accuracy = self.run_writer.accuracy_phrase(run)
                log.info(f"{run.name}: {accuracy}, by the judge {experiment.grader}.")

    def _drop_removed_judges(self, run: Run) -> None:
        """Discard a run's judgements by any judge that the experiment's file no longer has."""
        judges = self.requested.experiment.judges
        judgements = self.run_writer.judgements(run)
        if judgements.keys() - judges.keys():
            remaining = {name: judgements[name] for name in judges if name in judgements}
            self.run_writer.save_judgements(run, remaining)

    def _plan_missing_runs(self) -> list[list[Plan]]:
        """Return, for each model, the plans of the conditions that are not up to date.

        Stored runs that are up to date are added to `finished_run_ids`. Opening a model takes
        seconds, so a model whose runs are all up to date is left out.
        """
        requested = self.requested
        # A model that can think is sampled by default, so that fact may make an old run stale.
        requested.learn_if_stored_models_think()
        requested.update_stale_reasons()
        models_to_open = []
        for model in requested.selected.models:
            missing_conditions = self._reuse_runs_and_list_missing(model)
            if missing_conditions:
                models_to_open.append(model)
        if not models_to_open:
            return []

        experiment = replace(requested.selected, models=tuple(models_to_open))
        plans_by_model, failures = plan_models(experiment, requested.loaded, requested.options)
        for failure in failures:
            self._note_model_failure(failure)
        return self._recheck_with_opened_models(plans_by_model)

    def _recheck_with_opened_models(self, plans_by_model: list[list[Plan]]) -> list[list[Plan]]:
        """Check the stored runs again, and return each model's plans that still have to be run.

        Planning has opened each model, so its exact revision and device are now known, and whether
        it can think. Any of these may change which stored runs can be reused.
        """
        for plans in plans_by_model:
            plan = plans[0]
            facts = plan.condition.model_facts
            self.requested.note_opened_model(plan.model, plan.backend.params(), facts)
        self.requested.update_stale_reasons()
        self._forget_reused_runs_now_stale()

        plans_left = []
        for plans in plans_by_model:
            conditions_left = self._reuse_runs_and_list_missing(plans[0].model)
            plans_left.append([plan for plan in plans if plan.condition.name in conditions_left])
        return plans_left

    def _forget_reused_runs_now_stale(self) -> None:
        """Remove from `finished_run_ids` the stored runs that have since been found outdated.

        Opening a model may show that a run which seemed up to date must be made again, for example
        because the model has a new revision.
        """
        runs = self.run_writer.run_index.runs
        self.finished_run_ids = {
            model_and_condition: run_id
            for model_and_condition, run_id in self.finished_run_ids.items()
            if not runs[run_id].stale
        }

    def _reuse_runs_and_list_missing(self, model: Model) -> list[str]:
        """Count the model's up-to-date runs as finished, and return the conditions left to run.

        Testing runs that stopped early may need a judge's verdicts. Any that are missing are asked
        for here.
        """
        if not self._unfinished_conditions(model):
            return []
        runs = self._up_to_date_runs(model)
        # A run made with `--until-decided` may have stopped early. Such runs are reused only if
        # their results are enough for every condition to stop.
        complete_runs = {name: run for name, run in runs.items() if not run.was_run_until_decided}
        has_early_stops = len(complete_runs) < len(runs)
        if has_early_stops:
            stopping = start_early_stopping(self.requested, model, runs, self.generation_cache)
            if not stopping.needs_no_more_problems():
                runs = complete_runs
        self._reuse_runs(model, runs)
        return self._unfinished_conditions(model)

    def _unfinished_conditions(self, model: Model) -> list[str]:
        conditions = self.requested.selected.conditions
        return [name for name in conditions if (model.title, name) not in self.finished_run_ids]

    def _up_to_date_runs(self, model: Model) -> dict[str, Run]:
        """Return, by condition, the model's runs that are finished or need not be made again."""
        runs = {}
        for name in self.requested.selected.conditions:
            if run_id := self.finished_run_ids.get((model.title, name)):
                runs[name] = self.run_writer.run_index.runs[run_id]
            elif not self.ignores_stored_runs and (
                run := self.requested.up_to_date_run(model, name)
            ):
                runs[name] = run
        return runs

    def _reuse_runs(self, model: Model, runs_by_condition: dict[str, Run]) -> None:
        """Note stored runs as this command's finished runs, and log that each is up to date."""
        for name in self._unfinished_conditions(model):
            if run := runs_by_condition.get(name):
                accuracy = self.run_writer.accuracy_phrase(run)
                log.info(f"{run_name(model.title, name)}: up to date, {accuracy}.")
                self.finished_run_ids[model.title, name] = run.id

    def _note_model_failure(self, failure: str) -> None:
        """Keep an error for the end of the command, and show it now if other models will run."""
        self.failures.append(failure)
        if len(self.requested.selected.models) > 1:
            log.warning(f"{failure} The other models go on.")

    def _prepare_usable_models(self, plans_by_model: list[list[Plan]]) -> list[list[Plan]]:
        """Get each model ready to generate, and return the plans of those that can run here.

        A model that cannot run is noted as a failure and left out. The user is told what the other
        models will download. Under `--fresh`, the plans' cached generations are deleted first.
        """
        regenerated_keys = self._keys_regenerated_by_stopped_fresh()
        usable_plans = []
        gigabytes_by_model = {}
        for plans in plans_by_model:
            if not plans:
                continue
            try:
                if self.ignores_stored_runs:  # `--fresh` reuses no older replies either.
                    self._forget_cached_generations(plans, spared_keys=regenerated_keys)
                download_bytes = self._prepare_model(plans)
            except StudyError as error:
                self._note_model_failure(str(error))
                continue
            usable_plans.append(plans)
            if download_bytes:
                gigabytes_by_model[plans[0].model.name] = download_bytes / 1e9
        _log_downloads(gigabytes_by_model)
        return usable_plans

    def _keys_regenerated_by_stopped_fresh(self) -> set[str]:
        """Return the cache keys of the replies that this `--fresh` command need not make again.

        `--fresh` regenerates every reply. If `--max-cost` stopped an earlier such command, this one
        resumes it, and tells the user so. Without `--fresh`, the set is empty.
        """
        if not self.ignores_stored_runs:
            return set()
        regenerated_keys = self.generation_cache.regenerated_keys(self.run_writer.experiment)
        if regenerated_keys:
            log.info(
                "Resuming the --fresh that --max-cost stopped after "
                f"{len(regenerated_keys):,} replies."
            )
        return regenerated_keys

    def _forget_cached_generations(self, plans: list[Plan], spared_keys: set[str]) -> None:
        """Delete from the cache the generations that one model's plans would reuse, for `--fresh`.

        Those whose cache key is in `spared_keys` are kept.
        """
        # Conditions may share generations, so all are found before any is forgotten.
        cached_requests = [
            request for plan in plans for request in plan.replay_cache(self.generation_cache).reused
        ]
        for request in cached_requests:
            self.generation_cache.forget(plans[0].model_identity, request, spared_keys)

    def _prepare_model(self, plans: list[Plan]) -> int:
        """Get one model ready to generate, and return the bytes that it must download.

        Each plan loads its cached replies. The backend then checks the requests that are left, and
        raises an error if it cannot serve them. The user is warned before stale runs are made
        again at a cost that may be unexpected.
        """
        for plan in plans:
            plan.driver = plan.replay_cache(self.generation_cache)
        requests = [request for plan in plans for request in plan.driver.pending]
        if not requests:
            return 0
        if plans[0].model.endpoint:
            # A method's later calls may set `thinking` differently, such as off for the answer.
            # Check now that the server accepts those settings too.
            for plan in plans:
                requests += plan.requests_overriding_thinking
        if not self.ignores_stored_runs:  # With `--fresh`, the user asked to make them again.
            warn_of_remaking(plans, self.run_writer.runs())
        return plans[0].backend.prepare(requests).download_bytes

    def _run_model(self, plans: list[Plan]) -> None:
        """Generate and store a run for each of one model's plans.

        A plan with too many failed requests is noted in `failures`, and the others go on. Any other
        error is raised.
        """
        with engine_on_demand(plans[0].backend, plans[0].model.title) as get_engine:
            if self.requested.options.until_decided:
                plans = self._generate_until_decided(plans, get_engine)
            groups = group_for_engine(plans)
            for plan in plans:
                try:
                    self._run_plan_until_stored(plan, _group_of(plan, groups), get_engine)
                except StudyError as error:
                    if not plan.has_too_many_failures:
                        raise
                    self.failures.append(str(error))
                    if plan is not plans[-1]:
                        log.warning(
                            f"{plan.name}: some replies failed. The other conditions go on."
                        )

    def _generate_until_decided(
        self, plans: list[Plan], get_engine: Callable[[], Engine]
    ) -> list[Plan]:
        """Ask a block of problems at a time, until the interim tests let every condition stop.

        Return the plans that are still to be stored as runs, each limited to the problems that it
        was asked. A stored run that needed no change is counted as finished instead.
        """

        def generate_blocks(blocks: list[Plan]) -> None:
            for group in group_for_engine(blocks):
                self._generate(group, get_engine)

        model = plans[0].model
        runs = self._up_to_date_runs(model)
        early_stopping = start_early_stopping(self.requested, model, runs, self.generation_cache)
        final_plans = early_stopping.ask_in_blocks(plans, self.generation_cache, generate_blocks)
        changed_conditions = {plan.condition.name for plan in final_plans}
        unchanged_runs = {name: run for name, run in runs.items() if name not in changed_conditions}
        self._reuse_runs(model, unchanged_runs)
        return final_plans

    def _run_plan_until_stored(
        self, plan: Plan, group: list[Plan], get_engine: Callable[[], Engine]
    ) -> None:
        """Run a plan, and start a new MLflow run if the user deletes the one that is under way.

        `group` is this plan and those whose replies are generated in one batch with it.
        """
        model_and_condition = (plan.model.title, plan.condition.name)
        while model_and_condition not in self.finished_run_ids:
            try:
                self.finished_run_ids[model_and_condition] = self._run_plan(plan, group, get_engine)
            except RunDeleted as error:
                log.warning(f"{error} Its replies go to a new run. Ctrl-C stops a command.")

    def _run_plan(self, plan: Plan, group: list[Plan], get_engine: Callable[[], Engine]) -> str:
        """Generate a plan's replies, store them as a run, and return its id.

        `group` is this plan and those that are batched with it. The first of them to be run
        generates the replies of all, so that the others only have to be stored.
        """
        run_writer = self.run_writer
        problem_count = len(plan.loaded.problems)
        params = run_params(plan)
        if self.requested.options.until_decided:
            total_problems = len(self.requested.loaded.problems)
            params |= early_stop_params(stopped_at=problem_count, total=total_problems)
        settings = self.requested.settings(plan.model, plan.condition.name)
        name = run_name(plan.model.title, plan.condition.name, plan.loaded.limit)
        with run_writer.run_in_progress(
            name, settings.description(problem_count), params
        ) as run_id:
            engine_seconds = self._generate(group, get_engine, run_id)
            record = plan.record()
            # The engine's time is this run's only if it made all of this run, and nothing else.
            # `driver.reused` lists the requests that the cache answered.
            was_timed_alone = len(group) == 1 and not plan.driver.reused
            run = new_run(
                run_writer,
                params | plan.backend.params(plan.first_request()),
                record,
                asked=settings,  # These are the settings that the experiment file asked for.
                design=self.requested.experiment.design,  # its control, measure, margin and so on
                elapsed_seconds=engine_seconds if was_timed_alone else None,
            )
            run_writer.write(run_id, RunFile(run, record, _text_artifacts(plan)).to_bytes())
            run_writer.tracker.log_metrics(run_id, {"progress": 1}, step=plan.reply_count)
        self._report_finished_run(plan, run_id)
        return run_id

    def _report_finished_run(self, plan: Plan, run_id: str) -> None:
        """Log a new run's accuracy, and warn of any replies that are left unanswered."""
        driver = plan.driver
        accuracy = self.run_writer.accuracy_phrase(self.run_writer.run_index.runs[run_id])
        reused_count = plan.reply_count - driver.generated_count
        counts = f"{driver.generated_count} generated, {reused_count} reused"
        log.info(f"{plan.name}: {accuracy} ({counts}).")
        if failures := driver.permanent_failures:
            log.warning(
                f"{plan.name}: {len(failures)} of {plan.reply_count} replies are "
                f"unanswered, as the server fails them every time ({failures[0]}). To ask "
                "for only those again, delete the run in MLflow's UI and repeat the command."
            )

    def _generate(
        self, group: list[Plan], get_engine: Callable[[], Engine], run_id: str = ""
    ) -> float | None:
        """Generate the pending requests of plans that go to the engine together.

        Return the seconds spent in the engine, or None if every reply was cached. Progress is
        logged to the MLflow run `run_id`, if one is given.
        """
        for plan in group:
            # An earlier plan may have cached some of its requests.
            plan.driver.answer_pending_from_cache()
        if not any(plan.driver.pending for plan in group):
            return None
        title = group[0].name
        if len(group) > 1:
            title += f" and {len(group) - 1} more"
        tracker = self.run_writer.tracker if run_id else None
        progress = Progress(title, group, tracker, run_id)
        return generate(
            group,
            get_engine(),
            self.generation_cache,
            progress,
            # Under `--fresh`, the old runs stay valid until the first new reply is cached.
            before_storing=self._flag_old_runs_for_remaking,
        )

    def _flag_old_runs_for_remaking(self) -> None:
        """Under `--fresh`, flag the stored runs as due to be made again. Otherwise do nothing.

        This is called before each new generation is cached, and acts only the first time. If the
        command is interrupted before then, the old runs stand. If it is interrupted later, a plain
        `cotstudy run` finishes remaking them.
        """
        if self.ignores_stored_runs:
            self.requested.flag_for_remaking()
            self.ignores_stored_runs = False


def _log_downloads(gigabytes_by_model: dict[str, float]) -> None:
    """Tell the user which models will be downloaded, if any, and their sizes."""
    if gigabytes_by_model:
        total = sum(gigabytes_by_model.values())
        sizes = ", ".join(f"{name} ({size:.1f} GB)" for name, size in gigabytes_by_model.items())
        log.info(f"Will download {total:.1f} GB from huggingface.co: {sizes}.")


def _group_of(plan: Plan, groups: list[list[Plan]]) -> list[Plan]:
    """Return the group that holds this very plan, and not merely an equal one."""
    (plans_group,) = (group for group in groups if any(member is plan for member in group))
    return plans_group


def _text_artifacts(plan: Plan) -> Texts:
    """Return, by file name, the texts that are stored with a run for people to read."""
    resolved_yaml = yaml.safe_dump(plan.experiment.as_dict(), sort_keys=False, allow_unicode=True)
    return {"experiment.yaml": resolved_yaml, "prompt_prefix.txt": plan.prompt_prefix}
