"""Where a chain's numbers come from. One counts as invented only if nothing explains it."""

import math
import re
from collections.abc import Iterator, Sequence
from fractions import Fraction

from cotstudy.chains.answers import STATEMENT
from cotstudy.chains.arithmetic.equations import Equation
from cotstudy.chains.arithmetic.expressions import Expression, Operand, operands
from cotstudy.chains.arithmetic.units import CONVERSIONS, MEASURE
from cotstudy.chains.markup.plain import Plain
from cotstudy.chains.numbers import (
    IN_WORDS,
    NUMBER,
    PARTS,
    SCALES,
    UNSIGNED,
    number_value,
    numbers_in,
    spelled_value,
    unsigned_value,
)

MOST_KNOWN = 40  # from more numbers than this, one step leads to almost any other
# Numbers that a word of the question brings with it.
_IMPLIED = {
    r"week|day": (7, 5, 2, 24, 30, 31, 365),
    r"year|annual|month|(?<![a-z])[ap]\.?m\b|noon|o'clock|[0-9]:[0-9]": (12, 24, 52, 60),
    r"hour|minute": (60, 24, 30, 15),
    r"cents?\b|penn|nickel|dime|quarter|%": (100, 5, 10, 25),
    r"angle|degree|circle": (90, 180, 360, Fraction("3.14")),
    r"pair|couple|both|twin|round.trip|and (?:back|forth)|each way": (2,),
    r"decade|century": (10, 100),
    **{word: (value,) for word, value in (PARTS | SCALES).items()},
}
# The hours between two times of day and the days between two dates are counted in the head.
_SPANS = [
    (r"[0-9]:[0-9]{2}|[0-9] ?(?i:[ap]\.?m)\b|o'clock|noon|midnight", 24),
    (r"\b(?:Jan|Feb|Mar|Apr|May|Ju[nl]|Aug|Sep|Oct|Nov|Dec)[a-z]* [0-9]", 366),
]
_ALGEBRA = re.compile(r"(?<![A-Za-z'’/.-])[A-Za-z](?:_\w+| ?[+*×/^=]| - |\([0-9a-z]\))")
_UNREAD_RESULT = re.compile(r"[=≈][^=,;]{0,60}$|\b(?:equals|comes to|amounts to|adds up to) \W?$")
_IN_EXPRESSION = re.compile(" [-+*×/]|[-+*×/] ")
_CONCLUDING = re.compile(r"\b(?:so|therefore|thus|hence|which|means|total\w*|giv\w+|get)\b", re.I)


class Origins:
    """Follows a chain's numbers back to the problem, in the order that they are written."""

    def __init__(self, plain: Plain, equations: Sequence[Equation], problem: str) -> None:
        self.given = _given_numbers(problem)
        self.known = self.given | _percentages(problem)
        cued = (numbers for cue, numbers in _IMPLIED.items() if re.search(cue, problem.lower()))
        self.implied = {Fraction(number) for numbers in cued for number in numbers}
        self.longest_span = max((n for cue, n in _SPANS if re.search(cue, problem)), default=0)
        self.asks_to_round = "nearest" in problem
        self.has_units = bool(MEASURE.search(problem))
        self.has_algebra = bool(_ALGEBRA.search(problem))
        self.worked_out: set[Fraction] = set()
        self.invented: list[tuple[Equation, Fraction]] = []
        self._follow(plain, equations)

    def lead_to(self, answer: Fraction) -> bool:
        """Whether the answer is a result, or one after rounding or a change of unit."""
        return self._is_lost or any(abs(answer) in self._forms(each) for each in self.worked_out)

    def _forms(self, result: Fraction) -> Iterator[Fraction | int]:
        yield from (result, math.floor(result), math.ceil(result))
        yield from (round(result, 1), round(result, 2))
        if self.asks_to_round:
            yield from (round(result, -places) for places in range(1, 7))
        for factor in CONVERSIONS if self.has_units else [100]:
            yield from (result * factor, result / factor)

    def _follow(self, plain: Plain, equations: Sequence[Equation]) -> None:
        done = 0
        for equation in equations:
            self._read_prose(plain.text[done : plain.index(equation.start)])
            strangers = [n for n in operands(equation.left) if not self._explains(n, equation.left)]
            if strangers and not equation.is_backwards:  # "23 = 20 + 3" only splits a number
                self.invented.append((equation, strangers[0].written))
            self.known |= {abs(number.written) for number in operands(equation.left)}
            self._learn(equation.result.written)
            done = plain.index(equation.end)
        self._read_prose(plain.text[done:])

    @property
    def _is_lost(self) -> bool:
        """Whether any number at all may have a source that we cannot see."""
        return self.has_algebra or len(self.known) > MOST_KNOWN

    def _learn(self, value: Fraction) -> None:
        self.worked_out.add(abs(value))
        self.known.add(abs(value))

    def _read_prose(self, text: str) -> None:
        """Results come in prose too, and at the end of steps that we cannot read."""
        self.has_algebra |= "=" in text and bool(_ALGEBRA.search(text))
        for match in NUMBER.finditer(text):
            value = abs(number_value(match))
            clause = re.split(r"[.!?]\s|\n", text[max(0, match.start() - 150) : match.start()])[-1]
            is_stated = STATEMENT.search(clause)
            is_concluded = _CONCLUDING.search(clause) and not is_stated
            # A last step may be done in the head, but it must go on from one of the results.
            starts = self.worked_out if is_stated else self.known
            is_new = is_concluded or value not in self.known
            is_near = is_new and self._is_one_step_away(value, starts)
            is_next = is_concluded and {value - 1, value + 1} & self.worked_out
            is_operand = _IN_EXPRESSION.search(text, match.start() - 3, match.end() + 2)
            if is_near or is_next or _UNREAD_RESULT.search(clause):
                self._learn(value)
            elif is_concluded and not is_operand:
                self.known.add(value)

    def _explains(self, number: Operand, expression: Expression) -> bool:
        value = abs(number.written)
        if {value, abs(number.value), value * 100} & (self.known | self.implied | {0, 1}):
            return True
        if value <= self.longest_span:
            return True
        # Legs, wheels, people named and units give factors that no question spells out.
        at = expression.index(number)
        is_factor = {"*", "/", "^"} & {*expression[max(0, at - 1) : at + 2]}
        is_common = value <= 12 or value in CONVERSIONS or value - 1 in self.worked_out
        return bool(is_factor and is_common) or self._is_one_step_away(value, self.known)

    def _is_one_step_away(self, value: Fraction, starts: set[Fraction]) -> bool:
        if self._is_lost:
            return True
        others = self.known | self.implied
        return value in (sum(self.given), sum(self.worked_out)) or any(
            (others - {a})
            & {value - a, value + a, a - value, value / a, value * a, a / (value or 1)}
            for a in starts
            if a
        )


def _given_numbers(problem: str) -> set[Fraction]:
    return {
        *numbers_in(problem),
        *map(spelled_value, IN_WORDS.finditer(problem)),
        *(abs(number_value(match)) for match in NUMBER.finditer(problem)),
        *(1000 * unsigned_value(n) for n in re.findall(rf"({UNSIGNED})[kK]\b", problem)),
    }


def _percentages(problem: str) -> set[Fraction]:
    """20% brings 0.2, 0.8, 1.2, 80 and 120."""
    shares = numbers_in(" ".join(re.findall(r"([0-9.]{1,9}) ?(?:%|percent)", problem)))
    return {abs(n) / scale for p in shares for n in (p, 100 - p, 100 + p) for scale in (1, 100)}
