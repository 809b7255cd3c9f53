"""A condition with a `sweep` becomes one ordinary condition for each value."""

import re
from collections.abc import Iterator
from typing import Any

from cotstudy import limits
from cotstudy.settings import Sweep

SHORTHANDS = {"exemplars": "from", "method": "name"}  # the key that a bare text stands for


def expand_sweeps(conditions: dict[str, Any]) -> dict[str, Any]:
    expanded = {}
    for name, entry in conditions.items():
        for own_name, own_entry in _expand(name, entry):
            if own_name in expanded:
                raise ValueError(f"a sweep makes a second condition called '{own_name}'.")
            expanded[own_name] = own_entry
    return expanded


def _expand(name: str, entry: Any) -> Iterator[tuple[str, Any]]:
    keys = _lowered(entry) if isinstance(entry, dict) else {}
    match keys.pop("sweep", None):
        case None:
            yield name, entry
        case dict(sweep) if len(sweep) == 1 and _is_value_list(*sweep.values()):
            ((key, values),) = _lowered(sweep).items()
            are_short = all(re.fullmatch(r"[\w.-]{1,30}", value) for value in values)
            for number, value in enumerate(values, start=1):
                swept = _with_value(keys, key, value) | {"sweep": Sweep(name, key, value)}
                yield f"{name}-{value if are_short else number}", swept
        case _:
            raise ValueError(
                f"the sweep of '{name}' needs one key with a list of at most {limits.RUNS} "
                "values, such as {exemplars.count: [1, 2, 4]}."
            )


def _is_value_list(values: Any) -> bool:
    is_list = isinstance(values, list) and 0 < len(values) <= limits.RUNS
    return is_list and all(isinstance(value, str) for value in values)


def _with_value(entry: dict[str, Any], key: str, value: str) -> dict[str, Any]:
    outer, _, inner = key.partition(".")
    if not inner:
        return entry | {outer: value}
    section = entry.get(outer) or {}
    if not isinstance(section, dict):
        section = {SHORTHANDS.get(outer, outer): section}
    return entry | {outer: _lowered(section) | {inner: value}}


def _lowered(mapping: dict[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in mapping.items()}
