"""The data behind the chain explorer: every reply in marked pieces, with tags to filter by."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from cotstudy.chains.marks import Piece, marked, recalculated
from cotstudy.chains.numbers import readable
from cotstudy.compare.study import Study
from cotstudy.printable import printable
from cotstudy.report.wording import short_names
from cotstudy.scoring.attempt import Attempt
from cotstudy.scoring.measures import MEASURES, calculator_accuracy


def explorer_data(study: Study) -> dict[str, Any]:
    names = short_names(arm.model for arm in study.arms)
    problems: dict[str, dict[str, Any]] = {}
    for index, arm in enumerate(study.arms):
        control = study.control_of(arm)
        controls = {attempt.problem.id: attempt for attempt in control.attempts} if control else {}
        for attempt in arm.attempts:
            problem = attempt.problem
            shown = {"question": printable(problem.question), "gold": _shown(problem.gold)}
            entry = problems.setdefault(problem.id, {"id": problem.id, **shown, "replies": []})
            tags = [
                *_tags(attempt),
                *_paired_tags(attempt, controls.get(problem.id), study.measure),
            ]
            entry["replies"].append(
                {"run": index, "set": problem.problem_set, "tags": tags, **_reply(attempt)}
            )
    runs = [
        {
            "model": arm.model,
            "condition": arm.condition,
            "name": printable(f"{names[arm.model]} · {arm.condition}"),
            "exemplars": list(map(printable, arm.attempts[0].chain.context.exemplars)),
        }
        for arm in study.arms
    ]
    return {"runs": runs, "problems": list(problems.values())}


def _reply(attempt: Attempt) -> dict[str, Any]:
    chain = attempt.chain
    reply: dict[str, Any] = {"text": _pieces(marked(chain)), "answer": _shown(chain.answer)}
    if corrected := recalculated(chain):
        answer = _shown(chain.calculator_answer)
        reply["calculator"] = {"text": _pieces(corrected), "answer": answer}
    if len(attempt.samples) > 1:
        reply["votes"] = [_shown(sample.answer) for sample in attempt.samples]
    if attempt.reply.edit:
        reply["unedited"] = printable(attempt.reply.edit.original)
    return reply


def _tags(attempt: Attempt) -> Iterator[str]:
    """The tables' counts name these, so each count leads to exactly its problems."""
    yield from (name for name, measure in MEASURES.items() if measure.of(attempt) == 1)
    yield from (f"leak:{leak.phrase}" for leak in attempt.chain.leaks)
    if attempt.chain.error_kind:
        yield from ("wrong", f"error:{attempt.chain.error_kind}")
    if calculator_accuracy(attempt) != attempt.chain.correct:
        yield "broken" if attempt.chain.correct else "fixed"


def _paired_tags(attempt: Attempt, control: Attempt | None, measure: str) -> Iterator[str]:
    for name in dict.fromkeys([measure, "accuracy", "calculator_accuracy"]) if control else ():
        own, theirs = (MEASURES[name].of(each) for each in (attempt, control or attempt))
        if own is not None and theirs is not None and own != theirs:
            yield f"{'higher' if own > theirs else 'lower'}:{name}"
            if name == measure:
                yield "discordant"


def _pieces(pieces: list[Piece]) -> list[list[str]]:
    return [
        [printable(piece.text)] + ([] if piece.kind == "plain" else [piece.kind, piece.note])
        for piece in pieces
    ]


def _shown(number: Fraction | str | None) -> str:
    return "none" if number is None else readable(number)
