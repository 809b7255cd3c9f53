"""Cuts a chain into marked pieces, for the terminal and the report to dress."""

from dataclasses import dataclass
from itertools import groupby

from cotstudy.chains.analysis import Chain
from cotstudy.chains.expressions import Expression, Operand
from cotstudy.chains.numbers import readable


@dataclass(frozen=True)
class Piece:
    text: str
    kind: str = "plain"  # or "true", "false", "leak", "loop", "corrected"
    note: str = ""


def marked(chain: Chain) -> list[Piece]:
    """Where marks overlap, a loop hides an equation and an equation hides a leak."""
    spans = [
        (leak.start, leak.end, "leak", "exemplar " + " or ".join(map(str, leak.sources)))
        for leak in chain.leaks
    ]
    for equation in chain.equations:
        value = equation.true_value
        note = "" if equation.true else "undefined" if value is None else readable(value)
        spans.append((equation.start, equation.end, "true" if equation.true else "false", note))
    spans += [(loop.start, loop.end, "loop", f"x {loop.repeats}") for loop in chain.loops]
    owners: list[tuple[int, int, str, str] | None] = [None] * len(chain.text)
    for span in spans:
        owners[span[0] : span[1]] = [span] * (span[1] - span[0])
    pieces, start = [], 0
    for owner, run in groupby(owners):
        end = start + len(list(run))
        pieces.append(Piece(chain.text[start:end], *(owner[2:] if owner else ())))
        start = end
    return pieces


def recalculated(chain: Chain) -> list[Piece]:
    """The text with the calculator's equations in place of those that it changed."""
    pieces, start = [], 0
    for equation, correction in zip(chain.equations, chain.corrections, strict=True):
        if correction:
            rewritten = f"{_written(correction.left)} = {readable(correction.result)}"
            pieces += [Piece(chain.text[start : equation.start]), Piece(rewritten, "corrected")]
            start = equation.end
    return [*pieces, Piece(chain.text[start:])] if pieces else []


def _written(expression: Expression) -> str:
    return " ".join(
        readable(item.written) + "%" * item.percent if isinstance(item, Operand) else item
        for item in expression
    )
