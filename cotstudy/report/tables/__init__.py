"""A comparison's tables, before they are printed, drawn or saved."""

from cotstudy.compare.comparison import Comparison
from cotstudy.report.tables import chains, runs, tests
from cotstudy.report.tables.table import Count, Table

__all__ = ["Count", "Table", "tables"]

BUILDERS = (
    *(tests.verdicts, runs.accuracy, tests.primary, tests.models, tests.gains, tests.calculator),
    *(tests.exploratory, runs.by_set, runs.votes, runs.sweeps, runs.seeds),
    *(chains.replies, chains.equations, chains.edits, chains.trace, chains.guided),
    *(chains.errors, chains.leaks, runs.cost, runs.tokens, tests.predictions),
)


def tables(comparison: Comparison) -> dict[str, Table]:
    """Those that have rows, by name."""
    return {table.name: table for build in BUILDERS if (table := build(comparison)).rows}
