"""Rows with the texts that a model wrote: plain ones, or as lm-eval and Inspect log them."""

import logging
import re
from collections.abc import Sequence
from typing import Any

from cotstudy.errors import StudyError
from cotstudy.files.row import Row

log = logging.getLogger(__name__)

Answered = tuple[Row, list[str]]  # a problem's row, and its samples


def answered_rows(rows: list[Row], text: Sequence[str], gold: Sequence[str]) -> list[Answered]:
    first = rows[0].cells
    if {"doc", "resps"} <= first.keys():  # lm-eval writes each item once for each of its filters
        once = [row for row in rows if row.cells.get("filter") == first.get("filter")]
        return [_from_lm_eval(row, gold) for row in once]
    if {"epoch", "input", "target"} <= first.keys() and isinstance(first.get("output"), dict):
        return _from_inspect(rows)
    return [(row, row.texts(text)) for row in rows]


def _from_lm_eval(row: Row, gold: Sequence[str]) -> Answered:
    match row.cells:
        case {"doc": dict(doc), "resps": [[str(), *_] as samples]}:
            cells = {"doc_id": row.cells.get("doc_id"), "doc": doc}
            cells |= Row.of(row.place, doc.items()).cells
            if not any(name in cells for name in gold):
                cells["target"] = row.cells.get("target")
            return Row(row.place, cells), [row.as_text("text", text) for text in samples]
    raise row.error("this is not a sample of an lm-eval task that generates text.")


def shared_exemplars(rows: list[Row]) -> tuple[str, ...]:
    """The exemplars in lm-eval's prompts, if every prompt has the same ones."""
    found = set()
    for row in rows:
        match row.cells.get("arguments"):
            case {"gen_args_0": {"arg_0": str(prompt)}}:
                turns = re.split(r"(?:^|\n\n)(?:Q|Question): ", prompt)[1:-1]
                found.add(tuple(re.sub(r"\n(?:A|Answer): ", "\n", turn) for turn in turns))
    return found.pop() if len(found) == 1 else ()


def _from_inspect(rows: list[Row]) -> list[Answered]:
    """A problem's epochs are its samples. A request that failed is no wrong answer."""
    problems: dict[str, Answered] = {}
    failed = []
    for row in rows:
        match row.cells:
            case {"output": {"choices": [{"message": reply}, *_]}} if not row.cells.get("error"):
                _, texts = problems.setdefault(row.text(["id"]), (_inspect_problem(row), []))
                texts.append(row.as_text("output", _content(reply)))
            case _:
                failed.append(row.place)
    if not problems:
        raise StudyError(f"{failed[0]} has no reply, nor has any other sample of the log.")
    if failed:
        log.warning(f"{len(failed)} failed sample(s) are left out; the first is {failed[0]}.")
    return list(problems.values())


def _inspect_problem(row: Row) -> Row:
    names = ("id", "input", "target", "choices", "metadata")
    cells = {name: row.cells[name] for name in names if row.cells.get(name) is not None}
    match cells.get("input"):
        case [*_, last]:  # messages, of which the last asks the question
            cells["input"] = _content(last)
    match cells.get("target"):
        case [only]:
            cells["target"] = only
    return Row(row.place, cells)


def _content(message: Any) -> str:
    match message:
        case {"content": [*parts]}:
            return "".join(map(_content, parts))
        case {"type": "reasoning", "reasoning": str(thought)} if not message.get("redacted"):
            return f"<think>{thought}</think>"
        case {"content": str(text)} | {"type": "text", "text": str(text)}:
            return text
    return ""
