"""Writes the output of `--dry-run`: the exact prompts, and the run's size, time and cost."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace

from cotstudy.engines.base import Engine
from cotstudy.errors import StudyError
from cotstudy.experiment.resolved import Experiment
from cotstudy.methods.declare import USUAL_MOST_PASSES
from cotstudy.methods.dialogue import rehearse
from cotstudy.prompts.prompt import request_as_text
from cotstudy.records import Generation, Problem, Request
from cotstudy.redaction import public_request
from cotstudy.runner.bill import expected_bill
from cotstudy.runner.judge_method import LIKELIER_WORD
from cotstudy.runner.judge_preview import (
    JudgingLeft,
    describe_judging_left,
    existing_run_store,
    judging_left,
)
from cotstudy.runner.judges import Judging, check_judges
from cotstudy.runner.plan import Plan, engine_on_demand
from cotstudy.runner.planning import plan_models
from cotstudy.runner.repeats_preview import describe_repeats_or_problems
from cotstudy.settings import Options
from cotstudy.stats.power import smallest_difference
from cotstudy.storage.generations import GenerationCache, cache_path

MAX_PASSES_SHOWN = 8
TIMED_REPLIES = 10  # The time is estimated from about this many replies.
MIN_TRIAL_PROBLEMS = 2
# In a full batch of the fast engine, generating a token costs about as much as reading this many.
DECODE_TO_PREFILL_RATIO = 1.5


def preview(
    experiment: Experiment, limit: int | None, options: Options, fresh: bool
) -> Iterator[str]:
    """Yield the paragraphs that `--dry-run` prints. Nothing is stored."""
    all_problems = experiment.load_problems()
    run_store = existing_run_store(experiment) if experiment.judges else None
    check_judges(experiment, all_problems.problems, run_store, options)
    loaded = all_problems.limited_per_set(limit)
    plans_by_model, failures = plan_models(experiment, loaded, options)
    if failures:
        raise StudyError("\n".join(failures))
    all_plans = [plan for plans in plans_by_model for plan in plans]
    # A condition's prompts are shown once for all the models that would get the same ones.
    yield from dict.fromkeys(map(_describe_model_calls, all_plans))

    with ExitStack() as stack:
        generation_cache = None
        if cache_path().exists() and not fresh:
            generation_cache = stack.enter_context(closing(GenerationCache()))
        for plan in all_plans:
            yield _load_cached_replies_and_report(plan, generation_cache)
        yield from _describe_sensitivity(all_plans, len(loaded.problems), experiment.test_count)
        yield from _describe_resources(plans_by_model, generation_cache)
        work_by_judge = [
            judging_left(Judging(experiment, name, options), all_plans, run_store, generation_cache)
            for name in experiment.judges
        ]
        for work in work_by_judge:
            yield from _describe_judge_call(work)
            yield describe_judging_left(work)
        yield from expected_bill(plans_by_model, work_by_judge)


def _load_cached_replies_and_report(plan: Plan, generation_cache: GenerationCache | None) -> str:
    """Load a plan's cached replies into `plan.driver`, and return a line on how many are left.

    Loading the replies is how they are counted, and the rest of the preview uses `plan.driver` too.
    If the model's server is down, the line reports that error in place of a count.
    """
    try:
        plan.driver = plan.replay_cache(generation_cache)
    except StudyError as server_error:
        if not plan.model.endpoint:
            raise
        # A cache key includes the server's name for its model. While the server is down, assume
        # that nothing is cached. In the message, "it" is the server that the error names.
        plan.driver = plan.replay_cache(generation_cache=None)
        return (
            f"{plan.name}: {server_error} "
            f"Only it can say which of the {plan.reply_count} replies are stored."
        )
    return _describe_replies_left(plan)


def _describe_sensitivity(plans: list[Plan], problem_count: int, test_count: int) -> Iterator[str]:
    """Yield how small a difference in accuracy the study can detect, and what would lower that."""
    yield from _describe_power(problem_count, test_count)
    yield from describe_repeats_or_problems(
        problem_count,
        test_count,
        repeats=max((plan.repeats for plan in plans), default=1),
        is_sampled=any(plan.condition.is_sampled for plan in plans),
    )


def _describe_model_calls(plan: Plan) -> str:
    """Return the prompts that the condition would send for its first problem, for `--dry-run`.

    A method may call the model several times (passes) for one reply. If a later prompt begins with
    the whole of the first, only the rest of it is shown.
    """
    requests = rehearse(plan.prompt, plan.example_problem)
    first_pass, *later_passes = map(plan.backend.render, requests)
    first_text = request_as_text(first_pass)
    lines = [
        f"===== {plan.condition.name}, with the first problem =====",
        first_text,
        _call_footer(first_pass),
    ]
    shown_passes = later_passes[: MAX_PASSES_SHOWN - 1]
    for number, request in enumerate(shown_passes, start=2):
        text = request_as_text(request)
        repetition_note = ": the same, and then" if text.startswith(first_text) else ""
        lines += [
            f"----- pass {number}{repetition_note} -----",
            text.removeprefix(first_text),
            _call_footer(request),
        ]
    if omitted_count := len(later_passes) - len(shown_passes):
        lines.append(f"----- and {omitted_count} more like these -----")
    return "\n".join(lines) + "\n"


def _describe_judge_call(work: JudgingLeft) -> Iterator[str]:
    """Yield the prompt that a judge would get about one reply, unless it has no reply to judge."""
    if work.example_question is None:
        return
    plan = work.judging.plan
    request = plan.first_request(work.example_question)
    yield f"\n===== the judge {work.judging.name}, with the first reply ====="
    yield request_as_text(request)
    if plan.method_override is LIKELIER_WORD:  # The judge scores yes and no, and writes no answer.
        yield "----- takes the likelier of yes and no, after any thinking -----"
    else:
        yield _call_footer(request)


def _call_footer(request: Request) -> str:
    """Return the line under a previewed prompt: what the model scores, or when it will stop."""
    if request.continuation:
        return f"----- scores {request.continuation!r} -----"
    # `pause` is one more stop string, after which the method goes on with another call.
    stop_strings = (*request.stop, request.pause)
    stops = [repr(stop) for stop in stop_strings if stop]
    if request.pauses_after_thinking:
        stops.append("the end of the thinking")
    stops.append(f"{request.max_new_tokens} tokens")

    footer = f"generates until {' or '.join(stops)}"
    if request.thinking is not None:
        footer += f", with thinking: {str(request.thinking).lower()}"
    if request.fields:  # These are the user's extra JSON fields for a server.
        fields_without_credentials = public_request(request.fields)
        footer += f", sending {fields_without_credentials}"
    return f"----- {footer} -----"


def _describe_replies_left(plan: Plan) -> str:
    """Return a line on how many of a plan's replies are left to generate."""
    prompt_tokens = plan.backend.count_tokens(plan.first_request())
    prompt_length = "" if prompt_tokens is None else f"{prompt_tokens} tokens in this prompt; "
    return (
        f"{plan.name}: {prompt_length}{plan.replies_left} of {plan.reply_count} replies left to "
        f"generate.{_describe_token_bound(plan)}"
    )


