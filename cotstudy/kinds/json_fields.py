"""Compares a JSON answer with its gold, field by field.

A field is a value that is not an object, named by its path: `total` or `address.city`. A list is
one field, unless the whole gold is a list of objects. A null counts as an absent field.
"""

import json
from collections.abc import Iterator
from functools import lru_cache
from itertools import zip_longest
from typing import Any, NamedTuple

from cotstudy.kinds.call_forms import Call, tool_calls_in
from cotstudy.kinds.json_search import parse_json

WHOLE_VALUE = "(the whole value)"  # the field of a gold that has no keys, such as [1, 2]
EMPTY_LIST_FIELD_NAME = "(no call or item)"  # the field of the gold []
Path = tuple[str, ...]


class FieldGrade(NamedTuple):
    """Whether an answer has the gold's value in one field."""

    name: str
    is_right: bool
    is_extra: bool = False  # The gold has no such field.


@lru_cache(maxsize=1024)  # A vote compares each answer with all the others.
def canonical_json(json_text: str) -> str:
    """Rewrite a JSON answer in one standard form, so that equal answers have equal texts.

    A text that is not JSON is returned as it is.
    """
    value = parse_json(json_text)
    if value is None:  # Answers in an imported run may have been read by someone else's parser.
        return json_text
    calls = tool_calls_in(value)
    if calls and isinstance(value, list):  # Calls in one reply are made in parallel, in no order.
        return f"[{', '.join(sorted(map(_canonical_text, calls)))}]"
    return _canonical_text(value)


def _canonical_text(value: Any) -> str:
    return json.dumps(_sorted_without_nulls(value), ensure_ascii=False)


def _sorted_without_nulls(value: Any) -> Any:
    """Sort each object's keys, and drop its fields that are null or are an empty object."""
    if isinstance(value, list):
        return [_sorted_without_nulls(element) for element in value]
    if not isinstance(value, dict):
        return value
    # The key "name" goes first, so that a tool call shows its name before its arguments.
    keys = sorted(value, key=lambda key: (key != "name", key))
    fields = {key: _sorted_without_nulls(value[key]) for key in keys}
    return {key: field for key, field in fields.items() if field not in (None, {})}


def grade_fields(answer_text: str | None, gold_text: str) -> list[FieldGrade]:
    """Grade a JSON answer against the gold, field by field.

    Each of the gold's fields gets a grade, and each extra field in the answer gets a wrong grade.
    If `answer_text` is None, the reply gave no answer, and every field is wrong. A gold that is a
    list of objects, such as several tool calls, is graded object by object.
    """
    gold = parse_json(gold_text)
    answer = None if answer_text is None else parse_json(answer_text)
    grades = [
        grade
        for answer_object, gold_object in _paired_objects(answer, gold)
        for grade in _grade_pair(answer_object, gold_object)
    ]
    if grades:
        return grades
    is_same = answer_text is not None and canonical_json(answer_text) == canonical_json(gold_text)
    return [FieldGrade(WHOLE_VALUE, is_same)]  # The gold is {}, which has no field.


def _paired_objects(answer: Any, gold: Any) -> list[tuple[Any, Any]]:
    """Pair the answer's objects with the gold's. One without a partner is paired with None.

    Tool calls pair by likeness, since their order does not count. Other lists of objects pair by
    position. Any other gold, such as one object or `[1, 2]`, makes one pair with the whole answer.
    """
    answer_calls = tool_calls_in(answer)
    gold_calls = tool_calls_in(gold)
    if answer_calls and gold_calls:
        return _paired_calls(answer_calls, gold_calls)
    is_list_of_objects = isinstance(gold, list) and all(isinstance(item, dict) for item in gold)
    if gold and is_list_of_objects:  # The gold [] has no object to pair, so it is graded whole.
        return list(zip_longest(answer if isinstance(answer, list) else [], gold))
    return [(answer, gold)]


def _paired_calls(answer_calls: list[Call], gold_calls: list[Call]) -> list[tuple[Any, Any]]:
    """Pair each of the gold's tool calls with the answer's most similar call, greedily.

    Calls with the same name are paired first, and among those the ones with the most right fields.
    Return (answer, gold) pairs, in which a call without a partner is paired with None.
    """

    def likeness(pair: tuple[int, int]) -> tuple[bool, int]:
        """Rank a pair of calls: first by equal names, then by how many fields are correct."""
        answer_index, gold_index = pair
        answer_call = answer_calls[answer_index]
        gold_call = gold_calls[gold_index]
        right_count = sum(grade.is_right for grade in _grade_pair(answer_call, gold_call))
        return answer_call["name"] == gold_call["name"], right_count

    unpaired_answers = dict(enumerate(answer_calls))
    answer_by_gold: dict[int, Call] = {}
    index_pairs = [
        (answer_index, gold_index)
        for gold_index in range(len(gold_calls))
        for answer_index in unpaired_answers
    ]
    for answer_index, gold_index in sorted(index_pairs, key=likeness, reverse=True):
        if answer_index in unpaired_answers and gold_index not in answer_by_gold:
            answer_by_gold[gold_index] = unpaired_answers.pop(answer_index)
    pairs = [(answer_by_gold.get(index), call) for index, call in enumerate(gold_calls)]
    return [*pairs, *((call, None) for call in unpaired_answers.values())]


def _grade_pair(answer: Any, gold: Any) -> Iterator[FieldGrade]:
    """Yield a grade for each of the gold's fields, and a wrong grade for each extra field.

    The gold is usually an object, whose fields have paths such as ("address", "city"). A gold that
    is a list, such as `[1, 2]`, is one field with an empty path. `answer` is None if the reply has
    nothing for this gold, and `gold` is None if the reply has an object too many.
    """
    gold_fields = {} if gold is None else dict(_fields(gold))
    # A missing answer must be wrong even in a field whose gold is null, so the types must match.
    has_gold_type = isinstance(answer, type(gold))
    for path, gold_value in gold_fields.items():
        is_equal = _canonical_text(_value_at(answer, path)) == _canonical_text(gold_value)
        # The gold [] says that the right reply calls no tool, or lists nothing.
        name = EMPTY_LIST_FIELD_NAME if gold == [] else _field_name(path)
        yield FieldGrade(name, has_gold_type and is_equal)
    for path, value in _fields(answer):
        # If the gold has a field at this path or above it, the value has been graded there. The + 1
        # makes the whole path count as one of its own prefixes.
        is_graded = any(path[:length] in gold_fields for length in range(len(path) + 1))
        if value is not None and not is_graded:
            yield FieldGrade(_field_name(path), is_right=False, is_extra=True)


def _fields(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield the path and the value of everything in an object that is not itself an object."""
    if not isinstance(value, dict):
        yield path, value
        return
    for key, field in value.items():
        yield from _fields(field, (*path, key))


def _value_at(value: Any, path: Path) -> Any:
    """Return what an object has at a path, or None if that is absent or holds only nulls."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return None if _sorted_without_nulls(value) == {} else value


def _field_name(path: Path) -> str:
    return ".".join(path) if path else WHOLE_VALUE
