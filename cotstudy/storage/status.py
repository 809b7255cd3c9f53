"""Compares a stored run with a *spec*: the settings that are now wanted for that run.

A *stale* run no longer counts, because a setting has changed. A *due* run still counts, but
`cotstudy run` will make it again. The commands `run`, `compare` and `list` all ask here.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from cotstudy.experiment.public import public_condition, public_model
from cotstudy.experiment.resolved import Experiment
from cotstudy.experiment.written import without_defaults
from cotstudy.methods.sameness import ask_the_same
from cotstudy.settings import Condition, ModelFacts
from cotstudy.storage.file import Run
from cotstudy.storage.outdated import has_old_forced_budget, is_outdated
from cotstudy.storage.spec import UNKNOWN, RunSpec, Unknown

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
    """One difference between a stored run's settings and the wanted ones."""

    part: str  # such as "the model gpt2" or "the problems"
    reason: str  # what the user is told about why the run no longer counts


@dataclass(frozen=True)
class RunStatus:
    """The result of comparing a stored run with the settings now wanted."""

    has_names_and_flags: bool  # It has the spec's names, and was made with its flags.
    changes: tuple[SpecChange, ...]
    stale: str  # why it does not count, or "" if it does
    is_due: bool  # It counts for now, but `run` is to make it again.

    @property
    def is_up_to_date(self) -> bool:
        """Whether the run has the wanted settings, so that `cotstudy run` need not make it."""
        return self.has_names_and_flags and not self.stale and not self.is_due


def status_against(run: Run, spec: RunSpec) -> RunStatus:
    """Compare a stored run with the settings now wanted, to tell whether it must be made again.

    A setting that either side does not know counts as equal.
    """
    changes = tuple(_changes(run.spec, spec))
    # A run under --until-decided may have stopped early, once its verdict was clear.
    # It must be completed if the command no longer has that flag.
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
    """Name the parts of the experiment's file that have changed since a run.

    In release 3 and before, a model had to answer at once when its thinking budget ran out. Today
    it goes on to write a reply by default. That change is in cotstudy and not in the user's file,
    so it is not reported.
    """
    spec = spec_in_file(experiment, run)
    if has_old_forced_budget(run) and isinstance(spec.condition, Condition):
        spec = replace(spec, condition=replace(spec.condition, after_budget="answer"))
    return [change.part for change in status_against(run, spec).changes]


def _equal_or_unknown(stored: object, wanted: object) -> bool:
    """Tell whether two values are equal, or either is UNKNOWN."""
    return stored is UNKNOWN or wanted is UNKNOWN or stored == wanted


def _has_names_and_flags(run: Run, spec: RunSpec) -> bool:
    """Tell whether a run has the spec's model and condition names, and was made with its flags.

    The flags are those of the command line, such as --limit and --dtype. The two must also agree on
    whether a chat template is used. A value that either side does not know counts as equal.
    """
    if run.settings is None:  # as for imported replies, whose flags are not known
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
    """Yield a change for each part of a stored run's spec that differs from the wanted spec.

    The parts are the condition, the model's settings, the model's revision and the problems.
    """
    if change := _change_in_condition(stored, wanted):
        yield change
    if not _is_same_model(stored, wanted):
        yield _change_from_edit(f"the model {stored.key.model}")
    if not _equal_or_unknown(stored.model_revision, wanted.model_revision):
        yield SpecChange("the model's revision", OTHER_MODEL)
    if not _are_same_problems(stored, wanted):
        yield SpecChange("the problems", OTHER_PROBLEMS)


def _change_from_edit(part: str) -> SpecChange:
    """Return the change for an edited part of the experiment's file, such as "the model gpt2"."""
    return SpecChange(part, f"{part} has changed"[:LONGEST_REASON])


