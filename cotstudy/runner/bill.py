"""Tells `--dry-run` the most that the whole command could spend on servers."""

from collections.abc import Iterator, Sequence

from cotstudy.runner.bounds import format_cost_bound, max_cost_of_plans
from cotstudy.runner.judge_preview import JudgingLeft
from cotstudy.runner.plan import Plan


def expected_bill(
    plans_by_model: list[list[Plan]], judging_left: Sequence[JudgingLeft]
) -> Iterator[str]:
    """Yield lines on the most that servers may charge in all, for the models and the judges.

    Each plan must have its `driver`, with the cached replies loaded, since those cost nothing.
    """
    plans_on_servers = [plans for plans in plans_by_model if plans[0].model.endpoint]
    max_costs = {plans[0].model.title: max_cost_of_plans(plans) for plans in plans_on_servers}
    for work in judging_left:
        if work.judging.judge.model.endpoint:
            max_costs[f"the judge {work.judging.name}"] = work.max_cost

    known_costs = {name: cost for name, cost in max_costs.items() if cost is not None}
    if known_costs:
        total = format_cost_bound(sum(known_costs.values()))
        breakdown = ", ".join(
            f"{format_cost_bound(cost)} on {name}" for name, cost in known_costs.items()
        )
        yield (
            f"\nAt most {total} could be spent, if every reply reached "
            f"its token limit: {breakdown}. --max-cost stops it sooner."
        )
    unbounded_names = ", ".join(name for name in max_costs if name not in known_costs)
    uses_prices = bool(known_costs) or any(plans[0].model.price for plans in plans_on_servers)
    if unbounded_names and uses_prices:
        yield (
            f"No bound is known for {unbounded_names}: "
            "that needs a price, and a fixed number of passes."
        )
