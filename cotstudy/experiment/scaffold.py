"""Writes the files of a new experiment for `cotstudy new`, from a template or an example."""

import re
from pathlib import Path

from cotstudy import limits
from cotstudy.errors import StudyError, suggest
from cotstudy.experiment.locate import experiments_folder, known_experiments
from cotstudy.inputs.files.text import read_text

TEMPLATES = Path(__file__).with_name("templates")
START_OF_PATH = r"(?<![\w/-])"  # so that "shared/probe.py" does not match as "probe.py"
EXEMPLAR_FILE = r"exemplars/[\w-]+\.\w+"  # such as "exemplars/coin-flip.yaml"
PLUGIN_FILE = r"[\w-]+\.py\b"  # such as "probe.py"
REFERENCED_FILE = re.compile(rf"{START_OF_PATH}(?:{EXEMPLAR_FILE}|{PLUGIN_FILE})")
# `make NAME` runs an experiment, so none can have the name of one of the Makefile's own targets.
MAKE_TARGETS = {
    *("all", "quick", "demo", "ablations", "thinking-study", "compare", "report", "ui"),
    *("help", "setup", "test", "test-slow", "lint", "bench"),
}


def create_experiment(name: str, example: str | None = None) -> list[Path]:
    """Write a new experiment's files, from the template or as a copy of `example`.

    Return their paths, the experiment's own file first. Nothing is overwritten.
    """
    if not re.fullmatch(r"\w[\w-]{0,59}", name):
        raise StudyError("An experiment's name is up to 60 letters, digits, '-' and '_'.")
    files = _files_from_example(example, name) if example else _files_from_templates(name)
    if name in MAKE_TARGETS or name in known_experiments() or any(path.exists() for path in files):
        raise StudyError(f"The name '{name}' is taken. Choose another.")
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return list(files)


def _files_from_templates(name: str) -> dict[Path, bytes]:
    """Map the path of a new experiment's file, and of its exemplars, to the bytes to write."""
    experiment = (TEMPLATES / "experiment.yaml").read_bytes().replace(b"NAME", name.encode())
    exemplars = (TEMPLATES / "exemplars.yaml").read_bytes()
    return {
        experiments_folder() / f"{name}.yaml": experiment,
        experiments_folder() / "exemplars" / f"{name}.yaml": exemplars,
    }


def _files_from_example(example: str, name: str) -> dict[Path, bytes]:
    """Map the path of each file in a copy of an experiment to the bytes to write there.

    Its exemplar files and plug-ins are copied too, as "NAME-probe.py" and so on, so that editing
    them leaves the example alone.
    """
    paths_by_name = known_experiments()
    if example not in paths_by_name:
        advice = suggest(example, sorted(paths_by_name))
        raise StudyError(f"There is no experiment '{example}'. {advice}")
    example_path = paths_by_name[example]
    text = read_text(example_path, limits.YAML_BYTES)

    copied_files = {}

    def copy_and_rename(reference: re.Match[str]) -> str:
        """Add a file that the YAML names to `copied_files`, and return the path of its copy."""
        source = example_path.parent / reference.group()
        if not source.is_file():
            return reference.group()
        new_reference = Path(reference.group()).with_name(f"{name}-{source.name}")
        copied_files[experiments_folder() / new_reference] = source.read_bytes()
        return new_reference.as_posix()

    text = REFERENCED_FILE.sub(copy_and_rename, text)
    return {experiments_folder() / f"{name}.yaml": text.encode()} | copied_files
