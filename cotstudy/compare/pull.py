"""Builds the `Study` of an experiment from its stored runs, with no model and no problem set.

It also writes the notes on runs that are missing or passed over, and the commands that make them.
"""

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from cotstudy.compare.choice import ArmKey, choose_runs, runs_matching_flags
from cotstudy.compare.old_budgets import notes_on_old_budgets
from cotstudy.compare.study import Arm, Study
from cotstudy.errors import StudyError, suggest
from cotstudy.experiment.resolved import Design, Experiment, resolve_model_title
from cotstudy.scoring.cost import Prices
from cotstudy.scoring.rows import by_problem, by_sample
from cotstudy.scoring.score import score
from cotstudy.settings import Condition, Options, Selection
from cotstudy.storage.current import NoRuns, StoredRuns, find_runs
from cotstudy.storage.deleted import deletion_notice
from cotstudy.storage.file import Run
from cotstudy.storage.judgements import settings_digest
from cotstudy.storage.run_store import DamagedFile, RunStore
from cotstudy.storage.status import changes_in_file
from cotstudy.storage.tracking.tracker import MlflowRun

MOST_GROUPS = 200  # the most distinct values that the column of --by may have


def pull_study(name: str, selection: Selection, samples: bool = False) -> Study:
    """Return the named experiment's study: the runs that count under the selection, scored.

    With `samples`, each sample is a result of its own, and a problem's samples do not vote.
    """
    try:
        stored = find_runs(name, selection.owner)
    except NoRuns as error:
        raise StudyError(f"{error} Run: {run_command(name, selection)}") from error
    design = stored.design
    runs, notes = _select_runs(name, stored, selection)
    try:
        arms = [read_arm(stored.run_store, run, design, samples) for run in runs]
    except DamagedFile as error:
        raise StudyError(
            f"{error} `{run_command(name, selection)}` makes a generated run again, and "
            "`cotstudy import` an imported one. Or delete it in MLflow's UI."
        ) from error
    study = Study(
        name=stored.run_store.experiment,
        arms=arms,
        control=design.control,
        primary=design.primary,
        description=design.description,
        measure=design.measure,
        grader=design.grader,
        margin=design.margin,
        conditions=_condition_settings(stored, runs),
        predictions=design.predictions,
        command=rerun_commands(name, stored.file, selection, runs) if stored.file else "",
        notes=[*notes, *notes_on_old_budgets(stored.file, arms)],
        file=stored.file,
    )
    return apply_measure_and_by(study, selection)


def _select_runs(
    name: str, stored: StoredRuns, selection: Selection
) -> tuple[list[Run], list[str]]:
    """Return the run that counts for each arm to be shown, and notes on what is left out."""
    design = stored.design
    matching_runs = runs_matching_flags(stored.runs, selection)
    available_runs = choose_runs(matching_runs, design)
    models = _models_to_show(available_runs, design, selection)
    conditions = _conditions_to_show(available_runs, design, selection)
    arm_keys = [(model, condition) for model in models for condition in conditions]
    # `choose_runs` prefers a dtype in which every condition has a run. We choose again among
    # only the arms to be shown, so that a hidden condition cannot decide the dtype.
    candidates = [run for run in matching_runs if (run.model, run.condition) in arm_keys]
    chosen_runs = choose_runs(candidates, design)
    runs = [chosen_runs[key] for key in arm_keys if key in chosen_runs]
    if not runs:
        raise StudyError(_no_runs_message(name, stored, selection, arm_keys))

    missing_keys = [key for key in arm_keys if key not in chosen_runs]
    notes = [
        *stored.notes,
        *_notes_on_edited_judges(stored, runs),
        *_notes_on_passed_over_runs(candidates, chosen_runs),
        *_notes_on_missing_arms(stored, selection, missing_keys, candidates),
    ]
    hidden_models = dict.fromkeys(model for model, _ in available_runs if model not in models)
    if hidden_models and not selection.models:
        notes.append(f"Not in the file, so shown only with --model: {', '.join(hidden_models)}.")
    return runs, notes


def read_arm(run_store: RunStore, run: Run, design: Design | None, samples: bool = False) -> Arm:
    """Read a run's file, and score it as an arm of a study.

    `design` is the experiment's plan of analysis, which has the grader, the prices and the user's
    labels. With `samples`, each sample is a result of its own, and a problem's samples do not vote.
    """
    rows = score(run_store.read(run).record, design.grader if design else None)
    results = by_sample(rows) if samples else by_problem(rows)
    predictions_when_run = run.design.predictions if run.design else ()
    prices = design.prices_of(run.model) if design else Prices()
    labels = design.labels if design else {}
    return Arm(run.model, run.condition, run, results, predictions_when_run, prices, labels)


