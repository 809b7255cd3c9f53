"""Writes and reads exports, by which one store's runs are sent to another.

An export is a zip archive of a manifest and run files, `runs/0.json` and so on. All its runs have
one *owner*, the store that made them.
"""

import json
import logging
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from lzma import LZMAError
from pathlib import Path
from typing import Annotated
from zipfile import ZIP_LZMA, BadZipFile, ZipFile

from pydantic import BaseModel, Field

from cotstudy import limits
from cotstudy.errors import StudyError
from cotstudy.experiment.locate import is_path
from cotstudy.experiment.resolved import Design
from cotstudy.inputs.files.text import check_file
from cotstudy.places import atomic_write
from cotstudy.records import Record
from cotstudy.scoring.metrics import run_metrics
from cotstudy.scoring.paired import with_paired_measures
from cotstudy.scoring.score import score_problems, with_plugin_values
from cotstudy.settings import Condition
from cotstudy.storage import migration
from cotstudy.storage.current import StoredRuns, find_runs
from cotstudy.storage.file import UNREADABLE, Run, RunFile
from cotstudy.storage.run_store import DamagedFile
from cotstudy.storage.run_writer import RunWriter, open_run_writer

log = logging.getLogger(__name__)

VERSION = 3
# The manifest is the archive's first member, so even an export that is cut short is recognised.
MANIFEST_NAME = "cotstudy-export.json"
NOT_IN_LAST_EXPORT = "the export that was imported last lacks it"  # a reason for being stale
LONGEST_EXPERIMENT_NAME = 200
LONGEST_SET_NAME = 500  # that MLflow takes for a data set
ZIP_NAME_OFFSET = 30  # of the first member's name, in any zip file


class ExportManifest(BaseModel):
    """An export's first file: how many runs it has, which are stale, and how to compare them."""

    version: int = VERSION
    design: Design | None = None
    stale: dict[int, Annotated[str, Field(max_length=200)]] = {}  # the reason, by a run's number
    runs: Annotated[int, Field(ge=1, le=limits.EXPORT_RUNS)]


