"""Words the step that would settle a recommendation: what to change, and what that will cost."""

import math
from pathlib import Path
from statistics import fmean

from cotstudy import limits
from cotstudy.compare.costs import Unit, amounts_spent, currencies_of
from cotstudy.compare.study import Arm, Study, listed
from cotstudy.experiment.resolved import Experiment
from cotstudy.places import study_relative_name
from cotstudy.report.wording import format_duration, format_money
from cotstudy.settings import ProblemSet
from cotstudy.stats.power import round_up_to_two_digits
from cotstudy.tasks.sets import is_generated


def step_to_settle(study: Study, arm: Arm, needed: int) -> str:
    """Say how to get `needed` problems in all for the recommended arm and its rivals.

    An example is "To settle it, set `sample: 900` in experiments/mine.yaml and run again, which
    costs about $12.40."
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
    total = math.ceil(round(growth * len(arm.results), 6))
    extra = total - len(arm.results)
    if run.kind == "imported":
        return f"import each setting again with about {total:,} problems in all"
    if run.planned and total <= run.planned:
        return "run again without --until-decided"
    if run.settings and run.settings.problems_flag and not run.limit:
        return f"add about {extra:,} problems to {run.settings.problems_flag} and run again"
    if study.file is None:
        return f"run again with about {total:,} problems in all"
    if run.limit:
        return _how_to_raise_limit(study.file, arm, total)
    return f"{_edits_to_file(study.file, arm, growth)} and run again"


def _how_to_raise_limit(file: Experiment, arm: Arm, total: int) -> str:
    """Return the instruction that gives `total` problems to a run that was made with `--limit`.

    The limit applies to each problem set. If some set is too small for the new limit, the file must
    change too.
    """
    set_count = len({result.problem.problem_set for result in arm.results})
    limit = math.ceil(total / set_count)
    edits = [
        _setting_for_size(problem_set, limit, is_only_set=len(file.problems) == 1)
        for problem_set in file.problems
        if (size := _size_in_file(problem_set)) and size < limit
    ]
    if not edits:
        return f"run again with --limit {limit}"
    return f"{_edit_of_problems(file, edits)} and run again without --limit"


def _edits_to_file(file: Experiment, arm: Arm, growth: float) -> str:
    """Return the edits that make each of an experiment's problem sets `growth` times as large.

    All the sets grow alike, since a different mix of them would ask a different question.
    """
    settings = []
    other_edits = []
    for problem_set in file.problems:
        if size := _size_in_file(problem_set):
            new_size = math.ceil(round(growth * size, 6))
            settings.append(_setting_for_size(problem_set, new_size, len(file.problems) == 1))
            continue
        # The whole source is used already, so it needs more problems.
        problem_count = sum(
            result.problem.problem_set == problem_set.title for result in arm.results
        )
        extra = math.ceil(round((growth - 1) * problem_count, 6))
        if problem_set.is_file:
            source = study_relative_name(Path(problem_set.source))
            other_edits.append(f"add about {extra:,} problems to {source}")
        else:
            path = study_relative_name(file.problems_path)
            other_edits.append(
                f"add a set of about {extra:,} problems like {problem_set.title} "
                f"to `problems` in {path}"
            )
    edits = [_edit_of_problems(file, settings)] if settings else []
    return ", ".join(edits + other_edits)


def _edit_of_problems(file: Experiment, settings: list[str]) -> str:
    """Say in which file to make these settings, such as "`sample: 900`", under `problems`.

    An inherited list outside the study's folder, such as a shipped example's, is not to be edited.
    """
    path = study_relative_name(file.problems_path)
    own_path = study_relative_name(file.path)
    # These names are absolute only for a file outside the study's folder.
    if Path(own_path).is_absolute() or not Path(path).is_absolute():
        return f"set {listed(settings)} in {path}"
    return (
        f"copy the `problems` of {file.problems_path.name} into {own_path}, "
        f"set {listed(settings)} there"
    )


def _size_in_file(problem_set: ProblemSet) -> int | None:
    """Return how many problems a set's keys ask for, or None if it takes its whole source."""
    if is_generated(problem_set):
        return problem_set.per_step * len(problem_set.steps)
    return problem_set.sample


def _setting_for_size(problem_set: ProblemSet, size: int, is_only_set: bool) -> str:
    """Return the key and value that give a set `size` problems, such as "`per_step: 45`"."""
    which_set = "" if is_only_set else f" for {problem_set.title}"
    if is_generated(problem_set):
        return f"`per_step: {math.ceil(size / len(problem_set.steps))}`{which_set}"
    return (
        f"`sample: {size}`{which_set} (if {problem_set.title if is_only_set else 'it'} has so many)"
    )


def _cost_clause(study: Study, total: float) -> str:
    """Word what it takes to bring every run to `total` problems, or return "" if that is unknown.

    That is money if every run has a price, and otherwise time, or else tokens.
    """
    if money_for_1000 := _further_cost(study.arms, "money", total):
        currency = next(iter(currencies_of(study.arms)), None)
        return f", which costs about {format_money(money_for_1000 / 1000, currency)}"
    if seconds := _further_cost(study.arms, "seconds", total):
        return f", which takes about {format_duration(seconds)} of the model's time"
    if tokens := _further_cost(study.arms, "tokens", total):
        return f", which takes about {round_up_to_two_digits(tokens):,} tokens"
    return ""


def _further_cost(arms: list[Arm], unit: Unit, total: float) -> float | None:
    """Return the cost of the problems that the runs lack of `total` each, or None if it is unknown.

    The replies that a run has are reused, and so cost nothing more.
    """
    cost = 0.0
    for arm in arms:
        amounts = amounts_spent(arm, unit)
        if not amounts:
            return None
        missing_problems = max(0, total - len(arm.results))
        repeats_per_problem = len(arm.repeats) / len(arm.results)
        cost += fmean(amounts.values()) * missing_problems * repeats_per_problem
    return cost
