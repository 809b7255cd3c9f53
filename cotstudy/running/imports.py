"""Generations made elsewhere become a run. The store keeps them, so it can be logged again."""

import json
import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path

from cotstudy.digest import digest
from cotstudy.errors import StudyError
from cotstudy.files.harnesses import shared_exemplars
from cotstudy.files.row import Row
from cotstudy.files.tables import read_rows
from cotstudy.files.text import as_utf8
from cotstudy.records import Record, Reply
from cotstudy.running.analyze import read_replies, table_names
from cotstudy.running.logbook import Logbook, has_this_scorer, open_logbook
from cotstudy.running.plan import run_name
from cotstudy.running.provenance import problems_hash
from cotstudy.tasks.rows import Layout, read_problems, repeats
from cotstudy.tracking.damage import damage
from cotstudy.tracking.run import TAG_PREFIX

log = logging.getLogger(__name__)

# Published sets repeat a few questions, and published scores count every row. More repeats than
# this share are samples or a joined file, and counting them would overstate the evidence.
FEW_REPEATS = 0.05


def import_file(
    path: Path, experiment: str, model: str, condition: str, layout: Layout | None = None
) -> str:
    names = experiment, model, condition
    if not all(0 < len(name.strip()) <= 200 for name in names):
        raise StudyError("Name the experiment, model and condition in 1 to 200 characters each.")
    if any(as_utf8(name) != name for name in names):
        raise StudyError("The names of the experiment, model and condition must be UTF-8 text.")
    record = read_generations(path, layout or Layout())
    with open_logbook(experiment, description="") as logbook:
        return _keep_import(logbook, record, model, condition, as_utf8(path.name))


def read_generations(path: Path, layout: Layout) -> Record:
    table = read_rows(path, table_names(layout))
    rows, replies = read_replies(table, layout)
    problems = [replace(each, problem_set="imported") for each in read_problems(rows, layout)]
    _check_not_empty(rows, replies)
    again = repeats(zip(rows, problems, strict=True))
    are_few = len(again) <= FEW_REPEATS * len(rows)
    times: Counter[int] = Counter()
    for index, original in again.items():
        if are_few:  # a question's second row pairs with its second row in another run
            times[original] += 1
            paired_by = digest([problems[original].id, times[original]])
            problems[index] = replace(problems[index], paired_by=paired_by)
        elif replies[index] != replies[original]:
            raise rows[index].error(
                "this question came before with another text. "
                "Keep one of them, or list a question's samples in one row so that they vote."
            )
    if again:
        how = "count each time" if are_few else "count once"
        log.warning(
            f"{len(again)} repeated question(s) {how}; the first is {rows[min(again)].place}."
        )
    kept = [index for index in range(len(rows)) if are_few or index not in again]
    return Record(shared_exemplars(table), [problems[i] for i in kept], [replies[i] for i in kept])


def _check_not_empty(rows: list[Row], replies: list[list[Reply]]) -> None:
    """An empty text is more often a request that failed than a model's silence."""
    pairs = zip(rows, replies, strict=True)
    empty = [row for row, samples in pairs if not any(each.text.strip() for each in samples)]
    if len(empty) == len(rows):
        raise rows[0].error("the text is empty, here and in every other row.")
    if empty:
        log.warning(f"{len(empty)} empty text(s) count as wrong; the first is {empty[0].place}.")


def _keep_import(logbook: Logbook, record: Record, model: str, condition: str, file: str) -> str:
    entry = {"experiment": logbook.experiment, "model": model, "condition": condition}
    identity = _import_identity(**entry, problems=problems_hash(record.problems))
    entry |= {"file": file, "identity": identity, "record": record.to_json()}
    logbook.store.keep_import(identity, json.dumps(entry))
    return _log_import(logbook, entry)


def restore_imports(logbook: Logbook) -> None:
    """Logs the stored imports that MLflow lacks, or has damaged or by an older scorer."""
    tracker, name = logbook.tracker, logbook.experiment
    imported = [run for run in tracker.runs(name, deleted=True) if run.kind == "imported"]
    seen = {
        run.identity or _import_identity(name, run.model, run.condition, run.problems_hash): run
        for run in sorted(imported, key=lambda run: not run.superseded)
        if run.status == "FINISHED"
    }
    in_view = {run.id for run in tracker.runs(name)}
    for entry in map(json.loads, logbook.store.imports()):
        if entry["experiment"] != name:
            continue
        if (run := seen.get(entry["identity"])) is None:
            _log_import(logbook, entry)
        elif run.id in in_view:  # one that the user deleted stays so
            if fault := damage(tracker, run):
                log.warning(f"{fault} It is logged again from stored text.")
            if fault or not run.identity or not has_this_scorer(run):
                tracker.set_tags(run.id, {f"{TAG_PREFIX}identity": entry["identity"]})
                _log_import(logbook, entry, run.started)


def _import_identity(experiment: str, model: str, condition: str, problems: str | None) -> str:
    return digest(["import", experiment, model, condition, problems])


def _log_import(logbook: Logbook, entry: dict[str, str], started: int | None = None) -> str:
    record = Record.from_json(entry["record"])
    name = run_name(entry["model"], entry["condition"])
    params = {key: entry[key] for key in ("model", "condition")} | {"engine": "imported"}
    params["file"] = entry["file"].encode(errors="backslashreplace").decode()  # it may not be UTF-8
    tags = {"kind": "imported", "identity": entry["identity"]}
    with logbook.new_run(name, "Generations made elsewhere.", tags, params, started) as run_id:
        logbook.log_problems(run_id, record.problems)
        metrics = logbook.log_record(run_id, record)
    log.info(f"{name}: accuracy {metrics['accuracy']:.1%} ({len(record.problems)} imported).")
    return run_id
