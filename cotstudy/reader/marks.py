"""The highlights of a chain, on its equations, leaks and loops, for the terminal and the report."""

from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

from cotstudy.reader.analysis import Chain
from cotstudy.reader.arithmetic.equations import Equation
from cotstudy.reader.arithmetic.expressions import Expression, Operand
from cotstudy.reader.markup.plain import Span
from cotstudy.reader.numbers import readable
from cotstudy.records import Answer


class Highlight(NamedTuple):
    """An equation, a leak or a loop, at its offsets in the reply."""

    start: int
    end: int
    kind: Literal["true", "false", "leak", "loop"]
    note: str


class Piece(NamedTuple):
    """A stretch of plain text that has one highlight, or none."""

    text: str
    kind: str = "plain"
    note: str = ""


@dataclass(frozen=True)
class Markings:
    """All that is shown of a chain besides its text. It is plain data, so it can be stored."""

    marks: list[Highlight]  # without those in a loop's repeats
    thinking: Span | None
    own_length: int  # of the plain text that comes before an invented next question
    answer: str | None
    answer_span: Span
    answer_source: str
    is_answer_in_thinking: bool
    first_answer: Span | None
    corrections: list[tuple[str, str]]  # each corrected equation, as written and as it became
    calculator_answer: str | None

    @staticmethod
    def of(chain: Chain) -> "Markings":
        """Collect what the report draws on a reply, such as its highlights and its answer."""
        return Markings(
            marks=[
                highlight
                for highlight in _highlights(chain)
                # Within a loop's repeats, only the loop itself is highlighted.
                if highlight.kind == "loop" or highlight.start not in chain.loop_offsets
            ],
            thinking=chain.thinking,  # its offsets, and not its text
            own_length=len(chain.parts.thinking_and_final.text),  # without an invented "Q: ..."
            answer=_answer_text(chain.answer),
            answer_span=(chain.answer_span.start, chain.answer_span.end),
            answer_source=chain.answer_source,
            is_answer_in_thinking=chain.is_thinking(chain.answer_span.start),
            first_answer=chain.first_answer,  # where the thinking first reaches the final answer
            corrections=corrected_equations(chain),
            calculator_answer=_answer_text(chain.calculator_answer),
        )


def highlighted_pieces(chain: Chain) -> list[Piece]:
    """Cut a chain's plain text into pieces, each with the one highlight that shows on it."""
    plain = chain.plain
    highlight_by_character: list[Highlight | None] = [None] * len(plain.text)
    for highlight in _highlights(chain):  # a later one covers an earlier one
        start = plain.index_of_offset(highlight.start)
        end = plain.index_of_offset(highlight.end)
        highlight_by_character[start:end] = [highlight] * (end - start)
    pieces = []
    start = 0
    for top_highlight, characters in groupby(highlight_by_character):
        text = plain.text[start : start + len(list(characters))]
        if top_highlight:
            pieces.append(Piece(text, top_highlight.kind, top_highlight.note))
        else:
            pieces.append(Piece(text))
        start += len(text)
    return pieces


def corrected_equations(chain: Chain) -> list[tuple[str, str]]:
    """Return each equation that the calculator changed: as written, and as it became."""
    return [
        (equation.text, _equation_text(*correction))
        for equation, correction in zip(chain.equations, chain.corrections, strict=True)
        if correction
    ]


def _highlights(chain: Chain) -> list[Highlight]:
    """List a reply's highlights in drawing order: leaks, then equations, then loops.

    Where two overlap, the later one is drawn over the earlier one.
    """
    highlights = [
        Highlight(leak.start, leak.end, "leak", "exemplar " + " or ".join(map(str, leak.sources)))
        for leak in chain.leaks
    ]
    # In "1 + 2 = 3 + 4 = 7", two equations share the 3. Reversing draws the first one on top.
    highlights += [_equation_highlight(equation) for equation in reversed(chain.equations)]
    for loop in chain.loops:
        times = "once" if loop.repeats == 1 else f"{loop.repeats} times"
        variation = ", with other numbers" if loop.is_counting else ""
        highlights.append(Highlight(loop.start, loop.end, "loop", f"repeated {times}{variation}"))
    return highlights


def _equation_highlight(equation: Equation) -> Highlight:
    """Highlight an equation as true, or as false with its true value as the note."""
    if equation.true:
        return Highlight(equation.start, equation.end, "true", "")
    true_value = _answer_text(equation.true_value) or "undefined"
    return Highlight(equation.start, equation.end, "false", true_value)


def _equation_text(expression: Expression, result: Answer) -> str:
    """Write an expression and its result as an equation, such as "20% * 50 = 10"."""
    words = []
    for element in expression:
        if isinstance(element, Operand):
            words.append(readable(element.written) + ("%" if element.percent else ""))
        else:
            words.append(element)
    return f"{' '.join(words)} = {readable(result)}"


def _answer_text(answer: Answer | None) -> str | None:
    """Write an answer for display, or return None if there is none."""
    return None if answer is None else readable(answer)
