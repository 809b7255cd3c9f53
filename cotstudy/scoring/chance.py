"""How well a run would do by luck."""

import re
from collections import defaultdict

import numpy as np

from cotstudy.scoring.attempt import Attempt

SHUFFLES = 2000


class Spellings:
    """Texts that differ only in letter case or punctuation may be one answer."""

    def __init__(self) -> None:
        self._by_letters: dict[str, list[str]] = defaultdict(list)

    def first(self, answer: str | None, attempt: Attempt) -> str | None:
        if answer is None or attempt.problem.kind != "text":
            return answer
        similar = self._by_letters[re.sub(r"\W", "", answer.casefold())]
        for earlier in similar:
            if attempt.kind.same(answer, earlier):
                return earlier
        similar.append(answer)
        return answer


def chance(attempts: list[Attempt]) -> dict[str, float | None]:
    """docs/statistics.md explains the figures."""
    codes: dict[str | None, int] = {}
    strata, spellings = defaultdict(list), Spellings()
    for attempt in sorted(attempts, key=lambda attempt: attempt.id):
        gold = None if attempt.problem.gold is None else attempt.kind.show(attempt.problem.gold)
        answer = gold if attempt.correct else attempt.reading.answer  # however it is written
        both = (spellings.first(each, attempt) for each in (answer, gold))
        pair = [codes.setdefault(each, len(codes)) for each in both]
        strata[attempt.problem.problem_set, len(attempt.problem.steps)].append(pair)
    rng, expected, right = np.random.default_rng(0), 0.0, np.zeros(SHUFFLES)
    for pairs in strata.values():
        answers, golds = np.array(pairs).T
        expected += np.bincount(answers, minlength=len(codes))[golds].sum() / len(golds)
        right += [(rng.permutation(answers) == golds).sum() for _ in range(SHUFFLES)]
    as_good = (right >= sum(bool(attempt.correct) for attempt in attempts)).sum()
    return {
        "shuffled": float(expected / len(attempts)),
        "p": float((as_good + 1) / (SHUFFLES + 1)),
        "copying": _blind_accuracy([each for each in attempts if each.kind.is_arithmetic]),
        "guessing": _blind_accuracy([each for each in attempts if not each.kind.is_arithmetic]),
    }


def _blind_accuracy(attempts: list[Attempt]) -> float | None:
    chances = [attempt.reading.blind_accuracy for attempt in attempts]
    known = [each for each in chances if each is not None]
    return sum(known) / len(known) if known else None
