"""Writes a report's folder. It changes and deletes only files that are still as we wrote them."""

import logging
from collections.abc import Mapping
from hashlib import sha256
from itertools import count
from pathlib import Path

log = logging.getLogger(__name__)

MANIFEST = ".written"  # a line for each of our files, as sha256sum prints it

Files = Mapping[str, bytes]


def write_folder(folder: Path, files: Files) -> None:
    manifest, new = folder / MANIFEST, _lines(files)
    ours = new | set(
        manifest.read_text("utf-8", "replace").splitlines() if manifest.exists() else ()
    )
    folder.mkdir(parents=True, exist_ok=True)
    _write_lines(manifest, ours)  # both reports' files, in case we are killed between them
    listed = {line.partition("  ")[2] for line in ours}
    # The search does not enter a linked subfolder, but our files are written through it.
    for path in {*folder.rglob("*"), *filter(Path.exists, map(folder.joinpath, files))}:
        if (name := path.relative_to(folder).as_posix()) not in listed:
            continue
        if path.is_file() and _lines({name: path.read_bytes()}) <= ours:
            path.unlink()
        elif name in files:
            _move_aside(path)
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    _write_lines(manifest, new)


def _lines(files: Files) -> set[str]:
    return {f"{sha256(content).hexdigest()}  {name}" for name, content in files.items()}


def _write_lines(path: Path, lines: set[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in sorted(lines)), "utf-8")


def _move_aside(path: Path) -> None:
    names = (path.with_stem(f"{path.stem}.yours-{number}") for number in count(1))
    kept = path.rename(next(name for name in names if not name.exists()))
    log.warning(f"{path} was not as cotstudy wrote it. Your version is kept as {kept.name}.")
