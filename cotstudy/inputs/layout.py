"""Which column of a user's table plays which role, and what is kept of the other columns.

A role is what a column holds, such as the `question`, the `gold` answer or a reply's `text`.
"""

import json
import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date, time
from decimal import Decimal
from typing import Any

from cotstudy.table_row import InputRow, Numeral, Unquoted, column_name, repair_unicode

USUAL_COLUMNS = {
    "question": ("question", "input", "problem"),
    "gold": ("answer", "target", "gold"),
    "text": ("text", "generation", "completion", "response", "output"),
    "thinking": ("reasoning_content", "reasoning", "thinking"),
}
# Taken only where there is no usual one. Beside a reply, a prediction is the answer found in it.
FALLBACK_COLUMNS = {
    "gold": ("answerkey", "answer_key", "correct_answer", "correct answer", "ground_truth"),
    "text": ("prediction", "choices.0.message", "message", "content"),
}
# A column has at most one of these roles. The id is not among them, so it may share a column.
ROLES = ("question", "gold", "text", "choices", "thinking", "tokens", "hint", "score", "cost")
# A column of lists or mappings, such as token probabilities, is dropped above this mean size.
# A column of texts always stays, because a prompt may show it.
MAX_NESTED_CHARACTERS_PER_ROW = 2000
MAX_NESTING_DEPTH = 20
NO_COLUMN = ""  # says that no column has a role, whereas None leaves it to the usual names


@dataclass(frozen=True)
class ProblemNeeds:
    """What an experiment's conditions and judges need of its problems."""

    shown_columns: frozenset[str] = frozenset()  # A prompt quotes these, as in "{context}".
    judged_columns: frozenset[str] = frozenset()  # A judge's `ask` quotes these.
    has_grader: bool = False  # Something other than a match with the gold grades the replies.

    @property
    def quoted_columns(self) -> frozenset[str]:
        """The columns that are quoted to the model or to a judge."""
        return self.shown_columns | self.judged_columns


@dataclass(frozen=True)
class Layout:
    """What the user says of a table: the names of its columns, and the kind of its answers."""

    question: str | None = None
    gold: str | None = None
    text: str | None = None
    choices: str | None = None
    id: str | None = None
    kind: str | None = None
    thinking: str | None = None  # `NO_COLUMN` if no column holds it, whatever its name
    tokens: str | None = None
    hint: str | None = None
    hint_words: tuple[str, ...] = ()  # the words that count as a mention of the hint
    score: str | None = None  # a column, or a scorer in a harness's log
    cost: str | None = None
    currency: str | None = None  # of the amounts in `cost`, such as "USD"
    vote: bool = False  # whether a problem's replies vote, in place of being repeats
    # True for problems that an experiment will ask, and False for a file of finished replies.
    is_for_experiment: bool = False
    optional_roles: tuple[str, ...] = ()  # "question" or "gold", if a row may lack that
    needs: ProblemNeeds = ProblemNeeds()

    def name_from_user(self, role: str) -> str | None:
        """Return the column that the user named for a role, such as "gold" or "text", if any."""
        name: str | None = getattr(self, role)
        return name

    def columns(self, role: str) -> Sequence[str]:
        """Return the names that a role's column may have: the user's, or else the usual ones.

        For example, the role "gold" usually has the column `answer`, `target` or `gold`. A role
        that is set to `NO_COLUMN` also gets the usual names, so callers test for that themselves.
        """
        if user_name := self.name_from_user(role):
            return [column_name(user_name)]
        taken_names = self.user_named_columns()
        return [name for name in USUAL_COLUMNS.get(role, ()) if name not in taken_names]

    def user_named_columns(self) -> set[str]:
        """Return the columns that the user has given a role."""
        return {column_name(name) for role in ROLES if (name := self.name_from_user(role))}

    def candidate_columns_and_parents(self, roles: Sequence[str] = (*ROLES, "id")) -> set[str]:
        """Return the columns of these roles, and also `reply` for a nested one, `reply.text`."""
        names = {name for role in roles for name in self.columns(role)}
        return names | {name.partition(".")[0] for name in names}

    def with_fallback_column(self, row: InputRow, role: str) -> "Layout":
        """Return the layout with a less common column name for a role, if the row needs one.

        For example, a row without `answer`, `target` or `gold` may have its gold in `ground_truth`.
        """
        if self.name_from_user(role) or row.present_columns(self.columns(role)):
            return self
        for name in FALLBACK_COLUMNS[role]:
            if name not in self.user_named_columns() and row.has_column(name):
                return replace(self, **{role: name})  # type: ignore[arg-type]
        return self

    def flag_or_key(self, role: str) -> str:
        """Return the flag or YAML key that a message should tell the user to set.

        `role` is a field of the layout, such as "gold" or "kind". For example, "gold" is set with
        --gold on the command line, but with the key `answer` in an experiment.
        """
        if not self.is_for_experiment:
            return f"--{role}"
        key = "answer" if role == "gold" else role
        return f"`{key}` in the experiment's problem set"

    def missing_column_advice(self, role: str) -> str:
        """Return what to append to the error for a missing column, or "" if the user named it."""
        if self.name_from_user(role):
            return ""
        return f" Rename the column, or name it with {self.flag_or_key(role)}."