def apply_measure_and_by(study: Study, selection: Selection) -> Study:
    """Return the study with the measure that `--measure` names, grouped by the column of `--by`.

    If `--measure` changes the measure, the study's predictions are dropped, since they belong to
    the tests that the experiment's file planned. Raise a `StudyError` if either name is unknown, or
    if the column has too many values.
    """
    try:
        measure = _resolve_name("measure", selection.measure or study.measure, study.measures)
    except StudyError as error:  # A note may say that the measure's plug-in is broken.
        raise StudyError("\n".join([str(error), *study.notes])) from error
    if measure != study.measure:
        study = replace(study, measure=measure, predictions=())
    if selection.by is None:
        return study

    columns = dict.fromkeys(name for result in study.results for name in result.columns)
    study = replace(study, by=_resolve_name("column", selection.by, [*columns, "problem_set"]))
    group_count = max(len(study.groups(arm)) for arm in study.arms)
    if group_count > MOST_GROUPS:
        raise StudyError(
            f"'{study.by}' has {group_count} values, and --by takes at most {MOST_GROUPS}."
        )
    return study


def _resolve_name(noun: str, name: str, known_names: Collection[str]) -> str:
    """Return the known name that the user means, ignoring case if none matches exactly.

    `noun` says what is being named, such as "column", for the error if nothing matches.
    """
    matches = [candidate for candidate in known_names if candidate.casefold() == name.casefold()]
    if not matches:
        raise StudyError(f"These runs have no {noun} '{name}'. {suggest(name, known_names)}")
    return name if name in matches else matches[0]


def _conditions_to_show(runs: dict[ArmKey, Run], design: Design, selection: Selection) -> list[str]:
    """Return the control, and then the conditions that `--condition` names, or else all others.

    Imported conditions count too, though they need not be in the experiment's file.
    """
    # Only an imported run has no settings.
    imported_names = [run.condition for run in runs.values() if run.settings is None]
    names = list(dict.fromkeys([design.control, *design.conditions, *imported_names]))
    for name in selection.conditions:
        if name not in names:
            raise StudyError(f"No condition '{name}'. {suggest(name, names)}")
    if not selection.conditions:
        return names
    return [name for name in names if name == design.control or name in selection.conditions]


def _models_to_show(runs: dict[ArmKey, Run], design: Design, selection: Selection) -> list[str]:
    """Return the titles of the models to compare.

    A title is the name under which a model's runs are shown. With `--model`, the result is the
    models that it names. Otherwise it is the models in the experiment's file and those of imported
    runs; but if none of the file's models has a run, it is every model that has one.
    """
    if selection.models:
        names_by_title = {title: title for title in design.models}
        for run in runs.values():
            # An imported run has no settings, and so no other name for its model.
            names_by_title[run.model] = run.settings.model.name if run.settings else run.model
        return list(
            dict.fromkeys(resolve_model_title(name, names_by_title) for name in selection.models)
        )
    models_with_runs = list(dict.fromkeys(model for model, _ in runs))
    if not any(model in design.models for model in models_with_runs):
        return models_with_runs
    imported_models = [run.model for run in runs.values() if run.settings is None]
    return list(dict.fromkeys([*design.models, *imported_models]))


def _condition_settings(stored: StoredRuns, runs: list[Run]) -> dict[str, Condition]:
    """Return each condition's settings by name, in the order of the experiment's file.

    A condition that has a run gets the settings that the run was made with. Only its place in a
    sweep comes from today's file. A sweep is a series of conditions that vary one setting.
    """
    todays_conditions = stored.file.conditions if stored.file else {}
    conditions = dict(todays_conditions)
    for run in runs:
        if run.settings is None:  # An import has no settings.
            continue
        condition = run.settings.condition
        if run.condition in todays_conditions:
            condition = replace(condition, sweep=todays_conditions[run.condition].sweep)
        conditions[run.condition] = condition
    return conditions


def _notes_on_edited_judges(stored: StoredRuns, runs: list[Run]) -> Iterator[str]:
    """Yield a note for each judge whose settings have changed since it graded any of these runs."""
    if not (stored.file and stored.file.judges):
        return
    judgements = [stored.run_store.judgements(run) for run in runs]
    for name, judge in stored.file.judges.items():
        todays_digest = settings_digest(judge)
        used_digests = {by_judge[name].settings for by_judge in judgements if name in by_judge}
        if any(digest != todays_digest for digest in used_digests):
            yield (
                f"The judge “{name}” has been edited since it graded some of these runs, which "
                "keep its earlier answers. Run the experiment to ask it again."
            )


def _notes_on_passed_over_runs(runs: list[Run], chosen_runs: dict[ArmKey, Run]) -> Iterator[str]:
    """Yield one note that names the current runs that were not chosen, if there are any.

    A model and condition may have several runs that are current (not stale), but only one is
    compared.
    """
    current_runs = [run for run in runs if not run.stale]
    passed_over = [run for run in current_runs if run is not chosen_runs[run.model, run.condition]]
    if passed_over:
        names = ", ".join(f"{run.name} ({run.id[:8]})" for run in passed_over)
        yield (
            f"Also current, but passed over: {names}. The run on the most problems counts, in the "
            "finest precision that all conditions have; --limit, --engine and --dtype choose "
            "another."
        )


