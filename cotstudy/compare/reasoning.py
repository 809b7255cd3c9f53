"""Which conditions ask for a chain, and which replies have one."""

import re

from cotstudy.compare.study import Arm, Study
from cotstudy.scoring.attempt import Attempt
from cotstudy.settings import Condition

NOTABLE_SHARE = 0.1  # of a run's replies
CHAIN_WORDS = 30  # an answer in a full sentence or two has fewer
ASKS = re.compile(r"\b(steps?|think\w*|reason\w*|explain|explanation|your work\w*)\b", re.I)
DENIES = re.compile(r"\b(no|not|never|without|skip|omit|avoid)\b|n['’]t\b", re.I)


def asks_for_chain(condition: Condition) -> bool:
    wording = condition.wording
    words = "\n".join([wording.system, wording.instruction, wording.prefill, wording.template])
    return (
        (bool(condition.exemplars) and condition.style in ("chain", "equations"))
        or condition.method.name == "two-pass"
        or wording.thinking is True
        or any(ASKS.search(part) and not DENIES.search(part) for part in re.split("[.;:\n]", words))
    )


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
        (c.exemplars, c.variant, c.method.samples, c.decoding.temperature) for c in (own, other)
    ]
    return (
        settings[0] == settings[1]
        and own.method.name not in ("calculator", "edit")
        and chains_in(control) <= NOTABLE_SHARE * len(control.attempts)
    )


def chains_in(arm: Arm) -> int:
    return sum(map(_has_chain, arm.attempts))


def _has_chain(attempt: Attempt) -> bool:
    """Thinking, an equation or much text before the answer. Loops and rambling are no chain."""
    chain = attempt.chain
    end = len(chain.text) if chain.statement_start is None else chain.statement_start
    before = [chain.text[a:b] for a, b in chain.sentences if a < end and b - 1 not in chain.looping]
    has_conclusion = chain.answer_source in ("stated", "concluded")
    return (
        chain.thinking is not None
        or any(equation.start < end for equation in chain.equations)
        or (has_conclusion and len(" ".join(before).split()) >= CHAIN_WORDS)
    )
