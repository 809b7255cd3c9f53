"""What a verdict rests on, and so why it may be `cannot tell`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from cotstudy.compare.reasoning import (
    NOTABLE_SHARE,
    asks_for_chain,
    thinks,
    thought_in,
    wanted_thinking,
)
from cotstudy.compare.study import Arm, Study
from cotstudy.methods.choose import ask_the_same
from cotstudy.scoring.attempt import Attempt
from cotstudy.scoring.estimates import grouped
from cotstudy.scoring.votes import Loss
from cotstudy.settings import Condition

CANNOT_TELL = "cannot tell"
FEW_GOLDS = 20
SWITCH = "Check that the model and its server have a switch for thinking."
EFFORT = "Check that the model and its server take an effort."
GAPS = {  # what became of a run's replies, and the remedy
    "cut off": (
        "{} was cut off before an answer",
        "Raise the limit on tokens (max_new_tokens) or set a budget, and generate them again.",
    ),
    "refused": ("the server refused {}", "Reword the prompt, or leave those problems out."),
    "empty": (
        "{} got an empty reply",
        "Check the server and the stop strings, and generate them again (run --fresh).",
    ),
    "not graded": (
        "{} got no yes or no from its judge or grader",
        "See those replies in the report. A judge may need more tokens, or a plainer question.",
    ),
}


class Doubt(NamedTuple):
    label: str  # for a table's cell
    reason: str  # a clause
    remedy: str
    arm: Arm | None = None  # if it is about one run


def losses(arm: Arm, attempt: Attempt) -> list[Loss]:
    """An empty reply from afar may be a request that failed. A local model chose its silence."""
    is_local = arm.run.kind == "generated" and arm.run.engine != "server"
    return [loss for loss in attempt.reading.losses if not (is_local and loss == "empty")]


def _gaps(study: Study, arm: Arm, name: str, is_favoured: bool) -> dict[str, str]:
    """By id, why a value is missing, or might have been 1 if its reply had come to an answer."""
    measure, found = study.measures[name], dict[str, str]()
    for attempt in arm.attempts:
        lost, value = losses(arm, attempt), attempt.values.get(name)
        could_turn = len(lost) >= attempt.reading.votes_short
        if value is None:
            if measure.judge or name == "accuracy":
                found[attempt.id] = "not graded"
        elif is_favoured and measure.needs_the_end and value < 1 and could_turn:
            found[attempt.id] = lost[0]
    return found


def at_extreme(study: Study, arm: Arm, name: str, is_favoured: bool) -> dict[str, float]:
    """The measure's values, with all that is unknown counted for the run or against it."""
    return arm.values(name) | dict.fromkeys(_gaps(study, arm, name, is_favoured), is_favoured)


def unanswered(
    study: Study, arms: list[Arm], name: str, favoured: Sequence[Arm], is_claim: bool
) -> Doubt | None:
    """Of the run with the most gaps. Only many of them outweigh "undecided"."""
    gaps = {arm: Counter(_gaps(study, arm, name, arm in favoured).values()) for arm in arms}
    arm = max(arms, key=lambda each: gaps[each].total())
    count, size = gaps[arm].total(), len(arm.attempts)
    if count <= (0 if is_claim else NOTABLE_SHARE * size):
        return None
    cause = gaps[arm].most_common(1)[0][0]
    what, remedy = GAPS[cause]
    measure = study.measures[name]
    counted = "as right" if measure.better == "higher" else f"among the {measure.label}"
    counted = "one way or the other" if cause == "not graded" else counted
    reason = f"{what.format(study.name_of(arm))} on {count} of {size} problems, "
    reason += f"and counting those {counted} changes the verdict"
    return Doubt(f"replies {cause}", reason, remedy, arm)


def unmatched(study: Study, arms: list[Arm], name: str) -> Iterator[Doubt]:
    """Where most answers are none of a classification's, our reading may be what is wrong."""
    if not study.measures[name].grades:
        return
    for arm in arms:
        for (kind, _), own in grouped(arm.attempts, _task).items():
            if (count := _strangers(kind, own)) > len(own) / 2:
                reason = f"{count} of the {len(own)} answers of {study.name_of(arm)} match no "
                reason += "label" if kind == "label" else "gold answer of any problem"
                remedy = "List the labels in the instruction, and ask for one of them."
                if kind == "text":
                    remedy = "If the golds are classes, use kind: label; or try grader: contains."
                yield Doubt("no label found", reason, remedy, arm)


