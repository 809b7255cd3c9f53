"""Where experiment files are: the study's `experiments/`, then those that ship with the package."""

from pathlib import Path

from cotstudy.errors import StudyError, suggest
from cotstudy.places import study_folder

_PACKAGE = Path(__file__).parent.parent
# A wheel carries a copy of the repository's folder.
SHIPPED = (
    _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent / "experiments"
)


def experiments_folder() -> Path:
    """Return the study's own folder of experiment files."""
    return study_folder() / "experiments"


def known_experiments(*preferred_folders: Path) -> dict[str, Path]:
    """Map the name of each known experiment, such as "baseline", to its YAML file.

    If several folders have a file of one name, `preferred_folders` win over the study's experiments
    folder, which wins over the examples that ship with the package.
    """
    folders = (SHIPPED, experiments_folder(), *preferred_folders)
    return {path.stem: path for folder in folders for path in sorted(folder.glob("*.y*ml"))}


def is_path(name: str) -> bool:
    """Tell whether the user named an experiment by the path of a YAML file, and not by its stem."""
    return name.lower().endswith((".yaml", ".yml"))


def has_file(name: str) -> bool:
    """Tell whether a name stands for a file: it is a known stem, or a path, existing or not."""
    return is_path(name) or name in known_experiments()


def experiment_name(name_or_path: str) -> str:
    """Return the stem of a path, or any other name as it is."""
    return Path(name_or_path).stem if is_path(name_or_path) else name_or_path


def is_same_experiment(path: Path, other: Path) -> bool:
    """Tell whether two paths are the same file, or `path` is shipped and `other` has its bytes.

    Each installation has its own shipped experiments, and a study may be used from several.
    """
    is_shipped = path.resolve().parent == SHIPPED.resolve()
    return path.samefile(other) or (is_shipped and path.read_bytes() == other.read_bytes())


def locate(name: str, extending_file: Path | None = None) -> Path:
    """Return the file for an experiment's name or path. Raise an error for an unknown name.

    If `name` is the value of `extends` in a file, pass that file as `extending_file`. A name is
    then looked for in its folder first, and a relative path starts there.
    """
    if is_path(name):
        folder = extending_file.parent if extending_file else Path()
        return folder / name
    paths_by_name = (
        known_experiments(extending_file.parent) if extending_file else known_experiments()
    )
    if name not in paths_by_name:
        raise StudyError(f"There is no experiment '{name}'. {suggest(name, sorted(paths_by_name))}")
    return paths_by_name[name]
