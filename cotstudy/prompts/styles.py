"""How an exemplar's reply is written. A new style is one function and one entry in `STYLES`."""

from collections.abc import Callable

from cotstudy.chains.arithmetic.equations import find_equations
from cotstudy.settings import Exemplar


def answer(exemplar: Exemplar) -> str:
    return f"The answer is {exemplar.answer}."


def chain(exemplar: Exemplar) -> str:
    return f"{exemplar.chain} {answer(exemplar)}"


def equations(exemplar: Exemplar) -> str:
    return f"{_equations(exemplar)} {answer(exemplar)}".lstrip()


def dots(exemplar: Exemplar) -> str:
    """One dot for each character of the equations: room to compute, with nothing in it."""
    return f"{'.' * len(_equations(exemplar))} {answer(exemplar)}".lstrip()


def answer_first(exemplar: Exemplar) -> str:
    return f"{answer(exemplar)} {exemplar.chain}"


def _equations(exemplar: Exemplar) -> str:
    return " ".join(f"{equation.text}." for equation in find_equations(exemplar.chain))


STYLES: dict[str, Callable[[Exemplar], str]] = {
    "answer": answer,
    "chain": chain,
    "equations": equations,
    "dots": dots,
    "answer-first": answer_first,
}
