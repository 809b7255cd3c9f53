"""An experiment with its inheritance, paths and exemplars resolved, and what runs store of it.

A run stores its `RunSettings`, which say what it asked, and the `Design`, by which it is compared.
"""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field

from cotstudy import limits
from cotstudy.errors import StudyError, suggest
from cotstudy.experiment.public import (
    public_condition,
    public_experiment,
    public_model,
    public_swept_name,
)
from cotstudy.experiment.schema import DEFAULT_MARGIN, Prediction
from cotstudy.experiment.written import nested_settings, without_defaults
from cotstudy.inputs.files.text import check_file
from cotstudy.inputs.layout import ProblemNeeds
from cotstudy.places import study_folder, study_relative_name
from cotstudy.plugins import code_digest
from cotstudy.scoring.cost import Prices
from cotstudy.scoring.labels import LabelSource
from cotstudy.settings import (
    FILE_SUFFIXES,
    Condition,
    Judge,
    Model,
    ModelFacts,
    Price,
    ProblemSet,
    Selection,
)
from cotstudy.tasks.declare import TASKS
from cotstudy.tasks.sets import LoadedProblems, load_problems


class Design(BaseModel, frozen=True):
    """What a comparison takes from an experiment's file: the control, the measure, and so on."""

    description: str = ""
    engine: str = "fast"
    models: tuple[str, ...] = ()
    conditions: tuple[str, ...] = ()
    control: str
    primary: tuple[str, ...]
    measure: str = "accuracy"
    grader: str | None = None
    margin: Annotated[float, Field(gt=0, lt=1)] = DEFAULT_MARGIN
    predictions: tuple[Prediction, ...] = ()
    prices: dict[str, Price] = {}  # by the model's title
    judge_prices: dict[str, Price] = {}
    labels: dict[str, LabelSource] = {}  # the user's yes/no labels, by the measure that they check

    def prices_of(self, model: str) -> Prices:
        """Return the prices of the model with this title, and those of the judges."""
        return Prices(self.prices.get(model), self.judge_prices)

    def with_public_names(self, run_conditions: Iterable[Condition]) -> "Design":
        """Return the design with a fingerprint in place of any API key in a condition's name.

        An earlier release named the conditions of a sweep over `request.api_key` like "cot-KEY".
        Only names are stored here, so `run_conditions`, the full conditions of the stored runs, are
        needed to tell which names came from such a sweep.
        """
        new_names = self._public_names(run_conditions)
        if not new_names:
            return self
        return self.model_copy(
            update={
                "conditions": tuple(new_names.get(name, name) for name in self.conditions),
                "control": new_names.get(self.control, self.control),
                "primary": tuple(new_names.get(name, name) for name in self.primary),
                "predictions": tuple(
                    prediction.renamed(new_names) for prediction in self.predictions
                ),
            }
        )

    def _public_names(self, run_conditions: Iterable[Condition]) -> dict[str, str]:
        """Map each name in `self.conditions` that holds an API key to a name that hides the key.

        An example is {"cot-KEY": "cot-FINGERPRINT"}. `run_conditions` are the conditions of the
        stored runs. Their names are safe already, and each records the sweep that made it, if any.
        """
        new_names: dict[str, str] = {}
        for condition in run_conditions:
            if not condition.sweep or condition.name in self.conditions:
                continue  # No sweep named it, or it is listed here by its safe name already.
            renames = {name: public_swept_name(name, condition.sweep) for name in self.conditions}
            # An unrelated sweep may have the same prefix. So accept these renames only if one of
            # them gives the very name that the run has.
            if condition.name in renames.values():
                new_names |= {old: new for old, new in renames.items() if old != new}
        return new_names


class RunSettings(BaseModel, frozen=True):
    """One run's part of an experiment. It is stored and shared, so its credentials are hidden."""

    model: Annotated[Model, AfterValidator(public_model)]
    condition: Annotated[Condition, AfterValidator(public_condition)]
    # This is `Experiment.problem_sets`. It is None under --problems, or if an old run lacks it.
    problems: tuple[dict[str, Any], ...] | None = None
    chat_flag: bool = False  # --chat, and not the file, asked for the chat template
    problems_flag: str = ""  # the file that --problems named

    def description(self, problem_count: int) -> str:
        """Return a sentence that says how the run asked its problems, for MLflow to show."""
        condition = self.condition
        return (
            f"{problem_count} problems, asked after {len(condition.exemplars)} exemplars in "
            f"`{condition.style}` style, by the method `{condition.method.name}`."
        )