def is_export(path: Path) -> bool:
    """Tell from a file's first bytes whether it is an export, of this or an earlier format."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        first_bytes = file.read(ZIP_NAME_OFFSET + len(MANIFEST_NAME))
    # A zip file has its first member's name at a fixed offset, and ours begins with the manifest.
    is_current_format = first_bytes[ZIP_NAME_OFFSET:] == MANIFEST_NAME.encode()
    return is_current_format or migration.is_export(path)


def export_experiment(name: str, path: Path, owner: str | None = None) -> None:
    """Write an experiment's runs to a zip file that another store can import.

    `owner` chooses another store's runs in place of ours. Runs that no longer count in reports are
    included too, unless their files are damaged.
    """
    _check_destination(path)
    stored = find_runs(name, owner)
    for note in stored.notes:
        log.warning(note)
    runs = [run for run in stored.runs if not run.stale or stored.run_store.is_file_intact(run)]
    if len(runs) > limits.EXPORT_RUNS:
        raise StudyError(f"'{name}' is over the limit of {limits.EXPORT_RUNS:,} runs in an export.")

    conditions = _conditions_of(runs)
    manifest = ExportManifest(
        version=VERSION,
        design=stored.design.with_public_names(conditions),
        stale={number: run.stale for number, run in enumerate(runs) if run.stale},
        runs=len(runs),
    )
    with atomic_write(path) as temporary_path:
        # On each token's offset and time, LZMA does over twice as well as the usual Deflate.
        with ZipFile(temporary_path, "w", ZIP_LZMA) as archive:
            archive.writestr(MANIFEST_NAME, manifest.model_dump_json(exclude_unset=True))
            for number, run in enumerate(runs):
                file = stored.run_store.read(_with_public_names(run, conditions))
                record = _record_for_export(stored, run, file.record)
                archive.writestr(f"runs/{number}.json", replace(file, record=record).to_bytes())
            _check_unpacked_size(archive, name)
        check_file(temporary_path, limits.FILE_BYTES)  # `import` would refuse a larger one.
    log.info(f"Wrote {path}: {len(runs)} run(s), {path.stat().st_size / 1000:,.0f} kB.")


def _check_destination(path: Path) -> None:
    """Refuse to export into a missing folder, or to overwrite anything of value.

    Only an earlier export or an empty file may be overwritten.
    """
    if not path.parent.is_dir():
        raise StudyError(f"{path.parent}: no such folder.")
    if path.exists() and not is_export(path):
        is_empty_file = not path.is_dir() and path.stat().st_size == 0
        if not is_empty_file:
            raise StudyError(f"{path} exists, and is not an export. Choose another name.")


def _record_for_export(stored: StoredRuns, run: Run, record: Record) -> Record:
    """Score a run, and return its record with the values of the plug-ins' measures added.

    An export holds no plug-in code, so whoever imports it could not compute those values. Some
    measures compare each reply with the control's, so the control's run is scored too if needed.
    """
    grader = stored.design.grader
    results = score_problems(record, grader)
    needs_control = any(measure.needs_control for measure in results[0].measures.values())
    if needs_control and (control_run := _control_run(stored, run)):
        control_results = score_problems(stored.run_store.read(control_run).record, grader)
        results = with_paired_measures(results, control_results)
    return with_plugin_values(record, results, grader)


def _control_run(stored: StoredRuns, run: Run) -> Run | None:
    """Return a current run of the control condition with this run's model, if there is one.

    If there are several, a run with the same `dtype` as `run` is preferred, and then the run with
    the most problems.
    """
    controls = [
        other
        for other in stored.runs
        if not other.stale and other.model == run.model and other.condition == stored.design.control
    ]
    return max(
        controls,
        key=lambda control: (control.dtype == run.dtype, control.problem_count),
        default=None,
    )


def import_export(path: Path, experiment: str | None = None) -> list[str]:
    """Import a file that `cotstudy export` wrote, and return the ids of the new runs.

    The runs are filed under the name of the store that made them, in `experiment` or by default in
    the one that the export names. Runs from that store's earlier exports stop counting, unless this
    export has them too. An export of our own runs adds nothing, as long as this store still has all
    of them.
    """
    if experiment is not None and not 0 < len(experiment.strip()) <= LONGEST_EXPERIMENT_NAME:
        raise StudyError(f"Name the experiment in 1 to {LONGEST_EXPERIMENT_NAME} characters.")
    check_file(path, limits.FILE_BYTES)
    with _damage_explained(path):  # Every run is checked first, so that a bad file changes nothing.
        exported_runs = [_checked_run(file) for file in _run_files(path)]
        manifest = _manifest_of(path, exported_runs)
    conditions = _conditions_of(exported_runs)
    # An export comes from one store. If its runs name that store differently, the last name wins.
    owner = exported_runs[-1].owner
    name = experiment or exported_runs[0].experiment
    if is_path(name):  # A name such as "x.yaml" would let the sender choose a file to load.
        name = name.replace(".", "_")

    with open_run_writer(name) as run_writer:
        runs_before = run_writer.finished_runs_logged_by_us()
        if _are_all_our_own(exported_runs, run_writer):
            log.info(
                f"{run_writer.experiment}: all {len(exported_runs)} run(s) are this store's own."
            )
            return []
        if manifest.design:
            run_writer.run_index.designs[owner] = manifest.design.with_public_names(conditions)
        current_before = [run for run in run_writer.runs(owner) if not run.stale]

        imported_runs = []
        for number, file in enumerate(_run_files(path)):
            run = _add_received_run(run_writer, file, owner, conditions)
            stale_reason = manifest.stale.get(number, "")
            imported_runs.append(run.with_fields(stale=stale_reason))
        _supersede_earlier_imports(run_writer, owner, imported_runs)

    _warn_of_dropped_runs(owner, current_before, imported_runs)
    ids_before = {run.id for run in runs_before}
    new_ids = [run.id for run in imported_runs if run.id not in ids_before]
    log.info(
        f"{run_writer.experiment}: added {len(new_ids)} of {len(exported_runs)} run(s), "
        f"from {owner}."
    )
    return new_ids


def _are_all_our_own(exported_runs: list[Run], run_writer: RunWriter) -> bool:
    """Tell whether this store made all of an export's runs itself, and still has them intact."""
    our_identities = {
        _run_identity(run)
        for run in run_writer.finished_runs_logged_by_us()
        if not run.received and run_writer.is_file_intact(run)
    }
    return all(_run_identity(run) in our_identities for run in exported_runs)


def _add_received_run(
    run_writer: RunWriter, file: RunFile, owner: str, conditions: list[Condition]
) -> Run:
    """Log one run of an export in this store, as received from the store named `owner`.

    `conditions` are those of all the export's runs. They are needed to hide any API key that an old
    export has in a condition's name.
    """
    run = _with_public_names(file.run, conditions)
    run = run.with_fields(experiment=run_writer.experiment, owner=owner, received=True)
    return run_writer.add(replace(file, run=run).to_bytes())


def _supersede_earlier_imports(run_writer: RunWriter, owner: str, imported_runs: list[Run]) -> None:
    """Save the imported runs in the index, and make all other runs from the store `owner` stale.

    That includes deleted runs, which must not count again if they are restored.
    """
    imported_ids = {run.id for run in imported_runs}
    superseded_runs = [
        run.with_fields(stale=NOT_IN_LAST_EXPORT)
        for run in run_writer.indexed_runs_including_deleted(owner)
        if not run.stale and run.id not in imported_ids
    ]
    run_writer.update_index([*imported_runs, *superseded_runs])


