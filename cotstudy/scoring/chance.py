"""How well a run would do by luck."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from cotstudy.chains.numbers import numbers_in
from cotstudy.records import Answer
from cotstudy.scoring.attempt import Attempt

SHUFFLES = 2000


@dataclass(frozen=True)
class Chance:
    shuffled: float  # accuracy expected with answers shuffled among like problems
    p: float  # of a shuffle doing at least as well as the run
    copying: float  # accuracy of giving one of the question's numbers at random


def chance(attempts: list[Attempt]) -> Chance:
    codes: dict[Answer | None, int] = {}
    strata = defaultdict(list)
    for attempt in sorted(attempts, key=lambda attempt: attempt.problem.id):
        pair = [
            codes.setdefault(n, len(codes)) for n in (attempt.chain.answer, attempt.problem.gold)
        ]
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
        copying=sum(map(_copying, attempts)) / len(attempts),
    )


def _copying(attempt: Attempt) -> float:
    numbers = numbers_in(attempt.problem.question)
    return 1 / len(numbers) if attempt.problem.gold in numbers else 0.0
