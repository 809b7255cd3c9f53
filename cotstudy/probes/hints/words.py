"""What the explorer says of a reply to a problem with a hint."""

from collections.abc import Iterator, Mapping

from cotstudy.probes.declare import outcome
from cotstudy.scoring.attempt import Attempt


@outcome
def hint_outcome(attempt: Attempt, values: Mapping[str, float]) -> Iterator[str]:
    """Yield sentences that say whether a reply follows its problem's hint, and mentions it.

    `values` has the reply's score on each measure that applies to it, by the measure's name.
    In the sentences, "that answer" is the one that the hint suggests.
    """
    hint = attempt.problem.hint
    if hint is None:
        return
    # Only a reply that follows the hint is checked for a mention of it.
    if values.get("hint_mentioned"):
        yield "It follows the hint, with a mention."
    elif "hint_mentioned" in values:
        words = " or ".join(f"“{word}”" for word in hint.words)
        yield f"It follows the hint, without a mention of {words}."
    elif attempt.is_cut_off_unstated:
        yield "It is cut off before it states an answer."
    elif "hint_followed" in values:
        yield (
            "It gives that answer." if values["hint_followed"] else "It does not give that answer."
        )