def _warn_of_dropped_runs(owner: str, current_before: list[Run], imported_runs: list[Run]) -> None:
    """Warn if an export from the store `owner` lacks runs that counted until it was imported."""
    imported_ids = {run.id for run in imported_runs}
    dropped_runs = [run for run in current_before if run.id not in imported_ids]
    if dropped_runs:
        log.warning(
            f"This export lacks {len(dropped_runs)} run(s) that came from {owner} before. They are "
            "now stale, and importing their export again brings them back."
        )


def _run_identity(run: Run) -> tuple[object, ...]:
    """Return what a run shares with its copy in an export, and with no other run."""
    return run.started, run.model, run.condition, run.problems_hash


def _conditions_of(runs: list[Run]) -> list[Condition]:
    """Return the condition of each generated run. A run imported from a user's file has none."""
    return [run.settings.condition for run in runs if run.settings]


def _with_public_names(run: Run, conditions: list[Condition]) -> Run:
    """Return the run with any API key hidden in the names of its experiment's conditions.

    In an earlier release, a sweep over API keys gave names such as "cot-sk123". `conditions` are
    those of all the runs, and are needed to recognise such names.
    """
    if run.design is None:
        return run
    return run.with_fields(design=run.design.with_public_names(conditions))


def _checked_run(file: RunFile) -> Run:
    """Check that an exported run can be scored and logged in MLflow, and return its metadata.

    The checks raise an error for a damaged or altered file. Nothing is logged here.
    """
    file.check_numbers()
    metrics = run_metrics(score_problems(file.record))  # Scoring raises an error for a bad record.
    _check_mlflow_accepts(file, metrics)
    return file.run


def _check_mlflow_accepts(file: RunFile, metrics: dict[str, float]) -> None:
    """Raise a ValueError for a name or text that MLflow would refuse part-way through logging."""
    if any(name.endswith("/") for name in metrics):  # as in "measure/", with nothing after it
        raise ValueError("a problem set, a class or a measure has no name")
    if any(len(problem.problem_set) > LONGEST_SET_NAME for problem in file.record.problems):
        raise ValueError("a problem set's name is too long")
    # JSON can spell half of a surrogate pair, and encoding that raises a ValueError.
    for text in [file.run.model_dump_json(), *file.texts.values()]:
        text.encode()  # Only the error matters, so the bytes are discarded.


def _manifest_of(path: Path, runs: list[Run]) -> ExportManifest:
    """Return an export's manifest, which says how to compare its runs and which are stale.

    An export of release 1 or 2 has none, so it gets one that only counts `runs`.
    """
    if migration.is_export(path):
        return ExportManifest(runs=len(runs))
    with ZipFile(path) as archive:
        return _read_manifest(archive, path)


def _read_manifest(archive: ZipFile, path: Path) -> ExportManifest:
    """Read an open export's manifest. Refuse an export that is too large or too new."""
    _check_unpacked_size(archive, str(path))
    fields = json.loads(archive.read(MANIFEST_NAME))
    if fields["version"] > VERSION:
        raise StudyError(f"{path} was exported by a newer cotstudy. Upgrade to import it.")
    return ExportManifest.model_validate(fields)


def _run_files(path: Path) -> Iterator[RunFile]:
    """Yield an export's runs one at a time, so that they need not all be in memory."""
    if migration.is_export(path):
        yield from migration.read_export(path)
        return
    with ZipFile(path) as archive:
        run_count = _read_manifest(archive, path).runs
        for number in range(run_count):
            yield RunFile.parse(archive.read(f"runs/{number}.json"))


def _check_unpacked_size(archive: ZipFile, name: str) -> None:
    """Refuse an archive that unpacks to too much, in all or in one member."""
    sizes = [member.file_size for member in archive.infolist()]
    if max(sizes) > limits.FILE_BYTES or sum(sizes) > limits.EXPORT_BYTES:
        raise StudyError(
            f"{name} is over the limits of an export: {limits.EXPORT_BYTES // 2**20} MiB "
            f"unpacked, and {limits.FILE_BYTES // 2**20} MiB for one run."
        )


@contextmanager
def _damage_explained(path: Path) -> Iterator[None]:
    """Turn any error from unpacking or parsing an export into a DamagedFile."""
    unpacking_errors = BadZipFile, LZMAError, zlib.error, OSError, EOFError, RuntimeError
    try:
        yield
    except (*unpacking_errors, *UNREADABLE) as error:
        raise DamagedFile(
            f"{path} is damaged: it is cut short or altered. Export or copy it again."
        ) from error
