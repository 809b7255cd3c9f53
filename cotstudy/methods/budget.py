"""A condition's `budget`: ends the thinking after so many tokens, and has the model finish.

By default the thinking is closed and the model replies freely, as under llama.cpp's and vLLM's own
budgets. With `then: answer`, or without thinking to close, the model is made to answer at once, as
in Muennighoff et al. (2025). Either way the model writes a longer chain, which cuts.py cuts
afterwards, so conditions that differ only in their budget share one generation.
"""

from dataclasses import replace
from functools import cache, wraps
from statistics import fmean
from typing import Any

from cotstudy.kinds import has_long_answer
from cotstudy.methods.cuts import TAG_ALLOWANCE_TOKENS, cut_chain, cut_thinking, has_thinking
from cotstudy.methods.declare import MethodDefinition
from cotstudy.methods.draft import Draft, Passes
from cotstudy.prompts.prompt import answer_lead
from cotstudy.records import Segment
from cotstudy.settings import ANSWER_PHRASE

METHODS_WITH_BUDGET = ("once", "vote")  # Any other method handles the chain in its own way.
FORCED_ANSWER_TOKENS = 32  # enough for a formula


@cache
def with_budget(method: MethodDefinition) -> MethodDefinition:
    """Return a copy of the method `once` or `vote` that cuts its chain at the condition's budget.

    Those two methods do nothing but ask the model for one chain per sample. So the copy does not
    call the method's function, and asks by `_ask_with_budget` in its place. `wraps` keeps the
    function's name and options, such as how many samples vote.
    """

    @wraps(method.function)
    def budgeted_method(start: Draft, **_options: Any) -> Passes:
        return (yield from _ask_with_budget(start))

    return replace(
        method,
        function=budgeted_method,
        needs=("prefill",),  # The model must go on from a reply that we have begun.
        interferes=True,  # It does more than to ask for a chain.
        rereads=True,  # The cut chain goes into a second prompt.
    )


@cache
def with_servers_budget(method: MethodDefinition) -> MethodDefinition:
    """Return a copy of the method `once` or `vote` for a budget that the server enforces.

    The budget is in the request already. A server does not say whether it ended the thinking, so
    the reply records who enforced the budget, and `over_budget` leaves such replies out.
    """

    @wraps(method.function)
    def budgeted_method(start: Draft, **_options: Any) -> Passes:
        reply = yield start.continued()
        return reply.finished(budget_enforced_by="server")

    return replace(method, function=budgeted_method, interferes=True)


def _ask_with_budget(start: Draft) -> Passes:
    """Generate a chain, and if it exceeds the condition's budget, cut it and finish the reply.

    Conditions with budgets of 100 and 400 tokens send the same first request, and each cuts that
    one long chain at its own budget. The tokens past the cut would not be generated in real use, so
    `measurement=True` keeps them out of the reply's cost.
    """
    condition = start.prompt.condition
    assert condition.budget is not None
    full_limit = start.request.max_new_tokens
    token_limits = [full_limit]
    if (
        condition.largest_budget is not None
        and condition.largest_budget + TAG_ALLOWANCE_TOKENS < full_limit
    ):
        # Generate only as far as the largest budget that shares this chain. The full limit is the
        # fallback, for where the thinking ends early and a long reply follows.
        token_limits = [condition.largest_budget + TAG_ALLOWANCE_TOKENS, full_limit]

    for token_limit in token_limits:
        # With `cuts_off`, a reply that reaches the limit gets the stop reason "length".
        reply = yield start.continued(tokens=token_limit, cuts_off=True, measurement=True)
        is_thinking_model = condition.expects_thinking or has_thinking(reply)
        if condition.after_budget == "reply" and is_thinking_model:
            if thinking := cut_thinking(reply, condition.budget, condition.budget_message):
                return (yield from _reply_freely(start.add(thinking)))
        elif chain := cut_chain(reply, condition.budget):
            return (yield from _force_answer(start.add(chain, condition.budget_message)))
        if reply.last.stop_reason != "length":
            break
    return reply


