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
    """Find out if a model can think, how it is then sampled, and if its server enforces budgets.

    On a server, this may send short test requests. Return None if none of that matters: the model
    has no chat template, or every condition sets its own temperature and has no thinking budget.

    Pass all of an experiment's conditions, so that the model is sampled alike in all of them.
    `problem` is any one of the experiment's problems.
    """
    if not model.chat_template or not any(condition.depends_on_model for condition in conditions):
        return None
    has_budget = any(condition.budget is not None for condition in conditions)
    facts = ModelFacts(
        can_think=_can_think(backend, conditions, problem),
        enforces_budget=has_budget and _server_must_enforce_budget(backend),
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


def _server_must_enforce_budget(backend: Backend) -> bool:
    """Tell whether a thinking budget has to be left to the server.

    Normally we cut the thinking ourselves, and send it back as a prefill for the model to go on
    from. Some servers take no prefill, but have a budget setting of their own.
    """
    return "budget" in backend.abilities and "prefill" not in backend.abilities


def _can_think(backend: Backend, conditions: Sequence[Condition], problem: Problem) -> bool:
    """Tell whether a chat model can think before it answers.

    If any condition switches thinking on, we assume that the model can, since some hosted models
    think only when asked to. Otherwise the backend is asked.
    """
    # `rehearse` lists the requests that a condition would send, without calling the model.
    requests_by_condition = [
        rehearse(Prompt(condition, chat=True), problem) for condition in conditions
    ]
    if any(request.thinking for requests in requests_by_condition for request in requests):
        return True
    first_requests = [requests[0] for requests in requests_by_condition]
    return backend.can_think(first_requests)
