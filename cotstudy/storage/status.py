"""Compares a stored run with a spec. `run`, `compare` and `list` all ask here."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from cotstudy.experiment.public import public_condition, public_model
from cotstudy.experiment.resolved import Experiment
from cotstudy.experiment.written import without_defaults
from cotstudy.methods.sameness import ask_the_same
from cotstudy.settings import Condition
from cotstudy.storage.file import Run
from cotstudy.storage.outdated import is_outdated
from cotstudy.storage.spec import UNKNOWN, RunSpec

# The run index and MLflow's tags store these reasons, and OTHER_MODEL is recognised by its text.
OTHER_MODEL = "its weights, or what its server calls it, have changed"
OTHER_PROBLEMS = "the problems have changed"
OTHER_SAMPLING = (
    "a model that can think is now sampled as its publisher says, and this run was greedy "
    "(decoding.temperature: 0 keeps it)"
)
OTHER_BUDGET = (
    "its budget forced the answer, and now lets the model reply (then: answer in the budget "
    "keeps it)"
)
NO_SETTINGS = "what it asked is not known"
LONGEST_REASON = 200  # that an export's manifest takes


@dataclass(frozen=True)
class SpecChange:
    """A part of a spec that differs from the run's, and the reason that makes the run stale."""

    part: str
    reason: str


@dataclass(frozen=True)
class RunStatus:
    """How a stored run stands against a spec."""

    has_names_and_flags: bool  # It has the spec's names, and was made with its flags.
    changes: tuple[SpecChange, ...]
    stale: str  # why it does not count, or "" if it does
    is_due: bool  # It counts for now, but `run` is to make it again.

    @property
    def is_up_to_date(self) -> bool:
        """Whether the run answers the spec, so that `cotstudy run` need not make it again."""
        return self.has_names_and_flags and not self.stale and not self.is_due


def status_against(run: Run, spec: RunSpec) -> RunStatus:
    """Compare a stored run with the settings now wanted, to tell whether it must be made again.

    A *stale* run no longer counts, because a setting has changed. A *due* run still counts, but
    `cotstudy run` will make it again. A setting that either side does not know counts as equal.
    """
    changes = tuple(_changes(run.spec, spec))
    wants_every_problem = spec.may_stop_early is False  # It may also be UNKNOWN.
    must_be_completed = run.was_run_until_decided and wants_every_problem
    return RunStatus(
        has_names_and_flags=_has_names_and_flags(run, spec),
        changes=changes,
        stale=_stale_reason(run, spec, changes),
        is_due=run.is_due or is_outdated(run) or must_be_completed,
    )


def spec_in_file(experiment: Experiment, run: Run) -> RunSpec:
    """Return the settings that the experiment's file now gives a stored run's model and condition.

    The result is for comparing with `run.spec`, so the run's own --chat and --problems flags are
    applied, and API keys are hidden as they are in the run. Whatever is not set here is UNKNOWN,
    such as the problems' hash, because no problems are loaded.
    """
    spec = RunSpec(run.spec.key)
    if run.settings is None:
        return spec
    condition = experiment.conditions.get(run.settings.condition.name)
    spec = replace(spec, condition=public_condition(condition) if condition else None)
    if model := experiment.listed_model(run.model):
        if run.settings.chat_flag:  # The run was made with --chat.
            model = model.model_copy(update={"chat_template": True})
        spec = replace(spec, model=public_model(model))
    problems_flag_path = run.settings.problems_flag  # "" for a run without --problems
    if not problems_flag_path:  # That flag replaces the file's own problem sets.
        spec = replace(spec, problem_sets=experiment.problem_sets)
    return spec


def changes_in_file(experiment: Experiment, run: Run) -> list[str]:
    """Name the parts of the experiment's file that have changed since a run."""
    return [change.part for change in status_against(run, spec_in_file(experiment, run)).changes]


def _equal_or_unknown(stored: object, wanted: object) -> bool:
    """Tell whether two values are equal, or either is UNKNOWN."""
    return stored is UNKNOWN or wanted is UNKNOWN or stored == wanted


def _has_names_and_flags(run: Run, spec: RunSpec) -> bool:
    """Tell whether a run has the spec's model and condition names, and was made with its flags.

    The flags are those of the command line, such as --limit and --dtype. They and the two names
    make up a spec's `key`. A value that either side does not know counts as equal.
    """
    if run.settings is None:  # Replies that were imported from a file were made with no flags.
        return False
    stored = run.spec
    wanted_key = spec.key
    if isinstance(wanted_key.limit, int) and run.matches_limit_flag(wanted_key.limit):
        # A run without --limit also matches a limit that would leave out none of its problems.
        wanted_key = replace(wanted_key, limit=run.limit)
    keys_agree = all(
        _equal_or_unknown(getattr(stored.key, field), wanted_value)
        for field, wanted_value in vars(wanted_key).items()
    )
    return keys_agree and _equal_or_unknown(stored.chat_template, spec.chat_template)


