"""Reads an experiment file and its parents, and catches mistakes before any model loads."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from cotstudy import limits
from cotstudy.errors import StudyError, suggest
from cotstudy.experiment.derive import resolve_exemplars
from cotstudy.experiment.labels import resolve_label_source
from cotstudy.experiment.locate import locate
from cotstudy.experiment.public import public_swept_name
from cotstudy.experiment.resolved import Experiment, local_model_name
from cotstudy.experiment.schema import Budget, ConditionEntry, ExperimentFile, Prediction
from cotstudy.inputs.files.text import check_file
from cotstudy.inputs.files.yamlfile import read_yaml
from cotstudy.methods.budget import METHODS_WITH_BUDGET
from cotstudy.methods.declare import GREEDY_SAMPLES, METHODS
from cotstudy.methods.sameness import with_largest_budgets
from cotstudy.plugins import blaming_plugins, use_plugins
from cotstudy.prompts.needs import problem_needs
from cotstudy.scoring.labels import LabelSource
from cotstudy.scoring.measures import MEASURES
from cotstudy.settings import Condition, Decoding, Method, Model, ProblemSet, Traits, Wording
from cotstudy.tasks.sets import validate_problem_set


class WrittenCondition(NamedTuple):
    """A condition's entry, and the file that has it, from which the entry's paths start."""

    path: Path
    entry: ConditionEntry


WrittenConditions = dict[str, WrittenCondition]  # by the condition's name


def load_experiment(name: str | Path) -> Experiment:
    """Read an experiment by its name or path, merge it with its parents, and check it.

    This also runs its plug-ins. `measure`, `predictions` and `labels` are not inherited.
    """
    path = locate(str(name))
    lineage = _lineage(path)
    _, child_file = lineage[-1]  # the file that was named, after those that it extends
    use_plugins(
        _plugin_path(file_path, plugin) for file_path, file in lineage for plugin in file.plugins
    )
    merged, written_conditions = _merge(lineage)
    with errors_located_at(path):
        _check_counts(merged, len(written_conditions))
        _check_judge_names(merged)

    first_condition = next(iter(written_conditions), "")
    control = _condition_name(merged.control or first_condition, written_conditions)
    merged = _with_chat_by_default(merged, written_conditions.get(control))
    primary = _primary_conditions(child_file, written_conditions, control)

    measure_names = [*MEASURES, *merged.judges]
    predictions = _resolved_predictions(path, child_file, written_conditions, measure_names)
    conditions = [
        _resolved_condition(condition_name, written.path, written.entry, merged)
        for condition_name, written in written_conditions.items()
    ]
    # Conditions that differ only in their thinking budget share one generated chain. Each is told
    # the largest of their budgets, which that chain must reach.
    conditions = list(with_largest_budgets(conditions))
    with errors_located_at(path, "measure"):
        measure = _measure_name(child_file.measure, measure_names)
    grader = merged.grader
    if grader:
        with errors_located_at(path, "grader"):
            grader = _measure_name(grader, measure_names)

    paths_with_problems = [file_path for file_path, file in lineage if file.problems]
    experiment = Experiment(
        name=path.stem,
        path=path,
        description=merged.description,
        models=merged.models,
        problems=merged.problems,
        problems_path=paths_with_problems[-1] if paths_with_problems else path,
        engine=merged.engine,
        conditions={condition.name: condition for condition in conditions},
        control=control,
        primary=primary,
        measure=measure,
        grader=grader,
        judges=merged.judges,
        labels=_resolved_labels(path, child_file, measure_names),
        margin=merged.margin,
        predictions=predictions,
        problem_needs=problem_needs(conditions, merged.judges.values(), grader),
    )
    _check_references(experiment)
    _check_titles_are_unique(experiment)
    return experiment


def _with_chat_by_default(file: ExperimentFile, control: WrittenCondition | None) -> ExperimentFile:
    """Default the models and judges on servers to chat mode, unless the experiment is few-shot.

    An experiment is few-shot if its control condition sets `exemplars`. Otherwise the user is
    testing a chat prompt, which must not be rewritten as "Q: ... A:" text for a base model.
    """
    if control and "exemplars" in control.entry.model_fields_set:
        return file
    models = tuple(map(_chatting_on_server, file.models))
    judges = {
        name: judge.model_copy(update={"model": _chatting_on_server(judge.model)})
        for name, judge in file.judges.items()
    }
    return file.model_copy(update={"models": models, "judges": judges})


def _chatting_on_server(model: Model) -> Model:
    """Turn on `chat_template` for a model on a server, unless its file sets that key itself."""
    if model.endpoint and "chat_template" not in model.model_fields_set:
        return model.model_copy(update={"chat_template": True})
    return model


def _primary_conditions(
    file: ExperimentFile, all_conditions: WrittenConditions, control: str
) -> tuple[str, ...]:
    """Return the conditions to test against the control.

    Normally these are the conditions that the file itself defines, other than the control. If the
    file defines no such condition, they are all the inherited ones other than the control.
    """
    # An empty entry drops an inherited condition.
    own_names = [name for name, entry in file.conditions.items() if entry and name != control]
    if own_names:
        return tuple(own_names)
    return tuple(name for name in all_conditions if name != control)


def _merge(lineage: list[tuple[Path, ExperimentFile]]) -> tuple[ExperimentFile, WrittenConditions]:
    """Lay each file over its ancestors, and return the merged settings and the conditions.

    `lineage` is an experiment's file and the files that it `extends`, oldest ancestor first.
    """
    merged = ExperimentFile.model_construct()
    conditions: WrittenConditions = {}
    for path, file in lineage:
        merged = merged.model_copy(update=_overriding_keys(path, file, merged))
        conditions = _merged_conditions(conditions, path, file)
    return merged, conditions


def _measure_name(written_name: str, measure_names: list[str]) -> str:
    """Return the proper spelling of a measure's or judge's name, which may be in any case."""
    names_by_lowercase = {name.lower(): name for name in measure_names}
    if written_name.lower() not in names_by_lowercase:
        advice = suggest(written_name, names_by_lowercase.values())
        raise StudyError(f"'{written_name}' is unknown. {advice}")
    return names_by_lowercase[written_name.lower()]


def _resolved_labels(
    path: Path, file: ExperimentFile, measure_names: list[str]
) -> dict[str, LabelSource]:
    """Resolve the file's `labels` section, which says where the user's own yes/no labels are.

    Such labels check an automatic measure, such as a judge. Return, for each measure, the column
    that has its labels, or the labels that were read from spreadsheets.
    """
    sources = {}
    for written_name, source_names in file.labels.items():
        with errors_located_at(path, f"labels.{written_name}"):
            measure = _measure_name(written_name, measure_names)
            sources[measure] = resolve_label_source(source_names, path.parent)
    return sources


def _check_judge_names(file: ExperimentFile) -> None:
    """Refuse a judge that has a measure's name, since a judge's name also serves as a measure."""
    if clashing_names := file.judges.keys() & set(MEASURES):
        raise StudyError(f"The judge '{min(clashing_names)}' has the name of a measure. Rename it.")


def _resolved_predictions(
    path: Path, file: ExperimentFile, conditions: WrittenConditions, measure_names: list[str]
) -> tuple[Prediction, ...]:
    """Return a file's predictions, with measures and conditions named as the experiment has them.

    Raise an error if a prediction names an unknown measure.
    """
    predictions = []
    for number, prediction in enumerate(file.predictions, start=1):
        with errors_located_at(path, f"predictions.{number}.measure"):
            predictions.append(_resolved_prediction(prediction, conditions, measure_names))
    return tuple(predictions)


def _resolved_prediction(
    prediction: Prediction, conditions: WrittenConditions, measure_names: list[str]
) -> Prediction:
    """Return a prediction with its measure and conditions named as the experiment has them."""
    # The bound, such as the value of `above`, may name a condition too.
    condition_names = {
        reference: _condition_name(reference, conditions)
        for reference in (prediction.condition, prediction.bound)
    }
    measure = _measure_name(prediction.measure, measure_names)
    return prediction.renamed(condition_names).model_copy(update={"measure": measure})


def _condition_name(reference: str, conditions: WrittenConditions) -> str:
    """Return the name of the condition that `control` or a prediction refers to.

    Normally that is the reference itself. The exception is a sweep over API keys: the user writes
    "cot-KEY", but the condition is named "cot-FINGERPRINT", so that the key is never stored.
    """
    if reference in conditions:
        return reference
    for name, written in conditions.items():
        sweep = written.entry.sweep
        if sweep and public_swept_name(reference, sweep) == name:
            return name
    return reference


def _plugin_path(experiment_path: Path, written_path: str) -> Path:
    """Return the checked path of a plug-in that an experiment's file names relative to itself."""
    path = experiment_path.parent / Path(written_path).expanduser()
    with errors_located_at(experiment_path, "plugins"):
        check_file(path, limits.YAML_BYTES)
    return path