def _notes_on_missing_arms(
    stored: StoredRuns, selection: Selection, missing_keys: list[ArmKey], runs: list[Run]
) -> Iterator[str]:
    """Yield notes on arms that have no current run: it was deleted, is stale, or was never made.

    `runs` has the stored runs that fit the selection, among which are the stale ones.
    """
    if not missing_keys:
        return
    deleted_runs = _restorable_runs(stored, selection)
    if restorable := [deleted_runs[key] for key in missing_keys if key in deleted_runs]:
        yield deletion_notice(stored.run_store.tracker, restorable)
    stale_reasons = {(run.model, run.condition): f" ({run.stale})" for run in runs if run.stale}
    descriptions = [
        " · ".join(key) + stale_reasons.get(key, "")
        for key in missing_keys
        if key not in deleted_runs
    ]
    if descriptions:
        yield f"No finished run yet: {', '.join(descriptions)}."


def _restorable_runs(stored: StoredRuns, selection: Selection) -> dict[ArmKey, MlflowRun]:
    """Return, for each model and condition, the deleted run that would count if restored."""
    deleted_runs = stored.run_store.deleted(stored.owner)
    candidates = runs_matching_flags([run for run, _ in deleted_runs], selection)
    if stored.file:
        candidates = [run for run in candidates if not changes_in_file(stored.file, run)]
    mlflow_runs = {mlflow_run.id: mlflow_run for _, mlflow_run in deleted_runs}
    return {key: mlflow_runs[run.id] for key, run in choose_runs(candidates, stored.design).items()}


def _no_runs_message(
    name: str, stored: StoredRuns, selection: Selection, arm_keys: list[ArmKey]
) -> str:
    """Return the error for a selection that no run fits, with the likeliest way to get some.

    If deleted runs would fit, it says how to restore them. Otherwise it names any flags with which
    other stored runs would fit. Either way it ends with the command that makes new runs.
    """
    command = run_command(name, selection)
    restorable = [
        mlflow_run
        for key, mlflow_run in _restorable_runs(stored, selection).items()
        if not arm_keys or key in arm_keys
    ]
    if restorable:
        notice = deletion_notice(stored.run_store.tracker, restorable)
        return f"{notice} Or make new runs. Run: {command}"
    flags = set()
    for run in stored.runs:
        if run.stale or run.settings is None:  # An import has no settings, and so no flags.
            continue
        if run.settings.chat_flag and not selection.chat:
            flags.add("--chat")
        if run.settings.problems_flag:
            flags.add(f"--problems {run.settings.problems_flag}")
    advice = f" Some do with {' or '.join(sorted(flags))}." if flags else ""
    return f"No finished run matches '{name}'.{advice} Run: {command}"


def run_command(name: str, selection: Selection) -> str:
    """Return the shell command that runs the named experiment with the selection's flags."""
    words = ["cotstudy", "run", name]
    for model in selection.models:
        words += ["--model", model]
    for condition in selection.conditions:
        words += ["--condition", condition]
    for flag in "problems", "limit", "engine", "device", "dtype":
        if value := getattr(selection, flag):
            words += [f"--{flag}", str(value)]
    if selection.chat:
        words.append("--chat")
    return shlex.join(words)


def rerun_commands(
    name: str, experiment: Experiment, selection: Selection, runs: Iterable[Run]
) -> str:
    """Return the `cotstudy run` commands that would make these runs again, one a line.

    Runs that were made with the same flags share a command. It has no `--condition` if it covers
    all of the file's conditions, and likewise no `--model`. Imports get no command.
    """
    # First, a model's conditions that ran with the same flags share a command.
    conditions_by_model = defaultdict(list)
    for run in runs:
        if run.kind == "generated":
            flags = _flags_of_run(run, experiment, selection)
            could_stop = bool(run.planned)  # Only --until-decided records a planned size.
            conditions_by_model[flags, could_stop, run.model].append(run.condition)

    # Then models that need the same flags and conditions share a command too.
    models_by_command = defaultdict(list)
    for (flags, could_stop, model), conditions in conditions_by_model.items():
        has_all_conditions = set(conditions) == set(experiment.conditions)
        flags = replace(flags, conditions=() if has_all_conditions else tuple(conditions))
        models_by_command[flags, could_stop].append(model)

    all_models = {model.title for model in experiment.models}
    commands = []
    for (flags, could_stop), models in models_by_command.items():
        if set(models) != all_models:
            flags = replace(flags, models=models)
        command = run_command(name, flags)
        commands.append(f"{command} --until-decided" if could_stop else command)
    return "\n".join(commands)


def _flags_of_run(run: Run, experiment: Experiment, selection: Selection) -> Selection:
    """Return the flags that would make a run again, leaving out those that are the default.

    The run records most of them, so the user need not have repeated them when asking for a report.
    """
    return Selection(
        problems=selection.problems,
        limit=run.limit,
        # A server is chosen by the model's entry in the file, and not by --engine.
        engine=None if run.engine in (experiment.engine, "server") else run.engine,
        device=selection.device,
        dtype=None if run.dtype == Options.dtype else run.dtype,
        chat=bool(run.settings and run.settings.chat_flag),
    )
