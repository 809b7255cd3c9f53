"""The kinds of cell that the tables share. An unknown value is an empty cell."""

from cotstudy.compare.summary import Summary
from cotstudy.report.tables.table import Cell, Count
from cotstudy.report.wording import p_value, percent
from cotstudy.stats.estimates import Estimate


def number(value: float | None, form: str = "{:.1%}") -> Cell:
    return Cell("") if value is None else Cell(form.format(value), numbers={"value": value})


def p_cell(p: float | None) -> Cell:
    return Cell("") if p is None else Cell(p_value(p), numbers={"value": p})


def interval(mean: Estimate | None) -> Cell:
    if mean is None:
        return Cell("")
    return Cell(percent(mean), numbers={"value": mean.value, "low": mean.low, "high": mean.high})


def fraction(mean: Estimate) -> Cell:
    return Cell(f"{mean.count:.0f}/{mean.of:.0f}", numbers={"count": mean.count, "of": mean.of})


def count(run: Summary, shown: int | Cell, tag: str, problem_set: str | None = None) -> Count:
    numbers = shown.numbers if isinstance(shown, Cell) else {}
    return Count(str(shown), run.model, run.condition, tag, problem_set, numbers=numbers)


def measured(run: Summary, name: str) -> Cell:
    return count(run, fraction(run.measures[name]), name) if name in run.measures else Cell("")
