"""The logs of lm-eval and Inspect, as plain rows of a problem and its replies."""

from cotstudy.inputs.harnesses import inspect_ai, lm_eval
from cotstudy.inputs.harnesses.table import HarnessLog
from cotstudy.inputs.layout import Layout
from cotstudy.table_row import InputRow


def plain_table(rows: list[InputRow], layout: Layout) -> HarnessLog:
    """Convert an lm-eval or Inspect log to a row for each problem. Other rows stay as they are."""
    if lm_eval.is_log_row(rows[0]):
        return lm_eval.read_log(rows, layout)
    if inspect_ai.is_log_row(rows[0]):
        return inspect_ai.read_log(rows, layout)
    return HarnessLog(rows, layout)
