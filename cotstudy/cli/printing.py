"""Prints comparisons, tables and single replies in the terminal. `report/` supplies the words."""

import textwrap
from collections.abc import Iterable, Sequence

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from cotstudy.cli.terminal import out, say
from cotstudy.compare.comparison import Comparison
from cotstudy.compare.overview import Summary
from cotstudy.printable import printable
from cotstudy.reader import highlighted_pieces, readable
from cotstudy.report.answer import (
    first_screen_verdicts,
    headline_verdicts,
    secondary_verdicts,
)
from cotstudy.report.findings import exploratory_findings, what_was_compared
from cotstudy.report.mixtures import mixture_verdicts
from cotstudy.report.question import cost_matters
from cotstudy.report.tables import Table, tables
from cotstudy.report.tables.table import min_column_width
from cotstudy.report.verdicts import Verdict, secondary_model_verdicts
from cotstudy.scoring.attempt import Attempt

COLUMN_GAP = 3
PROSE_WIDTH = 32  # A cell with more characters is prose, which may wrap.
UNLIMITED_WIDTH = 1000  # Output to a file has no width to fit.
# For each type of highlight in a reply, this gives its colour and the note that follows it.
HIGHLIGHT_STYLES = {
    "plain": ("", ""),
    "true": ("green", " [true]"),
    "false": ("red", " [false: {}]"),
    "leak": ("magenta", " [from {}]"),
}


def print_comparison(comparison: Comparison, everything: bool) -> None:
    """Print a comparison, beginning with the verdicts that answer the experiment's question.

    By default about one screen is printed: the main verdicts in short, and a few tables. With
    `everything`, which is `--all`, every verdict is printed in full, and so is every table.
    """
    heading_parts = [part for part in (comparison.name, comparison.description) if part]
    _say_wrapped(": ".join(heading_parts), "bold")
    _say_wrapped(what_was_compared(comparison))
    # A note, such as that the experiment's file has an error, bears on everything below it.
    _print_list(comparison.notes, prefix="Warning: ", style="yellow")
    say()
    answer, other_verdicts = _answer_and_other_verdicts(comparison)
    if everything:
        _print_list([*answer, *other_verdicts])
    else:
        _print_list(map(_without_details, answer))
    unprinted_tables = tables(comparison)
    for name in _first_screen_tables(comparison):
        if name in unprinted_tables:
            print_table(unprinted_tables.pop(name))
    further_findings = [*secondary_verdicts(comparison), *exploratory_findings(comparison)]
    has_text_below_tables = comparison.test_caveats or further_findings or not everything
    if has_text_below_tables:
        say()
    if not everything:
        _print_list(map(_without_details, other_verdicts))
    _print_list(comparison.test_caveats, prefix="Warning: ", style="yellow")
    if everything:
        _print_list(further_findings)
        for table in unprinted_tables.values():
            print_table(table)
    else:
        models = "model against model, " if secondary_model_verdicts(comparison) else ""
        say(f"For the rest ({models}intervals, p-values, chains, cost), add --all.", "dim")


def _first_screen_tables(comparison: Comparison) -> list[str]:
    """Return the names of the tables that `compare` prints without `--all`, if they exist."""
    # These tables have the tests, the accuracy by field of a JSON answer, and each judge's
    # agreement with the user's labels.
    names = ["verdicts", "fields", "judges"]
    unclear_answer_shares = [
        *comparison.means("answer_guessed").values(),
        *comparison.means("no_answer").values(),
    ]
    grader = comparison.measures.get(comparison.grader or "")
    is_judged = grader is not None and grader.judge is not None
    # The table "answers" shows how often an answer was guessed or missing. That does not matter if
    # a judge model does the grading, since a judge reads the whole reply.
    if not is_judged and any(share.value for share in unclear_answer_shares):
        names.append("answers")
    if comparison.by:  # The user split the problems into groups with --by.
        names += ["groups", "exploratory"]
    cost_names = (name for _, name in comparison.estimates_on("cost"))
    has_latency = any("latency" in name for name in cost_names)
    if cost_matters(comparison) or has_latency:
        names += ["spending", "thinking"]
    return names


def _answer_and_other_verdicts(comparison: Comparison) -> tuple[list[Verdict], list[Verdict]]:
    """Split the main verdicts into those that answer the experiment's question, and the others.

    The first group has the verdicts at the top of the HTML report. With `--by`, it also has the
    verdict on which setting to use for each group of problems.
    """
    answering_claims = {
        verdict.claim
        for verdict in [*first_screen_verdicts(comparison), *mixture_verdicts(comparison)]
    }
    verdicts = headline_verdicts(comparison)
    answer = [verdict for verdict in verdicts if verdict.claim in answering_claims]
    other_verdicts = [verdict for verdict in verdicts if verdict.claim not in answering_claims]
    return answer, other_verdicts


def _without_details(verdict: Verdict) -> Verdict:
    return Verdict(verdict.claim, verdict.evidence)


