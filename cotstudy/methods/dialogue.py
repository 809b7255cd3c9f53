"""Runs a condition's method on one problem, and turns the passes that it yields into requests.

A *pass* is one call of the model that a method asks for, and a *draft* is the reply so far. A
*dialogue* is a generator that runs the method for one reply: it yields requests, is sent their
generations, and returns the finished reply.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from cotstudy.errors import StudyError
from cotstudy.methods.charges import PassAccount
from cotstudy.methods.declare import MethodDefinition
from cotstudy.methods.draft import Draft, Pass, Passes
from cotstudy.methods.driver import Dialogue, DialogueDriver
from cotstudy.methods.lookup import method_of, traits_of
from cotstudy.plugins import blaming_plugins
from cotstudy.prompts.prompt import Prompt
from cotstudy.records import Generation, Problem, Reply, Request, Segment
from cotstudy.settings import Condition
from cotstudy.thinking import open_thinking

# This stands in for what the model will write, so that later passes can be seen beforehand.
MADE_UP_REPLY = " [the model's text, such as] 9 - 5 = 4. Then 4 + 2 = 6. The answer is 6."
DISAGREEING_REPLY = " [the model's text, such as] 9 - 5 = 4. Then 4 + 3 = 7. The answer is 7."
MOST_REHEARSED_REQUESTS = 200
DRAWS_PER_REPEAT = 2**32  # far more sample numbers than any method uses

# Such a function returns a request as it is to be sent, with a token limit that fits the context.
PrepareRequest = Callable[[Request], Request]


def _unchanged(request: Request) -> Request:
    """Return the request as it is, where there is no model whose context it must fit."""
    return request


def start_dialogues(
    prompt: Prompt,
    problem: Problem,
    fit_to_context: PrepareRequest = _unchanged,
    method: MethodDefinition | None = None,
    repeat: int = 0,
) -> list[Dialogue]:
    """Start a generator that runs the method for each reply to a problem: several in a vote.

    `method` defaults to the condition's. A condition with `repeats: 3` asks the whole problem three
    times, by calling this with a `repeat` of 0, 1 and 2.
    """
    condition = prompt.condition
    method = method or method_of(condition)
    pass_limit = method.pass_limit(condition.method)
    first_draft = Draft.begin(prompt, problem)

    def prepare_request(request: Request) -> Request:
        # Each repeat gets its own random draws, or it would only copy the first repeat's reply.
        return fit_to_context(_with_draw_of_repeat(request, repeat))

    dialogues = []
    sample_count = traits_of(condition).replies
    for sample in range(sample_count):
        draft = replace(first_draft, request=replace(first_draft.request, sample=sample))
        dialogue = _run_method(method, draft, prepare_request, pass_limit)
        dialogues.append(_with_repeat_number(dialogue, repeat))
    return dialogues


def is_sampled(request: Request) -> bool:
    """Tell whether a request draws its tokens at random, and is not greedy."""
    return bool(request.temperature) or request.server_sampling


def _with_draw_of_repeat(request: Request, repeat: int) -> Request:
    """Give a sampled request a random draw that no other repeat of its problem has.

    A request's `sample` numbers its draw, and a method may choose that number. So each repeat has
    its own range of numbers. Repeat 0 keeps its requests, and so shares them with a run that has no
    repeats. A greedy request is the same in every repeat, and is generated once.
    """
    if not is_sampled(request):
        return request
    return replace(request, sample=repeat * DRAWS_PER_REPEAT + request.sample)


def _with_repeat_number(dialogue: Dialogue, repeat: int) -> Dialogue:
    """Run a dialogue, and record on its finished reply which repeat of the problem it is."""
    reply = yield from dialogue
    return replace(reply, repeat=repeat)


def rehearse(prompt: Prompt, problem: Problem) -> list[Request]:
    """List the requests that a condition would send for one reply, without calling a model.

    The condition's method is run on made-up replies, so real ones may lead to other requests. It is
    run once, whatever the votes and repeats, and is stopped at `MOST_REHEARSED_REQUESTS`.
    """
    condition = prompt.condition
    requests: list[Request] = []

    def record_and_answer(request: Request) -> Generation | None:
        """Note a request, and pose as a cache by returning a made-up generation for it.

        After too many requests, return None. That is a cache miss, which stops the method.
        """
        requests.append(request)
        if len(requests) >= MOST_REHEARSED_REQUESTS:
            return None
        return _made_up_generation(request, condition, is_first=len(requests) == 1)

    draft = Draft.begin(prompt, problem)
    # Made-up replies may never satisfy a method that retries, so its passes are not limited.
    dialogue = _run_method(method_of(condition), draft, _unchanged, pass_limit=None)
    DialogueDriver([dialogue], record_and_answer)  # A driver advances its dialogues as it starts.
    return requests


def _made_up_generation(request: Request, condition: Condition, is_first: bool) -> Generation:
    """Make up a generation for a dry run, chosen so that the method goes on to its later requests.

    If the condition has a thinking budget, the generation claims to reach the token limit, so that
    the method cuts it. A first request may ask the model to pause, as the calculator method does at
    "=". The generation then stops there, so that the method makes its next request. Any other
    generation is a complete reply.
    """
    complete_generation = Generation(
        # Odd samples give another answer, since a method may go on only if its samples disagree.
        text=DISAGREEING_REPLY if request.sample % 2 else MADE_UP_REPLY,
        stop_reason="stop",
        token_ends=[len(MADE_UP_REPLY)],
        token_seconds=[0],
        prompt_seconds=0,
        hardware="",
        log_probability=0,
        is_first_choice=True,
    )
    text = MADE_UP_REPLY
    if is_first and condition.expects_thinking:
        text, _ = open_thinking(MADE_UP_REPLY)  # This puts "<think>" before it.

    if condition.budget is not None:
        # `token_ends` has an entry for each token, so this claims to have used the whole limit.
        token_ends = [len(text)] * request.max_new_tokens
        return replace(complete_generation, text=text, token_ends=token_ends, stop_reason="length")
    if is_first and (request.pause or request.pauses_after_thinking):
        if request.pause:
            text, _, _ = MADE_UP_REPLY.partition(request.pause)
        return replace(complete_generation, text=text, token_ends=[len(text)], stop_reason="pause")
    return complete_generation


def _run_method(
    method: MethodDefinition, start: Draft, prepare_request: PrepareRequest, pass_limit: int | None
) -> Dialogue:
    """Run a method on one problem, and return its finished reply, charged for all its model calls.

    Calls whose text the method discarded add to the reply's cost. A call that stopped at a token
    limit of the method's own does not count as cut off.
    """
    account = PassAccount()
    reply = yield from _relay_passes(method, start, prepare_request, pass_limit, account)
    return account.with_costs_of_discarded_text(account.with_method_stop_reasons(reply))


def _relay_passes(
    method: MethodDefinition,
    start: Draft,
    prepare_request: PrepareRequest,
    pass_limit: int | None,
    account: PassAccount,
) -> Dialogue:
    """Relay between a method's generator and the driver, and return the method's finished reply.

    The method yields passes (calls of the model). This yields their requests to the driver, is sent
    the generations, and sends the method its longer drafts. A pass that has no room in the context,
    or that fails or is refused, may end the reply before the method does. Each pass is recorded in
    `account`.
    """
    pass_count = 0
    value_to_send: object = None
    with blaming_plugins():
        generator = method.function(start, **method.options(start.prompt.condition.method))
        while True:
            try:
                yielded_value = generator.send(value_to_send)
            except StopIteration as method_end:
                return _returned_reply(method_end.value, method)
            passes = _checked_passes(yielded_value, generator)

            pass_count += _count_towards_limit(passes)
            if pass_limit is not None and pass_count > pass_limit:
                generator.throw(_too_many_passes(method, pass_limit))

            requests = [prepare_request(method_pass.request) for method_pass in passes]
            if cut_off_draft := _draft_at_full_context(passes, requests):
                return cut_off_draft.finished()

            generations = yield requests
            results = _record_passes(account, passes, requests, generations)

            is_list = isinstance(yielded_value, list)
            # A method that asks for a list of passes can do without one that is refused.
            if failed_draft := _first_failed_draft(results, tolerate_refusal=is_list):
                return failed_draft.finished()
            value_to_send = results if is_list else results[0]


def _draft_at_full_context(passes: list[Pass], requests: list[Request]) -> Draft | None:
    """Return the reply so far as cut off, if a prompt fills the model's context, or else None.

    `requests` has each pass's request, with its token limit lowered to the room left in the
    context. The reply is that of the first pass without room for one token.
    """
    for method_pass, request in zip(passes, requests, strict=True):
        if request.max_new_tokens < 1:
            return method_pass.draft.add(Segment("", stop_reason="length"))
    return None


def _first_failed_draft(results: list[Draft | Generation], tolerate_refusal: bool) -> Draft | None:
    """Return the first draft whose last call of the model failed, or None if there is none.

    A refusal counts as a failure too, unless `tolerate_refusal` is set.
    """
    fatal_stop_reasons = ("failed",) if tolerate_refusal else ("failed", "refusal")
    for result in results:
        if isinstance(result, Draft) and result.last.stop_reason in fatal_stop_reasons:
            return result
    return None


def _count_towards_limit(passes: list[Pass]) -> int:
    """Count the model calls of one `yield` that generate text, or 1 if they all only score text."""
    generating_count = sum(not method_pass.request.continuation for method_pass in passes)
    return max(1, generating_count)


def _record_passes(
    account: PassAccount, passes: list[Pass], requests: list[Request], generations: list[Generation]
) -> list[Draft | Generation]:
    """Record the cost of each call of the model, and return what the method is sent for each.

    For a call that scores a given text, that is its generation, which has the probability. For any
    other, it is the reply so far, extended by the new text.
    """
    results: list[Draft | Generation] = []
    for method_pass, request, generation in zip(passes, requests, generations, strict=True):
        segment = account.record(method_pass, request, generation)
        scores_a_text = bool(request.continuation)
        results.append(generation if scores_a_text else method_pass.draft.add(segment))
    return results


def _checked_passes(yielded_value: object, generator: Passes) -> list[Pass]:
    """Return what a method yielded as a list of model calls, and refuse anything else.

    The error is thrown into the method's generator, so that it names the line that yielded.
    """
    passes: list[Any] = yielded_value if isinstance(yielded_value, list) else [yielded_value]
    if not all(isinstance(method_pass, Pass) for method_pass in passes):
        advice = "Yield reply.continued(), reply.answered() or reply.scored(), or a list."
        generator.throw(StudyError(f"a method cannot yield that. {advice}"))
    return passes


def _too_many_passes(method: MethodDefinition, pass_limit: int) -> StudyError:
    """Return the error for a method that calls the model too often for one reply."""
    return StudyError(
        f"the method '{method.name}' asks for more than {pass_limit} passes for one reply. "
        "If it should, raise that limit with @method(most_passes=N)."
    )


def _returned_reply(value: object, method: MethodDefinition) -> Reply:
    """Turn a method's return value into a `Reply`, and refuse one without any generated text."""
    reply = value.finished() if isinstance(value, Draft) else value
    if isinstance(reply, Reply) and any(segment.generated for segment in reply.segments):
        return reply
    code = method.function.__code__
    raise StudyError(
        f"{code.co_filename}, line {code.co_firstlineno}: a method must return a reply that the "
        "model has written in, as in: return (yield reply.continued())"
    )
