"""Works out which runs one `run` command asks for, and which of them the store already has.

A *spec* lists the values that a stored run must have, and its UNKNOWN fields match any value. A run
is *stale* if the experiment's file no longer asks for what it holds.
"""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache

from cotstudy.errors import StudyError
from cotstudy.experiment.resolved import Experiment, RunSettings
from cotstudy.places import study_relative_name
from cotstudy.runner.backends import open_backend
from cotstudy.runner.planning import facts_in_experiment
from cotstudy.runner.problem_order import slice_of_random_order
from cotstudy.settings import Condition, Hinting, Model, ModelFacts, Options, Selection
from cotstudy.storage.file import Run, details_hash, problems_hash
from cotstudy.storage.local_models import model_folder_or_hub_id, revision_of
from cotstudy.storage.owners import OURS
from cotstudy.storage.run_writer import RunWriter
from cotstudy.storage.spec import UNKNOWN, RunKey, RunSpec
from cotstudy.storage.status import spec_in_file, status_against
from cotstudy.tasks.sets import LoadedProblems, with_variant_and_hint

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class KnownModel:
    """What is known so far of a model's revision, and of how its replies would be computed."""

    revision: str | None = None
    engine_key: RunKey = field(default_factory=RunKey)  # only the engine, device and precision