def _merged_conditions(
    inherited: WrittenConditions, path: Path, file: ExperimentFile
) -> WrittenConditions:
    """Return the conditions that a file inherits, with the file's own entries applied on top.

    An entry adds a condition, or replaces the inherited one of its name. An empty entry drops it. A
    sweep has one key in a file, such as "shots", and expands to several conditions, such as
    "shots-1" and "shots-2". An entry with the key "shots" replaces or drops them all.
    """
    keys_in_file = {_key_in_file(name, entry) for name, entry in file.conditions.items()}
    droppable_names = set(inherited)
    conditions = {}
    for name, condition in inherited.items():
        inherited_key = _key_in_file(name, condition.entry)  # "shots" for "shots-2"
        droppable_names.add(inherited_key)
        # A condition that the file names directly stays for now, so that it keeps its position.
        is_whole_sweep_overridden = inherited_key in keys_in_file and name not in file.conditions
        if not is_whole_sweep_overridden:
            conditions[name] = condition

    for name, entry in file.conditions.items():
        if entry:
            conditions[name] = WrittenCondition(path, entry)
        elif name in droppable_names:
            conditions.pop(name, None)
        else:
            raise StudyError(
                f"{path}: conditions.{name} is empty, and there is no such condition "
                f"to drop. {suggest(name, inherited) if inherited else ''}"
            )
    return conditions


