"""Learns whether a model can think, how it is then sampled, and who enforces its budgets."""

from collections.abc import Sequence
from dataclasses import replace

from cotstudy.engines.base import Backend
from cotstudy.methods.dialogue import rehearse
from cotstudy.prompts.prompt import Prompt
from cotstudy.records import Problem
from cotstudy.settings import Condition, Model, ModelFacts


def learn_model_facts(
    model: Model, backend: Backend, conditions: Sequence[Condition], problem: Problem
) -> ModelFacts | None:
    """Return the facts by which these conditions are adapted to a model, or None if none is needed.

    Pass all of an experiment's conditions, so that the model is sampled alike in all of them.
    `problem` is any one of its problems. Nothing is needed for a model without a chat template,
    which stays greedy.
    """
    if not model.chat_template or not any(condition.depends_on_model for condition in conditions):
        return None
    has_budget = any(condition.budget is not None for condition in conditions)
    facts = ModelFacts(
        can_think=_can_think(backend, conditions, problem),
        enforces_budget=has_budget and _has_only_its_own_budget(backend),
    )
    if not facts.can_think:
        return facts
    if model.endpoint:
        return replace(facts, sampled_by="server")
    sampling = backend.publisher_sampling
    if not sampling:  # The publisher's files say to decode greedily, or say nothing.
        return facts
    return replace(
        facts,
        sampled_by="publisher",
        temperature=sampling["temperature"],
        top_k=int(sampling["top_k"]),
        top_p=sampling["top_p"],
    )


def _has_only_its_own_budget(backend: Backend) -> bool:
    """Tell whether a server can enforce a budget itself, and cannot go on from a chain we cut."""
    return "budget" in backend.abilities and "prefill" not in backend.abilities


def _can_think(backend: Backend, conditions: Sequence[Condition], problem: Problem) -> bool:
    """Tell whether a chat model can think: because a condition asks it to, or by its backend.

    Some hosted models think only when they are asked to, so the conditions are believed first.
    """
    requests_by_condition = [
        rehearse(Prompt(condition, chat=True), problem) for condition in conditions
    ]
    if any(request.thinking for requests in requests_by_condition for request in requests):
        return True
    return backend.can_think([requests[0] for requests in requests_by_condition])
