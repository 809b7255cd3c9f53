"""Analyses texts that belong to no run. Leaks are looked for in the paper's exemplars."""

from pathlib import Path
from typing import Any

from cotstudy.files.row import Row
from cotstudy.files.tables import read_rows
from cotstudy.prompts.exemplars import wei2022
from cotstudy.prompts.styles import STYLES
from cotstudy.scoring.attempt import Attempt
from cotstudy.tasks.replies import read_replies, table_names
from cotstudy.tasks.rows import Layout, read_problems


def analyze_file(path: Path, layout: Layout | None = None) -> list[dict[str, Any]]:
    """All rows or none: a bad row must not leave half an output behind."""
    layout = layout or Layout()
    return _analyze(read_rows(path, table_names(layout)), layout)


def analyze_row(row: Row, kind: str | None = None) -> dict[str, Any]:
    return _analyze([row], Layout(kind=kind))[0]


def _analyze(table: list[Row], layout: Layout) -> list[dict[str, Any]]:
    """Of several samples, the one that wins the vote."""
    rows, replies = read_replies(table, layout)
    problems = read_problems(rows, layout, may_be_empty=True)
    exemplars = tuple(f"{each.question}\n{STYLES['chain'](each)}" for each in wei2022())
    pairs = zip(problems, replies, strict=True)
    return [Attempt(problem, samples, exemplars).chain.as_dict() for problem, samples in pairs]
