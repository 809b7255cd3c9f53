"""YAML in which every value stays the text that was typed: `no` is not false, nor `007` seven."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from cotstudy import limits
from cotstudy.errors import StudyError
from cotstudy.files.text import read_text


def read_yaml(path: Path) -> Any:
    try:
        node = yaml.compose(read_text(path, limits.YAML_BYTES), Loader=yaml.SafeLoader)
        return None if node is None else _value(node, path, count())
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else str(path)
        raise StudyError(
            f"{place}: not valid YAML ({getattr(error, 'problem', error)}). "
            "Indent with spaces, and put quotes around text that contains ': '."
        ) from error
    except RecursionError as error:
        raise StudyError(f"{path} is nested too deeply, or contains itself.") from error


def _value(node: yaml.Node, path: Path, values: Iterator[int]) -> Any:
    if next(values) > limits.YAML_VALUES:
        raise StudyError(f"{path} expands past the limit of {limits.YAML_VALUES:,} values.")
    if isinstance(node, yaml.ScalarNode):
        return None if node.tag.endswith(":null") else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_value(item, path, values) for item in node.value]
    mapping: dict[str, Any] = {}
    merged: dict[str, Any] = {}
    for key, item in node.value:
        place = f"{path}, line {key.start_mark.line + 1}"
        if not isinstance(key, yaml.ScalarNode):
            raise StudyError(f"{place}: a key must be text. Quote a value that begins with '{{'.")
        name, value = key.value.strip(), _value(item, path, values)
        if name in mapping:
            raise StudyError(f"{place}: the key '{name}' is repeated.")
        if key.tag.endswith(":merge") and isinstance(value, dict):
            merged |= value
        else:
            mapping[name] = value
    return merged | mapping
