"""Writes a condition out, for a run's `experiment.yaml`, its params and the report.

A new setting of a condition is added to `nested_settings`, and then appears in all three.
"""

from dataclasses import asdict
from typing import Any

from pydantic import BaseModel

from cotstudy.settings import Condition


def nested_settings(condition: Condition) -> dict[str, Any]:
    """Return a condition's settings in the sections that an experiment's file has."""
    settings = {
        "exemplars": [asdict(exemplar) for exemplar in condition.exemplars],
        "style": condition.style,
        "decoding": _decoding_settings(condition),
        "method": without_defaults(condition.method),
        **without_defaults(condition.wording),
        "variant": condition.variant,
        "hint": without_defaults(condition.hint) if condition.hint else None,
        "budget": _budget_settings(condition),
        "repeats": condition.repeats if condition.repeats > 1 else None,
    }
    return {key: value for key, value in settings.items() if value is not None}


def _decoding_settings(condition: Condition) -> dict[str, Any]:
    """Return a condition's `decoding` section, without the values that its server chooses."""
    settings = condition.decoding.model_dump(mode="json")
    if condition.sampled_by != "server":
        return settings
    # The server chooses each sampling setting that the user has left at its default.
    server_keys = {"temperature", "top_k", "top_p"} - without_defaults(condition.decoding).keys()
    return {key: value for key, value in settings.items() if key not in server_keys}


def _budget_settings(condition: Condition) -> dict[str, Any] | None:
    """Return a condition's `budget` section, or None if it has no budget."""
    if condition.budget is None:
        return None
    settings: dict[str, Any] = {"tokens": condition.budget, "then": condition.after_budget}
    if condition.budget_message:
        settings["message"] = condition.budget_message
    return settings


def flat_settings(condition: Condition) -> dict[str, Any]:
    """Return a condition's settings without sections, as a table needs.

    The exemplars are reduced to their source, the method to its name, and a hint to its words.
    """
    settings = nested_settings(condition)
    decoding = settings.pop("decoding")
    settings["exemplars"] = condition.exemplar_source
    settings["method"] = condition.method.name
    if condition.hint:
        settings["hint"] = condition.hint.say  # the words that suggest an answer to the model
    if budget := settings.pop("budget", None):
        settings["budget"] = budget.pop("tokens")
        settings |= {f"budget/{key}": value for key, value in budget.items()}
    if condition.leaves_budget_to_server:
        settings["budget/enforced_by"] = "server"
    if condition.sampled_by:
        settings["sampled_by"] = condition.sampled_by
    return settings | decoding


def without_defaults(section: BaseModel) -> dict[str, Any]:
    """Return the settings that differ from their defaults.

    So a key that a later release adds changes nothing that is stored, hashed or compared.
    """
    return section.model_dump(mode="json", exclude_defaults=True)
