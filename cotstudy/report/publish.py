"""Writes a study's report to `reports/`, and logs it to MLflow as a run of its own."""

import json
import logging
import re
from contextlib import suppress
from hashlib import sha256
from itertools import count
from pathlib import Path

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.study import Study
from cotstudy.digest import digest
from cotstudy.experiment.locate import known_experiments
from cotstudy.places import study_folder
from cotstudy.printable import printable_json
from cotstudy.report.figures import draw_figures
from cotstudy.report.findings import as_json
from cotstudy.report.logged import Files, log_report
from cotstudy.report.page import render_page
from cotstudy.report.tables import tables
from cotstudy.settings import Selection
from cotstudy.storage.owners import OURS
from cotstudy.storage.run_writer import open_tracker
from cotstudy.storage.tracking.location import is_local_database_read_only

log = logging.getLogger(__name__)

MANIFEST_NAME = ".written"  # It has a line for each of our files, as sha256sum prints it.
LONGEST_FOLDER_NAME = 200


def publish(comparison: Comparison, selection: Selection) -> Path:
    """Write the report, log it if the store allows, and return the path of its page."""
    files = _report_files(comparison)
    tracker = open_tracker(for_writing=True)
    # One store made all of a study's runs: ours, or another, such as one that sent an export.
    owner = tracker.owner.owner_of(comparison.arms[0].run)
    narrowing = _narrowing_name(comparison, selection, owner)  # such as "gpt2 limit 20", or ""
    folder = _choose_folder(comparison.name, narrowing)
    write_folder(folder, files)
    if is_local_database_read_only():
        log.info("The store is read-only, so the report is not logged to MLflow.")
    else:
        log_report(tracker, comparison, narrowing, files)
    return folder / "report.html"


def _report_files(comparison: Comparison) -> Files:
    """Make every file of a report: its JSON, its exported tables and figures, and its page."""
    all_tables = tables(comparison)
    figures = draw_figures(comparison)
    files = {"comparison.json": printable_json(as_json(comparison), indent=2).encode()}
    for table in all_tables.values():
        for file_name, content in table.files().items():
            files[f"tables/{file_name}"] = content
    for name, figure in figures.items():
        for file_format, content in figure.files.items():
            files[f"figures/{name}.{file_format}"] = content
    page = render_page(comparison, all_tables, figures, export_paths=files.keys())
    files["report.html"] = page.encode()
    return files


def _choose_folder(experiment: str, narrowing: str) -> Path:
    """Return the folder for a report, named after its experiment and any words such as "limit 20".

    A number is added if the name is another experiment's, or if the folder holds another
    experiment's report. For example, `wording` narrowed to the condition `standard` gets
    `wording-standard-2` if there is also an experiment `wording-standard`.
    """
    name = re.sub(r"[^\w-]", "_", "-".join([experiment, *narrowing.split()]))
    if len(name) > LONGEST_FOLDER_NAME:  # What is cut off may be all that tells two reports apart.
        name = f"{name[:LONGEST_FOLDER_NAME]}-{digest(name, 8)}"
    other_experiments = known_experiments().keys() - {experiment}
    number = 1
    while True:
        candidate = name if number == 1 else f"{name}-{number}"
        if candidate not in other_experiments:
            folder = study_folder() / "reports" / candidate
            if _reported_experiment(folder) in (None, experiment):  # It is unused, or ours.
                return folder
        number += 1


def _reported_experiment(folder: Path) -> str | None:
    """Name the experiment whose report is in a folder, or return None if none can be read."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        return json.loads((folder / "comparison.json").read_bytes())["experiment"]
    return None


def _narrowing_name(study: Study, selection: Selection, owner: str) -> str:
    """Return words such as "gpt2 limit 20" that tell a narrowed report from the full one.

    `selection` holds the command's flags, such as `--model`. `owner` names the store that made the
    runs. The full report of our own store's runs gets an empty string.
    """
    words = [Path(model).name for model in selection.models]
    words += selection.conditions
    if selection.problems:
        words.append(selection.problems.stem)
    words += [word for word in (selection.engine, selection.device, selection.dtype) if word]
    if selection.chat:
        words.append("chat")
    if owner != OURS:
        words.append(f"by {owner}")
    if selection.measure:  # `--measure` was given, and the study has the name that it resolved to.
        words.append(study.measure)
    if study.by:
        words.append(f"split by {study.by}")
    limits = [arm.run.limit for arm in study.arms if arm.run.limit is not None]
    if len(limits) == len(study.arms):  # Every run was made with --limit.
        words.append(f"limit {max(limits)}")
    return " ".join(words)


def write_folder(folder: Path, files: Files) -> None:
    """Replace the report in a folder with these files, without losing anything of the user's.

    A manifest holds the checksum of each file that we wrote, so that we delete only unchanged ones.
    """
    manifest = folder / MANIFEST_NAME
    new_lines = {_manifest_line(name, content) for name, content in files.items()}
    old_and_new_lines = _read_manifest(manifest) | new_lines
    folder.mkdir(parents=True, exist_ok=True)
    # If we are killed halfway, the folder has files of both reports, so both are listed till then.
    _write_manifest(manifest, old_and_new_lines)
    _clear_old_report(folder, old_and_new_lines, files)
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    _write_manifest(manifest, new_lines)


def _clear_old_report(folder: Path, manifest_lines: set[str], new_files: Files) -> None:
    """Delete the old report's files, but keep any that the user has changed.

    `manifest_lines` has the name and checksum of each file of the old report and of the new one. A
    file that matches a line is deleted. A changed file is renamed if a new file would overwrite it,
    and otherwise stays.

    The new report's lines are among them because a command that was killed may have written some
    of its files already, and those are ours too.
    """
    listed_names = {_name_in_manifest_line(line) for line in manifest_lines}
    # `rglob` misses files in a subfolder that is a symlink, but we would still overwrite them.
    paths_in_the_way = [folder / name for name in new_files if (folder / name).exists()]
    for path in {*folder.rglob("*"), *paths_in_the_way}:
        name = path.relative_to(folder).as_posix()
        if name not in listed_names:
            continue
        if path.is_file() and _manifest_line(name, path.read_bytes()) in manifest_lines:
            path.unlink()
        elif name in new_files:
            _move_aside(path)


def _manifest_line(name: str, content: bytes) -> str:
    return f"{sha256(content).hexdigest()}  {name}"


def _name_in_manifest_line(line: str) -> str:
    _checksum, _, name = line.partition("  ")
    return name


def _read_manifest(path: Path) -> set[str]:
    if not path.exists():
        return set()
    return set(path.read_text("utf-8", errors="replace").splitlines())


def _write_manifest(path: Path, lines: set[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in sorted(lines)), "utf-8")


def _move_aside(path: Path) -> None:
    """Rename a file that the user changed to a free name such as `cost.yours-1.csv`, and warn."""
    candidates = (path.with_stem(f"{path.stem}.yours-{number}") for number in count(1))
    new_path = next(candidate for candidate in candidates if not candidate.exists())
    path.rename(new_path)
    log.warning(f"{path} was not as cotstudy wrote it. Your version is kept as {new_path.name}.")
