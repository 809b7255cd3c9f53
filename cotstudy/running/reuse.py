"""What the store and MLflow already hold of a plan, and whether that can be trusted."""

import logging
from collections.abc import Mapping

from cotstudy.experiment.matching import finished, overtaken
from cotstudy.records import Generation
from cotstudy.running.logbook import Logbook
from cotstudy.running.plan import Plan
from cotstudy.store import Store
from cotstudy.tracking.damage import MATCHING_TAGS, Damaged, check_tags, read_entries, read_record
from cotstudy.tracking.run import Run

log = logging.getLogger(__name__)


def stored_entries(plan: Plan, store: Store) -> dict[str, Generation]:
    """The generations that the plan uses, by key. It begins the plan again."""
    plan.begin(store)
    return plan.found


def begin_afresh(plans: list[Plan], store: Store) -> None:
    store.outdate([key for plan in plans for key in stored_entries(plan, store)])
    for plan in plans:
        plan.begin(store)


def recover_generations(plan: Plan, logbook: Logbook) -> None:
    """A finished run keeps a copy of its generations, for when the store loses one."""
    for run in reversed(finished(logbook.tracker.runs(logbook.experiment))):
        if (run.model, run.condition) != (plan.model.title, plan.condition.name):
            continue
        if count := logbook.store.add_missing(read_entries(logbook.tracker, run)):
            log.info(f"{plan.name}: recovered {count} generation(s) from run {run.id[:8]}.")
            plan.rounds.catch_up()


def up_to_date(plan: Plan, logbook: Logbook, tags: Mapping[str, str]) -> Run | None:
    """The run that is whole, has the replies that the store has, and that `compare` would use."""
    if not (run := logbook.current(tags["identity"])):
        return None
    try:
        check_tags(run)
        replies = read_record(logbook.tracker, run).replies
    except Damaged as error:
        log.warning(f"{error} Logging it again from stored text.")
        return None
    is_same = (
        not plan.rounds.pending
        and replies == plan.record().replies
        and all(run.tags[key] == tags[key] for key in MATCHING_TAGS)
    )
    # Weights or problems may have changed and changed back, and then it must be the newest again.
    return (
        run
        if is_same and run.id not in overtaken(logbook.tracker.runs(logbook.experiment))
        else None
    )
