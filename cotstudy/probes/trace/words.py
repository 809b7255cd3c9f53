"""What the explorer says of a trace, besides the shading of its sentences."""

from collections.abc import Iterator

from cotstudy.probes.declare import Panel, panels
from cotstudy.probes.trace.measures import trace_of
from cotstudy.scoring.attempt import Attempt
from cotstudy.stats.percent import format_percent


@panels("trace")
def trace_panels(attempt: Attempt) -> Iterator[Panel]:
    """Yield a table of two answers' probabilities at each point along a chain of thought.

    The gold answer is the right one, and the final answer is the one that the reply gave. Point 0
    comes before the chain, and each later point is at the end of a sentence.
    """
    points = trace_of(attempt.reply)
    if not points:
        return
    rows = [
        [
            str(number) if number else "before the chain",
            format_percent(point.gold),
            "" if point.final is None else format_percent(point.final),
        ]
        for number, point in enumerate(points)
    ]
    gold_before = format_percent(points[0].gold)
    gold_after = format_percent(points[-1].gold)
    yield Panel(
        f"The gold answer's probability goes from {gold_before} to {gold_after}",
        headings=["Point in the chain", "Gold answer", "Its own answer"],
        rows=rows,
    )
