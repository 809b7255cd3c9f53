"""How much thinking is worth its cost, in a sentence for each model."""

from collections.abc import Iterator

from cotstudy.compare.cheapest import Cheapest, time_ratio
from cotstudy.compare.comparison import Comparison
from cotstudy.compare.reasoning import thinks
from cotstudy.compare.study import Arm, listed
from cotstudy.report.verdicts import Verdict, because
from cotstudy.report.wording import capitalized, counted, ends, gap, level, margin, percent

FRACTIONS = {"half": 1 / 2, "a third": 1 / 3, "a quarter": 1 / 4, "a fifth": 1 / 5}


def varies_thinking(c: Comparison) -> bool:
    asked = [c.conditions[arm.condition] for arm in c.arms if arm.condition in c.conditions]
    return any(each.sets_amount_of_thinking for each in asked)


def cost_matters(c: Comparison) -> bool:
    is_priced = any(found.unit == "money" for found in c.cheapest)
    return is_priced or varies_thinking(c) or any(map(thinks, c.arms))


def plain_names(c: Comparison, found: Cheapest) -> dict[Arm, str]:
    """For a reader who has not seen the file. Where words would be alike, the file's name stays."""
    names = {}
    for arm in found.costs:
        own = c.conditions.get(arm.condition)
        thinking = own and own.wording.thinking
        if own and own.budget == 0:
            names[arm] = "a bare answer"
        elif own and own.budget:
            names[arm] = f"a budget of {counted(own.budget, 'token')}"
        elif isinstance(thinking, str):
            names[arm] = f"{thinking} effort"
        else:
            names[arm] = "unlimited thinking" if varies_thinking(c) and thinks(arm) else ""
    unique = {arm: name for arm, name in names.items() if [*names.values()].count(name) == 1}
    return {arm: unique.get(arm) or arm.condition for arm in names}


def cheapest_verdicts(c: Comparison) -> list[Verdict]:
    return [cheapest_verdict(c, found) for found in c.cheapest if found.costs]


def cheapest_verdict(c: Comparison, found: Cheapest) -> Verdict:
    names, arm, rival = plain_names(c, found), found.arm, _rival(c, found)
    if arm is None:
        unsure = "cannot tell" if found.doubt else "too few problems to tell"
        claim = f"{unsure} which is the cheapest condition within {margin(c)} of the best"
    elif arm is not rival:
        saving = _saving(found, arm, rival)
        claim = f"{names[arm]} is within {margin(c)} of {names[rival]}, at {saving}"
    elif arm is next(iter(names)):
        claim = f"{names[arm]} scores highest, and costs least"
    else:
        claim = (
            f"{names[arm]} scores highest, and nothing cheaper is shown to be within {margin(c)}"
        )
    if len(c.short) > 1:
        claim = f"{c.short[found.model]}: {claim}"
    elif not (arm and names[arm] == arm.condition):
        claim = capitalized(claim)
    return Verdict(f"{claim}.", " ".join(_evidence(c, found)))


def _rival(c: Comparison, found: Cheapest) -> Arm:
    """What is near the best is near any other. The dearest shows the saving, unless it is poor."""
    means, dearest = c.means(c.measure), [*found.costs][-1]
    is_near = means[found.best].value - means[dearest].value < c.margin
    return dearest if is_near and dearest is not found.arm else found.best


def _saving(found: Cheapest, arm: Arm, rival: Arm) -> str:
    ratio, what = found.costs[arm].value / found.costs[rival].value, "price"
    if found.unit == "tokens":
        ratio, what = (time, "time") if (time := time_ratio(arm, rival)) else (ratio, "tokens")
    near = (name for name, share in FRACTIONS.items() if 0.9 < ratio / share < 1.05)
    return f"{next(near, percent(ratio))} of the {what}"


def _evidence(c: Comparison, found: Cheapest) -> Iterator[str]:
    means, best = c.means(c.measure), found.best
    unit = "for 1,000 problems" if found.unit == "money" else "tokens a problem"
    shown = filter(None, [found.arm, _rival(c, found), best])
    yield (
        listed(
            f"{a.condition} has {level(means[a])} at {level(found.costs[a])} {unit}" for a in shown
        )
        + "."
    )
    if lead := found.difference:
        yield f"The first is {gap(lead)} from the highest (95% interval {ends(lead, '+')})."
    if undecided := [arm.condition for arm in found.undecided]:
        yield f"{'Cheaper, but undecided' if found.arm else 'Undecided'}: {listed(undecided)}."
    if found.doubt:
        yield because(found.doubt)
