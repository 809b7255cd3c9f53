"""Problems reworded, each still paired with its original."""

from dataclasses import replace
from random import Random

from cotstudy.errors import StudyError, suggest
from cotstudy.files.row import Row, column_name
from cotstudy.records import Problem
from cotstudy.tasks.choices import with_choices
from cotstudy.tasks.rows import read_question
from cotstudy.tasks.sets import LoadedProblems, Origin


def with_variant(loaded: LoadedProblems, name: str) -> LoadedProblems:
    """A problem's variant depends on nothing but the problem, so a limit does not change it."""
    problems = []
    for problem in loaded.problems:
        reworded = _reworded(problem, loaded.origins.get(problem.id), column_name(name))
        problems.append(replace(reworded, problem_set=problem.problem_set, paired_by=problem.id))
    return replace(loaded, problems=problems)


def _reworded(problem: Problem, origin: Origin | None, name: str) -> Problem:
    if origin is None:
        raise StudyError(f"The variant '{name}' needs a problem set, not a single question.")
    missing = f"The problem set {problem.problem_set} has no variant '{name}'."
    if isinstance(origin, Row):
        if not origin.find(name):
            raise StudyError(
                f"{missing} Unless the problems are generated, a variant is a column that rewords "
                f"the question, and {origin.place} has only {', '.join(origin.cells)}."
            )
        origin.required([name])
        question = with_choices(read_question(origin, [name]), problem.choices)
        return replace(problem, question=question)
    if name not in origin.variants:
        raise StudyError(f"{missing} {suggest(name, origin.variants)}")
    changed: Problem = getattr(origin, name)(Random(f"{name}/{problem.id}")).problem()
    return changed
