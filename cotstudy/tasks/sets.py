"""An experiment's problem sets, loaded."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cotstudy.errors import StudyError, Unreachable
from cotstudy.files.row import Row, column_name
from cotstudy.files.tables import read_rows
from cotstudy.records import Problem
from cotstudy.settings import ProblemSet
from cotstudy.tasks import arithmetic
from cotstudy.tasks.rows import GOLD_COLUMNS, QUESTION_COLUMNS, read_problem, without_repeats

log = logging.getLogger(__name__)

SUPPLY_GSM8K = (
    "To supply it, save grade_school_math/data/test.jsonl from "
    "https://github.com/openai/grade-school-math and set COTSTUDY_GSM8K to its path."
)


@dataclass(frozen=True)
class LoadedProblems:
    problems: list[Problem]
    missing: Sequence[str] = ()  # the sets that could not be downloaded
    limit: int | None = None  # None if it left nothing out


def load_problems(sets: Sequence[ProblemSet], limit: int | None) -> LoadedProblems:
    problems: dict[str, Problem] = {}
    missing, is_cut = [], False
    for problem_set in sets:
        try:
            whole = _load(problem_set)
        except Unreachable as error:
            if problem_set.source != "gsm8k":
                raise
            log.warning(f"GSM8K is missing, so it is left out. {error} {SUPPLY_GSM8K}")
            missing.append(problem_set.title)
            continue
        is_cut |= len(whole[:limit]) < len(whole)
        new = [problem for problem in whole[:limit] if problem.id not in problems]
        if repeats := len(whole[:limit]) - len(new):
            log.warning(f"{repeats} question(s) of {problem_set.title} are in an earlier set.")
        problems |= {problem.id: replace(problem, problem_set=problem_set.title) for problem in new}
    if not problems:
        raise StudyError("There are no problems to ask.")
    return LoadedProblems(list(problems.values()), missing, limit if is_cut else None)


def _load(spec: ProblemSet) -> list[Problem]:
    if spec.source == "arithmetic":
        return arithmetic.generate(spec.steps, spec.per_step, spec.seed)
    question = [column_name(spec.question)] if spec.question else QUESTION_COLUMNS
    gold = [column_name(spec.answer)] if spec.answer else GOLD_COLUMNS
    read = ((row, read_problem(row, question, gold)) for row in _rows(spec, question))
    problems = [problem for _, problem in without_repeats(read)]
    if spec.sample is None:
        return problems
    if spec.sample > len(problems):
        log.warning(f"{spec.title} has only {len(problems)} problems, not {spec.sample}.")
    order = np.random.default_rng(spec.seed).permutation(len(problems))  # as `Dataset.shuffle`
    return [problems[index] for index in order[: spec.sample]]


def _rows(spec: ProblemSet, header_names: Sequence[str]) -> list[Row]:
    if spec.is_file:
        return read_rows(Path(spec.source), header_names)
    if spec.source == "gsm8k" and (local := os.environ.get("COTSTUDY_GSM8K")):
        return read_rows(Path(local).expanduser(), header_names)
    from cotstudy.files.hub import hub_rows  # slow to import

    source = ("openai/gsm8k", "main") if spec.source == "gsm8k" else (spec.source, spec.config)
    return hub_rows(*source, spec.split)
