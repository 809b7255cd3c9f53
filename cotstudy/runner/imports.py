"""Implements `cotstudy import`, which makes a run of replies that were generated elsewhere."""

import logging
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from statistics import fmean

from cotstudy.errors import StudyError
from cotstudy.inputs.files.text import as_utf8
from cotstudy.inputs.layout import Layout
from cotstudy.inputs.replies import ImportedFile, read_run, read_table
from cotstudy.inputs.splitting import RunNaming, rows_by_run
from cotstudy.records import Record
from cotstudy.runner.harness_check import report_on_harness
from cotstudy.runner.provenance import new_run
from cotstudy.scoring.score import score
from cotstudy.stats.percent import format_percent
from cotstudy.storage.file import Run, RunFile
from cotstudy.storage.run_store import try_load_experiment
from cotstudy.storage.run_writer import RunWriter, open_run_writer
from cotstudy.table_row import InputRow

log = logging.getLogger(__name__)

MAX_NAME_LENGTH = 200
MAX_CURRENCY_LENGTH = 10


def import_file(
    path: Path, experiment: str, model: str, condition: str, layout: Layout | None = None
) -> str:
    """Store all the replies in a file as one run, and return that run's id."""
    layout = layout or Layout()
    naming = RunNaming(model, condition)
    (run_id,) = import_rows(read_table(path, layout), path.name, experiment, naming, layout)
    return run_id


def import_rows(
    rows: list[InputRow], file_name: str, experiment: str, naming: RunNaming, layout: Layout
) -> list[str]:
    """Make a run for each model and condition in a file's rows, and return the runs' ids.

    Every run is read before any is stored, so an error in the file changes nothing.
    """
    _check_flags(layout)
    run_rows = rows_by_run(rows, naming)  # by (model, condition)
    model_and_condition_names = chain.from_iterable(run_rows.keys())
    _check_names([experiment, *model_and_condition_names], layout.hint_words)
    # Load the experiment's file, if it has one, since its plug-ins may define the kind of answer.
    try_load_experiment(name_or_path=experiment, experiment=experiment)
    imports = {names: read_run(rows_of_run, layout) for names, rows_of_run in run_rows.items()}
    run_ids = []
    with open_run_writer(experiment) as run_writer:
        for (model, condition), imported in imports.items():
            params = {
                "model": model,
                "condition": condition,
                "engine": "imported",
                "file": as_utf8(file_name),
                "score": imported.record.score_name,
            }
            run_ids.append(_store_import(run_writer, params, imported))
    return run_ids


def _store_import(
    run_writer: RunWriter, params: Mapping[str, object], imported: ImportedFile
) -> str:
    """Store an import as a run, log how it scores, and return its id.

    It replaces any earlier import of the same model and condition. If an identical import is
    stored, that run becomes current again, and no new one is made.
    """
    record = imported.record
    run = new_run(run_writer, params, record, design=run_writer.todays_design)
    earlier_imports = _earlier_imports(run_writer, run)
    identical_runs = [
        earlier_run
        for earlier_run, earlier_record in earlier_imports
        if earlier_run.details == run.details and earlier_record == record
    ]
    if identical_runs:
        run = identical_runs[0]
    else:
        run = run_writer.add(RunFile(run, record, texts={}).to_bytes())
    run_writer.make_current(run)
    log.info(f"{run.name}: {run_writer.accuracy_phrase(run)} ({_describe_size(record)}).")
    has_imported_grades = bool(record.score_name)  # With --score, we grade nothing ourselves.
    if not has_imported_grades:
        _report_on_grading(run_writer, imported)
    for earlier_run, earlier_record in earlier_imports:
        if not earlier_run.stale and earlier_run.id != run.id:
            _warn_of_replacement(earlier_run, earlier_record, record)
    return run.id


