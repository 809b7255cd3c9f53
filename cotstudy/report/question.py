"""Decides which kind of question a study asks: which setting to use, or what a setting does."""

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.reasoning import thinks
from cotstudy.report.names import has_effort_or_budget_condition


def cost_matters(comparison: Comparison) -> bool:
    """Tell whether cost is part of the main answer, as it is with prices or with thinking."""
    is_priced = comparison.decision is not None and comparison.decision.unit == "money"
    return (
        is_priced or has_effort_or_budget_condition(comparison) or any(map(thinks, comparison.arms))
    )


def asks_for_a_choice(comparison: Comparison) -> bool:
    """Tell whether the study's question is which setting to use, and not what a setting does."""
    has_alternatives = comparison.decision is not None
    # A user who names two runs with `compare --runs A B` asks how they differ.
    if not has_alternatives or comparison.is_two_named_runs:
        return False
    tests_against_control = comparison.family("primary")
    only_models_differ = not tests_against_control
    return cost_matters(comparison) or only_models_differ


def title_of(comparison: Comparison) -> str:
    """Return the page's title: the user's `description`, or else the best stand-in for it."""
    if comparison.description:
        return comparison.description
    return "Which setting should you use?" if asks_for_a_choice(comparison) else comparison.name
