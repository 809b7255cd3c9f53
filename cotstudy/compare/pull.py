"""Builds a study from MLflow alone: no model, no problem set, no network of its own."""

import shlex
from dataclasses import replace

from cotstudy.compare.study import Arm, Note, Study
from cotstudy.errors import StudyError, suggest
from cotstudy.experiment.load import load_experiment
from cotstudy.experiment.locate import experiment_name, is_path, known_experiments
from cotstudy.experiment.matching import Chosen, choose_runs
from cotstudy.experiment.resolved import Experiment
from cotstudy.records import Record
from cotstudy.scoring.attempt import score
from cotstudy.settings import Selection
from cotstudy.tracking.location import has_store
from cotstudy.tracking.run import Run
from cotstudy.tracking.tracker import Tracker


def pull_study(name: str, selection: Selection) -> Study:
    tracker = Tracker() if has_store() else None
    if tracker and not is_path(name) and name not in known_experiments():
        name = tracker.own_name(name)
    has_file = is_path(name) or name in known_experiments()
    experiment = load_experiment(name) if has_file else None
    runs = tracker.runs(experiment_name(name)) if tracker else []
    if experiment is None and not runs:
        names = {*known_experiments(), *(tracker.experiment_names().values() if tracker else ())}
        raise StudyError(f"There is no experiment '{name}'. {suggest(name, sorted(names))}")
    if experiment:  # conditions are chosen below: imported ones need not be in the file
        experiment = experiment.narrowed(replace(selection, conditions=()))
    chosen = choose_runs(runs, experiment, selection)
    conditions = _conditions(chosen, experiment, selection)
    models, notes = _models(chosen, experiment, selection)
    command = _command(name, selection)
    keys = [(model, condition) for model in models for condition in conditions]
    if tracker is None or not any(key in chosen for key in keys):
        raise StudyError(f"No finished run matches '{name}' as it is now. Run: {command}")
    arms = [read_arm(tracker, chosen[key], *key) for key in keys if key in chosen]
    if absent := [" · ".join(key) for key in keys if key not in chosen]:
        notes.append(Note("not run", (", ".join(absent),)))
    if experiment is None:
        return Study(name, arms, conditions[0], tuple(conditions[1:]), notes=notes)
    return Study(
        name=experiment.name,
        arms=arms,
        control=experiment.control,
        primary=experiment.primary,
        description=experiment.description,
        measure=experiment.measure,
        margin=experiment.margin,
        conditions=experiment.conditions,
        predictions=experiment.predictions,
        command=command,
        notes=notes,
    )


def read_arm(tracker: Tracker, run: Run, model: str, condition: str) -> Arm:
    record = Record.from_json(tracker.read_text(run.id, "replies.json"))
    return Arm(model, condition, run, score(record))


def _conditions(chosen: Chosen, experiment: Experiment | None, selection: Selection) -> list[str]:
    """The control comes first. Without a file it is `standard`, or else the first import."""
    in_runs = [condition for _, condition in sorted(chosen, key=lambda key: chosen[key].started)]
    if experiment:
        names = list(dict.fromkeys([experiment.control, *experiment.conditions, *in_runs]))
    else:
        names = sorted(dict.fromkeys(in_runs), key=lambda name: name != "standard")
    for name in selection.conditions:
        if name not in names:
            raise StudyError(f"No condition '{name}'. {suggest(name, names)}")
    return names[:1] + [name for name in names[1:] if name in (selection.conditions or names)]


def _models(
    chosen: Chosen, experiment: Experiment | None, selection: Selection
) -> tuple[list[str], list[Note]]:
    """The file's models and imported ones; those run with `--model` only if there are no others."""
    in_runs = list(dict.fromkeys(model for model, _ in chosen))
    listed = [model.title for model in experiment.models] if experiment else list(selection.models)
    if selection.models:
        return listed, []
    imported = [model for (model, _), run in chosen.items() if run.kind == "imported"]
    if not set(listed) & set(in_runs):
        return in_runs, []
    models = list(dict.fromkeys(listed + imported))
    others = ", ".join(model for model in in_runs if model not in models)
    return models, [Note("not shown", (others,))] if others else []


def _command(name: str, selection: Selection) -> str:
    flags = [("--model", model) for model in selection.models]
    flags += [("--condition", condition) for condition in selection.conditions]
    for key in "problems", "limit", "engine", "device", "dtype":
        flags += [(f"--{key}", str(value))] if (value := getattr(selection, key)) else []
    return shlex.join(["cotstudy", "run", name, *(word for flag in flags for word in flag)])
