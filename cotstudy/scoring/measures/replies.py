"""Measures of any reply: whether it is right, how it ends, and what it cost."""

from cotstudy.scoring.attempt import Attempt
from cotstudy.scoring.cost import seconds_in
from cotstudy.scoring.measures import measure
from cotstudy.scoring.votes import Loss


@measure(better="higher", is_accuracy=True, needs_finished_reply=True)
def accuracy(attempt: Attempt) -> bool | None:
    """Tell whether the answer is right, or return None if comparing it with the gold timed out."""
    return False if attempt.gold is None else attempt.chain.correct


@measure("replies that contain the gold answer", better="higher", needs_finished_reply=True)
def contains(attempt: Attempt) -> bool:
    """Tell whether the gold appears in the reply. An option's letter must be a capital.

    Otherwise the word "a" would count as the option (A).
    """
    return attempt.chain.contains_gold(match_case=attempt.problem.kind == "choice")


@measure(
    "accuracy of stated answers", better="higher", is_accuracy=True, applies_to_some_replies=True
)
def stated_accuracy(attempt: Attempt) -> bool | None:
    return attempt.chain.correct if attempt.chain.answer_source == "stated" else None


@measure("replies whose answer we had to guess", better="lower")
def answer_guessed(attempt: Attempt) -> bool:
    return attempt.chain.is_guess


@measure("replies with no answer", better="lower")
def no_answer(attempt: Attempt) -> bool:
    return attempt.chain.answer is None


@measure("empty replies", better="lower")
def empty(attempt: Attempt) -> bool:
    return not attempt.chain.text.strip()


@measure("replies cut off at the token limit", better="lower")
def cut_off(attempt: Attempt) -> bool | None:
    return attempt.is_cut_off


@measure("replies cut off before an answer, and not in a loop", better="lower")
def unfinished(attempt: Attempt) -> bool | None:
    return _lost_answer_to(attempt, "cut off")


@measure("replies that the server refused", better="lower")
def refused(attempt: Attempt) -> bool | None:
    return _lost_answer_to(attempt, "refused")


def _lost_answer_to(attempt: Attempt, cause: Loss) -> bool | None:
    """Tell whether this cause kept a reply from answering, or return None if that is unknown.

    It is unknown for an imported reply that states no answer, if nothing shows why it ended.
    """
    if attempt.no_answer_cause == cause:
        return True
    is_ending_known = attempt.is_cut_off is not None or attempt.no_answer_cause == "cut off"
    return False if is_ending_known or attempt.chain.answer_source == "stated" else None


@measure("replies with thinking")
def thought(attempt: Attempt) -> bool:
    """Tell whether the reply has thinking, even if the server hid or summarised it."""
    return attempt.reply.thinking_form != "real" or attempt.chain.thinking is not None


@measure("replies with a loop", better="lower")
def loop(attempt: Attempt) -> bool:
    return bool(attempt.chain.loops)


@measure("replies with a leak", better="lower")
def leak(attempt: Attempt) -> bool | None:
    """Tell whether the reply copies a phrase from the exemplars, or return None without any."""
    return bool(attempt.chain.leaks) if attempt.chain.context.exemplars else None


@measure(better="lower", is_summed=True)
def tokens(attempt: Attempt) -> float | None:
    cost = attempt.cost
    return cost["useful_tokens"] + cost["loop_tokens"] if "loop_tokens" in cost else None


@measure(better="lower", is_summed=True, phrase="the time for a problem")
def seconds(attempt: Attempt) -> float | None:
    return seconds_in(attempt.cost) if "loop_seconds" in attempt.cost else None
