"""An experiment's problem sets, loaded."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from cotstudy.errors import StudyError, Unreachable
from cotstudy.files.row import Row
from cotstudy.files.tables import read_rows
from cotstudy.files.text import as_utf8
from cotstudy.records import Problem
from cotstudy.settings import ProblemSet
from cotstudy.tasks.arithmetic import Story
from cotstudy.tasks.choices import with_shuffled_choices
from cotstudy.tasks.generated import Puzzle, generate
from cotstudy.tasks.layout import Layout
from cotstudy.tasks.rows import repeats, usable_problems
from cotstudy.tasks.symbolic import CoinFlip, LastLetters

log = logging.getLogger(__name__)

SUPPLY_GSM8K = (
    "To supply it, save grade_school_math/data/test.jsonl from "
    "https://github.com/openai/grade-school-math and set COTSTUDY_GSM8K to its path."
)
TASKS: dict[str, type[Puzzle]] = {
    "arithmetic": Story,
    "coin-flip": CoinFlip,
    "last-letters": LastLetters,
}

Origin = Puzzle | Row  # what a problem was made from, and its variants are too


@dataclass(frozen=True)
class LoadedProblems:
    problems: list[Problem]
    missing: Sequence[str] = ()  # the sets that could not be downloaded
    limit: int | None = None  # None if it left nothing out
    origins: Mapping[str, Origin] = field(default_factory=dict, repr=False)  # by problem id

    def limited(self, limit: int | None) -> "LoadedProblems":
        """The first of each set."""
        sets = groupby(self.problems, key=lambda problem: problem.problem_set)
        kept = [problem for _, members in sets for problem in islice(members, limit)]
        return replace(self, problems=kept, limit=limit) if len(kept) < len(self.problems) else self


def load_problems(sets: Sequence[ProblemSet]) -> LoadedProblems:
    problems: list[Problem] = []
    origins: dict[str, Origin] = {}
    missing = []
    for spec in sets:
        try:
            parts = _generated(spec) if spec.source in TASKS else {spec.title: _read(spec)}
        except Unreachable as error:
            if spec.source != "gsm8k":
                raise
            log.warning(f"GSM8K is missing, so it is left out. {error} {SUPPLY_GSM8K}")
            missing.append(spec.title)
            continue
        for title, whole in parts.items():
            new = [(origin, each) for origin, each in whole if each.id not in origins]
            if known := len(whole) - len(new):
                log.warning(f"{known} question(s) of {title} are in an earlier set.")
            problems += [replace(problem, problem_set=title) for _, problem in new]
            origins |= {problem.id: origin for origin, problem in new}
    if not problems:
        raise StudyError("There are no problems to ask.")
    return LoadedProblems(problems, missing, origins=origins)


def _generated(spec: ProblemSet) -> dict[str, list[tuple[Origin, Problem]]]:
    """Problems with more steps than the task's exemplars test something else, so are kept apart."""
    task = TASKS[spec.source]
    parts: dict[str, list[tuple[Origin, Problem]]] = {}
    for puzzle, problem in generate(task, spec):
        shown = task.exemplar_steps
        is_longer = shown is not None and min(spec.steps) <= shown < len(problem.steps)
        title = f"{spec.title}-longer" if is_longer else spec.title
        parts.setdefault(title, []).append((puzzle, problem))
    return parts


def _read(spec: ProblemSet) -> list[tuple[Origin, Problem]]:
    named = {"question": spec.question, "gold": spec.answer, "choices": spec.choices}
    layout = Layout(**named, kind=spec.kind, in_problem_set=True)
    rows = _rows(spec, layout)
    if spec.kind in (None, "choice"):
        rows = [with_shuffled_choices(row, layout, spec.seed) for row in rows]
    usable = usable_problems(rows, layout)
    if again := repeats(usable):
        place = rows[min(again)].place
        log.warning(f"{len(again)} repeated question(s) count once; the first is {place}.")
    problems: list[tuple[Origin, Problem]] = [
        (rows[index], problem) for index, problem in usable.items() if index not in again
    ]
    if spec.sample is None:
        return problems
    if spec.sample > len(problems):
        log.warning(f"{spec.title} has only {len(problems)} problems, not {spec.sample}.")
    order = np.random.default_rng(spec.seed).permutation(len(problems))  # as `Dataset.shuffle`
    return [problems[index] for index in order[: spec.sample]]


def _rows(spec: ProblemSet, layout: Layout) -> list[Row]:
    if as_utf8(spec.title) != spec.title:
        raise StudyError(f"{as_utf8(spec.source)}: the name is not UTF-8 text. Rename the file.")
    header = layout.columns("question"), layout.advice("question")
    if spec.is_file:
        return read_rows(Path(spec.source), *header)
    if spec.source == "gsm8k" and (local := os.environ.get("COTSTUDY_GSM8K")):
        return read_rows(Path(local).expanduser(), *header)
    from cotstudy.files.hub import hub_rows  # slow to import

    source = ("openai/gsm8k", "main") if spec.source == "gsm8k" else (spec.source, spec.config)
    return hub_rows(*source, spec.split)
