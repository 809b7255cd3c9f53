"""How well a run would do by luck."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from cotstudy.records import Answer
from cotstudy.scoring.attempt import Attempt

SHUFFLES = 2000


@dataclass(frozen=True)
class Chance:
    shuffled: float  # accuracy expected with answers shuffled among like problems
    p: float  # of a shuffle doing at least as well as the run
    copying: float | None  # accuracy of giving one of the question's numbers at random
    guessing: float | None = None  # accuracy of giving one of its options at random


def chance(attempts: list[Attempt]) -> Chance:
    codes: dict[Answer | None, int] = {}
    strata = defaultdict(list)
    for attempt in sorted(attempts, key=lambda attempt: attempt.problem.id):
        gold = attempt.problem.gold
        answer = gold if attempt.chain.correct else attempt.chain.answer  # however it is written
        pair = [codes.setdefault(each, len(codes)) for each in (answer, gold)]
        strata[attempt.problem.problem_set, len(attempt.problem.steps)].append(pair)
    rng, expected, right = np.random.default_rng(0), 0.0, np.zeros(SHUFFLES)
    for pairs in strata.values():
        answers, golds = np.array(pairs).T
        expected += np.bincount(answers, minlength=len(codes))[golds].sum() / len(golds)
        right += [(rng.permutation(answers) == golds).sum() for _ in range(SHUFFLES)]
    as_good = (right >= sum(bool(attempt.chain.correct) for attempt in attempts)).sum()
    return Chance(
        shuffled=float(expected / len(attempts)),
        p=float((as_good + 1) / (SHUFFLES + 1)),
        copying=_blind_accuracy([each for each in attempts if each.kind.is_arithmetic]),
        guessing=_blind_accuracy([each for each in attempts if not each.kind.is_arithmetic]),
    )


def _blind_accuracy(attempts: list[Attempt]) -> float | None:
    chances = [attempt.kind.chance(attempt.problem) for attempt in attempts]
    known = [each for each in chances if each is not None]
    return sum(known) / len(known) if known else None