@dataclass(frozen=True)
class Experiment:
    """An experiment's file, with all that it inherits and refers to."""

    name: str
    path: Path
    description: str
    models: tuple[Model, ...]
    problems: tuple[ProblemSet, ...]
    problems_path: Path  # the file that lists the `problems`: this one, or one that it extends
    engine: str
    conditions: dict[str, Condition]
    control: str
    primary: tuple[str, ...]  # the conditions whose tests against the control count as findings
    measure: str
    grader: str | None  # the yes-no measure that stands for accuracy
    judges: dict[str, Judge]
    labels: dict[str, LabelSource]  # the user's yes/no labels, by the measure that they check
    margin: float  # a difference smaller than this does not matter
    predictions: tuple[Prediction, ...]
    # This covers all the file's conditions, so that `--condition` changes no problem's id.
    problem_needs: ProblemNeeds
    unselected_conditions: tuple[Condition, ...] = ()  # the file's that `--condition` left out

    def load_problems(self) -> LoadedProblems:
        """Load the problems of all the experiment's sets.

        An experiment that only grades imported replies has no sets, and gives an empty result.
        """
        if not self.problems:
            return LoadedProblems([])
        return load_problems(self.problems, self.problem_needs)

    @property
    def test_count(self) -> int:
        """The number of significance tests, for Holm's correction for multiple comparisons.

        For each model, each primary condition is tested against the control. If no primary
        condition is present, the models are compared on the control instead: n models make n - 1
        tests.
        """
        tested_conditions = self.conditions.keys() & set(self.primary)
        if tested_conditions:
            return len(self.models) * len(tested_conditions)
        return len(self.models) - 1 if self.control in self.conditions else 0

    def narrowed(self, selection: Selection) -> "Experiment":
        """Return the experiment with the conditions, problems, models and engine that flags chose.

        Whatever no flag chose stays as it is in the file. `--limit` is applied later.
        """
        for name in selection.conditions:
            if name not in self.conditions:
                raise StudyError(f"No condition '{name}'. {suggest(name, self.conditions)}")
        conditions = {
            name: condition
            for name, condition in self.conditions.items()
            if not selection.conditions or name in selection.conditions
        }

        problems = self.problems
        if selection.problems:
            problems = (_problem_set_of_file(selection.problems),)

        models = self.models
        if selection.models:
            named_models = [self.model_named(name) for name in selection.models]
            models = tuple(dict.fromkeys(named_models))  # Two names may mean one model.
        if selection.chat:
            models = tuple(model.model_copy(update={"chat_template": True}) for model in models)
        return replace(
            self,
            models=models,
            conditions=conditions,
            unselected_conditions=tuple(
                condition for name, condition in self.conditions.items() if name not in conditions
            ),
            problems=problems,
            engine=selection.engine or self.engine,
        )

    def for_model(self, facts: ModelFacts | None) -> "Experiment":
        """Return the experiment with each condition's defaults adapted to one model.

        `facts` say whether the model can think, how it is then sampled, and whether its server
        enforces thinking budgets. They are None if the model has no chat template, or if no
        condition depends on them.
        """
        if facts is None:
            return self
        conditions = {
            name: condition.for_model(facts) for name, condition in self.conditions.items()
        }
        return replace(self, conditions=conditions)

    def model_named(self, name: str) -> Model:
        """Return the model that `--model` names: one of the file's, or any Hub id or folder."""
        title = resolve_model_title(name, {model.title: model.name for model in self.models})
        return self.listed_model(title) or Model(name=title)

    @property
    def design(self) -> Design:
        """The part of the experiment that a comparison needs, and that each run stores."""
        return Design(
            description=self.description,
            engine=self.engine,
            models=tuple(model.title for model in self.models),
            conditions=tuple(self.conditions),
            control=self.control,
            primary=self.primary,
            measure=self.measure,
            grader=self.grader,
            margin=self.margin,
            predictions=self.predictions,
            prices={model.title: model.price for model in self.models if model.price},
            labels=self.labels,
            judge_prices={
                name: judge.model.price for name, judge in self.judges.items() if judge.model.price
            },
        )

    def listed_model(self, title: str) -> Model | None:
        """Return the file's model of this title, or None, as for one that only `--model` named."""
        return next((model for model in self.models if model.title == title), None)

    def run_settings(self, model: Model, condition: str, selection: Selection) -> RunSettings:
        """Return the settings to store with one run, noting which came from command-line flags.

        `selection` holds those flags. `self` must be the experiment as its file has it, before
        `narrowed` applies the flags, so that the two can be told apart.
        """
        model_in_file = self.listed_model(model.title)
        is_chat_in_file = model_in_file is not None and model_in_file.chat_template
        is_chat_from_flag = model.chat_template and not is_chat_in_file  # --chat turned it on.
        problems_path = selection.problems  # from --problems, which replaces the file's sets
        return RunSettings(
            model=model,
            condition=self.conditions[condition],
            problems=None if problems_path else self.problem_sets,
            chat_flag=is_chat_from_flag,
            problems_flag=study_relative_name(problems_path) if problems_path else "",
        )

    @cached_property
    def problem_sets(self) -> tuple[dict[str, Any], ...]:
        """Each problem set's settings, by which a later command sees that they have changed."""
        return tuple(_problem_set_settings(problem_set) for problem_set in self.problems)

    def as_dict(self) -> dict[str, Any]:
        """Return the settings for a run's `experiment.yaml`, with their credentials hidden."""
        settings = {
            "description": self.description,
            "models": [without_defaults(model) for model in self.models],
            "problems": [
                without_defaults(problem_set) | {"seed": problem_set.seed}
                for problem_set in self.problems
            ],
            "engine": self.engine,
            "conditions": {
                name: nested_settings(condition) for name, condition in self.conditions.items()
            },
            "control": self.control,
            "measure": self.measure,
            "grader": self.grader,
            "judges": {name: without_defaults(judge) for name, judge in self.judges.items()},
            "margin": self.margin,
            "predictions": [without_defaults(prediction) for prediction in self.predictions],
        }
        return public_experiment(settings)


