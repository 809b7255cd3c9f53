"""Measures of answers of the kind `json`."""

from statistics import fmean

from cotstudy.kinds.json_fields import grade_fields
from cotstudy.scoring.attempt import Attempt
from cotstudy.scoring.measures import measure


@measure("share of right fields", scale="share", better="higher", needs_finished_reply=True)
def right_fields(attempt: Attempt) -> float | None:
    """Return the share of a JSON answer's fields that are right, or None for any other kind.

    The fields are the gold's, and any further ones in the answer, which are wrong.
    """
    if attempt.problem.kind != "json" or attempt.gold is None:
        return None
    answer = None if attempt.answer is None else str(attempt.answer)
    return fmean(grade.is_right for grade in grade_fields(answer, str(attempt.gold)))
