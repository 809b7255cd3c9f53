"""Tells which runs of release 3 or before would send other requests today."""

from cotstudy.prompts.columns import placeholders_in
from cotstudy.prompts.template import TEMPLATE_PLACEHOLDERS
from cotstudy.storage.file import Run
from cotstudy.storage.old_prompts import has_outdated_chat_prompts, prefilled_outside_thinking

SCORERS_UP_TO_RELEASE_3 = ("1", "2", "3", "4", "5", "6")


def is_outdated(run: Run) -> bool:
    """Tell whether an old run must be made again, because its requests or costs may differ today.

    That holds for three kinds of run from release 3 or before. The first has chat prompts that have
    since been corrected. The second used a method from a plug-in. Such methods could not set a
    temperature of 0, and their model calls outside the reply were left out of the cost. The third
    has a placeholder, such as {context}, that was sent unfilled and is filled today.
    """
    if run.settings is None or not _is_from_release_3_or_before(run):
        return False
    if has_outdated_chat_prompts(run):
        return True
    return bool(run.settings.condition.plugin or unfilled_placeholders(run))


def has_misplaced_prefills(run: Run) -> bool:
    """Tell whether an old run may have begun its replies outside the thinking that it wanted."""
    return _is_from_release_3_or_before(run) and prefilled_outside_thinking(run)


def has_old_forced_budget(run: Run) -> bool:
    """Tell whether a run is from release 3 or before, and has a token budget.

    In those releases, a model always had to answer at once when its budget ran out.
    """
    if run.settings is None or not _is_from_release_3_or_before(run):
        return False
    return run.settings.condition.budget is not None


def unfilled_placeholders(run: Run) -> set[str]:
    """Return the placeholders, such as `context` in "{context}", that an old run sent unfilled.

    Today each is filled from the problems' column of its name. A newer run gives an empty set.
    """
    if run.settings is None or not _is_from_release_3_or_before(run):
        return set()
    wording = run.settings.condition.wording
    placeholders = placeholders_in(wording.template) - set(TEMPLATE_PLACEHOLDERS)
    return placeholders | placeholders_in(wording.system) | placeholders_in(wording.prefill)


def _is_from_release_3_or_before(run: Run) -> bool:
    """Tell a run's age by its scorer's version, which every release has recorded."""
    return run.versions.get("scorer") in SCORERS_UP_TO_RELEASE_3
