"""Results as the terminal shows them."""

from collections.abc import Iterable

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from cotstudy.chains.marks import marked
from cotstudy.chains.numbers import readable
from cotstudy.cli.terminal import out, say
from cotstudy.compare.comparison import Comparison
from cotstudy.compare.overview import Status
from cotstudy.printable import printable
from cotstudy.report.findings import descriptions, notes, what_was_compared
from cotstudy.report.tables import Table, tables
from cotstudy.report.verdicts import model_verdicts, verdicts
from cotstudy.scoring.attempt import Attempt

MARKS = {
    "plain": ("", ""),
    "true": ("green", " [true]"),
    "false": ("red", " [false: {}]"),
    "leak": ("magenta", " [from {}]"),
}


def print_comparison(comparison: Comparison, everything: bool) -> None:
    """One screen with the answer first. With `everything`, all the rest follows."""
    say(": ".join(filter(None, [comparison.experiment, comparison.description])), "bold")
    say(f"{what_was_compared(comparison)}\n")
    _print_list(verdicts(comparison))
    main, *others = tables(comparison).values()
    print_table(main)
    say()
    _print_list(notes(comparison), "Warning: ", "yellow")
    if everything:
        _print_list(model_verdicts(comparison) + descriptions(comparison))
        for table in others:
            print_table(table)
    else:
        models = "model against model, " * bool(comparison.model_tests)
        say(f"For the rest ({models}p-values, chains, cost), add --all.", "dim")


def print_verdicts(comparison: Comparison) -> None:
    say(what_was_compared(comparison))
    _print_list(notes(comparison), "Warning: ", "yellow")
    _print_list(verdicts(comparison))


def _print_list(sentences: list[str], start: str = "- ", style: str | None = None) -> None:
    for sentence in sentences:
        say(start + sentence, style)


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


def print_overview(statuses: Iterable[Status]) -> None:
    rows = []
    for each in statuses:
        done = f"{each.finished} of {each.runs}" if each.runs else f"{each.finished} imported"
        done += f", {each.partial} in part" if each.partial else ""
        rows.append([each.name, done if each.is_valid else "invalid", each.description])
    print_table(Table("experiments", "Experiments", ["Name", "Runs done", "Question"], rows))


def print_attempt(attempt: Attempt) -> None:
    """The reply as written, then again with its marks, then what follows from it."""
    chain, line = attempt.chain, Text()
    pieces = marked(chain)
    for piece in pieces:
        if piece.kind == "loop":
            line.append(f" [loop {piece.note}]", "yellow")
        else:
            style, note = MARKS[piece.kind]
            line.append(printable(piece.text) + note.format(piece.note), style)
    say(f"Reply: {chain.text.strip()}\n")
    if any(piece.kind != "plain" for piece in pieces):
        out.print(Text("Marked:") + line + "\n", soft_wrap=True)
    for label, value in ("Answer", chain.answer), ("With the calculator", chain.calculator_answer):
        say(f"{label}: {'none' if value is None else readable(value)}")
    for leak in chain.leaks:
        for source in leak.sources:
            question = chain.context.exemplars[source - 1].partition("\n")[0]
            say(f'Leak: "{leak.phrase}", from exemplar {source}: {question}')
