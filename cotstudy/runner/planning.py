"""Makes and checks the plans of a whole experiment, and says how each model will be asked."""

import logging
from collections.abc import Mapping

from cotstudy.engines.base import Backend
from cotstudy.errors import StudyError
from cotstudy.experiment.resolved import Experiment
from cotstudy.records import Problem
from cotstudy.runner.backends import open_backend
from cotstudy.runner.design_warnings import design_warnings
from cotstudy.runner.model_facts import learn_model_facts
from cotstudy.runner.plan import USE_CHAT, Plan
from cotstudy.settings import Model, ModelFacts, Options
from cotstudy.tasks.sets import LoadedProblems, with_variant_and_hint

log = logging.getLogger(__name__)


def plan_models(
    experiment: Experiment, loaded: LoadedProblems, options: Options
) -> tuple[list[list[Plan]], list[str]]:
    """Plan and check every condition for every model, without loading any weights.

    Return a list of plans for each usable model, and an error message for each other model.
    """
    for warning in design_warnings(experiment, loaded):
        log.warning(f"{experiment.path}: {warning}")
    problems_by_condition = {
        name: with_variant_and_hint(loaded, condition.variant, condition.hint)
        for name, condition in experiment.conditions.items()
    }
    plans_by_model = []
    failures = []
    for model in experiment.models:
        try:
            backend = open_backend(experiment, model, options)
            if backend.has_chat_template and not model.chat_template:
                log.warning(f"{model.title} has a chat template, and is run without it. {USE_CHAT}")
            adapted = experiment.for_model(facts_in_experiment(experiment, model, backend, loaded))
            plans = _checked_plans(adapted, model, backend, problems_by_condition)
        except StudyError as error:
            failures.append(str(error))
            continue
        _log_default_sampling(plans)
        _log_greedy_repeats(plans)
        _log_server_budgets(plans)
        plans_by_model.append(plans)
    return plans_by_model, failures


def facts_in_experiment(
    experiment: Experiment, model: Model, backend: Backend, loaded: LoadedProblems
) -> ModelFacts | None:
    """Find out if a model can think and how to sample it, or return None if that affects nothing.

    The answer may depend on the conditions. So those that `--condition` left out are counted too,
    and a condition sends the same requests with or without that flag.
    """
    conditions = [*experiment.conditions.values(), *experiment.unselected_conditions]
    example_problem = next(iter(loaded.problems), Problem(""))
    return learn_model_facts(model, backend, conditions, example_problem)


def _checked_plans(
    experiment: Experiment,
    model: Model,
    backend: Backend,
    problems_by_condition: Mapping[str, LoadedProblems],
) -> list[Plan]:
    """Return one model's plan for each condition, or raise an error if it cannot run one."""
    plans = [
        Plan(experiment, model, backend, condition, problems_by_condition[name])
        for name, condition in experiment.conditions.items()
    ]
    for plan in plans:
        plan.check()
    return plans


def _log_default_sampling(plans: list[Plan]) -> None:
    """Tell the user how a model that can think is sampled where the file sets no temperature."""
    plan = next((plan for plan in plans if plan.condition.sampled_by), None)
    if plan is None:
        return
    decoding = plan.condition.decoding
    if plan.condition.sampled_by == "server":
        sampling = "by its server's defaults"
    else:
        sampling = (
            f"as its generation_config.json says (temperature {decoding.temperature:g}, "
            f"top_p {decoding.top_p:g}, top_k {decoding.top_k})"
        )
    log.info(
        f"{plan.model.title} can think, so it is sampled {sampling}. "
        "To choose for yourself, set decoding.temperature: 0 is greedy."
    )


def _log_greedy_repeats(plans: list[Plan]) -> None:
    """Tell the user which of one model's conditions have `repeats`, but are asked only once."""
    names = [plan.condition.name for plan in plans if plan.repeats < plan.condition.repeats]
    if names:
        log.warning(
            f"{plans[0].model.title} is greedy in {', '.join(names)}, so repeats would be "
            "identical, and each problem is asked once. For repeats, set decoding.temperature "
            "above 0."
        )


def _log_server_budgets(plans: list[Plan]) -> None:
    """Tell the user if the model's server, and not cotstudy, will enforce the thinking budgets.

    That costs more. Normally one chain is generated and cut at each budget, but the server has to
    generate a new chain for each.
    """
    if any(plan.condition.leaves_budget_to_server for plan in plans):
        log.info(
            f"The server of {plans[0].model.title} takes no prefill, so its own budget is used. "
            "The chains are not shared: each budget generates its own."
        )
