"""The `run` commands that make a study's runs."""

import shlex
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from cotstudy.experiment.resolved import Experiment
from cotstudy.runs.file import Run
from cotstudy.settings import Options, Selection


def run_command(name: str, selection: Selection) -> str:
    flags = [("--model", model) for model in selection.models]
    flags += [("--condition", condition) for condition in selection.conditions]
    for key in "problems", "limit", "engine", "device", "dtype":
        flags += [(f"--{key}", str(value))] if (value := getattr(selection, key)) else []
    words = [word for flag in flags for word in flag] + (["--chat"] if selection.chat else [])
    return shlex.join(["cotstudy", "run", name, *words])


def repeat_commands(
    name: str, experiment: Experiment, selection: Selection, runs: Iterable[Run]
) -> str:
    """A line for each. The runs say how they were made: a report need not repeat their flags."""
    conditions = defaultdict(list)
    for run in (run for run in runs if run.kind == "generated"):
        flags = Selection(
            problems=selection.problems,
            limit=run.limit,
            engine=None if run.engine in (experiment.engine, "server") else run.engine,
            device=selection.device,
            dtype=None if run.dtype == Options.dtype else run.dtype,
            chat=bool(run.asked and run.asked.chat_flag),
        )
        conditions[flags, run.model].append(run.condition)
    models = defaultdict(list)
    for (flags, model), names in conditions.items():
        is_all = set(names) == set(experiment.conditions)
        models[replace(flags, conditions=() if is_all else tuple(names))].append(model)
    listed = {model.title for model in experiment.models}
    return "\n".join(
        run_command(name, flags if set(names) == listed else replace(flags, models=names))
        for flags, names in models.items()
    )
