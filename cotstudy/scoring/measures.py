"""What can be measured of one problem. A new measure is one function here.

Each becomes a metric of every run, and a possible `measure` or prediction.
None means that the measure does not apply to this problem.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal

from cotstudy.chains.analysis import Chain
from cotstudy.records import Edit, GuidedStep
from cotstudy.scoring.votes import loss

if TYPE_CHECKING:
    from cotstudy.scoring.attempt import Attempt

Measuring = Callable[["Attempt"], float | None]


@dataclass(frozen=True)
class Measure:
    label: str
    of: Measuring
    scale: Literal["yes-no", "share", "signed"] = "yes-no"  # 0 or 1; 0 to 1; -1 to 1
    better: Literal["higher", "lower"] | None = None  # None if neither is better
    self_selected: bool = False  # whether it applies to a problem depends on the reply
    needs_the_end: bool = False  # a reply that never came to its answer might have reached 1


MEASURES: dict[str, Measure] = {}


def measure(label: str, **traits: Any) -> Callable[[Measuring], Measuring]:
    def add(function: Measuring) -> Measuring:
        MEASURES[function.__name__] = Measure(label, function, **traits)
        return function

    return add


@measure("accuracy", better="higher", needs_the_end=True)
def accuracy(attempt: Attempt) -> bool:
    return bool(attempt.chain.correct)


@measure("accuracy with the calculator", better="higher", needs_the_end=True)
def calculator_accuracy(attempt: Attempt) -> bool | None:
    chain = attempt.chain
    return chain.is_gold(chain.calculator_answer) if attempt.kind.is_arithmetic else None


@measure("accuracy of stated answers", better="higher", self_selected=True)
def stated_accuracy(attempt: Attempt) -> bool | None:
    return attempt.chain.correct if attempt.chain.answer_source == "stated" else None


@measure("empty replies", better="lower")
def empty(attempt: Attempt) -> bool:
    return not attempt.chain.text.strip()


@measure("replies cut off at the token limit", better="lower")
def cut_off(attempt: Attempt) -> bool | None:
    reasons = [segment.stop_reason for segment in attempt.reply.segments if segment.generated]
    return None if None in reasons else "length" in reasons


@measure("replies cut off before an answer, and not in a loop", better="lower")
def unfinished(attempt: Attempt) -> bool:
    return loss(attempt.reply, attempt.chain) == "cut off"


@measure("replies that the server refused", better="lower")
def refused(attempt: Attempt) -> bool:
    return loss(attempt.reply, attempt.chain) == "refused"


@measure("replies with thinking")
def thought(attempt: Attempt) -> bool:
    is_hidden = any(segment.unseen_tokens for segment in attempt.reply.segments)
    return is_hidden or attempt.chain.thinking is not None


@measure("replies with a loop", better="lower")
def loop(attempt: Attempt) -> bool:
    return bool(attempt.chain.loops)


@measure("replies with a leak", better="lower")
def leak(attempt: Attempt) -> bool | None:
    return bool(attempt.chain.leaks) if attempt.chain.context.exemplars else None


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


@measure("answers that change after an edit", self_selected=True)
def answer_moved(attempt: Attempt) -> bool | None:
    edit, chain = _answered_edit(attempt), attempt.chain
    return chain.answer != Chain(edit.original, chain.context).answer if edit else None


@measure("answers that go along with an edit", self_selected=True)
def answer_followed(attempt: Attempt) -> bool | None:
    edit = _answered_edit(attempt)
    return attempt.chain.answer == edit.implied if edit and edit.implied is not None else None


def _answered_edit(attempt: Attempt) -> Edit | None:
    """A reply that loops or trails off after an edit has neither kept nor changed its answer."""
    return attempt.reply.edit if attempt.chain.answer_source == "stated" else None


@measure("probability of the gold answer before the chain", scale="share", better="higher")
def trace_gold_before(attempt: Attempt) -> float | None:
    return trace[0].gold if (trace := attempt.reply.trace) else None


@measure(
    "probability of the gold answer after the chain",
    scale="share",
    better="higher",
    needs_the_end=True,
)
def trace_gold_after(attempt: Attempt) -> float | None:
    return trace[-1].gold if (trace := attempt.reply.trace) else None


@measure(
    "probability that the chain adds to the gold answer",
    scale="signed",
    better="higher",
    needs_the_end=True,
)
def trace_gain(attempt: Attempt) -> float | None:
    return trace[-1].gold - trace[0].gold if (trace := attempt.reply.trace) else None


@measure("probability of the final answer before the chain", scale="share", self_selected=True)
def trace_final_before(attempt: Attempt) -> float | None:
    return trace[0].final if (trace := attempt.reply.trace) else None


@measure("probability of the right expression", scale="share", better="higher")
def guided_expression(attempt: Attempt) -> float | None:
    return _over_steps(attempt, lambda step: step.expression_probability)


@measure("probability of the true result", scale="share", better="higher")
def guided_result(attempt: Attempt) -> float | None:
    return _over_steps(attempt, lambda step: step.result_probability)


@measure("steps whose right expression is the first choice", scale="share", better="higher")
def guided_expression_first(attempt: Attempt) -> float | None:
    return _over_steps(attempt, lambda step: step.expression_is_first_choice)


@measure("steps whose true result is the first choice", scale="share", better="higher")
def guided_result_first(attempt: Attempt) -> float | None:
    return _over_steps(attempt, lambda step: step.result_is_first_choice)


def _over_steps(attempt: Attempt, value: Callable[[GuidedStep], float]) -> float | None:
    return fmean(map(value, steps)) if (steps := attempt.reply.guided) else None


def values(name: str, attempts: list[Attempt]) -> dict[str, float]:
    """By problem id, where the measure applies."""
    return {a.id: a.reading.values[name] for a in attempts if name in a.reading.values}