def other_cells_by_row(
    rows: list[InputRow], used_columns: Collection[str], quoted_columns: Collection[str] = ()
) -> list[dict[str, Any]]:
    """Return each row's cells outside `used_columns`, as JSON values to store with its problem.

    A column of bulky lists or mappings is left out of all rows, unless it is one of the
    `quoted_columns`, which a prompt shows.
    """
    cells_by_row = [
        {name: _as_json_value(cell) for name, cell in row.cells.items() if name not in used_columns}
        for row in rows
    ]
    nested_sizes: Counter[str] = Counter()
    for cells in cells_by_row:
        for name, cell in cells.items():
            if isinstance(cell, list | dict) and name not in quoted_columns:
                nested_sizes[name] += len(json.dumps(cell, ensure_ascii=False))
    size_limit = MAX_NESTED_CHARACTERS_PER_ROW * len(rows)
    bulky_columns = {name for name, size in nested_sizes.items() if size > size_limit}
    return [
        {name: cell for name, cell in cells.items() if name not in bulky_columns}
        for cells in cells_by_row
    ]


def json_text(cell: Any) -> str:
    """Return a cell as JSON text. A text stays as it is, since it may be JSON already.

    A file's numbers are held as texts, and become numbers again here. So the YAML cell `{a: 5}`
    gives {"a": 5}, and not {"a": "5"}.
    """
    if isinstance(cell, str):
        return cell
    return json.dumps(_as_json_value(cell, parse_yaml_literals=True), ensure_ascii=False)


def _as_json_value(cell: Any, depth: int = 0, parse_yaml_literals: bool = False) -> Any:
    """Convert a cell to a value that JSON can hold. NaN, bytes and the like become None.

    `depth` counts the containers around the cell. One that is nested too deeply becomes None too.
    With `parse_yaml_literals`, a YAML file's unquoted 5 or true becomes a number or a boolean.
    """
    match cell:
        case Unquoted() if parse_yaml_literals:
            return json.loads(cell.lower())
        case None | bool() | int():
            return cell
        case Numeral() if re.fullmatch("-?[0-9]{1,100}", cell):
            return int(cell)
        case Numeral() | float() | Decimal():
            return float(cell) if math.isfinite(float(cell)) else None
        case list() | tuple() if depth < MAX_NESTING_DEPTH:
            return [_as_json_value(element, depth + 1, parse_yaml_literals) for element in cell]
        case dict() if depth < MAX_NESTING_DEPTH:
            return {
                repair_unicode(str(key)): _as_json_value(value, depth + 1, parse_yaml_literals)
                for key, value in cell.items()
            }
        case str() | date() | time():
            return repair_unicode(str(cell))
    return None
