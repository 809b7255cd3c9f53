"""How much of the thinking comes after the answer is there."""

from functools import lru_cache

from cotstudy.chains.analysis import Chain
from cotstudy.chains.first_answer import first_answer
from cotstudy.chains.numbers import numbers_in
from cotstudy.scoring.attempt import Attempt
from cotstudy.scoring.cost import tokens_between
from cotstudy.scoring.measures import measure


@measure("share of the thinking before the answer", scale="share", self_selected=True)
def first_answer_at(attempt: Attempt) -> float | None:
    thinking, end = attempt.chain.parts.thinking, _answered_by(attempt.chain)
    return None if end is None else thinking.index(end) / len(thinking.text)


@measure("tokens of thinking after the answer", better="lower", self_selected=True)
def tokens_after_answer(attempt: Attempt) -> float | None:
    end = _answered_by(attempt.chain)
    return None if end is None else tokens_between(attempt.reply, end, attempt.thinking_span[1])


@measure("replies that their budget ended")
def over_budget(attempt: Attempt) -> bool:
    return attempt.reply.budget_end is not None


@lru_cache(maxsize=1)
def _answered_by(chain: Chain) -> int | None:
    """An answer that we do not find may still be there, unless it is a number that never occurs."""
    if span := first_answer(chain):
        return span[1]
    if chain.thinking and chain.answer is not None and chain.context.kind.is_arithmetic:
        return None if chain.answer in numbers_in(chain.parts.thinking.text) else chain.thinking[1]
    return None