def _describe_token_bound(plan: Plan) -> str:
    """Return a sentence on the most tokens that the plan may still generate, or "".

    A method such as `resample` makes many calls of the model (passes) for each reply, and so costs
    far more than the number of replies suggests. Only such a method, which declares its own limit
    on passes, gets the sentence.
    """
    max_passes = plan.method.pass_limit(plan.condition.method)  # None means no limit.
    declares_own_limit = plan.method.most_passes != USUAL_MOST_PASSES
    if not (plan.replies_left and declares_own_limit) or max_passes is None:
        return ""
    tokens = plan.first_request().max_new_tokens
    return (
        f" Each takes at most {max_passes} passes of up to {tokens} tokens, "
        "however long its chain: "
        f"{plan.replies_left * max_passes * tokens:,} tokens at the very most."
    )


def _describe_power(problem_count: int, test_count: int) -> Iterator[str]:
    """Yield a sentence on the smallest difference in accuracy that the study can detect, if any.

    To detect a difference here means to find it with 80% power, which the sentence calls "four
    times in five".
    """
    if test_count and (difference := smallest_difference(problem_count, test_count)):
        yield (
            f"\nThe smallest difference that {problem_count} problems can show in {test_count} "
            f"test(s), four times in five, is {100 * difference:.0f} points. "
            "It is less if the runs mostly agree."
        )


