"""Resolves an entry of an experiment's `labels`, and reads the sheets that it names."""

from collections.abc import Sequence
from pathlib import Path

from cotstudy.errors import StudyError
from cotstudy.inputs.files.tables import read_rows
from cotstudy.scoring.labels import LabelSource, read_label
from cotstudy.settings import FILE_SUFFIXES

ID_COLUMN = "reply_id"
LABEL_COLUMN = "label"
SHEET_ADVICE = " `cotstudy label` writes such a sheet."


def resolve_label_source(names: Sequence[str], experiment_folder: Path) -> LabelSource:
    """Return where to find the user's own yes/no labels of replies, which check one measure.

    `names` is what the experiment's file lists for that measure. It is either one column of the
    problems, such as ["is_polite"], or spreadsheets, such as ["labels.csv"]. Spreadsheets are read
    now, and their paths start from `experiment_folder`.
    """
    are_sheets = all(Path(name).suffix.lower() in FILE_SUFFIXES for name in names)
    if are_sheets:
        paths = [experiment_folder / Path(name).expanduser() for name in names]
        return LabelSource(by_reply_id=_read_sheets(paths))
    if len(names) > 1:
        raise StudyError("name one column, or files such as labels.csv.")
    return LabelSource(column=names[0])


def _read_sheets(paths: Sequence[Path]) -> dict[str, bool]:
    """Return the labels in the sheets, by the id of their reply. Blank labels are left out."""
    labels: dict[str, bool] = {}
    for path in paths:
        for row in read_rows(path, [ID_COLUMN], SHEET_ADVICE):
            row.require_column([LABEL_COLUMN], SHEET_ADVICE)
            cell = row.text([LABEL_COLUMN]).strip()
            if not cell:
                continue
            label = read_label(cell)
            if label is None:
                raise row.error(f"the label '{cell[:50]}' must be yes, no or blank.")
            labelled_id = row.required_text([ID_COLUMN]).lower()
            if labels.setdefault(labelled_id, label) != label:
                raise row.error("an earlier row gives this reply the opposite label. Keep one.")
    return labels
