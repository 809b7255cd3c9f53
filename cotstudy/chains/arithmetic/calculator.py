"""The paper's calculator, applied after generation."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from cotstudy.chains.arithmetic.equations import Equation
from cotstudy.chains.arithmetic.expressions import Expression, evaluate, substituted
from cotstudy.records import Answer


@dataclass(frozen=True)
class Correction:
    left: Expression
    result: Fraction


def recalculate(
    equations: Sequence[Equation], answer: Answer | None
) -> tuple[list[Correction | None], Fraction | None]:
    """Each equation's correction, if it needs one, and the answer that follows from them."""
    corrected: dict[Fraction, Fraction] = {}  # by written result; the latest wins
    corrections: list[Correction | None] = []
    for equation in equations:
        left = substituted(equation.left, corrected) if corrected else equation.left
        is_sound = equation.true and left == equation.left
        result = None if is_sound else equation.as_result(evaluate(left))
        corrections.append(None if result is None else Correction(left, result))
        if result is not None:
            corrected[equation.result.written] = result
        elif corrected:
            corrected.pop(equation.result.written, None)
    return corrections, corrected.get(answer, answer) if isinstance(answer, Fraction) else None
