"""The task `arithmetic`: word problems in which one person's count changes step by step.

Stored runs depend on the order in which this module draws from `rng`, so keep that order.
"""

from dataclasses import dataclass, replace
from operator import add, mul, sub
from random import Random
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field

from cotstudy.tasks.declare import task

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
OPERATORS = {"-": sub, "+": add, "*": mul}
LARGEST_FACTOR = 9
MAX_RENUMBERING_TRIES = 5000


@task(kind="number")
def arithmetic(
    rng: Random,
    steps: int,
    operations: Annotated[tuple[Literal["+", "-", "*"], ...], Field(min_length=1)] = ("+", "-"),
    largest: Annotated[int, Field(ge=5, le=10**6)] = 20,
) -> dict[str, Any] | None:
    """Draw a problem such as "Sam has 9 pencils. He loses 5 pencils. How many ... now?".

    Return None if the story reaches a count at which no operation is allowed.
    """
    name = rng.choice(list(PRONOUNS))
    thing = rng.choice(THINGS)
    start_count = rng.randint(2, largest)  # `largest` limits the start, and not later counts.
    story = Story(operations, largest, name, thing, start_count)
    for steps_left in range(steps, 0, -1):
        operands_by_sign = story.allowed_operands(steps_left)
        if not operands_by_sign:
            return None
        sign = _draw_sign(list(operands_by_sign), rng)
        operand = rng.choice(operands_by_sign[sign])
        verb = rng.choice(VERBS[sign])
        story = story.with_step(StoryStep(sign, operand, verb))
    # Each variant is a function that rewords this problem, if a condition asks for that. For
    # example, "more" turns "finds 3 pencils" into "finds 3 more pencils".
    variants = {
        "more": lambda rng: story.as_problem(says_more=True),
        "distractor": lambda rng: story.as_problem(distractor=story.draw_distractor(rng)),
        "names": lambda rng: replace(story, name=story.draw_other_name(rng)).as_problem(),
        "numbers": lambda rng: story.with_other_numbers(rng).as_problem(),
    }
    return story.as_problem() | variants


def _draw_sign(signs: list[str], rng: Random) -> str:
    """Pick one of the arithmetic signs, such as "+" or "-", at random.

    `rng.choice` would use the random numbers differently. A seed would then give other problems
    than those in stored runs.
    """
    if len(signs) == 1:
        return signs[0]
    return signs[int(rng.random() * len(signs))]


class StoryStep(NamedTuple):
    """One change of the count, such as "loses 5"."""

    sign: str
    operand: int
    verb: str


@dataclass(frozen=True)
class Story:
    """Who has how many of what, and the steps by which that count changes."""

    operations: tuple[str, ...]  # the signs that a step may have
    largest: int  # the largest count at the start; an operand is less than half of it
    name: str
    thing: str
    start_count: int
    steps: tuple[StoryStep, ...] = ()

    @property
    def counts(self) -> list[int]:
        """The count at the start, followed by the count after each step."""
        counts = [self.start_count]
        for step in self.steps:
            counts.append(OPERATORS[step.sign](counts[-1], step.operand))
        return counts

    @property
    def final_count(self) -> int:
        return self.counts[-1]

    def with_step(self, step: StoryStep) -> Self:
        return replace(self, steps=(*self.steps, step))

    def allowed_operands(self, steps_left: int) -> dict[str, range]:
        """Return the signs ("+", "-", "*") that the next step may use, each with its operands.

        No step may make the count negative. `steps_left` includes the next step.
        """
        count = self.final_count  # after the steps so far
        # An operand is less than half of the largest starting count: at most 9 if that is 20.
        largest_operand = (self.largest - 1) // 2
        # With no additions, a count that reached zero would stay there, and zero would be an easy
        # guess. So the count is divided into a share for each step left and one share to keep (the
        # + 1), and a subtraction takes at most one share.
        largest_loss = count if "+" in self.operations else count // (steps_left + 1)
        factors = range(2, min(largest_operand, LARGEST_FACTOR) + 1)
        operands_by_sign = {
            "-": range(1, min(largest_operand, largest_loss) + 1),
            "+": range(1, largest_operand + 1),
            "*": factors if count else range(0),  # Zero is never multiplied.
        }
        return {
            sign: operands
            for sign, operands in operands_by_sign.items()
            if operands and sign in self.operations
        }

    def as_problem(self, says_more: bool = False, distractor: str = "") -> dict[str, Any]:
        """Write the story as a question, with its answer, its expressions and a worked solution.

        With `says_more`, a gain reads "finds 3 more pencils". `distractor` is an irrelevant
        sentence that goes before the closing question.
        """
        pronoun = PRONOUNS[self.name]
        counts = self.counts
        sentences = [f"{self.name} has {self._count_phrase(self.start_count)}."]
        solution = [f"{self.name} starts with {self._count_phrase(self.start_count)}."]
        expressions = []
        for index, step in enumerate(self.steps):
            subject = pronoun.title() if index == 0 else f"Then {pronoun}"
            verb = step.verb.format(thing=self.thing)
            more = " more" if says_more and step.sign == "+" else ""
            expression = f"{counts[index]} {step.sign} {step.operand}"
            sentences.append(f"{subject} {verb} {self._count_phrase(step.operand, more)}.")
            expressions.append(expression)
            solution.append(
                f"After {pronoun} {verb} {step.operand}{more}, "
                f"{pronoun} has {expression} = {counts[index + 1]}."
            )
        closing_question = f"How many {self.thing}s does {self.name} have now?"
        return {
            "question": f"{' '.join(sentences)} {distractor}{closing_question}",
            "answer": self.final_count,
            "steps": expressions,
            "solution": " ".join(solution),
        }

    def draw_distractor(self, rng: Random) -> str:
        """Draw an irrelevant sentence about another person, such as "Ann has 7 pencils."

        The sentence's number is never the problem's answer. The sentence ends with a space, since
        `as_problem` puts the closing question right after it.
        """
        first_count, spare_count = rng.sample(range(2, self.largest + 1), 2)
        count = spare_count if first_count == self.final_count else first_count
        return f"{self.draw_other_name(rng)} has {self._count_phrase(count)}. "

    def with_other_numbers(self, rng: Random) -> Self:
        """Return a story in the same words, with new numbers that give another answer."""
        for _ in range(MAX_RENUMBERING_TRIES):
            candidate = replace(self, start_count=rng.randint(2, self.largest), steps=())
            for index, step in enumerate(self.steps):
                steps_left = len(self.steps) - index
                operands = candidate.allowed_operands(steps_left).get(step.sign)
                if not operands:
                    break
                candidate = candidate.with_step(step._replace(operand=rng.choice(operands)))
            is_complete = len(candidate.steps) == len(self.steps)
            if is_complete and candidate.final_count != self.final_count:
                return candidate
        # No draw worked, as in a story with many subtractions. Adding 1 to the start keeps every
        # step valid, and still changes the answer.
        return replace(self, start_count=self.start_count + 1)

    def draw_other_name(self, rng: Random) -> str:
        return rng.choice([name for name in PRONOUNS if name != self.name])

    def _count_phrase(self, count: int, more: str = "") -> str:
        """Return a phrase such as "1 pencil", or "3 more pencils" if `more` is " more"."""
        noun = self.thing if count == 1 else f"{self.thing}s"
        return f"{count}{more} {noun}"
