"""What a reader must know before trusting a comparison. report/findings.py words each kind."""

from collections.abc import Iterator

from cotstudy.compare.study import Arm, Note, Study


def caveats(study: Study) -> Iterator[Note]:
    if any(arm.run.missing_problem_sets for arm in study.arms):
        yield Note("missing problems")
    if len({arm.run.hardware for arm in study.arms} - {None}) > 1:
        yield Note("mixed hardware")
    for arm in study.arms:
        if arm.run.rounded_to:
            yield Note("rounded", (arm.model, arm.condition, arm.run.rounded_to))
        if control := study.control_of(arm):
            yield from _differences(arm, control)


def _differences(arm: Arm, control: Arm) -> Iterator[Note]:
    pair = arm.model, arm.condition, control.condition
    own, theirs = ({a.problem.id: a.problem.gold for a in each.attempts} for each in (arm, control))
    shared = own.keys() & theirs.keys()
    if own.keys() != theirs.keys():
        yield Note("other problems", (*pair, len(own), len(theirs), len(shared)))
    if conflicts := sum(own[key] != theirs[key] for key in shared):
        yield Note("other golds", (*pair, conflicts))
    for setting in "model_revision", "engine", "device", "dtype":
        values = [getattr(each.run, setting) for each in (arm, control)]
        if None not in values and values[0] != values[1]:
            yield Note("other setting", (*pair, setting, *values))
