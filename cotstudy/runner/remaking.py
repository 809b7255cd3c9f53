"""Warns before stale runs are made again, where the user may not expect that or its cost."""

import logging
from collections.abc import Iterable

from cotstudy.runner.bounds import cost_bound_sentence, max_cost_of_plans
from cotstudy.runner.plan import Plan
from cotstudy.storage.file import Run
from cotstudy.storage.run_store import REPLACED
from cotstudy.storage.status import OTHER_BUDGET, OTHER_MODEL, OTHER_SAMPLING

log = logging.getLogger(__name__)


def warn_of_remaking(plans: list[Plan], stored_runs: Iterable[Run]) -> None:
    """Warn that one model's stale runs will be generated again, and say why and at what cost.

    A model on a server always gets the warning, because the user may pay for it again. A local
    model gets it only if cotstudy's own defaults have changed, since the user then edited nothing
    and does not expect the wait.
    """
    model = plans[0].model
    # `run.stale` is the reason why a run no longer counts, or "". A run that was only replaced by a
    # newer one does not explain why we generate again.
    stale_runs = {
        run.condition: run
        for run in stored_runs
        if run.model == model.title and run.stale not in ("", REPLACED)
    }
    repeated_plans = [
        plan for plan in plans if plan.driver.pending and plan.condition.name in stale_runs
    ]
    if not repeated_plans:
        return
    old_run = stale_runs[repeated_plans[0].condition.name]
    reason = old_run.stale
    has_default_changed = reason in (OTHER_SAMPLING, OTHER_BUDGET)
    if not (model.endpoint or has_default_changed):
        return
    if reason == OTHER_MODEL:
        revision = plans[0].backend.params()["model_revision"]
        reason = f"its server now calls it {revision}, and called it {old_run.model_revision}"
    reply_count = sum(plan.replies_left for plan in repeated_plans)
    cost = cost_bound_sentence(max_cost_of_plans(repeated_plans)) if model.endpoint else ""
    log.warning(
        f"{model.title} is asked for {reply_count:,} replies again, because {reason}."
        f"{cost} Ctrl-C stops it."
    )
