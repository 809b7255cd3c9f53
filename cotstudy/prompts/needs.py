"""Finds which of the problems' columns an experiment's prompts and judges quote."""

from collections.abc import Iterable

from cotstudy.inputs.layout import ProblemNeeds
from cotstudy.prompts.columns import placeholders_in
from cotstudy.prompts.template import TEMPLATE_PLACEHOLDERS
from cotstudy.settings import Condition, Judge


def problem_needs(
    conditions: Iterable[Condition], judges: Iterable[Judge], grader: str | None
) -> ProblemNeeds:
    """Collect the columns that the prompts and the judges quote, and note any custom grader.

    `grader` names the measure that decides whether a reply is right. None and "accuracy" both mean
    the default, which is a match with the gold answer.
    """
    judged_columns = {name for judge in judges for name in placeholders_in(judge.ask)}
    return ProblemNeeds(
        shown_columns=columns_in_prompts(conditions),
        judged_columns=frozenset(judged_columns),
        has_grader=grader not in (None, "accuracy"),
    )


def columns_in_prompts(conditions: Iterable[Condition]) -> frozenset[str]:
    """Return the names in the placeholders of any condition's texts, such as "{context}"."""
    names: set[str] = set()
    for condition in conditions:
        wording = condition.wording
        names |= placeholders_in(wording.template) - set(TEMPLATE_PLACEHOLDERS)
        for text in wording.system, wording.instruction, wording.prefill:
            names |= placeholders_in(text)
    return frozenset(names)
