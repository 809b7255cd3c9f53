"""`--dry-run`: the exact prompts, and what the run will cost."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, closing

from cotstudy.errors import StudyError
from cotstudy.experiment.resolved import Experiment
from cotstudy.methods.choose import rehearse
from cotstudy.prompts.prompt import as_text
from cotstudy.records import Request
from cotstudy.running.estimate import TimeEstimate, estimates
from cotstudy.running.plan import Plan, plan_models
from cotstudy.settings import Options
from cotstudy.stats.power import smallest_difference
from cotstudy.store import Store, cache_path
from cotstudy.tasks.sets import load_problems

MOST_PASSES = 8


def preview(
    experiment: Experiment, limit: int | None, options: Options, fresh: bool
) -> Iterator[str]:
    loaded = load_problems(experiment.problems).limited(limit)
    by_model, failures = plan_models(experiment, loaded, options)
    if failures:
        raise StudyError("\n".join(failures))
    yield from dict.fromkeys(_passes(plan) for plans in by_model for plan in plans)
    with ExitStack() as stack:
        has_store = cache_path().exists() and not fresh
        store = stack.enter_context(closing(Store())) if has_store else None
        for plans in by_model:
            yield from (_size(plan, store) for plan in plans)
        yield from _power(len(loaded.problems), experiment.test_count)
        yield from _costs(by_model, store)


def _passes(plan: Plan) -> str:
    """What is asked about the first problem. Later passes leave out what they repeat."""
    first, *later = map(plan.backend.render, rehearse(plan.prompt, plan.example))
    text = as_text(first)
    lines = [f"===== {plan.condition.name}, with the first problem =====", text, _ending(first)]
    for number, request in enumerate(later[: MOST_PASSES - 1], start=2):
        shown = as_text(request)
        heading = ": the same, and then" if shown.startswith(text) else ""
        lines += [f"----- pass {number}{heading} -----", shown.removeprefix(text), _ending(request)]
    if len(later) >= MOST_PASSES:
        lines.append(f"----- and {len(later) + 1 - MOST_PASSES} more like these -----")
    return "\n".join(lines) + "\n"


def _ending(request: Request) -> str:
    if request.continuation:
        return f"----- scores {request.continuation!r} -----"
    stops = [repr(stop) for stop in (*request.stop, request.pause) if stop]
    until = " or ".join([*stops, f"{request.max_new_tokens} tokens"])
    thinking = "" if request.thinking is None else f", with thinking: {request.thinking}"
    return f"----- generates until {until}{thinking} -----"


def _size(plan: Plan, store: Store | None) -> str:
    tokens = plan.backend.count_tokens(plan.first_request())
    try:
        left = plan.size - len(plan.begin(store).replies)
    except StudyError as error:
        if not plan.model.endpoint:
            raise
        plan.begin(store=None)
        return f"{plan.name}: {error} Only it can say which of the {plan.size} replies are stored."
    size = "" if tokens is None else f"{tokens} tokens in this prompt; "
    return f"{plan.name}: {size}{left} of {plan.size} replies left to generate."


def _power(problems: int, tests: int) -> Iterator[str]:
    if tests and (smallest := smallest_difference(problems, tests)):
        yield (
            f"\nThe smallest difference that {problems} problems can show in {tests} test(s), four "
            f"times in five, is {100 * smallest:.0f} points. It is less if the runs mostly agree."
        )


def _costs(by_model: list[list[Plan]], store: Store | None) -> Iterator[str]:
    all_seconds: list[float | None] = []
    for plans in by_model:
        if not (unfinished := [plan for plan in plans if plan.rounds.pending]):
            continue
        model, backend = plans[0].model, plans[0].backend
        if model.endpoint:
            all_seconds.append(None)
            yield f"\n{model.title} is on a server, whose speed is not known beforehand."
            continue
        needs = backend.prepare([each for plan in unfinished for each in plan.rounds.pending])
        download = f"{needs.download_bytes / 1e9:.1f} GB" if needs.download_bytes else "nothing"
        memory = f", {needs.memory_bytes / 2**30:.1f} GiB of memory" if needs.memory_bytes else ""
        yield f"\n{model.title}: {download} to download{memory}."
        can_try = bool(needs.memory_bytes) and not needs.download_bytes
        for plan, estimate in estimates(unfinished, store, can_try):
            all_seconds.append(estimate.seconds if estimate else None)
            yield f"{plan.name}: {_time(estimate)}."
    if len(all_seconds) > 1 and None not in all_seconds:
        yield f"\nIn all, about {_duration(sum(filter(None, all_seconds)))} of generating."


def _time(estimate: TimeEstimate | None) -> str:
    if estimate is None:
        return "the time to expect is not known yet. A run with --limit 8 will tell"
    source = "stored timings" if estimate.is_from_store else "a short trial"
    return f"about {_duration(estimate.seconds)}, from {source} of {estimate.replies} replies"


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{math.ceil(seconds)} s"
    return f"{seconds / 60:.1f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} hours"
