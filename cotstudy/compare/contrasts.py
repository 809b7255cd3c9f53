"""Each condition against the control, and each model against the first."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from cotstudy.compare.doubts import (
    CANNOT_TELL,
    at_best,
    open_problems,
    other_models,
    thinking_unchanged,
    unanswered,
)
from cotstudy.compare.reasoning import adds_chain
from cotstudy.compare.study import Arm, Note, Study
from cotstudy.scoring.attempt import values
from cotstudy.scoring.measures import MEASURES
from cotstudy.scoring.metrics import by_problem_set
from cotstudy.stats.paired import Differences, Outcome, Paired, holm, outcomes, subtract
from cotstudy.stats.power import detectable, problems_needed

Family = Literal["primary", "calculator", "models", "gains"]
UP, DOWN = ("helps", "raises"), ("hurts", "lowers")


@dataclass(frozen=True)
class Contrast:
    """In the family `gains`, two models' gains of `condition` over `control` are compared."""

    model: str
    condition: str
    control_model: str
    control: str
    measure: str
    problem_set: str | None  # None for all of them
    family: Family | None  # the tests that are adjusted together
    primary: bool
    adds_chain: bool  # a chain is what sets the condition apart from the control
    left_out: int  # problems on which the replies made the measure apply to only one side
    paired: Paired
    holm_p: float | None
    verdict: str  # one of UP or DOWN, "within margin", "undecided" or "cannot tell"
    doubt: Note | None  # why it cannot tell
    detectable: float | None
    problems_needed: int | None  # if it is undecided

    @property
    def is_finding(self) -> bool:
        return self.primary and self.verdict in UP + DOWN


@dataclass(frozen=True)
class Pairing:
    """A contrast before it is tested."""

    arm: Arm
    control: Arm
    measure: str
    family: Family | None = None
    problem_set: str | None = None


def contrasts(study: Study) -> list[Contrast]:
    """The primary tests, adjusted together; the calculator's, adjusted apart; then the rest."""
    order = ["primary", "calculator", None]
    return run_tests(study, sorted(_of_conditions(study), key=lambda p: order.index(p.family)))


def model_contrasts(study: Study) -> list[Contrast]:
    return [] if study.control_model else run_tests(study, list(_of_models(study)))


def _of_conditions(study: Study) -> Iterator[Pairing]:
    for arm in study.arms:
        if control := study.control_of(arm):
            families: dict[str, Family | None] = {study.measure: None, "accuracy": None}
            families["calculator_accuracy"] = "calculator"
            if arm.condition in study.primary:
                families[study.measure] = "primary"
            yield from (Pairing(arm, control, *each) for each in families.items())
            if len(sets := by_problem_set(arm.attempts)) > 1:
                yield from (Pairing(arm, control, study.measure, None, name) for name in sets)


def _of_models(study: Study) -> Iterator[Pairing]:
    for arm in study.arms:
        first = study.arm(study.arms[0].model, arm.condition)
        if first and first is not arm and arm.condition in (study.control, *study.primary):
            yield Pairing(arm, first, study.measure, "models")
            if study.control_of(arm) and study.control_of(first):
                yield Pairing(arm, first, study.measure, "gains")


def run_tests(study: Study, pairings: list[Pairing]) -> list[Contrast]:
    """Those that have problems to test. A pairing without a family is a family of one."""
    families = defaultdict(list)
    for number, pairing in enumerate(pairings):
        if differences := _differences(study, pairing):
            families[pairing.family or number].append((pairing, differences))
    tested = []
    for members in families.values():
        family, size = [differences for _, differences in members], len(members)
        adjusted, found = holm([each.p for each in family]), outcomes(family, study.margin)
        for place, (pairing, differences) in enumerate(members):
            doubt = next(_doubts(study, pairing, found[place], family, place), None)
            verdict = CANNOT_TELL if doubt else _verdict(found[place], pairing.measure)
            needed = problems_needed(differences, size, study.margin)
            contrast = Contrast(
                **_sides(study, pairing),
                left_out=_left_out(study, pairing, differences),
                paired=differences.summary(),
                holm_p=adjusted[place] if pairing.family else None,
                verdict=verdict,
                doubt=doubt,
                detectable=detectable(differences, size),
                problems_needed=needed if verdict == "undecided" else None,
            )
            tested.append(contrast)
    return tested


