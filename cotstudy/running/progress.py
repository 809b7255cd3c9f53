"""Reports how far a run is, to MLflow and to the log."""

import logging
from contextlib import suppress
from time import monotonic

from cotstudy.errors import StudyError
from cotstudy.tracking.tracker import Tracker

log = logging.getLogger(__name__)

LOG_EVERY_SECONDS = 15


class Progress:
    def __init__(self, name: str, done: int, total: int, tracker: Tracker, run_id: str) -> None:
        self.name, self.total, self.tracker, self.run_id = name, total, tracker, run_id
        self.done_at_start = done
        self.passes = 0
        self.started = self.last_logged = monotonic()
        tracker.log_metrics(run_id, {"progress": done / total}, step=done)

    def update(self, done: int) -> None:
        """After each generation: a debug record with `progress`, for a terminal to draw its bar."""
        self.passes += 1
        is_due = monotonic() - self.last_logged > LOG_EVERY_SECONDS
        if is_due:
            self.last_logged = monotonic()
            with suppress(StudyError):  # a server that is down must not stop the generating
                self.tracker.log_metrics(self.run_id, {"progress": done / self.total}, step=done)
        line = f"{self.name}: {done}/{self.total}{self._outlook(done)}"
        log.log(
            logging.INFO if is_due else logging.DEBUG, line, extra={"progress": done / self.total}
        )

    def _outlook(self, done: int) -> str:
        made, left = done - self.done_at_start, self.total - done
        if self.passes > made:  # such replies finish late and together, so their rate misleads
            return f" finished, {self.passes} pass(es) made"
        if made <= left / 9:  # too early to tell: the prefix comes first
            return ""
        return f", about {(monotonic() - self.started) * left / made / 60:.1f} min left"
