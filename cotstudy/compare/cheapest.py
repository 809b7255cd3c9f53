"""Finds, for each model, the cheapest condition that is shown to be within the margin of the best.

The highest score may be luck, so a candidate must be non-inferior to every rival. It must also be
free of threats, beat chance, and be shown to cost less. docs/statistics.md gives the whole rule.
The *margin* is the largest loss of score that the study accepts.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from statistics import fmean

from cotstudy.compare import threats
from cotstudy.compare.contrasts import Pairing, threats_from_thinking
from cotstudy.compare.costs import Unit, costs_of, is_significantly_cheaper, time_ratio
from cotstudy.compare.study import Arm, Study
from cotstudy.compare.threats import Threat
from cotstudy.methods.lookup import traits_of
from cotstudy.scoring.measures import Measure
from cotstudy.stats.bounds import ALPHA
from cotstudy.stats.choosing import highest_scoring
from cotstudy.stats.estimates import Estimate
from cotstudy.stats.paired import near_the_best, near_the_best_p


@dataclass(frozen=True)
class Cheapest:
    """One model's answer to which condition is worth its cost."""

    model: str
    best: Arm  # the arm with the highest observed score, which need not be the true best
    unit: Unit | None  # None if some cost is unknown, and so nothing is named
    costs: dict[Arm, Estimate]  # of the candidates, the cheapest first
    # These are cheaper, and neither shown to be within the margin nor ruled out.
    undecided: list[Arm] = field(default_factory=list)
    arm: Arm | None = None  # the arm that is named as the cheapest, if any is
    threat: Threat | None = None  # what kept one of the undecided from being named
    rival: Arm | None = None  # the arm against which the saving is stated
    costlier: list[Arm] = field(default_factory=list)  # shown to cost more than the named arm
    # These three set the named arm against the best, and are None if it is the best.
    difference: Estimate | None = None
    cost_ratio: float | None = None
    time_ratio: float | None = None


def find_cheapest(study: Study) -> list[Cheapest]:
    """Find the cheapest condition that scores near the best, for each model that has several.

    Holm's adjustment runs over the candidates of all the models, as one family.
    """
    candidates_by_model = [
        candidates_for_cheapest(study, model) for model in study.short_model_names
    ]
    contests = [arms for arms in candidates_by_model if len(arms) > 1]
    rivals_by_arm = {arm: _rivals(arm, arms) for arms in contests for arm in arms}

    def arms_near_the_best(favours_rivals: bool) -> list[Arm]:
        """Return the arms that are shown to be within the margin of all their rivals.

        With `favours_rivals`, each unknown value is first filled in to the rival's advantage.
        """
        p_values = {
            arm: _non_inferiority_p(study, arm, rivals, favours_rivals)
            for arm, rivals in rivals_by_arm.items()
        }
        return near_the_best(p_values)

    near_as_observed = arms_near_the_best(favours_rivals=False)
    near_in_worst_case = arms_near_the_best(favours_rivals=True)
    return [
        _cheapest_for_model(study, arms, near_as_observed, near_in_worst_case) for arms in contests
    ]


def candidates_for_cheapest(study: Study, model: str) -> list[Arm]:
    """Return the model's arms that may compete as the cheapest way to score near the best.

    An arm competes only if it answers the same problems as the control. That rules out a probe (a
    method that examines the chain), a hint and another variant of the problems.

    The list is empty unless the study's measure is like accuracy: bounded, better when higher,
    defined for every reply, and not one that a probe takes.
    """
    measure = study.measures[study.measure]
    if measure.better != "higher" or measure.scale == "number" or measure.applies_to_some_replies:
        return []
    if _is_measure_of_probe(measure):
        return []
    control_condition = study.conditions.get(study.control)

    def answers_controls_problems(arm: Arm) -> bool:
        """Tell whether an arm has no probe, no hints and the control's variant of the problems."""
        condition = study.conditions.get(arm.condition)
        is_probe = condition is not None and traits_of(condition).is_probe
        if is_probe or any(result.problem.hint for result in arm.results):
            return False
        if condition is None or control_condition is None:  # An import has no settings.
            return True
        return condition.variant == control_condition.variant

    arms = (arm for arm in study.arms if arm.model == model and arm.values(study.measure))
    return [arm for arm in arms if answers_controls_problems(arm)]


def _rivals(arm: Arm, arms: list[Arm]) -> list[Arm]:
    return [rival for rival in arms if rival is not arm]


def _is_measure_of_probe(measure: Measure) -> bool:
    """Tell whether a measure comes with a probe, and so describes the chain and not the answer."""
    function = measure.function
    return function is not None and function.__module__.startswith("cotstudy.probes.")


