"""Sets a measure against the user's labels, and corrects the difference between two runs by them.

A label is the user's own yes or no for one reply. `stats/correction.py` has the method.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cotstudy.compare.study import Arm, Study, listed
from cotstudy.scoring.labels import RunLabels
from cotstudy.stats.correction import (
    CorrectedDifference,
    corrected_difference,
    looks_hand_picked,
)
from cotstudy.stats.paired import subtract

MIN_LABELLED_PROBLEMS = 20  # With fewer, one wrong label would move a difference by over 5 points.


class Correction(NamedTuple):
    """The difference between two arms in one measure, as the user's labels correct it."""

    arm: Arm
    control: Arm
    grader_name: str  # what gave the uncorrected values, such as: the judge “agrees”
    corrected: CorrectedDifference

    def describe_bias(self, study: Study) -> str:
        """Return a clause that says which of two runs the grader favours, and by how much.

        The bias is the grader's difference between the runs, minus that difference as the user's
        own labels correct it.
        """
        difference_by_grader = self.corrected.uncorrected
        bias = difference_by_grader - self.corrected.difference
        favoured_arm = self.arm if bias > 0 else self.control
        other_arm = self.control if bias > 0 else self.arm
        verb = "show" if self.corrected.is_bias_shown else "suggest"
        return (
            f"your labels {verb} that {self.grader_name} favours {study.name_of(favoured_arm)} "
            f"over {study.name_of(other_arm)}, by about {100 * abs(bias):.0f} points"
        )


def labels_of(study: Study, arm: Arm, measure: str) -> RunLabels | None:
    """Return the user's yes-or-no labels that check a measure in one run, or None.

    None means that no column or sheet of labels is named for the measure, or that it is not a
    yes-no measure.

    If the study has a grader, such as a judge, its verdict is the accuracy. Labels for the grader
    then also check accuracy, and the reverse.
    """
    names = [measure]
    if study.grader and measure in ("accuracy", study.grader):
        names = [study.grader, "accuracy"]
    return next((arm.labels[name] for name in names if name in arm.labels), None)


def correct_by_labels(study: Study, arm: Arm, control: Arm, measure: str) -> Correction | None:
    """Estimate `arm` minus `control` without the measure's bias, which the user's labels reveal.

    Return None if either run lacks usable labels.
    """
    arm_labels = labels_of(study, arm, measure)
    control_labels = labels_of(study, control, measure)
    if arm_labels is None or control_labels is None:
        return None
    if why_uncorrectable(study, arm, control, measure):
        return None
    differences = subtract(arm.values(measure), control.values(measure))
    labelled_arms = [other for other in study.arms if _has_labels(study, other, measure)]
    corrected = corrected_difference(
        differences,
        condition_errors=_errors_on(differences, arm_labels),
        control_errors=_errors_on(differences, control_labels),
        alpha_share=min(arm.run.alpha_share, control.run.alpha_share),
        test_count=len(labelled_arms) - 1,  # All but one of them are tested against another.
    )
    return Correction(arm, control, _grader_name(study, measure), corrected)


def _has_labels(study: Study, arm: Arm, measure: str) -> bool:
    labels = labels_of(study, arm, measure)
    return labels is not None and bool(labels.replies)


def _errors_on(differences: dict[str, float], labels: RunLabels) -> dict[str, float]:
    """Return the label minus the measure's value, on the labelled problems among `differences`."""
    errors = labels.errors()
    return {problem_id: errors[problem_id] for problem_id in errors.keys() & differences.keys()}


def _grader_name(study: Study, measure: str) -> str:
    """Name what gave a measure's values, such as: the judge “agrees”, or the measure “loop”."""
    name = study.grader if measure == "accuracy" and study.grader else measure
    if name == "accuracy":
        return "the automatic grading"
    is_judge = name in study.measures and study.measures[name].judge
    return f"the judge “{name}”" if is_judge else f"the measure “{name}”"


