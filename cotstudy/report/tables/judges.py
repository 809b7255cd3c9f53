"""Builds the table of the judges, and of other measures that the user's labels check."""

from cotstudy.compare.comparison import Comparison
from cotstudy.report.tables.columns import Column, fraction_cell, problem_count_cell
from cotstudy.report.tables.table import Table, TableRow

COLUMNS = {
    "Gave no verdict": Column(
        topic="judges", name="missing", make_cell=problem_count_cell, links_to_tag="missing:{group}"
    ),
    "Agrees with your labels": Column(topic="judges", name="agreement", make_cell=fraction_cell),
    "Agreement (95%)": Column(topic="judges", name="agreement"),
    "Where you said yes (95%)": Column(topic="judges", name="agreement_on_yes"),
    "Where you said no (95%)": Column(topic="judges", name="agreement_on_no"),
}


def judges_table(comparison: Comparison) -> Table:
    """Tabulate how often each judge model said neither yes nor no, and agreement with the user.

    The agreement is between a yes-no measure and the user's own labels of some replies. "Judge saw"
    is either the whole reply, or only the final part that follows the thinking.
    """
    arms_and_measures = dict.fromkeys(
        (arm, measure) for arm, measure, _ in comparison.estimates_on("judges")
    )
    rows = []
    for arm, measure in arms_and_measures:
        label = comparison.measures[measure].label
        row: TableRow = {"Run": comparison.name_of(arm), "Measure": label}
        for heading, column in COLUMNS.items():
            row[heading] = column.cell(comparison, arm, measure)
        row["Judge saw"] = ""  # A measure may have the user's labels and no judge.
        if judge := arm.results[0].measures[measure].judge:
            row["Judge saw"] = "whole reply" if judge.sees_thinking else "final part"
        rows.append(row)
    return Table.from_rows("judges", "Judges and your labels", rows, _questions_note(comparison))


def _questions_note(comparison: Comparison) -> str:
    """Quote each judge's question. If the runs were judged by different ones, quote them all."""
    sentences = [
        f"The judge “{name}” was asked: “{measure.judge.ask}”"
        for arm in comparison.arms
        for name, measure in arm.results[0].measures.items()
        if measure.judge
    ]
    return " ".join(dict.fromkeys(sentences))
