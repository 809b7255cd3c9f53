"""Completes an equation that a text has begun, as a calculator would."""

from cotstudy.reader.arithmetic.equations import read_equations
from cotstudy.reader.arithmetic.expressions import evaluate
from cotstudy.reader.numbers import readable


def calculate(text: str) -> str | None:
    """Return the value of the calculation that a text ends with: "7" for "She has 3 + 4 ".

    The value is rounded to four decimals. Return None if the text ends with no calculation that we
    can compute, or if appending "=" and the value would make a false equation.
    """
    with_equals = f"{text}= "
    # The parser finds only whole equations, so "3 + 4 " is given to it as "3 + 4 = 0".
    equations = read_equations(f"{with_equals}0")
    if not equations or equations[-1].result_start != len(with_equals):
        return None
    last_calculation = equations[-1].sides[-1]  # the "6 + 4" of "2 * 3 + 4 = 6 + 4"
    value = evaluate(last_calculation)
    if value is None:
        return None
    result = readable(value)
    # The equation is still false if an earlier side differs, as in "2 * 3 + 4 = 5 + 4 = 9".
    completed = read_equations(with_equals + result)
    return result if completed and completed[-1].true else None
