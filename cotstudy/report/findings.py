"""The result in plain sentences, which claim no more than the adjusted tests allow."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.contrasts import Contrast
from cotstudy.compare.stats import ALPHA
from cotstudy.compare.summary import Summary
from cotstudy.report.wording import claim, model_name, name_of, p_value
from cotstudy.scoring.measures import MEASURES

NOTES = {
    "not run": "No finished run yet: {}.",
    "not shown": "Not in the file, so shown only with --model: {}.",
    "missing problems": "GSM8K is missing: it could not be downloaded. See COTSTUDY_GSM8K.",
    "mixed hardware": "The runs differ in hardware or threads, so their seconds do not compare.",
    "rounded": "{}: {} ran with its weights rounded to {}.",
    "other problems": "{}: {} and {} cover different problems ({} and {}). "
    "Their tests use the {} that they share.",
    "other golds": "{}: {} and {} have different gold answers for {} problem(s).",
    "other setting": "{}: {} and {} also differ in {}: {} and {}.",
}


def as_json(c: Comparison) -> dict[str, Any]:
    """What `compare --json` prints: the data, with its sentences."""
    data: dict[str, Any] = asdict(c) | {"notes": notes(c), "findings": findings(c)}
    for entry in data["runs"]:
        run = entry.pop("run")
        entry |= {"run_id": run.id, "params": run.params}
    for entry in data["predictions"]:
        entry["claim"] = claim(entry.pop("prediction"))
    return data


def notes(c: Comparison) -> list[str]:
    return [NOTES[note.kind].format(*note.facts) for note in c.notes]


def findings(c: Comparison) -> list[str]:
    primary = [test for test in c.tests if test.primary]
    sentences = [
        f"{model_name(c, t.model)}: {_tested(t, c.control, len(primary))}" for t in primary
    ]
    if not primary:
        sentences.append(
            f"Nothing can be tested: no declared condition shares problems with {c.control} "
            f"on which {c.measure} is measured."
        )
    return sentences + list(_described(c))


def _tested(contrast: Contrast, control: str, tests: int) -> str:
    result, label = contrast.paired, MEASURES[contrast.measure].label
    p = p_value(contrast.holm_p)
    evidence = (
        f"95% interval {100 * result.low:+.1f} to {100 * result.high:+.1f}; "
        f"Holm p {p.replace('<', '< ') if '<' in p else f'= {p}'}; {result.problems} problems"
    )
    if contrast.is_finding:
        return (
            f"{contrast.condition} is {100 * abs(result.difference):.1f} points "
            f"{'above' if result.difference > 0 else 'below'} {control} in {label} ({evidence})."
        )
    return (
        f"no difference in {label} is shown between {contrast.condition} and {control} "
        f"({100 * result.difference:+.1f} points, {evidence}). A true difference under about "
        f"{100 * result.detectable(tests):.1f} points could well have been missed."
    )


def _described(c: Comparison) -> Iterator[str]:
    """Exploratory: descriptions, with no test behind them but the one against chance."""
    at_chance = [each for each in c.runs if each.chance.p >= ALPHA]
    if at_chance and c.measure == "accuracy":
        which = ", ".join(name_of(c, each) for each in at_chance)
        which = "any run" if len(at_chance) == len(c.runs) else which
        yield f"Exploratory: accuracy is not shown to beat shuffled answers in {which}."
    rates = [each.true_equations["all"].value for each in c.runs if _writes_equations(each)]
    if rates:
        span = " to ".join(dict.fromkeys(f"{rate:.0%}" for rate in (min(rates), max(rates))))
        yield f"Exploratory: in the runs that write equations, {span} of them are true."
    leaks = [(each.leaks[0], each) for each in c.runs if each.leaks]
    if leaks:
        leak, where = max(leaks, key=lambda pair: pair[0].chains)
        yield (
            f'Exploratory: the commonest leak is "{leak.phrase}", in {leak.chains} of '
            f"{where.accuracy.of} replies of {name_of(c, where)}, "
            f"most often from exemplar {next(iter(leak.sources))}."
        )


def _writes_equations(summary: Summary) -> bool:
    return "all" in summary.true_equations and summary.true_equations["all"].of >= 10