def _non_inferiority_p(study: Study, arm: Arm, rivals: list[Arm], favours_rivals: bool) -> float:
    """Return the p-value for the claim that the arm is within the margin of every rival.

    With `favours_rivals`, each unknown value is first filled in to the rival's advantage.
    """
    differences_from_rivals = (
        Pairing(study, arm, rival, study.measure).differences([rival] if favours_rivals else None)
        for rival in rivals
    )
    return near_the_best_p(differences_from_rivals, study.margin)


def _cheapest_for_model(
    study: Study, arms: list[Arm], near_as_observed: list[Arm], near_in_worst_case: list[Arm]
) -> Cheapest:
    """Find the cheapest of one model's arms that is shown to score within the margin of the best.

    Some scores may be unknown, as when a reply was cut off. `near_as_observed` has the arms that
    are within the margin as they were graded. `near_in_worst_case` has those that still are if
    every unknown score favours their rivals.

    We name the cheapest arm that passes in the worst case and has no threat (a flaw in the runs). A
    cheaper arm is listed as undecided, unless a test rules it out.
    """
    unit, costs = costs_of(arms)
    best = highest_scoring(adjusted_mean_scores(study, arms))
    finding = Cheapest(arms[0].model, best, unit, costs)
    if threat := next(threats_to_ranking(study, arms), None):
        return replace(finding, undecided=list(costs), threat=threat)

    for arm in costs:
        is_near_in_worst_case = arm in near_in_worst_case
        threat = None
        if arm in near_as_observed:
            threat = next(_threats_to_candidate(study, arm, arms, is_near_in_worst_case), None)
        if is_near_in_worst_case and not threat:
            return _name_as_cheapest(study, finding, arm)
        # Only the first threat is kept.
        finding = replace(finding, threat=finding.threat or threat)
        if not _is_ruled_out(study, arm, best):
            finding = replace(finding, undecided=[*finding.undecided, arm])
    return finding


def _is_ruled_out(study: Study, arm: Arm, best: Arm) -> bool:
    """Tell whether a test shows that a run trails the best by more than the study's margin.

    Unknown values, such as those of cut-off replies, are first filled in to favour `arm`.
    """
    best_case = Pairing(study, arm, best, study.measure).differences(favoured=[arm])
    return best_case is not None and best_case.summary().high < -study.margin


def adjusted_mean_scores(study: Study, arms: list[Arm]) -> dict[Arm, float]:
    """Return each run's mean of the study's measure, adjusted so that the means are comparable.

    Runs may have stopped at different problems. So each gets the mean of the longest run (the one
    with the most problems), plus its own paired difference from that run. One that shares no
    problem with the longest is left out.
    """
    longest = max(arms, key=lambda arm: len(arm.results))
    longest_mean = fmean(longest.values(study.measure).values())
    scores = {}
    for arm in arms:
        differences = Pairing(study, arm, longest, study.measure).differences()
        if differences is not None:
            scores[arm] = longest_mean + float(differences.values.mean())
    return scores


def threats_to_ranking(study: Study, arms: list[Arm]) -> Iterator[Threat]:
    """Yield the flaws in how these runs were made or graded that leave no ranking worth giving."""
    yield from threats.incomparable(study, arms, study.measure)
    yield from threats.misgraded(study, arms, study.measure)
    yield from threats.nothing_right(study, arms, study.measure)


def _threats_to_candidate(
    study: Study, arm: Arm, arms: list[Arm], is_near_in_worst_case: bool
) -> Iterator[Threat]:
    """Yield the reasons to doubt that an arm is within the margin of the best of `arms`.

    There are three. Unknown scores, such as those of cut-off replies, may hide that the arm is
    worse. The model may have ignored a setting for thinking. Or the arm may score no better than
    chance.

    `is_near_in_worst_case` is True if the arm stays within the margin even when every unknown score
    favours its rivals.
    """
    rivals = _rivals(arm, arms)
    if not is_near_in_worst_case:
        strongest_rival = max(
            rivals, key=lambda rival: _non_inferiority_p(study, arm, [rival], favours_rivals=True)
        )
        unknown_scores = Pairing(study, arm, strongest_rival, study.measure).gaps
        # The arm would have been named, so even one unknown score is worth reporting.
        if threat := unknown_scores.threat(favoured=[strongest_rival], is_decided=True):
            yield threat
    for rival in rivals:
        pairing = Pairing(study, arm, rival, study.measure)
        differences = pairing.differences()
        shows_difference = differences is not None and differences.p < ALPHA
        if not shows_difference:  # They may tie only because the model ignored `thinking`.
            yield from threats_from_thinking(pairing, is_decided=True)
    yield from threat_of_chance(study, arm, arm.estimates["measures", study.measure].low)


