"""Looking before a run: `--dry-run` shows the prompts, and `ask` tries one question."""

from contextlib import ExitStack, closing

from cotstudy.errors import StudyError
from cotstudy.experiment.resolved import Experiment
from cotstudy.prompts.prompt import as_text
from cotstudy.records import Problem
from cotstudy.running.plan import Plan, open_backend, plan_models
from cotstudy.scoring.attempt import Attempt, score
from cotstudy.settings import Options
from cotstudy.store import DATABASE, Store
from cotstudy.tasks.sets import LoadedProblems, load_problems


def preview(experiment: Experiment, limit: int | None, options: Options, fresh: bool) -> str:
    loaded = load_problems(experiment.problems, limit)
    by_model, failures = plan_models(experiment, loaded, options)
    if failures:
        raise StudyError("\n".join(failures))
    plans = [plan for own in by_model for plan in own]
    question = loaded.problems[0].question
    prompts = dict.fromkeys(
        (plan.condition.name, as_text(plan.first_request(question))) for plan in plans
    )
    lines = [f"===== {name}, with the first problem =====\n{text}\n" for name, text in prompts]
    with ExitStack() as stack:
        has_store = DATABASE.exists() and not fresh
        store = stack.enter_context(closing(Store())) if has_store else None
        return "\n".join(lines + [_summary(plan, question, store) for plan in plans])


def _summary(plan: Plan, question: str, store: Store | None) -> str:
    tokens = plan.backend.count_tokens(plan.first_request(question))
    left = plan.size - len(plan.begin(store).replies)
    size = "" if tokens is None else f"{tokens} tokens in this prompt; "
    return f"{plan.name}: {size}{left} of {plan.size} replies left to generate."


def ask_once(experiment: Experiment, question: str, trust_remote_code: bool) -> Attempt:
    if not question.strip():
        raise StudyError("The question is empty.")
    model, (condition,) = experiment.models[0], experiment.conditions.values()
    backend = open_backend(model, Options(experiment.engine, trust_remote_code=trust_remote_code))
    plan = Plan(experiment, model, backend, condition, LoadedProblems([Problem(question.strip())]))
    plan.check()
    rounds = plan.begin(store=None)
    backend.prepare(list(rounds.pending))
    with backend.start() as engine:
        list(rounds.generate(engine))
    return score(plan.record())[0]
