"""What was compared, the warnings and the descriptions, as sentences; and all of it as JSON."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from cotstudy.compare.comparison import Comparison
from cotstudy.report.reasons import reason, remedy
from cotstudy.report.verdicts import model_verdicts, verdicts
from cotstudy.report.wording import claim, control_name, counted, listed, model_name, name_of, span
from cotstudy.scoring.measures import MEASURES
from cotstudy.stats.bounds import ALPHA

NOTES = {
    "of the runs": "{}",
    "missing problems": "GSM8K is missing: it could not be downloaded. See COTSTUDY_GSM8K.",
    "mixed hardware": "The runs differ in hardware or threads, so their seconds do not compare.",
    "rounded": "{}: {} ran with its weights rounded to {}.",
    "other problems": "{}: {} and {} cover different problems ({} and {}). "
    "Their tests use the {} that they share.",
    "other golds": "{}: {} and {} have different gold answers for {} problem(s).",
    "other setting": "{}: {} and {} also differ in {}: {} and {}.",
    "several served": "{}: the replies of {} come from different models: {}.",
    "same prompt": "{} and {} ask exactly the same. See their prompts with run --dry-run.",
    "self-selected": "{}: {} and {} select different problems for {}, so their test leaves out {}. "
    "A difference may come from that selection alone.",
}
# One sentence names all the runs that have such a note, each with its count of replies.
COUNTED_NOTES = {
    "control thought": "The control thought before it answered, in {}. "
    "It does not show the model without a chain: try thinking: false.",
    "control wrote chains": "The control wrote chains anyway, in {}. "
    "It does not show the model without them: try a prefill such as 'The answer is'.",
    "cut off": "Over a tenth of the replies were cut off at max_new_tokens, in {}.",
    "refused": "The server refused over a tenth of the replies, in {}.",
    "empty": "Over a tenth of the replies came back empty, in {}.",
    "thinking stayed on": "The model thought despite thinking: false, in {}.",
    "thinking stayed off": "Thinking was asked for, but few replies or none show it, in {}.",
}


def as_json(c: Comparison) -> dict[str, Any]:
    """What `compare --json` prints: the data, with its sentences."""
    data: dict[str, Any] = asdict(c) | {"notes": notes(c), "findings": findings(c)}
    for entry in data["runs"]:
        run = entry.pop("run")
        entry |= {"run_id": run.id, "params": run.params}
    for key in "tests", "model_tests", "predictions":
        for entry, judged in zip(data[key], getattr(c, key), strict=True):
            doubt = entry.pop("doubt") and judged.doubt
            entry |= {"reason": doubt and reason(c, doubt), "remedy": doubt and remedy(doubt)}
    for entry in data["predictions"]:
        entry["claim"] = claim(entry.pop("prediction"))
    return data


def what_was_compared(c: Comparison) -> str:
    others = [run.condition for run in c.runs if run.condition != c.control]
    models = list(dict.fromkeys(model_name(c, run.model) for run in c.runs))
    if control_name(c) != c.control:
        sides = f"{name_of(c, c.runs[-1])} against {control_name(c)}"
    else:
        against = f"{_few(others, 'condition')} against " if others else ""
        sides = f"{against}{c.control}, for {_few(models, 'model')}"
    sizes = span((run.accuracy.of for run in c.runs), ",.0f")
    text = f"Compared: {sides}, on {sizes} problem{'s' * (sizes != '1')}."
    if limits := [run.run.limit for run in c.runs if run.run.limit]:
        which = "This is a limited run" if len(limits) == len(c.runs) else "Some runs are limited"
        text += f" {which} (--limit {span(limits, 'd')}), not the whole experiment."
    return text


def notes(c: Comparison) -> list[str]:
    sentences = [
        NOTES[note.kind].format(*note.facts) for note in c.notes if note.kind not in COUNTED_NOTES
    ]
    for kind, sentence in COUNTED_NOTES.items():
        found = [note.facts for note in c.notes if note.kind == kind]
        runs = [
            f"{model_name(c, str(model))} · {condition} ({count} of {replies})"
            for model, condition, count, replies in found
        ]
        if runs:
            sentences.append(sentence.format(listed(runs)))
    return sentences


def findings(c: Comparison) -> list[str]:
    return [*verdicts(c), *model_verdicts(c), *descriptions(c)]


def descriptions(c: Comparison) -> list[str]:
    """No test stands behind these but the one against chance."""
    return [f"Exploratory: {sentence}" for sentence in _described(c)]


def _described(c: Comparison) -> Iterator[str]:
    at_chance = [each for each in c.runs if each.chance.p >= ALPHA]
    if at_chance and c.measure == "accuracy":
        which = listed(name_of(c, each) for each in at_chance)
        which = "any run" if len(at_chance) == len(c.runs) else which
        yield f"accuracy is not shown to beat chance (its own answers, shuffled) in {which}."
    if rates := [r.true_equations["all"] for r in c.runs if r.true_equations]:
        true, written = sum(rate.count for rate in rates), int(sum(rate.of for rate in rates))
        by_run = f" ({span((r.value for r in rates), '.0%')} by run)" if len(rates) > 1 else ""
        share = f"{true / written:.0%} of the {counted(written, 'equation')}"
        yield f"{share} that the runs write {'is' if written == 1 else 'are'} true{by_run}."
    if leaks := [(each.leaks[0], each) for each in c.runs if each.leaks]:
        leak, where = max(leaks, key=lambda pair: pair[0].chains)
        yield (
            f'the commonest leak is "{leak.phrase}", in {leak.chains} of '
            f"{where.accuracy.of} replies of {name_of(c, where)}, "
            f"most often from exemplar {next(iter(leak.sources))}."
        )
    for sweep in c.sweeps:
        if spread := sweep.spread:
            yield (
                f"over {len(sweep.points)} values of {sweep.key}, {model_name(c, sweep.model)} · "
                f"{sweep.name} has {span([spread.lowest, spread.highest], '.1%')} in "
                f"{MEASURES[c.measure].label}."
            )


def _few(names: list[str], noun: str) -> str:
    return listed(names) if len(set(names)) <= 3 else counted(len(set(names)), noun)
