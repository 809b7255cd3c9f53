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
    chain_tables = estimates.chain_tables(comparison)
    notes = []
    if any(len(repeat.rows) > 1 for arm in comparison.arms for repeat in arm.repeats):
        notes.append(MAJORITY_VOTE_NOTE)
    if any(arm.has_repeats for arm in comparison.arms):
        notes.append(REPEATS_NOTE)
    chain_tables = [
        replace(table, note=" ".join([table.note, *notes]).strip()) for table in chain_tables
    ]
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
