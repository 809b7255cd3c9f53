"""A condition's `budget`: ends the thinking after so many tokens, and has the model finish.

By default the thinking is closed and the model replies freely, as under llama.cpp's and vLLM's own
budgets. With `then: answer`, or without thinking to close, the model is made to answer at once, as
in Muennighoff et al. (2025). Either way the model writes a longer chain, which cuts.py cuts
afterwards, so conditions that differ only in their budget share one generation.
"""

from collections.abc import Generator
from dataclasses import replace
from functools import cache, wraps
from statistics import fmean
from typing import Any

from cotstudy.kinds import has_long_answer
from cotstudy.methods.cuts import (
    TAG_ALLOWANCE_TOKENS,
    cut_chain,
    cut_reopened_thinking,
    cut_thinking,
    has_thinking,
)
from cotstudy.methods.declare import MethodDefinition
from cotstudy.methods.draft import Draft, Pass, Passes
from cotstudy.prompts.prompt import answer_lead
from cotstudy.records import Segment
from cotstudy.settings import ANSWER_PHRASE

METHODS_WITH_BUDGET = ("once", "vote")  # Any other method handles the chain in its own way.
FORCED_ANSWER_TOKENS = 32  # enough for a formula
# A budget closes at most this many reopened blocks of thinking in one reply. Each takes a further
# call of the model, so the number must stay well below a method's `USUAL_MOST_PASSES`.
MOST_REOPENED_CUTS = 6

# Such a generator yields calls of the model, is sent each longer draft, and returns the last draft.
DraftPasses = Generator[Pass, Draft, Draft]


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
        # The cut alters the reply, so a difference in accuracy is not due to the chain alone.
        interferes=True,
        rereads=True,  # The cut chain goes into a second prompt.
    )


@cache
def with_servers_budget(method: MethodDefinition) -> MethodDefinition:
    """Return a copy of the method `once` or `vote` for a thinking budget that the server enforces.

    Like them, the copy asks once per sample, and its request has the budget already. It notes on
    the reply that the server enforced the budget, because we then cannot know whether the thinking
    was cut. `wraps` keeps the method's name and options.
    """

    @wraps(method.function)
    def budgeted_method(start: Draft, **_options: Any) -> Passes:
        reply = yield start.continued()
        return reply.finished(budget_enforced_by="server")

    return replace(method, function=budgeted_method, interferes=True)  # A budget alters the reply.


def _ask_with_budget(start: Draft) -> Passes:
    """Generate a chain, and if it exceeds the condition's budget, cut it and finish the reply.

    The chain is generated past the budget and cut afterwards, so that conditions with different
    budgets can share it. After the cut, a thinking model writes a normal reply if `after_budget` is
    "reply". Otherwise the model is forced to answer at once.
    """
    condition = start.prompt.condition
    assert condition.budget is not None
    # To save tokens, a low limit may be tried first, and then the full limit if it is needed.
    for token_limit in _token_limits_to_try(start.request.max_new_tokens, condition.largest_budget):
        # `cuts_off` gives a reply that reaches the limit the stop reason "length". `measurement`
        # keeps the tokens past the cut out of the reply's cost.
        reply = yield start.continued(tokens=token_limit, cuts_off=True, measurement=True)
        is_thinking_model = condition.expects_thinking or has_thinking(reply)
        replies_freely = condition.after_budget == "reply" and is_thinking_model
        if replies_freely:
            if cut_thought := cut_thinking(reply, condition.budget, condition.budget_message):
                reply = yield from _finish_after_first_cut(start.add(cut_thought))
                break
        elif cut_segment := cut_chain(reply, condition.budget):
            return (yield from _force_answer(start.add(cut_segment, condition.budget_message)))
        if reply.last.stop_reason != "length":
            break  # The reply is complete, so it needs no higher limit.
    if replies_freely:
        reply = yield from _limit_reopened_thinking(reply, condition.budget)
    return reply


def _token_limits_to_try(full_limit: int, largest_budget: int | None) -> list[int]:
    """Return the token limits with which to request a chain that a budget will cut, lowest first.

    Several conditions may share the chain, and it usually need only reach their `largest_budget`.
    The `full_limit` is the fallback, for a model that thinks briefly and then writes a long reply.
    """
    if largest_budget is None:  # One of the conditions needs the whole chain.
        return [full_limit]
    # Leave room for tags such as "<think>", which a thinking budget may not count.
    short_limit = largest_budget + TAG_ALLOWANCE_TOKENS
    return [short_limit, full_limit] if short_limit < full_limit else [full_limit]


def _finish_after_first_cut(cut_reply: Draft) -> DraftPasses:
    """Close a reply's first thinking, which a budget has cut, and let the model write the rest."""
    request = cut_reply.request
    is_default_limit = request.flexible_limit  # The user set no limit of their own.
    is_from_server = bool(cut_reply.last.served)
    if is_default_limit and is_from_server:
        # Do not subtract the tokens used so far: the engine lowers this limit to suit the server.
        token_limit = request.max_new_tokens
    else:
        token_limit = _tokens_left(cut_reply)
    return (yield from _reply_freely(cut_reply, cut_reply.missing_closing_tag, token_limit))