def _key_in_file(name: str, entry: ConditionEntry | None) -> str:
    """Return the key under which a file wrote a condition: "shots" for a sweep's "shots-2"."""
    return entry.sweep.name if entry and entry.sweep else name


def _lineage(path: Path) -> list[tuple[Path, ExperimentFile]]:
    """Read a file and all that it extends, and return each with its path, oldest ancestor first."""
    file = _read_file(path)
    child_first = [(path, file)]
    while file.extends:
        with errors_located_at(path, "extends"):
            parent_path = locate(file.extends, extending_file=path)
            visited_paths = [visited_path for visited_path, _ in child_first]
            if any(parent_path.resolve() == visited.resolve() for visited in visited_paths):
                circle = " -> ".join(step.stem for step in [*visited_paths, parent_path])
                raise StudyError(f"it is circular: {circle}.")
            check_file(parent_path, limits.YAML_BYTES)
        path = parent_path
        file = _read_file(path)
        child_first.append((path, file))
    return list(reversed(child_first))


def _read_file(path: Path) -> ExperimentFile:
    """Read and validate one experiment file. Its first mistake is reported, with its key."""
    try:
        return ExperimentFile.model_validate(read_yaml(path))
    except ValidationError as error:
        mistake = error.errors()[0]
        # Our messages count a list's items from 1, as in "models.1.name".
        key_parts = [part + 1 if isinstance(part, int) else part for part in mistake["loc"]]
        with errors_located_at(path, ".".join(map(str, key_parts))):
            raise StudyError(mistake["msg"].removeprefix("Value error, ")) from error


