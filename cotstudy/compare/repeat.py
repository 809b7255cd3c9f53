"""The `run` commands that make a study's runs."""

import shlex
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from cotstudy.compare.study import Arm
from cotstudy.experiment.load import load_experiment
from cotstudy.settings import Options, Selection


def run_command(name: str, selection: Selection) -> str:
    flags = [("--model", model) for model in selection.models]
    flags += [("--condition", condition) for condition in selection.conditions]
    for key in "problems", "limit", "engine", "device", "dtype":
        flags += [(f"--{key}", str(value))] if (value := getattr(selection, key)) else []
    words = [word for flag in flags for word in flag] + (["--chat"] if selection.chat else [])
    return shlex.join(["cotstudy", "run", name, *words])


def repeat_commands(name: str, selection: Selection, arms: Iterable[Arm]) -> str:
    """A line for each. The runs say how they were made: a report need not repeat their flags."""
    experiment = load_experiment(name)
    conditions = defaultdict(list)
    for arm in (arm for arm in arms if arm.run.kind == "generated"):
        run, is_chat = arm.run, arm.run.params.get("chat_template") == "True"
        flags = Selection(
            problems=selection.problems,
            limit=run.limit,
            engine=None if run.engine in (experiment.engine, "server") else run.engine,
            device=selection.device,
            dtype=None if run.dtype == Options.dtype else run.dtype,
            chat=is_chat and not experiment.model_named(arm.model).chat_template,
        )
        conditions[flags, arm.model].append(arm.condition)
    models = defaultdict(list)
    for (flags, model), names in conditions.items():
        is_all = set(names) == set(experiment.conditions)
        models[replace(flags, conditions=() if is_all else tuple(names))].append(model)
    listed = {model.title for model in experiment.models}
    return "\n".join(
        run_command(name, flags if set(names) == listed else replace(flags, models=names))
        for flags, names in models.items()
    )
