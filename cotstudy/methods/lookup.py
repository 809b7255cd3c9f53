"""Finds the method that a condition is asked by, and what a comparison must know of it."""

from cotstudy.errors import StudyError
from cotstudy.methods.budget import with_budget, with_servers_budget
from cotstudy.methods.declare import METHODS, MethodDefinition
from cotstudy.settings import Condition, Traits


def method_of(condition: Condition) -> MethodDefinition:
    """Return the method that a condition names, under the condition's budget if it has one."""
    method = METHODS[condition.method.name]
    if condition.leaves_budget_to_server:
        return with_servers_budget(method)
    return method if condition.budget is None else with_budget(method)


def traits_of(condition: Condition) -> Traits:
    """Return what a comparison must know of a condition's method, such as how many replies vote.

    This works even if the method's plug-in is no longer loaded.
    """
    if condition.plugin:  # The traits of a plug-in's method are stored with the condition.
        return condition.plugin
    try:
        return method_of(condition).traits(condition.method)
    except (KeyError, StudyError):  # A stored run may name a method or an option that is unknown.
        return Traits()
