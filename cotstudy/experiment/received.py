"""An experiment that came from another store. It needs none of the files that it was made from."""

import json
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter

from cotstudy.digest import digest
from cotstudy.errors import StudyError
from cotstudy.experiment.load import load_experiment
from cotstudy.experiment.locate import experiment_name, has_file
from cotstudy.experiment.matching import choose_runs
from cotstudy.experiment.resolved import Experiment
from cotstudy.settings import Condition, Selection
from cotstudy.store import DATABASE, FOLDER, Store
from cotstudy.tracking.run import Run

RECEIVED = "received"  # the tag of a run that came with it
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
        return replace(cls(**own, specs=specs), path=Path(experiment.path.name))

    def narrowed(self, selection: Selection) -> Experiment:
        return Experiment.narrowed(
            replace(self, specs={}) if selection.problems else self, selection
        )

    def spec_hash(self, condition: Condition) -> str:
        return self.specs.get(condition.name) or super().spec_hash(condition)

    def to_json(self) -> bytes:
        return TypeAdapter(Received).dump_json(self, exclude_unset=True)


def received_folder(name: str) -> Path:
    """Named by a hash, as the name comes from someone else's file."""
    return FOLDER / "received" / digest(name)


@dataclass(frozen=True)
class Definition:
    experiment: Experiment | None  # imported runs need none
    why_received: str = ""  # if the received one is used although there is a file
    left_out: int = 0  # received runs that the file does not match
    is_of_release_1: bool = False


def find_definition(name: str, runs: list[Run]) -> Definition:
    """The file here, unless the runs came from another store and the file does not fit them."""
    received = _load_received(experiment_name(name))
    if not has_file(name):
        return Definition(received)
    try:
        own = load_experiment(name)
    except StudyError as error:
        if received is None:
            raise
        return Definition(received, f"its file here cannot be used: {error}".rstrip("."))
    if received is None:
        return _of_release_1(name, own, runs) or Definition(own)
    here, there = (choose_runs(runs, each, Selection()) for each in (own, received))
    titles = {model.title for model in own.models}
    left_out = sum(
        RECEIVED in run.tags and (key not in here or here[key].spec != run.spec)
        for key, run in there.items()
    )
    if not all(RECEIVED in run.tags for run in here.values()):
        return Definition(own, left_out=left_out)
    if left_out or not titles >= {model.title for model in received.models}:
        return Definition(received, f"{own.path.name} here differs from it")
    return Definition(own)


def _of_release_1(name: str, own: Experiment, runs: list[Run]) -> Definition | None:
    """If it has runs only from before its file, or a parent's, grew."""

    def has_runs(experiment: Experiment) -> bool:
        chosen = choose_runs(runs, experiment, Selection())
        return any(run.kind == "generated" for run in chosen.values())

    if runs and not has_runs(own):
        with suppress(StudyError):  # a child may name a model that its parent has only today
            if has_runs(earlier := load_experiment(name, release_1=True)):
                return Definition(earlier, is_of_release_1=True)
    return None


def _load_received(name: str) -> Received | None:
    if not (path := received_folder(name) / DEFINITION).exists():
        return None
    try:
        return replace(TypeAdapter(Received).validate_json(path.read_bytes()), name=name)
    except ValueError as error:
        raise StudyError(f"{path} is damaged. Import the file of '{name}' again.") from error


def has_stored_runs(name: str) -> bool:
    """Whether the store alone can make runs of it, with no experiment file."""
    if not DATABASE.exists() or received_folder(name).exists():
        return received_folder(name).exists()
    with closing(Store()) as store:
        return any(json.loads(entry)["experiment"] == name for entry in store.imports())
