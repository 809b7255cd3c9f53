"""The two files that `cotstudy new` writes."""

import re
from pathlib import Path

from cotstudy.errors import StudyError
from cotstudy.experiment.locate import OWN, known_experiments

TEMPLATES = Path(__file__).with_name("templates")
MAKE_TARGETS = "all quick setup test test-slow lint compare report ui bench help ablations"


def create_experiment(name: str) -> tuple[Path, Path]:
    if not re.fullmatch(r"\w[\w-]{0,59}", name):
        raise StudyError("An experiment's name is up to 60 letters, digits, '-' and '_'.")
    paths = OWN / f"{name}.yaml", OWN / "exemplars" / f"{name}.yaml"
    if name in MAKE_TARGETS.split() or name in known_experiments() or paths[1].exists():
        raise StudyError(f"The name '{name}' is taken. Choose another.")
    paths[1].parent.mkdir(parents=True, exist_ok=True)
    for path, template in zip(paths, ("experiment.yaml", "exemplars.yaml"), strict=True):
        text = (TEMPLATES / template).read_text(encoding="utf-8")
        path.write_text(text.replace("NAME", name), encoding="utf-8")
    return paths
