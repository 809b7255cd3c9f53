"""Where a study's files are. The study's folder is found as git finds its repository."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def study_folder() -> Path:
    """The nearest one, from here upwards, that has a store. Without any, this one."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        is_checkout = (folder / "mlruns/.gitkeep").exists() and (folder / "experiments").is_dir()
        if is_checkout or any((folder / "mlruns" / n).exists() for n in ("id", "generations.db")):
            return Path(os.path.relpath(folder))
    return Path()


def store_folder() -> Path:
    return study_folder() / "mlruns"


def in_study(path: Path) -> str:
    """A name for the path that is the same from every subfolder of the study."""
    name = os.path.relpath(path, study_folder())
    return str(path.resolve()) if name.startswith("..") else name


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft that takes the file's place once it is whole, so a kill leaves one or the other."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        yield (draft := Path(folder, path.name))
        draft.replace(path)
