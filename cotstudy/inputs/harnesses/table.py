"""The common form to which each harness's reader converts its log."""

from dataclasses import dataclass

from cotstudy.inputs.layout import Layout
from cotstudy.table_row import InputRow


@dataclass(frozen=True)
class HarnessResult:
    """A log's own accuracy, to check ours against."""

    harness: str
    scorer: str  # which of the log's scores it is, such as "exact_match, flexible-extract"
    accuracy: float
    epochs: int = 1  # the most that any problem has; the accuracy is a mean over them
    unanswered_count: int = 0  # replies that it counts as wrong because it found no answer in them


@dataclass(frozen=True)
class HarnessLog:
    """A file's rows, with the layout that names their columns.

    A harness's log has been converted to a row for each problem. Any other file has its own rows.
    """

    rows: list[InputRow]
    layout: Layout
    result: HarnessResult | None = None  # None unless a harness scored the replies right or wrong
    id_column: str | None = None  # This has the harness's own ids. It is None for a plain file.

    @property
    def is_from_harness(self) -> bool:
        return self.id_column is not None
