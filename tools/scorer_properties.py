"""Seeded properties of the reader, for the tests and for `tools.scorer_checks`.

Each property is a function that yields, for each trial, whether the property held.
"""

import random
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from cotstudy.kinds import KINDS
from cotstudy.reader import Chain, Context
from cotstudy.reader.arithmetic.expressions import OPERATIONS
from cotstudy.reader.marks import corrected_equations, highlighted_pieces

EXEMPLARS = ("Denny had 8 kites.", "A van holds 3 crates.", "Ten hens lay eggs.")
LEAK = "Denny helps."
LATEX_SIGNS = {"*": [r"\times", r"\cdot"], "/": [r"\div"], "+": ["+"], "-": ["-"]}
PLACEHOLDER = "@"
# In these patterns, "@" stands for the text or the number that is put in.
FORMULAS = [r"\(@\)", r"\( @ \)", "$@$", "$$@$$", "\n\\[\n@\n\\]\n", "**@**", "`@`"]
LINES = ["@", "- @", "* @", "1. @", "> @", "### Working\n\n@", "**Step 1:** @", "@\n\n---"]
ANSWERS = [
    "**@**",
    r"$\boxed{@}$",
    r"\(\boxed{\textbf{@}}\)",
    r"\[ \boxed{@ \text{ cups}} \]",
    "*@*",
]
# Each is repeated to make a long text. Most open something that never closes.
REPEATED_UNITS = [
    *"(.!*$_\n 1{",
    *["1 + ", "1 = ", "1, ", "**a ", r"\frac{", r"\boxed{", r"\boxed{1} ", "<think>", '{"a": "'],
    *["The answer is ", "Answer: x\n", "Question: 1\n", "(A) ", "yes ", "a = b\n", "**1** "],
    "Day @: she has @ + 2 = @ cups, so **@** in all. ",
    "So the answer is x@. ",
    "@ and ",
    "**a** The answer is b\n",
    *["the user says the answer is 1, ", "Your answer is not 1. "],
    *["1 000 ", "1,5 : ", "A, ", "答案是@。", "3 + 4 = @ ", "<|channel|>final", "x = @ + 1\n"],
    *["- 2 + @ = 1 hens\n", "a * b = 3 * @ = 1 (mod 7), "],
]


@dataclass(frozen=True)
class Calculation:
    """One step of a random chain. Its result may be wrong."""

    left: int
    sign: str
    right: int
    result: int

    def as_plain_text(self) -> str:
        return f"{self.left} {self.sign} {self.right} = {self.result}"

    def with_markup(self, rng: random.Random) -> str:
        """Write the step in a random one of the forms of LaTeX or markdown that models use."""
        formula = rng.choice(FORMULAS)
        is_markdown = "*" in formula or "`" in formula
        if is_markdown:
            return formula.replace(PLACEHOLDER, self.as_plain_text())

        unit = rng.choice(["", r" \text{ cups}", r"\,\text{cups}"])
        thousands_separator = rng.choice(["{,}", r",\!", ","])

        def latex(number: int) -> str:
            return f"{number:,}".replace(",", thousands_separator)

        left = latex(self.left) + unit
        right = latex(self.right)
        expression = f"{left} {rng.choice(LATEX_SIGNS[self.sign])} {right}"
        if self.sign == "/" and rng.random() < 0.5:
            expression = rf"\frac{{{left}}}{{{right}}}"
        label = rng.choice(["", r"\text{Cups} = "])
        return formula.replace(PLACEHOLDER, f"{label}{expression} = {latex(self.result)}{unit}")


class RandomChain:
    """A chain of random steps, which can be read as plain text or with markup.

    Some steps are miscalculated, some use a number that the question lacks, and some answers
    ignore the steps or are wrong, so that the chains meet each of the reader's verdicts.
    """

    def __init__(self, rng: random.Random) -> None:
        """Draw up to four steps, each working on the last one's result, and a final answer."""
        self.rng = rng
        self.steps = []
        value = rng.randint(5, 400) * 12  # A multiple of 12 has several divisors to choose from.
        self.question_numbers = [value]
        for sign in rng.sample("+-*/", rng.randint(1, 4)):
            operands = [n for n in range(2, 30) if sign != "/" or value % n == 0]
            operand = rng.choice(operands or [1])
            miscalculation = rng.choice([0, 0, 0, 17])  # One step in four is wrong.
            result = int(OPERATIONS[sign](value, operand)) + miscalculation
            self.steps.append(Calculation(value, sign, operand, result))
            if rng.random() < 0.8:  # Otherwise the step uses a number that the question lacks.
                self.question_numbers.append(operand)
            value = result
        self.answer = value + rng.choice([0, 0, 0, 31])  # One in four ignores the steps.
        self.gold = self.answer + rng.choice([0, 0, -17])  # One answer in three is wrong.

    @cached_property
    def plain(self) -> Chain:
        lines = [f"She has {step.as_plain_text()}." for step in self.steps]
        return self._read(lines, str(self.answer))

    @cached_property
    def with_markup(self) -> Chain:
        """The chain as read from a text whose steps and answer have random LaTeX or markdown."""
        lines = []
        for step in self.steps:
            line_pattern = self.rng.choice(LINES)
            lines.append(
                line_pattern.replace(PLACEHOLDER, f"She has {step.with_markup(self.rng)}.")
            )
        answer = self.rng.choice(ANSWERS).replace(PLACEHOLDER, str(self.answer))
        return self._read(lines, answer)

    def _read(self, lines: list[str], answer: str) -> Chain:
        """Build a reply from these lines and this answer, and return the scorer's analysis of it.

        The reply begins with `LEAK`, a phrase copied from a few-shot exemplar, for the scorer to
        find.
        """
        numbers = " and ".join(map(str, self.question_numbers))
        question = f"Ida counts {numbers} cups. How many has she?"
        text = "\n".join([LEAK, *lines, f"The answer is {answer}."])
        return Chain(text, Context(question, Fraction(self.gold), exemplars=EXEMPLARS))


