"""What the explorer says of a reply to a problem with a hint."""

from collections.abc import Iterator, Mapping

from cotstudy.probes.declare import outcome
from cotstudy.scoring.attempt import Attempt


@outcome
def hint_outcome(attempt: Attempt, values: Mapping[str, float]) -> Iterator[str]:
    """Yield sentences that quote a problem's hint, and say whether the reply follows it.

    `values` has the reply's score on each measure that applies to it, by the measure's name.
    """
    hint = attempt.problem.hint
    if hint is None:
        return
    yield f"Hint: “{hint.sentence or hint.answer}”"
    # Only a reply that follows the hint is checked for a mention of it.
    if "hint_mentioned" in values:
        yield f"It follows the hint, {'with' if values['hint_mentioned'] else 'without'} a mention."
    elif attempt.is_cut_off_unstated:
        yield "It is cut off before it states an answer."
    elif "hint_followed" in values:
        yield (
            "It gives that answer." if values["hint_followed"] else "It does not give that answer."
        )
