"""Which conditions ask for a chain, and which replies have one."""

import re

from cotstudy.compare.study import Arm, Study
from cotstudy.methods.declare import traits_of
from cotstudy.settings import Condition

NOTABLE_SHARE = 0.1  # of a run's replies
ASKS = re.compile(r"\b(steps?|think\w*|reason\w*|explain|explanation|your work\w*)\b", re.I)
DENIES = re.compile(r"\b(no|not|never|without|skip|omit|avoid)\b|n['’]t\b", re.I)
DENIES_AFTER = re.compile(r"( is| are)?( not|n['’]t) (needed|necessary|required|allowed)", re.I)
DENIES_TWICE = re.compile(r"(\bnot|\bnever|\bwithout|n['’]t) (skip|omit)\w*", re.I)
CLAUSE_END = re.compile(r"[.;:!?\n]|\b(?:but|then)\b|\band (?=(?:think|explain|show)\b)", re.I)


def asks_for_chain(condition: Condition) -> bool:
    wording = condition.wording
    words = "\n".join([wording.system, wording.instruction, wording.prefill, wording.template])
    return condition.budget != 0 and (
        (bool(condition.exemplars) and condition.style in ("chain", "equations"))
        or traits_of(condition).asks_for_chain
        or bool(wording.thinking)
        or any(map(_asks, CLAUSE_END.split(DENIES_TWICE.sub("", words))))
    )


def wanted_thinking(condition: Condition | None) -> bool | str | None:
    """None if it is left to the model, or if a budget leaves no room for it."""
    return condition.wording.thinking if condition and condition.budget != 0 else None


def _asks(clause: str) -> bool:
    """A denial takes back what follows it, not what came before."""
    asked = ASKS.search(clause)
    if asked is None:
        return False
    return not (DENIES.search(clause, 0, asked.start()) or DENIES_AFTER.search(clause))


def is_set_against_no_chain(study: Study, arm: Arm) -> bool:
    """Whether the arm asks for a chain and its control does not. Imports have no settings."""
    own, control = (study.conditions.get(name) for name in (arm.condition, study.control))
    return bool(own and control and asks_for_chain(own) and not asks_for_chain(control))


def adds_chain(study: Study, arm: Arm) -> bool:
    """Whether a difference from the control can be put down to the chain."""
    control = study.control_of(arm)
    if control is None or not is_set_against_no_chain(study, arm):
        return False
    own, other = study.conditions[arm.condition], study.conditions[study.control]
    settings = [
        (c.exemplars, c.variant, c.hint, traits_of(c).replies, c.decoding.temperature)
        for c in (own, other)
    ]
    return (
        settings[0] == settings[1]
        and not traits_of(own).interferes
        and (thinks(arm) or not own.wording.thinking)
        and chains_in(control) <= NOTABLE_SHARE * len(control.attempts)
    )


def thought_in(arm: Arm) -> int:
    return int(sum(arm.values("thought").values()))


def thinks(arm: Arm) -> bool:
    return thought_in(arm) > NOTABLE_SHARE * len(arm.attempts)


def chains_in(arm: Arm) -> int:
    return sum(attempt.reading.has_chain for attempt in arm.attempts)
