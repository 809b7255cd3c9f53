"""Starts a condition's method on one problem, and turns what it yields into requests."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from cotstudy.engines.transcript import THINK
from cotstudy.errors import StudyError
from cotstudy.methods.budget import METHODS_WITH_BUDGET, budgeted
from cotstudy.methods.declare import METHODS, traits_of
from cotstudy.methods.draft import Draft, Pass
from cotstudy.methods.rounds import Dialogue, Rounds
from cotstudy.plugins import blaming_plugins
from cotstudy.prompts.prompt import Prompt
from cotstudy.records import Generation, Problem, Reply, Request, Segment
from cotstudy.settings import Condition

# Stands in for what the model will write, so that the passes after it can be seen beforehand.
STAND_IN = " [the model's text, such as] 9 - 5 = 4. Then 4 + 2 = 6. The answer is 6."
MOST_REHEARSED = 200

Fit = Callable[[Request], Request]  # as the model takes it, with no more tokens than fit


def start_dialogues(prompt: Prompt, problem: Problem, fit: Fit = replace) -> list[Dialogue]:
    """One for each sample."""
    start, samples = Draft.begin(prompt, problem), range(traits_of(prompt.condition).replies)
    requests = (replace(start.request, sample=sample) for sample in samples)
    return [_dialogue(replace(start, request=request), fit) for request in requests]


def rehearse(prompt: Prompt, problem: Problem) -> list[Request]:
    """What the method would ask, with no model to answer."""
    requests: list[Request] = []

    def stand_in(request: Request) -> Generation | None:
        pauses = request.pause and not requests
        requests.append(request)
        text = STAND_IN.partition(request.pause or "")[0] if pauses else STAND_IN
        written = Generation(text, "pause" if pauses else "stop", [len(text)], [0], 0, "", 0, True)
        if prompt.condition.budget is not None:  # so that it goes past that
            opening = THINK if prompt.condition.wording.thinking and len(requests) == 1 else ""
            ends = [len(opening + text)] * request.max_new_tokens
            written = replace(written, text=opening + text, token_ends=ends, stop_reason="length")
        return written if len(requests) < MOST_REHEARSED else None

    Rounds([_dialogue(Draft.begin(prompt, problem), replace)], stand_in)
    return requests


def ask_the_same(first: Condition, second: Condition, chat: bool | None = None) -> bool:
    """Whether two conditions would get the very same replies. By default, from any model."""

    def afterwards(condition: Condition) -> object:
        phrase = traits_of(condition).rereads and condition.wording.answer_phrase
        return phrase, condition.method.model_dump(), condition.plugin, condition.budget

    return afterwards(first) == afterwards(second) and _begun(first, chat) == _begun(second, chat)


def with_largest_budgets(conditions: list[Condition]) -> Iterator[Condition]:
    """A chain that only budgets cut need not be generated to its end."""
    budgets = defaultdict(list)
    for each in conditions:
        if each.method.name in METHODS_WITH_BUDGET:
            budgets[_begun(each)].append(each.budget)
    for each in conditions:
        own = budgets[_begun(each)]
        if each.budget is None or None in own:
            yield each
        else:
            yield replace(each, largest_budget=max(filter(None, own), default=0))


def _begun(condition: Condition, chat: bool | None = None) -> object:
    """All that decides the first pass."""
    requests = [Prompt(condition, way).request("?") for way in (False, True) if chat in (None, way)]
    return *requests, Prompt(condition).prefill, condition.variant, condition.hint


def _dialogue(start: Draft, fit: Fit) -> Dialogue:
    """A refusal or a full context ends the reply, whatever the method would do next."""
    chosen, budget = start.prompt.condition.method, start.prompt.condition.budget
    declared, sent = METHODS[chosen.name], None
    with blaming_plugins():
        if budget is None:
            running = declared.function(start, **declared.options(chosen))
        else:
            running = budgeted(start, budget)
        while True:
            try:
                asked = running.send(sent)
            except StopIteration as finished:
                return _returned(finished.value, declared.function)
            passes = asked if isinstance(asked, list) else [asked]
            if not all(isinstance(each, Pass) for each in passes):
                advice = "Yield reply.continued(), reply.answered() or reply.scored(), or a list."
                running.throw(StudyError(f"a method cannot yield that. {advice}"))
            requests = [fit(each.request) for each in passes]
            for each, request in zip(passes, requests, strict=True):
                if request.max_new_tokens < 1:
                    return each.draft.add(Segment("", stop_reason="length")).finished()
            results = list(map(_result, passes, (yield requests)))
            sent = results if isinstance(asked, list) else results[0]
            if isinstance(sent, Draft) and sent.last.stop_reason == "refusal":
                return sent.finished()


def _result(asked: Pass, generation: Generation) -> Any:
    return generation if asked.request.continuation else asked.draft.add(Segment.of(generation))


def _returned(value: object, function: Callable[..., Any]) -> Reply:
    reply = value.finished() if isinstance(value, Draft) else value
    if isinstance(reply, Reply) and any(segment.generated for segment in reply.segments):
        return reply
    raise StudyError(
        f"{function.__code__.co_filename}, line {function.__code__.co_firstlineno}: a method must "
        "return a reply that the model has written in, as in: return (yield reply.continued())"
    )
