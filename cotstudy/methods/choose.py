"""Starts a condition's method on one question."""

from dataclasses import replace

from cotstudy.methods.calculator import with_calculator
from cotstudy.methods.edits import with_edit
from cotstudy.methods.rounds import ANSWER_TOKENS, Dialogue
from cotstudy.prompts.prompt import Prompt
from cotstudy.records import Reply, Request, Segment
from cotstudy.settings import Condition

THINK = " Let's think step by step."
CONCLUDE = "\nTherefore, the answer (arabic numerals) is"
# The most that a method's own words and further pass add to a prompt and its `max_new_tokens`.
EXTRA_TOKENS = {"two-pass": 48, "edit": 40}


def start_dialogues(condition: Condition, prompt: Prompt, question: str) -> list[Dialogue]:
    """One dialogue for each sample."""
    decoding, method = condition.decoding, condition.method
    request = Request(prompt.render(question), decoding.max_new_tokens, prompt.stop)
    if decoding.temperature:  # otherwise these change nothing, and must not change the key
        request = replace(
            request, temperature=decoding.temperature, top_k=decoding.top_k, seed=decoding.seed
        )
    if method.name == "calculator":
        return [with_calculator(request)]
    if method.name == "two-pass":
        return [two_pass(request)]
    if method.edit:
        return [with_edit(request, question, method.edit)]
    return [once(replace(request, sample=sample)) for sample in range(method.samples)]


def once(request: Request) -> Dialogue:
    return Reply([Segment.of((yield request))])


def two_pass(request: Request) -> Dialogue:
    """Zero-shot, as in Kojima et al. (2022)."""
    prompt = request.prompt + THINK
    chain = yield replace(request, prompt=prompt)
    prompt += chain.text + CONCLUDE
    answer = yield replace(request, prompt=prompt, max_new_tokens=ANSWER_TOKENS, stop=("\n",))
    return Reply([Segment(THINK), Segment.of(chain), Segment(CONCLUDE), Segment.of(answer)])