def _check_flags(layout: Layout) -> None:
    """Refuse flags of `import` that contradict each other, or that would have no effect."""
    if layout.vote and layout.score:
        raise StudyError("A vote is among answers, and --score reads none. Leave out --vote.")
    if layout.currency is None:
        return
    if not layout.cost:
        raise StudyError("--currency needs --cost, the column with what each row cost.")
    if not (0 < len(layout.currency) <= MAX_CURRENCY_LENGTH and layout.currency.isprintable()):
        raise StudyError(f"Name the currency in 1 to {MAX_CURRENCY_LENGTH} characters, as in USD.")


def _check_names(names: Sequence[str], hint_words: Sequence[str]) -> None:
    """Refuse texts that an import cannot store: bad names, and words that are not UTF-8.

    `names` are those of the experiment, models and conditions. Each must be valid UTF-8, and
    neither empty nor too long. `hint_words` need only be valid UTF-8. They are the values of
    `--hint-words`.
    """
    if not all(0 < len(name.strip()) <= MAX_NAME_LENGTH for name in names):
        raise StudyError(
            f"Name the experiment, model and condition in 1 to {MAX_NAME_LENGTH} characters each."
        )
    if any(as_utf8(name) != name for name in (*names, *hint_words)):
        raise StudyError("The experiment, model, condition and hint's words must be UTF-8 text.")


def _earlier_imports(run_writer: RunWriter, new_import: Run) -> list[tuple[Run, Record]]:
    """Return the undamaged imports of the same model and condition, each with its replies."""
    key = new_import.spec.key
    runs = [
        run for run in run_writer.runs() if run.spec.key == key and run_writer.is_file_intact(run)
    ]
    return [(run, RunFile.parse(run_writer.file_bytes(run)).record) for run in runs]


def _describe_size(record: Record) -> str:
    """Describe an import's size and any bill, as in "30 imported; cost 1.25 USD".

    The size is the number of problems. Several replies to one problem are "repeats" if they are
    graded separately, and "votes" if they only elect one answer.
    """
    replies = list(chain.from_iterable(record.replies))
    description = f"{len(record.problems)} imported"
    if len(replies) > len(record.problems):
        are_repeats = any(reply.repeat for reply in replies)
        description += f", with {len(replies)} {'repeats' if are_repeats else 'votes'} in all"
    if amounts := [reply.money for reply in replies if reply.money is not None]:
        bill = sum(amounts)
        written_bill = f"{bill:,.2f}" if bill >= 0.1 else f"{bill:.2g}"  # 0.004 is not 0.00.
        description += f"; cost {written_bill} {record.currency or ''}".rstrip()
    return description


def _report_on_grading(run_writer: RunWriter, imported: ImportedFile) -> None:
    """Log the figures that show whether we read and graded an import's replies rightly.

    If an evaluation harness such as Inspect wrote the file, its grades are compared with ours too.
    """
    file_settings = run_writer.todays_design  # None unless the experiment's file loads
    grader = file_settings.grader if file_settings else None
    rows = score(imported.record, grader)
    guessed_share = fmean(bool(row.values["answer_guessed"]) for row in rows)
    unanswered_share = fmean(bool(row.values["no_answer"]) for row in rows)
    if guessed_share or unanswered_share:
        log.info(
            f"We had to guess the answer in {format_percent(guessed_share)} of the replies, "
            f"and {format_percent(unanswered_share)} have no answer."
        )
    if imported.harness_result:
        report_on_harness(
            imported.harness_result, rows, problem_locations=imported.places, grader=grader
        )


def _warn_of_replacement(old_run: Run, old_record: Record, new_record: Record) -> None:
    """Warn that an earlier import no longer counts, and of any problems that only it has."""
    message = (
        f"This replaces the import of {old_run.params.get('file')} under the same names. That "
        f"stays in MLflow as the stale run {old_run.id[:8]}, and importing it again brings it back."
    )
    old_ids = {problem.id for problem in old_record.problems}
    new_ids = {problem.id for problem in new_record.problems}
    if lost_ids := old_ids - new_ids:
        message += (
            f" {len(lost_ids)} of its {len(old_record.problems)} problems are not in this file. If "
            "the two are parts of one run, join the files and import them as one."
        )
    log.warning(message)