def _describe_resources(
    plans_by_model: list[list[Plan]], generation_cache: GenerationCache | None
) -> Iterator[str]:
    """Yield each model's download and memory, each unfinished plan's time, and the total time.

    To time a local model that is already downloaded, this may load it and generate a few replies.
    """
    estimates: list[float | None] = []  # These are seconds, or None where the time is unknown.
    for plans in plans_by_model:
        unfinished_plans = [plan for plan in plans if plan.driver.pending]
        if not unfinished_plans:
            continue
        model = plans[0].model
        backend = plans[0].backend
        if model.endpoint:
            estimates.append(None)
            yield f"\n{model.title} is on a server, whose speed is not known beforehand."
            continue

        requests = [request for plan in unfinished_plans for request in plan.driver.pending]
        needs = backend.prepare(requests)
        download = f"{needs.download_bytes / 1e9:.1f} GB" if needs.download_bytes else "nothing"
        memory = f", {needs.memory_bytes / 2**30:.1f} GiB of memory" if needs.memory_bytes else ""
        yield f"\n{model.title}: {download} to download{memory}."

        # A trial times a few real replies. It needs a model that is local and already downloaded.
        runs_on_this_machine = bool(needs.memory_bytes)  # A Ray cluster reports no memory.
        can_run_trial = runs_on_this_machine and not needs.download_bytes
        # The plans share these, so that a request that several conditions make is timed only once.
        trial_generations: dict[Request, Generation] = {}
        with engine_on_demand(backend) as get_engine:
            get_trial_engine = get_engine if can_run_trial else None
            for plan in unfinished_plans:
                seconds, description = _estimate_time(
                    plan, generation_cache, get_trial_engine, trial_generations
                )
                estimates.append(seconds)
                yield f"{plan.name}: {description}."
    yield from _describe_total_time(estimates)


def _describe_total_time(seconds_by_plan: list[float | None]) -> Iterator[str]:
    """Yield a line with the total time, if there are several plans and no time is unknown."""
    known_seconds = [seconds for seconds in seconds_by_plan if seconds is not None]
    if len(seconds_by_plan) > 1 and len(known_seconds) == len(seconds_by_plan):
        yield f"\nIn all, about {_format_duration(sum(known_seconds))} of generating."


def _estimate_time(
    plan: Plan,
    generation_cache: GenerationCache | None,
    get_engine: Callable[[], Engine] | None,
    trial_generations: dict[Request, Generation],
) -> tuple[float | None, str]:
    """Return the seconds that the plan still needs, or None, and a phrase that reports them.

    Cached replies give the timings, if there are enough and all were made on this hardware.
    Otherwise a short trial does, if there is an engine to run it.
    """
    from cotstudy.engines.local.machine import describe_hardware  # This imports torch.

    finished_problems, unfinished_problems = _split_by_finished(plan)
    cached_plan = plan.with_problems(finished_problems)
    cached_plan.driver = cached_plan.replay_cache(generation_cache)
    hardware_used = {generation.hardware for generation in cached_plan.driver.generations}
    has_enough_replies = cached_plan.reply_count >= TIMED_REPLIES
    if has_enough_replies and hardware_used == {describe_hardware(plan.model_identity["device"])}:
        timed_plan = cached_plan
        basis = "stored timings"
    elif get_engine is not None:
        timed_plan = plan.with_problems(_trial_problems(unfinished_problems, plan))
        _run_trial(timed_plan, generation_cache, get_engine, trial_generations)
        basis = "a short trial"
    else:
        return None, "the time to expect is not known yet. A run with --limit 8 will tell"
    seconds = _extrapolate_seconds(timed_plan, plan)
    duration = _format_duration(seconds)
    return seconds, f"about {duration}, from {basis} of {timed_plan.reply_count} replies"


