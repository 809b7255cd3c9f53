"""Tells which conditions ask the same of a model, in whole or in their first pass."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace

from cotstudy.methods.budget import METHODS_WITH_BUDGET
from cotstudy.methods.lookup import traits_of
from cotstudy.prompts.prompt import Prompt
from cotstudy.settings import Condition


def ask_the_same(first: Condition, second: Condition, chat: bool | None = None) -> bool:
    """Tell whether two conditions would get the very same replies.

    `chat` says whether the model has a chat template. With None, the replies must be the same both
    with and without one.
    """
    has_same_first_pass = first_pass_key(first, chat) == first_pass_key(second, chat)
    has_same_later_passes = _later_passes_key(first) == _later_passes_key(second)
    return has_same_first_pass and has_same_later_passes and first.repeats == second.repeats


def first_pass_key(condition: Condition, chat: bool | None = None) -> Hashable:
    """Return a key that is equal for two conditions if their methods start from the same request.

    The method itself is no part of the key, although it may change that request, as `two-pass`
    does by adding its trigger. `chat` says whether the model has a chat template. With None, keys
    are equal only if the requests are the same both with and without one.
    """
    chat_settings = [False, True] if chat is None else [chat]
    # Any question will do, as long as every condition is given the same one.
    requests = [Prompt(condition, is_chat).request("?") for is_chat in chat_settings]
    return *requests, Prompt(condition).prefill, condition.variant, condition.hint


def _later_passes_key(condition: Condition) -> object:
    """Collect the settings that decide a condition's calls of the model after the first call.

    The result serves only to be compared with another condition's.
    """
    # The answer phrase, such as "The answer is", matters only if the method sends the model's text
    # back to it, since the phrase is written after that text.
    resends_model_text = traits_of(condition).rereads
    phrase = condition.wording.answer_phrase if resends_model_text else None
    budget = (condition.budget, condition.after_budget, condition.budget_message)
    return phrase, condition.method.model_dump(), condition.plugin, budget


def with_largest_budgets(conditions: list[Condition]) -> Iterator[Condition]:
    """Yield the conditions, with `largest_budget` set on those whose chain can be stopped early.

    Conditions of the methods `once` and `vote` that send the same first request share one generated
    chain, which each cuts at its own budget. With budgets of 100 and 400, both get a
    `largest_budget` of 400, so that generation can stop soon after that. If one of them has no
    budget, the whole chain is needed, and none is changed.
    """
    budgets_by_first_pass = defaultdict(list)
    for condition in conditions:
        if condition.method.name in METHODS_WITH_BUDGET:
            budgets_by_first_pass[first_pass_key(condition)].append(condition.budget)
    for condition in conditions:
        budgets = budgets_by_first_pass[first_pass_key(condition)]
        needs_whole_chain = condition.budget is None or None in budgets
        if needs_whole_chain:
            yield condition
        else:
            largest_budget = max((budget for budget in budgets if budget is not None), default=0)
            yield replace(condition, largest_budget=largest_budget)
