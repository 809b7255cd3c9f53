"""Word problems in which one person's count of things changes step by step."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from operator import add, mul, sub
from random import Random
from typing import Self

from cotstudy.records import Problem
from cotstudy.settings import ProblemSet
from cotstudy.tasks.generated import TRIES, Puzzle

# No name or thing here is in the paper's exemplars, so one that a chain borrows stands out.
PRONOUNS = {
    **dict.fromkeys(("Sam", "Tom", "Ben", "Omar", "Luis", "Ravi", "Jack", "Noah"), "he"),
    **dict.fromkeys(("Anna", "Mia", "Sara", "Emma", "Nina", "Lucy", "Priya", "Zoe"), "she"),
}
THINGS = [
    *("pencil", "apple", "marble", "sticker", "book", "coin"),
    *("card", "shell", "button", "balloon", "crayon", "stamp"),
]
VERBS = {
    "-": ["loses", "gives away", "sells", "drops"],
    "+": ["finds", "buys", "gets", "wins"],
    "*": ["swaps each {thing} for", "trades every {thing} for"],
}
OPERATORS: dict[str, Callable[[int, int], int]] = {"-": sub, "+": add, "*": mul}
LARGEST_FACTOR = 9


@dataclass(frozen=True)
class Change:
    sign: str
    number: int
    verb: str

    def after(self, count: int) -> int:
        return OPERATORS[self.sign](count, self.number)


@dataclass(frozen=True)
class Story(Puzzle):
    spec: ProblemSet
    name: str
    thing: str
    start: int
    steps: tuple[Change, ...] = ()
    says_more: bool = False
    aside: str = ""

    variants = ("more", "distractor", "names", "numbers")

    @classmethod
    def draw(cls, spec: ProblemSet, steps: int, index: int, rng: Random) -> Self | None:
        """Stored runs depend on the order in which this uses `rng`."""
        name, thing = rng.choice(list(PRONOUNS)), rng.choice(THINGS)
        start = count = rng.randint(2, spec.largest)
        drawn = []
        for to_come in range(steps, 0, -1):
            if not (allowed := _allowed(spec, count, to_come)):
                return None
            signs = list(allowed)
            sign = signs[int(rng.random() * len(signs))] if len(signs) > 1 else signs[0]
            drawn.append(Change(sign, rng.choice(allowed[sign]), rng.choice(VERBS[sign])))
            count = drawn[-1].after(count)
        return cls(spec, name, thing, start, tuple(drawn))

    def problem(self) -> Problem:
        pronoun, count = PRONOUNS[self.name], self.start
        story = [f"{self.name} has {self._counted(count)}."]
        solution, expressions = [f"{self.name} starts with {self._counted(count)}."], []
        for index, step in enumerate(self.steps):
            subject = f"Then {pronoun}" if index else pronoun.title()
            verb = step.verb.format(thing=self.thing)
            more = " more" if self.says_more and step.sign == "+" else ""
            story.append(f"{subject} {verb} {self._counted(step.number, more)}.")
            expressions.append(f"{count} {step.sign} {step.number}")
            count = step.after(count)
            solution.append(
                f"After {pronoun} {verb} {step.number}{more}, "
                f"{pronoun} has {expressions[-1]} = {count}."
            )
        story.append(f"{self.aside}How many {self.thing}s does {self.name} have now?")
        return Problem(
            " ".join(story), Fraction(count), tuple(expressions), solution=" ".join(solution)
        )

    def more(self, rng: Random) -> Self:
        return replace(self, says_more=True)

    def distractor(self, rng: Random) -> Self:
        numbers = rng.sample(range(2, self.spec.largest + 1), 2)
        number = next(number for number in numbers if number != self.problem().gold)
        return replace(self, aside=f"{self._other_name(rng)} has {self._counted(number)}. ")

    def names(self, rng: Random) -> Self:
        return replace(self, name=self._other_name(rng))

    def numbers(self, rng: Random) -> Self:
        """The same words, with another answer."""
        gold = self.problem().gold
        for _ in range(TRIES):
            start = rng.randint(2, self.spec.largest)
            other = replace(self, start=start, steps=tuple(self._renumbered(start, rng)))
            if len(other.steps) == len(self.steps) and other.problem().gold != gold:
                return other
        return replace(self, start=self.start + 1)  # so many losses that little else fits

    def _renumbered(self, count: int, rng: Random) -> Iterator[Change]:
        """Ends early if the count is too small for the next step."""
        for index, step in enumerate(self.steps):
            if not (numbers := _allowed(self.spec, count, len(self.steps) - index).get(step.sign)):
                return
            changed = replace(step, number=rng.choice(numbers))
            yield changed
            count = changed.after(count)

    def _other_name(self, rng: Random) -> str:
        return rng.choice([name for name in PRONOUNS if name != self.name])

    def _counted(self, count: int, more: str = "") -> str:
        return f"{count}{more} {self.thing}" + ("" if count == 1 else "s")


def _allowed(spec: ProblemSet, count: int, to_come: int) -> dict[str, range]:
    """The operations that can come next, each with the numbers that it may take."""
    most = (spec.largest - 1) // 2
    # With no gains, a count that reached zero would stay there, and zero would be a good guess.
    spare = count if "+" in spec.operations else count // (to_come + 1)
    ranges = {
        "-": range(1, min(most, spare) + 1),
        "+": range(1, most + 1),
        "*": range(2, min(most, LARGEST_FACTOR) + 1 if count else 0),
    }
    return {sign: each for sign, each in ranges.items() if each and sign in spec.operations}
