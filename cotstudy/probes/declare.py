"""How a probe adds its estimates to a comparison, and its words to the explorer."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from cotstudy.plugins import Registry
from cotstudy.scoring.attempt import Attempt
from cotstudy.scoring.estimates import Entries
from cotstudy.scoring.rows import Result


@dataclass(frozen=True)
class Panel:
    """A part of a reply's card that folds away. Without a title, it is only its note."""

    title: str = ""
    headings: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    text: str = ""
    graded_texts: Sequence[tuple[str, bool]] = ()  # other replies, each with whether it is right
    note: str = ""
    is_open: bool = False


Estimates = Callable[[list[Result]], Entries]
Panels = Callable[[Attempt], Iterable[Panel]]
# An `Outcome` is given a reply and its measures' values by name, and returns sentences.
Outcome = Callable[[Attempt, Mapping[str, float]], Iterable[str]]

ESTIMATES = Registry[Estimates]("estimate", probe_module="estimates")
PANELS = Registry[Panels]("panel", probe_module="words")
OUTCOME_DESCRIBERS = Registry[Outcome]("outcome", probe_module="words")


def run_estimates(function: Estimates) -> Estimates:
    """Register a function that yields a probe's estimates for a whole run, each with its key."""
    ESTIMATES.add(function.__name__, function, function.__module__)
    return function


def panels(finding: str) -> Callable[[Panels], Panels]:
    """Return a decorator that registers a function to display the finding of this name.

    A finding is a result that a method saved with a reply, such as "trace". The function yields the
    panels that the report's explorer shows for that reply. A finding without such a function is
    shown as a plain table or text.
    """

    def declare(function: Panels) -> Panels:
        PANELS.add(finding, function, function.__module__)
        return function

    return declare


def outcome(function: Outcome) -> Outcome:
    """Register a function that yields the sentences at the top of a reply's card."""
    OUTCOME_DESCRIBERS.add(function.__name__, function, function.__module__)
    return function
