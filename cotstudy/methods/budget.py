"""Ends the thinking after so many tokens and asks for the answer (Muennighoff et al. 2025)."""

from bisect import bisect_left, bisect_right
from dataclasses import replace
from statistics import fmean

from cotstudy.chains.thinking import CLOSING, OPENING, find_thinking
from cotstudy.errors import StudyError
from cotstudy.methods.draft import Draft, Passes
from cotstudy.prompts.prompt import lead_of
from cotstudy.records import Segment
from cotstudy.settings import ANSWER_PHRASE

METHODS_WITH_BUDGET = ("once", "vote")  # the others do their own things to the chain
FORCED_ANSWER_TOKENS = 32  # enough for a formula
SLACK = 16  # tokens, for the marks of thinking


def budgeted(start: Draft, budget: int) -> Passes:
    """It asks for the chain as every other budget does, so that they all cut the same one."""
    limit, largest = start.request.max_new_tokens, start.prompt.condition.largest_budget
    needed = limit if largest is None else min(limit, largest + SLACK)
    for tokens in dict.fromkeys([needed, limit]):  # again, if what follows the thinking is long
        reply = yield start.continued(tokens=tokens)
        if kept := _cut(reply, budget):
            return (yield from _answered(start.add(kept)))
        if reply.last.stop_reason != "length":
            break
    return reply


def _cut(reply: Draft, budget: int) -> Segment | None:
    """What the model wrote within the budget, or None if the reply stands as it is."""
    chain, counts = reply.last, _running_counts(reply.last)
    opening = OPENING.match(chain.text, len(chain.text) - len(chain.text.lstrip()))
    least = bisect_left(chain.token_ends or (), opening.end()) + 1 if opening else 0
    kept = max(least, bisect_right(counts, budget))
    ends = (chain.token_ends or [])[:kept]
    text = chain.text[: max(ends, default=0)]
    tokens, end = counts[kept - 1] if kept else 0, _chain_end(reply)
    has_ended = end is not None and end <= len(text)
    miss = tokens - budget if has_ended or kept == len(counts) else abs(tokens - budget)
    if miss > max(SLACK, budget / 10):
        raise StudyError(
            f"A budget of {budget} cannot be kept: the server sends too many tokens in one chunk."
        )
    is_cut_off = kept == len(counts) and tokens < budget  # by a limit that came first
    if has_ended or (is_cut_off and not _ends_in_a_loop(reply)):
        return None
    seconds, counted = (chain.token_seconds or [])[:kept], chain.tokens and tokens
    kept_part = replace(chain, text=text, token_ends=ends, token_seconds=seconds, tokens=counted)
    return replace(kept_part, stop_reason="budget")


def _running_counts(chain: Segment) -> list[int]:
    """The tokens up to each chunk's end. Those that had no chunk are spread over the text."""
    if chain.unseen_tokens:
        raise StudyError("A budget cannot be kept: the server does not show the model's thinking.")
    ends = chain.token_ends or []
    surplus = max(0, (chain.tokens or 0) - len(ends)) / max(1, len(chain.text))
    return [number + round(surplus * end) for number, end in enumerate(ends, start=1)]


def _chain_end(reply: Draft) -> int | None:
    """Where the model ended its thinking, or else its reply, as an offset in what it wrote."""
    given, thinking = len(reply.text) - len(reply.last.text), find_thinking(reply.text)
    if thinking and not thinking.missing_mark:
        thought = CLOSING.sub("", reply.text[given : thinking.end])
        if OPENING.sub("", thought).strip():
            return len(thought.rstrip())
    return None if reply.last.stop_reason == "length" else len(reply.last.text)


def _ends_in_a_loop(reply: Draft) -> bool:
    """An engine gives up on a long loop, which would have gone on to any budget."""
    return any(loop.end >= len(reply.text.rstrip()) for loop in reply.chain.loops)


def _answered(kept: Draft) -> Passes:
    """One line, or the model would go on reasoning outside its thinking."""
    lead = f"\n{lead_of(kept.phrase)}"
    if kept.phrase == ANSWER_PHRASE and (kept.prompt.chat or kept.past_thinking(lead) != lead):
        lead += " \\boxed{"  # or a chat model often goes on "calculated as follows"
    led = kept.add(kept.past_thinking(lead))
    reply = yield led.continued(tokens=FORCED_ANSWER_TOKENS, stop="\n")
    reply = led.add(_as_if_alone(reply.last, kept))
    if reply.last.stop_reason == "stop" and not any(map(str.isalnum, reply.last.text)):
        led = reply.add("\n")  # as after "The answer is:"
        further = yield led.continued(tokens=FORCED_ANSWER_TOKENS)
        reply = led.add(_as_if_alone(further.last, reply))
    return reply


def _as_if_alone(answer: Segment, before: Draft) -> Segment:
    """A local model would go on from its cache, and read only our words. A server bills it all."""
    if answer.stop_reason == "length" and answer.token_ends:
        answer = replace(answer, stop_reason="stop")  # it is short by design, and not cut off
    if answer.served:
        return answer
    own = [each for each in before.segments if each.generated]
    read = sum((each.prompt_tokens or 0) + len(each.token_ends or ()) for each in own)
    words = max(1, (answer.prompt_tokens or 0) - read)
    is_counted = all(each.prompt_tokens for each in (*own, answer))  # older generations are not
    # To read a token takes no longer than to write one.
    pace = fmean([taken for each in (*own, answer) for taken in each.token_seconds or ()] or [0])
    seconds = min(answer.prompt_seconds or 0, pace * (words if is_counted else SLACK))
    return replace(answer, prompt_seconds=seconds, prompt_tokens=words if is_counted else None)
