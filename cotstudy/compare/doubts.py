"""What a verdict rests on, and so why it may be `cannot tell`. Each reason is a note."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Final

from cotstudy.compare.reasoning import NOTABLE_SHARE, asks_for_chain, thinks, thought_in
from cotstudy.compare.study import Arm, Note, Study
from cotstudy.methods.choose import ask_the_same
from cotstudy.scoring.attempt import Attempt, values
from cotstudy.scoring.measures import MEASURES
from cotstudy.scoring.votes import Loss
from cotstudy.settings import Condition

CANNOT_TELL: Final = "cannot tell"


def losses(arm: Arm, attempt: Attempt) -> list[Loss]:
    """An empty reply from afar may be a request that failed. A local model chose its silence."""
    is_local = arm.run.kind == "generated" and arm.run.engine != "server"
    return [loss for loss in attempt.reading.losses if not (is_local and loss == "empty")]


def open_problems(arm: Arm, measure: str) -> dict[str, Loss]:
    """By id, those that might have reached 1 if their replies had come to an answer."""
    found = {}
    for attempt in arm.attempts if MEASURES[measure].needs_the_end else ():
        lost, reading = losses(arm, attempt), attempt.reading
        if len(lost) >= reading.votes_short and reading.values.get(measure, 1) < 1:
            found[attempt.id] = lost[0]
    return found


def at_best(arm: Arm, measure: str) -> dict[str, float]:
    """The measure's values, with the open problems counted as right."""
    return values(measure, arm.attempts) | dict.fromkeys(open_problems(arm, measure), 1.0)


def unanswered(arms: list[Arm], measure: str, is_claim: bool) -> Note | None:
    """Of the run with the most open problems. Only many of them outweigh "undecided"."""
    arm = max(arms, key=lambda each: len(open_problems(each, measure)))
    causes, size = Counter(open_problems(arm, measure).values()), len(arm.attempts)
    if causes.total() <= (0 if is_claim else NOTABLE_SHARE * size):
        return None
    return Note(causes.most_common(1)[0][0], (arm.model, arm.condition, causes.total(), size))


def other_models(study: Study, arms: list[Arm]) -> Iterator[Note]:
    """Where one name stands for two models. Two runs that the user named may be any two."""
    if study.control_model:
        return
    for model in dict.fromkeys(arm.model for arm in arms):
        own = [arm for arm in arms if arm.model == model]
        served = {name for arm in own for name in arm.served}
        revisions = {arm.run.model_revision for arm in own if arm.run.model_revision}
        for names in served, revisions:
            if len(names) > 1:
                yield Note("two models", (model, " and ".join(sorted(names))))


def thinking_unchanged(study: Study, arm: Arm, control: Arm) -> Iterator[Note]:
    """Where two runs were meant to differ in thinking, and do not."""
    own, other = (study.conditions.get(each.condition) for each in (arm, control))
    if own is None or other is None:
        return
    is_switched = own.wording.thinking != other.wording.thinking
    for side, condition, rival in (control, other, own), (arm, own, other):
        facts = side.model, side.condition, thought_in(side), len(side.attempts)
        wanted, is_direct = condition.wording.thinking, not asks_for_chain(condition)
        if thinks(side):
            if wanted is False and is_switched:
                yield Note("thinking stayed on", facts)
            elif is_direct and asks_for_chain(rival):
                yield Note("direct thought", facts)
        elif wanted and is_switched:
            yield Note("thinking stayed off", facts)
    # The model's default may be what the switch asks for.
    if is_switched and thinks(arm) == thinks(control) and _differ_only_in_thinking(own, other):
        yield Note("thinking alike", (arm.model, arm.condition, control.condition))


def _differ_only_in_thinking(first: Condition, second: Condition) -> bool:
    wording = first.wording.model_copy(update={"thinking": second.wording.thinking})
    return ask_the_same(replace(first, wording=wording), second)
