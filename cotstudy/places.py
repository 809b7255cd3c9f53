"""Finds a study's folder and its store, and replaces files there safely."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def study_folder() -> Path:
    """Return the nearest folder with a store of runs (`mlruns/`), from the working directory up.

    This is how git finds its repository. The path is relative, and is "." if no folder has a store.
    """
    for folder in (Path.cwd(), *Path.cwd().parents):
        if _has_store(folder):
            return Path(os.path.relpath(folder))
    return Path()


def _has_store(folder: Path) -> bool:
    """Tell whether a folder has our store of runs, `mlruns/`.

    A fresh git checkout of a study counts too, though its store is still empty. The name `mlruns`
    alone is not enough, since any program that uses MLflow may make that folder.
    """
    store = folder / "mlruns"
    is_checkout = (store / ".gitkeep").exists() and (folder / "experiments").is_dir()
    # We write both of these files into a store, and MLflow writes neither.
    return is_checkout or (store / "id").exists() or (store / "generations.db").exists()


def store_folder() -> Path:
    """Return the study's `mlruns` folder, which may not exist yet."""
    return study_folder() / "mlruns"


def study_relative_name(path: Path) -> str:
    """Return a name for a path that is the same from every subfolder of the study.

    It is relative to the study's folder, or absolute if the path lies outside that.
    """
    relative_name = os.path.relpath(path, study_folder())
    return str(path.resolve()) if relative_name.startswith("..") else relative_name


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, and move that file to `path` if the block succeeds.

    The move is atomic, so a process that is killed leaves either the old file or the whole new one.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        temporary_path = Path(folder, path.name)
        yield temporary_path
        temporary_path.replace(path)
