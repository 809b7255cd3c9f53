"""Reads YAML so that every value stays the text that was typed.

Thus `no` is not false, nor `007` seven. Both experiments and tables of problems are read so.
"""

import json
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from cotstudy import limits
from cotstudy.errors import StudyError
from cotstudy.inputs.files.text import read_text
from cotstudy.table_row import Unquoted

# YAML drops what follows " #" as a comment. These patterns show that it was meant as text.
HASH_BEFORE_NUMBER = re.compile(r" #(\d|###)")  # "Bus #5" or "... #### 18"
# In mid-sentence: "the # of apples", or a comment that ends as a sentence does.
HASH_IN_SENTENCE = re.compile(r"(?<![.?!]) #( of |.*[.?]$)", re.MULTILINE)
# A boolean or a number as JSON writes it: true, -3, 0.5 or 1e-4.
LITERAL = re.compile(r"true|false|-?(0|[1-9][0-9]{0,19})(\.[0-9]+)?(e[-+]?[0-9]{1,2})?", re.I)
SENTENCE_KEYS = ("question", "input", "problem", "body", "chain")
PROMPT_KEYS = ("system", "instruction", "prefill", "trigger")


class _Loader(yaml.SafeLoader):
    """A loader that allows a question mark in unquoted text, as in `{question: Why?}`.

    The YAML standard allows that, but PyYAML ends the text there.
    """

    is_in_text = False

    def scan_plain(self) -> yaml.ScalarToken:
        """Scan an unquoted text as PyYAML does, but without ending it at a "?".

        While `is_in_text` is set, our override of `peek` hides each "?" from PyYAML's scanner.
        """
        self.is_in_text = True
        token = super().scan_plain()
        self.is_in_text = False
        return token

    def peek(self, index: int = 0) -> str:
        """Show the scanner a harmless "!" for a "?" in unquoted text. The value keeps its "?"."""
        char = super().peek(index)
        return "!" if char == "?" and self.is_in_text else char


class Quoted(str):
    """A number, `true` or the like in quotes, which must stay text where values have types."""


def with_json_types(value: Any) -> Any:
    """Convert unquoted texts such as "0.5" and "true" to numbers and booleans, at any depth.

    This is for values that are passed on to another program, which expects JSON's types.
    """
    if isinstance(value, dict):
        return {key: with_json_types(element) for key, element in value.items()}
    if isinstance(value, list):
        return [with_json_types(element) for element in value]
    is_unquoted_text = type(value) is str  # `Quoted` is a subclass of `str`
    if is_unquoted_text and LITERAL.fullmatch(value):
        return json.loads(value.lower())
    return value


def read_yaml(path: Path, holds_rows: bool = False) -> Any:
    """Read a YAML file into dicts, lists, texts and None.

    `holds_rows` is True for a table of problems or replies, and False for a file of settings.

    YAML reads "Bus #5" as "Bus" and a comment. In a table, any value that seems cut short like this
    is an error. In settings, only the texts of prompts are checked.
    """
    try:
        node = yaml.compose(read_text(path, limits.YAML_BYTES), Loader=_Loader)
        return None if node is None else _node_value(node, path, count(), holds_rows)
    except yaml.YAMLError as error:
        position = getattr(error, "problem_mark", None)
        # PyYAML counts lines from 0.
        place = f"{path}, line {position.line + 1}" if position else str(path)
        raise StudyError(
            f"{place}: not valid YAML ({getattr(error, 'problem', error)}). "
            "Indent with spaces, and put quotes around text that contains ': '."
        ) from error
    except RecursionError as error:
        raise StudyError(f"{path} is nested too deeply, or contains itself.") from error


def _node_value(node: yaml.Node, path: Path, counter: Iterator[int], holds_rows: bool) -> Any:
    """Convert a parsed node to a dict, a list, a text or None.

    `counter` counts the values of the whole file, since aliases can expand a small file hugely.
    `holds_rows` says that the file is a table of problems or replies, and not settings.
    """
    if next(counter) > limits.YAML_VALUES:
        raise StudyError(f"{path} expands past the limit of {limits.YAML_VALUES:,} values.")
    if isinstance(node, yaml.ScalarNode):
        return _scalar_value(node, holds_rows)
    if isinstance(node, yaml.SequenceNode):
        return [_node_value(child, path, counter, holds_rows) for child in node.value]
    mapping: dict[str, Any] = {}
    inherited: dict[str, Any] = {}  # from merge keys, as in `<<: *defaults`
    for key_node, value_node in node.value:
        # PyYAML counts lines from 0.
        place = f"{path}, line {key_node.start_mark.line + 1}"
        if not isinstance(key_node, yaml.ScalarNode):
            raise StudyError(f"{place}: a key must be text. Quote a value that begins with '{{'.")
        key = key_node.value.strip()
        value = _node_value(value_node, path, counter, holds_rows)
        if (holds_rows or key.lower() in PROMPT_KEYS) and _is_cut_by_comment(key, value_node):
            raise StudyError(
                f"{place}: YAML takes ' #' for a comment, so the {key} would end at "
                f"'{value[-40:]}'. Put quotes around the text."
            )
        if key in mapping:
            raise StudyError(f"{place}: the key '{key}' is repeated.")
        parents = value if isinstance(value, list) else [value]
        if key_node.tag.endswith(":merge") and all(isinstance(parent, dict) for parent in parents):
            for parent in reversed(parents):  # In `<<: [*a, *b]`, the keys of `a` win.
                inherited |= parent
        else:
            mapping[key] = value
    return inherited | mapping


def _scalar_value(node: yaml.ScalarNode, holds_rows: bool) -> str | None:
    """Return a YAML scalar as the text that was typed, or None for a null.

    A text such as 0.5 or true may be converted to a number or boolean later, but only if it was
    unquoted. The `str` subclasses `Quoted` and `Unquoted` remember that. `holds_rows` is True for a
    table of problems or replies, and False for a file of settings.
    """
    is_quoted = bool(node.style)
    if is_quoted and not holds_rows and LITERAL.fullmatch(node.value):
        return Quoted(node.value)  # Otherwise the setting "5" would become a number.
    if holds_rows and not is_quoted and LITERAL.fullmatch(node.value):
        return Unquoted(node.value)  # Only this type lets a cell's 5 become a number.
    return None if node.tag.endswith(":null") else node.value


def _is_cut_by_comment(key: str, node: yaml.Node) -> bool:
    """Tell whether the comment after an unquoted text was probably meant as part of that text.

    For example, YAML reads `question: Bus #5 is late` as "Bus".
    """
    is_text = node.tag == "tag:yaml.org,2002:str"
    is_quoted = getattr(node, "style", None)
    if not is_text or is_quoted:
        return False
    patterns = [HASH_BEFORE_NUMBER]
    if key.lower() in SENTENCE_KEYS:
        patterns.append(HASH_IN_SENTENCE)
    file_text = node.end_mark.buffer or ""
    value_end = node.end_mark.pointer
    return any(pattern.match(file_text, value_end) for pattern in patterns)
