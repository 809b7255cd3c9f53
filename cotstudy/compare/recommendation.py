"""Recommends one run's setting from all the models and conditions that are alternatives.

The rule is in `stats/choosing.py`. This module feeds it, and checks the result for threats, which
are flaws in the runs that make the answer `cannot tell`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

from cotstudy.compare.cheapest import (
    adjusted_mean_scores,
    candidates_for_cheapest,
    threat_of_chance,
    threats_to_ranking,
)
from cotstudy.compare.contrasts import Pairing, run_tests
from cotstudy.compare.costs import (
    Unit,
    costs_across_models,
    currencies_of,
    is_significantly_cheaper,
)
from cotstudy.compare.study import Arm, Study, listed
from cotstudy.compare.threats import Threat
from cotstudy.stats.choosing import Contest, highest_scoring
from cotstudy.stats.estimates import Estimate
from cotstudy.stats.paired import Differences

SEED_KEYS = ("decoding.seed", "exemplars.shuffle")


@dataclass(frozen=True)
class Recommendation:
    """The arm to deploy, with what it saves and what it risks."""

    arm: Arm
    against: Arm  # the rival that the saving and the difference are stated against
    difference: float  # the arm's mean score minus that rival's
    saving: float | None  # as a share of that rival's cost, if known. It may be negative.
    worst_loss: float  # how far it may be below the best of all the alternatives
    is_shown_within_margin: bool  # The worst loss is within the margin.
    problems_to_settle: int | None  # in all, if it is not shown and more problems would help
    runner_up: Arm | None  # the highest-scoring arm that costs less


@dataclass(frozen=True)
class Decision:
    """A study's alternatives, and either the recommendation or the threat that prevents one."""

    arms: list[Arm]  # the cheapest first, if costs are known
    scores: dict[Arm, float]  # mean scores, adjusted for runs that cover different problems
    unit: Unit | None  # None if some cost is unknown
    costs: dict[Arm, Estimate]  # empty if some cost is unknown
    recommendation: Recommendation | None = None
    threat: Threat | None = None


def decide(study: Study) -> Decision | None:
    """Return a decision that recommends one of a study's arms, or has the threat that prevents it.

    Return None if the study has fewer than two alternatives.
    """
    arms = alternatives(study)
    if len(arms) < 2:
        return None
    unit, costs = costs_across_models(arms)
    if costs:
        arms = list(costs)  # This puts the cheapest first.
    decision = Decision(arms, adjusted_mean_scores(study, arms), unit, costs)
    if threat := next(_threats_to_any_choice(study, decision), None):
        return replace(decision, threat=threat)
    recommendation = _recommend(study, decision)
    if threat := next(_threats_to_recommendation(study, decision, recommendation), None):
        return replace(decision, threat=threat)
    return replace(decision, recommendation=recommendation)


def alternatives(study: Study) -> list[Arm]:
    """Return the arms, of all models, among which someone might choose one to deploy.

    We leave out arms with hints, with reworded problems, or with a probe (a method that only
    studies the chain of thought). We also leave out the runs of a sweep over random seeds, since
    the luckiest seed is no better on new problems. The list is empty if the measure is not a score
    from 0 to 1, or if two of the arms have no problem in common.
    """
    if study.measures[study.measure].scale not in ("yes-no", "share"):
        return []
    arms = [
        arm
        for model in study.short_model_names
        for arm in candidates_for_cheapest(study, model)
        if not _is_in_seed_sweep(study, arm)
    ]
    id_sets = [set(arm.values(study.measure)) for arm in arms]
    if any(ids.isdisjoint(other_ids) for ids, other_ids in combinations(id_sets, 2)):
        return []
    return arms


def _is_in_seed_sweep(study: Study, arm: Arm) -> bool:
    condition = study.conditions.get(arm.condition)
    return bool(condition and condition.sweep and condition.sweep.key in SEED_KEYS)


def _contest(study: Study, decision: Decision, favours_rivals: bool) -> Contest[Arm]:
    """Return a `Contest`, which picks among a decision's arms and bounds the loss of the pick.

    Some scores are unknown, for example where a reply was cut off. With `favours_rivals`, a rival's
    unknown scores count as right, so that the bound holds whatever they would have been.
    """

    def differences(arm: Arm, rival: Arm) -> Differences:
        """Return the arm's score minus the rival's on each problem that they share."""
        pairing = Pairing(study, arm, rival, study.measure)
        paired_differences = pairing.differences(favoured=[rival] if favours_rivals else None)
        assert paired_differences is not None, "alternatives have problems in common"
        return paired_differences

    return Contest(decision.scores, differences, study.margin)