def _doubts(
    study: Study, pairing: Pairing, outcome: Outcome, family: list[Differences], place: int
) -> Iterator[Note]:
    """The gravest first. The pairing's differences have that place in the family."""
    arms, measure = _arms(study, pairing), pairing.measure
    yield from other_models(study, arms)
    added, subtracted = [arms[0], *arms[3:]], arms[1:3]
    for side in added, subtracted:
        if not any(open_problems(arm, measure) for arm in side):
            continue
        extreme = _differences(study, pairing, favoured=side)
        assert extreme
        then = outcomes([*family[:place], extreme, *family[place + 1 :]], study.margin)[place]
        if then != outcome and (doubt := unanswered(side, measure, outcome != "undecided")):
            yield doubt
    if outcome not in ("higher", "lower") and measure != "thought":
        for arm, control in zip(arms, arms[2:] or arms[1:], strict=False):
            yield from thinking_unchanged(study, arm, control)


def _arms(study: Study, pairing: Pairing) -> list[Arm]:
    """The two sides; and for gains, their controls."""
    arms = [pairing.arm, pairing.control]
    if pairing.family == "gains":
        arms += filter(None, [study.control_of(arm) for arm in arms])
    return arms


def _shared(study: Study, pairing: Pairing) -> set[str]:
    asked = [arm.attempts for arm in _arms(study, pairing)]
    if pairing.problem_set is not None:
        asked.append(by_problem_set(pairing.arm.attempts)[pairing.problem_set])
    return set.intersection(*({attempt.id for attempt in each} for each in asked))


def _differences(
    study: Study, pairing: Pairing, favoured: Sequence[Arm] = ()
) -> Differences | None:
    """The `favoured` runs' open problems count as right."""
    name, shared = pairing.measure, _shared(study, pairing)
    measured = [
        at_best(arm, name) if any(arm is each for each in favoured) else values(name, arm.attempts)
        for arm in _arms(study, pairing)
    ]
    reach = 2 if MEASURES[name].scale == "signed" else 1
    if pairing.family == "gains":
        measured, reach = list(map(subtract, measured[:2], measured[2:])), 2 * reach
    found = [value for key, value in subtract(*measured).items() if key in shared]
    return Differences(found, reach) if found else None


def _left_out(study: Study, pairing: Pairing, differences: Differences) -> int:
    if not MEASURES[pairing.measure].self_selected:
        return 0
    measured = (values(pairing.measure, arm.attempts) for arm in _arms(study, pairing))
    return len(_shared(study, pairing) & set().union(*measured)) - len(differences.values)


def _sides(study: Study, pairing: Pairing) -> dict[str, Any]:
    arm, control = pairing.arm, pairing.control
    is_gain = pairing.family == "gains"
    with_chain = [arm, control] if is_gain else [arm] if control is study.control_of(arm) else []
    return {
        "model": arm.model,
        "condition": arm.condition,
        "control_model": control.model,
        "control": study.control if is_gain else control.condition,
        "measure": pairing.measure,
        "problem_set": pairing.problem_set,
        "family": pairing.family,
        "primary": pairing.family in ("primary", "models", "gains"),
        "adds_chain": bool(with_chain) and all(adds_chain(study, each) for each in with_chain),
    }


def _verdict(outcome: str, measure: str) -> str:
    words = {"higher": UP, "lower": DOWN}.get(outcome)
    return words[MEASURES[measure].better != "higher"] if words else outcome
