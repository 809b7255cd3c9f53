"""For each model, the cheapest condition that is shown to be within the margin of the best."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal

from cotstudy.compare import doubts
from cotstudy.compare.contrasts import Pairing, doubts_of_the_runs
from cotstudy.compare.doubts import Doubt
from cotstudy.compare.study import Arm, Study
from cotstudy.stats.bounds import ALPHA
from cotstudy.stats.estimates import Estimate, estimate
from cotstudy.stats.paired import near_the_best, near_the_best_p

Unit = Literal["money", "tokens"]  # for 1,000 problems; generated for one
Values = Mapping[str, float]  # by problem id


@dataclass(frozen=True)
class Cheapest:
    model: str
    best: Arm  # the highest that was seen, which need not be the true best
    unit: Unit | None  # None if some cost is unknown, and so nothing is named
    costs: dict[Arm, Estimate]  # of the candidates, the cheapest first
    undecided: list[Arm]  # cheaper, and neither shown to be within the margin nor ruled out
    arm: Arm | None = None
    doubt: Doubt | None = None  # but for which one of the undecided would be named
    difference: Estimate | None = None  # from the best, if that is another
    cost_ratio: float | None = None  # over the best's
    time_ratio: float | None = None


def cheapest(study: Study) -> list[Cheapest]:
    """One family holds the candidates of all models, since a study makes a claim for each."""
    by_model = [arms for model in study.short if len(arms := candidates(study, model)) > 1]
    rivals = {arm: [each for each in arms if each is not arm] for arms in by_model for arm in arms}
    seen = {arm: _p(study, arm, own, is_wary=False) for arm, own in rivals.items()}
    wary = {arm: _p(study, arm, own, is_wary=True) for arm, own in rivals.items()}
    return [_answer(study, arms, near_the_best(seen), near_the_best(wary)) for arms in by_model]


def candidates(study: Study, model: str) -> list[Arm]:
    """Its runs that are ways to ask the control's problems, and not probes of the model."""
    measure, control = study.measures[study.measure], study.conditions.get(study.control)
    if measure.better != "higher" or measure.scale == "number" or measure.self_selected:
        return []

    def is_a_way_to_ask(arm: Arm) -> bool:
        if any(each.problem.hint or each.replies[0].edit for each in arm.attempts):
            return False
        own = study.conditions.get(arm.condition)
        return not (own and control) or own.variant == control.variant

    arms = (arm for arm in study.arms if arm.model == model and arm.values(study.measure))
    return list(filter(is_a_way_to_ask, arms))


def costs_of(arms: Sequence[Arm]) -> tuple[Unit | None, dict[Arm, Estimate]]:
    """The cheapest first. Each is scaled to the problems of the longest run, so they compare."""
    longest = max(arms, key=lambda arm: len(arm.attempts))
    units: dict[Unit, dict[Arm, Values]] = {
        "money": {arm: _money(arm) for arm in arms},
        "tokens": {arm: arm.values("tokens") for arm in arms},
    }
    for unit, spent in units.items():
        ratios = {arm: ratio_on_shared(spent[arm], spent[longest]) for arm in arms}
        if all(len(spent[arm]) == len(arm.attempts) and ratios[arm] for arm in arms):
            usual = fmean(spent[longest].values())
            costs = {arm: _scaled(spent[arm], usual * (ratios[arm] or 0)) for arm in arms}
            return unit, dict(sorted(costs.items(), key=lambda each: each[1].value))
    return None, {}


def time_ratio(arm: Arm, other: Arm) -> float | None:
    is_fair = doubts.share_a_clock([arm, other])
    return ratio_on_shared(arm.values("seconds"), other.values("seconds")) if is_fair else None


def ratio_on_shared(own: Values, other: Values) -> float | None:
    above, below = (sum(side[key] for key in own if key in other) for side in (own, other))
    return above / below if below else None


def _money(arm: Arm) -> Values:
    spent = ((each.id, arm.prices.money(each.cost, each.replies)) for each in arm.attempts)
    return {key: 1000 * money for key, money in spent if money is not None}


def _scaled(spent: Values, mean: float) -> Estimate:
    factor = mean / fmean(spent.values())
    found = estimate([factor * each for each in spent.values()], "number")
    return replace(found or Estimate(mean), value=mean)


def _p(study: Study, arm: Arm, rivals: list[Arm], is_wary: bool) -> float:
    """If wary, all that is unknown goes the rival's way."""
    pairings = (Pairing(study, arm, rival, study.measure) for rival in rivals)
    leads = (each.differences([each.control] if is_wary else None) for each in pairings)
    return near_the_best_p(leads, study.margin)


def _answer(study: Study, arms: list[Arm], seen: list[Arm], wary: list[Arm]) -> Cheapest:
    unit, costs = costs_of(arms)
    best, undecided, first_doubt = _best(study, arms), list[Arm](), None
    for arm in costs:
        doubt = next(_doubts(study, arm, arms, arm in wary), None) if arm in seen else None
        if arm in wary and not doubt:
            found = Cheapest(arm.model, best, unit, costs, undecided, arm, first_doubt)
            return found if arm is best else _beside_the_best(study, found, arm)
        first_doubt = first_doubt or doubt
        at_most = Pairing(study, arm, best, study.measure).differences(favoured=[arm])
        if not at_most or at_most.summary().high >= -study.margin:
            undecided.append(arm)
    return Cheapest(best.model, best, unit, costs, undecided, doubt=first_doubt)


def _best(study: Study, arms: list[Arm]) -> Arm:
    """Each is set against the longest run, since they may have stopped at different problems."""
    longest = max(arms, key=lambda arm: len(arm.attempts))
    leads = {arm: Pairing(study, arm, longest, study.measure).differences() for arm in arms}
    means = {arm: float(lead.values.mean()) for arm, lead in leads.items() if lead}
    return max(means, key=means.__getitem__)


def _doubts(study: Study, arm: Arm, arms: list[Arm], survives_gaps: bool) -> Iterator[Doubt]:
    rivals = [each for each in arms if each is not arm]
    yield from doubts.other_models(study, arms)
    if not survives_gaps:
        worst = max(rivals, key=lambda rival: _p(study, arm, [rival], is_wary=True))
        gaps = doubts.unanswered(study, [arm, worst], study.measure, [worst], is_claim=True)
        yield from filter(None, [gaps])
    for rival in rivals:
        pairing = Pairing(study, arm, rival, study.measure)
        lead = pairing.differences()
        yield from doubts_of_the_runs(pairing, differs=bool(lead and lead.p < ALPHA))


def _beside_the_best(study: Study, found: Cheapest, arm: Arm) -> Cheapest:
    best, lead = found.best, Pairing(study, arm, found.best, study.measure).differences()
    paired = lead.summary() if lead else None
    return replace(
        found,
        difference=Estimate(paired.difference, paired.low, paired.high) if paired else None,
        cost_ratio=found.costs[arm].value / found.costs[best].value,
        time_ratio=time_ratio(arm, best),
    )
