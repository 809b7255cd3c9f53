"""Reports how far a run is, to MLflow and to the log."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from time import monotonic

from cotstudy.engines.base import Unfinished
from cotstudy.errors import StudyError
from cotstudy.records import Generation, Request
from cotstudy.runner.plan import Plan
from cotstudy.storage.tracking.tracker import Tracker

log = logging.getLogger(__name__)

LOG_EVERY_SECONDS = 15
# The user is warned once the cut-off replies reach both this count and this share of the new ones.
# Where there are fewer replies than this count, all of them must be cut off.
CUT_OFF_WARNING_COUNT = 5
CUT_OFF_WARNING_SHARE = 0.2
# No time is forecast until there is more than one finished reply for this many unfinished ones.
UNFINISHED_PER_FINISHED_REPLY = 9
# Nor is it forecast while the model has been called more than this often for each finished reply.
MAX_CALLS_PER_FINISHED_REPLY = 1.5


class Progress:
    """The progress of started plans that go to the engine together."""

    def __init__(
        self, name: str, plans: Sequence[Plan], tracker: Tracker | None = None, run_id: str = ""
    ) -> None:
        """Start the clock. `run_id` is the MLflow run of the first plan, if there is a tracker."""
        self.name = name
        self.plans = plans
        self.tracker = tracker
        self.run_id = run_id
        self.total_replies = sum(plan.reply_count for plan in plans)
        self.finished_at_start = self.finished_reply_count
        self.cut_off_at_start = self.cut_off_reply_count
        self.finished_calls = 0  # One reply may take several calls of the model.
        self.finished_tokens = 0
        self.tokens_under_way: dict[Request, int] = {}  # the tokens so far of each unfinished call
        self.has_warned = False  # whether the user was told that many replies are cut off
        self.started = monotonic()
        self.last_logged = monotonic()
        self._log_to_mlflow()

    @property
    def finished_reply_count(self) -> int:
        return sum(len(plan.driver.replies) for plan in self.plans)

    @property
    def cut_off_reply_count(self) -> int:
        """The number of new replies that the token limit cut off, loops excepted."""
        return sum(plan.driver.cut_off_count for plan in self.plans)

    def _log_to_mlflow(self) -> None:
        """Log the share of the first plan's replies that have finished, as a metric."""
        if not self.tracker:
            return
        plan = self.plans[0]
        finished_count = len(plan.driver.replies)
        with suppress(StudyError):  # An MLflow server that is down must not stop the generating.
            share = finished_count / plan.reply_count
            self.tracker.log_metrics(self.run_id, {"progress": share}, step=finished_count)

    def update(self, request: Request, outcome: Generation | Unfinished) -> None:
        """Count an engine's latest output, and log a line of progress.

        The line is at the level INFO every `LOG_EVERY_SECONDS`, and otherwise at DEBUG. A terminal
        draws its bar from the log record's `progress`.
        """
        if isinstance(outcome, Unfinished):
            self.tokens_under_way[request] = len(outcome.tokens)
        else:
            self._count_finished_call(request, outcome)

        is_report_due = monotonic() - self.last_logged > LOG_EVERY_SECONDS
        if is_report_due:
            self.last_logged = monotonic()
            self._log_to_mlflow()
        counts = f"{self.finished_reply_count}/{self.total_replies}"
        line = f"{self.name}: {counts}, {self._tokens_and_time_left()}"
        level = logging.INFO if is_report_due else logging.DEBUG
        log.log(level, line, extra={"progress": self.finished_reply_count / self.total_replies})

    def _count_finished_call(self, request: Request, generation: Generation) -> None:
        """Add a finished call of the model to the totals, and warn if too many are cut off."""
        self.tokens_under_way.pop(request, None)
        # A server reports its count in `tokens`. A local engine records where each token ends.
        token_count = generation.tokens or len(generation.token_ends)
        self.finished_calls += 1
        self.finished_tokens += token_count
        if generation.stop_reason == "length" and not self.has_warned:
            self._warn_if_many_cut_off(token_count)

    def _warn_if_many_cut_off(self, tokens: int) -> None:
        """Warn if the token limit cuts off many replies. `tokens` is the latest one's length."""
        # Count only the replies that have finished since this progress report began.
        cut_off_count = self.cut_off_reply_count - self.cut_off_at_start
        new_replies = self.finished_reply_count - self.finished_at_start
        min_count = min(CUT_OFF_WARNING_COUNT, self.total_replies)
        if cut_off_count >= min_count and cut_off_count >= CUT_OFF_WARNING_SHARE * new_replies:
            self.has_warned = True
            log.warning(
                f"{self.name}: {cut_off_count} of the first {new_replies} replies were cut off, at "
                f"about {tokens:,} tokens. Raise decoding.max_new_tokens, or a server's context. "
                "Ctrl-C is safe, and the replies that finished are reused."
            )

    def _tokens_and_time_left(self) -> str:
        """Describe the tokens generated so far, and the time left if that can be forecast."""
        tokens_so_far = self.finished_tokens + sum(self.tokens_under_way.values())
        if not self.finished_calls:
            # Long prompts, such as the chains that a new budget cuts, yield few tokens at first.
            # So count the prompts too: a call that has written a token has read its prompt.
            read_count = sum(token_count > 0 for token_count in self.tokens_under_way.values())
            return f"{read_count:,} of the prompts read, {tokens_so_far:,} tokens written"
        tokens_to_come = self._forecast_tokens_to_come()
        if tokens_to_come is None:
            return f"{tokens_so_far:,} tokens"
        elapsed_seconds = monotonic() - self.started
        minutes_left = elapsed_seconds * tokens_to_come / tokens_so_far / 60
        return f"{tokens_so_far:,} tokens, about {minutes_left:.1f} min left"

    def _forecast_tokens_to_come(self) -> float | None:
        """Forecast the tokens yet to be generated, or return None if a forecast would mislead.

        Each reply that is left is assumed to be as long as the finished ones are on average.
        """
        new_replies = self.finished_reply_count - self.finished_at_start
        replies_left = self.total_replies - self.finished_reply_count
        if new_replies <= replies_left / UNFINISHED_PER_FINISHED_REPLY:
            return None  # The first tenth of the replies to finish are the shortest ones.
        if self.finished_calls > MAX_CALLS_PER_FINISHED_REPLY * new_replies:
            return None  # Replies that take several calls may all finish at the very end.

        tokens_of_replies_left = replies_left * self.finished_tokens / new_replies
        tokens_already_generated = sum(self.tokens_under_way.values())
        tokens_to_come = tokens_of_replies_left - tokens_already_generated
        if tokens_to_come <= tokens_already_generated:
            return None  # Near the end, the time depends on the few longest replies.
        return tokens_to_come
