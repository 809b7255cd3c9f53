"""Defines the table of accuracy by field, for answers of the kind `json`."""

from cotstudy.compare.comparison import Comparison
from cotstudy.report.tables.table import Table, interval_cell
from cotstudy.scoring.fields import NO_EXTRA_FIELD

NOTE = (
    "A field counts on the problems whose gold has it, and is wrong in a reply without valid JSON. "
    "To test the share of right fields, use --measure right_fields."
)


def fields_table(comparison: Comparison) -> Table:
    """Tabulate the accuracy of JSON answers, with a row for each field and a column for each run.

    Two rows follow the fields. `NO_EXTRA_FIELD` is the share of answers that add no field to those
    of the gold answer. The last row is the mean share of an answer's fields that are right.
    """
    accuracies = comparison.estimates_on("accuracy_by_field")
    arms = list(dict.fromkeys(arm for arm, _ in accuracies))
    field_names = list(dict.fromkeys(name for _, name in accuracies))
    field_names.sort(key=lambda name: name == NO_EXTRA_FIELD)  # Move that one name to the end.
    rows = [
        [name, *(interval_cell(accuracies.get((arm, name))) for arm in arms)]
        for name in field_names
    ]
    if rows:
        shares = comparison.means("right_fields")
        rows.append(["(share of right fields)", *(interval_cell(shares.get(arm)) for arm in arms)])
    headings = ["Field", *map(comparison.name_of, arms)]
    return Table("fields", "Accuracy by field (95%)", headings, rows, NOTE)
