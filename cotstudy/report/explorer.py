"""The data behind the chain explorer: every reply in marked pieces, with tags to filter by."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from cotstudy.chains.analysis import ERROR_KINDS, Chain
from cotstudy.chains.marks import recalculated
from cotstudy.chains.markup import plain_text
from cotstudy.chains.numbers import readable
from cotstudy.compare.study import Study
from cotstudy.printable import printable
from cotstudy.records import Answer, Reply
from cotstudy.report.passages import as_data, passage
from cotstudy.report.wording import short_names
from cotstudy.scoring.attempt import Attempt
from cotstudy.scoring.measures import MEASURES
from cotstudy.scoring.reading import Reading
from cotstudy.scoring.votes import tally

Data = dict[str, Any]


def explorer_data(study: Study) -> Data:
    """Its `problems` are read as they are asked for, so that only one is held at a time."""
    names = short_names(arm.model for arm in study.arms)
    edits = {name for name, condition in study.conditions.items() if condition.method.edit}
    runs = [
        {
            "model": printable(arm.model),
            "condition": printable(arm.condition),
            "name": printable(f"{names[arm.model]} · {arm.condition}"),
            "isControl": arm.condition == study.control,
            "isEdit": arm.condition in edits,
            "exemplars": list(map(printable, arm.attempts[0].context.exemplars)),
        }
        for arm in study.arms
    ]
    return {"runs": runs, "problems": _problems(study), "tagNames": _tag_names(study)}


def _problems(study: Study) -> Iterator[Data]:
    replies = defaultdict(list)
    for index, arm in enumerate(study.arms):
        control = study.control_of(arm)
        controls = {each.id: each.reading for each in control.attempts} if control else {}
        for attempt in arm.attempts:
            paired = _paired_tags(attempt.reading, controls.get(attempt.id), study.measure)
            replies[attempt.id].append((attempt, index, [*_tags(attempt.reading), *paired]))
    for problem, own in replies.items():
        asked = _asked(own[0][0])
        yield {"id": problem, **asked, "replies": [_reply(*each, asked) for each in own]}


def _reply(attempt: Attempt, run: int, tags: list[str], usual: Data) -> Data:
    reply = {"run": run, "set": printable(attempt.problem.problem_set), "tags": tags}
    if (asked := _asked(attempt)) != usual:
        reply["variant"] = asked
    return reply | _samples(attempt)


def _asked(attempt: Attempt) -> Data:
    problem = attempt.problem
    return {"question": printable(plain_text(problem.question).text), "gold": _shown(problem.gold)}


def _samples(attempt: Attempt) -> Data:
    samples = list(map(_sample, attempt.samples, attempt.replies))
    if len(samples) == 1:
        return {"samples": samples, "chosen": 0}
    votes = [(_shown(attempt.samples[at].answer), count) for at, count in tally(attempt.samples)]
    return {"samples": samples, "chosen": attempt.chosen, "votes": votes}


def _sample(chain: Chain, reply: Reply) -> Data:
    corrected = [as_data(piece) for piece in recalculated(chain)]
    calculator = {"pieces": corrected, "answer": _shown(chain.calculator_answer)}
    optional = {
        "answer": chain.answer is not None and _shown(chain.answer),
        "right": chain.correct,
        "error": chain.error_kind,
        "reason": printable(chain.reason or ""),
        "isCutOff": any(segment.stop_reason == "length" for segment in reply.segments),
        "isRefused": any(segment.stop_reason == "refusal" for segment in reply.segments),
        "unseen": sum(segment.unseen_tokens or 0 for segment in reply.segments),
        "written": chain.text != chain.plain.text and printable(chain.text),
        "calculator": corrected and calculator,
        "unedited": reply.edit and printable(reply.edit.original),
        "trace": [(round(p.gold, 4), p.final and round(p.final, 4)) for p in reply.trace or ()],
        "guided": [asdict(step) for step in reply.guided or ()],
    }
    return {"pieces": passage(chain, reply)} | {k: value for k, value in optional.items() if value}


def _shown(answer: Answer | None) -> str:
    return "none" if answer is None else printable(plain_text(readable(answer)).text)


def _tags(reading: Reading) -> Iterator[str]:
    """The tables' counts name these, so each count leads to exactly its problems."""
    yield from (name for name, value in reading.values.items() if value == 1)
    yield from (f"leak:{phrase}" for phrase in reading.leaks)
    if not reading.correct:
        yield from ["wrong", f"error:{reading.error_kind}"] if reading.error_kind else ["wrong"]
    if reading.values.get("calculator_accuracy") not in (None, reading.correct):
        yield "broken" if reading.correct else "fixed"


def _paired_tags(reading: Reading, control: Reading | None, measure: str) -> Iterator[str]:
    if control is None:
        return
    for name in dict.fromkeys([measure, "accuracy", "calculator_accuracy"]):
        own, theirs = reading.values.get(name), control.values.get(name)
        if own is not None and theirs is not None and own != theirs:
            yield f"{'higher' if own > theirs else 'lower'}:{name}"
            if name == measure:
                yield "discordant"


def _tag_names(study: Study) -> list[tuple[str, str]]:
    """In the order in which the explorer offers them."""
    control = printable(study.control)
    names = {name: measure.label for name, measure in MEASURES.items()}
    for name in study.measure, "calculator_accuracy":
        for side in "higher", "lower":
            names[f"{side}:{name}"] = f"{side} than {control} in {MEASURES[name].label}"
    names |= {f"error:{kind}": f"error: {kind}" for kind in ERROR_KINDS}
    names |= {
        "accuracy": "right",
        "wrong": "wrong",
        "discordant": f"differs from {control}",
        "loop": "loops",
        "leak": "leaks a phrase",
        "wrong_reason": "right for the wrong reason",
        "calculator_accuracy": "right with the calculator",
        "true_equations": "every equation true",
        "fixed": "fixed by the calculator",
        "broken": "broken by the calculator",
        "higher:accuracy": f"right where {control} is wrong",
        "lower:accuracy": f"wrong where {control} is right",
    }
    return list(names.items())
