"""Generations made elsewhere become a run. The store keeps them, so it can be logged again."""

import json
import logging
from pathlib import Path

from cotstudy.digest import digest
from cotstudy.errors import StudyError
from cotstudy.files.text import as_utf8
from cotstudy.records import Record
from cotstudy.running.logbook import Logbook, has_this_scorer, open_logbook
from cotstudy.running.plan import run_name
from cotstudy.running.provenance import problems_hash
from cotstudy.tasks.replies import read_generations
from cotstudy.tasks.rows import Layout
from cotstudy.tracking.damage import damage
from cotstudy.tracking.run import TAG_PREFIX

log = logging.getLogger(__name__)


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
