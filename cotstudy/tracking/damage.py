"""Reads what a finished run keeps, and names what is damaged where that fails."""

from pydantic import TypeAdapter

from cotstudy.errors import StudyError
from cotstudy.records import Generation, Record
from cotstudy.tracking.run import TAG_PREFIX, Run
from cotstudy.tracking.tracker import Tracker

REPLIES = "replies.json"
ENTRIES = "store_entries.json"  # the run's generations, under their keys in the store
MATCHING_TAGS = ("spec", "model_spec", "largest_set")
GENERATIONS = TypeAdapter(dict[str, Generation])
UNREADABLE = (ValueError, LookupError, TypeError, ArithmeticError)


class Damaged(StudyError):
    def __init__(self, run: Run, fault: str) -> None:
        super().__init__(f"Run {run.id[:8]} ({run.model} · {run.condition}) is damaged: {fault}.")
        self.run = run


def check_tags(run: Run) -> None:
    for tag in MATCHING_TAGS:
        if run.kind == "generated" and not getattr(run, tag):
            raise Damaged(run, f"its tag {TAG_PREFIX}{tag} is missing")


def parse_record(text: str) -> Record:
    record = Record.from_json(text)
    if (
        not (record.problems and len(record.problems) == len(record.replies))
        or [] in record.replies
    ):
        raise ValueError("a problem has no reply")
    return record


def read_record(tracker: Tracker, run: Run) -> Record:
    try:
        return parse_record(tracker.read_text(run.id, REPLIES))
    except FileNotFoundError as error:
        raise Damaged(run, f"its {REPLIES} is missing") from error
    except UNREADABLE as error:
        raise Damaged(run, f"its {REPLIES} is cut short or altered") from error


def damage(tracker: Tracker, run: Run) -> str | None:
    try:
        check_tags(run)
        read_record(tracker, run)
    except Damaged as error:
        return str(error)
    return None


def log_entries(tracker: Tracker, run_id: str, entries: dict[str, Generation]) -> None:
    tracker.log_text(run_id, ENTRIES, GENERATIONS.dump_json(entries, exclude_none=True).decode())


def read_entries(tracker: Tracker, run: Run) -> dict[str, Generation]:
    """A second copy, so none is no fault: imports and runs of release 1 have none."""
    try:
        return GENERATIONS.validate_json(tracker.read_text(run.id, ENTRIES))
    except (FileNotFoundError, ValueError):
        return {}
