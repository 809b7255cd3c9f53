"""Words the step that would settle a recommendation: what to change, and what that will cost."""

import math
from pathlib import Path
from statistics import fmean

from cotstudy import limits
from cotstudy.compare.costs import Unit, amounts_spent, currencies_of
from cotstudy.compare.study import Arm, Study, listed
from cotstudy.experiment.resolved import Experiment
from cotstudy.methods.lookup import traits_of
from cotstudy.places import study_relative_name
from cotstudy.report.wording import format_duration, format_money
from cotstudy.settings import Condition, ProblemSet
from cotstudy.stats.power import round_up_to_two_digits
from cotstudy.tasks.sets import is_generated


def step_to_settle(study: Study, arm: Arm, needed: int) -> str:
    """Say how to get the `needed` problems in all that would settle a tentative recommendation.

    `arm` is the recommended run, and the other runs must grow with it. An example is "To settle it,
    set `sample: 900` in experiments/mine.yaml and run again, which costs about $12.40."
    """
    if needed > limits.ROWS:
        return (
            "No practical number of problems would settle it: accept the risk, or raise `margin`."
        )
    # The measure may be missing on some problems, as where a grader gave no grade.
    growth = needed / len(arm.values(study.measure))
    step = _how_to_grow(study, arm, growth)
    return f"To settle it, {step}{_cost_clause(study, growth * len(arm.results))}."


def _how_to_grow(study: Study, arm: Arm, growth: float) -> str:
    """Return the instruction that gives an arm's run `growth` times as many problems."""
    run = arm.run
    total = _round_up(growth * len(arm.results))
    extra = total - len(arm.results)
    if run.kind == "imported":
        return f"import each setting again with about {total:,} problems in all"
    if run.planned and total <= run.planned:  # It stopped early, and its plan has enough problems.
        return "run again without --until-decided"
    if run.settings and run.settings.problems_flag and not run.limit:
        return f"add about {extra:,} problems to {run.settings.problems_flag} and run again"
    if study.file is None:
        return f"run again with about {total:,} problems in all"
    if run.limit:
        return _how_to_raise_limit(study.file, arm, total)
    return f"{_edits_to_file(study.file, arm, growth)} and run again"


def _round_up(problem_count: float) -> int:
    """Round up, but not for a floating-point error: 1.1 * 100 is 110.00000000000001."""
    return math.ceil(round(problem_count, 6))


def _how_to_raise_limit(file: Experiment, arm: Arm, total: int) -> str:
    """Return the instruction that gives `total` problems to a run that was made with `--limit`.

    The limit applies to each problem set. If some set is too small for the new limit, the file must
    change too.
    """
    set_count = len({result.problem.problem_set for result in arm.results})
    limit = math.ceil(total / set_count)
    edits = [
        _edit_for_size(problem_set, limit, is_only_set=len(file.problems) == 1)
        for problem_set in file.problems
        if (size := _size_in_file(problem_set)) and size < limit
    ]
    if not edits:
        return f"run again with --limit {limit}"
    return f"{_with_file_to_edit(file, edits)} and run again without --limit"


def _edits_to_file(file: Experiment, arm: Arm, growth: float) -> str:
    """Return the edits that make each of an experiment's problem sets `growth` times as large.

    All the sets grow alike, since a different mix of them would ask a different question.
    """
    list_edits = []  # to the list of `problems` in the experiment's file
    data_edits = []  # to the user's own files of problems
    for problem_set in file.problems:
        if size := _size_in_file(problem_set):
            new_size = _round_up(growth * size)
            is_only_set = len(file.problems) == 1
            list_edits.append(_edit_for_size(problem_set, new_size, is_only_set))
            continue
        # The set takes all the problems of its file or data set already, so new ones are needed.
        problem_count = sum(
            result.problem.problem_set == problem_set.title for result in arm.results
        )
        extra = _round_up((growth - 1) * problem_count)
        if problem_set.is_file:
            source = study_relative_name(Path(problem_set.source))
            data_edits.append(f"add about {extra:,} problems to {source}")
        else:
            list_edits.append(f"add a set of about {extra:,} problems like {problem_set.title}")
    if list_edits:
        return ", ".join([*data_edits, _with_file_to_edit(file, list_edits)])
    return ", ".join(data_edits)


