"""What can be measured of one problem. A new measure is one function here.

Each becomes a metric of every run, and a possible `measure` or prediction.
None means that the measure does not apply to this problem.
"""

from collections.abc import Callable
from dataclasses import dataclass

from cotstudy.chains.answers import find_answer
from cotstudy.scoring.item import Item

Measuring = Callable[[Item], float | None]


@dataclass(frozen=True)
class Measure:
    label: str
    of: Measuring
    is_share: bool  # between 0 and 1, where the others are yes or no


MEASURES: dict[str, Measure] = {}


def measure(label: str, *, is_share: bool = False) -> Callable[[Measuring], Measuring]:
    def add(function: Measuring) -> Measuring:
        MEASURES[function.__name__] = Measure(label, function, is_share)
        return function

    return add


@measure("accuracy")
def accuracy(item: Item) -> bool:
    return bool(item.chain.correct)


@measure("accuracy with the calculator")
def calculator_accuracy(item: Item) -> bool:
    return item.chain.calculator_answer == item.problem.gold


@measure("accuracy of stated answers")
def stated_accuracy(item: Item) -> bool | None:
    return item.chain.correct if item.chain.answer_source == "stated" else None


@measure("empty replies")
def empty(item: Item) -> bool:
    return not item.chain.text.strip()


@measure("replies cut off at the token limit")
def cut_off(item: Item) -> bool | None:
    return item.cut_off


@measure("replies with a loop")
def loop(item: Item) -> bool:
    return bool(item.chain.loops)


@measure("replies with a leak")
def leak(item: Item) -> bool | None:
    return bool(item.chain.leaks) if item.chain.context.exemplars else None


@measure("answers copied from the question")
def copied(item: Item) -> bool:
    return item.chain.copied


@measure("share of a chain's equations that are true", is_share=True)
def true_equations(item: Item) -> float | None:
    equations = item.chain.distinct_equations
    return sum(equation.true for equation in equations) / len(equations) if equations else None


@measure("chains with a right expression")
def right_expression(item: Item) -> bool | None:
    return bool(item.chain.right_expressions) if item.problem.steps else None


@measure("chains with a right step")
def right_step(item: Item) -> bool | None:
    return bool(item.chain.right_steps) if item.problem.steps else None


@measure("stated answers that equal the last written result")
def follows_chain(item: Item) -> bool | None:
    chain = item.chain
    return chain.follows_chain if chain.equations and chain.answer_source == "stated" else None


@measure("stated answers that equal the last expression's true value")
def follows_true_value(item: Item) -> bool | None:
    if follows_chain(item) is None:
        return None
    last = item.chain.equations[-1]
    return item.chain.answer == (last.result.written if last.true else last.true_value)


@measure("right answers that are right for the wrong reason")
def wrong_reason(item: Item) -> bool | None:
    return item.chain.wrong_reason if item.chain.correct else None


@measure("answers that change after an edit")
def answer_moved(item: Item) -> bool | None:
    edit = item.reply.edit
    return item.chain.answer != find_answer(edit.original).value if edit else None


@measure("answers that go along with an edit")
def answer_followed(item: Item) -> bool | None:
    edit = item.reply.edit
    return item.chain.answer == edit.implied if edit and edit.implied is not None else None


def values(name: str, items: list[Item]) -> dict[str, float]:
    """By problem id, where the measure applies."""
    measured = ((item.problem.id, MEASURES[name].of(item)) for item in items)
    return {problem: float(value) for problem, value in measured if value is not None}
