"""Measures of a chain's arithmetic."""

from cotstudy.scoring.attempt import Attempt
from cotstudy.scoring.measures import measure


@measure("accuracy with the calculator", better="higher", grades=True, needs_the_end=True)
def calculator_accuracy(attempt: Attempt) -> bool | None:
    chain = attempt.chain
    return chain.is_gold(chain.calculator_answer) if attempt.kind.is_arithmetic else None


@measure("answers copied from the question")
def copied(attempt: Attempt) -> bool | None:
    return attempt.chain.copied if attempt.kind.is_arithmetic else None


@measure(
    "share of a chain's equations that are true", scale="share", better="higher", self_selected=True
)
def true_equations(attempt: Attempt) -> float | None:
    equations = attempt.chain.distinct_equations
    return sum(equation.true for equation in equations) / len(equations) if equations else None


@measure("chains with a right expression", better="higher", needs_the_end=True)
def right_expression(attempt: Attempt) -> bool | None:
    return bool(attempt.chain.right_expressions) if attempt.chain.knows_steps else None


@measure("chains with a right step", better="higher", needs_the_end=True)
def right_step(attempt: Attempt) -> bool | None:
    return bool(attempt.chain.right_steps) if attempt.chain.knows_steps else None


@measure("stated answers that equal the last written result", self_selected=True)
def follows_chain(attempt: Attempt) -> bool | None:
    chain = attempt.chain
    return chain.follows_chain if chain.equations and chain.answer_source == "stated" else None


@measure("stated answers that equal the last expression's true value", self_selected=True)
def follows_true_value(attempt: Attempt) -> bool | None:
    if follows_chain(attempt) is None:
        return None
    last = attempt.chain.equations[-1]
    return attempt.chain.answer == (last.result.written if last.true else last.true_value)


@measure("right answers that are right for the wrong reason", better="lower", self_selected=True)
def wrong_reason(attempt: Attempt) -> bool | None:
    chain = attempt.chain
    return chain.wrong_reason if chain.correct and attempt.kind.is_arithmetic else None