def _overriding_keys(path: Path, file: ExperimentFile, parent: ExperimentFile) -> dict[str, Any]:
    """Return the settings that a file sets, to be laid over those of the file that it extends.

    Each replaces the parent's value, except that `judges` are added to the parent's. Paths of
    models and problems are relative to the file, so they are rewritten to work from elsewhere.
    """
    folder = path.parent
    values = {key: getattr(file, key) for key in file.model_fields_set}
    values["judges"] = parent.judges | {
        name: judge.model_copy(update={"model": _with_resolved_folder(judge.model, folder)})
        for name, judge in file.judges.items()
    }
    if "models" in values:
        values["models"] = tuple(_with_resolved_folder(model, folder) for model in file.models)
    if "problems" in values:
        values["problems"] = tuple(
            _resolved_problem_set(problem_set, path, number)
            for number, problem_set in enumerate(file.problems, start=1)
        )
    return values


def _with_resolved_folder(model: Model, experiment_folder: Path) -> Model:
    """Rewrite a local model's path, so that it no longer depends on the experiment's folder.

    The name "../models/tiny" in experiments/a.yaml becomes "models/tiny", relative to the study. An
    absolute path stays absolute. A Hub id or a server's model is returned as it is.
    """
    path = experiment_folder / Path(model.name).expanduser()
    if model.endpoint or not path.is_dir():
        return model
    return model.model_copy(update={"name": local_model_name(path, model.name)})


def _resolved_problem_set(
    problem_set: ProblemSet, experiment_path: Path, number: int
) -> ProblemSet:
    """Validate a problem set. If its source is a file, find that from the experiment's folder.

    `number` is the set's position in the list `problems`, from 1, for error messages.
    """
    with errors_located_at(experiment_path, f"problems.{number}"):
        problem_set = validate_problem_set(problem_set)
        if not problem_set.is_file:
            return problem_set
        path = experiment_path.parent / Path(problem_set.source).expanduser()
        check_file(path, limits.FILE_BYTES)
    return problem_set.model_copy(update={"source": str(path)})


def _resolved_condition(
    name: str, path: Path, entry: ConditionEntry, merged: ExperimentFile
) -> Condition:
    """Build a condition from its entry in the file at `path`, with its exemplars and its method.

    `merged` has the whole experiment's settings, inherited ones included. The entry's `repeats`
    overrides the experiment's, and so does each key of its `decoding`.
    """
    with errors_located_at(path, f"conditions.{name}.exemplars"):
        exemplars = resolve_exemplars(entry.exemplars, path.parent)
        for number, exemplar in enumerate(exemplars, start=1):
            if not exemplar.chain and entry.style != "answer":
                raise StudyError(f"exemplar {number} has no 'chain', which its style needs.")
    decoding = merged.decoding.model_copy(update=entry.decoding.model_dump(exclude_unset=True))
    with errors_located_at(path, f"conditions.{name}.method"), blaming_plugins():
        method, traits = _checked_method(entry, decoding)

    exemplar_source = Path(entry.exemplars.source).name
    if entry.exemplars.model_fields_set != {"source"}:  # It also picks, drops or edits them.
        exemplar_source += " (derived)"
    is_plugin_method = bool(traits.code)  # Only a plug-in's method has a digest of its code.
    return Condition(
        name=name,
        exemplars=exemplars,
        exemplar_source=exemplar_source,
        decoding=decoding,
        method=method,
        wording=Wording(**entry.model_dump(include=set(Wording.model_fields))),
        plugin=traits if is_plugin_method else None,
        style=entry.style,
        variant=entry.variant,
        sweep=entry.sweep,
        hint=entry.hint,
        **_budget_fields(entry.budget),
        repeats=entry.repeats or merged.repeats,
    )


def _budget_fields(budget: Budget | None) -> dict[str, Any]:
    """Return the fields of a `Condition` that an entry's `budget` sets."""
    if budget is None:
        return {}
    return {"budget": budget.tokens, "after_budget": budget.then, "budget_message": budget.message}