def _trial_problems(problems: list[Problem], plan: Plan) -> list[Problem]:
    """Pick evenly spaced problems, enough for about `TIMED_REPLIES` replies under the plan."""
    wanted_count = max(MIN_TRIAL_PROBLEMS, TIMED_REPLIES // plan.samples_per_problem)
    count = min(len(problems), wanted_count)
    return [problems[step * len(problems) // count] for step in range(count)]


def _run_trial(
    trial_plan: Plan,
    generation_cache: GenerationCache | None,
    get_engine: Callable[[], Engine],
    trial_generations: dict[Request, Generation],
) -> None:
    """Generate a small plan's replies, and add them to `trial_generations` but not to the cache."""
    trial_plan.driver = trial_plan.replay_cache(generation_cache, trial_generations)
    # The caller adds up the times in `driver.generations`. Drop those that were just loaded from
    # the cache, because a real run would not generate them again either.
    trial_plan.driver.generations.clear()
    for request, outcome in trial_plan.driver.generate(get_engine()):
        if isinstance(outcome, Generation):
            trial_generations[request] = outcome


def _split_by_finished(plan: Plan) -> tuple[list[Problem], list[Problem]]:
    """Return the problems whose samples are all finished, and then the other problems."""
    unfinished_indices = {
        reply_index // plan.samples_per_problem
        for reply_index in range(plan.reply_count)
        if reply_index not in plan.driver.replies
    }
    finished_problems = []
    unfinished_problems = []
    for index, problem in enumerate(plan.loaded.problems):
        if index in unfinished_indices:
            unfinished_problems.append(problem)
        else:
            finished_problems.append(problem)
    return finished_problems, unfinished_problems


def _extrapolate_seconds(timed_plan: Plan, plan: Plan) -> float:
    """Scale the timings of a few of a plan's problems up to all the replies that it has left."""
    generations = timed_plan.driver.generations
    prefill_seconds = sum(generation.prompt_seconds for generation in generations)
    decode_seconds = sum(sum(generation.token_seconds) for generation in generations)
    scale = plan.replies_left / timed_plan.reply_count
    # Our own engine, named "fast", batches replies and reads their shared prompt prefix only once.
    if plan.model_identity["engine"] != "fast":
        return scale * (prefill_seconds + decode_seconds)

    # Split the prefill time into the prefix's part, which is paid once, and the questions' part.
    prefix_tokens = plan.prompt_tokens(replace(plan.example_problem, question=""))
    question_tokens = sum(
        plan.prompt_tokens(problem) - prefix_tokens for problem in timed_plan.loaded.problems
    )
    seconds_per_prompt_token = prefill_seconds / (prefix_tokens + question_tokens)
    prefix_seconds = seconds_per_prompt_token * prefix_tokens
    question_seconds = seconds_per_prompt_token * question_tokens

    # The few timed problems did not fill a batch, so they decoded more slowly than the run will.
    # In a full batch, decoding a token takes about a fixed multiple of the time to prefill one.
    seconds_per_token_in_full_batch = DECODE_TO_PREFILL_RATIO * seconds_per_prompt_token
    decoded_tokens = sum(len(generation.token_ends) for generation in generations)
    decode_seconds = min(decode_seconds, seconds_per_token_in_full_batch * decoded_tokens)
    return prefix_seconds + scale * (question_seconds + decode_seconds)


def _format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{math.ceil(seconds)} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.1f} min"
    return f"{seconds / 3600:.1f} hours"
