"""A comparison's tables, before they are printed, drawn or saved."""

from cotstudy.compare.comparison import Comparison
from cotstudy.report.tables import estimates, tests
from cotstudy.report.tables.table import Count, Table

__all__ = ["Count", "Table", "tables"]


def tables(c: Comparison) -> dict[str, Table]:
    """Those that have rows, by name. The main one is the first."""
    main, *tested = tests.tables(c)
    every = [main, *estimates.of_accuracy(c), *tested, *estimates.of_measures(c)]
    every += [*estimates.of_chains(c), *estimates.of_cost(c)]
    return {table.name: table for table in every if table.rows}
