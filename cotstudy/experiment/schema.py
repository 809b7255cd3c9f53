"""What an experiment file may say. docs/experiments.md describes each key."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self, get_args

from pydantic import (
    AfterValidator,
    Field,
    InstanceOf,
    NonNegativeInt,
    PositiveInt,
    field_validator,
    model_validator,
)

from cotstudy import limits
from cotstudy.experiment.public import public_swept_value
from cotstudy.inputs.files.yamlfile import with_json_types
from cotstudy.prompts.styles import STYLES
from cotstudy.reader import parse_number
from cotstudy.settings import (
    AfterBudget,
    Decoding,
    EngineName,
    Hinting,
    Judge,
    Method,
    Model,
    Name,
    OneOrMore,
    ProblemSet,
    RepeatCount,
    Section,
    Sweep,
    Verbatim,
    Wording,
    one_of,
)

DEFAULT_MARGIN = 0.05
# A bare text in one of these sections stands for this key: `method: vote` is `{name: vote}`.
SHORTHANDS = {"exemplars": "from", "method": "name", "hint": "say", "budget": "tokens"}
SHORT_VALUE = r"[\w.-]{1,30}"  # a swept value that can be part of a name, such as "0.7"
# A condition's `request` cannot set these fields. Each has the advice that the error gives.
RESERVED_REQUEST_FIELDS = {
    **{name: f"Set decoding.{name}." for name in ("temperature", "top_k", "top_p", "seed", "stop")},
    **dict.fromkeys(
        ["max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict"],
        "Set decoding.max_new_tokens.",
    ),
    "stop_sequences": "Set decoding.stop.",
    "input": "We send it.",
    **dict.fromkeys(["model", "messages", "prompt", "stream", "stream_options"], "We send it."),
    **dict.fromkeys(["n", "best_of"], "Use the method vote."),
}


def _parse_share(text: str) -> float | None:
    """Return 0.05 for "0.05" or "5%", and None for a text that is not a number."""
    number = parse_number(text)
    if number is None:
        return None
    return float(number) / 100 if "%" in text else float(number)


def _check_judge_name(name: str) -> str:
    """Refuse a judge's name that could not also serve as the name of a metric and a column."""
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,59}", name):
        raise ValueError(
            "this cannot be a judge's name. Use up to 60 lower-case letters, digits and '_', "
            "beginning with a letter."
        )
    return name


class Exemplars(Section):
    """A condition's `exemplars` section: where they come from, and how they are changed.

    Positions count from 1, in the source's order. `shuffle` is a seed.
    """

    shorthand = "from"
    source: str = Field(alias="from")
    replace: dict[PositiveInt, dict[Name, str]] = {}
    pick: tuple[PositiveInt, ...] | None = None
    drop: tuple[PositiveInt, ...] = ()
    shuffle: NonNegativeInt | None = None
    count: NonNegativeInt | None = None


class Budget(Section):
    """A condition's `budget`: how many tokens the model may think for, and what follows them."""

    shorthand = "tokens"
    tokens: NonNegativeInt
    message: Verbatim = ""
    then: Annotated[str, one_of(get_args(AfterBudget))] = "reply"


class ConditionEntry(Wording):
    """A condition as a file writes it. `load.py` resolves it to a `Condition`."""

    exemplars: Exemplars = Exemplars.model_validate("none")
    style: Annotated[str, one_of(STYLES)] = "chain"
    method: Method = Method()
    decoding: Decoding = Decoding.model_construct()
    variant: Name | None = None
    hint: Hinting | None = None
    budget: Budget | None = None
    repeats: RepeatCount | None = None  # by default, the experiment's
    sweep: InstanceOf[Sweep] | None = None  # `_expand_sweep` makes it from the file's mapping.

    @field_validator("request", mode="before")
    @classmethod
    def _request_as_json(cls, fields: Any) -> str:
        """Turn a condition's `request`, its extra fields for a server, into JSON with sorted keys.

        Refuse a field that cotstudy fills in itself, such as "model" or "temperature".
        """
        if not isinstance(fields, dict | None):
            raise ValueError("expected keys with values.")
        if not fields:
            return ""
        if reserved_names := RESERVED_REQUEST_FIELDS.keys() & fields.keys():
            name = min(reserved_names)
            raise ValueError(f"'{name}' cannot be set here. {RESERVED_REQUEST_FIELDS[name]}")
        return json.dumps(with_json_types(fields), sort_keys=True, ensure_ascii=False)


class Prediction(Section):
    """A claim, made before the runs, that a measure is below, above or as good as a *bound*.

    The bound is another condition, or for `below` and `above` it may be a number.
    """

    measure: str
    condition: Name
    below: str | None = None  # a threshold, or another condition
    above: str | None = None
    as_good_as: Name | None = None  # another condition, which is not better by the margin
    model: str | None = None
    claim: str = ""

    @property
    def bound(self) -> str:
        """What the condition is set against, as written: a number, or a condition's name."""
        return self.below or self.above or self.as_good_as or ""

    @property
    def threshold(self) -> float | None:
        """The bound as a share, such as 0.5 for "50%", or None if it is not a number."""
        return None if self.as_good_as else _parse_share(self.bound)

    def renamed(self, new_names: Mapping[str, str]) -> Self:
        """Return the prediction with new names for the conditions that it mentions."""
        references = self.model_dump(include={"condition", "below", "above", "as_good_as"})
        changes = {key: new_names[name] for key, name in references.items() if name in new_names}
        return self.model_copy(update=changes)

    @model_validator(mode="after")
    def _check_one_bound(self) -> Self:
        """Refuse a prediction that has no bound, has several, or is `as_good_as` itself."""
        bounds = [bound for bound in (self.below, self.above, self.as_good_as) if bound]
        if len(bounds) != 1:
            raise ValueError("give either 'below' or 'above', or else 'as_good_as'.")
        if self.as_good_as == self.condition:
            raise ValueError("'as_good_as' must name another condition.")
        return self


