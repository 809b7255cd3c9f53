"""How long a run will take, from a sample of its replies: stored ones, or a short trial's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from cotstudy.engines.base import Engine
from cotstudy.records import Problem
from cotstudy.running.plan import Plan, engine_on_demand
from cotstudy.store import Store

SAMPLE = 10  # replies
# In a full batch of the fast engine, generating a token costs about as much as reading this many.
# A small sample never fills a batch, so its own token times would overstate the run's.
TOKEN_COST = 1.5


@dataclass(frozen=True)
class TimeEstimate:
    seconds: float
    replies: int  # in the sample
    is_from_store: bool


def estimates(
    plans: list[Plan], store: Store | None, can_try: bool
) -> Iterator[tuple[Plan, TimeEstimate | None]]:
    """For one model's plans, which have begun. A trial stores nothing."""
    with engine_on_demand(plans[0].backend) as engine:
        for plan in plans:
            stored = _stored_sample(plan, store)
            sample = stored or (_trial(plan, store, engine()) if can_try else None)
            if sample is None:
                yield plan, None
            else:
                yield plan, TimeEstimate(_seconds(plan, sample), sample.size, bool(stored))


def _stored_sample(plan: Plan, store: Store | None) -> Plan | None:
    from cotstudy.engines.local.machine import describe_hardware  # imports torch

    sample = plan.part(_problems(plan, finished=True))
    used = {each.hardware for each in sample.begin(store).generations}
    is_from_here = used == {describe_hardware(plan.source["device"])}
    return sample if sample.size >= SAMPLE and is_from_here else None


def _trial(plan: Plan, store: Store | None, engine: Engine) -> Plan:
    problems = _problems(plan, finished=False)
    count = min(len(problems), max(2, SAMPLE // plan.samples))
    sample = plan.part([problems[n * len(problems) // count] for n in range(count)])
    rounds = sample.begin(store)
    rounds.generations.clear()  # what is stored will cost nothing
    list(rounds.generate(engine))
    return sample


def _seconds(plan: Plan, sample: Plan) -> float:
    generations = sample.rounds.generations
    reading = sum(each.prompt_seconds for each in generations)
    writing = sum(sum(each.token_seconds) for each in generations)
    scale = (plan.size - len(plan.rounds.replies)) / sample.size
    if plan.source["engine"] != "fast":
        return scale * (reading + writing)
    # The fast engine reads the shared prefix once, however many problems follow it.
    prefix = plan.tokens_in(replace(plan.example, question=""))
    own = sum(plan.tokens_in(each) - prefix for each in sample.loaded.problems)
    per_token = reading / (prefix + own)
    written = sum(len(each.token_ends) for each in generations)
    writing = min(writing, TOKEN_COST * per_token * written)
    return per_token * prefix + scale * (per_token * own + writing)


def _problems(plan: Plan, finished: bool) -> list[Problem]:
    samples, replies = plan.samples, plan.rounds.replies
    return [
        problem
        for number, problem in enumerate(plan.loaded.problems)
        if finished == all(number * samples + each in replies for each in range(samples))
    ]
