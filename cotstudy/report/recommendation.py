"""Words the recommendation: what to use, what that saves, and what it risks.

`compare/recommendation.py` makes the choice, and `next_step.py` words what would settle it.
"""

from collections.abc import Iterator

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.costs import currencies_of, is_significantly_cheaper
from cotstudy.compare.price_reversal import find_price_reversal
from cotstudy.compare.recommendation import Decision, Recommendation
from cotstudy.compare.study import Arm, listed
from cotstudy.report.names import resolved_condition_of, setting_names
from cotstudy.report.next_step import step_to_settle
from cotstudy.report.verdicts import Verdict, cannot_tell_verdict
from cotstudy.report.wording import (
    format_margin,
    format_money,
    format_points,
    format_value,
    higher_or_lower,
    measure_name,
    whole_percent,
)

COST_UNITS = {
    "money": "for 1,000 problems",
    "tokens": "tokens a problem",
    "seconds": "seconds a problem",
}


def recommendation_verdicts(comparison: Comparison) -> list[Verdict]:
    """Return the one verdict on which setting to use, or none if the study has no alternatives."""
    decision = comparison.decision
    if decision is None:
        return []
    if decision.threat:
        return [cannot_tell_verdict("Cannot tell which setting to use.", [decision.threat])]
    assert decision.recommendation, "a decision without a threat has a recommendation"
    return [RecommendationWording(comparison, decision, decision.recommendation).verdict()]


def format_cost(decision: Decision, cost: float) -> str:
    """Format a cost in a decision's unit, without the unit's words: "$1.19", or "270"."""
    if decision.unit == "money":
        return format_money(cost, next(iter(currencies_of(decision.arms)), None))
    return format_value(cost, is_amount=True)


def format_cost_with_unit(decision: Decision, cost: float) -> str:
    """Format a cost as "$1.19 for 1,000 problems", or as "270 tokens a problem"."""
    assert decision.unit, "only a known cost is worded"
    return f"{format_cost(decision, cost)} {COST_UNITS[decision.unit]}"


def relative_cost(ratio: float, rival_name: str) -> str:
    """Word a cost that is `ratio` times a rival's, such as "94% less than pro"."""
    if ratio == 1:
        return f"the same as {rival_name}"
    if ratio < 1:
        return f"{whole_percent(1 - ratio)} less than {rival_name}"
    if ratio < 1.99:  # Above this, "2.0 times" reads better than "over 99% more".
        return f"{whole_percent(ratio - 1)} more than {rival_name}"
    return f"{_format_factor(ratio)} times as much as {rival_name}"


def _format_factor(factor: float) -> str:
    return f"{factor:.1f}" if factor < 10 else f"{factor:,.0f}"


