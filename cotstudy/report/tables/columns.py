"""Fills a table from a comparison's estimates, given a description of each column.

An estimate's key is its arm, a topic, any groups, and perhaps a name. A row fixes the arm and
the groups, and a `Column` fixes the topic and the name.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.study import Arm
from cotstudy.report.repeats import format_count
from cotstudy.report.tables.table import (
    Cell,
    CountCell,
    Table,
    TableRow,
    interval_cell,
    number_cell,
)
from cotstudy.report.wording import counted, format_mean, format_p_value, format_value
from cotstudy.scoring.estimates import Key
from cotstudy.stats.estimates import Estimate
from cotstudy.stats.percent import format_percent


def mean_cell(mean: Estimate) -> Cell:
    """Show a mean without its interval."""
    return Cell(format_mean(mean), numbers={"value": mean.value})


def fraction_cell(share: Estimate) -> Cell:
    """Show a share as its counts, such as "12/30", or "12.4/30" with repeats."""
    return Cell(
        f"{format_count(share.count)}/{share.denominator:.0f}",
        numbers={"count": share.count, "of": share.denominator},
    )


def share_and_fraction_cell(share: Estimate) -> Cell:
    """Show a share in percent and as its counts, such as "40.0% (12/30)"."""
    numbers = {"value": share.value, "count": share.count, "of": share.denominator}
    return Cell(f"{format_mean(share)} ({fraction_cell(share)})", numbers=numbers)


def amount_cell(estimate: Estimate) -> Cell:
    """Show an estimate's value in its own unit, and not as a percentage."""
    return number_cell(estimate.value, lambda value: format_value(value, is_amount=True))


def sample_size_cell(mean: Estimate) -> Cell:
    """Show how many values a mean is taken over."""
    return Cell(f"{mean.denominator:.0f}")


def problem_count_cell(count: Estimate) -> Cell:
    """Show a number of problems, which is a fraction where only some repeats count."""
    return number_cell(count.value, format_count)


def p_value_cell(estimate: Estimate) -> Cell:
    return number_cell(estimate.value, format_p_value)


def formatted_cell(template: str) -> Callable[[Estimate], Cell]:
    """Return a function that shows an estimate's value through a template such as "{:.2f} s"."""
    return lambda estimate: number_cell(estimate.value, template.format)


integer_cell = formatted_cell("{:,.0f}")


def percent_cell(share: Estimate) -> Cell:
    return number_cell(share.value, format_percent)


def with_sample_size(cell: Cell, mean: Estimate, arm: Arm) -> Cell:
    """Add "of 54 problems" to the cell of a mean that leaves out some of its arm's problems."""
    if mean.denominator == len(arm.results):
        return cell
    text = f"{cell.text} of {counted(round(mean.denominator), 'problem')}"
    return replace(cell, text=text, numbers={**cell.numbers, "of": mean.denominator})


def with_unknown_count(cell: Cell, share: Estimate, arm: Arm) -> Cell:
    """Add "4 unknown" to a cell such as "0/20", if its run has more problems than it covers."""
    unknown_count = len(arm.results) - round(share.denominator)
    return replace(cell, text=f"{cell.text}, {unknown_count} unknown") if unknown_count else cell


class Column(NamedTuple):
    """A description of a table's column: which estimate it shows for each row, and how."""

    topic: str  # such as "measures" or "cost"
    name: Any = None  # the last part of the key, if the row's groups do not complete it
    make_cell: Callable[[Estimate], Cell] = interval_cell
    # The explorer's tag for the problems that a cell counts, if it is to link to them.
    # "{group}" in it stands for the row's group, and "{name}" for the name, as in "error:{name}".
    links_to_tag: str = ""
    # This adds a note such as "of 54 problems" if an estimate leaves out some of the problems.
    add_coverage_note: Callable[[Cell, Estimate, Arm], Cell] | None = None

    def cell(self, comparison: Comparison, arm: Arm, *groups: Any) -> Cell:
        """Return this column's cell in the row of an arm and any groups, such as a judge's name.

        The cell is empty if there is no such estimate. If the column has a tag, the cell is a link
        that filters the report's list of replies to those with that tag.
        """
        # Within its topic, an estimate's key is the row's groups, followed by the column's `name`
        # if it has one.
        key = groups if self.name is None else (*groups, self.name)
        estimate = comparison.estimate_of(arm, self.topic, *key)
        if estimate is None:
            return Cell("")
        cell = self.make_cell(estimate)
        if self.add_coverage_note:
            cell = self.add_coverage_note(cell, estimate, arm)
        group = groups[0] if groups else None
        # A template such as "leak:{group}" becomes the tag of this row.
        tag = self.links_to_tag.format(group=group, name=self.name)
        if not tag:
            return cell
        # A row for one problem set links only to the replies in that set.
        problem_set = group if self.topic == "accuracy_by_set" else None
        return CountCell(cell.text, arm, tag, problem_set, numbers=cell.numbers)


def mean_column(measure: str, make_cell: Callable[[Estimate], Cell] = interval_cell) -> Column:
    """Describe a column that shows each run's mean of a measure, by default with its interval."""
    return Column(
        topic="measures", name=measure, make_cell=make_cell, add_coverage_note=with_sample_size
    )


def count_column(measure: str) -> Column:
    """Describe a column that counts the problems where a yes-no measure holds, with a link."""
    return Column(topic="measures", name=measure, make_cell=fraction_cell, links_to_tag=measure)


def stop_reason_column(measure: str) -> Column:
    """Describe a column that counts replies that ended in one way, as in "3/20, 4 unknown".

    An imported reply may not say how it ended, and then counts as unknown.
    """
    return count_column(measure)._replace(add_coverage_note=with_unknown_count)


def estimate_rows_by_key(
    comparison: Comparison, columns: Mapping[str, Column], group_headings: Sequence[str] = ()
) -> dict[Key, TableRow]:
    """Return a table's rows: one for each arm, or for each arm and group, such as a judge.

    A row's key is its arm and then one group for each of `group_headings`. For example, the
    headings ["Judge"] give the keys (arm, judge). A row is left out if its first column is empty.
    """
    first_column = next(iter(columns.values()))
    row_key_length = 1 + len(group_headings)
    # An estimate's key begins with its row's key, and may end with a column's name.
    estimate_keys = comparison.estimates_on(first_column.topic).keys()
    row_keys = dict.fromkeys(key[:row_key_length] for key in estimate_keys)
    rows: dict[Key, TableRow] = {}
    for row_key in row_keys:
        arm, *groups = row_key
        if not first_column.cell(comparison, arm, *groups).text:
            continue
        row: TableRow = {"Run": comparison.name_of(arm)}
        for heading, group in zip(group_headings, groups, strict=True):
            row[heading] = str(group)
        for heading, column in columns.items():
            row[heading] = column.cell(comparison, arm, *groups)
        rows[row_key] = row
    return rows


def estimate_table(
    comparison: Comparison,
    name: str,
    title: str,
    columns: Mapping[str, Column],
    group_headings: Sequence[str] = (),
    note: str = "",
) -> Table:
    """Build a table with a row for each arm or, given `group_headings`, for each of its groups."""
    rows = estimate_rows_by_key(comparison, columns, group_headings)
    return Table.from_rows(name, title, list(rows.values()), note)