class ExperimentFile(Section):
    """One experiment file as it is written, before it is merged with the one that it extends."""

    extends: str | None = None
    plugins: OneOrMore[str] = ()
    description: Annotated[str, Field(max_length=2000)] = ""
    models: OneOrMore[Model] = ()
    problems: OneOrMore[ProblemSet] = ()
    decoding: Decoding = Decoding.model_construct()
    engine: Annotated[str, one_of(get_args(EngineName))] = "fast"
    repeats: RepeatCount = 1
    conditions: dict[Name, ConditionEntry | None] = {}
    control: str | None = None
    measure: str = "accuracy"
    grader: str | None = None
    judges: dict[Annotated[str, AfterValidator(_check_judge_name)], Judge] = {}
    labels: dict[str, OneOrMore[Name]] = {}  # a column, or sheets, by the measure that they check
    margin: float = DEFAULT_MARGIN
    predictions: OneOrMore[Prediction] = ()

    @field_validator("margin", mode="before")
    @classmethod
    def _parse_margin(cls, written_margin: Any) -> float:
        """Read the margin as a share between 0 and 1, from either "0.05" or "5%".

        The margin is the smallest difference between two conditions that matters to the user.
        """
        share = _parse_share(str(written_margin))
        if share is None or not 0 < share < 1:
            raise ValueError("it must be between 0 and 1. Five points are 0.05 or 5%.")
        return share

    @field_validator("conditions", mode="before")
    @classmethod
    def _expand_sweeps(cls, entries: Any) -> Any:
        """Replace each condition that has a `sweep` with one condition for each of its values."""
        if not isinstance(entries, dict):
            return entries  # pydantic reports the wrong type.
        conditions = {}
        for written_name, written_entry in entries.items():
            for name, entry in _expand_sweep(written_name, written_entry):
                if name in conditions:
                    raise ValueError(f"a sweep makes a second condition called '{name}'.")
                conditions[name] = entry
        return conditions


def _expand_sweep(name: str, entry: Any) -> Iterator[tuple[str, Any]]:
    """Yield the name and entry of each condition that one entry of a file stands for.

    An entry without a `sweep` stands for itself. `shots: {sweep: {exemplars.count: [2, 4]}}` gives
    two conditions, `shots-2` and `shots-4`. If any value is too long or odd to go in a name, they
    are numbered instead: `shots-1`, `shots-2`.
    """
    settings = _with_lowercase_keys(entry) if isinstance(entry, dict) else {}
    sweep = settings.pop("sweep", None)
    if sweep is None:
        yield name, entry
        return
    if not _is_valid_sweep(sweep):
        raise ValueError(
            f"the sweep of '{name}' needs one key with a list of at most {limits.RUNS} "
            "values, such as {exemplars.count: [1, 2, 4]}."
        )

    ((key, values),) = sweep.items()
    # Our keys may be in any case. Those under `request.` go to a server, and must keep theirs.
    if not key.startswith("request."):
        key = key.lower()
    if key == "budget.tokens":  # This means the same as "budget", the key that reports expect.
        key = "budget"
    values_fit_names = all(re.fullmatch(SHORT_VALUE, value) for value in values)
    for number, value in enumerate(values, start=1):
        public_value = str(public_swept_value(key, value))  # An API key becomes its fingerprint.
        suffix = public_value if values_fit_names else number
        swept_entry = _with_value(settings, key, value) | {"sweep": Sweep(name, key, public_value)}
        yield f"{name}-{suffix}", swept_entry


def _is_valid_sweep(sweep: Any) -> bool:
    """Tell whether a `sweep` has one key, with a list of single values that is not too long."""
    if not isinstance(sweep, dict) or len(sweep) != 1:
        return False
    (values,) = sweep.values()
    if not isinstance(values, list) or not 0 < len(values) <= limits.RUNS:
        return False
    return all(isinstance(value, str) for value in values)  # Our YAML reader gives scalars as text.


def _with_value(entry: dict[str, Any], dotted_key: str, value: str) -> dict[str, Any]:
    """Return a copy of a condition's entry with a key set, such as "style" or "decoding.seed"."""
    if dotted_key == "budget":  # The entry's own `budget` may have a `message` or `then` to keep.
        dotted_key = "budget.tokens"
    outer_key, _, inner_key = dotted_key.partition(".")
    if not inner_key:
        return entry | {outer_key: value}
    section = entry.get(outer_key) or {}
    if not isinstance(section, dict):  # It is a shorthand, such as `exemplars: wei2022`.
        shorthand_key = SHORTHANDS.get(outer_key, outer_key)  # "from", in that example
        section = {shorthand_key: section}
    if outer_key != "request":  # A server's fields are case-sensitive.
        section = _with_lowercase_keys(section)
    return entry | {outer_key: section | {inner_key: value}}


def _with_lowercase_keys(mapping: dict[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in mapping.items()}
