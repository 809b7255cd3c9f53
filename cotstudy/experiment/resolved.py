"""An experiment with its inheritance, paths and exemplars resolved."""

import hashlib
import os
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from cotstudy import limits
from cotstudy.digest import digest
from cotstudy.errors import StudyError, suggest
from cotstudy.experiment.schema import Prediction
from cotstudy.files.text import check_file
from cotstudy.prompts.prompt import Prompt
from cotstudy.settings import FILE_SUFFIXES, Condition, Model, ProblemSet, Selection


@dataclass(frozen=True)
class Experiment:
    name: str
    path: Path
    description: str
    models: tuple[Model, ...]
    problems: tuple[ProblemSet, ...]
    engine: str
    conditions: dict[str, Condition]
    control: str
    primary: tuple[str, ...]  # the conditions whose tests against the control count as findings
    measure: str
    margin: float  # a difference smaller than this does not matter
    predictions: tuple[Prediction, ...]

    @property
    def test_count(self) -> int:
        """How many tests Holm's adjustment runs over: of the conditions, or else of the models."""
        if tested := self.conditions.keys() & set(self.primary):
            return len(self.models) * len(tested)
        return len(self.models) - 1 if self.control in self.conditions else 0

    def narrowed(self, selection: Selection) -> "Experiment":
        for name in selection.conditions:
            if name not in self.conditions:
                raise StudyError(f"No condition '{name}'. {suggest(name, self.conditions)}")
        names = selection.conditions or self.conditions
        problems = self.problems
        if selection.problems:
            check_file(selection.problems, limits.FILE_BYTES)
            problems = (ProblemSet.model_construct(source=str(selection.problems)),)
            if not problems[0].is_file:
                raise StudyError(f"{selection.problems}: use one of {', '.join(FILE_SUFFIXES)}.")
        models = tuple(dict.fromkeys(map(self.model_named, selection.models))) or self.models
        if selection.chat:
            models = tuple(each.model_copy(update={"chat_template": True}) for each in models)
        return replace(
            self,
            models=models,
            conditions={name: each for name, each in self.conditions.items() if name in names},
            problems=problems,
            engine=selection.engine or self.engine,
        )

    def model_named(self, name: str) -> Model:
        """One of the file's models, by label, name or short name; else any Hub id or folder."""
        if not name.strip():
            raise StudyError("A model's name cannot be empty.")
        if Path(name).is_dir():
            name = os.path.relpath(name) if not Path(name).is_absolute() else str(Path(name))
        by_title = [model for model in self.models if name == model.title]
        by_name = [model for model in self.models if name == model.name]
        by_end = [model for model in self.models if model.name.endswith(f"/{name}")]
        found = by_title or by_name or ([] if Path(name).is_dir() else by_end)
        if len(found) > 1:
            titles = ", ".join(model.title for model in found)
            raise StudyError(
                f"'{name}' is several of the experiment's models. Choose from: {titles}."
            )
        return found[0] if found else Model(name=name)

    def spec_hash(self, condition: Condition) -> str:
        """Equal while the file asks the same of this condition. Needs no model and no network."""
        settings = [_settings(condition.decoding), _settings(condition.method), self._problems_hash]
        wording = [_wording(condition)] if _wording(condition) else []
        return digest([Prompt(condition).turns, *settings, *wording])

    @cached_property
    def _problems_hash(self) -> str:
        sets = [_settings(each) for each in self.problems]
        for settings, each in zip(sets, self.problems, strict=True):
            if each.is_file:  # by content, so that the file may move
                settings["source"] = hashlib.sha256(Path(each.source).read_bytes()).hexdigest()
        return digest(sets)

    def as_dict(self) -> dict[str, Any]:
        return {
            "description": self.description,
            "models": [_settings(model) for model in self.models],
            "problems": [_settings(each) | {"seed": each.seed} for each in self.problems],
            "engine": self.engine,
            "conditions": {
                name: {
                    "exemplars": [asdict(exemplar) for exemplar in condition.exemplars],
                    "style": condition.style,
                    "decoding": condition.decoding.model_dump(mode="json"),
                    "method": _settings(condition.method),
                    **_wording(condition),
                }
                for name, condition in self.conditions.items()
            },
            "control": self.control,
            "measure": self.measure,
            "margin": self.margin,
            "predictions": [_settings(prediction) for prediction in self.predictions],
        }


def model_hash(model: Model) -> str:
    """How a model is asked, apart from its name."""
    return digest([model.revision, model.chat_template, model.endpoint, model.label and model.name])


def _wording(condition: Condition) -> dict[str, Any]:
    variant = {"variant": condition.variant} if condition.variant else {}
    return _settings(condition.wording) | variant


def _settings(section: Any) -> dict[str, Any]:
    """Without defaults, so that a key added later changes no hash."""
    return section.model_dump(mode="json", exclude_defaults=True)