def why_uncorrectable(study: Study, arm: Arm, control: Arm, measure: str) -> str:
    """Say why the user's labels cannot correct `arm` minus `control` for a measure's bias.

    The text follows "because" in a warning, and ends with what to do. Return "" if they can.
    """
    shared_ids = subtract(arm.values(measure), control.values(measure)).keys()
    for checked_arm in arm, control:
        name = study.name_of(checked_arm)
        labels = labels_of(study, checked_arm, measure)
        if labels is None:
            return f"{name} has none. Use `cotstudy label`."
        if labels.column and checked_arm.run.kind == "generated":
            return (
                f"the column {labels.column} belongs to the problems, and not to one run's "
                "replies. Use `cotstudy label`."
            )
        if labels.changed_ids:
            return (
                f"{len(labels.changed_ids)} labelled replies of {name} have changed since. "
                "`cotstudy label` writes a sheet of the new ones."
            )
        labelled_ids = labels.errors().keys() & shared_ids
        if len(labelled_ids) < MIN_LABELLED_PROBLEMS:
            return (
                f"{name} is labelled on {len(labelled_ids)} of their shared problems. "
                f"Label at least {MIN_LABELLED_PROBLEMS} in each run."
            )
        values = checked_arm.values(measure)
        shared_values = {problem_id: values[problem_id] for problem_id in shared_ids}
        if looks_hand_picked(shared_values, labelled_ids):
            return (
                f"the labelled replies of {name} score so unlike the others that they seem not "
                "to be a random part. `cotstudy label` draws one."
            )
    return ""


def contradictions(study: Study, arms: Sequence[Arm], measure: str) -> Iterator[Correction]:
    """Yield the corrections among these arms that contradict what the measure alone shows.

    A correction is the difference between two arms, adjusted by the user's own labels of some
    replies. If there are just two arms, they are compared with each other. Otherwise each arm is
    compared with its control.
    """
    if len(arms) == 2:
        pairs = [(arms[0], arms[1])]
    else:
        controls = {arm: study.control_of(arm) for arm in arms}
        pairs = [(arm, control) for arm, control in controls.items() if control and control in arms]
    for arm, control in pairs:
        correction = correct_by_labels(study, arm, control, measure)
        if correction and correction.corrected.contradicts_measure(study.margin):
            yield correction


def label_caveats(study: Study) -> Iterator[str]:
    """Yield a warning for each judge that no labels check, and for labels that cannot be used."""
    for name, measure in study.measures.items():
        is_checked = any(_has_labels(study, arm, name) for arm in study.arms)
        if is_checked:
            continue
        if any(name in arm.label_sources or name in arm.labels for arm in study.arms):
            yield _no_labels_found(study, name)
        elif measure.judge:
            yield (
                f"Nobody has checked the judge “{name}”, and it may favour one condition. "
                "`cotstudy label` writes a sheet of replies for you to check it on."
            )
    yield from _unreadable_label_caveats(study)
    yield from _uncorrected_caveats(study)


def _no_labels_found(study: Study, measure: str) -> str:
    """Return a warning that says why none of the user's labels for a measure could be used."""
    if study.measures[measure].scale != "yes-no":
        return f"Your labels for “{measure}” are not used, as it is not a yes-no measure."
    columns = [arm.labels[measure].column for arm in study.arms if measure in arm.labels]
    if column := next(filter(None, columns), None):
        return f"No labels for “{measure}” were found: the column {column} is missing or blank."
    return f"No labels for “{measure}” were found: its sheets are blank, or are of other replies."


def _unreadable_label_caveats(study: Study) -> Iterator[str]:
    """Yield a warning for each run whose column of labels has cells that are not yes or no."""
    for arm in study.arms:
        for labels in arm.labels.values():
            if cells := labels.unreadable_cells:
                yield (
                    f"In {study.name_of(arm)}, {len(cells)} label(s) in the column {labels.column} "
                    f"are neither yes nor no, and are left out. One is '{cells[0][:50]}'."
                )


def _uncorrected_caveats(study: Study) -> Iterator[str]:
    """Yield a warning for each reason that the user's labels cannot correct a test for bias.

    There is no warning if the user labelled no replies for the study's main measure.
    """
    if not any(_has_labels(study, arm, study.measure) for arm in study.arms):
        return
    names_by_reason: dict[str, list[str]] = {}
    for arm in study.arms:
        baseline = study.control_of(arm) or study.first_model_baseline(arm)
        if baseline and (reason := why_uncorrectable(study, arm, baseline, study.measure)):
            names_by_reason.setdefault(reason, []).append(study.name_of(arm))
    for reason, names in names_by_reason.items():
        yield f"Your labels cannot correct the test of {listed(names)}, because {reason}"
