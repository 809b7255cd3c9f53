"""Builds a study from MLflow alone: no model, no problem set, no network of its own."""

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from cotstudy.compare.study import Arm, Study
from cotstudy.errors import StudyError, suggest
from cotstudy.experiment.resolved import Design, Experiment, full_title
from cotstudy.places import in_study, study_folder
from cotstudy.runs.current import Found, NoRuns, find_runs
from cotstudy.runs.file import Run
from cotstudy.runs.ledger import Damaged, Ledger
from cotstudy.scoring.attempt import by_sample, score
from cotstudy.scoring.cost import Prices
from cotstudy.settings import Condition, Options, Selection

Place = tuple[str, str]  # a model and a condition
MOST_GROUPS = 24


def pull_study(name: str, selection: Selection, samples: bool = False) -> Study:
    """With `samples`, each sample of a problem is an attempt of its own."""
    try:
        found = find_runs(name, selection.owner)
    except NoRuns as error:
        raise StudyError(f"{error} Run: {run_command(name, selection)}") from error
    problems = _problems_file(found.runs, selection)
    fitting = [run for run in found.runs if _fits(run, selection, problems)]
    chosen, design = choose(fitting, found.design), found.design
    models = _models(chosen, design, selection)
    keys = [(m, c) for m in models for c in _conditions(chosen, design, selection)]
    if not (runs := [chosen[key] for key in keys if key in chosen]):
        raise StudyError(_nothing_fits(name, found, selection))
    try:
        arms = [read_arm(found.ledger, run, design, samples) for run in runs]
    except Damaged as error:
        raise StudyError(
            f"{error} `{run_command(name, selection)}` makes a generated run again, and "
            "`cotstudy import` an imported one. Or delete it in MLflow's UI."
        ) from error
    study = Study(
        name=found.ledger.experiment,
        arms=arms,
        control=design.control,
        primary=design.primary,
        description=design.description,
        measure=design.measure,
        grader=design.grader,
        margin=design.margin,
        conditions=_settings(found, runs),
        predictions=design.predictions,
        command=repeat_commands(name, found.file, selection, runs) if found.file else "",
        notes=[*found.notes, *_left_out(fitting, chosen, keys, selection)],
    )
    return as_chosen(study, selection)


def read_arm(ledger: Ledger, run: Run, design: Design | None, samples: bool = False) -> Arm:
    record, foretold = ledger.read(run).record, run.design.predictions if run.design else ()
    attempts = score(by_sample(record) if samples else record, design.grader if design else None)
    prices = design.prices_of(run.model) if design else Prices()
    return Arm(run.model, run.condition, run, attempts, foretold, prices)


def as_chosen(study: Study, selection: Selection) -> Study:
    """By --measure and --by. Predictions belong to the tests that the file planned."""
    try:
        measure = _named("measure", selection.measure or study.measure, study.measures)
    except StudyError as error:  # a note may say that its plug-in is broken
        raise StudyError("\n".join([str(error), *study.notes])) from error
    if measure != study.measure:
        study = replace(study, measure=measure, predictions=())
    if selection.by is None:
        return study
    columns = dict.fromkeys(name for attempt in study.attempts for name in attempt.columns)
    study = replace(study, by=_named("column", selection.by, [*columns, "problem_set"]))
    if (groups := max(len(study.groups(arm)) for arm in study.arms)) > MOST_GROUPS:
        raise StudyError(f"'{study.by}' has {groups} values, and --by takes at most {MOST_GROUPS}.")
    return study


def _named(noun: str, name: str, known: Collection[str]) -> str:
    alike = [each for each in known if each.casefold() == name.casefold()]
    if not alike:
        raise StudyError(f"These runs have no {noun} '{name}'. {suggest(name, known)}")
    return name if name in alike else alike[0]


def choose(runs: list[Run], design: Design | None) -> dict[Place, Run]:
    """Current runs of one condition differ in their flags. The whole and exact one counts."""

    def merit(run: Run) -> tuple[int, ...]:
        is_on_its_engine = design is not None and run.engine == design.engine
        return run.planned or run.problems, not run.rounded_to, is_on_its_engine, run.started

    current = [run for run in runs if not run.stale]
    best = {(run.model, run.condition): run for run in sorted(current, key=merit)}
    return {(run.model, run.condition): best[run.model, run.condition] for run in current}


