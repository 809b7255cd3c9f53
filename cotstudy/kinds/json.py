"""The kind `json`: an object or a list, such as an extracted form or a tool call."""

import json
import re
from collections.abc import Sequence
from typing import Any

from cotstudy.kinds import Kind
from cotstudy.kinds.call_forms import parse_python, tool_calls_in, with_calls_unified
from cotstudy.kinds.declare import kind
from cotstudy.kinds.json_fields import canonical_json, grade_fields
from cotstudy.kinds.json_search import JsonSpan, json_spans, parse_json
from cotstudy.reader.answers import NO_ANSWER, AnswerSpan
from cotstudy.reader.markup.plain import PlainText
from cotstudy.records import Answer

MAX_NAMED_FIELDS = 10  # in the sentence on a wrong answer
LEAD_IN_CHARACTERS = 40  # before a value, within which something may present it as the answer
# A value that follows one of these is presented as the answer.
_PRESENTS_ANSWER = re.compile(
    r"""
    (?: ```\w*+ | <answer> | <tool_call>
      | \banswer(?:\ is)?[*:]*+ )       # "The answer is" or "**Answer:**"
    \s*+\Z
    """,
    re.VERBOSE | re.IGNORECASE,
)
_FENCED = re.compile(r"```\w*+\s(?P<content>.*)```", re.DOTALL)


@kind
class Json(Kind):
    """A JSON object or list, or a tool call."""

    as_written = True
    blank_answer = "[]"

    def read_gold(self, written: str, options: Sequence[str] = ()) -> str | None:
        """Read a gold in JSON, in a code fence, or in Python's notation as pandas saves it."""
        if fence := _FENCED.fullmatch(written.strip()):
            written = fence["content"]
        value = parse_json(written)
        if value is None:
            value = parse_python(written)
        return None if value is None else _as_answer(value)

    def find_as_written(self, final_part: PlainText, options: Sequence[str]) -> AnswerSpan:
        """Return the JSON that a reply gives as its answer. Invalid JSON is no answer."""
        span = _python_calls(final_part.text) or _likeliest_span(final_part.text)
        if span is None:
            return NO_ANSWER
        offsets = final_part.offsets(span.start, span.end)
        return AnswerSpan(_as_answer(span.value), "stated", *offsets)

    def same(self, answer: Answer, gold: Answer) -> bool:
        return self.show(answer) == self.show(gold)

    def show(self, answer: Answer) -> str:
        return canonical_json(str(answer))

    def describe_difference(self, answer: Answer, gold: Answer) -> str:
        """Name the fields that are wrong, and those that the gold does not have."""
        grades = [grade for grade in grade_fields(str(answer), str(gold)) if not grade.is_right]
        names_by_heading = {
            "Wrong or missing": [grade.name for grade in grades if not grade.is_extra],
            "Not in the gold": [grade.name for grade in grades if grade.is_extra],
        }
        sentences = [
            f"{heading}: {_list_names(names)}."
            for heading, names in names_by_heading.items()
            if names
        ]
        return " ".join(sentences)


def _list_names(names: list[str]) -> str:
    """Join the first few distinct names with commas."""
    distinct_names = list(dict.fromkeys(names))
    ending = " and more" if len(distinct_names) > MAX_NAMED_FIELDS else ""
    return ", ".join(distinct_names[:MAX_NAMED_FIELDS]) + ending


def _as_answer(value: Any) -> str:
    """Write a value as the JSON text that is stored, with any tool calls in our one form."""
    return json.dumps(with_calls_unified(value), ensure_ascii=False)


def _python_calls(text: str) -> JsonSpan | None:
    """Read a reply that is nothing but calls in Python's notation, as some models write them."""
    if not re.match(r"\[?[\w.]++\(", text):
        return None
    calls = parse_python(text)
    return JsonSpan(calls, 0, len(text)) if calls else None


def _likeliest_span(text: str) -> JsonSpan | None:
    """Choose the answer among the JSON values in a reply, or return None if it has none.

    It is the last value that is presented as the answer, as by a code fence, or else the last one
    with fields. Any other value counts only on lines of its own, since "[1]" may be a citation.
    Tool calls in `<tool_call>` tags outrank all of these, and together are one answer.
    """
    spans = list(json_spans(text))
    tagged_calls = [
        span
        for span in spans
        if _lead_in(text, span).rstrip().endswith("<tool_call>") and tool_calls_in(span.value)
    ]
    if tagged_calls:
        calls = [span.value for span in tagged_calls]
        return JsonSpan(calls, tagged_calls[0].start, tagged_calls[-1].end)
    presented = [span for span in spans if _PRESENTS_ANSWER.search(_lead_in(text, span))]
    with_fields = [span for span in spans if _has_fields(span.value)]
    on_own_lines = [span for span in spans if _is_on_own_lines(text, span)]
    candidates = presented or with_fields or on_own_lines
    return candidates[-1] if candidates else None


def _lead_in(text: str, span: JsonSpan) -> str:
    """Return the few characters just before a value."""
    return text[max(0, span.start - LEAD_IN_CHARACTERS) : span.start]


def _has_fields(value: Any) -> bool:
    """Tell whether a value is an object that has keys, or a list with such an object."""
    elements = value if isinstance(value, list) else [value]
    return any(isinstance(element, dict) and element for element in elements)


def _is_on_own_lines(text: str, span: JsonSpan) -> bool:
    """Tell whether a value begins its line, or follows a colon, and then ends its line."""
    before = _lead_in(text, span).rstrip(" \t")
    after = text[span.end : span.end + LEAD_IN_CHARACTERS].lstrip(" \t\r.")
    return before[-1:] in ("", "\n", ":") and after[:1] in ("", "\n")
