"""An experiment that came from another store. It needs none of the files that it was made from."""

from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter

from cotstudy.digest import digest
from cotstudy.errors import StudyError
from cotstudy.experiment.resolved import Experiment
from cotstudy.settings import Condition, Selection
from cotstudy.store import FOLDER

DEFINITION = "experiment.json"


@dataclass(frozen=True)
class Received(Experiment):
    specs: dict[str, str]  # each condition's hash, taken where the problems were

    @classmethod
    def of(cls, experiment: Experiment) -> "Received":
        if isinstance(experiment, Received):
            return experiment
        own = {key: getattr(experiment, key) for key in Experiment.__dataclass_fields__}
        specs = {name: experiment.spec_hash(each) for name, each in experiment.conditions.items()}
        return cls(**own | {"path": Path(experiment.path.name)}, specs=specs)

    def narrowed(self, selection: Selection) -> Experiment:
        return Experiment.narrowed(replace(self, specs={}) if selection.problems else self, selection)

    def spec_hash(self, condition: Condition) -> str:
        return self.specs.get(condition.name) or super().spec_hash(condition)

    def is_covered_by(self, other: Experiment) -> bool:
        theirs = Received.of(other)
        return self.specs.items() <= theirs.specs.items() and set(self.models) <= set(other.models)

    def to_json(self) -> bytes:
        return TypeAdapter(Received).dump_json(self, exclude_unset=True)


def received_folder(name: str) -> Path:
    """Named by a hash, as the name comes from someone else's file."""
    return FOLDER / "received" / digest(name)


def load_received(name: str) -> Received | None:
    if not (path := received_folder(name) / DEFINITION).exists():
        return None
    try:
        return TypeAdapter(Received).validate_json(path.read_bytes())
    except ValueError as error:
        raise StudyError(f"{path} is damaged. Import the file of '{name}' again.") from error