def _recommend(study: Study, decision: Decision) -> Recommendation:
    """Choose an arm on the observed scores, and work out what it saves and what it risks."""
    observed = _contest(study, decision, favours_rivals=False)
    # Giving up any accuracy is worthwhile only for a saving that is real.
    unit = decision.unit
    shown_cheaper = [
        arm
        for arm in decision.arms
        if unit and is_significantly_cheaper(arm, observed.highest_scoring, unit)
    ]
    arm = observed.choose(eligible=shown_cheaper)

    # If costs are known, which is when they have a unit, the arms are in order of rising cost.
    position = decision.arms.index(arm)
    cheaper_arms = decision.arms[:position] if unit else []
    costlier_arms = decision.arms[position + 1 :] if unit else []
    rivals = [rival for rival in decision.arms if rival is not arm]
    # The saving is stated against the best costlier arm, or else against the best other arm.
    # A tie in score goes to the first arm in the list. So the most expensive arm is put first,
    # since it is the one that users want to replace.
    costliest_first = costlier_arms[::-1]
    against = highest_scoring(decision.scores, among=costliest_first or rivals)
    costs = decision.costs

    worst_case = _contest(study, decision, favours_rivals=True)
    worst_loss = worst_case.worst_loss(arm)
    is_shown_within_margin = worst_loss < study.margin
    return Recommendation(
        arm,
        against,
        difference=float(observed.differences(arm, against).values.mean()),
        saving=1 - costs[arm].value / costs[against].value if costs else None,
        worst_loss=worst_loss,
        is_shown_within_margin=is_shown_within_margin,
        problems_to_settle=None if is_shown_within_margin else worst_case.problems_to_settle(arm),
        runner_up=highest_scoring(decision.scores, among=cheaper_arms) if cheaper_arms else None,
    )


def _threats_to_any_choice(study: Study, decision: Decision) -> Iterator[Threat]:
    """Yield the threats that leave no ranking of the arms, by score or by cost, worth giving."""
    yield from threats_to_ranking(study, decision.arms)
    currencies = currencies_of(decision.arms)
    if decision.unit == "money" and len(currencies) > 1:
        reason = f"the costs are in different currencies, {listed(currencies)}"
        yield Threat("different currencies", reason, "Give every model's price in one currency.")


def _threats_to_recommendation(
    study: Study, decision: Decision, recommendation: Recommendation
) -> Iterator[Threat]:
    """Yield the threats, or flaws in the runs, that would make the recommendation unsafe.

    The test of the recommended arm against its main rival may be flawed. Unknown scores, such as
    those of cut-off replies, may hide that another rival is better. Or the arm may score no better
    than chance.
    """
    arm = recommendation.arm
    for test in run_tests([Pairing(study, arm, recommendation.against, study.measure)]):
        if test.threat:
            yield test.threat
    yield from _threat_from_unknown_scores(study, decision, recommendation)

    mean = arm.estimates["measures", study.measure]
    # A firm recommendation must beat chance with its whole interval. A tentative one need only
    # beat chance with its mean.
    score = mean.low if recommendation.is_shown_within_margin else mean.value
    yield from threat_of_chance(study, arm, score)


def _threat_from_unknown_scores(
    study: Study, decision: Decision, recommendation: Recommendation
) -> Iterator[Threat]:
    """Yield a threat for each rival if its test against the recommended arm has unknown scores.

    A score is unknown if, for example, the reply was cut off. The strongest rival comes first.

    Two cases yield nothing. In the first, a test shows the arm to be within the margin of the best,
    whatever the unknown scores are. In the second, the test fails even on the scores as graded, and
    more problems would settle it. The advice is then simply to run more problems.
    """
    if recommendation.is_shown_within_margin:
        return
    arm = recommendation.arm
    observed_contest = _contest(study, decision, favours_rivals=False)
    is_shown_as_observed = observed_contest.is_shown_within_margin(arm)
    only_lacks_problems = not is_shown_as_observed and bool(recommendation.problems_to_settle)
    if only_lacks_problems:
        return
    worst_case = _contest(study, decision, favours_rivals=True)
    rivals = [rival for rival in decision.arms if rival is not arm]
    for rival in sorted(rivals, key=lambda rival: worst_case.differences(arm, rival).values.mean()):
        unknown_scores = Pairing(study, arm, rival, study.measure).gaps
        if threat := unknown_scores.threat(favoured=[rival], is_decided=True):
            yield threat
