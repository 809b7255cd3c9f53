"""Builds a comparison's tables as plain data, which the terminal, the page and the files show."""

from dataclasses import replace

from cotstudy.compare.comparison import Comparison
from cotstudy.report.tables import estimates, fields, tests
from cotstudy.report.tables.table import CountCell, Table

__all__ = ["CountCell", "Table", "tables"]

MAJORITY_VOTE_NOTE = (
    "Of a vote, only one sample counts here: the first that gave the winning answer."
)
REPEATS_NOTE = "A problem counts as one, which its repeats share."


def tables(comparison: Comparison) -> dict[str, Table]:
    """Return the tables that have rows, by name, with the table of verdicts first."""
    chain_tables = _with_counting_notes(comparison, estimates.chain_tables(comparison))
    all_tables = [
        tests.verdict_table(comparison),
        *estimates.accuracy_tables(comparison),
        fields.fields_table(comparison),
        *tests.detail_tables(comparison),
        *estimates.measure_tables(comparison),
        *chain_tables,
        *estimates.cost_tables(comparison),
    ]
    return {table.name: table for table in all_tables if table.rows}


def _with_counting_notes(comparison: Comparison, reply_tables: list[Table]) -> list[Table]:
    """Add notes that say how these tables count a problem which has several replies.

    A problem has several if it was asked repeatedly, or was answered by a vote among samples.
    """
    notes = []
    sample_counts = (len(repeat.rows) for arm in comparison.arms for repeat in arm.repeats)
    if any(sample_count > 1 for sample_count in sample_counts):
        notes.append(MAJORITY_VOTE_NOTE)
    if any(arm.has_repeats for arm in comparison.arms):
        notes.append(REPEATS_NOTE)
    return [replace(table, note=" ".join([table.note, *notes]).strip()) for table in reply_tables]
