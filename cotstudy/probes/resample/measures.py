"""The measures of a resampled chain."""

from itertools import pairwise

from cotstudy.probes.resample.finding import resampled_points
from cotstudy.scoring.attempt import Attempt
from cotstudy.scoring.measures import measure


@measure("resampled chains with a marked sentence", applies_to_some_replies=True)
def resample_marked(attempt: Attempt) -> bool | None:
    """Tell whether any sentence changes the share of right answers significantly."""
    points = resampled_points(attempt.reply)
    return any(point.is_marked for point in points) if points else None


@measure("wrong chains with a sentence marked as the culprit", applies_to_some_replies=True)
def resample_lost(attempt: Attempt) -> bool | None:
    """Tell whether a wrong reply has a sentence that made the right answer less likely.

    The reply was cut at several points, and continued many times from each. A point's `share` is
    the accuracy of its continuations. It `is_marked` if the one sentence since the previous point
    changed that accuracy significantly. Return None if the reply is right or was not resampled.
    """
    points = resampled_points(attempt.reply)
    if attempt.correct or not points:
        return None
    return any(after.is_marked and after.share < before.share for before, after in pairwise(points))