class RecommendationWording:
    """The sentences of one recommendation.

    They set the recommended run against a *rival*, which is `recommendation.against`.
    """

    def __init__(
        self, comparison: Comparison, decision: Decision, recommendation: Recommendation
    ) -> None:
        self.comparison = comparison
        self.decision = decision
        self.recommendation = recommendation
        self.names = setting_names(comparison, decision.arms)

    def verdict(self) -> Verdict:
        """Return "Use ...", with its saving and its risk as evidence, and the rest as details."""
        evidence = [
            self._cost_sentence(),
            self._score_sentence(),
            self._risk_sentence(),
            *self._runner_up_sentence(),
            *self._sentences_if_tentative(),
            *self._budget_sentence(),
        ]
        claim = f"Use {self.names[self.recommendation.arm]}."
        return Verdict(claim, " ".join(evidence), " ".join(self._details()))

    def _cost_sentence(self) -> str:
        """Say what the recommended run costs beside its rival, or that costs are unknown."""
        decision = self.decision
        arm = self.recommendation.arm
        rival = self.recommendation.against
        rival_name = self.names[rival]
        if decision.unit is None:
            return f"No costs are known, so it is chosen by its score alone. Next is {rival_name}."
        cost = decision.costs[arm].value
        rival_cost = decision.costs[rival].value
        figures = (
            f"{format_cost(decision, cost)} against {format_cost_with_unit(decision, rival_cost)}"
        )
        is_shown_cheaper = is_significantly_cheaper(arm, rival, decision.unit)
        is_shown_costlier = is_significantly_cheaper(rival, arm, decision.unit)
        may_be_luck = cost != rival_cost and not (is_shown_cheaper or is_shown_costlier)
        doubt = ", though that may be luck" if may_be_luck else ""
        return f"It costs {relative_cost(cost / rival_cost, rival_name)}{doubt}: {figures}."

    def _score_sentence(self) -> str:
        """Say how much higher or lower the recommended run scores than its rival."""
        name = measure_name(self.comparison)
        subject = "Its accuracy" if name == "accuracy" else f"Its score ({name})"
        return f"{subject} is {higher_or_lower(self.recommendation.difference)} on these problems."

    def _risk_sentence(self) -> str:
        """Say how far the recommended run's true score may be below that of any other run."""
        worst_loss = self.recommendation.worst_loss
        if not worst_loss:
            return "Even allowing for luck, no other setting is better."
        risk = (
            f"Allowing for luck, another setting could be up to {format_points(worst_loss)} better"
        )
        if self.recommendation.is_shown_within_margin:
            return f"{risk}, which is within your margin."
        return f"{risk}."

    def _runner_up_sentence(self) -> Iterator[str]:
        """Yield a sentence on what the best cheaper run would save, and what it would give up.

        When the highest-scoring run is recommended, the user asks why nothing cheaper will do. A
        tentative recommendation gets no such sentence, as it needs the room for other advice.
        """
        recommendation = self.recommendation
        runner_up = recommendation.runner_up
        outscores_rival = recommendation.difference > 0
        if not (outscores_rival and recommendation.is_shown_within_margin):
            return
        if runner_up is None or runner_up is recommendation.against:
            return
        scores = self.decision.scores
        costs = self.decision.costs
        saving = 1 - costs[runner_up].value / costs[recommendation.arm].value
        shortfall = higher_or_lower(scores[runner_up] - scores[recommendation.arm])
        yield (
            f"The best cheaper choice, {self.names[runner_up]}, "
            f"would save {whole_percent(saving)} but is {shortfall}."
        )

    def _sentences_if_tentative(self) -> Iterator[str]:
        """Warn if the run may be worse than the user accepts, and say what would settle that."""
        if self.recommendation.is_shown_within_margin:
            return
        margin = format_margin(self.comparison)
        yield f"So it is only the best bet, not yet shown to be within your margin of {margin}."
        if needed := self.recommendation.problems_to_settle:
            yield step_to_settle(self.comparison, self.recommendation.arm, needed)

    def _budget_sentence(self) -> Iterator[str]:
        """Yield advice on deploying the recommended run's budget of thinking tokens, if any.

        The advice says how to set it on the user's server. If the run forces an answer when the
        budget ends, it says instead that no server flag does so.
        """
        arm = self.recommendation.arm
        settings = arm.run.settings
        condition = resolved_condition_of(self.comparison, arm)
        if condition is None or condition.budget is None:
            return
        if condition.forces_answer:
            yield (
                "This budget ends by forcing the answer. A server's own budget lets the model "
                "reply freely, so its accuracy and cost may differ."
            )
        elif settings:  # An imported run has none, so its server is unknown.
            from cotstudy.engines.server.budgets import how_to_set_budget  # This is slow to import.

            server = arm.run.params.get("server", "")
            advice = how_to_set_budget(
                settings.model, condition.budget, condition.budget_message, server
            )
            yield f"To use this budget, {advice}."

    def _details(self) -> Iterator[str]:
        """Yield the fine print of the recommendation.

        It explains the bound behind the earlier sentence on "allowing for luck". It then gives the
        tables' names for the recommended run and for the run that it is compared with, if those
        names differ from the ones used here. Last come any caveats on the unit of cost.
        """
        comparison = self.comparison
        decision = self.decision
        recommendation = self.recommendation
        yield (
            "The allowance for luck is a 95% bound on its loss against the best of the "
            f"{len(decision.arms)} settings. The bound holds although the setting was picked from "
            "these same results."
        )
        if recommendation.is_shown_within_margin:
            yield f"That loss is within your margin of {format_margin(comparison)}."
        if len(decision.arms) < len(comparison.arms):
            yield (
                "The choice leaves out any run that changes the problems, probes the model, "
                "or is one of several random seeds."
            )
        renamed = [
            f"{self.names[arm]} is {comparison.name_of(arm)}"
            for arm in (recommendation.arm, recommendation.against)
            if self._is_named_otherwise_in_tables(arm)
        ]
        if renamed:
            yield f"In the tables, {listed(renamed)}."
        if decision.unit == "money" and not currencies_of(decision.arms):
            yield "No currency is named: add `currency` to a model's `price`, or import --currency."
        if decision.unit == "tokens" and len({arm.model for arm in decision.arms}) > 1:
            yield "Every model's tokens count alike here. To compare money, give each a `price`."

    def _is_named_otherwise_in_tables(self, arm: Arm) -> bool:
        """Tell whether the recommendation calls a run by a name that the tables do not use.

        For example, it says "a budget of 64 tokens" where the tables say "budget-64".
        """
        comparison = self.comparison
        usual_names = (
            arm.condition,
            comparison.short_model_names[arm.model],
            comparison.name_of(arm),
        )
        return self.names[arm] not in usual_names


def price_reversal_verdicts(comparison: Comparison) -> list[Verdict]:
    """Return a verdict on a model that is cheaper by the token and yet costs more, if one is."""
    decision = comparison.decision
    reversal = find_price_reversal(decision)
    if decision is None or reversal is None:
        return []
    names = setting_names(comparison, decision.arms)
    claim = (
        f"{names[reversal.arm]} has a lower price for a token than {names[reversal.rival]}, "
        "and yet costs more."
    )
    evidence = (
        f"Its tokens are {whole_percent(1 - reversal.token_price_ratio)} cheaper, but here it used "
        f"{_format_factor(reversal.token_ratio)} times as many, "
        f"and so cost {relative_cost(reversal.cost_ratio, 'the other')}."
    )
    return [Verdict(claim, evidence)]