def _change_in_condition(stored: RunSpec, wanted: RunSpec) -> SpecChange | None:
    """Return how the wanted condition differs from a stored run's, or None if it does not.

    Two conditions are the same if they have the same answer phrase, requests, method (with any
    plug-in's code), budget and repeats. An UNKNOWN condition matches any other. If
    `wanted.condition` is None, the condition has been removed from the experiment's file, and that
    counts as a change.
    """
    if stored.condition is UNKNOWN or wanted.condition is UNKNOWN:
        return None
    change = _change_from_edit(f"the condition {stored.key.condition}")
    # A stored run's condition is never None, so the first test only narrows its type.
    if stored.condition is None or wanted.condition is None:
        return change
    # The answer phrase matters even if no prompt has it, since answers are extracted by it.
    if stored.condition.wording.answer_phrase != wanted.condition.wording.answer_phrase:
        return change

    wanted_condition = _with_model_defaults(wanted.condition, wanted.model_facts, stored.condition)
    uses_chat_template = stored.chat_template is True  # It may also be UNKNOWN.
    if ask_the_same(stored.condition, wanted_condition, chat=uses_chat_template):
        return None
    specific_reason = _reason_from_new_default(stored.condition, wanted_condition)
    return replace(change, reason=specific_reason or change.reason)


def _with_model_defaults(
    wanted: Condition, model_facts: ModelFacts | Unknown | None, stored: Condition
) -> Condition:
    """Fill in a condition's model-dependent defaults, so that it compares with a stored run's.

    `model_facts` say whether the model can think, and how it is sampled by default. They are
    UNKNOWN until the model is opened, and the stored run's facts are then used.
    """
    if model_facts is UNKNOWN:
        model_facts = stored.model_facts
    condition = wanted.for_model(model_facts) if model_facts else wanted
    # When its token budget runs out, a model that does not think must answer at once, whatever
    # `after_budget` says. A difference in that setting is then no real change.
    if condition.forces_answer and stored.after_budget == "answer":
        return replace(condition, after_budget="answer")
    return condition


def _reason_from_new_default(stored: Condition, wanted: Condition) -> str:
    """Return a message for the user if a change in our defaults can explain why a run is stale.

    Two defaults have changed for models that can think. Such models used to be decoded greedily,
    and are now sampled. They also used to be forced to answer at once when their thinking budget
    ran out, and now go on to write a reply. Return "" unless one of these two changes separates the
    stored condition from the wanted one.
    """
    is_sampled_by_default = bool(wanted.sampled_by)  # The model's publisher or server chose how.
    if is_sampled_by_default and not stored.is_sampled:
        return OTHER_SAMPLING
    has_same_budget = stored.budget == wanted.budget
    if has_same_budget and stored.forces_answer and not wanted.forces_answer:
        return OTHER_BUDGET
    return ""


def _is_same_model(stored: RunSpec, wanted: RunSpec) -> bool:
    """Tell whether two specs have the same model settings. An UNKNOWN model matches any other."""
    if stored.model is UNKNOWN or wanted.model is UNKNOWN:
        return True
    return without_defaults(stored.model) == without_defaults(wanted.model)


def _are_same_problems(stored: RunSpec, wanted: RunSpec) -> bool:
    """Tell whether a stored run has the problems that are now wanted.

    If the wanted problems have been loaded, their hashes and their planned number are compared.
    Otherwise only the problem sets' settings in the experiment's file can be compared.
    """
    if wanted.problems_hash is UNKNOWN:
        return _equal_or_unknown(stored.problem_sets, wanted.problem_sets)
    return (
        _equal_or_unknown(stored.problems_hash, wanted.problems_hash)
        and _equal_or_unknown(stored.details_hash, wanted.details_hash)
        and _equal_or_unknown(stored.planned, wanted.planned)
    )


def _stale_reason(run: Run, spec: RunSpec, changes: tuple[SpecChange, ...]) -> str:
    """Return why a stored run no longer counts under the wanted spec, or "" if it does count.

    `changes` are the differences between the run and the spec. If an earlier command found the run
    stale, `run.stale` has the reason. That old reason is cleared if there are no changes now and
    the problems are loaded. The exception is a reason that depends on the model. It stays until the
    spec has what is needed to check it: the model's revision, or the model's facts.
    """
    # A generated run whose settings were not recorded cannot be shown to match the spec.
    if run.settings is None and run.kind == "generated":
        return NO_SETTINGS
    if changes:
        return changes[0].reason
    if spec.problems_hash is UNKNOWN:  # No reason is cleared until the problems are loaded.
        return run.stale
    if run.stale == OTHER_MODEL and spec.model_revision is UNKNOWN:
        return run.stale
    # These two reasons depend on whether the model can think, which `model_facts` would tell.
    if run.stale in (OTHER_SAMPLING, OTHER_BUDGET) and spec.model_facts is UNKNOWN:
        return run.stale
    return ""
