"""Adds an exported experiment to this store. The file is kept, so its runs can be logged again."""

import hashlib
import logging
import time
from pathlib import Path

from cotstudy.chains.analysis import SCORER_VERSION
from cotstudy.digest import digest
from cotstudy.errors import StudyError
from cotstudy.experiment.matching import finished
from cotstudy.experiment.received import (
    DEFINITION,
    RECEIVED,
    Received,
    find_definition,
    received_folder,
)
from cotstudy.records import Record
from cotstudy.running.bundle.file import DamagedBundle, SentRun, check_bundle, read_runs
from cotstudy.running.logbook import Logbook, open_logbook
from cotstudy.running.plan import run_name
from cotstudy.running.stale import mark_stale
from cotstudy.tracking.damage import damage, log_entries, read_record

log = logging.getLogger(__name__)


def merge_bundle(path: Path, experiment: str | None = None) -> list[str]:
    """The ids of the runs that were added. `experiment` is another name to give it."""
    if experiment is not None and not 0 < len(experiment.strip()) <= 200:
        raise StudyError("Name the experiment in 1 to 200 characters.")
    header = check_bundle(path)
    with open_logbook(experiment or header.name, description="") as logbook:
        folder, content = received_folder(logbook.experiment), path.read_bytes()
        _keep(folder / f"{hashlib.sha256(content).hexdigest()[:16]}.gz", content)
        if header.experiment:
            _keep_definition(logbook.experiment, header.experiment)
        added, generations = [], 0
        for sent in read_runs(path):
            generations += logbook.store.add_missing(sent.generations)
            added += _add(logbook, sent, revive=True)
        tracker, name = logbook.tracker, logbook.experiment
        if header.experiment:
            mark_stale(tracker, name, find_definition(name, tracker.runs(name)).experiment)
    log.info(
        f"{logbook.experiment}: added {len(added)} of {header.runs} run(s), "
        f"and {generations} generation(s)."
    )
    return added


def restore_received(logbook: Logbook) -> list[str]:
    """Logs the received runs that MLflow has lost or that are damaged. Deleted ones stay so."""
    added = []
    for path in sorted(received_folder(logbook.experiment).glob("*.gz")):
        try:
            for sent in read_runs(path):
                added += _add(logbook, sent, revive=False)
        except DamagedBundle:
            log.warning(f"{path}, our copy of an imported file, is damaged. Import that again.")
    return added


def _keep_definition(name: str, experiment: Received) -> None:
    path, content = received_folder(name) / DEFINITION, experiment.to_json()
    if path.exists() and path.read_bytes() != content:
        log.warning(
            f"{name} was imported before with other settings, and this file's now replace them. "
            "The earlier runs stay. To go back, import the earlier file again."
        )
    _keep(path, content)


def _keep(path: Path, content: bytes) -> None:
    if not path.exists() or path.read_bytes() != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft")
        draft.write_bytes(content)
        draft.replace(path)


def _add(logbook: Logbook, sent: SentRun, revive: bool) -> list[str]:
    """Where an equal run here has other texts, both are kept: under an identity for each."""
    tracker, record, identity = (
        logbook.tracker,
        Record.from_json(sent.replies),
        sent.tags["identity"],
    )
    texts = _texts_hash(record)
    identities = identity, digest([identity, texts])
    active = [
        run for run in finished(tracker.runs(logbook.experiment)) if run.identity in identities
    ]
    faults = {run.id: damage(tracker, run) for run in active}
    sound = [run for run in active if not faults[run.id]]
    if any(_texts_hash(read_record(tracker, run)) == texts for run in sound):
        return []
    damaged = [run for run in active if faults[run.id] and run.tags.get(RECEIVED) == texts]
    if not revive and not damaged:
        known = finished(tracker.runs(logbook.experiment, deleted=True))
        if any(run.identity in identities and run.id not in faults for run in known):  # deleted
            return []
    for run in damaged:
        log.warning(f"{faults[run.id]} Logging it again from stored text.")
    is_taken = any(run.identity == identity for run in active if run not in damaged)
    tags = sent.tags | {"identity": identities[is_taken], RECEIVED: texts}
    return [_log(logbook, sent, record, tags)]


def _texts_hash(record: Record) -> str:
    return digest([[reply.text for reply in samples] for samples in record.replies])


def _log(logbook: Logbook, sent: SentRun, record: Record, tags: dict[str, str]) -> str:
    """Scored here, so the params that follow from the record and the scorer are ours."""
    ours = "problems", "problems_hash", "hardware"
    params: dict[str, object] = {key: sent.params[key] for key in sent.params if key not in ours}
    params = {"commit": None} | params | {"version/scorer": SCORER_VERSION}
    name = run_name(sent.params["model"], sent.params["condition"], sent.params.get("limit"))
    started = min(sent.started, int(time.time() * 1000))  # the other clock may be ahead
    with logbook.new_run(name, "Imported from another store.", tags, params, started) as run_id:
        logbook.log_problems(run_id, record.problems)
        for file, text in sent.texts.items():
            logbook.tracker.log_text(run_id, file, text)
        log_entries(logbook.tracker, run_id, sent.generations)
        metrics = logbook.log_record(run_id, record)
        if sent.elapsed_seconds is not None:
            logbook.tracker.log_metrics(run_id, {"time/elapsed_seconds": sent.elapsed_seconds})
    log.info(f"{name}: accuracy {metrics['accuracy']:.1%} ({len(record.problems)} imported).")
    return run_id
