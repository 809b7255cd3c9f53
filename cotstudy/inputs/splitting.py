"""Splits the rows of a file that holds several models or conditions into the rows of each run."""

from collections import defaultdict
from dataclasses import dataclass

from cotstudy import limits
from cotstudy.errors import StudyError
from cotstudy.table_row import InputRow, column_name

DEFAULT_CONDITION = "standard"  # An experiment without a file takes this as its control.


@dataclass(frozen=True)
class RunNaming:
    """How the user names an import's runs: by one name for all rows, or by a column."""

    model: str | None = None
    condition: str | None = None
    model_column: str | None = None
    condition_column: str | None = None


def rows_by_run(rows: list[InputRow], naming: RunNaming) -> dict[tuple[str, str], list[InputRow]]:
    """Group a file's rows by the model and condition that they belong to, in the file's order.

    `naming` has the names that the user gave, or the columns that hold them.
    """
    models = _name_of_each_row(rows, "model", naming.model, naming.model_column)
    condition = naming.condition
    are_models_from_column = naming.model is None
    has_condition = (
        condition is not None
        or naming.condition_column is not None
        or rows[0].has_column("condition")
    )
    if are_models_from_column and not has_condition:
        condition = DEFAULT_CONDITION  # A file that only compares models needs no condition.
    conditions = _name_of_each_row(rows, "condition", condition, naming.condition_column)

    groups = defaultdict(list)
    for model, condition, row in zip(models, conditions, rows, strict=True):
        groups[model, condition].append(row)
    if len(groups) > limits.RUNS:
        raise StudyError(
            f"These rows would make {len(groups)} runs, over the limit of {limits.RUNS}. "
            "Check the columns that name their models and conditions."
        )
    return dict(groups)


def _name_of_each_row(
    rows: list[InputRow], role: str, name: str | None, column: str | None
) -> list[str]:
    """Return each row's model or condition, as `role` says.

    That is `name` if the user gave one. Otherwise it is the row's cell in `column`, which by
    default is the column called `model` or `condition`.
    """
    if name is not None and column is not None:
        raise StudyError(f"Give either --{role} or --{role}-column, and not both.")
    if name is not None:
        return [name] * len(rows)
    columns = [column_name(column or role)]
    if not rows[0].present_columns(columns) and column is None:
        raise StudyError(
            f"Say which {role} this file holds with --{role}. If it holds several, name the "
            f"column that tells them apart with --{role}-column."
        )
    return [row.required_text(columns) for row in rows]
