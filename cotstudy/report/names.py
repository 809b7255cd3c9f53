"""Names runs by what they set, such as "mini at medium effort", for sentences and figures alike."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from cotstudy.compare.reasoning import thinks
from cotstudy.compare.study import Arm, Study
from cotstudy.report.wording import counted
from cotstudy.settings import Condition


class ThinkingPhrase(NamedTuple):
    """Words for how much a run may think, and the word that joins them to a model's name."""

    preposition: str
    words: str


def has_effort_or_budget_condition(study: Study) -> bool:
    """Tell whether any compared condition sets how much the model thinks."""
    conditions = (study.conditions.get(arm.condition) for arm in study.arms)
    return any(condition.sets_amount_of_thinking for condition in conditions if condition)


def resolved_condition_of(study: Study, arm: Arm) -> Condition | None:
    """Return the settings that an arm ran with, as resolved for its model.

    If its run stored none, as with an import, return the study's condition of that name, or None.
    """
    return arm.run.settings.condition if arm.run.settings else study.conditions.get(arm.condition)


def setting_names(study: Study, arms: Sequence[Arm]) -> dict[Arm, str]:
    """Name each of some runs for someone who has not seen the experiment's file.

    A name says only what sets the runs apart. Runs of one model get names such as "low effort".
    Runs of one condition get their model's name, such as "mini". If both vary, a name is "mini at
    low effort".

    A run keeps its condition's name if its amount of thinking does not single it out.
    """
    has_one_model = len({arm.model for arm in arms}) == 1
    if not has_one_model and len({arm.condition for arm in arms}) == 1:
        return {arm: study.short_model_names[arm.model] for arm in arms}

    phrases = {arm: _thinking_phrase(study, arm) for arm in arms}
    phrase_counts = Counter((arm.model, phrase) for arm, phrase in phrases.items())
    names = {}
    for arm, phrase in phrases.items():
        if phrase is None or phrase_counts[arm.model, phrase] > 1:
            names[arm] = arm.condition if has_one_model else study.name_of(arm)
        elif has_one_model:
            names[arm] = phrase.words
        else:
            names[arm] = f"{study.short_model_names[arm.model]} {phrase.preposition} {phrase.words}"
    return names


def _thinking_phrase(study: Study, arm: Arm) -> ThinkingPhrase | None:
    """Describe how much a run may think, such as "low effort" or "a budget of 64 tokens".

    Return None if the run uses a method such as a vote, or if no phrase fits it. A run without a
    budget or an effort has "unlimited thinking" only if it thinks, and some other condition does
    set a budget or an effort. Several runs may get the same phrase.
    """
    if condition := resolved_condition_of(study, arm):
        if condition.method.name != "once":
            return None  # Its method, such as a majority vote, is what sets it apart.
        if condition.answers_at_once:
            return ThinkingPhrase("with", "a bare answer")
        if condition.budget is not None:
            return ThinkingPhrase("with", _budget_words(study, condition.budget, condition))
        if isinstance(condition.wording.thinking, str):  # an effort such as "low", not on or off
            return ThinkingPhrase("at", f"{condition.wording.thinking} effort")
        all_conditions = study.conditions.values()
        if any(other.wording.request != condition.wording.request for other in all_conditions):
            # `request` holds extra fields for the server, which may limit the thinking too.
            return None
    if has_effort_or_budget_condition(study) and thinks(arm):
        return ThinkingPhrase("with", "unlimited thinking")
    return None


def _budget_words(study: Study, tokens: int, condition: Condition) -> str:
    """Describe a budget, and say how it ends if the study's budgets end in different ways."""
    words = f"a budget of {counted(tokens, 'token')}"
    conditions = [resolved_condition_of(study, arm) for arm in study.arms]
    # A budget of 0 is left out, since it has a name of its own: "a bare answer".
    endings = {other.forces_answer for other in conditions if other and other.budget}
    if len(endings) < 2:
        return words
    return f"{words} and {'a forced answer' if condition.forces_answer else 'a free reply'}"
