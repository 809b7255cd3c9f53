"""The most that a run could spend on servers, for `--dry-run`."""

import math
from collections.abc import Iterator

from cotstudy.engines.server.meter import most_read
from cotstudy.methods.budget import FORCED_ANSWER_TOKENS, SLACK
from cotstudy.methods.choose import rehearse
from cotstudy.prompts.prompt import token_limit
from cotstudy.records import Request
from cotstudy.running.judges import quoted
from cotstudy.running.plan import Plan
from cotstudy.settings import Judge, Price

QUOTED_TOKENS = 2  # a judge's for each of a reply's, in JSON and with another tokenizer


def most_spent(by_model: list[list[Plan]]) -> Iterator[str]:
    """Of plans that have begun. Nothing is said where there is no price."""
    every = [plan for plans in by_model for plan in plans]
    models = {plans[0].model.title: plans for plans in by_model if plans[0].model.endpoint}
    judges = {n: each for n, each in every[0].experiment.judges.items() if each.model.endpoint}
    parts = {title: _of_model(plans) for title, plans in models.items()}
    parts |= {f"the judge {name}": _of_judge(judge, every) for name, judge in judges.items()}
    if known := {name: most for name, most in parts.items() if most is not None}:
        each = ", ".join(f"{_amount(most)} on {name}" for name, most in known.items())
        yield (
            f"\nAt most {_amount(sum(known.values()))} could be spent, if every reply reached its "
            f"token limit: {each}. --max-cost stops it sooner."
        )
    is_priced = known or any(plans[0].model.price for plans in models.values())
    if is_priced and (unknown := ", ".join(name for name in parts if name not in known)):
        yield f"No bound is known for {unknown}: that needs a price, and a fixed number of passes."


def _of_model(plans: list[Plan]) -> float | None:
    if not (price := plans[0].model.price):
        return None
    pending = {request for plan in plans for request in plan.rounds.pending}  # some are shared
    most = sum(price.of(most_read(request), request.max_new_tokens) for request in pending)
    for plan in (each for each in plans if each.rounds.pending):
        if (later := _of_later_passes(plan, price)) is None:
            return None
        most += later * (plan.size - len(plan.rounds.replies))
    return most


def _of_later_passes(plan: Plan, price: Price) -> float | None:
    """For one reply. Each pass may read all that the model has written."""
    condition, method = plan.condition, plan.method
    read, limit = max(map(most_read, plan.rounds.pending)), plan.first_request().max_new_tokens
    if condition.budget is not None:
        again = 0 if condition.largest_budget is None else price.of(read, limit)
        read += condition.budget + 2 * SLACK + FORCED_ANSWER_TOKENS
        return again + 2 * price.of(read, FORCED_ANSWER_TOKENS)
    if method.most_passes:
        passes = method.most_passes(**method.options(condition.method))
        return (passes - 1) * price.of(read + limit, limit)
    first, *later = rehearse(plan.prompt, plan.example)
    if condition.plugin or first.pause:  # the replies decide how many there are
        return None
    read += limit - most_read(first)
    return sum(price.of(read + most_read(each), each.max_new_tokens) for each in later)


def _of_judge(judge: Judge, plans: list[Plan]) -> float | None:
    """As if it had judged none of these replies yet."""
    if not (price := judge.model.price):
        return None
    most, written = 0.0, token_limit(judge.decoding, judge.model.chat_template)
    for plan in plans:
        reply = QUOTED_TOKENS * plan.first_request().max_new_tokens
        for problem in plan.loaded.problems:
            shown = quoted(problem.question, "", judge.ask).question
            read = most_read(Request("", messages=(("user", shown),))) + reply
            most += plan.samples * price.of(read, written)
    return most


def _amount(money: float) -> str:
    """Rounded up, as it is a bound."""
    places = 2 if money >= 0.1 else 4
    return f"{math.ceil(money * 10**places) / 10**places:,.{places}f}"
