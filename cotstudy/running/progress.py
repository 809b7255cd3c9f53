"""Shows how far a run is, in the terminal and in MLflow."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from time import monotonic

from rich import progress

from cotstudy.cli.terminal import err
from cotstudy.errors import StudyError
from cotstudy.report.wording import printable
from cotstudy.tracking.tracker import Tracker

log = logging.getLogger(__name__)

LOG_EVERY_SECONDS = 15


@contextmanager
def show_progress(
    name: str, done: int, total: int, tracker: Tracker, run_id: str
) -> Iterator[Callable[[int], None]]:
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
        console=err,
        transient=True,
        disable=not err.is_terminal,
        refresh_per_second=1,
        speed_estimate_period=600,  # a batch finishes in bursts
    )
    task = bar.add_task(printable(name), total=total, completed=done)
    started = last_logged = monotonic()

    def time_left(now_done: int) -> str:
        if now_done - done < (total - done) / 10:  # too early to tell: the prefix comes first
            return ""
        seconds = (monotonic() - started) * (total - now_done) / (now_done - done)
        return f", about {seconds / 60:.1f} min left"

    def update(now_done: int) -> None:
        nonlocal last_logged
        bar.update(task, completed=now_done)
        if monotonic() - last_logged > LOG_EVERY_SECONDS:
            last_logged = monotonic()
            with suppress(StudyError):  # a server that is down must not stop the generating
                tracker.log_metrics(run_id, {"progress": now_done / total}, step=now_done)
            if not err.is_terminal:
                log.info(f"{name}: {now_done}/{total}{time_left(now_done)}")

    tracker.log_metrics(run_id, {"progress": done / total}, step=done)
    with bar:
        yield update
