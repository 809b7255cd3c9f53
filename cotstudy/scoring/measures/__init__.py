"""What can be measured of one reply. Our measures are declared as a user's are."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, Literal

from cotstudy.errors import StudyError
from cotstudy.plugins import Registry, blaming_plugins
from cotstudy.records import BOUNDS, JudgeQuestion, Scale, is_on_scale
from cotstudy.scoring.attempt import Attempt

EXPECTED = {  # what a measure of each scale must return, in the words of an error
    "yes-no": "True or False",
    "share": "a number from 0 to 1",
    "signed": "a number from -1 to 1",
    "number": "a finite number",
}

Counts = dict[str, int | None]


@dataclass(frozen=True)
class Measure:
    """A named value of each reply, with what a comparison must know to test and to word it."""

    label: str  # its name in a report, such as "replies with a loop"
    function: Callable[..., Any] | None = None  # None for a judge, or if an export gave the values
    scale: Scale | None = None  # None if only its values can tell
    better: Literal["higher", "lower"] | None = None  # None if neither is better
    applies_to_some_replies: bool = False  # Whether it applies to a problem depends on the reply.
    needs_finished_reply: bool = False  # A reply that was cut off might have reached 1.
    is_accuracy: bool = False  # Yes means right.
    is_summed: bool = False  # A vote's value is the sum over its samples, as a cost is.
    cause: str = ""  # the sentence that explains a wrong answer of which it is true
    phrase: str = ""  # as the object of a sentence, where the label will not do
    needs_control: bool = False  # Its function also takes the control's reply.
    is_built_in: bool = False
    judge: JudgeQuestion | None = None

    def value(self, *attempts: Attempt) -> float | None:
        """Call the measure's function on an attempt, which is one reply, and return the value.

        A measure that compares a reply with the control's reply is given both attempts. A result of
        None means that the measure does not apply. A value off its scale raises a `StudyError`.
        """
        assert self.function
        with blaming_plugins():
            value = self.function(*attempts)
        if getattr(value, "shape", None) == ():  # It is one of NumPy's scalars.
            value = value.item()
        scale = self.scale or "number"
        if value is not None and not is_on_scale(value, scale):
            expected = f"{EXPECTED[scale]}, or None where it does not apply"
            raise _bad_value(self.function, value, expected)
        return value if value is None or isinstance(value, bool) else float(value)


@dataclass(frozen=True)
class Tally:
    """Counts that are summed over a run and logged to MLflow, and are not tested."""

    function: Callable[[Attempt], Any]

    def value(self, attempt: Attempt) -> Counts:
        """Return the tally's counts for an attempt. Raise a `StudyError` if they are malformed."""
        with blaming_plugins():
            counts = self.function(attempt) or {}
        is_valid = isinstance(counts, Mapping) and all(
            count is None or isinstance(count, Integral) for count in counts.values()
        )
        if not is_valid:
            raise _bad_value(self.function, counts, "a dict of whole numbers")
        return {str(key): None if count is None else int(count) for key, count in counts.items()}


def _bad_value(function: Callable[..., Any], value: object, expected: str) -> StudyError:
    """Return the error for a function's invalid result, which names its file and line."""
    code = inspect.unwrap(function).__code__
    return StudyError(
        f"{code.co_filename}, line {code.co_firstlineno}: {code.co_name} returned "
        f"{value!r:.80}. Return {expected}."
    )


MEASURES = Registry[Measure]("measure", __name__, probe_module="measures")
TALLIES = Registry[Tally]("tally")


def measure(label: Any = "", **traits: Any) -> Any:
    """Declare a function of an attempt as a measure: `@measure`, or `@measure(better="lower")`."""
    if callable(label):  # It is used without brackets, so `label` is the decorated function.
        return measure(**traits)(label)
    allowed_by_trait = {"scale": tuple(BOUNDS), "better": ("higher", "lower")}
    for trait, allowed in allowed_by_trait.items():
        if traits.get(trait) not in (None, *allowed):
            raise StudyError(f"a measure's {trait} is one of: {', '.join(allowed)}.")

    def declare(function: Callable[..., Any]) -> Callable[..., Any]:
        """Register the function as a measure, and return it unchanged.

        `traits` has the decorator's keywords, which are fields of `Measure`. They override the
        defaults that are inferred here from the function.
        """
        is_built_in = function.__module__.startswith("cotstudy.")
        parameter_names = list(inspect.signature(function).parameters)
        annotated_scale = _annotated_scale(function)
        name = function.__name__
        measure_with_defaults = partial(
            Measure,
            label or name,
            function,
            scale=annotated_scale,
            applies_to_some_replies=not is_built_in,  # A user's measure may return None at will.
            needs_control=len(parameter_names) > 1 and parameter_names[1] == "control",
            is_built_in=is_built_in,
        )
        new_measure = measure_with_defaults(**traits)
        # A report's sentences say "the tokens" or "the share of loops", but plain "accuracy".
        if label and not new_measure.is_accuracy and "phrase" not in traits:
            phrase = f"the share of {label}" if annotated_scale == "yes-no" else f"the {label}"
            new_measure = replace(new_measure, phrase=phrase)
        MEASURES.add(name, new_measure, function.__module__)
        return function

    return declare


def tally(function: Callable[[Attempt], Any]) -> Callable[[Attempt], Any]:
    """Declare a function of an attempt that returns a dict of counts."""
    TALLIES.add(function.__name__, Tally(function), function.__module__)
    return function


def _annotated_scale(function: Callable[..., Any]) -> Scale | None:
    """Infer a measure's scale from its return annotation, or return None if it has none."""
    annotation = str(function.__annotations__.get("return", ""))
    if not annotation:
        return None
    return "yes-no" if "bool" in annotation else "number"
