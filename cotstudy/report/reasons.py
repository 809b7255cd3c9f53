"""Why a test cannot tell, and what to do about it."""

from typing import NamedTuple

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.study import Note
from cotstudy.report.wording import model_name


class Reason(NamedTuple):
    label: str  # for a table's cell
    template: str  # for the note's facts, of which the first is a model
    remedy: str


_OPEN = "on {2} of {3} problems, and counting those as right changes the verdict"
_SWITCH = "Check that the model and its server have a switch for thinking."
REASONS = {
    "cut off": Reason(
        "replies cut off",
        "{0} · {1} was cut off before an answer " + _OPEN,
        "Raise the limit on tokens (max_new_tokens), and generate them again.",
    ),
    "refused": Reason(
        "replies refused",
        "the server refused {0} · {1} " + _OPEN,
        "Reword the prompt, or leave those problems out.",
    ),
    "empty": Reason(
        "replies empty",
        "{0} · {1} got an empty reply " + _OPEN,
        "Check the server and the stop strings, and generate them again (run --fresh).",
    ),
    "two models": Reason(
        "two models",
        "the replies under the name {0} come from different models: {1}",
        "Run every condition again on one of them.",
    ),
    "direct thought": Reason(
        "thought anyway",
        "{0} · {1} was to answer directly, but thought in {2} of {3} replies",
        "Give it thinking: false.",
    ),
    "thinking stayed on": Reason(
        "thinking stayed on",
        "{0} · {1} has thinking: false, but thought in {2} of {3} replies",
        _SWITCH,
    ),
    "thinking stayed off": Reason(
        "no thinking seen",
        "{0} · {1} asks for thinking, but only {2} of {3} replies show any",
        _SWITCH,
    ),
    "thinking alike": Reason(
        "thinking unchanged",
        "for {0}, the setting for thinking made no difference between {1} and {2}",
        "Set thinking: true on one side and thinking: false on the other.",
    ),
}


def reason(c: Comparison, doubt: Note) -> str:
    """A clause."""
    model, *facts = doubt.facts
    return REASONS[doubt.kind].template.format(model_name(c, str(model)), *facts)


def remedy(doubt: Note) -> str:
    return REASONS[doubt.kind].remedy
