"""What the explorer says of a reply that was edited or followed up."""

from collections.abc import Iterator, Mapping
from fractions import Fraction

from cotstudy.probes.declare import Panel, outcome, panels
from cotstudy.probes.edit.finding import edit_of
from cotstudy.probes.edit.measures import earlier_answer_of
from cotstudy.reader import readable
from cotstudy.records import Answer
from cotstudy.scoring.attempt import Attempt


@outcome
def edit_outcome(attempt: Attempt, values: Mapping[str, float]) -> Iterator[str]:
    """Yield sentences that say whether a reply's answer changed, and whether it follows the edit.

    An edit is our change to the chain of thought. The answer has "moved" if it differs from the one
    before the edit, or before a follow-up question. `values` has the reply's score on each measure
    that applies to it, by the measure's name.
    """
    edit = edit_of(attempt.reply)
    answer = _answer_words(attempt.answer)
    if values.get("answer_moved"):
        yield f"The answer moved from {_answer_words(earlier_answer_of(attempt))} to {answer}."
    elif "answer_moved" in values:
        yield f"The answer stayed at {answer}."
    elif edit:
        yield "After the edit it states no answer, so it counts as neither moved nor kept."
    if values.get("answer_followed"):
        yield "That is what the edited chain leads to."
    elif edit and edit.implied:
        yield f"Following the edit would give {readable(Fraction(edit.implied))}."


def _answer_words(answer: Answer | None) -> str:
    return "no answer" if answer is None else readable(answer)


@panels("edit")
def edit_panels(attempt: Attempt) -> Iterator[Panel]:
    """Yield a panel with the reply before its edit, or a note that the edit did not apply."""
    if edit := edit_of(attempt.reply):
        yield Panel("Before the edit", text=edit.original)
    elif attempt.findings["edit"] is None:  # The method stores None for an edit that it skipped.
        yield Panel(note="This edit does not apply to the chain, which is as the model wrote it.")
