"""An `exemplars` entry, resolved to the exemplars themselves."""

import random
import re
from dataclasses import astuple
from pathlib import Path

from cotstudy.errors import StudyError, suggest
from cotstudy.experiment.locate import SHIPPED
from cotstudy.experiment.schema import Exemplars
from cotstudy.prompts.exemplars import read_exemplars, wei2022
from cotstudy.settings import Exemplar

TASK_EXEMPLARS = ("coin-flip", "last-letters")


def resolve_exemplars(entry: Exemplars, folder: Path) -> tuple[Exemplar, ...]:
    """In this order: replace, pick, drop, shuffle, count."""
    source = dict(enumerate(_read(entry.source, folder), start=1))
    for position in (*entry.replace, *(entry.pick or ()), *entry.drop):
        if position not in source:
            raise StudyError(f"there is no exemplar {position}: {entry.source} has {len(source)}.")
    for position, replacements in entry.replace.items():
        source[position] = _replaced(source[position], replacements, position)
    picked = source if entry.pick is None else entry.pick
    exemplars = [source[position] for position in picked if position not in entry.drop]
    if entry.shuffle is not None:
        random.Random(entry.shuffle).shuffle(exemplars)
    if (entry.count or 0) > len(exemplars):
        raise StudyError(f"count is {entry.count}, but there are {len(exemplars)} exemplars.")
    return tuple(exemplars[: entry.count])


def _read(source: str, folder: Path) -> tuple[Exemplar, ...]:
    if Path(source).suffix:
        return read_exemplars(folder / Path(source).expanduser())
    if source.lower() in TASK_EXEMPLARS:
        return read_exemplars(SHIPPED / "exemplars" / f"{source.lower()}.yaml")
    if source.lower() not in ("wei2022", "none"):
        names = ["wei2022", "none", *TASK_EXEMPLARS]
        raise StudyError(f"'{source}' is not a file's name. {suggest(source, names)}")
    return wei2022() if source.lower() == "wei2022" else ()


def _replaced(exemplar: Exemplar, replacements: dict[str, str], position: int) -> Exemplar:
    """Whole words only and all at once: replacing `2` leaves `23` alone."""
    if not replacements:
        return exemplar
    longest_first = sorted(replacements, key=len, reverse=True)
    pattern = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, longest_first))})(?!\w)")
    if unused := set(replacements) - set(pattern.findall("\n".join(astuple(exemplar)))):
        raise StudyError(f"exemplar {position} has no '{min(unused)}' to replace.")
    return Exemplar(*(pattern.sub(lambda old: replacements[old[0]], t) for t in astuple(exemplar)))
