"""What a reader must know before trusting a study's tests."""

from collections import Counter
from collections.abc import Iterator

from cotstudy.compare.doubts import losses
from cotstudy.compare.reasoning import (
    NOTABLE_SHARE,
    chains_in,
    is_set_against_no_chain,
    thinks,
    thought_in,
)
from cotstudy.compare.study import Arm, Note, Study
from cotstudy.methods.choose import ask_the_same


def caveats(study: Study) -> Iterator[Note]:
    if any(arm.run.missing_problem_sets for arm in study.arms):
        yield Note("missing problems")
    if len({arm.run.hardware for arm in study.arms} - {None}) > 1:
        yield Note("mixed hardware")
    yield from _duplicates(study)
    for arm in study.arms:
        if arm.run.rounded_to:
            yield Note("rounded", (arm.model, arm.condition, arm.run.rounded_to))
        if control := study.control_of(arm):
            yield from _differences(study, arm, control)
        elif any(is_set_against_no_chain(study, each) for each in study.arms):
            yield from _chains_anyway(study, arm)
        yield from _unanswered(arm)
        yield from _ignored_switch(study, arm)
        if len(arm.served) > 1:
            yield Note("several served", (arm.model, arm.condition, " and ".join(arm.served)))


def _unanswered(arm: Arm) -> Iterator[Note]:
    counts: Counter[str] = Counter()
    for attempt in arm.attempts:
        counts.update(losses(arm, attempt))
    replies = sum(len(attempt.replies) for attempt in arm.attempts)
    at_the_limit = sum(
        any(segment.stop_reason == "length" for segment in reply.segments)
        for attempt in arm.attempts
        for reply in attempt.replies
    )
    counts["cut off"] = max(counts["cut off"], at_the_limit)  # loops too, and rambling
    for kind, count in counts.items():
        if count > NOTABLE_SHARE * replies:
            yield Note(kind, (arm.model, arm.condition, count, replies))


def _ignored_switch(study: Study, arm: Arm) -> Iterator[Note]:
    condition = study.conditions.get(arm.condition)
    wanted = condition.wording.thinking if condition else None
    if wanted is not None and bool(wanted) != thinks(arm):
        kind = "thinking stayed off" if wanted else "thinking stayed on"
        yield Note(kind, (arm.model, arm.condition, thought_in(arm), len(arm.attempts)))


def _duplicates(study: Study) -> Iterator[Note]:
    generated = {arm.condition for arm in study.arms if arm.run.kind == "generated"}
    names = sorted(generated & study.conditions.keys(), key=lambda n: (n != study.control, n))
    for place, name in enumerate(names):
        for earlier in names[:place]:
            if ask_the_same(study.conditions[earlier], study.conditions[name]):
                yield Note("same prompt", (name, earlier))
                break


def _chains_anyway(study: Study, control: Arm) -> Iterator[Note]:
    size = len(control.attempts)
    if not thinks(control):
        if (chains := chains_in(control)) > NOTABLE_SHARE * size:
            yield Note("control wrote chains", (control.model, control.condition, chains, size))
    elif not any(_ignored_switch(study, control)):
        yield Note("control thought", (control.model, control.condition, thought_in(control), size))


def _differences(study: Study, arm: Arm, control: Arm) -> Iterator[Note]:
    is_one_model = arm.model == control.model
    other = control.condition if is_one_model else f"{control.model} · {control.condition}"
    pair = arm.model, arm.condition, other
    own, theirs = ({a.id: a.problem.gold for a in each.attempts} for each in (arm, control))
    shared = own.keys() & theirs.keys()
    if own.keys() != theirs.keys():
        yield Note("other problems", (*pair, len(own), len(theirs), len(shared)))
    settings = [study.conditions.get(each.condition) for each in (arm, control)]
    is_reworded = len({each and each.variant for each in settings}) > 1
    if not is_reworded and (conflicts := sum(own[key] != theirs[key] for key in shared)):
        yield Note("other golds", (*pair, conflicts))
    if is_one_model and arm.served and control.served and arm.served != control.served:
        served = (", ".join(each.served) for each in (arm, control))
        yield Note("other setting", (*pair, "the model served", *served))
    of_the_model = ["model_revision"] if is_one_model else []
    for setting in *of_the_model, "engine", "device", "dtype":
        found = [getattr(each.run, setting) for each in (arm, control)]
        if None not in found and found[0] != found[1]:
            yield Note("other setting", (*pair, setting, *found))
