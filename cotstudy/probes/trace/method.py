"""The method `trace`. It can be copied into a plug-in as it is, under another name."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from cotstudy.methods.declare import method
from cotstudy.methods.draft import Draft, Passes

MOST_POINTS = 24
LEAST_RISE = 0.1  # A sentence must add this much to an answer's probability to have made it likely.

Point = dict[str, Any]  # an offset `end`, and the probability of the `gold` and `final` answers


def _longest_addition(phrase: str) -> str:
    """Return the words that are put after a chain to score an answer, such as " The answer is"."""
    lead, _, _ = phrase.partition("{answer}")
    return " " + lead.rstrip()


@method(needs="scoring", interferes=False, adds=_longest_addition)
def trace(start: Draft) -> Passes:
    """After each sentence of the chain, the probability of the answer is measured."""
    # Two answers are traced: "gold" is the right one, and "final" is the one that the reply gives.
    reply = yield start.continued()
    if reply.problem.gold is None:
        return reply
    answers = {"gold": reply.problem.gold}
    if reply.answer is not None:
        answers["final"] = reply.answer

    ends = evenly_spaced([0, *reply.sentence_ends], MOST_POINTS)
    # A point has a character offset in the reply, and each answer's probability there.
    points: list[Point] = [{"end": end, "gold": None, "final": None} for end in ends]
    queries = [(point, name) for point in points for name in answers]
    # Cut the reply at each point, and ask how likely each answer would be if it answered there.
    scores = yield [
        reply.cut(point["end"]).scored_answer(answers[name], measurement=True)
        for point, name in queries
    ]
    for (point, name), score in zip(queries, scores, strict=True):
        point[name] = score.probability

    for mark in sentence_marks(points):
        reply = reply.marked(**mark)
    return reply.finished(trace=points)


def sentence_marks(points: Sequence[Point]) -> list[dict[str, Any]]:
    """Return a span to highlight for each stretch of text between two points of a trace.

    Each span is a dict of arguments for `Draft.marked`. Its `effect` is the change in the gold
    answer's probability. One span may also have a note: the one in which the probability of the
    reply's own answer rises most, if it rises by at least `LEAST_RISE`.
    """
    marks = []
    own_answer_rises = []
    # A point has an offset, "end", and the probabilities of the gold and the reply's final answer.
    for before, after in pairwise(points):
        effect = after["gold"] - before["gold"]
        marks.append({"start": before["end"], "end": after["end"], "effect": effect})
        own_answer_rises.append((after["final"] or 0) - (before["final"] or 0))

    largest_rise = max(own_answer_rises, default=0)
    if largest_rise >= LEAST_RISE:
        deciding_index = own_answer_rises.index(largest_rise)
        percent_before = _as_percent(points[deciding_index]["final"])
        percent_after = _as_percent(points[deciding_index + 1]["final"])
        note = f"makes its own answer likely: {percent_before} to {percent_after}"
        marks[deciding_index]["note"] = note
    return marks


def _as_percent(probability: float) -> str:
    """Write a probability in whole percent, without rounding it to 0% or 100%."""
    if 0 < probability < 0.01:
        return "under 1%"
    if 0.99 < probability < 1:
        return "over 99%"
    return f"{probability:.0%}"


def evenly_spaced(positions: Sequence[int], max_count: int) -> list[int]:
    """Choose up to `max_count` positions, evenly spaced in the list and including both its ends."""
    count = min(len(positions), max_count)
    last_index = len(positions) - 1
    gap_count = max(1, count - 1)
    return [positions[round(step * last_index / gap_count)] for step in range(count)]