def _reply_freely(cut_reply: Draft) -> Passes:
    """Close the thinking that a budget has cut, and let the model write the rest of its reply.

    Like llama.cpp and vLLM, this writes the budget's message and the closing tag, with no line
    break before or after them.
    """
    ending = cut_reply.prompt.condition.budget_message + cut_reply.missing_closing_tag
    if cut_reply.request.stop:
        # A model begins its reply with a blank line, at which a stop string could end it.
        ending += "\n\n"
    closed_reply = cut_reply.add(ending)
    finished = yield closed_reply.continued(tokens=_tokens_left(cut_reply), cuts_off=True)
    # Under a server's own budget, the whole reply is one request.
    return closed_reply.add(_without_cost_of_rereading(finished.last, cut_reply))


def _tokens_left(cut_reply: Draft) -> int:
    """Return the token limit for the rest of a reply: the condition's, less the thinking so far."""
    request = cut_reply.request
    if request.flexible_limit and cut_reply.last.served:
        return request.max_new_tokens  # Nobody chose this limit, and the server's may lower it.
    return max(0, request.max_new_tokens - _token_count(cut_reply.last))


def _force_answer(cut_reply: Draft) -> Passes:
    """Close any open thinking, write the answer phrase, and have the model finish that line.

    The model is given only one line, or it would go on reasoning outside its thinking. If it ends
    that line without a letter or digit, it is asked once more, on a new line.
    """
    if has_long_answer(cut_reply.problem):  # JSON or code fits neither in a box nor in a line.
        return (yield cut_reply.answered())
    lead = f"\n{answer_lead(cut_reply.phrase)}"
    if cut_reply.phrase == ANSWER_PHRASE and (cut_reply.prompt.chat or cut_reply.is_thinking):
        # Without this, a chat model often writes "The answer is calculated as follows".
        lead += " \\boxed{"
    before_answer = cut_reply.add(cut_reply.with_closing_tag_if_open(lead))
    answered = yield before_answer.continued(tokens=FORCED_ANSWER_TOKENS, stop="\n")
    reply = before_answer.add(_as_forced_answer(answered.last, cut_reply))

    has_letter_or_digit = any(character.isalnum() for character in reply.last.text)
    if reply.last.stop_reason == "stop" and not has_letter_or_digit:
        before_answer = reply.add("\n")  # The answer is on the next line, after "The answer is:".
        answered = yield before_answer.continued(tokens=FORCED_ANSWER_TOKENS)
        reply = before_answer.add(_as_forced_answer(answered.last, reply))
    return reply


def _as_forced_answer(answer: Segment, reply_so_far: Draft) -> Segment:
    """Return a forced answer's segment with the stop reason and cost that real use would give.

    An answer that used up its few tokens is recorded as finished, and not as cut off. On a server,
    forcing an answer takes a second request in real use too, so the server's counts stay.
    """
    if answer.stop_reason == "length" and answer.token_ends:
        answer = replace(answer, stop_reason="stop")
    is_from_server = bool(answer.served)
    return answer if is_from_server else _without_cost_of_rereading(answer, reply_so_far)


def _without_cost_of_rereading(continuation: Segment, reply_so_far: Draft) -> Segment:
    """Charge the text after a cut for reading only the words that we added, such as "</think>".

    To go on after a cut, we send the prompt and the chain again. A deployed model would still have
    them in its KV cache.
    """
    earlier_passes = [segment for segment in reply_so_far.segments if segment.generated]
    all_passes = [*earlier_passes, continuation]
    added_tokens = None
    if all(segment.prompt_tokens for segment in all_passes):  # Older generations lack this count.
        cached_tokens = sum(
            (segment.prompt_tokens or 0) + _token_count(segment) for segment in earlier_passes
        )
        added_tokens = max(1, (continuation.prompt_tokens or 0) - cached_tokens)

    # To read a token takes no longer than to write one, which bounds the time for our words.
    token_seconds = [seconds for segment in all_passes for seconds in segment.token_seconds or ()]
    seconds_per_token = fmean(token_seconds) if token_seconds else 0.0
    most_seconds = seconds_per_token * (added_tokens or TAG_ALLOWANCE_TOKENS)
    prompt_seconds = min(continuation.prompt_seconds or 0, most_seconds)
    return replace(continuation, prompt_seconds=prompt_seconds, prompt_tokens=added_tokens)


def _token_count(segment: Segment) -> int:
    """Return a generated segment's tokens: its server's count, or else those that we timed."""
    return segment.tokens or len(segment.token_ends or ())
