"""A comparison's tables, before they are printed, drawn or saved."""

from dataclasses import replace

from cotstudy.compare.comparison import Comparison
from cotstudy.report.tables import estimates, tests
from cotstudy.report.tables.table import Count, Table

__all__ = ["Count", "Table", "tables"]

VOTES = "Of a vote, only one sample counts here: the first that gave the winning answer."


def tables(c: Comparison) -> dict[str, Table]:
    """Those that have rows, by name. The main one is the first."""
    main, *tested = tests.tables(c)
    every = [main, *estimates.of_accuracy(c), *tested, *estimates.of_measures(c)]
    votes = f" {VOTES}" if c.select("accuracy_by_votes") else ""
    every += [replace(each, note=(each.note + votes).strip()) for each in estimates.of_chains(c)]
    every += estimates.of_cost(c)
    return {table.name: table for table in every if table.rows}
