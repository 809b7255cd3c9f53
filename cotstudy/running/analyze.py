"""Analyses texts that belong to no run. Leaks are looked for in the paper's exemplars."""

from pathlib import Path
from typing import Any

from cotstudy.chains.analysis import Chain, Context
from cotstudy.files.row import Row
from cotstudy.files.tables import read_rows
from cotstudy.prompts.exemplars import wei2022
from cotstudy.prompts.styles import STYLES
from cotstudy.tasks.rows import GOLD_COLUMNS, TEXT_COLUMNS, read_gold, read_question


def analyze_file(path: Path) -> list[dict[str, Any]]:
    """All rows or none: a bad row must not leave half an output behind."""
    return [analyze_row(row) for row in read_rows(path, TEXT_COLUMNS)]


def analyze_row(row: Row) -> dict[str, Any]:
    row.require_column(TEXT_COLUMNS)
    written = row.text(GOLD_COLUMNS).strip()
    gold, steps = read_gold(row, written) if written else (None, ())
    exemplars = tuple(f"{each.question}\n{STYLES['chain'](each)}" for each in wei2022())
    context = Context(read_question(row), gold, steps, exemplars)
    return Chain(row.text(TEXT_COLUMNS), context).as_dict()