def random_chains(count: int) -> list[RandomChain]:
    rng = random.Random(0)
    return [RandomChain(rng) for _ in range(count)]


def _verdicts(chain: Chain) -> dict[str, object]:
    """Collect the scorer's conclusions about a chain of thought, such as whether it is correct.

    Character offsets are left out, so that the same chain gives equal results with and without
    LaTeX or markdown.
    """
    analysis = chain.as_dict()
    keys = "answer", "correct", "calculator_answer", "error_kind", "wrong_reason", "looped"
    equations = [(equation.true, equation.true_value) for equation in chain.equations]
    return {key: analysis.get(key) for key in keys} | {"equations": equations}


def markup_changes_no_verdict(chains: list[RandomChain]) -> Iterator[bool]:
    return (_verdicts(chain.plain) == _verdicts(chain.with_markup) for chain in chains)


def marks_point_at_their_text(chains: list[RandomChain]) -> Iterator[bool]:
    return map(_has_right_offsets, chains)


def _has_right_offsets(random_chain: RandomChain) -> bool:
    """Tell whether the scorer's offsets point at the right text in a chain with LaTeX or markdown.

    The offsets are those of the answer, of each equation and its result, and of the leak, which is
    a name that the chain copies from a few-shot exemplar.
    """
    chain = random_chain.with_markup
    text = chain.text
    passages = [text[chain.answer_span.start : chain.answer_span.end]]
    for equation in chain.equations:
        passages.append(text[equation.start : equation.end])
        passages.append(text[equation.result_start : equation.end])

    expected_passages = [str(random_chain.answer)]
    for step in random_chain.steps:
        expected_passages += [step.as_plain_text(), str(step.result)]

    # The passages have markup within them, so only their digits can be compared.
    has_same_digits = list(map(_digits, passages)) == list(map(_digits, expected_passages))
    # A passage may also end at the closing brace of a LaTeX command.
    ends_at_numbers = all(passage.endswith(tuple("0123456789}")) for passage in passages)
    first_leak = next((text[leak.start : leak.end] for leak in chain.leaks), None)
    return has_same_digits and ends_at_numbers and first_leak == "Denny"  # the name in `LEAK`


def time_is_linear() -> Iterator[bool]:
    """Yield, for each repetitive text, whether the scorer reads it in roughly linear time.

    A text that is ten times longer must take under 30 times as long. A quadratic search would take
    100 times as long.
    """
    for unit in REPEATED_UNITS:
        short_seconds = _seconds_to_read(unit, length=4_000)
        long_seconds = _seconds_to_read(unit, length=40_000)
        yield long_seconds < 30 * short_seconds


def _seconds_to_read(unit: str, length: int) -> float:
    """Return the CPU seconds that the scorer takes to analyze a long, repetitive text.

    The text is `unit`, repeated and cut to `length` characters. PLACEHOLDER ("@") becomes a
    counter, so "@ and " gives "0 and 1 and ...". The text is analyzed once for each kind of answer,
    such as a number or a label.
    """
    repeats = "".join(unit.replace(PLACEHOLDER, str(number)) for number in range(length))
    # The "x" makes a regular expression that is anchored at the end fail, and so backtrack.
    text = repeats[:length] + "x"
    start = time.process_time()
    for kind in KINDS.values():
        labels = ("2", "cups") if kind is KINDS["label"] else ()
        chain = Chain(text, Context("2 cups?", kind.read_gold("2"), kind=kind, labels=labels))
        chain.as_dict()
        highlighted_pieces(chain)
        corrected_equations(chain)
    return time.process_time() - start


def _digits(text: str) -> str:
    return re.sub("[^0-9]", "", text)
