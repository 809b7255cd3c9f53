"""What the explorer says of a guided chain."""

from collections.abc import Iterator

from cotstudy.probes.declare import Panel, panels
from cotstudy.probes.guided.finding import guided_steps
from cotstudy.scoring.attempt import Attempt
from cotstudy.stats.percent import format_percent


@panels("guided")
def guided_panels(attempt: Attempt) -> Iterator[Panel]:
    """Yield a table of how likely the model finds each step of the problem's reference solution.

    The table calls that solution "the right chain". A step such as "9 - 5 = 4" has one probability
    for its expression, "9 - 5", and one for its result, "4".
    """
    rows = [
        [
            step.expression,
            _score_text(step.expression_probability, step.expression_is_first_choice),
            _score_text(step.result_probability, step.result_is_first_choice),
        ]
        for step in guided_steps(attempt.reply)
    ]
    if rows:
        yield Panel(
            "The right chain, step by step",
            headings=["Step", "Its expression", "Its result"],
            rows=rows,
            note="The probability of each right step, given the right chain before it. "
            "✓ marks the model's first choice.",
        )


def _score_text(probability: float, is_first_choice: bool) -> str:
    """Write a probability after a sign that says whether the model would have written that text."""
    return f"{'✓' if is_first_choice else '✗'} {format_percent(probability)}"