class RequestedRuns:
    """An experiment under a command's flags. It builds the specs that stored runs must meet."""

    def __init__(
        self,
        run_writer: RunWriter,
        experiment: Experiment,
        selection: Selection,
        all_problems: LoadedProblems,
        options: Options,
    ) -> None:
        self.run_writer = run_writer
        self.experiment = experiment  # This is the whole file, before any flag narrows it.
        self.selection = selection
        self.options = options
        self.selected = experiment.narrowed(selection)  # This is what the flags leave of it.
        self.loaded = all_problems.limited_per_set(selection.limit)
        self._all_problems = all_problems
        self._cached_problem_hashes = cache(self._hash_problems)
        self._model_facts: dict[str, ModelFacts | None] = {}  # by the title of each opened model
        self._known_models = {
            model.title: known_before_opening(experiment, model, options)
            for model in self.selected.models
        }

    def settings(self, model: Model, condition: str) -> RunSettings:
        """Return the settings that a run of this model and condition records as asked for."""
        experiment = self.experiment.for_model(self._model_facts.get(model.title))
        return experiment.run_settings(model, condition, self.selection)

    def learn_if_stored_models_think(self) -> None:
        """Find out whether a model can think, if checking its stored runs requires knowing that.

        By default, only a model that can think is sampled, and others are greedy. Older runs do not
        record whether their model can think, so the model is opened to find out. A model that
        cannot be opened is skipped, and its runs stay valid.
        """
        titles = {run.model for run in self.run_writer.runs() if self._needs_thinking_check(run)}
        for model in self.selected.models:
            if model.title in titles and model.chat_template:
                with suppress(StudyError):
                    backend = open_backend(self.experiment, model, self.options)
                    params = backend.params()  # This raises an error if its server is down.
                    facts = facts_in_experiment(self.experiment, model, backend, self.loaded)
                    self.note_opened_model(model, params, facts)

    def _needs_thinking_check(self, run: Run) -> bool:
        """Tell whether we must find out if a run's model can think, to know if it is outdated.

        We must if the run did not record that fact, and the condition in today's file depends on
        it. For example, a condition without a temperature is sampled only if the model can think.
        """
        if run.stale or run.settings is None:  # Without recorded settings, nothing can be compared.
            return False
        if run.settings.condition.model_facts:  # The run records whether its model can think.
            return False
        todays_condition = self.experiment.conditions.get(run.condition)
        return todays_condition is not None and todays_condition.depends_on_model

    def note_opened_model(
        self, model: Model, params: Mapping[str, object], facts: ModelFacts | None
    ) -> None:
        """Remember the revision, engine, device and precision that a model's backend reports.

        `params` is the backend's report. `facts` say whether the model can think. They are None if
        the model has no chat template, or if no condition depends on them.
        """
        self._model_facts[model.title] = facts
        texts = {name: str(value) for name, value in params.items() if value is not None}
        engine_key = RunKey(
            engine=texts.get("engine"),
            device=texts.get("device"),
            dtype=texts.get("dtype"),
            rounded_to=texts.get("rounded_to"),  # the precision in which the weights are stored
        )
        self._known_models[model.title] = KnownModel(texts.get("model_revision"), engine_key)

    def update_stale_reasons(self) -> None:
        """Record in the run index which generated runs no longer fit the experiment, and why.

        Only the runs made in this store (`OURS`) are checked, and not those received from other
        people. Deleted runs are included, since they may be restored.

        The index also records what the runs were checked against: the file's path, and its `design`
        (the settings that a comparison needs, such as the control).
        """
        run_index = self.run_writer.run_index
        run_index.file = study_relative_name(self.experiment.path)
        run_index.designs[OURS] = self.experiment.design
        runs = [
            run
            for run in self.run_writer.indexed_runs_including_deleted(OURS)
            if run.kind == "generated"
        ]
        self.run_writer.update_index([self._with_todays_stale_reason(run) for run in runs])

    def flag_for_remaking(self) -> None:
        """Flag the requested runs that are stored, so that `cotstudy run` makes them again."""
        runs = [
            run.with_fields(is_due=True)
            for model in self.selected.models
            for condition in self.selected.conditions
            for run in self._current_runs(self._requested_spec(model, condition))
        ]
        self.run_writer.update_index(runs)

    def up_to_date_run(self, model: Model, condition: str) -> Run | None:
        """Return the stored run of this model and condition that can be reused, or None.

        A run whose file is damaged is skipped, and flagged in the index as due to be made again.
        Call `update_stale_reasons` first.
        """
        spec = self._requested_spec(model, condition)
        for run in self._current_runs(spec):
            if not self.run_writer.is_file_intact(run):
                log.warning(f"Run {run.id[:8]} ({run.name}) is damaged, so it is made again.")
                self.run_writer.update_index([run.with_fields(is_due=True)])
            elif status_against(run, spec).is_up_to_date:
                return run
        return None

    def _current_runs(self, spec: RunSpec) -> list[Run]:
        """Return the runs that are not stale, and match the spec's model, condition and flags.

        The flags are those of the command line that change what is asked, such as `--chat`.
        """
        return [
            run
            for run in self.run_writer.runs()
            if not run.stale and status_against(run, spec).has_names_and_flags
        ]

    def _requested_spec(self, model: Model, condition: str) -> RunSpec:
        """Return the values that a stored run must have to be this model's run of the condition."""
        settings = self.settings(model, condition)
        # Normally reuse only a run that had all its problem sets. Such a run has
        # `missing_problem_sets=None`. But if a set failed to download today, accept a run whether
        # or not it had them all.
        missing_problem_sets = UNKNOWN if self.loaded.missing_set_titles else None
        key = replace(
            self._known_models[model.title].engine_key,  # the engine, device and precision
            model=model.title,
            condition=condition,
            chat_flag=settings.chat_flag,  # whether --chat was given
            problems_flag=settings.problems_flag,  # the file that --problems named, or ""
            limit=self.loaded.limit,
            missing_problem_sets=missing_problem_sets,
        )
        return RunSpec(
            key, chat_template=model.chat_template, may_stop_early=self.options.until_decided
        )

    def _with_todays_stale_reason(self, run: Run) -> Run:
        """Return a copy of the run whose `stale` says why it no longer fits the experiment file.

        `stale` is "" if the run still fits. If its settings and problems both prove unchanged, the
        copy also takes today's description of them.
        """
        spec = self._todays_spec(run)
        run_status = status_against(run, spec)
        run = run.with_fields(stale=run_status.stale)
        were_problems_compared = spec.problems_hash is not UNKNOWN
        if were_problems_compared and not run_status.changes:
            return _with_settings_restated(run, spec)
        return run

    def _todays_spec(self, run: Run) -> RunSpec:
        """Return the values that a stored run would have if it were made again from today's file.

        Whatever this command cannot know stays UNKNOWN, which matches anything.
        """
        spec = spec_in_file(self.experiment, run)
        if run.settings is None:  # The run has no record of its settings.
            return spec
        revision = self._known_models.get(run.model, KnownModel()).revision
        model_facts = self._model_facts.get(run.model, UNKNOWN)
        spec = replace(spec, model_revision=revision or UNKNOWN, model_facts=model_facts)

        # `--problems FILE` replaces the experiment's problems. Compare the file given to this
        # command with the file given when the run was made. "" means that no file was given.
        problems_path = self.selection.problems
        file_given_today = study_relative_name(problems_path) if problems_path else ""
        file_given_to_run = run.settings.problems_flag
        if file_given_to_run != file_given_today:  # We have not loaded the run's problems.
            return replace(spec, problem_sets=UNKNOWN)
        return self._with_todays_problems(spec, run, run.settings.condition)

    def _with_todays_problems(self, spec: RunSpec, run: Run, runs_condition: Condition) -> RunSpec:
        """Add to `spec` the hashes and the number of the problems that a run would ask today.

        `runs_condition` is the condition as it was stored with `run`. The spec is returned
        unchanged if the run's problems cannot be rebuilt from today's.
        """
        if bool(run.missing_problem_sets) != bool(self.loaded.missing_set_titles):
            return spec  # A problem set failed to download then but not now, or the reverse.
        if not self._has_same_variant_and_hint(runs_condition):
            return spec  # The variant that rewrote the run's problems may no longer exist.

        stopped_at = run.problem_count if run.was_run_until_decided else None
        todays_problems_hash, todays_details_hash = self._cached_problem_hashes(
            run.limit, stopped_at, runs_condition.variant, runs_condition.hint
        )
        count_without_early_stop = len(self._all_problems.limited_per_set(run.limit).problems)
        return replace(
            spec,
            problems_hash=todays_problems_hash,
            details_hash=todays_details_hash,
            planned=count_without_early_stop,
        )

    def _has_same_variant_and_hint(self, stored_condition: Condition) -> bool:
        """Tell whether today's file has this condition, with the same variant and hint as before.

        Both change the problems' text: a variant rewrites them, and a hint suggests an answer.
        """
        condition = self.experiment.conditions.get(stored_condition.name)
        if condition is None:
            return False
        is_same_variant = condition.variant == stored_condition.variant
        return is_same_variant and condition.hint == stored_condition.hint

    def _hash_problems(
        self, limit: int | None, stopped_at: int | None, variant: str | None, hint: Hinting | None
    ) -> tuple[str, str]:
        """Return two hashes of the problems that a run would ask, to detect any edit to them.

        The first covers the problems themselves, and the second their details, such as labels and
        extra columns. `stopped_at` is the number of problems after which the run stopped early, or
        None if it asked them all.
        """
        reworded = with_variant_and_hint(self._all_problems.limited_per_set(limit), variant, hint)
        # A run that stops early has asked the first problems of a fixed random order.
        problems = slice_of_random_order(reworded, start=0, end=stopped_at).problems
        return problems_hash(problems), details_hash(problems)


