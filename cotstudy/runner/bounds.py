"""Computes upper bounds on what requests to a priced server could cost, before any is sent."""

import math
from collections.abc import Iterable, Sequence

from cotstudy.engines.server.meter import max_prompt_tokens
from cotstudy.kinds import has_long_answer
from cotstudy.methods.budget import FORCED_ANSWER_TOKENS, MOST_REOPENED_CUTS
from cotstudy.methods.cuts import TAG_ALLOWANCE_TOKENS
from cotstudy.methods.dialogue import rehearse
from cotstudy.records import Request
from cotstudy.runner.plan import Plan
from cotstudy.settings import Price


def max_cost_of_requests(price: Price | None, requests: Iterable[Request]) -> float | None:
    """Return the cost if every request reached its token limit, or None without a price."""
    if price is None:
        return None
    return sum(price.of(max_prompt_tokens(request), request.max_new_tokens) for request in requests)


def max_cost_of_plans(plans: Sequence[Plan]) -> float | None:
    """Return the most that one model's plans may still cost, or None if that is unknown.

    The bound is the cost of the requests now pending, plus that of the later calls of the model
    that they may lead to. It is unknown without a price, or if a method has no limit on its calls.
    Each plan must have its `driver`.
    """
    price = plans[0].model.price
    if price is None:
        return None
    # Conditions may share a request, which is then sent once.
    pending_requests = {request for plan in plans for request in plan.driver.pending}
    max_cost = max_cost_of_requests(price, pending_requests) or 0.0
    for plan in plans:
        if not plan.driver.pending:
            continue
        cost_per_reply = _max_cost_of_later_passes(plan, price)
        if cost_per_reply is None:
            return None
        max_cost += cost_per_reply * plan.replies_left
    return max_cost


def _max_cost_of_later_passes(plan: Plan, price: Price) -> float | None:
    """Return the most that one reply may cost after its first call of the model, or None.

    None means that the method has no limit on such calls (passes). `price.of` takes the tokens read
    and the tokens written.
    """
    condition = plan.condition
    prompt_tokens = max(map(max_prompt_tokens, plan.driver.pending))
    token_limit = plan.first_request().max_new_tokens

    if condition.budget is not None and not condition.leaves_budget_to_server:
        return _max_cost_of_finishing_cut_reply(
            plan, price, condition.budget, prompt_tokens, token_limit
        )

    pass_limit = plan.method.pass_limit(condition.method)
    if pass_limit is None:
        return None
    if condition.plugin:
        # A plug-in may use all its passes, and each may read all that the earlier ones wrote.
        return sum(
            price.of(prompt_tokens + earlier_passes * token_limit, token_limit)
            for earlier_passes in range(1, pass_limit)
        )
    # Some built-in methods, such as `resample`, compute their limit on passes from their options.
    has_configurable_passes = callable(plan.method.most_passes)
    if has_configurable_passes:  # Each pass reads the prompt and at most one whole chain.
        # The caller counts the first pass, hence the `- 1`.
        return (pass_limit - 1) * price.of(prompt_tokens + token_limit, token_limit)
    return _max_cost_of_fixed_passes(plan, price, prompt_tokens, token_limit)


def _max_cost_of_fixed_passes(
    plan: Plan, price: Price, longest_prompt_tokens: int, token_limit: int
) -> float:
    """Bound one reply's cost after its first call, for a built-in method with a few known calls.

    `rehearse` lists those calls for one example problem, with short made-up replies. A real call
    reads more: the longest question in place of the example, and a reply of `token_limit` tokens.
    """
    first_request, *later_requests = rehearse(plan.prompt, plan.example_problem)
    extra_question_tokens = longest_prompt_tokens - max_prompt_tokens(first_request)
    max_costs = []
    for request in later_requests:
        tokens_read = max_prompt_tokens(request) + extra_question_tokens + token_limit
        max_costs.append(price.of(tokens_read, request.max_new_tokens))
    return sum(max_costs)


def _max_cost_of_finishing_cut_reply(
    plan: Plan, price: Price, budget: int, prompt_tokens: int, token_limit: int
) -> float:
    """Return the most that one reply under a thinking budget may cost after its first call.

    The thinking is cut after `budget` tokens. The model then writes the rest of its reply, or is
    forced to give a short answer at once. `price.of` takes the tokens read and the tokens written.
    """
    condition = plan.condition
    # To save tokens, the first call may be stopped just past the experiment's largest budget. If
    # the reply turns out to need more, that call is retried with the full token limit.
    may_retry_first_call = condition.largest_budget is not None
    retry_cost = price.of(prompt_tokens, token_limit) if may_retry_first_call else 0.0

    message_tokens = len(condition.budget_message.encode())  # A token has at least one byte.
    tag_tokens = 2 * TAG_ALLOWANCE_TOKENS  # for opening and closing the thinking
    tokens_read = prompt_tokens + budget + message_tokens + tag_tokens + FORCED_ANSWER_TOKENS
    # A forced answer that comes back empty is asked for a second time.
    forced_answer_cost = 2 * price.of(tokens_read, FORCED_ANSWER_TOKENS)
    has_long_answers = any(map(has_long_answer, plan.loaded.problems))  # such as JSON or code
    if condition.after_budget == "answer" and not has_long_answers:
        return retry_cost + forced_answer_cost
    full_reply_cost = price.of(tokens_read, token_limit)
    finishing_cost = max(forced_answer_cost, full_reply_cost)
    if condition.after_budget == "answer":
        return retry_cost + finishing_cost

    # The model may open its thinking again. Each cut of that takes one more call, which also reads
    # the reply so far, with the message and the tags that we wrote at the cuts.
    reply_tokens = token_limit + MOST_REOPENED_CUTS * (message_tokens + tag_tokens)
    reopening_cost = MOST_REOPENED_CUTS * price.of(tokens_read + reply_tokens, token_limit)
    return retry_cost + finishing_cost + reopening_cost


def cost_bound_sentence(max_cost: float | None) -> str:
    """Return a sentence about the bound, with a space before it, or "" if there is no bound."""
    if max_cost is None:
        return ""
    return f" That costs at most {format_cost_bound(max_cost)}, and --max-cost sets a lower limit."


def format_cost_bound(cost: float) -> str:
    """Format an amount of money, rounding it up so that it stays an upper bound."""
    decimals = 2 if cost >= 0.1 else 4
    rounded_cost = math.ceil(cost * 10**decimals) / 10**decimals
    return f"{rounded_cost:,.{decimals}f}"
