"""Reports how far a run is, to MLflow and to the log."""

import logging
from contextlib import suppress
from time import monotonic

from cotstudy.chains.loops import find_loops
from cotstudy.errors import StudyError
from cotstudy.methods.draft import ANSWER_TOKENS
from cotstudy.records import Generation
from cotstudy.tracking.tracker import Tracker

log = logging.getLogger(__name__)

LOG_EVERY_SECONDS = 15
MANY_CUT_OFF, MANY_SHARE = 5, 0.2  # both, of the replies so far


class Progress:
    def __init__(
        self, name: str, done: int, total: int, tracker: Tracker | None = None, run_id: str = ""
    ) -> None:
        self.name, self.total, self.tracker, self.run_id = name, total, tracker, run_id
        self.done_at_start = done
        self.passes = self.cut_off = 0
        self.has_warned = False
        self.started = monotonic()
        self._track(done)

    def _track(self, done: int) -> None:
        self.last_logged = monotonic()
        if self.tracker:
            with suppress(StudyError):  # a server that is down must not stop the generating
                self.tracker.log_metrics(self.run_id, {"progress": done / self.total}, step=done)

    def update(self, done: int, generation: Generation | None = None) -> None:
        """After each generation: a debug record with `progress`, for a terminal to draw its bar."""
        self.passes += 1
        if generation and generation.stop_reason == "length" and not self.has_warned:
            self._count_cut_off(generation)
        if is_due := monotonic() - self.last_logged > LOG_EVERY_SECONDS:
            self._track(done)
        line = f"{self.name}: {done}/{self.total}{self._outlook(done)}"
        log.log(
            logging.INFO if is_due else logging.DEBUG, line, extra={"progress": done / self.total}
        )

    def _count_cut_off(self, generation: Generation) -> None:
        wanted = self.total - self.done_at_start
        tokens = generation.tokens or len(generation.token_ends)
        is_only_the_answer = self.passes > wanted and tokens <= ANSWER_TOKENS
        # A loop is the model's own failure, which no limit would mend.
        self.cut_off += not (is_only_the_answer or find_loops(generation.text))
        replies = min(self.passes, wanted)
        if self.cut_off >= max(min(MANY_CUT_OFF, self.total), MANY_SHARE * replies):
            self.has_warned = True
            log.warning(
                f"{self.name}: {self.cut_off} of the first {replies} replies were cut off, at "
                f"about {tokens:,} tokens. Raise decoding.max_new_tokens, or a server's context. "
                "Ctrl-C is safe, and the replies that finished are reused."
            )

    def _outlook(self, done: int) -> str:
        made, left = done - self.done_at_start, self.total - done
        if self.passes > made:  # such replies finish late and together, so their rate misleads
            return f" finished, {self.passes} pass(es) made"
        if made <= left / 9:  # too early to tell: the prefix comes first
            return ""
        return f", about {(monotonic() - self.started) * left / made / 60:.1f} min left"
