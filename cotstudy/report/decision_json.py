"""Gives the recommendation, the mixture and the cascades in the form of `compare --json`.

A *setting* is a model with a condition. A "worst_loss" is how far a score may be below that of the
best single setting, allowing for luck, and "shown" tells whether that is within the margin.
"""

from typing import Any

from cotstudy.compare.costs import currencies_of
from cotstudy.compare.mixtures import Cascade, FixedSetting, Mixture
from cotstudy.compare.recommendation import Decision
from cotstudy.compare.study import Arm

JsonObject = dict[str, Any]


def recommendation_json(decision: Decision | None) -> JsonObject | None:
    """Return the recommended model and condition as JSON, with its saving and its risk.

    Return None if there is nothing to choose between, or if a flaw in the runs prevents a
    recommendation. The saving and the difference are relative to the run under "against".
    """
    if decision is None or decision.recommendation is None:
        return None
    recommendation = decision.recommendation
    costs = decision.costs
    currencies = currencies_of(decision.arms) if decision.unit == "money" else []
    return {
        **_setting_json(recommendation.arm),
        "against": _setting_json(recommendation.against),
        "saving": recommendation.saving,
        "difference": recommendation.difference,
        "worst_loss": recommendation.worst_loss,
        "shown": recommendation.is_shown_within_margin,
        "problems_needed": recommendation.problems_to_settle,
        "unit": decision.unit,
        "currency": currencies[0] if currencies else None,
        "cost": costs[recommendation.arm].value if costs else None,
        "against_cost": costs[recommendation.against].value if costs else None,
    }


def mixture_json(mixture: Mixture) -> JsonObject:
    """Return as JSON the run to use for each group of `--by`, and their joint score and cost.

    "chosen_on" and "measured_on" count two separate parts of the problems. "fixed" is the baseline,
    which spends as much without looking at the problems.
    """
    return {
        "groups": {group: _setting_json(arm) for group, arm in mixture.arm_by_group.items()},
        "chosen_on": mixture.problems_chosen_on,
        "measured_on": mixture.problems_measured_on,
        "score": mixture.score,
        "cost": mixture.cost,
        "worst_loss": mixture.worst_loss,
        "shown": mixture.is_shown_within_margin,
        "fixed": _fixed_setting_json(mixture.fixed),
    }


def cascade_json(cascade: Cascade) -> JsonObject:
    """Return as JSON a cascade: a run that asks cheaply first, and thinks only when in doubt.

    "fixed" is its baseline, which spends as much without looking at the problems.
    """
    return {
        **_setting_json(cascade.arm),
        "score": cascade.score,
        "cost": cascade.cost,
        "fixed": _fixed_setting_json(cascade.fixed),
    }


def _fixed_setting_json(fixed: FixedSetting) -> JsonObject:
    """Return as JSON the baseline that an adaptive choice of settings is measured against.

    The baseline is the best that the same cost buys without looking at the problems. It is one
    setting, whose own cost may differ, or two settings that each get a random share of the
    problems. "gain" is the adaptive choice's score minus the baseline's.
    """
    return {
        "settings": [_setting_json(arm) | {"share": share} for arm, share in fixed.shares.items()],
        "score": fixed.score,
        "cost": fixed.cost,
        "gain": {"value": fixed.gain.value, "low": fixed.gain.low, "high": fixed.gain.high},
    }


def _setting_json(arm: Arm) -> JsonObject:
    return {"model": arm.model, "condition": arm.condition}
