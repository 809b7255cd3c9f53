"""Tells `--dry-run` how much each judge has left to do, and the most that this could cost."""

from dataclasses import dataclass

from cotstudy.engines.server.meter import max_prompt_tokens
from cotstudy.errors import StudyError
from cotstudy.experiment.resolved import Experiment
from cotstudy.prompts.judging import judge_question
from cotstudy.records import Problem, Request
from cotstudy.runner.bounds import format_cost_bound
from cotstudy.runner.judges import Judging, questions_within_context
from cotstudy.runner.plan import Plan
from cotstudy.storage.generations import GenerationCache
from cotstudy.storage.run_store import RunStore, name_in_store
from cotstudy.storage.run_writer import open_run_store, open_tracker
from cotstudy.storage.tracking.location import has_store

# A judge reads a reply quoted as JSON, and with another tokenizer, so it may count more tokens.
MAX_TOKEN_GROWTH_WHEN_QUOTED = 2
FUTURE_REPLY = "(the model's reply)"  # This stands for a reply that is yet to be generated.


@dataclass(frozen=True)
class JudgingLeft:
    """The replies that one judge has yet to judge, and the most tokens that this may take."""

    judging: Judging
    example_question: Problem | None  # None if there is no reply, and none is to come
    reply_count: int
    max_tokens_read: int
    max_tokens_written: int

    @property
    def max_cost(self) -> float | None:
        """The most that the judge may charge, or None if its model has no price."""
        price = self.judging.judge.model.price
        return price.of(self.max_tokens_read, self.max_tokens_written) if price else None


def existing_run_store(experiment: Experiment) -> RunStore | None:
    """Open the experiment's runs for reading, or return None if this folder has no store yet."""
    if not has_store():
        return None
    tracker = open_tracker()
    return open_run_store(tracker, name_in_store(str(experiment.path), tracker))


def judging_left(
    judging: Judging,
    plans: list[Plan],
    run_store: RunStore | None,
    generation_cache: GenerationCache | None,
) -> JudgingLeft:
    """Count the replies that a judge has yet to judge, and the most tokens that this may take.

    These are the imported replies in `run_store`, and the replies of `plans`. An existing reply is
    skipped if its verdict is cached, or if it is too long for the judge. If a plan has anything
    left to generate, all its replies count as future ones, each as long as its token limit.
    """
    existing_questions = []  # the judge's questions about replies that already exist
    if run_store:
        for run in judging.imports_to_judge(run_store):
            existing_questions += judging.questions(run_store.read(run).record)
    future_questions = []
    future_reply_tokens = 0
    for plan in plans:
        if plan.driver.pending:
            future_questions += _questions_about_future_replies(plan, judging.judge.ask)
            future_reply_tokens += plan.reply_count * plan.first_request().max_new_tokens
        else:
            existing_questions += judging.questions(plan.record())

    judges_plan = _plan_with_cached_verdicts(judging, existing_questions, generation_cache)
    requests: list[Request] = [
        *judges_plan.driver.pending,
        *map(judging.plan.first_request, future_questions),
    ]
    prompt_tokens = sum(map(max_prompt_tokens, requests))  # These leave out the future replies.
    future_tokens_read = MAX_TOKEN_GROWTH_WHEN_QUOTED * future_reply_tokens
    return JudgingLeft(
        judging,
        example_question=next(iter(existing_questions + future_questions), None),
        reply_count=judges_plan.replies_left + len(future_questions),
        max_tokens_read=prompt_tokens + future_tokens_read,
        max_tokens_written=sum(request.max_new_tokens for request in requests),
    )


def _plan_with_cached_verdicts(
    judging: Judging, questions: list[Problem], generation_cache: GenerationCache | None
) -> Plan:
    """Return a judge's plan for the questions that fit its context, with cached answers loaded."""
    plan = judging.plan.with_problems(questions_within_context(judging.plan, questions))
    try:
        plan.driver = plan.replay_cache(generation_cache)
    except StudyError:
        # A cache key includes the server's name for its model. While the judge's server is down,
        # assume that nothing is cached.
        plan.driver = plan.replay_cache(generation_cache=None)
    return plan


def _questions_about_future_replies(plan: Plan, ask: str) -> list[Problem]:
    """Return the judge's question about each reply of an unfinished plan, cached or not.

    Some of the replies do not exist yet, so a short placeholder takes the place of each.
    """
    questions = [judge_question(problem, FUTURE_REPLY, ask) for problem in plan.loaded.problems]
    replies_per_problem = plan.reply_count // len(questions)
    return questions * replies_per_problem


def describe_judging_left(work: JudgingLeft) -> str:
    """Say how many replies a judge has left and, if it is on a server, what they could cost."""
    judging = work.judging
    shown_part = "each whole reply" if judging.sees_thinking else "only what follows any thinking"
    line = (
        f"The judge “{judging.name}”: {work.reply_count:,} replies left to judge. "
        f"It sees {shown_part}."
    )
    if not (work.reply_count and judging.judge.model.endpoint):
        return line
    line += (
        f" It reads at most {work.max_tokens_read:,} tokens "
        f"and writes at most {work.max_tokens_written:,}"
    )
    if work.max_cost is None:
        return f"{line}. Give its model a `price` to see that as money."
    return f"{line}, which costs at most {format_cost_bound(work.max_cost)}."
