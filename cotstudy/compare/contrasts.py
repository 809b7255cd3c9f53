"""Each condition against the control, and each model against the first."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from cotstudy.compare.reasoning import adds_chain
from cotstudy.compare.study import Arm, Study
from cotstudy.scoring.measures import MEASURES, values
from cotstudy.scoring.metrics import by_problem_set
from cotstudy.stats.paired import Differences, Paired, holm, outcomes, subtract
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
    verdict: str  # one of UP or DOWN, "within margin" or "undecided"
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
        if found := _differences(study, pairing):
            families[pairing.family or number].append((pairing, *found))
    tested = []
    for members in families.values():
        family, size = [differences for _, differences, _ in members], len(members)
        results = zip(holm([d.p for d in family]), outcomes(family, study.margin), strict=True)
        for (pairing, differences, left_out), (p, outcome) in zip(members, results, strict=True):
            needed = problems_needed(differences, size, study.margin)
            contrast = Contrast(
                **_sides(study, pairing),
                left_out=left_out,
                paired=differences.summary(),
                holm_p=p if pairing.family else None,
                verdict=_verdict(outcome, pairing.measure),
                detectable=detectable(differences, size),
                problems_needed=needed if outcome == "undecided" else None,
            )
            tested.append(contrast)
    return tested


def _differences(study: Study, pairing: Pairing) -> tuple[Differences, int] | None:
    arms, measure = [pairing.arm, pairing.control], MEASURES[pairing.measure]
    if pairing.family == "gains":
        arms += filter(None, [study.control_of(arm) for arm in arms])
    asked = [{attempt.problem.id for attempt in arm.attempts} for arm in arms]
    if pairing.problem_set is not None:
        members = by_problem_set(pairing.arm.attempts)[pairing.problem_set]
        asked.append({attempt.problem.id for attempt in members})
    shared = set.intersection(*asked)
    measured = [values(pairing.measure, arm.attempts) for arm in arms]
    selected = shared & set().union(*measured)
    reach = 2 if measure.scale == "signed" else 1
    if pairing.family == "gains":
        measured, reach = list(map(subtract, measured[:2], measured[2:])), 2 * reach
    found = [value for key, value in subtract(*measured).items() if key in shared]
    left_out = len(selected) - len(found) if measure.self_selected else 0
    return (Differences(found, reach), left_out) if found else None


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
