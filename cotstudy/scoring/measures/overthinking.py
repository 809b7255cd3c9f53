"""Built-in measures of overthinking: how much thinking follows the answer's first appearance."""

from cotstudy.scoring.attempt import Attempt
from cotstudy.scoring.cost import tokens_between
from cotstudy.scoring.measures import measure


@measure("share of the thinking before the answer", scale="share", applies_to_some_replies=True)
def first_answer_at(attempt: Attempt) -> float | None:
    """Return the share of the thinking's characters up to the answer's first appearance in it."""
    answer_end = _answer_end(attempt)
    if answer_end is None:
        return None
    thinking = attempt.chain.parts.thinking
    # `answer_end` is an offset in the whole reply. We convert it to an offset in `thinking.text`,
    # which has its markup removed.
    offset_in_thinking = thinking.index_of_offset(answer_end)
    return offset_in_thinking / len(thinking.text)


@measure("tokens of thinking after the answer", better="lower", applies_to_some_replies=True)
def tokens_after_answer(attempt: Attempt) -> float | None:
    """Count the tokens from the answer's first appearance in the thinking to the thinking's end."""
    answer_end = _answer_end(attempt)
    if answer_end is None:
        return None
    _, thinking_end = attempt.thinking_span
    return tokens_between(attempt.reply, answer_end, thinking_end)


@measure("replies that their budget ended", cause="Its budget ended the chain before it was done.")
def over_budget(attempt: Attempt) -> bool | None:
    if attempt.findings.get("budget_enforced_by") == "server":  # It does not say whether it cut.
        return None
    return attempt.reply.budget_end is not None


def _answer_end(attempt: Attempt) -> int | None:
    """Return the offset in the reply at which the answer's first appearance in the thinking ends.

    Return None if it never appears there, or if the thinking is a server's summary, which does not
    show when the model had its answer.
    """
    if attempt.reply.thinking_form == "summary":
        return None
    span = attempt.chain.first_answer
    if span is None:
        return None
    _, end = span
    return end
