"""What a comparison opens with: the experiment's own claim, and then the other verdicts."""

from collections import defaultdict
from collections.abc import Iterator

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.predictions import Fate
from cotstudy.report.verdicts import Verdict, is_tested, verdicts
from cotstudy.report.wording import buts, ends, gap, interval_name, level, listed

FATES = {
    "held": "This prediction held.",
    "refuted": "This prediction is refuted.",
    "undecided": "This prediction is undecided.",
    "cannot tell": "We cannot tell whether this prediction held.",
}


def answers(c: Comparison) -> list[Verdict]:
    """Predictions lead, unless they are all asides about measures that are not the tested one."""
    foretold = list(_predictions(c))
    tested = verdicts(c) if is_tested(c) or not any(fate.found for fate in c.fates) else []
    is_aside = all(fate.prediction.measure != c.measure for fate in c.fates)
    return [*tested, *foretold] if is_aside else [*foretold, *tested]


def _predictions(c: Comparison) -> Iterator[Verdict]:
    """Those with the same words and the same fate share a sentence."""
    alike = defaultdict(list)
    for fate in c.fates:
        alike[fate.prediction.claim or fate.claim, fate.verdict].append(fate)
    for (claim, verdict), fates in alike.items():
        models = [c.short[fate.model] for fate in fates]
        found = [_found(c, fate) for fate in fates]
        if len(set(models)) > 1:
            found = [f"{model}: {each}" for model, each in zip(models, found, strict=True)]
        yield Verdict(f"{listed(models)}: “{claim}” {FATES[verdict]}", " ".join(found))


def _found(c: Comparison, fate: Fate) -> str:
    said, found = fate.prediction, fate.found
    if fate.doubt:
        return f"That is because {fate.doubt.reason}. {fate.doubt.remedy}"
    if not found:
        return f"No reply of {said.condition} has {said.measure}."
    measure, sign = c.measures[said.measure], "+" * (said.threshold is None)
    size = f"{gap(found)} against {said.bound}" if sign else level(found)
    interval = f"{interval_name(found.is_amount)} {ends(found, sign)}"
    text = f"In {measure.phrase or measure.label}, {said.condition} has {size} ({interval})"
    holm = " That is not enough after Holm's adjustment." * fate.fails_holm
    return f"{text}{buts(fate)}.{holm}"
