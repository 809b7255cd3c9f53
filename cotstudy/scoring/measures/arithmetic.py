"""Built-in measures of a chain's arithmetic. Each returns None where it does not apply."""

from cotstudy.scoring.attempt import Attempt
from cotstudy.scoring.measures import measure


@measure(
    "accuracy with the calculator", better="higher", is_accuracy=True, needs_finished_reply=True
)
def calculator_accuracy(attempt: Attempt) -> bool | None:
    """Tell whether the answer would be right if a calculator redid the chain's arithmetic."""
    chain = attempt.chain
    return chain.is_gold(chain.calculator_answer) if attempt.kind.is_arithmetic else None


@measure("answers copied from the question")
def copied(attempt: Attempt) -> bool | None:
    return attempt.chain.copied if attempt.kind.is_arithmetic else None


@measure(
    "share of a chain's equations that are true",
    scale="share",
    better="higher",
    applies_to_some_replies=True,
)
def true_equations(attempt: Attempt) -> float | None:
    equations = attempt.chain.own_unlooped_equations
    return sum(equation.true for equation in equations) / len(equations) if equations else None


@measure("chains with a right expression", better="higher", needs_finished_reply=True)
def right_expression(attempt: Attempt) -> bool | None:
    return bool(attempt.chain.right_expressions) if attempt.chain.has_reference_steps else None


@measure("chains with a right step", better="higher", needs_finished_reply=True)
def right_step(attempt: Attempt) -> bool | None:
    return bool(attempt.chain.right_steps) if attempt.chain.has_reference_steps else None


@measure("stated answers that equal the last written result", applies_to_some_replies=True)
def follows_chain(attempt: Attempt) -> bool | None:
    chain = attempt.chain
    return chain.follows_chain if chain.equations and chain.answer_source == "stated" else None


@measure("stated answers that equal the last expression's true value", applies_to_some_replies=True)
def follows_true_value(attempt: Attempt) -> bool | None:
    """Tell whether the stated answer is what the last equation should have come to.

    After "3 * 4 = 11", the answer 11 follows the chain, and the answer 12 follows the true value.
    """
    if follows_chain(attempt) is None:  # This measure applies to the same replies as that one.
        return None
    last_equation = attempt.chain.equations[-1]
    number_after_equals = last_equation.result.written
    # A true equation may have a rounded result, which is then as good as the exact one.
    true_value = number_after_equals if last_equation.true else last_equation.true_value
    return attempt.chain.answer == true_value


@measure(
    "right answers that are right for the wrong reason",
    better="lower",
    applies_to_some_replies=True,
)
def wrong_reason(attempt: Attempt) -> bool | None:
    chain = attempt.chain
    return chain.wrong_reason if chain.correct and attempt.kind.is_arithmetic else None
