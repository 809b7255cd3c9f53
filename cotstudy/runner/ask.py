"""Implements `cotstudy ask`, which asks one question and makes no run."""

from dataclasses import replace

from cotstudy.errors import StudyError
from cotstudy.experiment.resolved import Experiment
from cotstudy.records import Problem
from cotstudy.runner.backends import open_backend
from cotstudy.runner.plan import Plan
from cotstudy.scoring.attempt import Attempt, vote_winners_in
from cotstudy.settings import Options
from cotstudy.tasks.sets import LoadedProblems


def ask_once(experiment: Experiment, question: str, options: Options) -> Attempt:
    """Ask the experiment's first model under its only condition, without using the cache.

    The question is asked once, whatever the condition's `repeats`, since only one reply is shown.
    """
    if not question.strip():
        raise StudyError("The question is empty.")
    model = experiment.models[0]
    (condition,) = experiment.conditions.values()
    loaded = LoadedProblems([Problem(question.strip())])
    backend = open_backend(experiment, model, options)
    plan = Plan(experiment, model, backend, replace(condition, repeats=1), loaded)
    plan.check()
    plan.driver = plan.replay_cache(generation_cache=None)
    backend.prepare(list(plan.driver.pending))
    with backend.start() as engine:
        list(plan.driver.generate(engine))  # The driver keeps the replies as this is consumed.
    return vote_winners_in(plan.record())[0]
