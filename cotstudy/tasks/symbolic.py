"""The two symbolic tasks of Wei et al. (2022), in our own wording."""

from dataclasses import dataclass, replace
from random import Random
from typing import Self

from cotstudy.records import Problem
from cotstudy.settings import ProblemSet
from cotstudy.tasks.generated import Puzzle

# Eight for each of 13 last letters, so that no letter is a good guess. No exemplar has these.
_NAMES = """
    Clara Diana Elena Fatima Julia Laura Maria Rosa Ahmed Alfred David Edward Ingrid Astrid Rashid
    Richard Alice Bruce Chloe Claire George Grace Irene Jane Beth Edith Hannah Joseph Keith Ruth
    Ralph Seth Ali Heidi Kenji Levi Naomi Yuri Dmitri Mei Derek Erik Frank Henrik Malik Mark Nick
    Patrick Carol Daniel Hazel Isabel Miguel Neil Paul Rachel Adam Graham Ibrahim Karim Liam Miriam
    Tim William Aaron Brian Colin Helen Ivan Karen Simon Susan Bruno Diego Hiro Leo Marco Pablo Theo
    Yoko Amber Amir Arthur Esther Oscar Peter Victor Xavier Agnes Boris Carlos Doris Iris James
    Lucas Thomas Amy Betty Emily Gary Henry Mary Ruby Toby
"""
NAMES = _NAMES.split()


def _other_names(taken: list[str], count: int, rng: Random) -> list[str]:
    return rng.sample([name for name in NAMES if name not in taken], count)


@dataclass(frozen=True)
class CoinFlip(Puzzle):
    people: list[str]
    flips: list[bool]
    aside: str = ""

    variants = ("distractor", "names")
    exemplar_steps = 2

    @classmethod
    def draw(cls, spec: ProblemSet, steps: int, index: int, rng: Random) -> Self | None:
        flips = [rng.random() < 0.5 for _ in range(steps)]
        is_due = sum(flips) % 2 == index % 2  # yes and no take turns
        return cls(rng.sample(NAMES, steps), flips) if is_due else None

    def problem(self) -> Problem:
        steps = tuple(
            f"{name} {'turns' if flips else 'does not turn'} the coin over."
            for name, flips in zip(self.people, self.flips, strict=True)
        )
        question = (
            f"A coin shows heads. {' '.join(steps)} {self.aside}Does the coin show heads now?"
        )
        return Problem(question, "no" if sum(self.flips) % 2 else "yes", steps, kind="yes-no")

    def distractor(self, rng: Random) -> Self:
        return replace(self, aside=f"{_other_names(self.people, 1, rng)[0]} turns a card over. ")

    def names(self, rng: Random) -> Self:
        return replace(self, people=_other_names(self.people, len(self.people), rng))


@dataclass(frozen=True)
class LastLetters(Puzzle):
    words: list[str]

    variants = ("names",)
    exemplar_steps = 2

    @classmethod
    def draw(cls, spec: ProblemSet, steps: int, index: int, rng: Random) -> Self:
        return cls(rng.sample(NAMES, steps))

    def problem(self) -> Problem:
        names = " ".join(self.words)
        question = f'What do you get by joining the last letter of each name in "{names}"?'
        gold = "".join(word[-1] for word in self.words)
        return Problem(question, gold, tuple(self.words), kind="text")

    def names(self, rng: Random) -> Self:
        return replace(self, words=_other_names(self.words, len(self.words), rng))
