"""The logs of lm-eval and Inspect, as plain rows of a problem and its replies."""

import logging
import re
from dataclasses import replace

from cotstudy.errors import StudyError
from cotstudy.files.row import Row, column_name
from cotstudy.tasks.layout import Layout
from cotstudy.tasks.responses import thought_and_text

log = logging.getLogger(__name__)


def plain_rows(rows: list[Row], layout: Layout) -> tuple[list[Row], Layout]:
    """Any other file's rows stay as they are."""
    first = rows[0].cells
    if {"doc", "resps"} <= first.keys():  # lm-eval writes each item once for each of its filters
        once = [row for row in rows if row.cells.get("filter") == first.get("filter")]
        # The other columns are the data set's, so a `reasoning` among them is not the model's.
        layout = replace(layout, text="resps", thinking=layout.thinking or "")
        return [_from_lm_eval(row, layout) for row in once], layout
    if {"epoch", "input", "target"} <= first.keys() and isinstance(first.get("output"), dict):
        return _from_inspect(rows), replace(layout, text="output")
    return rows, layout


def _from_lm_eval(row: Row, layout: Layout) -> Row:
    match row.cells:
        case {"doc": dict(doc), "resps": [[str(), *_] as samples]}:
            cells = Row.of(row.place, doc.items()).cells
        case _:
            raise row.error("this is not a sample of an lm-eval task that generates text.")
    # The task made its target of the data set's answer: MMLU's 2 became C. A solution says more.
    golds, target = layout.columns("gold"), row.cells.get("target")
    has_solution = any("####" in str(cells.get(name)) for name in golds)
    if target and isinstance(target, str) and not (layout.gold or has_solution):
        cells |= {name: target for name in golds if name in cells}
    if not any(name in cells for name in golds):
        cells["target"] = target
    nested = {"doc": doc} if "doc" in layout.outermost() else {}
    return Row(row.place, {"doc_id": row.cells.get("doc_id")} | nested | cells | {"resps": samples})


def shared_exemplars(rows: list[Row]) -> tuple[str, ...]:
    """The exemplars in lm-eval's prompts, if every prompt has the same ones."""
    found = set()
    for row in rows:
        match row.cells.get("arguments"):
            case {"gen_args_0": {"arg_0": str(prompt)}}:
                turns = re.split(r"(?:^|\n\n)(?:Q|Question): ", row.as_text("prompt", prompt))
                found.add(tuple(re.sub(r"\n(?:A|Answer): ", "\n", turn) for turn in turns[1:-1]))
    return found.pop() if len(found) == 1 else ()


def _from_inspect(rows: list[Row]) -> list[Row]:
    """A problem's epochs are its samples. A request that failed is no wrong answer."""
    problems: dict[str, Row] = {}
    failed = []
    for row in rows:
        match row.cells:
            case {"output": {"choices": [{"message": _}, *_]} as out} if not row.cells.get("error"):
                problem = problems.setdefault(row.text(["id"]), _inspect_problem(row))
                problem.cells.setdefault("output", []).append(out)
            case _:
                failed.append(row.place)
    if not problems:
        raise StudyError(f"{failed[0]} has no reply, nor has any other sample of the log.")
    if failed:
        log.warning(f"{len(failed)} failed sample(s) are left out; the first is {failed[0]}.")
    return list(problems.values())


def _inspect_problem(row: Row) -> Row:
    names = ("id", "input", "target", "choices")
    cells = {name: row.cells[name] for name in names if row.cells.get(name) is not None}
    match cells.get("input"):
        case [*_, last]:  # messages, of which the last asks the question
            _, cells["input"] = thought_and_text(last)
    if isinstance(metadata := row.cells.get("metadata"), dict):
        cells |= {f"metadata.{column_name(name)}": value for name, value in metadata.items()}
    return Row(row.place, cells)
