"""Finds the threats that arise when a model or its server ignores the `thinking` setting.

Two conditions that were meant to differ in thinking, and did not, say nothing about its worth.
"""

from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean

from cotstudy.compare.reasoning import (
    asks_for_direct_answer,
    count_thinking_replies,
    settings_ask_for_chain,
    thinks,
)
from cotstudy.compare.study import NOTABLE_SHARE, Arm, Study
from cotstudy.compare.threats import Threat
from cotstudy.methods.sameness import ask_the_same
from cotstudy.scoring.rows import Result
from cotstudy.settings import Condition
from cotstudy.stats.bounds import ALPHA
from cotstudy.stats.paired import sign_test_p, subtract
from cotstudy.thinking import EFFORTS

CHECK_SWITCH = "Check that the model and its server have a switch for thinking."
CHECK_EFFORT = "Check that the model and its server take an effort."
SET_BOTH = "Set thinking: true on one side and thinking: false on the other."


def should_show_thinking(study: Study, arm: Arm) -> bool | None:
    """Return whether a run's replies should have thinking, or None if either would be right.

    If the `thinking` setting is True or False, it is returned as it is. A level of effort, such as
    "high", should show thinking, with two exceptions. A model may skip it at "minimal". And it may
    skip it at any effort if it does think at a higher one, since the setting then evidently works.
    """
    setting = _thinking_setting(study, arm)
    if not isinstance(setting, str):  # It is True, False or None, and not a level of effort.
        return setting
    higher_efforts = EFFORTS[EFFORTS.index(setting) + 1 :]
    thinks_at_higher_effort = any(
        rival.model == arm.model
        and _thinking_setting(study, rival) in higher_efforts
        and thinks(rival)
        for rival in study.arms
    )
    return None if setting == "minimal" or thinks_at_higher_effort else True


def _thinking_setting(study: Study, arm: Arm) -> bool | str | None:
    """Return a run's `thinking` setting: True, False or an effort such as "low".

    Return None if it is unset or does not decide whether the replies think: in an import, under a
    thinking budget of 0, or where the method overrides it.
    """
    condition = study.conditions.get(arm.condition)
    if condition is None or condition.budget == 0:
        return None
    # `reply.thinking` is not text: it is the setting that a method chose for that one reply.
    method_overrides_setting = any(result.reply.thinking is not None for result in arm.repeats)
    if method_overrides_setting:
        return None
    return condition.wording.thinking


def thinking_unchanged(
    study: Study, arm: Arm, control: Arm, has_enough_problems: bool
) -> Iterator[Threat]:
    """Yield a threat for each sign that two runs were meant to differ in thinking, and do not.

    It is called when their main test found no difference. `has_enough_problems` says whether that
    test reached a verdict all the same, such as "within margin".
    """
    if not {arm.condition, control.condition} <= study.conditions.keys():
        return  # An import has no settings.
    yield from _setting_ignored(study, control, rival=arm)
    yield from _setting_ignored(study, arm, rival=control)

    condition = study.conditions[arm.condition]
    control_condition = study.conditions[control.condition]
    if not _differ_only_in_thinking(condition, control_condition):
        return
    if _think_alike(arm, control, has_enough_problems):
        model_name = study.short_model_names[arm.model]
        reason = (
            f"for {model_name}, the setting for thinking made no difference that we "
            f"can detect in how much {arm.condition} and {control.condition} thought"
        )
        thinking_settings = [condition.wording.thinking, control_condition.wording.thinking]
        has_effort = any(setting in EFFORTS for setting in thinking_settings)
        yield Threat("thinking unchanged", reason, CHECK_EFFORT if has_effort else SET_BOTH, arm)


def _setting_ignored(study: Study, arm: Arm, rival: Arm) -> Iterator[Threat]:
    """Yield a threat if an arm ignored the setting that should make it think unlike its rival.

    Either it was to think and did not, or it was to answer without thinking and thought anyway.
    """
    condition = study.conditions[arm.condition]
    rival_condition = study.conditions[rival.condition]
    settings_differ = condition.wording.thinking != rival_condition.wording.thinking
    should_think = should_show_thinking(study, arm)
    name = study.name_of(arm)
    replies = f"{count_thinking_replies(arm)} of {len(arm.repeats)} replies"
    if not thinks(arm):
        if should_think and settings_differ:
            reason = f"{name} asks for thinking, but only {replies} show any"
            yield Threat("no thinking seen", reason, CHECK_SWITCH, arm)
    elif should_think is False and settings_differ:
        reason = f"{name} has thinking: false, but thought in {replies}"
        yield Threat("thinking stayed on", reason, CHECK_SWITCH, arm)
    elif asks_for_direct_answer(condition) and settings_ask_for_chain(rival_condition):
        reason = f"{name} was to answer directly, but thought in {replies}"
        yield Threat("thought anyway", reason, "Give it thinking: false.", arm)


def _differ_only_in_thinking(first: Condition, second: Condition) -> bool:
    """Tell whether two conditions differ in `thinking`, and otherwise ask exactly the same."""
    if first.wording.thinking == second.wording.thinking:
        return False
    wording = first.wording.model_copy(update={"thinking": second.wording.thinking})
    return ask_the_same(replace(first, wording=wording), second)


def _think_alike(first: Arm, second: Arm, has_enough_problems: bool) -> bool:
    """Tell whether two runs thought about equally much.

    A server that ignores the `thinking` setting still samples different texts, so we ask whether a
    sign test finds a difference. With few problems that test could miss one. So unless
    `has_enough_problems`, the two runs' totals must also be close.
    """
    if thinks(first) != thinks(second):
        return False
    first_amounts, second_amounts = _thinking_amounts(first, second)
    differences = subtract(first_amounts, second_amounts)
    if sign_test_p(list(differences.values())) < ALPHA:
        return False
    if has_enough_problems:
        return True
    second_total = sum(second_amounts[problem_id] for problem_id in differences)
    return abs(sum(differences.values())) <= NOTABLE_SHARE * second_total


def _thinking_amounts(*arms: Arm) -> list[dict[str, float]]:
    """Return how much each run thought on each problem id, in the best unit that all of them have.

    That is tokens of thinking, or else all generated tokens, or else characters.
    """
    thinking_tokens = [
        {
            result.id: result.cost["thinking_tokens"]
            for result in arm.results
            if "thinking_tokens" in result.cost
        }
        for arm in arms
    ]
    if all(any(tokens.values()) for tokens in thinking_tokens):
        return thinking_tokens
    if all(arm.values("tokens") for arm in arms):  # A server may count its thinking only in these.
        return [arm.values("tokens") for arm in arms]
    return [{result.id: _mean_characters(result) for result in arm.results} for arm in arms]


def _mean_characters(result: Result) -> float:
    return fmean(len(repeat.text) for repeat in result.repeats)
