"""Warns of stored runs whose budget meant something else than `budget: N` means today.

Up to release 3, every budget forced the answer. Today's closes the thinking, and the model replies.
"""

from collections.abc import Iterator, Sequence

from cotstudy.compare.reasoning import thinks
from cotstudy.compare.study import Arm, listed
from cotstudy.experiment.resolved import Experiment
from cotstudy.storage.outdated import has_old_forced_budget


def notes_on_old_budgets(file: Experiment | None, arms: Sequence[Arm]) -> Iterator[str]:
    """Yield a note that names the runs whose budget forced the answer, and would not today.

    A budget limits the tokens of reasoning. In earlier releases, a model that reached it had to
    give its answer at once. Today a model that thinks may first write a reply. No model is loaded
    here, so we tell from its stored replies whether it thinks. `file` is the experiment's file as
    it is now, or None if there is none.
    """
    thinking_models = {arm.model for arm in arms if thinks(arm)}
    names = [
        arm.run.name
        for arm in arms
        if arm.model in thinking_models and _has_budget_changed_meaning(file, arm)
    ]
    if names:
        yield (
            f"The budget of {listed(names)} forced the answer at once, as all budgets did in "
            "earlier releases. A budget now lets the model reply, as a server's does, which can "
            "score far higher. Run the experiment again to test that, or give the budget "
            "`then: answer`."
        )


def _has_budget_changed_meaning(file: Experiment | None, arm: Arm) -> bool:
    """Tell whether a thinking model's run forced the answer only because that was the default.

    Return False if its budget of tokens would still force the answer today, without letting the
    model write a reply first. That is so under `thinking: false`, or if the experiment's file now
    says `then: answer`.
    """
    settings = arm.run.settings
    if settings is None or not has_old_forced_budget(arm.run):
        return False
    if settings.condition.wording.thinking is False:
        return False
    todays_condition = file.conditions.get(arm.condition) if file else None
    return todays_condition is None or todays_condition.after_budget == "reply"
