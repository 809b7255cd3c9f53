"""Where experiment files are: the study's `experiments/`, then those that ship with the package."""

from pathlib import Path

from cotstudy.errors import StudyError, suggest
from cotstudy.places import study_folder

_PACKAGE = Path(__file__).parent.parent
# A wheel carries a copy of the repository's folder.
SHIPPED = (
    _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent / "experiments"
)


def own_folder() -> Path:
    return study_folder() / "experiments"


def known_experiments(*nearer: Path) -> dict[str, Path]:
    folders = (SHIPPED, own_folder(), *nearer)  # later ones win
    return {path.stem: path for folder in folders for path in sorted(folder.glob("*.y*ml"))}


def is_path(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml"))


def has_file(name: str) -> bool:
    return is_path(name) or name in known_experiments()


def experiment_name(name_or_path: str) -> str:
    return Path(name_or_path).stem if is_path(name_or_path) else name_or_path


def is_same_experiment(path: Path, other: Path) -> bool:
    """Each installation has its own copy of those that ship."""
    is_our_copy = path.resolve().parent == SHIPPED.resolve()
    return path.samefile(other) or (is_our_copy and path.read_bytes() == other.read_bytes())


def locate(name: str, child: Path | None = None) -> Path:
    """The file for a name or a path. For `extends`, `child` is the file that says it."""
    if is_path(name):
        return (child.parent if child else Path()) / name
    known = known_experiments(*([child.parent] if child else []))
    if name not in known:
        raise StudyError(f"There is no experiment '{name}'. {suggest(name, sorted(known))}")
    return known[name]
