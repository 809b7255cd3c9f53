"""`cotstudy ask`: one question, outside any run."""

from cotstudy.errors import StudyError
from cotstudy.experiment.resolved import Experiment
from cotstudy.records import Problem
from cotstudy.running.plan import Plan, open_backend
from cotstudy.scoring.attempt import Attempt, score
from cotstudy.settings import Options


def ask_once(experiment: Experiment, question: str, trust_remote_code: bool) -> Attempt:
    if not question.strip():
        raise StudyError("The question is empty.")
    model, (condition,) = experiment.models[0], experiment.conditions.values()
    backend = open_backend(model, Options(experiment.engine, trust_remote_code=trust_remote_code))
    plan = Plan(model, backend, condition, [Problem(question.strip())])
    plan.check_context()
    rounds = plan.begin(store=None)
    backend.prepare(list(rounds.pending))
    with backend.start() as engine:
        list(rounds.generate(engine))
    return score(plan.record())[0]
