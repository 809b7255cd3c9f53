"""Finds which of the problems' columns an experiment's prompts and judges quote."""

from collections.abc import Iterable

from cotstudy.inputs.layout import ProblemNeeds
from cotstudy.prompts.columns import placeholders_in
from cotstudy.prompts.template import TEMPLATE_PLACEHOLDERS
from cotstudy.settings import Condition, Judge


def problem_needs(
    conditions: Iterable[Condition], judges: Iterable[Judge], grader: str | None
) -> ProblemNeeds:
    """Collect the columns that placeholders such as "{context}" name, and note any grader."""
    shown_columns: set[str] = set()
    for condition in conditions:
        wording = condition.wording
        shown_columns |= placeholders_in(wording.template) - set(TEMPLATE_PLACEHOLDERS)
        for text in wording.system, wording.instruction, wording.prefill:
            shown_columns |= placeholders_in(text)
    judged_columns = {name for judge in judges for name in placeholders_in(judge.ask)}
    return ProblemNeeds(
        shown_columns=frozenset(shown_columns),
        judged_columns=frozenset(judged_columns),
        has_grader=grader not in (None, "accuracy"),
    )
