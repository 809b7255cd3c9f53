"""The result in plain sentences, which claim no more than the adjusted tests allow."""

from collections.abc import Iterator

from cotstudy.compare.contrasts import Contrast
from cotstudy.compare.stats import ALPHA
from cotstudy.compare.study import Study
from cotstudy.compare.summary import Summary
from cotstudy.report.wording import p_value, short_names
from cotstudy.scoring.measures import MEASURES


def findings(study: Study, summaries: list[Summary], contrasts: list[Contrast]) -> list[str]:
    names = short_names(summary.model for summary in summaries)
    primary = [contrast for contrast in contrasts if contrast.primary]
    sentences = [
        f"{names[contrast.model]}: {_tested(contrast, study.control, len(primary))}"
        for contrast in primary
    ]
    if not primary:
        sentences.append(
            f"Nothing can be tested: no declared condition shares problems with {study.control} "
            f"on which {study.measure} is measured."
        )
    return sentences + list(_described(study, summaries, names))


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


def _described(study: Study, summaries: list[Summary], names: dict[str, str]) -> Iterator[str]:
    """Exploratory: descriptions, with no test behind them but the one against chance."""
    at_chance = [each for each in summaries if each.chance.p >= ALPHA]
    if at_chance and study.measure == "accuracy":
        which = ", ".join(f"{names[each.model]} · {each.condition}" for each in at_chance)
        which = "any run" if len(at_chance) == len(summaries) else which
        yield f"Exploratory: accuracy is not shown to beat shuffled answers in {which}."
    rates = [each.true_equations["all"].value for each in summaries if _writes_equations(each)]
    if rates:
        span = " to ".join(dict.fromkeys(f"{rate:.0%}" for rate in (min(rates), max(rates))))
        yield f"Exploratory: in the runs that write equations, {span} of them are true."
    leaks = [(each.leaks[0], each) for each in summaries if each.leaks]
    if leaks:
        leak, where = max(leaks, key=lambda pair: pair[0].chains)
        yield (
            f'Exploratory: the commonest leak is "{leak.phrase}", in {leak.chains} of '
            f"{where.accuracy.of} replies of {names[where.model]} · {where.condition}, "
            f"most often from exemplar {next(iter(leak.sources))}."
        )


def _writes_equations(summary: Summary) -> bool:
    return "all" in summary.true_equations and summary.true_equations["all"].of >= 10