def _task(attempt: Attempt) -> tuple[str, str]:
    return "" if attempt.is_regraded else attempt.problem.kind, attempt.problem.problem_set


def _strangers(kind: str, attempts: list[Attempt]) -> int:
    wrong = [attempt.answer for attempt in attempts if not attempt.correct]
    golds = {str(attempt.gold).casefold() for attempt in attempts}
    if kind == "text" and len(golds) <= min(FEW_GOLDS, len(attempts) / 2):
        same = attempts[0].kind.same
        return sum(not any(answer and same(answer, gold) for gold in golds) for answer in wrong)
    return wrong.count(None) if kind == "label" else 0


def other_models(study: Study, arms: list[Arm]) -> Iterator[Doubt]:
    """Where one name stands for two models. Two runs that the user named may be any two."""
    if study.control_model:
        return
    for model in dict.fromkeys(arm.model for arm in arms):
        own = [arm for arm in arms if arm.model == model]
        served = {name for arm in own for name in arm.served}
        revisions = {arm.run.model_revision for arm in own if arm.run.model_revision}
        for names in served, revisions:
            if len(names) > 1:
                reason = f"the replies under the name {study.short[model]} come from different "
                reason += f"models: {' and '.join(sorted(names))}"
                yield Doubt("two models", reason, "Run every condition again on one of them.")


def share_a_clock(arms: list[Arm]) -> bool:
    """One engine, on one machine. A run that was made on several lists them."""
    settings = {(arm.run.hardware, arm.run.engine) for arm in arms}
    return len(settings) == 1 and ";" not in (arms[0].run.hardware or "")


def thinking_unchanged(study: Study, arm: Arm, control: Arm) -> Iterator[Doubt]:
    """Where two runs were meant to differ in thinking, and do not."""
    own, other = (study.conditions.get(each.condition) for each in (arm, control))
    if own is None or other is None:
        return
    is_switched = own.wording.thinking != other.wording.thinking
    for side, condition, rival in (control, other, own), (arm, own, other):
        name, share = study.name_of(side), f"{thought_in(side)} of {len(side.attempts)} replies"
        wanted = wanted_thinking(condition)
        is_direct = not (condition.budget or asks_for_chain(condition))
        if thinks(side) and wanted is False and is_switched:
            reason = f"{name} has thinking: false, but thought in {share}"
            yield Doubt("thinking stayed on", reason, SWITCH, side)
        elif thinks(side) and is_direct and asks_for_chain(rival):
            reason = f"{name} was to answer directly, but thought in {share}"
            yield Doubt("thought anyway", reason, "Give it thinking: false.", side)
        elif wanted and is_switched and not thinks(side):
            reason = f"{name} asks for thinking, but only {share} show any"
            yield Doubt("no thinking seen", reason, SWITCH, side)
    # The model's default may be what the switch asks for.
    are_efforts = bool(own.wording.thinking and other.wording.thinking)
    is_alike = _reply_alike(arm, control) if are_efforts else thinks(arm) == thinks(control)
    if is_switched and is_alike and _differ_only_in_thinking(own, other):
        reason = f"for {study.short[arm.model]}, the setting for thinking made no difference "
        reason += f"between {arm.condition} and {control.condition}"
        remedy = "Set thinking: true on one side and thinking: false on the other."
        yield Doubt("thinking unchanged", reason, EFFORT if are_efforts else remedy, arm)


def _reply_alike(first: Arm, second: Arm) -> bool:
    """On nearly all problems. The count of tokens tells replies apart whose thinking is unseen."""
    own, other = (
        {each.id: (each.text, each.values.get("tokens")) for each in arm.attempts}
        for arm in (first, second)
    )
    differs = [own[key] != other[key] for key in own.keys() & other.keys()]
    return sum(differs) <= NOTABLE_SHARE * len(differs)


def _differ_only_in_thinking(first: Condition, second: Condition) -> bool:
    wording = first.wording.model_copy(update={"thinking": second.wording.thinking})
    return ask_the_same(replace(first, wording=wording), second)
