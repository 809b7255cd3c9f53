"""Checks our grades of an imported log against the scores that its harness gave.

The *harness* is the evaluation tool that wrote the log, such as Inspect.
"""

import logging
import shlex
import textwrap
from collections import Counter
from dataclasses import dataclass
from itertools import groupby

from cotstudy.inputs.harnesses.table import HarnessResult
from cotstudy.scoring.attempt import kind_of
from cotstudy.scoring.rows import Row
from cotstudy.stats.percent import format_percent

log = logging.getLogger(__name__)

MAX_DISPUTED_SHARE = 0.1  # Two sound graders differ on a smaller share of the replies.
EXAMPLES_SHOWN = 3


@dataclass(frozen=True)
class GradedReply:
    """A reply that both we and the harness graded."""

    place: str  # This says where the problem is in the log, for messages.
    row: Row
    we_accept: bool
    harness_accepts: bool


def report_on_harness(
    harness_result: HarnessResult,
    rows: list[Row],
    problem_locations: list[str],
    grader: str | None,
) -> None:
    """Log the accuracy that a tool such as Inspect reports in its log, and where ours differs.

    `problem_locations` has each problem's file and row, for messages. Many disagreements give a
    warning, unless the user has chosen how to grade by naming a `grader`.
    """
    replies = _graded_by_both(rows, problem_locations)
    disputed = [reply for reply in replies if reply.we_accept != reply.harness_accepts]
    harness = harness_result.harness
    accuracy = format_percent(harness_result.accuracy)
    summary = f"{harness}'s own accuracy is {accuracy} ({harness_result.scorer})."
    if replies:
        summary += f" We grade {len(replies) - len(disputed)} of {len(replies)} replies as it does."
    log.info(summary)
    # A harness calls each asking of a problem an epoch.
    if harness_result.epochs > 1 and _has_votes(rows):
        log.info(
            f"Its figure is a mean over {harness_result.epochs} epochs. Ours is the accuracy of a "
            "vote among each problem's epochs, at the cost of all of them."
        )
    if harness_result.unanswered_count:
        log.warning(
            f"{harness} found no answer in the form that it expects in "
            f"{harness_result.unanswered_count} replies, and counts them as wrong. "
            "We read answers in any form, so our accuracy may be higher. "
            "Those replies are not checked against its scores."
        )
    if not grader and len(disputed) > MAX_DISPUTED_SHARE * len(replies):
        log.warning(_disagreement_warning(harness_result, disputed, len(replies)))


def _has_votes(rows: list[Row]) -> bool:
    """Tell whether several replies to a problem vote on one answer, as under `import --vote`.

    Replies vote together if they have the same problem and the same repeat number.
    """
    replies_per_vote = Counter((row.problem_index, row.reply.repeat) for row in rows)
    return max(replies_per_vote.values()) > 1


def _graded_by_both(rows: list[Row], problem_locations: list[str]) -> list[GradedReply]:
    """Return the imported replies that both we and the tool that wrote their log have graded.

    `problem_locations` has each problem's file and row, for messages.
    """
    replies = []
    for problem_index, problem_rows in groupby(rows, key=lambda row: row.problem_index):
        samples = list(problem_rows)
        for number, row in enumerate(samples, start=1):
            if row.correct is None or row.reply.harness_score is None:
                continue
            place = problem_locations[problem_index]
            if len(samples) > 1:
                place += f" (reply {number} of that problem)"
            harness_accepts = row.reply.harness_score == 1
            replies.append(GradedReply(place, row, row.correct, harness_accepts))
    return replies


def _disagreement_warning(
    harness_result: HarnessResult, disputed: list[GradedReply], total: int
) -> str:
    """Return a warning, with examples, that many of our grades differ from an imported log's."""
    harness = harness_result.harness
    only_we_accept = sum(reply.we_accept for reply in disputed)
    lines = [
        f"Our grades disagree with {harness}'s on {len(disputed)} of {total} replies, so do not "
        f"rely on our accuracy yet. Only we accept {only_we_accept}, and only {harness} accepts "
        f"{len(disputed) - only_we_accept}. For example:",
        *(_describe_dispute(reply, harness) for reply in disputed[:EXAMPLES_SHOWN]),
        "`cotstudy analyze` shows what we read in each reply. If the gold or the kind of answer is "
        "wrong, import again with --gold or --kind. If our grades are right, set "
        "`grader: accuracy` in the experiment's file, or name another grader there.",
        f"To use its grades, import again with --score {shlex.quote(harness_result.scorer)}.",
    ]
    return "\n".join(lines)


def _describe_dispute(reply: GradedReply, harness: str) -> str:
    """Return a line that shows the answer that we read, the gold, and the harness's grade."""
    problem = reply.row.problem
    answer = reply.row.reading.answer
    reading = "no answer" if answer is None else f"'{_shorten(answer)}'"
    gold = "" if problem.gold is None else _shorten(kind_of(problem).show(problem.gold))
    verdict = "right" if reply.harness_accepts else "wrong"
    return f"  {reply.place}: we read {reading} for the gold '{gold}'; {harness} says {verdict}."


def _shorten(text: str) -> str:
    return textwrap.shorten(text, 60, placeholder="...")
