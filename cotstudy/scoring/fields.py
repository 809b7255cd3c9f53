"""Computes a run's accuracy on each field of its JSON answers."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

from cotstudy.kinds.json_fields import grade_fields
from cotstudy.scoring.rows import Result
from cotstudy.stats.estimates import Estimate, estimate

NO_EXTRA_FIELD = "(no extra field)"
MAX_FIELDS = 100  # Keys that are data, such as dates, could give every problem fields of its own.


def field_entries(results: list[Result]) -> Iterator[tuple[tuple[str, str], Estimate | None]]:
    """Yield the accuracy on each field, over the problems whose gold has that field.

    A field is a key of a JSON answer. If there are more than `MAX_FIELDS` fields, we keep only the
    commonest ones.
    """
    accuracies_by_field = defaultdict(list)
    for result in results:
        if result.problem.kind == "json" and result.gold is not None and result.is_answer_read:
            for name, accuracy in _accuracy_by_field(result).items():
                accuracies_by_field[name].append(accuracy)
    commonest_first = sorted(accuracies_by_field, key=lambda name: -len(accuracies_by_field[name]))
    names = set(commonest_first[:MAX_FIELDS])
    for name, accuracies in accuracies_by_field.items():
        if name in names:
            yield ("accuracy_by_field", name), estimate(accuracies, "yes-no")


def _accuracy_by_field(result: Result) -> dict[str, float]:
    """Return one problem's accuracy on each field of its gold JSON answer, by the field's name.

    A field is graded in each repeat of the problem, and in each object if the gold is a list. It
    gets the mean of those grades. One more entry, `NO_EXTRA_FIELD`, is the share of repeats whose
    answer has no field that the gold lacks.
    """
    grades_by_field = defaultdict(list)
    for repeat in result.repeats:
        grades = grade_fields(repeat.reading.bare_answer, str(result.gold))
        for grade in grades:
            if not grade.is_extra:
                grades_by_field[grade.name].append(grade.is_right)
        grades_by_field[NO_EXTRA_FIELD].append(not any(grade.is_extra for grade in grades))
    return {name: fmean(field_grades) for name, field_grades in grades_by_field.items()}
