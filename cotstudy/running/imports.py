"""Generations made elsewhere become a run."""

import json
import logging
from pathlib import Path

from cotstudy.digest import digest
from cotstudy.errors import StudyError
from cotstudy.running.foreign import read_generations
from cotstudy.running.logbook import Logbook, open_logbook
from cotstudy.running.plan import run_name
from cotstudy.running.provenance import problems_hash
from cotstudy.scoring.record import Record

log = logging.getLogger(__name__)


def import_file(path: Path, experiment: str, model: str, condition: str) -> str:
    if not all(0 < len(name.strip()) <= 200 for name in (experiment, model, condition)):
        raise StudyError(
            "The experiment, model and condition each need a name of 1 to 200 characters."
        )
    record = read_generations(path)
    entry = {"experiment": experiment, "model": model, "condition": condition, "file": path.name}
    entry["identity"] = digest(
        ["import", experiment, model, condition, problems_hash(record.problems)]
    )
    entry["record"] = record.to_json()
    with open_logbook(experiment, description="") as logbook:
        logbook.store.keep_import(entry["identity"], json.dumps(entry))
        return _log_import(logbook, entry)


def restore_imports(logbook: Logbook) -> None:
    """Logs the stored imports that this MLflow has never seen finished. Deleted ones stay so."""
    runs = logbook.tracker.runs(logbook.experiment, deleted=True)
    seen = {run.tags.get("identity") for run in runs if run.status == "FINISHED"}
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