def _changes(stored: RunSpec, wanted: RunSpec) -> Iterator[SpecChange]:
    """Yield a change for each of the condition, model, revision and problems that differs."""
    if change := _change_in_condition(stored, wanted):
        yield change
    if not _is_same_model(stored, wanted):
        yield _change_in_file(f"the model {stored.key.model}")
    if not _equal_or_unknown(stored.model_revision, wanted.model_revision):
        yield SpecChange("the model's revision", OTHER_MODEL)
    if not _are_same_problems(stored, wanted):
        yield SpecChange("the problems", OTHER_PROBLEMS)


def _change_in_file(part: str) -> SpecChange:
    """Return the change for an edited part of the experiment's file, such as "the model gpt2"."""
    return SpecChange(part, f"{part} has changed"[:LONGEST_REASON])


def _change_in_condition(stored: RunSpec, wanted: RunSpec) -> SpecChange | None:
    """Return how the file's condition differs from a stored run's, or None if it asks the same.

    An unknown condition counts as the same. A condition of None is no longer in the file.
    """
    if stored.condition is UNKNOWN or wanted.condition is UNKNOWN:
        return None
    edit = _change_in_file(f"the condition {stored.key.condition}")
    if stored.condition is None or wanted.condition is None:
        return edit
    # Even where the answer phrase is in no request, answers are extracted by looking for it.
    if stored.condition.wording.answer_phrase != wanted.condition.wording.answer_phrase:
        return edit

    # Until the model is opened, it is taken to be as it was when the run was made.
    facts = stored.condition.model_facts if wanted.model_facts is UNKNOWN else wanted.model_facts
    condition = wanted.condition.for_model(facts) if facts else wanted.condition
    if condition.forces_answer and stored.condition.after_budget == "answer":
        condition = replace(condition, after_budget="answer")  # It has no thinking to close.
    uses_chat_template = stored.chat_template is True  # It may also be UNKNOWN.
    if ask_the_same(stored.condition, condition, chat=uses_chat_template):
        return None
    return replace(edit, reason=_changed_default(stored.condition, condition) or edit.reason)


def _changed_default(stored: Condition, wanted: Condition) -> str:
    """Return the reason if a run differs from its condition in a default for thinking, or else "".

    The user may not have edited the file at all, so the reason says how to keep the run.
    """
    if wanted.sampled_by and not stored.is_sampled:
        return OTHER_SAMPLING
    is_same_length = stored.budget == wanted.budget
    if is_same_length and stored.forces_answer and not wanted.forces_answer:
        return OTHER_BUDGET
    return ""


def _is_same_model(stored: RunSpec, wanted: RunSpec) -> bool:
    """Tell whether two specs' models have the same settings, or either is unknown."""
    if stored.model is UNKNOWN or wanted.model is UNKNOWN:
        return True
    return without_defaults(stored.model) == without_defaults(wanted.model)


def _are_same_problems(stored: RunSpec, wanted: RunSpec) -> bool:
    """Tell whether two specs have the same problems: by their hashes if known, or else settings."""
    if wanted.problems_hash is UNKNOWN:
        return _equal_or_unknown(stored.problem_sets, wanted.problem_sets)
    return (
        _equal_or_unknown(stored.problems_hash, wanted.problems_hash)
        and _equal_or_unknown(stored.details_hash, wanted.details_hash)
        and _equal_or_unknown(stored.planned, wanted.planned)
    )


def _stale_reason(run: Run, spec: RunSpec, changes: tuple[SpecChange, ...]) -> str:
    """Return why a stored run no longer counts under the wanted spec, or "" if it does count.

    `changes` are the differences between the two. Finding none proves little if the spec lacks the
    problems' hash, so the reason in `run.stale` is then kept. So is a reason that rests on the
    model's revision or on whether it can think, if the spec lacks that fact.
    """
    if run.settings is None and run.kind == "generated":
        return NO_SETTINGS
    if changes:
        return changes[0].reason
    problems_are_unchecked = spec.problems_hash is UNKNOWN
    weights_are_unchecked = spec.model_revision is UNKNOWN
    facts_are_unchecked = spec.model_facts is UNKNOWN
    if (
        problems_are_unchecked
        or (run.stale == OTHER_MODEL and weights_are_unchecked)
        or (run.stale in (OTHER_SAMPLING, OTHER_BUDGET) and facts_are_unchecked)
    ):
        return run.stale  # the reason that it already had, if any
    return ""