def _problems_file(runs: list[Run], selection: Selection) -> str:
    """As the runs know it: it may have moved since."""
    if not selection.problems:
        return ""
    known, named = [run.asked.problems_flag for run in runs if run.asked], selection.problems
    moved = [
        each
        for each in known
        if Path(each).name == named.name and not (study_folder() / each).exists()
    ]
    return moved[-1] if moved and in_study(named) not in known else in_study(named)


def _fits(run: Run, selection: Selection, problems_file: str) -> bool:
    if run.asked is None:
        return True
    is_chat = run.asked.model.chat_template
    return (
        (is_chat if selection.chat else not run.asked.chat_flag)
        and run.asked.problems_flag == problems_file
        and selection.engine in (None, run.engine)
        and selection.device in (None, run.device)
        and selection.dtype in (None, run.dtype)
        and (selection.limit is None or run.has_limit(selection.limit))
    )


def _conditions(chosen: dict[Place, Run], design: Design, selection: Selection) -> list[str]:
    """The control comes first. Imported conditions need not be in the file."""
    imported = [run.condition for run in chosen.values() if run.asked is None]
    names = list(dict.fromkeys([design.control, *design.conditions, *imported]))
    for name in selection.conditions:
        if name not in names:
            raise StudyError(f"No condition '{name}'. {suggest(name, names)}")
    return names[:1] + [name for name in names[1:] if name in (selection.conditions or names)]


def _models(chosen: dict[Place, Run], design: Design, selection: Selection) -> list[str]:
    """The file's models and imported ones; those run with `--model` only if there are no others."""
    names = {title: title for title in design.models}
    names |= {
        run.model: run.asked.model.name if run.asked else run.model for run in chosen.values()
    }
    if selection.models:
        return list(dict.fromkeys(full_title(each, names) for each in selection.models))
    if not any(model in design.models for model, _ in chosen):
        return list(dict.fromkeys(model for model, _ in chosen))
    imported = [run.model for run in chosen.values() if run.asked is None]
    return list(dict.fromkeys([*design.models, *imported]))


def _settings(found: Found, runs: list[Run]) -> dict[str, Condition]:
    """As they were asked, in the file's order, and with their places in its sweeps."""
    today = found.file.conditions if found.file else {}
    asked = {run.condition: run.asked.condition for run in runs if run.asked}
    swept = {name: replace(asked[name], sweep=today[name].sweep) for name in asked if name in today}
    return today | asked | swept


def _left_out(
    fitting: list[Run], chosen: dict[Place, Run], keys: list[Place], selection: Selection
) -> Iterator[str]:
    current = [run for run in fitting if not run.stale and (run.model, run.condition) in keys]
    if passed := [run for run in current if run is not chosen[run.model, run.condition]]:
        names = ", ".join(f"{run.name} ({run.id[:8]})" for run in passed)
        yield (
            f"Also current, but passed over: {names}. "
            "The run on the most problems counts; --limit, --engine and --dtype choose another."
        )
    why = {(run.model, run.condition): f" ({run.stale})" for run in fitting if run.stale}
    if absent := [" · ".join(key) + why.get(key, "") for key in keys if key not in chosen]:
        yield f"No finished run yet: {', '.join(absent)}."
    hidden = dict.fromkeys(model for model, _ in chosen if model not in dict(keys))
    if hidden and not selection.models:
        yield f"Not in the file, so shown only with --model: {', '.join(hidden)}."


def _nothing_fits(name: str, found: Found, selection: Selection) -> str:
    asked = [run.asked for run in found.runs if run.asked and not run.stale]
    flags = {"--chat" for each in asked if each.chat_flag and not selection.chat}
    flags |= {f"--problems {each.problems_flag}" for each in asked if each.problems_flag}
    hint = f" Some do with {' or '.join(sorted(flags))}." if flags else ""
    return f"No finished run matches '{name}'.{hint} Run: {run_command(name, selection)}"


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
        conditions[flags, bool(run.planned), run.model].append(run.condition)
    models = defaultdict(list)
    for (flags, could_stop, model), names in conditions.items():
        is_all = set(names) == set(experiment.conditions)
        models[replace(flags, conditions=() if is_all else tuple(names)), could_stop].append(model)
    listed = {model.title for model in experiment.models}
    return "\n".join(
        run_command(name, flags if set(names) == listed else replace(flags, models=names))
        + (" --until-decided" if could_stop else "")
        for (flags, could_stop), names in models.items()
    )