def _with_settings_restated(run: Run, todays_spec: RunSpec) -> Run:
    """Return a copy of a run that is still valid, with its stored settings brought up to date.

    The experiment file's `problems` section may be edited and still give the same problems. The
    command `compare` loads no problems, so it would take that edit for a change. The copy therefore
    gets today's section, and today's hash of the problems' details, such as labels.
    """
    if run.settings is None:
        return run
    problem_sets = None if todays_spec.problem_sets is UNKNOWN else todays_spec.problem_sets
    condition = run.settings.condition
    if isinstance(todays_spec.model_facts, ModelFacts):
        # Record whether the model can think, so that it need not be opened to find that out again.
        condition = replace(condition, model_facts=todays_spec.model_facts)
    settings = run.settings.model_copy(update={"problems": problem_sets, "condition": condition})
    # `asked` is the stored field behind `run.settings`.
    return run.with_fields(asked=settings, details=todays_spec.details_hash)


def known_before_opening(experiment: Experiment, model: Model, options: Options) -> KnownModel:
    """Return what can be known quickly of a model's revision, engine and precision.

    Opening a local model takes seconds, so these are read from the flags and the model's files
    instead. A server tells only the revision, for which it may be sent a short test request.
    """
    if model.endpoint:
        with suppress(StudyError):  # If the server is down, stored runs can still be reused.
            params = open_backend(experiment, model, options).params()
            return KnownModel(str(params["model_revision"]))
        return KnownModel()
    engine_key = RunKey(
        engine=options.engine,
        device=options.device or UNKNOWN,  # Without --device, it is chosen when the model opens.
        dtype=options.dtype,
        rounded_to=options.weights,  # the precision in which the weights are stored
    )
    return KnownModel(revision_of(model_folder_or_hub_id(model.name), model.revision), engine_key)
