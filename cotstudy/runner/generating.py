"""Sends the pending requests of one model's plans to its engine, and caches each output at once."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter

from cotstudy.engines.base import LONG_LIMIT, Engine, ResumableEngine, Unfinished
from cotstudy.methods.driver import generate_together
from cotstudy.records import Request
from cotstudy.runner.plan import Plan
from cotstudy.runner.progress import Progress
from cotstudy.storage.generations import GenerationCache

MIN_TOKENS_TO_CACHE = 48  # A shorter unfinished reply is not worth a write.
# A prompt prefix of up to this length, such as a system prompt, needs no batch of its own.
SHORT_PREFIX_CHARACTERS = 2000


def group_for_engine(plans: Sequence[Plan]) -> list[list[Plan]]:
    """Group the plans that are faster to generate in one batch. Each must have its `driver`."""
    groups: dict[str | Request | None, list[Plan]] = defaultdict(list)
    for plan in plans:
        groups[_batch_key(plan)].append(plan)
    return list(groups.values())


def _batch_key(plan: Plan) -> str | Request | None:
    """Return a key that is equal for plans that should share a batch, or None for a finished one.

    A batch of long replies ends with a few slow ones, which leave it nearly empty. So plans with
    long replies share a batch. So do budgets that cut cached chains, which are then read once for
    all of them. Any other plan's key is its first pending request, so that equal requests are
    generated once.
    """
    first_request = next(iter(plan.driver.pending), None)
    if first_request is None:
        return None
    rereads_cached_chains = plan.condition.budget is not None and bool(plan.driver.reused)
    if first_request.max_new_tokens <= LONG_LIMIT and not rereads_cached_chains:
        return first_request
    # Our engine is fastest when all prompts share their long prefix. A server's batch is given up
    # after several failures, so one condition's fault should stop few others.
    needs_own_prefix = len(plan.prompt_prefix) > SHORT_PREFIX_CHARACTERS or plan.model.endpoint
    return plan.prompt_prefix if needs_own_prefix else ""


def generate(
    plans: Sequence[Plan],
    engine: Engine,
    generation_cache: GenerationCache,
    progress: Progress,
    before_storing: Callable[[], None] = lambda: None,
) -> float:
    """Generate and cache all that the plans lack, and return the seconds spent in the engine.

    Those seconds are measured here, as an independent check on the engine's own token times. They
    include the methods' own work between calls, but not the caching. Long unfinished generations
    are cached too, so that an interrupted command can resume them. `before_storing` is called
    before each finished generation is cached.
    """
    model_identity = plans[0].model_identity
    engine_seconds = 0.0
    waiting_since = perf_counter()
    if isinstance(engine, ResumableEngine):
        # Give it a function that looks up what an interrupted command generated for a request.
        engine.unfinished = partial(generation_cache.get_unfinished, model_identity)
    for request, outcome in generate_together([plan.driver for plan in plans], engine):
        engine_seconds += perf_counter() - waiting_since
        if not isinstance(outcome, Unfinished):
            before_storing()
            generation_cache.put(model_identity, request, outcome)
        elif len(outcome.tokens) >= MIN_TOKENS_TO_CACHE:
            generation_cache.put_unfinished(model_identity, request, outcome)
        progress.update(request, outcome)
        waiting_since = perf_counter()
    return engine_seconds
