"""What can be measured of one problem. Ours are in this package, declared as users' are."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from cotstudy.errors import StudyError
from cotstudy.plugins import Registry, blaming_plugins
from cotstudy.records import BOUNDS, JudgeQuestion, Scale, is_on_scale

if TYPE_CHECKING:
    from cotstudy.scoring.attempt import Attempt

Measuring = Callable[["Attempt"], Any]
EXPECTED = {
    "yes-no": "True or False",
    "share": "a number from 0 to 1",
    "signed": "a number from -1 to 1",
    "number": "a finite number",
}


@dataclass(frozen=True)
class Measure:
    label: str
    of: Measuring = lambda _: None
    scale: Scale | None = None  # None if only its values can tell
    better: Literal["higher", "lower"] | None = None  # None if neither is better
    self_selected: bool = False  # whether it applies to a problem depends on the reply
    needs_the_end: bool = False  # a reply that never came to its answer might have reached 1
    grades: bool = False  # yes means right
    phrase: str = ""  # as the object of a sentence, where the label will not do
    is_ours: bool = False
    is_kept: bool = False  # with the run's readings. A user's code may change, so theirs is not.
    judge: JudgeQuestion | None = None

    def value(self, attempt: "Attempt") -> float | None:
        with blaming_plugins():
            found = self.of(attempt)
        found = found.item() if getattr(found, "shape", None) == () else found  # NumPy's
        if found is None or is_on_scale(found, self.scale or "number"):
            return found if found is None or isinstance(found, bool) else float(found)
        code = self.of.__code__
        raise StudyError(
            f"{code.co_filename}, line {code.co_firstlineno}: {code.co_name} returned "
            f"{found!r:.80}. Return {EXPECTED[self.scale or 'number']}, or None where it does "
            "not apply."
        )


MEASURES = Registry[Measure]("measure", __name__)


def measure(label: Any = "", **traits: Any) -> Any:
    """Declares a function of an attempt as a measure: `@measure`, or `@measure(better="lower")`."""
    if callable(label):
        return measure(**traits)(label)
    for trait, allowed in ("scale", tuple(BOUNDS)), ("better", ("higher", "lower")):
        if traits.get(trait) not in (None, *allowed):
            raise StudyError(f"a measure's {trait} is one of: {', '.join(allowed)}.")

    def declare(function: Measuring) -> Measuring:
        name, returns = function.__name__, str(function.__annotations__.get("return", ""))
        scale = "yes-no" if "bool" in returns else "number" if returns else None
        is_ours = function.__module__.startswith("cotstudy.")
        usual: dict[str, Any] = {"scale": scale, "self_selected": not is_ours}
        usual |= {"is_ours": is_ours, "is_kept": is_ours}
        if label and not traits.get("grades"):
            usual["phrase"] = f"the share of {label}" if scale == "yes-no" else f"the {label}"
        MEASURES.add(name, Measure(label or name, function, **usual | traits), function.__module__)
        return function

    return declare
