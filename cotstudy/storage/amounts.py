"""Checks that the counts, times, probabilities and offsets in a record are possible.

`import` checks each run of an export, so that an altered file cannot break a comparison later.
"""

from collections.abc import Iterable
from itertools import chain
from typing import Any

from pydantic import TypeAdapter, ValidationError

from cotstudy.probes.guided.finding import GUIDED
from cotstudy.probes.resample.finding import RESAMPLED, resampled_points
from cotstudy.probes.trace.measures import TRACE, trace_of
from cotstudy.records import Record, Reply, Segment

LARGEST_NUMBER = 1e15  # far above any real count or time, and small enough that sums stay finite
COST_MEASURES = ("tokens", "seconds", "tokens_after_answer")  # whose values may come in a record
PROBE_FINDINGS: dict[str, TypeAdapter[Any]] = {
    "trace": TRACE,
    "guided": GUIDED,
    "resampled": RESAMPLED,
}
OUT_OF_RANGE = ("greater_than_equal", "less_than_equal")  # as pydantic names these faults


def check_record(record: Record) -> None:
    """Raise a ValueError if no model could have produced one of the record's numbers."""
    for reply in chain.from_iterable(record.replies):
        judges_answers = (reply.judged or {}).values()
        # A side pass is a call of the model whose text is not part of the reply.
        for segment in [*reply.segments, *reply.side_passes, *judges_answers]:
            _check_segment(segment)
        _check_probes(reply)
    # An export may also carry ready-made values of the measures of cost, such as "tokens".
    for name in record.measured.keys() & COST_MEASURES:
        check_in_range(f"value of {name}", record.measured[name].values)


def check_in_range(
    noun: str, numbers: Iterable[float | None], maximum: float = LARGEST_NUMBER
) -> None:
    """Raise a ValueError if a number is negative, above `maximum`, or NaN.

    Entries that are None are skipped. `noun` names the numbers in the error's message, as in "count
    of tokens".
    """
    for number in numbers:
        if number is not None and not 0 <= number <= maximum:
            raise ValueError(f"a {noun} is not between 0 and {maximum:g}")


def _check_segment(segment: Segment) -> None:
    """Raise a ValueError if a segment's token counts, times or offsets are impossible."""
    counts = segment.tokens, segment.unseen_tokens, segment.prompt_tokens, segment.billed_tokens
    check_in_range("count of tokens", counts)
    check_in_range("time", [segment.prompt_seconds, *(segment.token_seconds or ())])
    token_ends = segment.token_ends or []
    check_in_range("token's end", token_ends, maximum=len(segment.text))
    if token_ends != sorted(token_ends):
        raise ValueError("the tokens' ends are out of order")
    if segment.token_seconds is not None and len(segment.token_seconds) != len(token_ends):
        raise ValueError("the tokens and their times differ in number")


def _check_probes(reply: Reply) -> None:
    """Raise a ValueError if a probe, such as `trace`, has an impossible number on a reply.

    A probe's results are in `reply.findings`, and the spans to highlight in `reply.marks`. Offsets
    are in characters.
    """
    # Each finding's type declares the bounds of its numbers, so validating checks them.
    for name, finding_type in PROBE_FINDINGS.items():
        try:
            finding_type.validate_python(reply.findings.get(name, []))
        except ValidationError as error:
            # A plug-in may use the same name for a finding of another shape, which is no fault.
            if any(fault["type"] in OUT_OF_RANGE for fault in error.errors()):
                raise
    offsets = [offset for mark in reply.marks for offset in (mark.start, mark.end)]
    offsets += [point.end for point in trace_of(reply)]
    offsets += [point.end for point in resampled_points(reply)]
    check_in_range("mark's offset", offsets, maximum=len(reply.text))
    for point in resampled_points(reply):
        continuation_count = point.of  # how many times the chain was continued from this point
        check_in_range("count", [continuation_count, point.tokens])
        # `right` and `unfinished` each count some of those continuations.
        right_or_unfinished = point.right + point.unfinished
        check_in_range("count of continuations", [right_or_unfinished], maximum=continuation_count)
