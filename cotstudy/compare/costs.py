"""What conditions cost, and whether one is shown to cost less than another."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Literal

from cotstudy.compare.study import Arm
from cotstudy.compare.threats import times_are_comparable
from cotstudy.scoring.repeats import without_failed_repeats
from cotstudy.scoring.rows import values
from cotstudy.stats.estimates import Estimate, estimate
from cotstudy.stats.paired import is_shown_lower, subtract

Unit = Literal["money", "tokens", "seconds"]  # Money is for 1,000 problems, and the others for one.
Amounts = Mapping[str, float]  # by problem id


def costs_across_models(arms: Sequence[Arm]) -> tuple[Unit | None, dict[Arm, Estimate]]:
    """Return a unit and each arm's mean cost of a problem, for arms that may differ in model.

    The cheapest arm comes first, and money is given for 1,000 problems.

    A large model's token costs more than a small one's. So several models that have no price are
    ranked by their time, if they ran on one machine.
    """
    has_several_models = len({arm.model for arm in arms}) > 1
    ran_locally = all(arm.run.kind == "generated" and arm.run.engine != "server" for arm in arms)
    if has_several_models and ran_locally and times_are_comparable(arms):
        return costs_of(arms, units=("money", "seconds", "tokens"))
    return costs_of(arms)


def costs_of(
    arms: Sequence[Arm], units: Sequence[Unit] = ("money", "tokens")
) -> tuple[Unit | None, dict[Arm, Estimate]]:
    """Return a unit and each run's mean cost of a problem, with the cheapest run first.

    Money is given for 1,000 problems. The unit is the first of `units` that is known for every
    answered problem, and in which no run costs 0. If there is no such unit, return (None, {}).

    Some runs may have stopped early, so their plain means are not comparable. We therefore start
    from the mean of the run with the most problems. A run that costs half as much on the problems
    that the two share gets half of that mean.
    """
    longest = max(arms, key=lambda arm: len(arm.results))
    for unit in units:
        spending = {arm: amounts_spent(arm, unit) for arm in arms}
        ratios = {arm: _ratio_on_shared(spending[arm], spending[longest]) for arm in arms}
        # A ratio is None or 0 if a run has no cost in this unit on the shared problems.
        is_known_for_all = all(
            ratios[arm] and spending[arm].keys() == _answered_ids(arm) for arm in arms
        )
        if not is_known_for_all:
            continue
        longest_mean = fmean(spending[longest].values())
        costs = {
            arm: _estimate_with_mean(spending[arm], longest_mean * ratio)
            for arm, ratio in ratios.items()
            if ratio
        }
        cheapest_first = sorted(costs, key=lambda arm: costs[arm].value)
        return unit, {arm: costs[arm] for arm in cheapest_first}
    return None, {}


def is_significantly_cheaper(arm: Arm, rival: Arm, unit: Unit) -> bool:
    """Tell whether a paired test shows that a run costs less than its rival."""
    differences = subtract(amounts_spent(arm, unit), amounts_spent(rival, unit))
    return is_shown_lower(list(differences.values()), error_rate_fraction_left([arm, rival]))


def error_rate_fraction_left(arms: Sequence[Arm]) -> float:
    """Return the fraction of the usual 5% error rate that a test of these runs may use.

    It is 1 for ordinary runs. A run of `--until-decided` was tested several times as it went, and
    those tests used up some of the 5%. A run records what is left as its `alpha_share`: 0.8 means
    that a later test must be made at 4%.
    """
    return min(arm.run.alpha_share for arm in arms)


def currencies_of(arms: Sequence[Arm]) -> list[str]:
    """Return the distinct currencies that the user named for these runs' costs, such as ["USD"]."""
    by_lowercase = {arm.currency.lower(): arm.currency for arm in arms if arm.currency}
    return list(by_lowercase.values())


def time_ratio(arm: Arm, rival: Arm) -> float | None:
    """Return a run's time divided by its rival's, or None if they are unknown or incomparable."""
    if not times_are_comparable([arm, rival]):
        return None
    return _ratio_on_shared(amounts_spent(arm, "seconds"), amounts_spent(rival, "seconds"))


def _answered_ids(arm: Arm) -> set[str]:
    """Return the ids of the problems with at least one repeat in which no request failed."""
    return {result.id for result in without_failed_repeats(arm.results)}


def amounts_spent(arm: Arm, unit: Unit) -> Amounts:
    """Return each problem's cost in this unit, by problem id, wherever the cost is known.

    Repeats in which a request failed are left out. Money is multiplied by 1,000, so its mean is the
    price of 1,000 problems.
    """
    answered = without_failed_repeats(arm.results)
    if unit != "money":
        return values(unit, answered)
    prices = {result.id: arm.prices.money(result.cost) for result in answered}
    return {problem_id: 1000 * price for problem_id, price in prices.items() if price is not None}


def _ratio_on_shared(amounts: Amounts, rival_amounts: Amounts) -> float | None:
    """Return a run's total cost divided by its rival's, on the problems that both have.

    Return None if the rival's total is 0.
    """
    shared_ids = [problem_id for problem_id in amounts if problem_id in rival_amounts]
    rival_total = sum(rival_amounts[problem_id] for problem_id in shared_ids)
    if not rival_total:
        return None
    return sum(amounts[problem_id] for problem_id in shared_ids) / rival_total


def _estimate_with_mean(amounts: Amounts, mean: float) -> Estimate:
    """Return `mean` with a confidence interval that comes from the spread of `amounts`.

    `amounts` has a run's cost on each problem. `mean` is its mean cost after an adjustment for the
    problems that it lacks, so the costs are first scaled to have that mean.
    """
    factor = mean / fmean(amounts.values())
    scaled = estimate([factor * amount for amount in amounts.values()], "number")
    assert scaled, "only an empty list has no estimate"
    return replace(scaled, value=mean)  # Rounding may have moved the mean.
