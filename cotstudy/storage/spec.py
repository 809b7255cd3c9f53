"""All that decides whether two runs are the same run."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

from cotstudy.settings import Condition, Model, ModelFacts


class Unknown(Enum):
    """The type of `UNKNOWN`, which agrees with every value. None is a value like any other."""

    UNKNOWN = "unknown"


UNKNOWN = Unknown.UNKNOWN


@dataclass(frozen=True)
class RunKey:
    """A run's names and the flags that it is made with. One run is current for each key."""

    model: str | Unknown = UNKNOWN  # its title
    condition: str | Unknown = UNKNOWN
    chat_flag: bool | Unknown = UNKNOWN
    problems_flag: str | Unknown = UNKNOWN
    limit: int | Unknown | None = UNKNOWN
    missing_problem_sets: str | Unknown | None = UNKNOWN
    engine: str | Unknown | None = UNKNOWN
    device: str | Unknown | None = UNKNOWN
    dtype: str | Unknown | None = UNKNOWN
    rounded_to: str | Unknown | None = UNKNOWN


@dataclass(frozen=True)
class RunSpec:
    """The settings of a stored run, or those that a command now wants a run to have.

    A spec is often partial. `compare` loads no problems, a server that is down gives no revision,
    and earlier releases recorded less.
    """

    key: RunKey = RunKey()  # The other fields can change under one key, and make its run stale.
    chat_template: bool | Unknown = UNKNOWN  # whether the file or --chat asks for it
    may_stop_early: bool | Unknown = UNKNOWN  # as under --until-decided
    condition: Condition | Unknown | None = UNKNOWN  # None if the file no longer has it
    model: Model | Unknown = UNKNOWN
    # This is known once the model is opened. It is then None if no condition depends on it.
    model_facts: ModelFacts | Unknown | None = UNKNOWN
    model_revision: str | Unknown | None = UNKNOWN
    problem_sets: tuple[dict[str, Any], ...] | Unknown = UNKNOWN  # their settings in the file
    # These three are known only once the problems are loaded.
    problems_hash: str | Unknown | None = UNKNOWN
    details_hash: str | Unknown = UNKNOWN
    planned: int | Unknown = UNKNOWN  # how many problems it has if it does not stop early
