"""The runs that one comparison is about."""

from dataclasses import dataclass, field
from functools import cached_property

from cotstudy.experiment.schema import DEFAULT_MARGIN, Prediction
from cotstudy.runs.file import Run
from cotstudy.scoring.attempt import Attempt
from cotstudy.scoring.metrics import cost_metrics
from cotstudy.settings import Condition


@dataclass(frozen=True)
class Arm:
    """One model under one condition."""

    model: str
    condition: str
    run: Run
    attempts: list[Attempt]
    foretold: tuple[Prediction, ...] | None = None  # as they stood when it was run, if known

    @cached_property
    def cost(self) -> dict[str, float]:
        return cost_metrics(self.attempts)

    @cached_property
    def served(self) -> list[str]:
        """What a server called the models that wrote its replies."""
        return sorted({each.served for a in self.attempts for each in a.segments if each.served})


@dataclass(frozen=True)
class Note:
    kind: str
    facts: tuple[object, ...] = ()


@dataclass(frozen=True)
class Study:
    name: str
    arms: list[Arm]
    control: str
    primary: tuple[str, ...]
    description: str = ""
    measure: str = "accuracy"
    margin: float = DEFAULT_MARGIN
    conditions: dict[str, Condition] = field(default_factory=dict)  # imports have none
    predictions: tuple[Prediction, ...] = ()
    notes: list[Note] = field(default_factory=list)
    command: str = ""  # that makes these runs
    control_model: str | None = None  # by default, each arm's own model

    def arm(self, model: str, condition: str) -> Arm | None:
        return next((a for a in self.arms if (a.model, a.condition) == (model, condition)), None)

    def control_of(self, arm: Arm) -> Arm | None:
        control = self.arm(self.control_model or arm.model, self.control)
        return None if control is arm else control
