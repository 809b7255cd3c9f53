"""A comparison in the terminal."""

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from cotstudy.cli.terminal import out, say
from cotstudy.compare.comparison import Comparison
from cotstudy.report.tables import Table, tables


def print_comparison(comparison: Comparison) -> None:
    say(": ".join(filter(None, [comparison.experiment, comparison.description])), "bold")
    for table in tables(comparison).values():
        print_table(table)
    say("\nWhat the evidence supports", "bold")
    for note in comparison.notes:
        say(f"- Note: {note}", "yellow")
    for finding in comparison.findings:
        say(f"- {finding}")


def print_table(table: Table) -> None:
    header, *rows = table.as_text()
    drawn = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in header:
        drawn.add_column(Text(heading), overflow="fold")
    for row in rows:
        drawn.add_row(*map(Text, row))
    say(f"\n{table.title}", "bold")
    (out if out.is_terminal else Console(width=200)).print(drawn)  # a file has no width to fit
    if table.note:
        say(table.note, "dim")
