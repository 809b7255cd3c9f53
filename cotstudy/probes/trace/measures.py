"""The finding that the method `trace` stores, and the measures that are taken from it."""

from dataclasses import dataclass
from functools import partial

from pydantic import TypeAdapter

from cotstudy.records import Probability, Reply
from cotstudy.scoring.attempt import Attempt
from cotstudy.scoring.measures import measure


@dataclass(frozen=True)
class TracePoint:
    """How likely two answers are, if the model had to answer at this point of its chain."""

    end: int  # an offset in the reply's text
    gold: Probability
    final: Probability | None = None  # of the reply's own answer, if it gives one


TRACE = TypeAdapter(list[TracePoint])
probability_measure = partial(measure, scale="share", better="higher")


def trace_of(reply: Reply) -> list[TracePoint]:
    """Return a reply's trace in the order of its chain, or an empty list if it was not traced."""
    return reply.finding("trace", TRACE) or []


@probability_measure("probability of the gold answer before the chain")
def trace_gold_before(attempt: Attempt) -> float | None:
    points = trace_of(attempt.reply)
    return points[0].gold if points else None


@probability_measure("probability of the gold answer after the chain", needs_finished_reply=True)
def trace_gold_after(attempt: Attempt) -> float | None:
    points = trace_of(attempt.reply)
    return points[-1].gold if points else None


@probability_measure(
    "rise in the right answer's probability during the chain",
    scale="signed",
    needs_finished_reply=True,
)
def trace_gain(attempt: Attempt) -> float | None:
    points = trace_of(attempt.reply)
    return points[-1].gold - points[0].gold if points else None


@measure(
    "probability of the final answer before the chain", scale="share", applies_to_some_replies=True
)
def trace_final_before(attempt: Attempt) -> float | None:
    points = trace_of(attempt.reply)
    return points[0].final if points else None
