"""The decorator that declares a task. docs/extending.md has an example."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from inspect import Parameter, signature
from itertools import chain, islice
from random import Random
from typing import Any

from pydantic import create_model

from cotstudy.errors import StudyError
from cotstudy.plugins import Registry, blaming_plugins, name_in_yaml, option_field
from cotstudy.settings import ProblemSet
from cotstudy.table_row import InputRow

# We pass these to a task's function. Its other parameters are options that the user sets.
SUPPLIED_PARAMETERS = ("rng", "steps", "index")
MAX_FAILED_DRAWS = 5000  # in a row, before a task counts as having no more problems


@dataclass(frozen=True)
class Task:
    """A source of problems, made of a function that `@task` declared.

    A function that takes `rng` draws one problem a call, or returns None to be called again.
    Any other function returns or yields all its problems at once.
    """

    function: Callable[..., Any]
    kind: str | None = None  # the kind of its answers, or None to infer it from them
    # The number of steps in its exemplars. If a set mixes longer problems with others, the longer
    # ones form a set of their own.
    exemplar_steps: int = 0

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        return dict(signature(self.function, eval_str=True).parameters)

    @property
    def options(self) -> dict[str, Any]:
        """The pydantic field of each parameter of the function that the user can set, by name."""
        return {
            name: option_field(parameter)
            for name, parameter in self.parameters.items()
            if name not in SUPPLIED_PARAMETERS
        }

    @cached_property
    def settings(self) -> type[ProblemSet]:
        """The model that validates a problem set of this task: `ProblemSet` plus its options."""
        return create_model("Settings", __base__=ProblemSet, **self.options)

    @blaming_plugins()
    def rows(self, problem_set: ProblemSet) -> list[InputRow]:
        """Call the task's function, and return its problems as rows.

        A function without an `rng` parameter returns all its problems at once. A function with
        `rng` draws one problem each time it is called. The drawn problems are interleaved by their
        number of steps, as in 2, 3, 4, 2, 3, 4, so that the first few cover every number.
        """
        if "rng" not in self.parameters:
            problems = list(self._call(problem_set) or [])
            if not problems:
                raise StudyError(f"{self._place}: the task returned no problems.")
            return [task_row(self._place, problem) for problem in problems]
        seen_questions: set[str] = set()
        streams = [
            islice(self._draw_rows(problem_set, steps, seen_questions), problem_set.per_step)
            for steps in problem_set.steps
        ]
        return list(chain.from_iterable(zip(*streams, strict=True)))

    @cached_property
    def _place(self) -> str:
        """The file and line of the task's function, for messages."""
        return f"{self.function.__code__.co_filename}, line {self.function.__code__.co_firstlineno}"

    def _draw_rows(
        self, problem_set: ProblemSet, steps: int, seen_questions: set[str]
    ) -> Iterator[InputRow]:
        """Yield new problems of this many steps, and record their questions in `seen_questions`.

        Each step count has its own random number generator, so asking for more problems never
        changes earlier ones.
        """
        rng = Random(f"{problem_set.seed}/{steps}")
        row_count = 0
        failed_draws = 0
        while failed_draws < MAX_FAILED_DRAWS:
            problem = self._call(problem_set, rng=rng, steps=steps, index=row_count)
            if not problem:
                failed_draws += 1
                continue
            row = task_row(self._place, problem)
            question_and_choices = repr(row.find("question") + row.find("choices"))
            if question_and_choices in seen_questions:
                failed_draws += 1
                continue
            seen_questions.add(question_and_choices)
            row_count += 1
            failed_draws = 0
            yield row
        keys = " or ".join(["steps", *self.options])
        raise StudyError(
            f"{problem_set.title}: found only {row_count:,} different problems of {steps} step(s), "
            f"not {problem_set.per_step:,}. Lower per_step, or change {keys}."
        )

    def _call(self, problem_set: ProblemSet, **supplied_arguments: Any) -> Any:
        """Call the task's function, filling its parameters from these arguments or the set."""
        arguments = vars(problem_set) | supplied_arguments
        return self.function(**{name: arguments.get(name) for name in self.parameters})


TASKS = Registry[Task]("task", "cotstudy.tasks.sources")


def task(function: Callable[..., Any] | None = None, **task_fields: Any) -> Any:
    """Declare a function as a source of problems, named after the function.

    Use it as `@task`, or with fields of `Task`, as in `@task(kind="number")`.
    """
    if function is None:
        return partial(task, **task_fields)
    # The user sets the function's parameters as keys of a problem set. So a parameter must not be
    # named like a key that every problem set has, such as `seed`.
    for name in signature(function).parameters:
        if name in ProblemSet.model_fields and name not in SUPPLIED_PARAMETERS:
            raise StudyError(f"an option cannot be called '{name}', a key of every problem set.")
    TASKS.add(name_in_yaml(function), Task(function, **task_fields), function.__module__)
    return function


def task_row(place: str, problem: object) -> InputRow:
    """Convert a problem that a task returned, usually a dict, to a row.

    Its `steps`, its `solution` and any functions, which make reworded variants of it, go into the
    row's `task_extras`. All other entries become cells. `place` names the task in errors.
    """
    if isinstance(problem, InputRow):
        return problem
    if not isinstance(problem, dict):
        raise _not_a_problem_error(place)
    extras = {
        name: value
        for name, value in problem.items()
        if name in ("steps", "solution") or callable(value)  # a function makes a variant
    }
    cells = [(name, value) for name, value in problem.items() if name not in extras]
    return InputRow.of(place, cells, task_extras=extras)


def _not_a_problem_error(place: str) -> StudyError:
    return StudyError(f"{place}: a problem must be a dict with a question and an answer.")
