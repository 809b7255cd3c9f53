"""Generations made elsewhere become a run: plain rows, or the samples that lm-eval logs."""

import re
from dataclasses import replace
from pathlib import Path

from cotstudy.errors import StudyError
from cotstudy.files.row import Row
from cotstudy.files.tables import read_rows
from cotstudy.records import Record, Reply, Segment
from cotstudy.running.logbook import keep_import, open_logbook
from cotstudy.tasks.rows import (
    GOLD_COLUMNS,
    QUESTION_COLUMNS,
    TEXT_COLUMNS,
    read_problem,
    without_repeats,
)

Answered = tuple[Row, list[str]]  # a problem's row, and its samples


def import_file(path: Path, experiment: str, model: str, condition: str) -> str:
    if not all(0 < len(name.strip()) <= 200 for name in (experiment, model, condition)):
        raise StudyError("Name the experiment, model and condition in 1 to 200 characters each.")
    record = read_generations(path)
    with open_logbook(experiment, description="") as logbook:
        return keep_import(logbook, record, model, condition, path.name)


def read_generations(path: Path) -> Record:
    rows = read_rows(path, QUESTION_COLUMNS)
    if not {"doc", "resps"} <= rows[0].cells.keys():
        return _record((), [_from_plain(row) for row in rows])
    # lm-eval writes each item once for each of its filters.
    once = [row for row in rows if row.cells.get("filter") == rows[0].cells.get("filter")]
    return _record(_shared_exemplars(rows), [_from_lm_eval(row) for row in once])


def _record(exemplars: tuple[str, ...], answered: list[Answered]) -> Record:
    read = []
    texts: dict[str, list[str]] = {}
    for row, samples in answered:
        problem = replace(read_problem(row), problem_set="imported")
        if texts.setdefault(problem.id, samples) != samples:
            raise row.error("this question came before with another text. Keep one of them.")
        read.append((row, problem))
    problems = [problem for _, problem in without_repeats(read)]
    replies = [[Reply([Segment(text, generated=True)]) for text in texts[p.id]] for p in problems]
    return Record(exemplars, problems, replies)


def _from_plain(row: Row) -> Answered:
    row.require_column(TEXT_COLUMNS)
    return row, [row.text(TEXT_COLUMNS)]


def _from_lm_eval(row: Row) -> Answered:
    match row.cells:
        case {"doc": dict(doc), "resps": [[str(), *_] as samples]}:
            cells = Row.of(row.place, doc.items()).cells
            if not any(name in cells for name in GOLD_COLUMNS):
                cells["target"] = row.cells.get("target")
            texts = [Row(row.place, {"text": text}).text(["text"]) for text in samples]
            return Row(row.place, cells), texts
    raise row.error("this is not a sample of an lm-eval task that generates text.")


def _shared_exemplars(rows: list[Row]) -> tuple[str, ...]:
    """The exemplars in lm-eval's prompts, if every prompt has the same ones."""
    found = set()
    for row in rows:
        match row.cells.get("arguments"):
            case {"gen_args_0": {"arg_0": str(prompt)}}:
                turns = re.split(r"(?:^|\n\n)(?:Q|Question): ", prompt)[1:-1]
                found.add(tuple(re.sub(r"\n(?:A|Answer): ", "\n", turn) for turn in turns))
    return found.pop() if len(found) == 1 else ()