def _with_file_to_edit(file: Experiment, edits: list[str]) -> str:
    """Add to some edits the file to make them in, as in "set `sample: 900` in mine.yaml".

    The edits are to the experiment's list of `problems`. If that list is inherited through
    `extends`, it must be copied first, since an edit to the parent's file would change that
    experiment too.
    """
    path = study_relative_name(file.path)
    if file.problems_path == file.path:
        return f"{listed(edits)} in {path}"
    return f"copy `problems` from {file.problems_path.name} into {path}, {listed(edits)} there,"


def _size_in_file(problem_set: ProblemSet) -> int | None:
    """Return how many problems the experiment's file asks of a set, or None if it takes them all.

    A generated set has `per_step` problems for each number of reasoning steps in `steps`.
    """
    if is_generated(problem_set):
        return problem_set.per_step * len(problem_set.steps)
    return problem_set.sample


def _edit_for_size(problem_set: ProblemSet, size: int, is_only_set: bool) -> str:
    """Return the edit that gives a set `size` problems, such as "set `sample: 900`"."""
    which_set = "" if is_only_set else f" for {problem_set.title}"
    if is_generated(problem_set):  # It has `per_step` problems for each length in `steps`.
        return f"set `per_step: {math.ceil(size / len(problem_set.steps))}`{which_set}"
    subject = problem_set.title if is_only_set else "it"
    return f"set `sample: {size}`{which_set} (if {subject} has that many)"


def _cost_clause(study: Study, total: float) -> str:
    """Word what it takes to bring every run to `total` problems, or return "" if that is unknown.

    That is money if every run has a price, and otherwise time, or else tokens.
    """
    if any(map(_studies_the_model, study.conditions.values())):
        return ""  # A reply's cost leaves out the calls that study it, which may be most of them.
    if money := _further_cost(study.arms, "money", total):
        judging = sum(_further_judging_cost(arm, total) for arm in study.arms)
        currency = next(iter(currencies_of(study.arms)), None)
        return f", which costs about {format_money(money + judging, currency)}"
    if seconds := _further_cost(study.arms, "seconds", total):
        return f", which takes about {format_duration(seconds)} of the model's time"
    if tokens := _further_cost(study.arms, "tokens", total):
        return f", which takes about {round_up_to_two_digits(tokens):,} tokens"
    return ""


def _studies_the_model(condition: Condition) -> bool:
    """Tell whether a condition's method is there to study replies, as `resample` is.

    A method can declare that with `probe=True`. A method that has no effect on the answer counts
    too, because its further calls of the model can serve no other purpose.
    """
    if condition.method.name == "once":
        return False
    traits = traits_of(condition)
    affects_answer = traits.interferes or traits.asks_for_chain or traits.replies > 1
    return traits.is_probe or not affects_answer


def _further_judging_cost(arm: Arm, total: float) -> float:
    """Return what priced judges would charge as a run grows to `total` problems."""
    price = arm.estimates.get(("cost", "price/judges_per_1000"))  # It covers all the repeats.
    missing_problems = max(0, total - len(arm.results))
    return price.value / 1000 * missing_problems if price else 0


def _further_cost(arms: list[Arm], unit: Unit, total: float) -> float | None:
    """Return what it would cost to bring each run up to `total` problems, or None if unknown.

    The replies that a run already has are reused, and so cost nothing more.
    """
    cost = 0.0
    for arm in arms:
        amounts = amounts_spent(arm, unit)
        if not amounts:
            return None
        missing_problems = max(0, total - len(arm.results))
        repeats_per_problem = len(arm.repeats) / len(arm.results)
        cost += fmean(amounts.values()) * missing_problems * repeats_per_problem
    return cost / 1000 if unit == "money" else cost  # Money was the price of 1,000 problems.