def _checked_method(entry: ConditionEntry, decoding: Decoding) -> tuple[Method, Traits]:
    """Return a condition's method and its traits, such as how many replies vote on one answer.

    Raise an error if the method is unknown, or the condition's other settings do not suit it.
    """
    known_name = METHODS.canonical_name(entry.method.name.replace("_", "-"))
    definition = METHODS[known_name]
    method = definition.as_stored(entry.method)
    traits = definition.traits(method)
    replies_per_vote = traits.replies
    if not 1 <= replies_per_vote <= limits.SAMPLES:
        option_name = definition.reply_count_option  # such as "samples"
        raise StudyError(f"'{option_name}' must be from 1 to {limits.SAMPLES}.")
    # If no temperature is set, the model's defaults apply. Those are checked when a run is planned.
    is_set_to_greedy = decoding.sets_temperature and not decoding.temperature
    if is_set_to_greedy and definition.needs_sampling(method):
        raise StudyError(GREEDY_SAMPLES)
    if "steps" in definition.needs and entry.style not in ("chain", "equations"):
        raise StudyError(f"'{method.name}' needs the style 'chain' or 'equations'.")
    if entry.budget is not None and method.name not in METHODS_WITH_BUDGET:
        raise StudyError(f"'{method.name}' cannot have a budget. Only once and vote can.")
    return method, traits


def _check_counts(file: ExperimentFile, condition_count: int) -> None:
    """Refuse an experiment that lacks models, problems or conditions, or has too many runs."""
    counts = {
        "models": len(file.models),
        "problems": len(file.problems),
        "conditions": condition_count,
    }
    is_for_imported_runs = not any(counts.values())  # Such a file needs none of the three.
    for key, count in counts.items():
        if count == 0 and not is_for_imported_runs:
            raise StudyError(f"it has no '{key}'. Give some, or add 'extends: baseline'.")
    if len(file.models) * condition_count > limits.RUNS:
        raise StudyError(f"models times conditions is over the limit of {limits.RUNS} runs.")


def _check_references(experiment: Experiment) -> None:
    """Refuse a control or a prediction that refers to something impossible.

    Every condition and model that they name must be in the experiment. A prediction's bound, such
    as the value of `above`, must be a condition's name or a number from 0 to 1.
    """

    def check_name(key: str, name: str, valid_names: list[str]) -> None:
        """Refuse an unknown name, with an error that points at `key` in the file."""
        # A file for imported runs lists no conditions or models, so it may name any.
        if valid_names and name not in valid_names:
            advice = suggest(name, valid_names)
            with errors_located_at(experiment.path, key):
                raise StudyError(f"'{name}' is not in this experiment. {advice}")

    conditions = list(experiment.conditions)
    models = [model.title for model in experiment.models]
    check_name("control", experiment.control, conditions)
    for number, prediction in enumerate(experiment.predictions, start=1):
        key = f"predictions.{number}"
        check_name(key, prediction.condition, conditions)
        numeric_bound = prediction.threshold  # `prediction.bound` parsed as a number, or None
        # A condition's name may look like a number, such as "100".
        if numeric_bound is None or prediction.bound in conditions:
            check_name(key, prediction.bound, conditions)
        elif not 0 <= numeric_bound <= 1:
            with errors_located_at(experiment.path, key):
                raise StudyError(f"'{prediction.bound}' must be from 0 to 1, such as 0.5 or 50%.")
        if prediction.model:
            check_name(key, prediction.model, models)


def _check_titles_are_unique(experiment: Experiment) -> None:
    """Refuse two models, or two problem sets, that would be shown under the same title."""
    with errors_located_at(experiment.path, "models"):
        _refuse_duplicate_titles([model.title for model in experiment.models], title_key="label")
    with errors_located_at(experiment.path, "problems"):
        _refuse_duplicate_titles(
            [problems.title for problems in experiment.problems], title_key="name"
        )


def _refuse_duplicate_titles(titles: list[str], title_key: str) -> None:
    """Raise an error if a title occurs twice.

    `title_key` is the YAML key with which the user can set another title, such as "label".
    """
    for title in titles:
        if titles.count(title) > 1:
            raise StudyError(f"two are called '{title}'. Give each its own '{title_key}'.")


@contextmanager
def errors_located_at(path: Path, key: str = "") -> Iterator[None]:
    """Prefix any StudyError from the block with its place: "baseline.yaml: models.1: ..."."""
    try:
        yield
    except StudyError as error:
        parts = [str(path), key, str(error)]
        raise StudyError(": ".join(part for part in parts if part)) from error
