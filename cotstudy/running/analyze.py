"""Analyses texts that belong to no run. Leaks are looked for in the paper's exemplars."""

from pathlib import Path
from typing import Any

from cotstudy import limits
from cotstudy.files.harnesses import answered_rows
from cotstudy.files.row import Row
from cotstudy.files.tables import read_rows
from cotstudy.prompts.exemplars import wei2022
from cotstudy.prompts.styles import STYLES
from cotstudy.records import Reply, Segment
from cotstudy.scoring.attempt import Attempt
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


def table_names(layout: Layout) -> list[str]:
    return [*layout.columns("question"), *layout.columns("text"), "prediction"]


def read_replies(table: list[Row], layout: Layout) -> tuple[list[Row], list[list[Reply]]]:
    """Each problem's row, and its samples."""
    text, names = layout.columns("text"), table[0].cells.keys()
    # Beside a reply, a prediction is the answer that another tool found in it.
    if not layout.text and "prediction" in names and not names & set(text):
        text = ["prediction"]
    answered = answered_rows(table, text, layout.columns("gold"))
    for row, texts in answered:
        if not 1 <= len(texts) <= limits.SAMPLES:
            raise row.error(
                f"there are {len(texts)} texts, and a vote takes 1 to {limits.SAMPLES}."
            )
    replies = [[Reply([Segment(text, generated=True)]) for text in texts] for _, texts in answered]
    return [row for row, _ in answered], replies
