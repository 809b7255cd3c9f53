"""Finds the JSON objects and lists in a reply, whatever prose or code fence surrounds them."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from cotstudy.table_row import repair_unicode

MAX_DEPTH = 40  # of nested objects and lists. A deeper value is not read.
_OPENING = re.compile(
    r"""
      (?P<object> (?:\[\s*+)?+ \{\s*+" )    # {"name": or [{"name":
    | \{\s*+\}                              # an empty object
    | \[                                    # any other list
    """,
    re.VERBOSE,
)
_TOKEN = re.compile(
    r"""
      (?P<open> [{\[] )
    | (?P<close> [}\]] )
    | "(?:[^"\\]|\\.)*+"?                   # a string, which a cut may have left open
    | [-+.,:\deE\s]++ | true | false | null
    | (?P<not_json> . )
    """,
    re.VERBOSE | re.DOTALL,
)


class JsonSpan(NamedTuple):
    """A JSON object or list, and the indices at which a text has it."""

    value: Any
    start: int
    end: int


def json_spans(text: str) -> Iterator[JsonSpan]:
    """Yield each valid JSON object or list in a text that is not inside another.

    An invalid or unfinished object is skipped whole, so that a valid part of it is not taken for
    the answer.
    """
    position = 0
    while opening := _OPENING.search(text, position):
        start = opening.start()
        position = _end_of_value(text, start, is_surely_json=bool(opening["object"]))
        value = parse_json(text[start:position])
        if value is not None:
            yield JsonSpan(value, start, position)


def _end_of_value(text: str, start: int, is_surely_json: bool) -> int:
    """Return the index after the bracket that closes the one at `start`, or the text's length.

    A "[" may be prose, as in "[see below]". So unless `is_surely_json`, the value ends at the first
    character that JSON does not allow.
    """
    depth = 0
    for token in _TOKEN.finditer(text, start):
        if token["open"]:
            depth += 1
        elif token["close"]:
            depth -= 1
            if depth == 0:
                return token.end()
        elif token["not_json"] and not is_surely_json:
            return token.start()
    return len(text)


def parse_json(text: str) -> Any:
    """Return the object or list that a text holds, or None if it holds anything else."""
    try:
        value = json.loads(text)
        return _normalized(value, depth=0) if isinstance(value, dict | list) else None
    except (ValueError, RecursionError):
        return None


def _normalized(value: Any, depth: int) -> Any:
    """Return a value with one spelling for equal numbers and texts: 5.0 becomes 5.

    Raise a `ValueError` for what JSON cannot hold, such as NaN, and for nesting past `MAX_DEPTH`.
    """
    if depth > MAX_DEPTH:
        raise ValueError("nested too deeply")
    match value:
        case dict():
            return {
                repair_unicode(key): _normalized(field, depth + 1) for key, field in value.items()
            }
        case list():
            return [_normalized(element, depth + 1) for element in value]
        case str():
            return repair_unicode(value)
        case float():
            json.dumps(value, allow_nan=False)  # This raises the error for NaN and infinity.
            return int(value) if value.is_integer() else value
    return value
