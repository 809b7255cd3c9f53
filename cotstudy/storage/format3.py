"""Upgrades the replies of store formats 1 to 3, which had a field for each of our probes.

A probe is a method that studies a chain of thought, such as `trace` or `edit`. Format 4 has the
probes' results in a reply's "findings", and the spans that the report highlights in its "marks".
"""

from typing import Any

from pydantic_core import to_jsonable_python

from cotstudy.probes.edit.finding import EDIT, edit_marks
from cotstudy.probes.guided.finding import GUIDED
from cotstudy.probes.resample.finding import RESAMPLED, sentence_marks
from cotstudy.probes.trace import method as trace
from cotstudy.probes.trace.measures import TRACE

Fields = dict[str, Any]


def with_upgraded_replies(record: Fields, params: dict[str, str]) -> Fields:
    """Convert the replies in a record's JSON from an older file format to today's, format 4.

    `params` are the run's. They name the method that made the replies, which the conversion needs.
    """
    method, _, _option = params.get("method", "").partition(" ")  # as in "edit cut-short"
    replies = [
        [_upgraded_reply(reply, method) for reply in samples] for samples in record["replies"]
    ]
    return record | {"replies": replies}


def _upgraded_reply(old_reply: Fields, method: str) -> Fields:
    """Convert a reply's JSON from format 3 or earlier to format 4."""
    reply: Fields = {key: old_reply[key] for key in ("segments", "judged") if key in old_reply}
    segments = reply["segments"]
    findings, marks = _findings_and_marks(old_reply, method)
    if method != "edit" and "edit" in old_reply:
        # A method that asks a follow-up question reused "edit" to store the model's first reply.
        reply["earlier_turns"] = [old_reply["edit"]["original"]]
    if method == "two-pass" and segments[-1].get("stop_reason") == "length":
        # This method's second call asks only for the answer, under a small token limit of its own.
        # Reaching that limit does not mean that the reply was cut off.
        reply["segments"] = [*segments[:-1], segments[-1] | {"stop_reason": "method_limit"}]
    return reply | {"findings": to_jsonable_python(findings), "marks": to_jsonable_python(marks)}


def _findings_and_marks(old_reply: Fields, method: str) -> tuple[Fields, list[Any]]:
    """Return the probes' results on an old reply, by name, and the spans of it to highlight."""
    findings: Fields = {}
    marks: list[Any] = []
    if "trace" in old_reply:
        findings["trace"] = to_jsonable_python(TRACE.validate_python(old_reply["trace"]))
        marks = trace.sentence_marks(findings["trace"])
    if "resampled" in old_reply:
        findings["resampled"] = RESAMPLED.validate_python(old_reply["resampled"])
        marks = sentence_marks(findings["resampled"])
    if "guided" in old_reply:
        findings["guided"] = GUIDED.validate_python(old_reply["guided"])
    if method == "edit":
        edit = EDIT.validate_python(old_reply["edit"]) if "edit" in old_reply else None
        findings["edit"] = edit
        if edit:
            # The last segment is the model's continuation of the edited beginning.
            texts = [segment["text"] for segment in old_reply["segments"]]
            beginning = "".join(texts[:-1])
            reply_length = len(beginning + texts[-1])
            marks = edit_marks(beginning, edit.original, reply_length)
    return findings, marks
