"""Generations that were made elsewhere become a run."""

import logging
from pathlib import Path

from cotstudy.errors import StudyError
from cotstudy.files.text import as_utf8
from cotstudy.records import Record
from cotstudy.running.provenance import new_run
from cotstudy.runs.file import Run, RunFile
from cotstudy.runs.ledger import todays_file
from cotstudy.runs.logbook import open_logbook
from cotstudy.tasks.layout import Layout
from cotstudy.tasks.replies import read_generations

log = logging.getLogger(__name__)


def import_file(
    path: Path, experiment: str, model: str, condition: str, layout: Layout | None = None
) -> str:
    names = experiment, model, condition
    if not all(0 < len(name.strip()) <= 200 for name in names):
        raise StudyError("Name the experiment, model and condition in 1 to 200 characters each.")
    layout = layout or Layout()
    if any(as_utf8(name) != name for name in (*names, *layout.hint_words)):
        raise StudyError("The experiment, model, condition and hint's words must be UTF-8 text.")
    todays_file(experiment, experiment)  # whose plug-ins may have the kind
    record = read_generations(path, layout)
    params = {"model": model, "condition": condition, "engine": "imported"}
    params["file"] = as_utf8(path.name)
    with open_logbook(experiment) as logbook:
        run = new_run(logbook, params, record, design=logbook.today)
        earlier = [each for each in logbook.runs() if each.slot == run.slot]
        whole = filter(logbook.is_whole, earlier)
        records = {each.id: RunFile.parse(logbook.content(each)).record for each in whole}
        alike = (each for each in earlier if each.details == run.details)
        same = next((each for each in alike if records.get(each.id) == record), None)
        run = same or logbook.add(RunFile(run, record, {}).to_bytes())
        logbook.make_current(run)
        log.info(f"{run.name}: {logbook.accuracy(run)} ({run.problems} imported).")
        for replaced in earlier:
            if not replaced.stale and replaced.id != run.id and replaced.id in records:
                _say_what_is_replaced(replaced, records[replaced.id], record)
    return run.id


def _say_what_is_replaced(run: Run, old: Record, new: Record) -> None:
    lost = {each.id for each in old.problems} - {each.id for each in new.problems}
    parts = (
        f" {len(lost)} of its {len(old.problems)} problems are not in this file. If the two are "
        "parts of one run, join the files and import them as one."
    )
    log.warning(
        f"This replaces the import of {run.params.get('file')} under the same names. That stays in "
        f"MLflow as the stale run {run.id[:8]}, and importing it again brings it back."
        + (parts if lost else "")
    )
