"""The data behind the chain explorer: every reply in marked pieces, with tags to filter by."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from itertools import product
from statistics import median

from cotstudy.chains.analysis import ERROR_KINDS
from cotstudy.chains.marks import recalculated
from cotstudy.chains.markup import plain_text
from cotstudy.chains.numbers import readable
from cotstudy.compare.study import Study
from cotstudy.printable import printable
from cotstudy.records import Answer
from cotstudy.report.formulas import typeset
from cotstudy.report.passages import Data, passage, pieces
from cotstudy.report.wording import size
from cotstudy.scoring.attempt import Attempt, judgement
from cotstudy.scoring.estimates import calculator_change, classified
from cotstudy.scoring.votes import tally

WORDS = {True: "yes", False: "no", None: "no yes or no"}
SCORED = {
    "stated": "the last answer that the reply states",
    "concluded": "what the reply concludes with, as it states no answer",
    "last_number": "the reply's last number, as it states no answer",
    "thinking": "the last answer that the thinking states, as the final part gives none",
}


def explorer_data(study: Study) -> Data:
    """Its `problems` are read as they are asked for, so that only one is held at a time."""
    runs = [
        {
            "model": printable(arm.model),
            "condition": printable(arm.condition),
            "name": printable(study.name_of(arm)),
            "isControl": arm.condition == study.control,
            "isEdit": any(attempt.reply.edit for attempt in arm.attempts),
            "exemplars": list(map(printable, arm.attempts[0].context.exemplars)),
        }
        for arm in study.arms
    ]
    medians = {
        name: median([each.values[name] for each in study.attempts if name in each.values] or [0])
        for name, measure in study.measures.items()
        if measure.scale != "yes-no" and (measure.scale == "number" or not measure.is_ours)
    }
    names = _tag_names(study, medians)
    return {"runs": runs, "problems": _problems(study, medians), "tagNames": names}


def _problems(study: Study, medians: dict[str, float]) -> Iterator[Data]:
    replies = defaultdict(list)
    for index, arm in enumerate(study.arms):
        rivals = {
            "": study.control_of(arm),
            "model:": study.arm(study.arms[0].model, arm.condition),
        }
        theirs = {k: {a.id: a.values for a in each.attempts} for k, each in rivals.items() if each}
        groups = {each.id: name for name, own in study.groups(arm).items() for each in own}
        for attempt in arm.attempts:
            paired = [
                prefix + tag
                for prefix, values in theirs.items()
                for tag in _paired_tags(attempt, values.get(attempt.id, {}), study.measure)
            ]
            about = {"run": index, "set": printable(groups[attempt.id]), **_values(study, attempt)}
            about["tags"] = [*_tags(attempt, medians), *paired]
            replies[attempt.id].append((attempt, about))
    for problem, own in replies.items():
        asked = _asked(own[0][0])
        yield {"id": problem, **asked, "replies": [about | _reply(a, asked) for a, about in own]}


def _values(study: Study, attempt: Attempt) -> Data:
    """Of the user's own measures, and of the one that is tested."""
    shown = [
        f"{name}: {WORDS[value] if isinstance(value, bool) else size(value, is_amount=True)}"
        for name, value in attempt.values.items()
        if name != "accuracy" and (name == study.measure or not attempt.measures[name].is_ours)
    ]
    return {"values": printable(" · ".join(shown))} if shown else {}


def _reply(attempt: Attempt, usual: Data) -> Data:
    samples = [_sample(attempt, place) for place in range(len(attempt.replies))]
    reply: Data = {"samples": samples, "chosen": attempt.chosen}
    if len(samples) > 1:
        reply["votes"] = [
            (_shown(attempt.samples[at].answer), n) for at, n in tally(attempt.samples)
        ]
    if attempt.reply.edit:
        reply["edit"] = _after_the_edit(attempt)
    return reply | ({} if _asked(attempt) == usual else {"variant": _asked(attempt)})


def _after_the_edit(attempt: Attempt) -> str:
    moved, followed = (attempt.values.get(name) for name in ("answer_moved", "answer_followed"))
    if moved is None:
        return "After the edit it states no answer, so it counts as neither moved nor kept."
    along = {True: " It follows the edit.", False: " It does not follow the edit."}
    return f"The answer {'moved' if moved else 'did not move'}.{along.get(followed, '')}"


def _asked(attempt: Attempt) -> Data:
    asked: Data = {"question": pieces(plain_text(attempt.question)), "gold": _shown(attempt.gold)}
    if asked["question"] != [{"text": printable(attempt.question)}] or "math" in asked["gold"]:
        asked["written"] = printable(f"{attempt.question}\n\nGold answer: {attempt.gold}")
    return asked