def print_verdicts(comparison: Comparison) -> None:
    """Print what was compared, any warnings, and then the main verdicts."""
    _say_wrapped(what_was_compared(comparison))
    _print_list(comparison.warnings, prefix="Warning: ", style="yellow")
    _print_list(map(_without_details, headline_verdicts(comparison)))


def print_closing(comparison: Comparison) -> None:
    """Print the verdicts at the end of `cotstudy run`.

    The first verdict answers the experiment's question. It is printed last, where the user looks
    when the command ends.
    """
    say()
    _say_wrapped(what_was_compared(comparison))
    _print_list(comparison.warnings, prefix="Warning: ", style="yellow")
    answer, *other_verdicts = headline_verdicts(comparison)
    _print_list(map(_without_details, [*other_verdicts, answer]))


def _print_list(sentences: Iterable[object], prefix: str = "- ", style: str | None = None) -> None:
    for sentence in sentences:
        _say_wrapped(f"{prefix}{sentence}", style, indent="  ")


def _say_wrapped(text: str, style: str | None = None, indent: str = "") -> None:
    """Print text, wrapped between words on a terminal. In a file it stays one line."""
    if out.is_terminal:
        text = textwrap.fill(text, out.width, subsequent_indent=indent, break_on_hyphens=False)
    say(text, style)


def print_table(table: Table) -> None:
    """Print a table. One that is too wide is split by columns, into parts below each other."""
    columns = list(zip(*table.as_text_rows(), strict=True))  # Each begins with its heading.
    console = out if out.is_terminal else Console(width=UNLIMITED_WIDTH)
    say(f"\n{table.title}", "bold")
    min_widths = [min_column_width(column, PROSE_WIDTH) for column in columns]
    widths_with_gaps = [width + COLUMN_GAP for width in min_widths]
    room = console.width + COLUMN_GAP  # The last column needs no gap after it.
    for part_number, indices in enumerate(table.column_indices_by_part(widths_with_gaps, room)):
        if part_number > 0:
            console.print()
        part_columns = [columns[index] for index in indices]
        part_min_widths = [min_widths[index] for index in indices]
        console.print(_rich_table(part_columns, part_min_widths, console.width))
    if table.note:
        _say_wrapped(table.note, "dim")


def _rich_table(
    columns: Sequence[Sequence[str]], min_widths: Sequence[int], screen_width: int
) -> rich.table.Table:
    """Lay out columns, each of which begins with its heading.

    If they are too wide for the screen, the narrow ones get fixed widths, so that the prose wraps.
    """
    longest_cells = [max(map(len, column)) for column in columns]
    unwrapped_width = sum(longest_cells) + COLUMN_GAP * (len(columns) - 1)
    must_wrap = unwrapped_width > screen_width
    headings, *rows = zip(*columns, strict=True)
    rich_table = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading, min_width in zip(headings, min_widths, strict=True):
        fixed_width = min_width if must_wrap and min_width < PROSE_WIDTH else None
        rich_table.add_column(Text(heading), overflow="fold", width=fixed_width)
    for row in rows:
        rich_table.add_row(*map(Text, row))
    return rich_table


def print_overview(summaries: Iterable[Summary]) -> None:
    """Print the table of `cotstudy list`: each experiment, and how many of its runs are done."""
    rows = []
    for summary in summaries:
        planned_runs = summary.runs
        if planned_runs:
            runs_done = f"{summary.finished} of {planned_runs}"
        else:  # It has no experiment file that plans any.
            runs_done = f"{summary.finished} imported"
        if summary.partial:  # These runs finished, but on only some of the problems.
            runs_done += f", {summary.partial} in part"
        status = runs_done if summary.is_valid else "invalid"
        rows.append([summary.name, status, summary.description])
    print_table(Table("experiments", "Experiments", ["Name", "Runs done", "Question"], rows))


def print_attempt(attempt: Attempt) -> None:
    """Print a reply as written and highlighted, its answers, and any phrases from the exemplars."""
    chain = attempt.chain
    pieces = highlighted_pieces(chain)
    highlighted_text = Text()
    for piece in pieces:
        if piece.kind == "loop":  # The repeated text is replaced by a short note.
            highlighted_text.append(f" [loop {piece.note}]", "yellow")
        else:
            style, note_format = HIGHLIGHT_STYLES[piece.kind]
            highlighted_text.append(printable(piece.text) + note_format.format(piece.note), style)
    say(f"Reply: {chain.text.strip()}\n")
    if any(piece.kind != "plain" for piece in pieces):
        out.print(Text("Marked:") + highlighted_text + "\n", soft_wrap=True)
    # The second answer is what the chain would give if its arithmetic were corrected.
    answers_by_label = {"Answer": chain.answer, "With the calculator": chain.calculator_answer}
    for label, answer in answers_by_label.items():
        say(f"{label}: {'none' if answer is None else readable(answer)}")
    for leak in chain.leaks:
        for exemplar_number in leak.sources:
            exemplar = attempt.context.exemplars[exemplar_number - 1]  # They count from 1.
            question, _, _ = exemplar.partition("\n")
            say(f'Leak: "{leak.phrase}", from exemplar {exemplar_number}: {question}')
