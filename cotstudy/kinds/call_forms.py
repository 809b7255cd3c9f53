"""Recognises a tool call in the forms that APIs, models and data sets write it in.

All of them become `{"name": ..., "arguments": {...}}`, and several calls become a list of those.
"""

import ast
import json
import warnings
from typing import Any

from cotstudy.kinds.json_search import parse_json

WRAPPER_KEYS = ("tool_calls", "function_call", "functionCall", "function")
NAME_KEYS = ("name", "function", "tool", "tool_name")
ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
CALL_TYPES = ("function", "function_call", "tool_call", "tool_use")
MAX_PYTHON_CALL_CHARACTERS = 20_000

Call = dict[str, Any]


def with_calls_unified(value: Any) -> Any:
    """Rewrite tool calls in any API's format as `{"name": ..., "arguments": {...}}`.

    Several calls become a list of those. Any other JSON value is returned as it is.
    """
    calls = tool_calls_in(value)
    if calls is None:
        return value
    return calls[0] if len(calls) == 1 else calls


def tool_calls_in(value: Any) -> list[Call] | None:
    """Return the tool calls that a JSON value consists of, or None if it is anything else."""
    if isinstance(value, list):
        calls_by_element = [tool_calls_in(element) for element in value]
        if not all(calls_by_element):
            return None
        return [call for calls in calls_by_element for call in calls or ()]
    if not isinstance(value, dict):
        return None
    fields = _without_bookkeeping(value)
    match list(fields):
        case [key] if key in WRAPPER_KEYS:  # The only key is a wrapper, such as "tool_calls".
            return tool_calls_in(fields[key])
        case [_, _]:  # There are two keys, which may be a call's name and its arguments.
            return _name_and_arguments_as_call(fields)
    return None


def _without_bookkeeping(fields: dict[str, Any]) -> dict[str, Any]:
    """Drop the keys, such as `id`, that an API adds to a tool call or to the message around it.

    Keys whose value is null are dropped too.
    """
    dropped_keys = {"id", "call_id", "index"}
    if fields.get("type") in CALL_TYPES:
        dropped_keys |= {"type", "status"}
    if "tool_calls" in fields:
        dropped_keys |= {"role", "content"}
    return {
        key: field for key, field in fields.items() if key not in dropped_keys and field is not None
    }


def _name_and_arguments_as_call(fields: dict[str, Any]) -> list[Call] | None:
    """Convert fields that hold a function's name and its arguments to a list of one tool call.

    Return None if the fields hold anything else.
    """
    name = next((fields[key] for key in NAME_KEYS if key in fields), None)
    arguments = next((fields[key] for key in ARGUMENT_KEYS if key in fields), None)
    if isinstance(arguments, str) and "arguments" in fields:  # OpenAI sends them as JSON text.
        parsed_arguments = parse_json(arguments or "{}")
        arguments = arguments if parsed_arguments is None else parsed_arguments
    elif not isinstance(arguments, dict):
        return None
    return [{"name": name, "arguments": arguments}] if isinstance(name, str) else None


def parse_python(text: str) -> Any:
    """Read Python's notation as a JSON value, or return None. Nothing is run.

    The text may be an object or a list as pandas saves it, `{'paid': True}`, or calls with named
    arguments, as in `get_weather(city="Oslo")` and `[open(door=1), open(door=2)]`.
    """
    if len(text) > MAX_PYTHON_CALL_CHARACTERS:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):  # such as on a model's unknown escapes
            node = ast.parse(text.strip(), mode="eval").body
        if isinstance(node, ast.List):
            value = [_call_or_literal(element) for element in node.elts]
        else:
            value = _call_or_literal(node)
        return parse_json(json.dumps(value))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None


def _call_or_literal(node: ast.expr) -> Any:
    """Convert a parsed Python expression to a tool call or a literal, or raise a `ValueError`.

    For example, `open(door=1)` gives {"name": "open", "arguments": {"door": 1}}.
    """
    if not isinstance(node, ast.Call):
        return ast.literal_eval(node)
    if node.args or any(keyword.arg is None for keyword in node.keywords):
        raise ValueError("an argument has no name")
    arguments = {keyword.arg: ast.literal_eval(keyword.value) for keyword in node.keywords}
    return {"name": ast.unparse(node.func), "arguments": arguments}
