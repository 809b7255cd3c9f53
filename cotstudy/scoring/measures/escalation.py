"""The measure of the method `escalate`."""

from cotstudy.scoring.attempt import Attempt
from cotstudy.scoring.measures import measure


@measure("replies that escalated to thinking")
def escalated(attempt: Attempt) -> bool | None:
    """Tell whether two cheap answers differed, or return None under any other method."""
    finding = attempt.findings.get("escalated")
    return finding if isinstance(finding, bool) else None
