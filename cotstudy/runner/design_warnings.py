"""Finds what is doubtful in an experiment's prompts and size, before any model is opened."""

from collections.abc import Collection, Iterator
from itertools import combinations

from cotstudy.experiment.load import errors_located_at
from cotstudy.experiment.resolved import Experiment
from cotstudy.methods.sameness import ask_the_same
from cotstudy.prompts.columns import check_columns
from cotstudy.prompts.exemplars import exemplar_warnings
from cotstudy.prompts.template import TEMPLATE_PLACEHOLDERS
from cotstudy.stats.power import can_be_significant
from cotstudy.tasks.sets import LoadedProblems


def design_warnings(experiment: Experiment, loaded: LoadedProblems) -> Iterator[str]:
    """Yield warnings about the experiment's prompts and size, whichever model it is run on.

    The check of the prompts' `{column}` placeholders can also find mistakes that are too serious
    for a warning. It raises a `StudyError` if a column is misspelt, or is empty for some problem.
    """
    questions = [problem.question for problem in loaded.problems]
    # Conditions that share their exemplars get each warning once, under the last one's name.
    name_by_exemplars = {
        condition.exemplars: name for name, condition in experiment.conditions.items()
    }
    for exemplars, name in name_by_exemplars.items():
        for warning in exemplar_warnings(exemplars, questions):
            yield f"conditions.{name}: {warning}"

    if loaded.problems:
        for key, text, reserved_placeholders in _texts_with_columns(experiment):
            with errors_located_at(experiment.path, key):
                for warning in check_columns(text, loaded.problems, reserved_placeholders):
                    yield f"{key}: {warning}"

    if experiment.test_count and not can_be_significant(len(questions), experiment.test_count):
        yield (
            f"with {len(questions)} problem(s) and {experiment.test_count} test(s), no outcome "
            "could reach significance. That is fine for a first look."
        )

    for first, second in combinations(experiment.conditions.values(), 2):
        if ask_the_same(first, second):
            yield f"the conditions {first.name} and {second.name} ask exactly the same thing."


def _texts_with_columns(experiment: Experiment) -> Iterator[tuple[str, str, Collection[str]]]:
    """Yield (YAML key, text, reserved placeholders) for each text that may contain a {column}.

    A reserved placeholder, such as `{question}` in a template, does not name a column.
    """
    for name, condition in experiment.conditions.items():
        wording = condition.wording
        yield f"conditions.{name}.system", wording.system, ()
        yield f"conditions.{name}.template", wording.template, TEMPLATE_PLACEHOLDERS
        yield f"conditions.{name}.instruction", wording.instruction, ()
        yield f"conditions.{name}.prefill", wording.prefill, ()