def threat_of_chance(study: Study, arm: Arm, accuracy: float) -> Iterator[Threat]:
    """Yield a threat unless an arm's accuracy is above both chance and the margin.

    `accuracy` is the figure to judge the arm by, such as the lower end of its interval.
    Being near the best means nothing if the scores are that low. With a margin of 5 points, even a
    run that is never right is within the margin of a best accuracy of 4%.

    There is no threat if the study's measure does not say whether a reply is right.
    """
    if not threats.measures_correctness(study, study.measure):
        return
    chance = _chance_level(arm, study.measure)
    if accuracy > max(chance, study.margin):
        return
    if chance > study.margin:
        level = f"chance ({chance:.1%})"
    else:
        level = f"{study.margin:.1%}, so even a run that is never right would be within the margin"
    reason = f"{study.name_of(arm)} is not shown to score above {level}"
    remedy = f"{threats.CHECK_GRADING} If the grades are right, use more problems, or easier ones."
    yield Threat("at chance", reason, remedy, arm)


def _chance_level(arm: Arm, measure: str) -> float:
    """Return the score that luck alone would give an arm.

    That is the accuracy of its own answers when shuffled among the problems. Where a shuffle cannot
    be graded, or the measure is not `accuracy`, it is the score of always giving the commonest
    gold. It is 0 if all the problems have the same gold, or if none has one.
    """
    gold_counts = Counter(result.gold for result in arm.results)
    if len(gold_counts) == 1:  # Where every gold is the same, luck and skill look alike.
        return 0
    shuffled = arm.estimates.get(("chance", "shuffled"))
    if shuffled and measure == "accuracy":
        return shuffled.value
    return max(gold_counts.values()) / gold_counts.total()


def _name_as_cheapest(study: Study, finding: Cheapest, arm: Arm) -> Cheapest:
    """Return a copy of the finding that names `arm` as the cheapest one that scores near the best.

    The copy has the rival that the saving is stated against, and how the arm compares with the best
    in score, cost and time. But if the arm only seems cheaper than that rival, and no test confirms
    the saving, the arm is listed as undecided instead.
    """
    assert finding.unit, "only a run with a cost can be named"
    costs = finding.costs
    costlier = [
        rival
        for rival in _rivals(arm, list(costs))
        if is_significantly_cheaper(arm, rival, finding.unit)
    ]
    rival = _rival_for_saving(study, finding, arm, costlier)
    # `rival` is the arm itself if the arm is the best and there is no saving to state.
    seems_cheaper = rival is not arm and costs[arm].value <= costs[rival].value
    is_shown_cheaper = rival in costlier
    if seems_cheaper and not is_shown_cheaper:
        reason = (
            f"{arm.condition} is within the margin of the best, "
            f"but is not shown to cost less than {rival.condition}"
        )
        remedy = "Either will do, and more problems may show a small saving."
        threat = Threat("no saving shown", reason, remedy)
        return replace(finding, undecided=[*finding.undecided, arm], threat=threat)

    finding = replace(finding, arm=arm, rival=rival, costlier=costlier)
    if arm is finding.best:
        return finding
    differences = Pairing(study, arm, finding.best, study.measure).differences()
    paired = differences.summary() if differences else None
    return replace(
        finding,
        difference=Estimate(paired.difference, paired.low, paired.high) if paired else None,
        cost_ratio=costs[arm].value / costs[finding.best].value,
        time_ratio=time_ratio(arm, finding.best),
    )


def _rival_for_saving(study: Study, finding: Cheapest, arm: Arm, costlier: list[Arm]) -> Arm:
    """Choose the arm against which `arm`'s saving is stated, as in "a third of the cost of cot".

    There are two choices: the most expensive arm, which shows the largest saving, and the
    best-scoring arm. `costlier` has the arms that a paired test shows to cost more than `arm`.
    """
    most_expensive = list(finding.costs)[-1]  # The costs are in ascending order.
    shortfall = Pairing(study, finding.best, most_expensive, study.measure).differences()
    scores_well = shortfall is not None and shortfall.values.mean() < study.margin
    if most_expensive is arm or not scores_well:
        return finding.best  # A saving over itself, or over a poor arm, would mean nothing.
    if most_expensive not in costlier and finding.best in costlier:
        return finding.best  # Only this saving is confirmed by a test.
    return most_expensive
