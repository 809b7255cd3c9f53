"""Tells which runs have a chain of thought, going by their settings and their replies.

A *chain* is reasoning that comes before the answer, as thinking or as plain text. A verdict credits
"the chain" only where these functions allow it. The words of an instruction are never interpreted:
they may say anything, in any language.
"""

from cotstudy.compare.study import NOTABLE_SHARE, Arm, Study
from cotstudy.methods.lookup import traits_of
from cotstudy.scoring.rows import Result
from cotstudy.settings import Condition

LONGEST_BARE_ANSWER = 40  # characters


def settings_ask_for_chain(condition: Condition) -> bool:
    """Tell whether a condition's settings call for a chain of thought.

    Its exemplars may show one, its method may ask for one, or it may turn thinking on or give it a
    budget of tokens. A budget of 0 overrides all of these.
    """
    if condition.budget == 0:
        return False
    return (
        (bool(condition.exemplars) and condition.style in ("chain", "equations"))
        or traits_of(condition).asks_for_chain
        or bool(condition.wording.thinking)
        or bool(condition.budget)
    )


def asks_for_direct_answer(condition: Condition) -> bool:
    """Tell whether a condition's settings call for the answer with no chain of thought before it.

    They do with a budget of 0 that forces the answer, or with few-shot exemplars and nothing that
    asks for a chain.
    """
    return condition.answers_at_once or (
        bool(condition.exemplars) and not settings_ask_for_chain(condition)
    )


def is_direct_control(study: Study, arm: Arm) -> bool:
    """Tell whether an arm is the control, and is meant to show the model without reasoning.

    It is so meant if its settings call for a direct answer, and another condition's for a chain of
    thought.
    """
    condition = study.conditions.get(arm.condition)
    if arm.condition != study.control or not (condition and asks_for_direct_answer(condition)):
        return False
    rivals = (study.conditions.get(rival.condition) for rival in study.arms)
    return any(rival and settings_ask_for_chain(rival) for rival in rivals)


def differs_only_by_chain(study: Study, arm: Arm) -> bool:
    """Tell whether an arm's difference from the control can be put down to a chain of thought.

    The arm must have a chain, the control must have none, and nothing else may set the two apart.
    """
    control = study.control_of(arm)
    condition = study.conditions.get(arm.condition)
    control_condition = study.conditions.get(study.control)
    if not (control and condition and control_condition):  # Imports have no settings.
        return False
    if settings_ask_for_chain(control_condition) or writes_chains(control):
        return False
    if _confounding_settings(condition) != _confounding_settings(control_condition):
        return False
    ignored_thinking_setting = condition.wording.thinking and not thinks(arm)
    method_alters_reply = traits_of(condition).interferes
    if method_alters_reply or ignored_thinking_setting or skips_chain(study, arm):
        return False
    return settings_ask_for_chain(condition) or count_chains(arm) > len(arm.repeats) / 2


def _confounding_settings(condition: Condition) -> tuple[object, ...]:
    """Return the settings, besides a chain of thought, that could change a condition's score."""
    return (
        condition.exemplars,
        condition.variant,
        condition.hint,
        traits_of(condition).replies,  # the number of samples that vote
        condition.decoding.temperature,
        condition.is_sampled,  # A server may sample by its own temperature.
    )


def skips_chain(study: Study, arm: Arm) -> bool:
    """Tell whether a run was to write a chain of thought, but nearly always just answered."""
    condition = study.conditions.get(arm.condition)
    if not (condition and settings_ask_for_chain(condition)):
        return False
    if condition.wording.thinking:  # `switches.py` checks that; a low effort may rightly skip it.
        return False
    if traits_of(condition).interferes:  # Its method may have removed the chain, as an edit does.
        return False
    return count_direct_answers(arm) >= (1 - NOTABLE_SHARE) * len(arm.repeats)


def count_direct_answers(arm: Arm) -> int:
    """Count the replies that surely answer with no chain before it. A vote counts once."""
    return sum(map(_is_direct_answer, arm.repeats))


def _is_direct_answer(repeat: Result) -> bool:
    """Tell whether a reply surely has no chain of thought before its answer.

    A reply that loops or was stopped gets False, since it may have begun one.
    """
    was_stopped = repeat.reply.budget_end or not repeat.reading.has_concluded
    if repeat.reading.has_chain or was_stopped or repeat.values.get("loop"):
        return False
    if len(repeat.text) <= LONGEST_BARE_ANSWER:
        return True
    # A longer reply must open with its answer. Even a sentence or two before it may be a chain.
    answer_start = repeat.reading.stated_answer_start
    return answer_start is not None and answer_start <= LONGEST_BARE_ANSWER


def count_thinking_replies(arm: Arm) -> int:
    """Count the replies that have thinking. A vote counts once, and so does each repeat."""
    return sum(bool(repeat.values.get("thought")) for repeat in arm.repeats)


def thinks(arm: Arm) -> bool:
    """Tell whether over `NOTABLE_SHARE` of a run's replies have thinking."""
    return count_thinking_replies(arm) > NOTABLE_SHARE * len(arm.repeats)


def count_chains(arm: Arm) -> int:
    """Count the replies that have a chain, as thinking or as plain text. A vote counts once."""
    return sum(repeat.reading.has_chain for repeat in arm.repeats)


def writes_chains(arm: Arm) -> bool:
    """Tell whether over `NOTABLE_SHARE` of a run's replies have a chain."""
    return count_chains(arm) > NOTABLE_SHARE * len(arm.repeats)
