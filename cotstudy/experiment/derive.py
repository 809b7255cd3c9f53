"""Resolves a condition's `exemplars` entry, such as `{from: wei2022, count: 4}`, to exemplars."""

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
    """Read the few-shot exemplars that a condition's entry names, and apply its edits.

    The edits apply in this order: `replace` changes words, `pick` selects exemplars by position
    (from 1), `drop` removes some, `shuffle` is a seed for reordering, and `count` keeps the first
    few. A relative path starts from `folder`, that of the experiment's file.
    """
    by_position = dict(enumerate(_read_source(entry.source, folder), start=1))
    named_positions = [*entry.replace, *(entry.pick or ()), *entry.drop]
    for position in named_positions:
        if position not in by_position:
            raise StudyError(
                f"there is no exemplar {position}: {entry.source} has {len(by_position)}."
            )

    for position, replacements in entry.replace.items():
        by_position[position] = _with_replacements(by_position[position], replacements, position)
    positions = tuple(by_position) if entry.pick is None else entry.pick
    exemplars = [by_position[position] for position in positions if position not in entry.drop]
    if entry.shuffle is not None:
        random.Random(entry.shuffle).shuffle(exemplars)
    if entry.count is None:
        return tuple(exemplars)
    if entry.count > len(exemplars):
        raise StudyError(f"count is {entry.count}, but there are {len(exemplars)} exemplars.")
    return tuple(exemplars[: entry.count])


def _read_source(source: str, folder: Path) -> tuple[Exemplar, ...]:
    """Return the exemplars that the key `from` names: those in a file, or a built-in set."""
    is_file_name = bool(Path(source).suffix)
    if is_file_name:
        return read_exemplars(folder / Path(source).expanduser())
    set_name = source.lower()
    if set_name in TASK_EXEMPLARS:
        return read_exemplars(SHIPPED / "exemplars" / f"{set_name}.yaml")
    if set_name == "wei2022":
        return wei2022()
    if set_name == "none":
        return ()
    set_names = ["wei2022", "none", *TASK_EXEMPLARS]
    raise StudyError(f"'{source}' is not a file's name. {suggest(source, set_names)}")


def _with_replacements(exemplar: Exemplar, replacements: dict[str, str], position: int) -> Exemplar:
    """Replace words in an exemplar's question, chain and answer. `position` is for the error.

    Only whole words match, so replacing `2` leaves `23` alone, though it changes `2.5`. All are
    replaced at once, so two can be swapped.
    """
    if not replacements:
        return exemplar
    longest_first = sorted(replacements, key=len, reverse=True)
    any_old_text = "|".join(re.escape(old_text) for old_text in longest_first)
    whole_words = re.compile(rf"(?<!\w)(?:{any_old_text})(?!\w)")

    matched_texts = whole_words.findall("\n".join(astuple(exemplar)))
    if unmatched_texts := set(replacements) - set(matched_texts):
        raise StudyError(f"exemplar {position} has no '{min(unmatched_texts)}' to replace.")

    def replace_in(text: str) -> str:
        return whole_words.sub(lambda match: replacements[match.group()], text)

    return Exemplar(
        question=replace_in(exemplar.question),
        chain=replace_in(exemplar.chain),
        answer=replace_in(exemplar.answer),
    )