def _limit_reopened_thinking(reply: Draft, budget: int) -> DraftPasses:
    """Hold each block of thinking that the model opens after its first to `budget` tokens too.

    A longer block is cut and closed, and the model writes the rest of its reply anew. After
    `MOST_REOPENED_CUTS` cuts the rest stays as it is, so a model that reopens its thinking for ever
    ends at the token limit, as it would under llama.cpp.
    """
    message = reply.prompt.condition.budget_message
    for _ in range(MOST_REOPENED_CUTS):
        cut_segment = cut_reopened_thinking(reply, budget, message)
        if cut_segment is None:
            break
        assert reply.thinking_block, "only a reply that has thinking can reopen it"
        closing_tag = reply.thinking_block.closing_tag
        cut_reply = replace(reply, segments=(*reply.segments[:-1], cut_segment))
        reply = yield from _reply_freely(cut_reply, closing_tag, _tokens_left(cut_reply))
    return reply


def _reply_freely(cut_reply: Draft, closing_tag: str, token_limit: int) -> DraftPasses:
    """Close the thinking that a budget has cut, and let the model write the rest of its reply.

    The rest may have up to `token_limit` tokens. Like llama.cpp and vLLM, this writes the budget's
    message and the closing tag, with no line break before or after them.
    """
    ending = cut_reply.prompt.condition.budget_message + closing_tag
    if cut_reply.request.stop:
        # A model begins its reply with a blank line, at which a stop string could end it.
        ending += "\n\n"
    closed_reply = cut_reply.add(ending)
    # If the model reopens its thinking, this text may be cut too. `measurement` then keeps the
    # tokens past that cut out of the reply's cost.
    finished = yield closed_reply.continued(tokens=token_limit, cuts_off=True, measurement=True)
    # A server that enforced the budget itself would go on without a second request. So the cost of
    # resending the prompt is taken off.
    return closed_reply.add(_without_cost_of_rereading(finished.last, cut_reply))


def _tokens_left(reply: Draft) -> int:
    """Return the condition's token limit, less the tokens that the model has written so far."""
    written_tokens = sum(_token_count(segment) for segment in reply.segments if segment.generated)
    return max(0, reply.request.max_new_tokens - written_tokens)


def _force_answer(cut_reply: Draft) -> Passes:
    """Close any open thinking, write the answer phrase, and have the model finish that line.

    The model is given only one line, or it would go on reasoning outside its thinking. If it ends
    that line without a letter or digit, it is asked once more, on a new line. A long answer, such
    as JSON, is asked for once, and may take several lines.
    """
    if has_long_answer(cut_reply.problem):  # JSON or code fits neither in a box nor in a line.
        # `answered` writes the answer phrase, and lets such an answer take several lines.
        return (yield cut_reply.answered())
    phrase_start = f"\n{answer_lead(cut_reply.phrase)}"
    if cut_reply.phrase == ANSWER_PHRASE and (cut_reply.prompt.chat or cut_reply.is_thinking):
        # Without this, a chat model often writes "The answer is calculated as follows".
        phrase_start += " \\boxed{"
    before_answer = cut_reply.add(cut_reply.with_closing_tag_if_open(phrase_start))
    answered = yield before_answer.continued(tokens=FORCED_ANSWER_TOKENS, stop="\n")
    reply = before_answer.add(_as_forced_answer(answered.last, cut_reply))

    has_letter_or_digit = any(character.isalnum() for character in reply.last.text)
    if reply.last.stop_reason == "stop" and not has_letter_or_digit:
        before_answer = reply.add("\n")  # The answer is on the next line, after "The answer is:".
        answered = yield before_answer.continued(tokens=FORCED_ANSWER_TOKENS)
        reply = before_answer.add(_as_forced_answer(answered.last, reply))
    return reply


def _as_forced_answer(answer: Segment, reply_so_far: Draft) -> Segment:
    """Adjust the stop reason and cost of the short answer that was forced after a budget ran out.

    The answer is allowed only a few tokens on purpose, so using them all does not count as being
    cut off. A deployed local model would have the prompt in its KV cache, so the cost of rereading
    it is taken off. A server really needs a second request, so its cost stays.
    """
    if answer.stop_reason == "length" and answer.token_ends:
        answer = replace(answer, stop_reason="stop")
    is_from_server = bool(answer.served)
    return answer if is_from_server else _without_cost_of_rereading(answer, reply_so_far)


def _without_cost_of_rereading(continuation: Segment, reply_so_far: Draft) -> Segment:
    """Take the cost of rereading the prompt and the chain off a continuation's prompt cost.

    To continue after a budget's cut, we send the prompt and the chain again. A deployed model would
    still have them in its KV cache. So `prompt_tokens` and `prompt_seconds` are lowered to cover
    only the words that we added at the cut, such as "</think>".
    """
    earlier_passes = [segment for segment in reply_so_far.segments if segment.generated]
    all_passes = [*earlier_passes, continuation]
    added_tokens = None
    if all(segment.prompt_tokens for segment in all_passes):  # Older generations lack this count.
        cached_tokens = sum(
            (segment.prompt_tokens or 0) + _token_count(segment) for segment in earlier_passes
        )
        added_tokens = max(1, (continuation.prompt_tokens or 0) - cached_tokens)

    # The added words were not timed alone. Reading them takes no longer than generating them.
    token_seconds = [seconds for segment in all_passes for seconds in segment.token_seconds or ()]
    seconds_per_token = fmean(token_seconds) if token_seconds else 0.0
    most_seconds = seconds_per_token * (added_tokens or TAG_ALLOWANCE_TOKENS)
    prompt_seconds = min(continuation.prompt_seconds or 0, most_seconds)
    return replace(continuation, prompt_seconds=prompt_seconds, prompt_tokens=added_tokens)


def _token_count(segment: Segment) -> int:
    """Return a generated segment's tokens: its server's count, or else those that we timed."""
    return segment.tokens or len(segment.token_ends or ())