def _problem_set_of_file(path: Path) -> ProblemSet:
    """Return the problem set for `--problems`, if it names a file of a type that we read."""
    check_file(path, limits.FILE_BYTES)
    problem_set = ProblemSet.model_construct(source=str(path))
    if not problem_set.is_file:
        raise StudyError(f"{path}: use one of {', '.join(FILE_SUFFIXES)}.")
    return problem_set


def resolve_model_title(name: str, names_by_title: dict[str, str]) -> str:
    """Return the title of the model that the user means by a name, or the name if none matches.

    A *title* is what reports call a model: its label, or else its name. `names_by_title` gives each
    model's full name. The user may type a title, a full name, or its last part, such as "Qwen3-4B"
    for "Qwen/Qwen3-4B". A folder's path is first put in the form that runs store, and must match in
    full. Raise an error if the name is empty, or matches several models.
    """
    if not name.strip():
        raise StudyError("A model's name cannot be empty.")
    is_folder = Path(name).is_dir()
    if is_folder:
        name = local_model_name(Path(name), name)
    if name in names_by_title:
        return name

    titles = [title for title, full_name in names_by_title.items() if full_name == name]
    if not titles and not is_folder:
        titles = [
            title for title, full_name in names_by_title.items() if full_name.endswith(f"/{name}")
        ]
    if len(titles) > 1:
        raise StudyError(
            f"'{name}' is several of the experiment's models. Choose from: {', '.join(titles)}."
        )
    return titles[0] if titles else name


def local_model_name(path: Path, written_path: str) -> str:
    """Return the name by which runs know the model in a folder.

    It is the absolute path if the user wrote one. Otherwise it is relative to the study's folder,
    so that it is the same from every subfolder and after the study has moved.
    """
    is_absolute = Path(written_path).expanduser().is_absolute()
    return str(path) if is_absolute else os.path.relpath(path, study_folder())


def _problem_set_settings(problem_set: ProblemSet) -> dict[str, Any]:
    """Return a problem set's settings, with a hash of its file or of its plug-in's code.

    A file's hash replaces its path and ignores line ends, so moving it changes nothing.
    """
    settings = without_defaults(problem_set)
    if problem_set.is_file:
        content = Path(problem_set.source).read_bytes().replace(b"\r\n", b"\n")
        settings["source"] = hashlib.sha256(content).hexdigest()
    elif (task := TASKS.get(problem_set.source)) and (code := code_digest(task.function)):
        # The source is a task that generates problems. Only a plug-in's task has a digest.
        settings["code"] = code
    return settings
