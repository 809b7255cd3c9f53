"""What resampling a run cost."""

from cotstudy.probes.declare import run_estimates
from cotstudy.probes.resample.finding import resampled_points
from cotstudy.scoring.estimates import Entries
from cotstudy.scoring.rows import Result


@run_estimates
def resampled_tokens(results: list[Result]) -> Entries:
    """Yield the total number of tokens that the method `resample` spent on continuations.

    That method cuts each reply at several points, and samples the rest again from each. Those
    tokens are not counted in the replies' own cost.
    """
    replies = [reply for result in results for reply in result.replies]
    if points := [point for reply in replies for point in resampled_points(reply)]:
        yield ("cost", "tokens/resampled"), sum(point.tokens for point in points)