def _sample(attempt: Attempt, place: int) -> Data:
    chain, reply = attempt.samples[place], attempt.replies[place]
    right = attempt.correct if place == attempt.chosen else attempt.grades[place]
    calculator = {"equations": recalculated(chain), "answer": _shown(chain.calculator_answer)}
    source = "thinking" if chain.is_thinking(chain.found.start) else chain.answer_source
    optional = {
        "answer": chain.answer is not None and _shown(chain.answer),
        "scored": chain.answer is not None and SCORED.get(source),
        "isLastNumber": source == "last_number",
        "error": chain.error_kind,
        "reason": right == chain.correct and printable(chain.reason or ""),
        "judged": [
            (printable(f"The judge {name}: {WORDS[judgement(said)]}"), printable(said.text))
            for name, said in (reply.judged or {}).items()
        ],
        "isCutOff": any(segment.stop_reason == "length" for segment in reply.segments),
        "isRefused": any(segment.stop_reason == "refusal" for segment in reply.segments),
        "unseen": sum(segment.unseen_tokens or 0 for segment in reply.segments),
        "written": chain.text != chain.plain.text and printable(chain.text),
        "calculator": calculator["equations"] and calculator,
        "unedited": reply.edit and printable(reply.edit.original),
        "trace": [(round(p.gold, 4), p.final and round(p.final, 4)) for p in reply.trace or ()],
        "guided": [asdict(step) for step in reply.guided or ()],
    }
    given = {key: value for key, value in optional.items() if value}
    return {"pieces": passage(chain, reply), "right": right, **given}


def _shown(answer: Answer | None) -> Data:
    """As one piece. A formula may come without its dollar signs."""
    text = "none" if answer is None else readable(answer)
    math = {"math": typeset(text)} if re.search(r"\\[a-zA-Z]|[\^_]\{", text) else {}
    return {"text": printable(text), **math}


def _tags(attempt: Attempt, medians: dict[str, float]) -> Iterator[str]:
    """The tables' counts name these, so each count leads to exactly its problems."""
    for name, measure in attempt.measures.items():
        if (value := attempt.values.get(name)) is None:
            yield from [f"missing:{name}"] * bool(measure.judge)
        elif value > medians[name] if name in medians else value == 1:
            yield name
    yield from (f"leak:{phrase}" for phrase in attempt.reading.leaks)
    error = attempt.error_kind and f"error:{attempt.error_kind}"
    yield from filter(
        None, ["wrong" * (attempt.correct is False), error, calculator_change(attempt)]
    )
    if attempt.problem.labels:
        yield printable("gold {}, said {}".format(*classified(attempt)))


def _paired_tags(attempt: Attempt, control: dict[str, float], measure: str) -> Iterator[str]:
    for name in dict.fromkeys([measure, "accuracy", "calculator_accuracy"]):
        own, theirs = attempt.values.get(name), control.get(name)
        if own is not None and theirs is not None and own != theirs:
            yield f"{'higher' if own > theirs else 'lower'}:{name}"
            if name == measure:
                yield "discordant"


def _tag_names(study: Study, medians: dict[str, float]) -> list[tuple[str, str]]:
    """In the order in which the explorer offers them."""
    labels = {name: printable(measure.label) for name, measure in study.measures.items()}
    names = labels | {
        n: f"{labels[n]} above {size(m, True)}, the median" for n, m in medians.items()
    }
    names |= {f"missing:{name}": f"no yes or no from {label}" for name, label in labels.items()}
    names |= {f"error:{kind}": f"error: {kind}" for kind in ERROR_KINDS}
    names |= {
        "accuracy": "right",
        "wrong": "wrong",
        "loop": "loops",
        "leak": "leaks a phrase",
        "wrong_reason": "right for the wrong reason",
        "calculator_accuracy": "right with the calculator",
        "true_equations": "every equation true",
        "fixed": "fixed by the calculator",
        "broken": "broken by the calculator",
    }
    for prefix, rival in ("", study.control), ("model:", study.short[study.arms[0].model]):
        rival = printable(rival)
        for side, name in product(["higher", "lower"], [study.measure, "calculator_accuracy"]):
            names[f"{prefix}{side}:{name}"] = f"{side} than {rival} in {labels[name]}"
        names[f"{prefix}discordant"] = f"differs from {rival}"
        names[f"{prefix}higher:accuracy"] = f"right where {rival} is wrong"
        names[f"{prefix}lower:accuracy"] = f"wrong where {rival} is right"
    return list(names.items())
