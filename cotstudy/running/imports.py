"""Generations made elsewhere become a run: plain rows, or the samples that lm-eval logs."""

import json
import logging
import re
from dataclasses import replace
from pathlib import Path

from cotstudy.digest import digest
from cotstudy.errors import StudyError
from cotstudy.files.row import Row
from cotstudy.files.tables import read_rows
from cotstudy.records import Record, Reply, Segment
from cotstudy.running.logbook import Logbook, open_logbook
from cotstudy.running.plan import run_name
from cotstudy.running.provenance import problems_hash
from cotstudy.tasks.rows import (
    GOLD_COLUMNS,
    QUESTION_COLUMNS,
    TEXT_COLUMNS,
    read_problem,
    without_repeats,
)

log = logging.getLogger(__name__)

Answered = tuple[Row, list[str]]  # a problem's row, and its samples


def import_file(path: Path, experiment: str, model: str, condition: str) -> str:
    if not all(0 < len(name.strip()) <= 200 for name in (experiment, model, condition)):
        raise StudyError("Name the experiment, model and condition in 1 to 200 characters each.")
    record = read_generations(path)
    entry = {"experiment": experiment, "model": model, "condition": condition, "file": path.name}
    problems = problems_hash(record.problems)
    entry["identity"] = digest(["import", experiment, model, condition, problems])
    entry["record"] = record.to_json()
    with open_logbook(experiment, description="") as logbook:
        logbook.store.keep_import(entry["identity"], json.dumps(entry))
        return _log_import(logbook, entry)


def restore_imports(logbook: Logbook) -> None:
    """Logs the stored imports that this MLflow has never seen finished. Deleted ones stay so."""
    runs = logbook.tracker.runs(logbook.experiment, deleted=True)
    seen = {run.identity for run in runs if run.status == "FINISHED"}
    for entry in map(json.loads, logbook.store.imports()):
        if entry["experiment"] == logbook.experiment and entry["identity"] not in seen:
            _log_import(logbook, entry)


def _log_import(logbook: Logbook, entry: dict[str, str]) -> str:
    record, name = Record.from_json(entry["record"]), run_name(entry["model"], entry["condition"])
    params = {key: entry[key] for key in ("model", "condition", "file")} | {"engine": "imported"}
    tags = {"kind": "imported", "identity": entry["identity"]}
    with logbook.new_run(name, "Generations made elsewhere.", tags, params) as run_id:
        logbook.log_problems(run_id, record.problems)
        metrics = logbook.log_record(run_id, record)
    log.info(f"{name}: accuracy {metrics['accuracy']:.1%} ({len(record.problems)} imported).")
    return run_id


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
